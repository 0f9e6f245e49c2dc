//! What a node counts for against a budget. A sick one may have lost its GPUs or report anything, and is paid for all
//! the same, so it counts as it did when healthy, or as the healthy ones of its kind do.

use std::{collections::HashMap, sync::Arc};

use super::Index;
use crate::{
    api::Name,
    base::Resources,
    model::{Machine, Node},
};

pub(super) const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";

type Capacity = Box<[(Arc<str>, u64)]>;

/// The capacity that each node had when healthy, where that is not what it reports, or it is not ready.
#[derive(Default)]
pub(super) struct Sizes(HashMap<Name, Capacity>);

impl Sizes {
    pub fn see(&mut self, old: Option<&Node>, new: &Node) {
        let remembered = self.0.remove(&new.meta.name);
        let Some(old) = old.filter(|old| old.meta.uid == new.meta.uid) else { return };
        let Some(before) = remembered.or_else(|| old.is("Ready").then(|| old.capacity.clone())) else { return };
        let healthy = if new.is("Ready") { larger(&before, &new.capacity) } else { before };
        if !new.is("Ready") || healthy != new.capacity {
            self.0.insert(new.meta.name.clone(), healthy);
        }
    }

    pub fn forget(&mut self, node: &str) {
        self.0.remove(node);
    }
}

/// The larger amount of each resource, in order of name.
fn larger(one: &[(Arc<str>, u64)], other: &[(Arc<str>, u64)]) -> Capacity {
    let mut all = [one, other].concat();
    all.sort_by(|one, other| one.0.cmp(&other.0).then(other.1.cmp(&one.1)));
    all.dedup_by(|later, first| later.0 == first.0);
    all.into()
}

pub(super) fn as_size(capacity: &[(Arc<str>, u64)]) -> Resources {
    Resources::of_machine(capacity.iter().map(|(name, amount)| (name.to_string(), *amount)))
}

impl Index {
    /// The size of a node as it last was when healthy, if that is not what it says now.
    pub(super) fn remembered_size(&self, node: &Node) -> Option<Resources> {
        self.sizes.0.get(&node.meta.name).map(|capacity| as_size(capacity))
    }

    /// The size of a sick node. This takes a pass over the fleet.
    pub(super) fn size_of_kind(&self, machine: &Machine, node: &Node, pool: &str) -> Resources {
        let kind = node.meta.labels.get(INSTANCE_TYPE);
        let own = self.sizes.0.get(&node.meta.name).or(node.is("Ready").then_some(&node.capacity));
        // Without an instance type a pool may have several kinds, and the others stand in only if nothing else is known.
        let others = self.fleet.machines().filter(|_| kind.is_some() || own.is_none());
        let alike = others.filter(|other| other.meta.name != machine.meta.name).filter_map(|other| {
            let is_alike = |it: &&Node| it.is("Ready") && it.meta.labels.get(INSTANCE_TYPE) == kind;
            self.fleet.node_of(other).filter(is_alike).filter(|_| *self.pool_of(other) == *pool)
        });
        let mut capacities: Vec<&Capacity> = alike.map(|other| &other.capacity).collect();
        capacities.sort();
        match (own, capacities.get(capacities.len() / 2)) {
            (Some(own), Some(usual)) => as_size(&larger(own, usual)),
            (Some(known), None) | (None, Some(&known)) => as_size(known),
            (None, None) => as_size(&node.capacity),
        }
    }
}
