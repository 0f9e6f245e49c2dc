//! The controller's view of both clusters. Every object that comes in, from a watch or as the reply to a write, passes
//! through here: an old version is dropped, the counts follow, and whoever is affected is queued.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use jiff::Timestamp;
use tokio::sync::{Notify, mpsc};

use super::{
    graves::Graves,
    pools::Pools,
    queue::{Key, Queue},
};
use crate::{
    api::{Meta, Name, Node, Version},
    hold::{self, Claim, Drain, EndReason, Lifecycle, Notice, Status, Stored, keys},
    policy::Policy,
    provider::{Deployment, Fleet, Machine, Provider, Set},
    telemetry::Report,
};

/// What the workers have learnt about a machine, which is stored nowhere else.
#[derive(Default, PartialEq)]
pub struct Notes {
    pub failed: bool,
    pub drain: Option<(Timestamp, Drain)>,
    pub remark: Option<Notice>,
}

pub struct Index {
    pub namespace: String,
    pub provider: Arc<dyn Provider>,
    pub fleet: Fleet,
    pub pools: Pools,
    pub graves: Graves,
    pub notes: HashMap<Key, Notes>,
    /// Nodes whose machine is gone and whose hold's end has been told, while their marks are yet to be removed.
    pub unmarking: HashSet<Name>,
    /// A standby keeps its view up to date, and neither queues nor tells anything.
    pub leading: bool,
    pub uninstalling: bool,
    /// Woken when a policy's status may have changed.
    pub pools_changed: Arc<Notify>,
    pub queue: Arc<Queue>,
    pub reports: mpsc::UnboundedSender<Report>,
}

/// Whether `new` says anything that `old` does not. It may be only a later version of the same.
fn differs<T: PartialEq>(
    old: &T,
    new: &mut T,
    version: impl Fn(&mut T) -> &mut Version,
    old_version: &Version,
) -> bool {
    let new_version = std::mem::replace(version(new), old_version.clone());
    let differs = old != new;
    *version(new) = new_version;
    differs
}

impl Index {
    pub fn new(
        namespace: &str,
        provider: Arc<dyn Provider>,
        queue: Arc<Queue>,
        reports: mpsc::UnboundedSender<Report>,
    ) -> Self {
        Self {
            namespace: namespace.into(),
            provider,
            fleet: Fleet::default(),
            pools: Pools::default(),
            graves: Graves::default(),
            notes: HashMap::new(),
            unmarking: HashSet::new(),
            leading: false,
            uninstalling: false,
            pools_changed: Arc::default(),
            queue,
            reports,
        }
    }

    fn is_used(&self, key: &str) -> bool {
        (key.starts_with(keys::PREFIX) && key != keys::RECORD)
            || keys::REQUEST.contains(&key)
            || self.provider.uses(key)
    }

    /// A machine's pool. That of a hold is fixed at its start.
    pub fn pool_of(&self, machine: &Machine) -> Arc<str> {
        let fixed = machine.record.record().filter(|record| record.hold().is_some() || record.placement.is_outside());
        fixed.map_or_else(|| self.provider.pool(&self.fleet, machine), |record| record.pool.as_str().into())
    }

    pub fn see_machine(&mut self, text: &str) {
        let read = self.provider.read_machine(text).or_else(|error| {
            let why = format!("the object is malformed: {}", hold::truncated(&error.to_string(), 200));
            Meta::of(text).map(|meta| Machine { status: Status::Unreadable(why), ..Machine::new(meta) })
        });
        match read {
            Ok(machine) if self.graves.has(&machine.meta) => {}
            Ok(mut machine) => {
                machine.meta.annotations.keep(|key| self.is_used(key));
                self.put_machine(machine);
            }
            Err(error) => tracing::warn!(%error, "cannot read a machine's metadata"),
        }
    }

