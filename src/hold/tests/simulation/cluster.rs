//! The cluster as it really is: its objects, the pool manager, the autoscaler and the guard.

use std::{collections::VecDeque, rc::Rc};

use jiff::Timestamp;

use super::controller::Queued;
use crate::hold::{
    Found, Layer, Length, Lifecycle, Peer, PeerStamp, Rank, Record, SetFacts, Settings, Slot, Status, Vm, keys,
    tests::{
        fixture::{START, layer},
        objects::{
            Machine, Meta, NO_REMEDIATION, NO_SCALE_DOWN, Node, PRIORITY, REPAIR_TRACE, Style, carrier, record_of,
        },
    },
};

const HEALTH_TIMEOUT: Length = Length::minutes(10);
const VERDICT_PATIENCE: Length = Length::minutes(5);

/// One object on the API server, and the controller's view of it.
pub struct Watched<T> {
    pub live: Option<Rc<T>>,
    pub cached: Option<Rc<T>>,
    /// The versions that the watch has not delivered, the live one last.
    pub pending: VecDeque<Option<Rc<T>>>,
}

impl<T: Clone + PartialEq> Watched<T> {
    fn absent() -> Self {
        Self { live: None, cached: None, pending: VecDeque::new() }
    }

    pub fn replace(&mut self, object: Option<T>) {
        if self.live.as_deref() != object.as_ref() {
            self.live = object.map(Rc::new);
            self.pending.push_back(self.live.clone());
        }
    }

    pub fn change(&mut self, change: impl FnOnce(&mut T)) {
        if let Some(mut object) = self.live.as_deref().cloned() {
            change(&mut object);
            self.replace(Some(object));
        }
    }

    /// Brings the cache up to `count` versions forward, missing all but the last. Returns whether it moved.
    pub fn deliver(&mut self, count: usize) -> bool {
        let count = count.min(self.pending.len());
        self.pending.drain(..count).next_back().map(|version| self.cached = version).is_some()
    }
}

/// A VM with its objects.
pub struct Host {
    pub machine: Watched<Machine>,
    pub node: Watched<Node>,
    pub queued: Queued,
    pub works: bool,
    /// When the pool manager last changed its mind about it.
    pub status_since: Timestamp,
    /// The marks that somebody else has put there.
    pub their_priority: Option<&'static str>,
    pub their_protection: bool,
}

impl Host {
    pub fn record(&self, style: Style) -> Option<&Record> {
        record_of(style, self.machine.live.as_deref()?, self.node.live.as_deref())
    }

    /// The Machine, unless it is going or gone.
    pub fn staying(&self) -> Option<&Machine> {
        self.machine.live.as_deref().filter(|machine| !machine.meta.deleting)
    }

    fn node_has(&self, key: &str) -> bool {
        self.node.live.as_ref().is_some_and(|node| node.meta.annotation(key).is_some())
    }

    /// Whether the autoscaler would choose the node, and the guard let it.
    pub fn can_be_scaled_down(&self) -> bool {
        // A request that was refused or is spent must not keep the node for ever.
        let is_answered = |meta: &Meta| matches!(meta.annotation(keys::STATE), Some("idle" | "refused" | "let-go"));
        let guarded = |Node { meta, .. }: &Node| {
            meta.has_label(keys::PRESERVED) || (meta.request().effective().is_for_now() && !is_answered(meta))
        };
        !self.node_has(NO_SCALE_DOWN) && !self.node.live.as_deref().is_some_and(guarded)
    }

    pub fn delete(&mut self, style: Style) {
        self.machine.change(|machine| machine.meta.deleting = true);
        if style == Style::NodesOnly {
            self.node.change(|node| node.meta.deleting = true);
        }
    }
}

pub struct Cluster {
    pub style: Style,
    pub now: Timestamp,
    pub hosts: Vec<Host>,
    pub replicas: usize,
    pub current_set: String,
    pub lifecycle: Lifecycle,
    /// A policy that names the pool, and one for every pool.
    pub layers: [Layer; 2],
    pub settings: Rc<Settings>,
    /// The lowest `maxTimeout` that was ever in force.
    pub lowest_limit: Length,
    /// The annotations of the pool's node template.
    pub template: Found,
    pub next_vm_works: bool,
    serial: usize,
    tracing: bool,
}

impl Cluster {
    pub fn new(style: Style, replicas: usize, tracing: bool) -> Self {
        let settings = Rc::new(Settings::default());
        let mut cluster = Self {
            style,
            now: START,
            hosts: Vec::new(),
            replicas,
            current_set: "set".into(),
            lifecycle: Lifecycle::Running,
            layers: [Rank::PoolPolicy, Rank::GeneralPolicy].map(|rank| layer(rank, |_| {})),
            lowest_limit: settings.max_timeout.value,
            settings,
            template: Found::new(),
            next_vm_works: true,
            serial: 0,
            tracing,
        };
        cluster.manage();
        cluster.manage();
        cluster
    }

