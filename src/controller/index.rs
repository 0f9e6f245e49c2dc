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
    api::{Meta, Name, Node, ServerClock, Version},
    hold::{
        self, Absence, Caution, Claim, Drain, EndReason, Evidence, Lifecycle, NodeWatch, Notice, State, Status, Stored,
        evidence_of_absence, keys,
    },
    policy::Policy,
    provider::{Deployment, Fleet, Machine, Manager, Set, Shrinking},
    telemetry::News,
};

/// What the workers have learnt about a machine, which is stored nowhere else.
#[derive(Default, PartialEq)]
pub struct Notes {
    pub failed: bool,
    pub drain: Option<(Timestamp, Drain)>,
    /// What has been said, and need not be said again.
    pub remark: Option<Notice>,
    pub caution: Option<Caution>,
    pub refused_write: Option<Caution>,
    /// Since when a Node without a machine has had a request.
    pub asked_since: Option<Timestamp>,
}

/// A cleanup that is under way.
#[derive(Clone, Copy)]
pub struct Cleanup {
    pub may_destroy: bool,
}

pub struct Index {
    pub namespace: String,
    pub provider: Arc<dyn Manager>,
    pub clock: ServerClock,
    pub fleet: Fleet,
    pub pools: Pools,
    pub graves: Graves,
    pub notes: HashMap<Key, Notes>,
    /// Nodes whose machine is gone and whose hold's end has been told, while their marks are yet to be removed.
    pub unmarking: HashSet<Name>,
    /// A standby keeps its view up to date, and neither queues nor tells anything.
    pub leading: bool,
    pub cleanup: Option<Cleanup>,
    pub nodes: NodeWatch,
    /// The watches on the control cluster that are down.
    pub watches_down: HashSet<&'static str>,
    /// The Machines and Nodes that have left their watch and are not known to be gone. They are read instead.
    pub unwatched: HashSet<Key>,
    /// Woken when a policy's status may have changed.
    pub pools_changed: Arc<Notify>,
    pub queue: Arc<Queue>,
    pub reports: mpsc::UnboundedSender<News>,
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
        provider: Arc<dyn Manager>,
        clock: ServerClock,
        queue: Arc<Queue>,
        reports: mpsc::UnboundedSender<News>,
    ) -> Self {
        Self {
            namespace: namespace.into(),
            provider,
            clock,
            fleet: Fleet::default(),
            pools: Pools::default(),
            graves: Graves::default(),
            notes: HashMap::new(),
            unmarking: HashSet::new(),
            leading: false,
            cleanup: None,
            nodes: NodeWatch::NeverListed,
            watches_down: HashSet::new(),
            unwatched: HashSet::new(),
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
        self.pool_in(&self.fleet, machine)
    }

    pub fn pool_in(&self, fleet: &Fleet, machine: &Machine) -> Arc<str> {
        let fixed = machine.record.record().filter(|record| record.hold().is_some() || record.placement.is_outside());
        fixed.map_or_else(|| self.provider.pool(fleet, machine), |record| record.pool.as_str().into())
    }

    pub fn read_machine(&self, text: &str) -> Option<Machine> {
        let read = self.provider.read_machine(text).or_else(|error| {
            let why = format!("the object is malformed: {}", hold::truncated(&error.to_string(), 200));
            Meta::of(text).map(|meta| Machine { status: Status::Unreadable(why), ..Machine::new(meta) })
        });
        let mut machine = read.inspect_err(|error| tracing::warn!(%error, "cannot read a machine's metadata")).ok()?;
        machine.meta.annotations.keep(|key| self.is_used(key));
        Some(machine)
    }

    pub fn see_machine(&mut self, text: &str) {
        if let Some(machine) = self.read_machine(text).filter(|machine| !self.graves.has(&machine.meta)) {
            self.put_machine(machine);
        }
    }

    /// Lets an object that a watch has dropped come back, because a read has found it.
    pub fn revive(&mut self, key: Key, text: &str) {
        if Meta::of(text).is_ok_and(|meta| self.graves.revive(&meta)) {
            self.unwatched.insert(key);
        }
    }

    /// Whether to forget a machine, or its Node, would leave marks or a VM behind. A standby leaves that to the leader.
    fn has_work_left(&self, machine: Option<&Machine>) -> bool {
        let is_running = |machine: &Machine| match &machine.record {
            Stored::Record(record) => matches!(record.state, State::Held(_) | State::Ending(_)),
            _ => machine.meta.labels.has(keys::PRESERVED),
        };
        self.leading && machine.is_some_and(is_running)
    }

    /// Forgets a machine's objects that have left their watch, if there is no more to do to them. Returns whether there is.
    pub fn drop_unwatched(&mut self, name: &str) -> bool {
        let Some(machine) = self.fleet.machine(name) else { return false };
        let left = |key: Key, meta: &Meta| self.unwatched.contains(&key).then(|| meta.clone());
        let node = self.fleet.node_of(machine).and_then(|node| left(Key::Node(node.meta.name.clone()), &node.meta));
        let left = [left(Key::Machine(name.into()), &machine.meta), node];
        if self.has_work_left(Some(machine)) {
            return left != [None, None];
        }
        let [machine, node] = left;
        node.iter().for_each(|last| self.node_gone(last, Absence::Unwatched));
        machine.iter().for_each(|last| self.machine_gone(last, Absence::Unwatched));
        false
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
            if let Some(evidence) =
                evidence_of_absence(Absence::NotFound, true).filter(|_| old.meta.uid != machine.meta.uid)
            {
                self.drop_machine(&name, evidence);
            }
        }
        let (pool, claim) = (self.pool_of(&machine), claim_of(&machine));
        let old = self.fleet.put_machine(&name, Some(machine), self.clock.now());
        // With a new version, a write that was under way has either landed or never will.
        self.claim(&name, &pool, claim);
        let Some(machine) = self.fleet.machine(&name).filter(|_| changed && self.leading) else { return };

        self.queue.add(Key::Machine(name.clone()));
        if old.as_deref().is_none_or(|old| matters_to_others(old, machine)) {
            self.wake_followers(&pool);
            self.wake_set(machine.set());
        }
        if old.is_none() {
            self.pools_changed.notify_one();
        }
        if old.as_deref().is_none_or(is_comparable) && is_comparable(machine) {
            self.report_change(old.as_deref(), machine);
        }
    }

    /// Takes note that a machine is gone. Another one may have its name already.
    pub fn machine_gone(&mut self, last: &Meta, absence: Absence) {
        let known = self.fleet.machine(&last.name).filter(|known| known.meta.uid == last.uid);
        let (key, is_known) = (Key::Machine(last.name.clone()), known.is_some());
        let Some(evidence) = evidence_of_absence(absence, self.has_work_left(known)) else {
            self.unwatched.insert(key.clone());
            return self.queue.add(key);
        };
        self.graves.add(last);
        if is_known {
            self.drop_machine(&last.name, evidence);
        }
    }

    fn drop_machine(&mut self, name: &str, _: Evidence) {
        self.unwatched.remove(&Key::Machine(name.into()));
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
            self.report(machine, reason.map(Notice::Ended), None);
        }
        if machine.record != Stored::Nothing && self.leading {
            self.unmarking.extend(self.fleet.node_of(machine).map(|node| node.meta.name.clone()));
        }
        let old = self.fleet.put_machine(name, None, self.clock.now());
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

    pub fn see_node(&mut self, mut node: Node) {
        if self.graves.has(&node.meta) {
            return;
        }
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

    pub fn node_gone(&mut self, last: &Meta, absence: Absence) {
        let is_known = self.fleet.nodes.get(&last.name).is_some_and(|known| known.meta.uid == last.uid);
        let is_work_left = is_known && self.has_work_left(self.fleet.machine_of(&last.name));
        let Some(evidence) = evidence_of_absence(absence, is_work_left) else {
            self.unwatched.insert(Key::Node(last.name.clone()));
            return self.wake_node(&last.name);
        };
        self.graves.add(last);
        if is_known {
            self.drop_node(&last.name, evidence);
        }
    }

    fn drop_node(&mut self, name: &str, evidence: Evidence) {
        if self.provider.machines().is_none() {
            self.drop_machine(name, evidence);
        }
        self.unwatched.remove(&Key::Node(name.into()));
        self.unmarking.remove(name);
        self.notes.remove(&Key::Node(name.into()));
        if self.fleet.nodes.remove(name).is_some() {
            self.wake_node(name);
        }
    }

    pub fn put_set(&mut self, name: &str, set: Option<(Set, Shrinking)>) {
        let (mut set, shrinking) = set.unzip();
        if let Some(set) = &mut set {
            set.meta.version = Version::default();
        }
        let shrinks_otherwise = shrinking.is_some_and(|shrinking| self.fleet.put_shrinking(name, shrinking));
        if self.fleet.set(name) == set.as_ref() {
            return self.wake_set(Some(name).filter(|_| shrinks_otherwise));
        }
        let is_new = self.fleet.set(name).is_none();
        self.fleet.put_set(name, set, self.clock.now());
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

    pub fn put_node_watch(&mut self, nodes: NodeWatch) {
        match std::mem::replace(&mut self.nodes, nodes) {
            before if before == nodes => {}
            NodeWatch::NeverListed => self.wake_all(),
            _ => self.wake(self.fleet.machines().filter(|machine| machine.is_held()).map(|machine| &machine.meta.name)),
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

/// Whether a change to a machine can change what its set wants of the others.
fn matters_to_others(old: &Machine, new: &Machine) -> bool {
    let standing = |it: &Machine| {
        (it.meta.deleted, it.gives_up_at, it.removal_rank, it.is_changing_sets(), it.is_asked_for(), it.is_displaced())
    };
    (&old.status, old.set(), &old.node, standing(old)) != (&new.status, new.set(), &new.node, standing(new))
}

pub fn claim_of(machine: &Machine) -> Claim {
    let claim = |record| Claim::of(record, machine.meta.is_deleting()).with(&machine.addendum());
    machine.record.record().map(claim).unwrap_or_default()
}
