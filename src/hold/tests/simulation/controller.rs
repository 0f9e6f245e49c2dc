//! The controller around the core. It looks at a machine only when the real one would, so a missing timer shows.

use jiff::Timestamp;

use super::World;
use crate::hold::{
    Addendum, Claim, Decision, Drain, Facts, SetFacts, Step, Usage, decide, keys,
    tests::objects::{NAMESPACE, POOL, Style, carrier, is_for_node, machine_facts},
};

/// More calls than any one change can need.
const LONGEST_RUN: usize = 40;

/// What the controller keeps in memory about one machine.
#[derive(Default)]
pub struct Queued {
    pub is_due: bool,
    pub wake_at: Option<Timestamp>,
    follows_pool: bool,
    standing: Option<SetFacts>,
    drain: Option<(Timestamp, Drain)>,
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    /// The call fails.
    Error,
    /// The write lands, and its reply is lost.
    LostReply,
    /// The write lands, and the controller is killed.
    Crash,
    /// The call succeeds, and something else happens before the next one.
    Race,
}

impl World {
    /// Lets the watches deliver this many versions of a machine's objects.
    pub(super) fn deliver(&mut self, index: usize, of_machine: usize, of_node: usize) {
        let style = self.cluster.style;
        let host = &mut self.cluster.hosts[index];
        let (machine_moved, node_moved) = (host.machine.deliver(of_machine), host.node.deliver(of_node));
        host.queued.is_due |= machine_moved || node_moved;
        if if style == Style::NodesOnly { node_moved } else { machine_moved } {
            self.claim(index, Claim::default());
        }
    }

    pub(super) fn deliver_some(&mut self) {
        for index in 0..self.cluster.hosts.len() {
            let mut count = || if self.dice.percent(self.faults * 2) { self.dice.below(3) } else { usize::MAX };
            let (of_machine, of_node) = (count(), count());
            self.deliver(index, of_machine, of_node);
        }
    }

    /// Counts what the cached record claims, and what a write under way would.
    fn claim(&mut self, index: usize, reserved: Claim) {
        let host = &self.cluster.hosts[index];
        let node = host.node.cached.as_deref();
        let meta = match self.cluster.style {
            Style::NodesOnly => node.map(|node| &node.meta),
            style => host.machine.cached.as_deref().map(|machine| carrier(style, machine, node)),
        };
        let stored = meta.and_then(|meta| {
            let addendum = Addendum::of(meta.record.record(), meta.annotation(keys::ADDENDUM));
            Some(Claim::of(meta.record.record()?, meta.deleting).with(&addendum))
        });
        if self.usage.set(&format!("m{index:02}"), stored.unwrap_or_default().or(reserved)) {
            self.cluster.hosts.iter_mut().for_each(|host| host.queued.is_due |= host.queued.follows_pool);
        }
    }

    /// Loses all memory. Records are listed before any decision, and the Nodes may still be behind.
    pub(super) fn restart(&mut self) {
        self.usage = Usage::default();
        let of_node = if self.cluster.style == Style::NodesOnly { usize::MAX } else { 0 };
        for index in 0..self.cluster.hosts.len() {
            self.cluster.hosts[index].queued = Queued { is_due: true, ..Queued::default() };
            self.deliver(index, usize::MAX, of_node);
            self.claim(index, Claim::default());
        }
    }

    /// Looks once at each machine that is due. Returns whether there was one.
    pub(super) fn work(&mut self) -> bool {
        let mut worked = false;
        let count = self.cluster.hosts.len();
        let first = self.dice.below(count);
        for index in (first..count).chain(0..first) {
            let host = &self.cluster.hosts[index];
            let Some(machine) = &host.machine.cached else { continue };
            let queued = &host.queued;
            if queued.is_due
                || queued.wake_at.is_some_and(|time| time <= self.cluster.now)
                || queued.standing.as_ref().is_some_and(|set| *set != self.cluster.standing(index, machine))
            {
                self.run(index);
                worked = true;
            }
        }
        worked
    }

