//! Which requests count.

use super::Plan;
use crate::hold::{Asked, Cordon, Mode, NodeFacts, Request, Requests, Slot, State, keys};

impl Plan<'_> {
    /// Brings the record's requests, spent causes and warnings about unreadable values up to date.
    pub(super) fn read_requests(&mut self) {
        let facts = self.facts;
        let before = std::mem::take(&mut self.record.requests);
        let start = self.record.hold().map(|hold| hold.start);
        let read = |request: &Request, before: &Asked| match start {
            Some(start) => request.asked_of_hold(before, start),
            None => request.asked(),
        };
        let healthy = self.health().is_healthy();
        let machine = if self.covers_request() {
            before.machine
        } else {
            unless_spent(read(&facts.machine.request, &before.machine), &mut self.record.spent.machine, healthy)
        };

        let (node, node_uid) = match &facts.node {
            None => (before.node, before.node_uid),
            Some(node) if self.is_withdrawing(node) => (Asked::default(), None),
            Some(node) => {
                let asked = unless_spent(read(&node.request, &before.node), &mut self.record.spent.node, healthy);
                let registered_anew = before.node_uid.as_ref().is_some_and(|uid| *uid != node.uid);
                if registered_anew && asked.mode.is_none() {
                    let (length, until) = (asked.length.or(before.node.length), asked.until.or(before.node.until));
                    (Asked { length, until, ..before.node }, before.node_uid)
                } else {
                    let uid = asked.holds(true).then(|| node.uid.clone());
                    (asked, uid)
                }
            }
        };
        self.record.requests = Requests { machine, node, node_uid };

        if facts.node.as_ref().is_some_and(|node| node.cordon == Cordon::None) {
            self.record.spent.cordon = false;
        }
        let on_node = facts.node.iter().flat_map(|node| node.request.warnings());
        self.record.warnings = facts.machine.request.warnings().chain(on_node).collect();
    }

    /// Whether the Machine's request is a mark of ours, which tells the pool manager of a verdict.
    fn covers_request(&self) -> bool {
        let (machine, slot) = (&self.facts.machine, Slot::annotation(keys::PRESERVE_SHARED));
        let ours = self.record.changed.machine.get(&slot);
        !machine.request.own_key && ours.is_some_and(|change| change.to.as_ref() == machine.found.get(&slot))
    }

    /// Whether the Node still carries the request of a hold that has ended.
    pub(super) fn is_withdrawing(&self, node: &NodeFacts) -> bool {
        let State::Ending(ending) = &self.record.state else { return false };
        let cleaned = ending.node_marked && !node.shows_hold();
        !cleaned && ending.withdraw.as_ref().is_some_and(|ended| ended.is_same(&node.request.asked()))
    }
}

/// A spent request counts as none. It is spent until it changes or, if it waits for failures, until this one is over.
fn unless_spent(asked: Asked, spent: &mut Option<Asked>, healthy: bool) -> Asked {
    let rearmed = healthy && asked.mode == Some(Mode::WhenFailed);
    if !rearmed && spent.as_ref().is_some_and(|spent| spent.is_same(&asked)) {
        return Asked::default();
    }
    *spent = None;
    asked
}