    /// How many machines the pool should have.
    pub fn size(&self) -> usize {
        if matches!(self.lifecycle, Lifecycle::Hibernating | Lifecycle::Deleting) { 0 } else { self.replicas }
    }

    pub fn fresh_name(&mut self) -> String {
        self.serial += 1;
        self.serial.to_string()
    }

    fn members(&self) -> impl Iterator<Item = (usize, &Machine)> {
        self.hosts.iter().enumerate().filter_map(|(i, host)| Some((i, host.staying().filter(|m| m.owned)?)))
    }

    /// The machines that count toward the pool's size. Without sets, a failed one is made up for at once.
    fn counted(&self) -> impl Iterator<Item = (usize, &Machine)> {
        self.hosts.iter().enumerate().filter_map(|(i, host)| Some((i, host.staying()?))).filter(|(_, machine)| {
            if self.style.has_sets() { machine.owned && machine.set == self.current_set } else { !is_failed(machine) }
        })
    }

    /// The machines that a rollout or a scale-down wants to remove.
    pub fn surplus(&self) -> Vec<usize> {
        let mut counted: Vec<_> = self.counted().collect();
        let excess = counted.len().saturating_sub(self.size());
        if !self.style.has_sets() {
            let removable = counted.iter().map(|(i, _)| *i).filter(|i| self.hosts[*i].can_be_scaled_down());
            return removable.take(excess).collect();
        }
        counted.sort_by_key(|(_, m)| (m.meta.annotation(PRIORITY).unwrap_or("3"), m.status == Status::Running));
        let outdated = self.members().filter(|(_, machine)| machine.set != self.current_set);
        counted.into_iter().take(excess).chain(outdated).map(|(i, _)| i).collect()
    }

    /// Where a machine stands with its set.
    pub fn standing(&self, index: usize, machine: &Machine) -> SetFacts {
        let mut set = machine.standing(self.style);
        if self.style.has_sets() {
            let running = self.counted().filter(|(_, machine)| machine.status == Status::Running).count();
            let blocked = self.members().filter(|(_, sibling)| sibling.status == Status::Unhealthy);
            set.wanted_from = self.surplus().contains(&index).then_some(Timestamp::UNIX_EPOCH);
            set.has_room = machine.set == self.current_set && running < self.size();
            set.blocks_from = blocked
                .map(|(sibling, _)| HEALTH_TIMEOUT.after(self.hosts[sibling].status_since))
                .min()
                .filter(|_| self.style != Style::HealthChecked && machine.owned && is_failed(machine));
        }
        set
    }

    /// One round of the kubelets, the pool manager and the autoscaler.
    pub fn manage(&mut self) {
        if self.lifecycle == Lifecycle::Moving {
            return;
        }
        for index in 0..self.hosts.len() {
            let host = &mut self.hosts[index];
            if host.staying().is_none() {
                host.machine.replace(None);
                host.node.replace(None);
                continue;
            }
            self.run_kubelet(index);
            self.check_health(index);
            self.follow_shared_key(index);
        }
        let surplus = self.surplus();
        for index in 0..self.hosts.len() {
            if surplus.contains(&index) || self.is_condemned(index) {
                self.try_to_delete(index);
            }
        }
        for _ in self.counted().count()..self.size() {
            self.create();
        }
    }

    fn create(&mut self) {
        let machine = Machine::running(&format!("m{:02}", self.hosts.len()), &self.current_set);
        let mut host = Host {
            machine: Watched::absent(),
            node: Watched::absent(),
            queued: Queued::default(),
            works: std::mem::replace(&mut self.next_vm_works, true),
            status_since: self.now,
            their_priority: None,
            their_protection: false,
        };
        host.machine.replace(Some(Machine { status: Status::Starting, vm: Vm::Never, ..machine }));
        self.hosts.push(host);
    }

    pub fn run_kubelet(&mut self, index: usize) {
        if self.hosts[index].works && self.hosts[index].node.live.is_none() {
            let node = Node::ready(&self.fresh_name(), self.now);
            self.hosts[index].node.replace(Some(node));
            self.hosts[index].machine.change(|machine| machine.vm = Vm::Exists);
        }
        let (host, template) = (&mut self.hosts[index], &self.template);
        let ready = host.works.then_some(true);
        let is_current = |node: &Rc<Node>| {
            node.conditions[0].status == ready
                && node.meta.pinned == *template
                && template.keys().all(|slot| node.meta.found.contains_key(slot))
        };
        if !host.node.live.as_ref().is_none_or(is_current) {
            host.node.change(|node| {
                node.report("Ready", ready, self.now);
                node.meta.pinned.clone_from(template);
                for (slot, value) in template {
                    node.meta.found.entry(slot.clone()).or_insert_with(|| value.clone());
                }
            });
        }
    }