    /// What the core decides from the cache, with the standing that it was given.
    pub(super) fn decide(&self, index: usize, node_is_fresh: bool) -> Option<(Decision, SetFacts)> {
        let (cluster, host) = (&self.cluster, &self.cluster.hosts[index]);
        let (machine, node) = (host.machine.cached.as_deref()?, host.node.cached.as_deref());
        if cluster.style == Style::NodesOnly && node.is_none() {
            return None;
        }
        let set = cluster.standing(index, machine);
        let facts = Facts {
            namespace: NAMESPACE,
            machine: machine_facts(cluster.style, machine, node, set.clone()),
            node: node.map(|node| node.facts(cluster.style)),
            node_is_fresh,
            pool: POOL.into(),
            settings: &cluster.settings,
            usage: &self.usage,
            lifecycle: cluster.lifecycle,
            pool_is_empty: cluster.replicas == 1,
            drain: host.queued.drain.clone(),
        };
        Some((decide(&facts, cluster.now), set))
    }

    /// Decides and applies until there is no step, or a fault ends the run.
    pub(super) fn run(&mut self, index: usize) {
        let mut fresh = false;
        for _ in 0..LONGEST_RUN {
            let decided = self.decide(index, fresh);
            let queued = &mut self.cluster.hosts[index].queued;
            let Some((decision, set)) = decided else { return *queued = Queued::default() };
            let Some(step) = decision.step else {
                assert!(decision.wake_at.is_none_or(|time| time > self.cluster.now), "a timer is in the past");
                let drained = decision.drain.map(|order| (order.failure, Drain::Done));
                *queued = Queued {
                    is_due: drained.is_some(),
                    wake_at: decision.wake_at,
                    follows_pool: decision.follows_pool,
                    standing: Some(set),
                    drain: drained,
                };
                return;
            };
            queued.is_due = true;
            let faults = [Fault::Error, Fault::LostReply, Fault::Crash, Fault::Race];
            let fault = self.dice.percent(self.faults).then(|| self.dice.pick(&faults));
            self.trace(format_args!("  m{index:02} {} {fault:?}", Brief(&step)));
            match (&step, fault) {
                (_, Some(Fault::Error)) => return,
                (Step::ReadNode, _) => {
                    assert!(!std::mem::replace(&mut fresh, true), "a fresh Node is read again");
                    self.deliver(index, 0, usize::MAX);
                    continue;
                }
                _ => self.write(index, &step, fresh),
            }
            match fault {
                Some(Fault::LostReply) => return,
                Some(Fault::Crash) => return self.restart(),
                _ if is_for_node(self.cluster.style, &step) => self.deliver(index, 0, usize::MAX),
                _ => self.deliver(index, usize::MAX, 0),
            }
            if matches!(fault, Some(Fault::Race)) {
                self.happen_at_random();
            }
        }
        panic!("the writes to m{index:02} do not end");
    }

    fn write(&mut self, index: usize, step: &Step, fresh: bool) {
        let for_node = is_for_node(self.cluster.style, step);
        let host = &self.cluster.hosts[index];
        if !if for_node { host.node.pending.is_empty() } else { host.machine.pending.is_empty() } {
            return self.trace(format_args!("    conflict"));
        }
        self.check_step(index, step, fresh);
        if let Step::Machine { record: Some(record), .. } = step {
            self.claim(index, Claim::of(record, false));
        }
        let host = &mut self.cluster.hosts[index];
        let changed = if for_node {
            host.node.change(|node| node.apply(step));
            !host.node.pending.is_empty()
        } else {
            host.machine.change(|machine| machine.apply(step));
            !host.machine.pending.is_empty()
        };
        assert!(changed, "the write changed nothing");
        self.writes += 1;
        self.check_marks(index);
    }
}

/// A step on one line of a trace.
struct Brief<'a>(&'a Step);

impl std::fmt::Display for Brief<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (object, edits) = match self.0 {
            Step::Machine { edits, .. } => ("Machine", edits),
            Step::Node { edits, .. } => ("Node", edits),
            other => return write!(f, "{other:?}"),
        };
        f.write_str(object)?;
        edits.iter().try_for_each(|(slot, value)| {
            write!(f, " {}={}", String::from(slot.clone()), value.as_deref().unwrap_or("(none)"))
        })
    }
}
