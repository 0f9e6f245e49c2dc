//! The objects as they were last seen. Watches, replies and live reads all come in through [`Cache::parse`] and
//! [`Cache::put`], so the cache and a live read cannot differ in anything but their age.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;

use super::sizes::INSTANCE_TYPE;
use crate::{
    api::{Meta, Name, Owner, Version},
    base::truncated,
    hold::{Cause, DrainMode, FailureCondition, Lifecycle, MarkKey, NodeCondition, Settings, Status, Stored, keys},
    model::{Capacity, ClusterState, Deployment, Fleet, Machine, Node, Set},
    policy::Policy,
    provider::{Provider, Related},
};

#[derive(Clone, Copy)]
pub enum Collection {
    Nodes,
    Machines,
    Policies,
    Related(Related),
}

pub enum Object {
    Node(Node),
    Machine(Machine),
    Policy(Policy),
    Set(Set),
    Deployment(Deployment),
    Cluster(ClusterState),
}

pub enum Update {
    /// A machine has a new version, which may or may not differ in anything that we use.
    Machine {
        name: Name,
        old: Option<Box<Machine>>,
        differs: bool,
    },
    MachineGone {
        last: Box<Machine>,
        node: Option<Box<Node>>,
    },
    Node {
        name: Name,
        has_new_health: bool,
    },
    NodeGone(Name),
    Set {
        name: Name,
        is_new: bool,
    },
    /// What a policy or a deployment says.
    Settings,
    /// Which policies or pools exist, or a policy's status.
    Inventory,
    Lifecycle,
    /// What else the cluster's object says.
    Cluster,
}

pub struct Cache {
    provider: Arc<dyn Provider>,
    /// For the pools whose settings name no drain mode.
    default_drain: Option<DrainMode>,
    fleet: Fleet,
    policies: BTreeMap<Name, Policy>,
    /// Whether the watch on the cluster's object has shown that there is none.
    lacks_cluster: bool,
    last: LastStored,
}

/// Parts of the objects that were stored last. The next ones mostly have the same, and then share one copy.
#[derive(Default)]
struct LastStored {
    symptoms: Arc<[Cause]>,
    capacity: Capacity,
    owners: Arc<[Owner]>,
}

fn share<T: PartialEq>(last: &mut Arc<[T]>, part: &mut Arc<[T]>) {
    if part == last { part.clone_from(last) } else { last.clone_from(part) }
}

impl Cache {
    pub fn new(provider: Arc<dyn Provider>, default_drain: Option<DrainMode>) -> Self {
        let (fleet, policies, last) = Default::default();
        Self { provider, default_drain, fleet, policies, lacks_cluster: false, last }
    }

    /// An empty cache to read a machine's pool into. It has only that machine's Node, and whether the cluster moves.
    pub fn for_live_read(&self, machine: &str) -> Self {
        let mut new = Self::new(self.provider.clone(), self.default_drain);
        let node = self.fleet.machine(machine).and_then(|machine| self.fleet.node_of(machine));
        if let Some(node) = node {
            new.fleet.put_node(node.clone());
        }
        new.fleet.cluster = self.without_cluster();
        new
    }

    /// The state when the cluster's object is missing. After a move that is expected, and no reason to clean up.
    fn without_cluster(&self) -> ClusterState {
        let lifecycle = Some(self.fleet.cluster.lifecycle).filter(|it| *it == Lifecycle::Moving).unwrap_or_default();
        ClusterState { lifecycle, ..ClusterState::default() }
    }

    pub fn provider(&self) -> &Arc<dyn Provider> {
        &self.provider
    }

    pub fn fleet(&self) -> &Fleet {
        &self.fleet
    }

    pub fn policies(&self) -> &BTreeMap<Name, Policy> {
        &self.policies
    }

    /// Whether neither the cluster's object nor any machine is here. The Nodes are then another controller's, as after
    /// a move.
    pub fn is_deserted(&self) -> bool {
        self.lacks_cluster && self.fleet.machines().next().is_none()
    }

    /// A machine's pool. That of a hold is fixed at its start.
    pub fn pool_of(&self, machine: &Machine) -> Arc<str> {
        let fixed = machine.record.record().filter(|record| record.hold().is_some() || record.placement.is_outside());
        fixed.map_or_else(|| self.provider.pool(&self.fleet, machine), |record| record.pool.as_str().into())
    }

    pub fn settings(&self, pool: &str) -> Settings {
        let own = self.provider.own_settings(&self.fleet, pool);
        let mut settings =
            Settings::merge(self.policies.values().filter(|it| it.covers(pool)).map(|it| &it.layer).chain(&own));
        settings.drain.value = settings.drain.written().or(self.default_drain).unwrap_or(settings.drain.value);
        settings
    }

