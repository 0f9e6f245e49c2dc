//! A running hold: follow the machine's fate, and see whether the hold is over.

use jiff::Timestamp;

use super::{Plan, cause::cause_of_failure, confirm::Check};
use crate::hold::{
    Condition, Cordon, Drain, EndReason, Health, Hold, Lifecycle, Mode, NodeWatch, Placement, Return, State, Trigger,
    Vm, Warning, record::term,
};

/// A reason to end a hold, with what suggests it.
pub(super) type Suspicion = (EndReason, Check);

impl Plan<'_> {
    pub(super) fn run(&mut self, mut hold: Hold) {
        self.observe(&mut hold);
        self.follow_orders(&mut hold);
        self.note_lost_cordon(&mut hold);
        let cause = self.cause(&hold);
        hold.trigger = cause.unwrap_or(hold.trigger);
        // After a recovery the requests still stand, and an expiry that they have put off would remove them.
        if matches!(cause, Ok(_) | Err(EndReason::Recovered)) {
            self.move_deadline(&mut hold);
        }
        self.follow_limits(&mut hold);
        let mut suspicions = Vec::from_iter(self.forced_ending(&hold));
        if suspicions.is_empty() && !self.is_frozen() {
            // Cuts are not followed for a hold that has lost its cause, so those may be out of date.
            let is_current = |(reason, _): &Suspicion| cause.is_ok() || *reason == EndReason::Expired;
            suspicions.extend(self.due_endings(&hold).into_iter().filter(is_current));
            suspicions.extend(cause.err().map(|reason| (reason, Check::OnNode)));
        }
        if let Some((reason, evidence)) =
            suspicions.into_iter().find_map(|(it, ground)| Some((it, self.prove(ground)?)))
        {
            return self.end(&hold, reason, evidence);
        }
        self.place(&hold);
        self.carry_on(hold);
    }

    /// A Node that registers anew has no cordon, and nobody meant that to end its hold.
    fn note_lost_cordon(&self, hold: &mut Hold) {
        let Some((stored, node)) = self.stored.zip(self.facts.node.as_ref()) else { return };
        let registered_anew = stored.changed.node_uid.as_ref().is_some_and(|uid| *uid != node.uid);
        hold.cordon_lost =
            hold.trigger == Trigger::Cordon && node.cordon == Cordon::None && (registered_anew || hold.cordon_lost);
    }

    /// What the hold rests on now, or why nothing does.
    fn cause(&self, hold: &Hold) -> Result<Trigger, EndReason> {
        let requests = &self.record.requests;
        let uncordoned = self.facts.node.as_ref().is_some_and(|node| node.cordon == Cordon::None);
        let trigger = match (term::trigger(requests, hold), hold.trigger) {
            (None, trigger) if self.is_weakened(hold) => trigger,
            (None, trigger) if trigger.is_manual() || requests.any(Mode::Never) => return Err(EndReason::Released),
            (None, Trigger::Cordon) if uncordoned && !hold.cordon_lost => return Err(EndReason::Uncordoned),
            (Some(trigger), _) | (None, trigger) => trigger,
        };
        // A detached machine stays held, since the end of its hold would destroy it.
        let has_proved_itself = match hold.orders.back {
            Some(Return::Done) => true,
            Some(Return::UnderWay | Return::AwaitsPlace) => false,
            Some(Return::Refused(_)) | None => self.well_from(hold).is_some_and(|from| from <= self.now),
        };
        let recovered =
            hold.condition == Condition::Recovered && self.record.placement == Placement::Member && has_proved_itself;
        if recovered && matches!(trigger, Trigger::WhenFailed | Trigger::Automatic) {
            return Err(EndReason::Recovered);
        }
        Ok(trigger)
    }

    /// From when a healthy machine's grace is over. One that recovered long ago may have relapsed since.
    fn well_from(&self, hold: &Hold) -> Option<Timestamp> {
        let Health::Healthy { since } = self.health() else { return None };
        Some(since.filter(|since| *since <= self.now).map_or(self.now, |since| term::recovered_at(&hold.terms, since)))
    }

    /// An ending that comes from outside.
    fn forced_ending(&self, hold: &Hold) -> Option<Suspicion> {
        let facts = self.facts;
        match self.teardown() {
            _ if facts.lifecycle == Lifecycle::Moving => return None,
            Some(reason) if facts.machine.deleting => return Some((reason, Check::Deletion)),
            Some(EndReason::Cleanup) => return Some((EndReason::Cleanup, Check::Cleanup(self.fate(hold)))),
            Some(reason) => return Some((reason, Check::Teardown)),
            None => {}
        }
        if facts.machine.deleting {
            // Past the deadline the guard lets the pool manager through by itself.
            let reason = if self.now >= hold.guarded_until() { EndReason::Expired } else { EndReason::Deleted };
            return Some((reason, Check::Deletion));
        }
        let reason = match &facts.node {
            _ if self.is_frozen() => return None,
            _ if facts.machine.vm == Vm::Gone => EndReason::Lost,
            Some(node) if node.deleting => EndReason::Deleted,
            Some(node) if node.doomed && !node.shows_hold() && !self.record.placement.is_outside() => {
                EndReason::TooLate
            }
            _ => return None,
        };
        Some((reason, Check::OnNode))
    }

    pub(super) fn note_failure(&self, hold: &mut Hold) {
        hold.cause = Some(cause_of_failure(self.facts, &self.facts.symptoms, self.now));
        hold.condition = Condition::Failed { since: self.now, drain: Drain::Pending, healthy_since: None };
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
            self.note_failure(hold);
        }
        if self.facts.nodes == NodeWatch::NeverListed {
            return;
        }
        if let Some(from) = self.well_from(hold).filter(|_| hold.condition == Condition::Recovered) {
            self.wake_at(from);
        }
        let skip_drain = facts.node.is_none() || !self.evicts(hold);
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
        let from = *healthy_since.insert(ready_since.filter(|ready| *ready <= self.now).map_or(seen, |r| r.max(seen)));
        if let Some(ready) = ready_since {
            self.wake_at(ready);
        }
        if self.is_frozen() {
            return;
        }
        let recovered_at = term::recovered_at(&hold.terms, from);
        self.wake_at(recovered_at);
        if recovered_at <= self.now && self.look_into(Check::OnNode).is_ok() {
            hold.condition = Condition::Recovered;
        }
    }

    pub(super) fn carry_on(&mut self, mut hold: Hold) {
        self.extend_guard(&mut hold);
        self.warn_of_deadline(&hold);
        self.warn_of_cuts(&hold);
        hold.at_risk = !hold.condition.is_down() && self.is_unwanted(&hold);
        self.facts.manager.retires_from.into_iter().for_each(|from| self.wake_at(from));
        if self.facts.manager.updates_in_place && !self.record.placement.is_outside() {
            self.record.warnings.insert(Warning::UpdateNotStopped);
        }
        let was_told = self
            .stored
            .is_some_and(|stored| stored.hold().is_some() && stored.warnings.contains(&Warning::SharedWithManager));
        let is_shared = self.facts.machine.peer.is_some() && !self.facts.manager.peer_is_ours;
        if was_told || (is_shared && hold.trigger.is_manual()) {
            self.record.warnings.insert(Warning::SharedWithManager);
        }
        if hold.condition.is_down() && !self.record.placement.is_outside() && self.facts.pool_is_empty {
            self.record.warnings.insert(Warning::PoolEmpty);
        }
        self.decision.follows_pool |= !hold.trigger.is_manual() || hold.condition != Condition::Healthy;
        self.mind_workloads(&hold);
        self.record.state = State::Held(Box::new(hold));
    }
}