    fn put_machine(&mut self, mut machine: Machine) {
        let name = machine.meta.name.clone();
        let mut changed = true;
        if let Some(old) = self.fleet.machine(&name) {
            if old.meta.version >= machine.meta.version {
                return;
            }
            if matches!(machine.status, Status::Unreadable(_)) {
                machine.node.clone_from(&old.node);
            }
            changed = differs(old, &mut machine, |machine| &mut machine.meta.version, &old.meta.version);
            if old.meta.uid != machine.meta.uid {
                self.drop_machine(&name);
            }
        }
        let (pool, claim) = (self.pool_of(&machine), claim_of(&machine));
        let old = self.fleet.put_machine(&name, Some(machine), Timestamp::now());
        // With a new version, a write that was under way has either landed or never will.
        self.claim(&name, &pool, claim);
        let Some(machine) = self.fleet.machine(&name).filter(|_| changed && self.leading) else { return };

        self.queue.add(Key::Machine(name.clone()));
        let was = old.as_ref().map(|old| (&old.status, old.set(), old.meta.deleted, &old.node, old.gives_up_at));
        if was != Some((&machine.status, machine.set(), machine.meta.deleted, &machine.node, machine.gives_up_at)) {
            self.wake_followers(&pool);
            self.wake_set(machine.set());
        }
        if old.is_none() {
            self.pools_changed.notify_one();
        }
        if old.as_deref().is_none_or(is_comparable) && is_comparable(machine) {
            let before = old.map(|old| old.record).unwrap_or_default();
            if before != machine.record {
                self.report(machine, hold::notices(before.record(), machine.record.record()), &before);
            }
        }
    }

    /// Takes note that a machine is gone. Another one may have its name already.
    pub fn machine_gone(&mut self, last: &Meta) {
        self.graves.add(last);
        if self.fleet.machine(&last.name).is_some_and(|known| known.meta.uid == last.uid) {
            self.drop_machine(&last.name);
        }
    }

    fn drop_machine(&mut self, name: &str) {
        let Some(machine) = self.fleet.machine(name) else { return };
        let pool = self.pool_of(machine);
        if machine.is_held() && self.leading {
            let reason = match self.provider.lifecycle(&self.fleet, machine) {
                Lifecycle::Moving => None,
                Lifecycle::Hibernating => Some(EndReason::Hibernation),
                Lifecycle::Deleting => Some(EndReason::Teardown),
                _ if machine.meta.is_deleting() => Some(EndReason::Deleted),
                _ => Some(EndReason::Lost),
            };
            self.report(machine, reason.map(Notice::Ended).into_iter().collect(), &machine.record);
        }
        if machine.record != Stored::Nothing && self.leading {
            self.unmarking.extend(self.fleet.node_of(machine).map(|node| node.meta.name.clone()));
        }
        let old = self.fleet.put_machine(name, None, Timestamp::now());
        self.claim(name, &pool, Claim::default());
        self.pools.follow(name, None);
        self.notes.remove(&Key::Machine(name.into()));
        if self.leading {
            self.queue.add(Key::Machine(name.into()));
            old.and_then(|old| old.node).into_iter().for_each(|node| self.wake_node(&node));
            self.wake_followers(&pool);
            self.pools_changed.notify_one();
        }
    }

    pub fn see_node(&mut self, text: &str) {
        let mut node = match Node::parse(text) {
            Ok(node) if self.graves.has(&node.meta) => return,
            Ok(node) => node,
            Err(error) => return tracing::warn!(%error, "cannot read a node"),
        };
        node.meta.labels.keep(|key| self.is_used(key));
        node.meta.annotations.keep(|key| self.is_used(key));
        let name = node.meta.name.clone();
        // One record in memory serves both objects.
        if let Some(machine) = self.fleet.machine_of(&name).filter(|machine| machine.record == node.record) {
            node.record = machine.record.clone();
        }
        let (mut changed, mut readiness_changed) = (true, true);
        if let Some(old) = self.fleet.nodes.get(&name) {
            if old.meta.version >= node.meta.version {
                return;
            }
            changed = differs(&**old, &mut node, |node| &mut node.meta.version, &old.meta.version);
            readiness_changed = old.is("Ready") != node.is("Ready");
        }
        let itself = self.provider.machines().is_none().then(|| Machine::of_node(&node));
        self.fleet.put_node(node);
        if let Some(machine) = itself {
            self.put_machine(machine);
        }
        if changed {
            self.wake_node(&name);
        }
        if let Some(machine) = self.fleet.machine_of(&name).filter(|_| readiness_changed) {
            self.wake_followers(&self.pool_of(machine));
        }
    }

