//! What the index holds, and how the objects around the machines get into it.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};

use super::{
    Key,
    effects::Pending,
    pools::Pools,
    sizes::{INSTANCE_TYPE, Sizes},
    symptoms::KnownSymptoms,
    tombstones::Tombstones,
};
use crate::{
    api::{Name, Version},
    hold::{Claim, Cleanup, Drain, DrainMode, HoldEvent, Lifecycle, NodeWatch, Pinned, Stored, Warning, keys},
    model::{ClusterPlan, Deployment, Fleet, Machine, Set, cordon},
    policy::Policy,
    provider::Provider,
};

#[derive(Clone, Copy, Default)]
pub struct Time {
    /// The time that holds go by.
    pub now: Timestamp,
    /// How far the controller's own clock is ahead of that.
    pub skew: SignedDuration,
}

impl Time {
    pub fn own(self) -> Timestamp {
        self.now.checked_add(self.skew).unwrap_or(self.now)
    }
}

/// What the workers have learnt about a machine, which is stored nowhere else.
#[derive(Default, PartialEq)]
pub(super) struct Notes {
    pub failed: bool,
    pub drain: Option<(Timestamp, Drain)>,
    pub pinned: Option<(Timestamp, Pinned)>,
    /// What has been said, and need not be said again.
    pub remark: Option<HoldEvent>,
    pub refused_write: Option<Warning>,
    /// Since when a Node without a machine has had a request.
    pub asked_since: Option<Timestamp>,
}

pub struct Index {
    pub(super) namespace: String,
    pub(super) provider: Arc<dyn Provider>,
    pub(super) time: Time,
    pub(super) fleet: Fleet,
    pub(super) pools: Pools,
    pub(super) tombstones: Tombstones,
    pub(super) notes: HashMap<Key, Notes>,
    /// Nodes whose machine is gone and whose hold's end has been told, while their marks are yet to be removed.
    pub(super) unmarking: HashSet<Name>,
    /// A standby keeps its view up to date, and neither wakes nor tells anything.
    pub(super) leading: bool,
    pub(super) cleanup: Option<Cleanup>,
    pub(super) nodes: NodeWatch,
    /// Whether the watch on the Cluster has shown that there is none.
    pub(super) lacks_cluster: bool,
    /// The watches on the control cluster that are down.
    pub(super) watches_down: HashSet<&'static str>,
    /// The Machines and Nodes that have left their watch and are not known to be gone. They are read instead.
    pub(super) unwatched: HashSet<Key>,
    /// Who has cordoned each cordoned Node.
    pub(super) cordons: HashMap<Name, cordon::Author>,
    pub(super) sizes: Sizes,
    pub(super) symptoms: KnownSymptoms,
    pub(super) pending: Pending,
}

impl Index {
    pub fn new(namespace: &str, provider: Arc<dyn Provider>, default_drain: Option<DrainMode>) -> Self {
        Self {
            namespace: namespace.into(),
            provider,
            time: Time::default(),
            fleet: Fleet::default(),
            pools: Pools::new(default_drain),
            tombstones: Tombstones::default(),
            notes: HashMap::new(),
            unmarking: HashSet::new(),
            leading: false,
            cleanup: None,
            nodes: NodeWatch::NeverListed,
            lacks_cluster: false,
            watches_down: HashSet::new(),
            unwatched: HashSet::new(),
            cordons: HashMap::new(),
            sizes: Sizes::default(),
            symptoms: KnownSymptoms::default(),
            pending: Pending::default(),
        }
    }

    pub fn set_time(&mut self, time: Time) {
        self.time = time;
    }

