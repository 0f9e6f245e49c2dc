//! What a node counts for against a budget. A sick one may have lost its GPUs or report anything, and is paid for all
//! the same, so it counts as it did when healthy, or as the healthy ones of its kind do.

use crate::{
    base::Resources,
    model::{Capacity, Node, larger},
};

pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";

pub fn as_size(capacity: &Capacity) -> Resources {
    Resources::of_machine(capacity.iter().map(|(name, amount)| (name.to_string(), *amount)))
}

/// The size of a sick node, given the other Nodes of its pool.
pub fn size_of_kind<'a>(node: &Node, others: impl Iterator<Item = &'a Node>) -> Resources {
    let (kind, own) = (node.meta.labels.get(INSTANCE_TYPE), node.known_capacity());
    // Without an instance type a pool may have several kinds, so the others count only if nothing else is known.
    let others = others.filter(|_| kind.is_some() || own.is_none());
    let alike = others.filter(|other| other.is("Ready") && other.meta.labels.get(INSTANCE_TYPE) == kind);
    let mut capacities: Vec<&Capacity> = alike.map(|other| &other.capacity).collect();
    capacities.sort();
    match (own, capacities.get(capacities.len() / 2)) {
        (Some(own), Some(usual)) => as_size(&larger(own, usual)),
        (Some(known), None) | (None, Some(&known)) => as_size(known),
        (None, None) => as_size(&node.capacity),
    }
}