    fn check_health(&mut self, index: usize) {
        let host = &self.hosts[index];
        let Some(machine) = host.staying() else { return };
        let one_at_a_time = matches!(self.style, Style::Sets | Style::SharedKey) && machine.owned;
        let waits = one_at_a_time && self.members().any(|(_, sibling)| is_failed(sibling));
        match (&machine.status, host.works) {
            (Status::Running, true) | (Status::Failed { .. }, false) => {}
            (_, true) => self.set_status(index, Status::Running),
            (Status::Running, false) => self.set_status(index, Status::Unhealthy),
            _ if waits || self.now < HEALTH_TIMEOUT.after(host.status_since) => {}
            _ => self.give_up(index),
        }
    }

    pub fn give_up(&mut self, index: usize) {
        if self.hosts[index].staying().is_some_and(|machine| !is_failed(machine)) {
            let id = self.fresh_name();
            self.set_status(index, Status::Failed { id });
        }
    }

    fn set_status(&mut self, index: usize, status: Status) {
        let host = &mut self.hosts[index];
        if host.staying().is_some_and(|machine| machine.meta.annotation(NO_REMEDIATION).is_none()) {
            host.status_since = self.now;
            host.machine.change(|machine| {
                machine.status = status;
                if self.style == Style::Claims && is_failed(machine) {
                    machine.meta.annotate(REPAIR_TRACE, Some("then"));
                }
            });
        }
    }

    fn follow_shared_key(&mut self, index: usize) {
        let host = &mut self.hosts[index];
        let asked = self.style == Style::SharedKey && host.node_has(keys::PRESERVE_SHARED);
        if host.staying().is_some_and(|machine| machine.peer.is_some() != asked) {
            let peer = Peer { deadline: Some(Length::hours(96).after(self.now)), stamp: PeerStamp::Routine };
            host.machine.change(|machine| machine.peer = asked.then_some(peer));
        }
    }

    fn is_condemned(&self, index: usize) -> bool {
        let host = &self.hosts[index];
        let Some(machine) = host.staying() else { return false };
        let gives_up = match self.style {
            Style::NodesOnly => host.can_be_scaled_down(),
            style => machine.owned || !style.has_sets(),
        };
        (gives_up && is_failed(machine))
            || host.node.live.as_ref().is_some_and(|node| node.doomed || node.meta.deleting)
    }

    fn try_to_delete(&mut self, index: usize) {
        let host = &self.hosts[index];
        let Some(machine) = host.staying() else { return };
        let meta = carrier(self.style, machine, host.node.live.as_deref());
        if self.lifecycle != Lifecycle::Hibernating && !meta.deleting {
            if self.guard_refuses(host, machine, meta) {
                return;
            }
            let hold = meta.record.record().and_then(Record::hold);
            assert!(hold.is_none_or(|hold| hold.guarded_until() <= self.now), "the guard let {} go", machine.name);
        }
        if self.tracing {
            println!("{} the pool manager deletes {}", self.now, machine.name);
        }
        self.hosts[index].delete(self.style);
    }

    /// The guard reads labels and annotations, never the record.
    fn guard_refuses(&self, host: &Host, machine: &Machine, meta: &Meta) -> bool {
        let is_ahead = |key| meta.annotation(key).is_some_and(|time| self.now < time.parse().unwrap());
        let within = |length: Length| self.now < length.after(host.status_since);
        let held = meta.has_label(keys::PRESERVED) && (is_ahead(keys::EXPIRES_AT) || is_ahead(keys::GUARD_UNTIL));
        let armed = meta.annotation(keys::ARMED).is_some_and(|length| within(length.parse().unwrap()));
        held || match &machine.status {
            _ if self.style == Style::NodesOnly => false,
            Status::Failed { id } => meta.annotation(keys::VERDICT) != Some(id) && (armed || within(VERDICT_PATIENCE)),
            Status::Unhealthy => armed,
            _ => false,
        }
    }

    /// Puts a request in the pool's node template, or takes it out.
    pub fn pin(&mut self, mode: Option<&str>) {
        self.template = mode.map(|mode| (Slot::annotation(keys::PRESERVE_SHARED), mode.into())).into_iter().collect();
    }
}

fn is_failed(machine: &Machine) -> bool {
    matches!(machine.status, Status::Failed { .. })
}