    pub fn time(&self) -> Time {
        self.time
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn provider(&self) -> &Arc<dyn Provider> {
        &self.provider
    }

    pub fn fleet(&self) -> &Fleet {
        &self.fleet
    }

    pub fn node_watch(&self) -> NodeWatch {
        self.nodes
    }

    pub(super) fn is_used(&self, key: &str) -> bool {
        (key.starts_with(keys::PREFIX) && key != keys::RECORD)
            || keys::REQUEST.contains(&key)
            || key == INSTANCE_TYPE
            || self.provider.uses(key)
    }

    /// A machine's pool. That of a hold is fixed at its start.
    pub fn pool_of(&self, machine: &Machine) -> Arc<str> {
        self.pool_in(&self.fleet, machine)
    }

    pub fn pool_in(&self, fleet: &Fleet, machine: &Machine) -> Arc<str> {
        let fixed = machine.record.record().filter(|record| record.hold().is_some() || record.placement.is_outside());
        fixed.map_or_else(|| self.provider.pool(fleet, machine), |record| record.pool.as_str().into())
    }

    pub(super) fn put_set(&mut self, name: &str, mut set: Option<Set>) {
        if let Some(set) = &mut set {
            set.meta.version = Version::default();
        }
        if self.fleet.set(name) == set.as_ref() {
            return;
        }
        let is_new = self.fleet.set(name).is_none();
        // A set can be a pool.
        self.pending.pools_changed |= is_new || set.is_none();
        self.fleet.put_set(name, set, self.time.now);
        if is_new {
            self.wake(|fleet| fleet.members(name).map(|machine| machine.meta.name.clone()).collect());
        }
        self.wake(|fleet| fleet.concerned(name).cloned().collect());
        let pools: Vec<_> = self.pools.all().map(|(name, _)| name.clone()).collect();
        for pool in &pools {
            self.wake_followers(pool);
        }
    }

    pub(super) fn put_deployment(&mut self, name: &str, mut deployment: Option<Deployment>) {
        if let Some(deployment) = &mut deployment {
            deployment.meta.version = Version::default();
        }
        if self.fleet.deployments.get(name) != deployment.as_ref() {
            self.fleet.deployments.remove(name);
            self.fleet.deployments.extend(deployment.map(|deployment| (name.to_owned(), deployment)));
            self.settings_changed();
        }
    }

    pub(super) fn put_policy(&mut self, name: &str, policy: Option<Policy>) {
        let says = |policy: Option<&Policy>| policy.map(|policy| (policy.pools.clone(), policy.layer.clone()));
        let changed = says(self.pools.policies.get(name)) != says(policy.as_ref());
        self.pools.policies.remove(name);
        self.pools.policies.extend(policy.map(|policy| (name.to_owned(), policy)));
        self.pending.pools_changed = true;
        if changed {
            self.settings_changed();
        }
    }

    /// Takes what the Cluster says, or that there is none.
    pub(super) fn put_lifecycle(&mut self, said: Option<Lifecycle>) {
        let before = (self.fleet.lifecycle, self.lacks_cluster);
        // A cluster that moved away is deleted here, and that is no reason to clean up after it.
        let lifecycle = said.or(Some(before.0).filter(|it| *it == Lifecycle::Moving)).unwrap_or(Lifecycle::Running);
        (self.fleet.lifecycle, self.lacks_cluster) = (lifecycle, said.is_none());
        if before.0 != lifecycle {
            tracing::info!(?lifecycle, "the cluster's life cycle changed");
        }
        if before != (lifecycle, self.lacks_cluster) {
            self.wake_all();
        }
    }

    pub(super) fn put_plan(&mut self, plan: ClusterPlan) {
        if self.fleet.plan != plan {
            self.fleet.plan = plan;
            self.wake(|fleet| fleet.machines().filter(|it| it.is_held()).map(|it| it.meta.name.clone()).collect());
        }
    }

    pub(super) fn put_node_watch(&mut self, nodes: NodeWatch) {
        match std::mem::replace(&mut self.nodes, nodes) {
            before if before == nodes => {}
            NodeWatch::NeverListed => self.wake_all(),
            _ => self.wake(|fleet| fleet.machines().filter(|it| it.is_held()).map(|it| it.meta.name.clone()).collect()),
        }
    }

    fn settings_changed(&mut self) {
        self.pools.forget_settings();
        self.wake_all();
    }

    /// Sets what a machine takes from its pool.
    pub(super) fn claim(&mut self, machine: &str, pool: &Arc<str>, claim: Claim) {
        for pool in self.pools.claim(machine, pool, claim, self.leading.then_some(self.time.now)) {
            self.wake_followers(&pool);
            self.pending.pools_changed = true;
        }
    }

    /// Takes note of the pool manager's own holds, once the first lists are complete.
    pub fn inherit_holds(&mut self) {
        let is_managers = |machine: &&Machine| machine.peer_deadline.is_some() && machine.record == Stored::Nothing;
        self.fleet.inherited = self.fleet.machines().filter(is_managers).map(|it| it.meta.name.clone()).collect();
    }

    /// Takes the latest word from the drain that began with the failure at this time. One that evicts nothing has no
    /// progress.
    pub fn note_drain(&mut self, machine: &str, failure: Timestamp, progress: Option<Drain>, pinned: Pinned) {
        let key = Key::Machine(machine.into());
        let notes = self.notes.entry(key.clone()).or_default();
        (notes.drain, notes.pinned) = (progress.map(|progress| (failure, progress)), Some((failure, pinned)));
        self.pending.wake.push(key);
    }

    /// From now on nothing may stay held.
    pub fn begin_cleanup(&mut self, cleanup: Cleanup) {
        self.cleanup = Some(cleanup);
    }

    /// Starts acting on what is seen.
    pub fn lead(&mut self) {
        self.set_leading(true);
        self.wake_all();
    }

    pub fn stand_by(&mut self) {
        self.set_leading(false);
    }

    fn set_leading(&mut self, leading: bool) {
        self.leading = leading;
        for (_, pool) in self.pools.all() {
            pool.count_held_time(Some(self.time.now));
            pool.count_held_time(leading.then_some(self.time.now));
        }
    }
}
