//! The end of a hold. One write to the Machine makes it final; the rest follows from the record, even after a crash.

use super::{
    Last, Plan,
    confirm::{Check, Confirmed},
};
use crate::hold::{
    Cordon, EffectiveRequest, EndReason, Found, Health, Hold, Lifecycle, MarkKey, Mode, NodeFacts, Placement, Request,
    State, Verdict, Warning,
    record::{Ending, takes_part},
    request::Requests,
};

impl Plan<'_> {
    /// The only way out of a running hold.
    pub(super) fn end(&mut self, hold: &Hold, reason: EndReason, _: Confirmed) {
        let facts = self.facts;
        let node = facts.node.as_ref();
        // After a release or a recovery, a request that stands is what its user wants. Terms without one go with the hold.
        let keeps_requests = matches!(reason, EndReason::Released | EndReason::Uncordoned | EndReason::Recovered);
        let ended = |request: &Request| {
            let asked = request.effective();
            let is_over = asked.mode.is_none()
                || (!keeps_requests && (takes_part(&asked, hold) || asked.mode == Some(Mode::AutoPreserved)));
            (is_over && *request != Request::default()).then(|| identity(&asked))
        };
        self.todo.withdraw_from_machine = ended(&facts.machine.request).is_some();
        let withdraw = node.and_then(|node| ended(&node.request));
        if !keeps_requests {
            self.record.spent.machine = lasting(&facts.machine.pinned, hold);
            self.record.spent.node = node.and_then(|node| lasting(&node.pinned, hold));
        }
        // A recovery is nobody's wish to end the hold, so a person's cordon may still have its own.
        self.record.spent.cordon |= reason != EndReason::Recovered
            && facts.settings.cordoned_max.value > 0
            && node.is_some_and(|node| node.cordon != Cordon::None);
        self.record.requests = Requests::default();
        self.todo.waits_for = None;
        self.record.warnings.retain(|warning| matches!(warning, Warning::Unreadable { .. }));
        self.record.state = State::Ending(Box::new(Ending {
            reason,
            start: hold.start,
            failed: self.health() == Health::Failed || hold.condition.is_down(),
            withdraw,
            node_marked: node.is_some_and(NodeFacts::shows_hold),
        }));
    }

    pub(super) fn finish(&mut self, ending: &Ending) {
        let facts = self.facts;
        if let Some(trigger) = self.requested_trigger()
            && self.admit(trigger).is_ok()
        {
            return self.start(trigger, None);
        }
        if self.settle_in(facts.vacancy.is_member || facts.machine.deleting) {
            return;
        }
        if self.record.placement.is_outside() && !facts.machine.deleting {
            return self.dispose(ending);
        }
        if facts.node.is_none() && self.prove(Check::Ended).is_none() {
            return;
        }
        // A taint that went onto an unmarked Node leaves no copy to undo it by, so even a teardown looks for it.
        let may_be_tainted = self.record.changed.node.iter().any(|(mark, _)| matches!(mark, MarkKey::Taint(_)));
        if may_be_tainted && !ending.node_marked && !facts.machine.deleting && !self.has_read_node() {
            return;
        }
        let withdraw_from_node = facts.node.as_ref().is_some_and(|node| self.is_withdrawing(node));
        self.todo.last = Some(Last::Forget { withdraw_from_node });
        let let_go = facts.machine.deleting || (ending.failed && !self.health().is_healthy());
        self.record.state = if let_go { State::LetGo { verdict: Verdict::Ended(ending.reason) } } else { State::Idle };
        if !let_go && self.health() != Health::Failed {
            self.rest();
        }
    }

    /// A detached machine goes back to its set if it can, and is deleted otherwise.
    fn dispose(&mut self, ending: &Ending) {
        if self.facts.lifecycle == Lifecycle::Moving {
            return;
        }
        self.decision.follows_pool = true;
        let pool_goes_on = matches!(self.facts.lifecycle, Lifecycle::Running | Lifecycle::Uninstalling);
        let may_return = pool_goes_on && ending.reason.is_orderly() && !self.is_at_risk();
        if !self.hand_back(may_return, false) {
            self.prove(Check::Surplus);
        } else if matches!(self.record.placement, Placement::Detached { .. }) {
            self.todo.last = self.prove(Check::Ended).map(Last::Delete);
        }
    }
}

fn identity(asked: &EffectiveRequest) -> EffectiveRequest {
    EffectiveRequest { drain: None, reason: None, owner: None, ..asked.clone() }
}

/// The request that the pool keeps on an object, if it would start the hold again.
fn lasting(pinned: &Found, hold: &Hold) -> Option<EffectiveRequest> {
    let asked = Request::read(|key| pinned.get(&MarkKey::annotation(key)).map(String::as_str)).effective();
    takes_part(&asked, hold).then(|| identity(&asked))
}