    /// The rules of every policy's `failureConditions`.
    pub fn failure_conditions(&self) -> impl Iterator<Item = &FailureCondition> {
        self.policies.values().filter_map(|policy| policy.layer.values.failure_conditions.as_ref()).flatten()
    }

    pub fn known(&self, collection: Collection) -> Box<dyn Iterator<Item = &Meta> + '_> {
        match collection {
            Collection::Nodes => Box::new(self.fleet.nodes.values().map(|node| &node.meta)),
            Collection::Machines => Box::new(self.fleet.machines().map(|machine| &machine.meta)),
            Collection::Policies => Box::new(self.policies.values().map(|policy| &policy.meta)),
            Collection::Related(Related::Sets) => Box::new(self.fleet.sets().map(|set| &set.meta)),
            Collection::Related(Related::Deployments(_)) => {
                Box::new(self.fleet.deployments.values().map(|it| &it.meta))
            }
            Collection::Related(Related::Cluster(_)) => Box::new(std::iter::empty()),
        }
    }

    /// Reads an object, and keeps only the labels and annotations that somebody uses.
    pub fn parse(&self, collection: Collection, text: &str) -> serde_json::Result<Object> {
        let is_used = |key: &str| {
            (key.starts_with(keys::PREFIX) && key != keys::RECORD)
                || keys::REQUEST.contains(&key)
                || [INSTANCE_TYPE, keys::NOT_COUNTED_AS_UNHEALTHY, keys::NOT_LOAD_BALANCED].contains(&key)
                || self.provider.uses(key)
        };
        Ok(match collection {
            Collection::Nodes => {
                let mut node = Node::parse(text)?;
                let of_machine = self.fleet.machine_of(&node.meta.name).and_then(|it| it.record.record());
                let records = [node.record.record(), of_machine];
                let is_named = |mark: fn(&str) -> MarkKey, key: &str| {
                    records.iter().flatten().any(|it| it.names_on_node(&mark(key)))
                };
                node.meta.labels.keep(|key| is_used(key) || is_named(MarkKey::label, key));
                node.meta.annotations.keep(|key| is_used(key) || is_named(MarkKey::annotation, key));
                Object::Node(node)
            }
            Collection::Machines => {
                let mut machine = self.provider.read_machine(text).or_else(|error| {
                    let why = format!("the object is malformed: {}", truncated(&error.to_string(), 200));
                    Meta::of(text).map(|meta| Machine { status: Status::Unreadable(why), ..Machine::new(meta) })
                })?;
                machine.meta.annotations.keep(is_used);
                machine.meta.labels.keep(|_| true);
                Object::Machine(machine)
            }
            Collection::Policies => Object::Policy(Policy::parse(text)?),
            Collection::Related(Related::Sets) => Object::Set(Set::parse(text)?),
            Collection::Related(Related::Deployments(read)) => Object::Deployment(read(text)?),
            Collection::Related(Related::Cluster(read)) => Object::Cluster(read(&serde_json::from_str(text)?)),
        })
    }

    pub fn put(&mut self, object: Object, now: Timestamp) -> Vec<Update> {
        match object {
            Object::Node(node) => self.put_node(node, now),
            Object::Machine(machine) => self.put_machine(machine, now),
            Object::Policy(policy) => {
                let is_same = |old: &Policy| (&old.pools, &old.layer) == (&policy.pools, &policy.layer);
                let update = if self.policies.get(&policy.meta.name).is_some_and(is_same) {
                    Update::Inventory
                } else {
                    Update::Settings
                };
                self.policies.insert(policy.meta.name.clone(), policy);
                vec![update]
            }
            Object::Set(mut set) => {
                set.meta.version = Version::default();
                let name = set.meta.name.clone();
                let (is_new, is_same) = (self.fleet.set(&name).is_none(), self.fleet.set(&name) == Some(&set));
                self.fleet.put_set(&name, Some(set), now);
                Vec::from_iter((!is_same).then_some(Update::Set { name, is_new }))
            }
            Object::Deployment(mut new) => {
                new.meta.version = Version::default();
                let old = self.fleet.deployments.insert(new.meta.name.to_string(), new.clone());
                Vec::from_iter((old != Some(new)).then_some(Update::Settings))
            }
            Object::Cluster(state) => self.put_cluster(state, false),
        }
    }

    pub fn remove(&mut self, collection: Collection, name: &Name, now: Timestamp) -> Vec<Update> {
        match collection {
            Collection::Nodes => {
                let mut updates = Vec::from_iter(
                    self.provider.machines().is_none().then(|| self.remove_machine(name, now)).flatten(),
                );
                updates.extend(self.fleet.nodes.remove(name).map(|_| Update::NodeGone(name.clone())));
                updates
            }
            Collection::Machines => Vec::from_iter(self.remove_machine(name, now)),
            Collection::Policies => Vec::from_iter(self.policies.remove(name).map(|_| Update::Settings)),
            Collection::Related(Related::Sets) => {
                self.fleet.put_set(name, None, now);
                vec![Update::Inventory, Update::Set { name: name.clone(), is_new: false }]
            }
            Collection::Related(Related::Deployments(_)) => {
                Vec::from_iter(self.fleet.deployments.remove(&**name).map(|_| Update::Settings))
            }
            Collection::Related(Related::Cluster(_)) => self.put_cluster(self.without_cluster(), true),
        }
    }

    /// Makes a collection's objects count as older than whatever is seen next, after a restore from a backup.
    pub fn forget_versions(&mut self, collection: Collection) {
        match collection {
            Collection::Nodes => self.fleet.forget_versions(self.provider.machines().is_none(), true),
            Collection::Machines => self.fleet.forget_versions(true, false),
            Collection::Policies => {
                self.policies.values_mut().for_each(|policy| policy.meta.version = Version::oldest());
            }
            Collection::Related(_) => {}
        }
    }

    /// Takes note of the pool manager's own holds, once the first lists are complete.
    pub fn inherit_holds(&mut self) {
        let is_managers = |machine: &&Machine| machine.peer_deadline.is_some() && machine.record == Stored::Nothing;
        self.fleet.inherited = self.fleet.machines().filter(is_managers).map(|it| it.meta.name.clone()).collect();
    }

    fn put_cluster(&mut self, state: ClusterState, is_missing: bool) -> Vec<Update> {
        let (old, lifecycle) = (std::mem::replace(&mut self.fleet.cluster, state), self.fleet.cluster.lifecycle);
        if std::mem::replace(&mut self.lacks_cluster, is_missing) != is_missing || old.lifecycle != lifecycle {
            return vec![Update::Lifecycle];
        }
        Vec::from_iter((old != self.fleet.cluster).then_some(Update::Cluster))
    }

    fn put_machine(&mut self, mut machine: Machine, now: Timestamp) -> Vec<Update> {
        let (name, mut differs, mut updates) = (machine.meta.name.clone(), true, Vec::new());
        if let Some(old) = self.fleet.machine(&name) {
            if old.meta.version >= machine.meta.version {
                return updates;
            }
            if matches!(machine.status, Status::Unreadable(_)) {
                machine.node.clone_from(&old.node);
            }
            if old.meta.uid == machine.meta.uid {
                machine.failed_to_join_by = machine.failed_to_join_by.or(old.failed_to_join_by);
            }
            let version = std::mem::replace(&mut machine.meta.version, old.meta.version.clone());
            (differs, machine.meta.version) = (*old != machine, version);
            if old.meta.uid != machine.meta.uid {
                updates.extend(self.remove_machine(&name, now));
            }
        }
        share(&mut self.last.owners, &mut machine.meta.owners);
        let old = self.fleet.put_machine(&name, Some(machine), now);
        updates.push(Update::Machine { name, old, differs });
        updates
    }

    fn remove_machine(&mut self, name: &str, now: Timestamp) -> Option<Update> {
        let node = self.fleet.node_of(self.fleet.machine(name)?).cloned().map(Box::new);
        Some(Update::MachineGone { last: self.fleet.put_machine(name, None, now)?, node })
    }

    fn put_node(&mut self, mut node: Node, now: Timestamp) -> Vec<Update> {
        let (name, mut differs, mut has_new_health) = (node.meta.name.clone(), true, true);
        // One record in memory serves both objects.
        if let Some(machine) = self.fleet.machine_of(&name).filter(|machine| machine.record == node.record) {
            node.record = machine.record.clone();
        }
        if let Some(old) = self.fleet.nodes.get(&name) {
            // The same version can bring more, once a hold has named other labels or annotations to keep.
            let size = |node: &Node| node.meta.labels.iter().chain(node.meta.annotations.iter()).count();
            if (&old.meta.version, size(old)) >= (&node.meta.version, size(&node)) {
                return Vec::new();
            }
            if old.meta.uid == node.meta.uid {
                node.continue_from(old);
            }
            node.date_conditions(now);
            let version = std::mem::replace(&mut node.meta.version, old.meta.version.clone());
            (differs, node.meta.version) = (**old != node, version);
            let status = |condition: &NodeCondition| (condition.kind.clone(), condition.status);
            has_new_health = old.conditions.iter().map(status).ne(node.conditions.iter().map(status));
            self.last.symptoms = old.symptoms.clone();
        } else {
            node.date_conditions(now);
        }
        share(&mut self.last.symptoms, &mut node.symptoms);
        share(&mut self.last.capacity, &mut node.capacity);
        let itself = self.provider.machines().is_none().then(|| Machine::of_node(&node));
        self.fleet.put_node(node);
        let mut updates = itself.map(|machine| self.put_machine(machine, now)).unwrap_or_default();
        updates.extend(differs.then_some(Update::Node { name, has_new_health }));
        updates
    }
}
