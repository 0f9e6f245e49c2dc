//! A running hold: follow the machine's fate, and see whether the hold is over.

use super::{Plan, deadline::asked_for};
use crate::hold::{
    Condition, Cordon, Drain, DrainMode, DrainOrder, EndReason, Health, Hold, Length, Lifecycle, Mode, Slot, State,
    Trigger, Vm, Warning, keys,
};

/// How long a node must have been not ready before `force` deletes its pods.
const FORCE_AFTER: Length = Length::minutes(5);

impl Plan<'_> {
    pub(super) fn run(&mut self, mut hold: Hold) {
        let promised = hold.deadline;
        self.observe(&mut hold);
        let cause = self.cause(&hold);
        hold.trigger = cause.unwrap_or(hold.trigger);
        // After a recovery the requests still stand, and an expiry that they have put off would remove them.
        if matches!(cause, Ok(_) | Err(EndReason::Recovered)) {
            self.move_deadline(&mut hold);
        }
        let reason = self.forced_ending(&hold).or_else(|| {
            if self.is_frozen() {
                return None;
            }
            if self.reached(hold.deadline) {
                let cut_short = self.now < promised && self.now < asked_for(&hold);
                return Some(if cut_short { EndReason::LimitLowered } else { EndReason::Expired });
            }
            cause.err().or_else(|| self.is_over_limit(&hold).then_some(EndReason::LimitLowered))
        });
        match reason.or_else(|| self.place(&hold)) {
            Some(reason) => self.end(&hold, reason),
            None => self.carry_on(hold),
        }
    }

    /// What the hold rests on now, or why nothing does.
    fn cause(&self, hold: &Hold) -> Result<Trigger, EndReason> {
        let requests = &self.record.requests;
        let uncordoned = self.facts.node.as_ref().is_some_and(|node| node.cordon == Cordon::None);
        let trigger = match (requests.trigger(hold.condition != Condition::Healthy), hold.trigger) {
            (None, trigger) if trigger.is_manual() || requests.any(Mode::Never) => return Err(EndReason::Released),
            (None, Trigger::Cordon) if uncordoned => return Err(EndReason::Uncordoned),
            (Some(trigger), _) | (None, trigger) => trigger,
        };
        // A detached machine stays held, since the end of its hold would destroy it.
        let recovered = hold.condition == Condition::Recovered && !self.record.placement.is_outside();
        if recovered && matches!(trigger, Trigger::WhenFailed | Trigger::Automatic) {
            return Err(EndReason::Recovered);
        }
        Ok(trigger)
    }

    /// An ending that comes from outside.
    fn forced_ending(&self, hold: &Hold) -> Option<EndReason> {
        let facts = self.facts;
        if facts.lifecycle == Lifecycle::Moving {
            return None;
        }
        if let Some(reason) = self.teardown() {
            return Some(reason);
        }
        if facts.machine.deleting {
            // Past the deadline the guard lets the pool manager through by itself.
            return Some(if self.now >= hold.guarded_until() { EndReason::Expired } else { EndReason::Deleted });
        }
        match &facts.node {
            _ if self.is_frozen() => None,
            _ if facts.machine.vm == Vm::Gone => Some(EndReason::Lost),
            Some(node) if node.deleting => Some(EndReason::Deleted),
            Some(node) if node.doomed && !node.shows_hold() && !self.record.placement.is_outside() => {
                Some(EndReason::TooLate)
            }
            _ => None,
        }
    }

    fn is_over_limit(&self, hold: &Hold) -> bool {
        // An inherited hold was never admitted by our counts, so they cannot have been lowered for it.
        hold.adopted.is_none_or(|adopted| hold.peer_edit == Some(adopted))
            && self.facts.usage.ends(&self.facts.machine.name, hold, self.facts.settings)
    }

    pub(super) fn new_failure(&self) -> Condition {
        Condition::Failed { since: self.now, drain: Drain::Pending, healthy_since: None }
    }

    /// Notes failure, recovery, reboots and the progress of the drain.
    pub(super) fn observe(&mut self, hold: &mut Hold) {
        let facts = self.facts;
        if let Some(node) = &facts.node {
            hold.boot_id = node.boot_id.clone().or(hold.boot_id.take());
            // A device that drops off a sick node is still paid for.
            hold.size.0.include(&node.size.0);
        }
        if self.health() == Health::Failed && !hold.condition.is_failed() {
            hold.condition = self.new_failure();
        }
        let skip_drain = facts.node.is_none() || self.record.requests.drain(&hold.terms) == DrainMode::Never;
        let Condition::Failed { since, drain, healthy_since } = &mut hold.condition else { return };
        match &facts.drain {
            _ if *drain == Drain::Done => {}
            _ if skip_drain => *drain = Drain::Skipped,
            Some((failure, progress)) if failure == since => *drain = progress.clone(),
            _ if *drain == Drain::Skipped => *drain = Drain::Pending,
            _ => {}
        }
        let Health::Healthy { since: ready_since } = self.health() else {
            *healthy_since = None;
            return;
        };
        // The node's own word counts only against it: it shows a relapse that we did not see.
        let seen = healthy_since.unwrap_or(self.now);
        let from =
            *healthy_since.insert(ready_since.filter(|ready| self.reached(*ready)).map_or(seen, |r| r.max(seen)));
        if !self.is_frozen() && self.reached(hold.terms.recovery_grace.after(from)) {
            self.confirm();
            hold.condition = Condition::Recovered;
        }
    }

    /// The hold goes on.
    pub(super) fn carry_on(&mut self, mut hold: Hold) {
        self.extend_guard(&mut hold);
        self.warn_of_deadline(&hold);
        let was_told = self
            .facts
            .machine
            .record
            .record()
            .is_some_and(|stored| stored.hold().is_some() && stored.warnings.contains(&Warning::SharedWithManager));
        if was_told || (self.facts.machine.peer.is_some() && hold.trigger.is_manual()) {
            self.record.warnings.insert(Warning::SharedWithManager);
        }
        if hold.condition.is_down() && !self.record.placement.is_outside() && self.facts.pool_is_empty {
            self.record.warnings.insert(Warning::PoolEmpty);
        }
        self.decision.follows_pool |= !hold.trigger.is_manual() || hold.condition != Condition::Healthy;
        self.decision.drain = self.drain_order(&hold);
        self.record.state = State::Held(Box::new(hold));
    }

    fn drain_order(&self, hold: &Hold) -> Option<DrainOrder> {
        let node = self.facts.node.as_ref()?;
        let Condition::Failed { since, drain: Drain::Pending | Drain::Waiting { .. }, healthy_since: None } =
            hold.condition
        else {
            return None;
        };
        // Without the taint, an evicted pod could come straight back.
        if self.is_frozen() || !node.found.contains_key(&Slot::Taint(keys::TAINT.into())) {
            return None;
        }
        let not_ready = node.condition("Ready").filter(|ready| ready.status != Some(true));
        let forced = not_ready.filter(|_| self.record.requests.drain(&hold.terms) == DrainMode::Force);
        Some(DrainOrder {
            failure: since,
            force_from: forced.map(|ready| FORCE_AFTER.after(ready.since.unwrap_or(since))),
            unreachable: not_ready.is_some_and(|ready| ready.status.is_none()),
        })
    }
}