    pub fn node_gone(&mut self, last: &Meta) {
        self.graves.add(last);
        if self.fleet.nodes.get(&last.name).is_some_and(|known| known.meta.uid == last.uid) {
            self.drop_node(&last.name);
        }
    }

    fn drop_node(&mut self, name: &str) {
        if self.provider.machines().is_none() {
            self.drop_machine(name);
        }
        self.unmarking.remove(name);
        self.notes.remove(&Key::Node(name.into()));
        if self.fleet.nodes.remove(name).is_some() {
            self.wake_node(name);
        }
    }

    pub fn put_set(&mut self, name: &str, mut set: Option<Set>) {
        if let Some(set) = &mut set {
            set.meta.version = Version::default();
        }
        if self.fleet.set(name) == set.as_ref() {
            return;
        }
        let is_new = self.fleet.set(name).is_none();
        self.fleet.put_set(name, set, Timestamp::now());
        if is_new {
            self.wake(self.fleet.members(name).map(|machine| &machine.meta.name));
        }
        self.wake(self.fleet.concerned(name));
        let pools: Vec<_> = self.pools.all().map(|(name, _)| name.clone()).collect();
        for pool in &pools {
            self.wake_followers(pool);
        }
    }

    pub fn put_deployment(&mut self, name: &str, mut deployment: Option<Deployment>) {
        if let Some(deployment) = &mut deployment {
            deployment.meta.version = Version::default();
        }
        if self.fleet.deployments.get(name) != deployment.as_ref() {
            self.fleet.deployments.remove(name);
            self.fleet.deployments.extend(deployment.map(|deployment| (name.to_owned(), deployment)));
            self.settings_changed();
        }
    }

    pub fn put_policy(&mut self, name: &str, policy: Option<Policy>) {
        let says = |policy: Option<&Policy>| policy.map(|policy| (policy.pools.clone(), policy.layer.clone()));
        let changed = says(self.pools.policies.get(name)) != says(policy.as_ref());
        self.pools.policies.remove(name);
        self.pools.policies.extend(policy.map(|policy| (name.to_owned(), policy)));
        self.pools_changed.notify_one();
        if changed {
            self.settings_changed();
        }
    }

    pub fn put_lifecycle(&mut self, lifecycle: Lifecycle) {
        if std::mem::replace(&mut self.fleet.lifecycle, lifecycle) != lifecycle {
            tracing::info!(?lifecycle, "the cluster's life cycle changed");
            self.wake_all();
        }
    }

    fn settings_changed(&mut self) {
        self.pools.forget_settings();
        self.wake_all();
    }

    /// Sets what a machine takes from its pool.
    pub fn claim(&mut self, machine: &str, pool: &Arc<str>, claim: Claim) {
        for pool in self.pools.claim(machine, pool, claim, self.leading) {
            self.wake_followers(&pool);
            self.pools_changed.notify_one();
        }
    }

    /// Starts or stops acting on what is seen.
    pub fn lead(&mut self, leading: bool) {
        for (_, pool) in self.pools.all() {
            pool.held_seconds(self.leading);
        }
        self.leading = leading;
        self.wake_all();
    }
}

/// Whether a machine's record says where it stands. One that somebody removed from a held machine is restored, which
/// neither ends the hold nor starts it.
fn is_comparable(machine: &Machine) -> bool {
    match machine.record {
        Stored::Nothing => !machine.meta.labels.has(keys::PRESERVED),
        Stored::Record(_) => true,
        Stored::Unreadable(_) => false,
    }
}

pub fn claim_of(machine: &Machine) -> Claim {
    machine.record.record().map(|record| Claim::of(record, machine.meta.is_deleting())).unwrap_or_default()
}
