//! Looks after a Node without a machine: removes the marks of a machine that is gone, and answers a request on it.

use jiff::Timestamp;

use super::{Call, Index, Key, facts::node_facts, index::Notes};
use crate::{
    base::Length,
    hold::{self, EndReason, HoldEvent, Lifecycle, Refusal, Step, Stored},
};

/// How long a Node that looks like one of the pool manager's may wait for its machine to show up.
const MACHINE_PATIENCE: Length = Length::seconds(10);

pub enum Next {
    Call(Call),
    Wait(Option<Timestamp>),
}

impl Index {
    /// The next step for a Node, now that a read has shown this machine of its to be gone.
    pub fn unmark_orphan(&mut self, name: &str, machine: &str) -> Next {
        if self.missing_machine(name).as_deref() != Some(machine) {
            return Next::Wait(None);
        }
        let is_news = self.unmarking.insert(name.into());
        if let Some(node) = self.fleet.nodes.get(name)
            && is_news
            && node.record.record().is_some_and(|copy| copy.hold().is_some())
        {
            self.pending.reports.push(self.report_of_node(node, HoldEvent::Ended(EndReason::Lost)));
        }
        self.write_to_orphan(name, false)
    }

    /// The machine that this Node's copy of a record names, if the index does not have it.
    pub fn missing_machine(&self, name: &str) -> Option<String> {
        let node = self.fleet.nodes.get(name).filter(|_| self.fleet.machine_of(name).is_none())?;
        let copy = node.record.record().filter(|copy| copy.namespace == self.namespace)?;
        let is_missing = self.fleet.lifecycle != Lifecycle::Moving
            && !self.is_elsewhere()
            && self.fleet.machine(&copy.machine).is_none();
        is_missing.then(|| copy.machine.clone())
    }

    /// The next step for a Node that misses no machine.
    pub fn answer_request(&mut self, name: &str) -> Next {
        let (key, now) = (Key::Node(name.into()), self.time.now);
        let notes = self.notes.remove(&key).unwrap_or_default();
        let node = self.fleet.nodes.get(name).filter(|_| self.fleet.machine_of(name).is_none());
        // A Node with a record is some controller's to look after.
        let node = node.filter(|node| node.record == Stored::Nothing && !self.is_elsewhere());
        let Some(node) = node else { return Next::Wait(None) };
        self.unmarking.remove(name);
        if !node.meta.request().effective().is_request() || self.cleanup.is_some() {
            return self.write_to_orphan(name, false);
        }
        let is_in_doubt = self.fleet.lifecycle == Lifecycle::Moving || !self.watches_down.is_empty();
        let asked_since = notes.asked_since.filter(|_| !is_in_doubt).unwrap_or(now);
        let due = if self.provider.manages(node) { MACHINE_PATIENCE.after(asked_since) } else { now };
        let remark = (due <= now).then_some(HoldEvent::Refused(Refusal::NoMachine));
        if let Some(remark) = remark.clone().filter(|_| notes.remark.is_none()) {
            self.pending.reports.push(self.report_of_node(node, remark));
        }
        self.notes.insert(key, Notes { remark, asked_since: Some(asked_since), ..notes });
        if due <= now { self.write_to_orphan(name, true) } else { Next::Wait(Some(due)) }
    }

    /// With neither the Cluster nor a machine here, the Nodes are another controller's, as before and after a move.
    fn is_elsewhere(&self) -> bool {
        self.lacks_cluster && self.cleanup.is_none() && self.fleet.machines().next().is_none()
    }

    fn write_to_orphan(&self, name: &str, is_refused: bool) -> Next {
        let Some(node) = self.fleet.nodes.get(name) else { return Next::Wait(None) };
        match hold::answer_without_machine(&node_facts(node), is_refused) {
            Some(Step::Node { edits, condition }) => {
                Next::Call(Call::on_node(node, &edits, condition.as_ref(), self.time.now))
            }
            _ => Next::Wait(None),
        }
    }
}
