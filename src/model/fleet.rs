//! Every machine, node, set and deployment that the controller knows, and the links between them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use jiff::Timestamp;

use super::{ClusterState, Deployment, Machine, Node, Set};
use crate::{
    api::{Name, Version},
    hold::{Origin, State, Status},
};

#[derive(Debug, Default)]
pub struct Fleet {
    machines: HashMap<Name, Box<Machine>>,
    pub nodes: HashMap<Name, Box<Node>>,
    sets: BTreeMap<String, Set>,
    pub deployments: BTreeMap<String, Deployment>,
    /// The machines that the pool manager held itself when this controller started, until we have adopted them.
    pub inherited: HashSet<Name>,
    pub cluster: ClusterState,
    machine_of_node: HashMap<Name, Name>,
    members: HashMap<String, Members>,
}

/// The machines that count toward one set.
#[derive(Debug, Default)]
struct Members {
    all: BTreeSet<Name>,
    /// Those whose fate depends on whether the set wants to remove them.
    concerned: BTreeSet<Name>,
    /// Those that an in-place update has moved here ahead of the set's size. They are no surplus.
    arriving: BTreeSet<Name>,
    /// Those that are being deleted. They are in none of the lists above.
    deleted: BTreeSet<Name>,
    surplus_since: Option<Timestamp>,
}

impl Members {
    fn settled(&self) -> usize {
        self.all.len() - self.arriving.len()
    }
}

impl Fleet {
    pub fn machine(&self, name: &str) -> Option<&Machine> {
        self.machines.get(name).map(AsRef::as_ref)
    }

    pub fn machines(&self) -> impl Iterator<Item = &Machine> {
        self.machines.values().map(AsRef::as_ref)
    }

    pub fn node_of(&self, machine: &Machine) -> Option<&Node> {
        let name = machine.node.as_ref()?;
        let is_own = self.machine_of_node.get(name).is_none_or(|linked| *linked == machine.meta.name);
        self.nodes.get(name).filter(|_| is_own).map(AsRef::as_ref)
    }

    pub fn machine_of(&self, node: &str) -> Option<&Machine> {
        self.machine(self.machine_of_node.get(node)?)
    }

    pub fn set(&self, name: &str) -> Option<&Set> {
        self.sets.get(name)
    }

    pub fn sets(&self) -> impl Iterator<Item = &Set> {
        self.sets.values()
    }

    /// The set that a machine is in or has left, and the others of its deployment that have members.
    pub fn sets_around<'a>(&'a self, machine: &'a Machine) -> impl Iterator<Item = &'a Set> {
        let own = machine.set().or(machine.origin().map(|origin| origin.set.as_str()));
        let deployment = own.and_then(|set| self.set(set)?.deployment());
        self.sets().filter(move |set| {
            let is_sibling =
                deployment.is_some() && set.deployment() == deployment && self.members(&set.meta.name).next().is_some();
            is_sibling || own == Some(&set.meta.name)
        })
    }

    /// Whether a machine names a set, or its set a deployment, that is not here.
    pub fn lacks_owner_of(&self, machine: &Machine) -> bool {
        machine.set().is_some_and(|set| {
            self.set(set).is_none_or(|set| set.deployment().is_some_and(|name| !self.deployments.contains_key(name)))
        })
    }

    pub fn origin_of(&self, machine: &Machine) -> Option<Origin> {
        machine.origin().cloned().or_else(|| {
            let set = self.set(machine.set()?)?;
            Some(Origin { set: set.meta.name.to_string(), deployment: set.deployment().map(str::to_owned) })
        })
    }

    pub fn deployment_of(&self, machine: &Machine) -> Option<&Deployment> {
        let name = match machine.origin() {
            Some(origin) => origin.deployment.as_deref(),
            None => self.set(machine.set()?)?.deployment(),
        };
        self.deployments.get(name?)
    }

    /// The set to which the deployment of this origin adds machines today.
    pub fn current_set(&self, origin: &Origin) -> Option<&Set> {
        let Some(deployment) = origin.deployment.as_deref() else { return self.set(&origin.set) };
        let alive = self.sets().filter(|set| set.deployment() == Some(deployment) && !set.meta.is_deleting());
        alive.max_by_key(|set| (set.revision, set.meta.created))
    }

    /// Whether a rollout has replaced this set with a later one.
    pub fn is_outdated(&self, origin: &Origin) -> bool {
        self.current_set(origin).is_some_and(|set| *set.meta.name != origin.set)
    }

    /// Whether this is its deployment's current set, and wants any machines.
    pub fn is_in_use(&self, origin: &Origin) -> bool {
        self.current_set(origin).is_some_and(|set| *set.meta.name == origin.set && set.replicas > 0)
    }

    pub fn members(&self, set: &str) -> impl Iterator<Item = &Machine> {
        self.members.get(set).into_iter().flat_map(|members| &members.all).filter_map(|name| self.machine(name))
    }

    pub fn deleted_members(&self, set: &str) -> impl Iterator<Item = &Machine> {
        self.members.get(set).into_iter().flat_map(|members| &members.deleted).filter_map(|name| self.machine(name))
    }

    /// The names of a set's members that a removal could matter to: those with a record, unless armed and running.
    pub fn concerned(&self, set: &str) -> impl Iterator<Item = &Name> {
        self.members.get(set).into_iter().flat_map(|members| &members.concerned)
    }

    /// How many members a set has too many, and since when it has had any.
    pub fn surplus(&self, set: &str) -> Option<(usize, Timestamp)> {
        let members = self.members.get(set)?;
        Some((members.settled().saturating_sub(self.wanted(set)?), members.surplus_since?))
    }

    fn wanted(&self, set: &str) -> Option<usize> {
        self.set(set).map(|set| if set.meta.is_deleting() { 0 } else { set.replicas })
    }

    /// Stores or removes a machine, and returns what was there.
    pub fn put_machine(&mut self, name: &str, machine: Option<Machine>, now: Timestamp) -> Option<Box<Machine>> {
        let old = self.machines.remove(name);
        if let Some(node) = old.as_ref().and_then(|old| old.node.as_ref())
            && self.machine_of_node.get(node).is_some_and(|linked| **linked == *name)
        {
            self.machine_of_node.remove(node);
        }
        if let Some(members) = old.as_ref().and_then(|old| self.members.get_mut(old.set()?)) {
            members.all.remove(name);
            members.deleted.remove(name);
            members.arriving.remove(name);
            members.concerned.remove(name);
        }
        if machine.as_ref().is_none_or(|machine| machine.record.record().is_some()) {
            self.inherited.remove(name);
        }
        if let Some(mut machine) = machine {
            let name = machine.meta.name.clone();
            machine.node = machine.node.map(|node| self.shared_node_name(node));
            if let Some(node) = &machine.node {
                self.link(node, &machine);
            }
            if let Some(set) = machine.set().filter(|_| !machine.meta.is_deleting()) {
                let members = self.members.entry(set.into()).or_default();
                members.all.insert(name.clone());
                members.arriving.extend(machine.is_changing_sets.then(|| name.clone()));
                let at_ease = |state: &State| matches!(state, State::Armed { .. }) && machine.status == Status::Running;
                if machine.record.record().is_some_and(|record| !at_ease(&record.state)) {
                    members.concerned.insert(name.clone());
                }
                self.recount(set, now);
            } else if let Some(set) = machine.set() {
                self.members.entry(set.into()).or_default().deleted.insert(name.clone());
            }
            self.machines.insert(name, Box::new(machine));
        }
        if let Some(set) = old.as_ref().and_then(|old| old.set()) {
            self.recount(set, now);
        }
        old
    }

    pub fn put_node(&mut self, mut node: Node) {
        node.meta.name = self.shared_node_name(node.meta.name);
        self.nodes.insert(node.meta.name.clone(), Box::new(node));
    }

    /// The copy of this name that is in memory already, if there is one.
    fn shared_node_name(&self, name: Name) -> Name {
        let of_node = self.nodes.get_key_value(&name).map(|(known, _)| known);
        of_node.or_else(|| Some(self.machine_of_node.get_key_value(&name)?.0)).cloned().unwrap_or(name)
    }

    /// Clouds reuse node names. If two machines name one Node, it belongs to the younger.
    fn link(&mut self, node: &Name, machine: &Machine) {
        if self.machine_of(node).is_none_or(|other| other.meta.created <= machine.meta.created) {
            self.machine_of_node.insert(node.clone(), machine.meta.name.clone());
        }
    }

    /// Makes the machines or the Nodes count as older than whatever is seen next.
    pub fn forget_versions(&mut self, of_machines: bool, of_nodes: bool) {
        let machines = self.machines.values_mut().filter(|_| of_machines).map(|machine| &mut machine.meta);
        let nodes = self.nodes.values_mut().filter(|_| of_nodes).map(|node| &mut node.meta);
        machines.chain(nodes).for_each(|meta| meta.version = Version::oldest());
    }

    pub fn put_set(&mut self, name: &str, set: Option<Set>, now: Timestamp) {
        match set {
            Some(set) => self.sets.insert(name.into(), set),
            None => self.sets.remove(name),
        };
        self.recount(name, now);
    }

    fn recount(&mut self, set: &str, now: Timestamp) {
        let wanted = self.wanted(set);
        let Some(members) = self.members.get_mut(set) else { return };
        let has_surplus = wanted.is_some_and(|wanted| members.settled() > wanted);
        members.surplus_since = has_surplus.then(|| members.surplus_since.unwrap_or(now));
        if members.all.is_empty() && members.deleted.is_empty() {
            self.members.remove(set);
        }
    }
}
