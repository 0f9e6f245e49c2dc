//! A machine without a hold: start one, refuse one, give a verdict, or arm.

use super::{Plan, confirm::Check};
use crate::{
    base::{CLOCK_TOLERANCE, Length, Resources},
    hold::{
        Condition, Cordon, Fate, Health, Hold, HoldEvent, Lifecycle, Mode, Orders, PeerStamp, Refusal, State, Status,
        Terms, Trigger, Verdict, Vm, Warning, pool::admission, record::Spent, request::Requests,
    },
};

impl Plan<'_> {
    pub(super) fn wait(&mut self) {
        let facts = self.facts;
        self.record.pool.clone_from(&facts.pool);
        let failed = self.health() == Health::Failed && !facts.machine.deleting;
        let judged = matches!(self.record.state, State::LetGo { .. });

        if facts.lifecycle == Lifecycle::Uninstalling {
            // The guard keeps an armed machine while it is unhealthy, so disarming it can destroy it too.
            let is_armed = matches!(self.record.state, State::Armed { .. }) && !facts.machine.deleting;
            if self.prove(Check::Cleanup(Fate::by(false, is_armed && self.is_at_risk()))).is_some() {
                self.rest();
            }
        } else if let Some(trigger) = self.requested_trigger() {
            self.start_or_refuse(trigger);
        } else if judged && (facts.machine.deleting || !self.health().is_healthy()) {
            // One verdict for each failure.
        } else if failed && self.wants_automatic_hold() {
            self.start_or_refuse(Trigger::Automatic);
        } else if !failed && self.wants_cordon_hold() {
            self.start_or_refuse(Trigger::Cordon);
        } else {
            self.rest();
        }
    }

    /// The trigger that the requests give. A `when-failed` request also saves an unhealthy machine from its set.
    pub(super) fn requested_trigger(&mut self) -> Option<Trigger> {
        let failed = match self.health() {
            Health::Failed => true,
            Health::Unhealthy { .. } => {
                self.record.requests.any(Mode::WhenFailed) && (self.stays_refused() || self.confirm_wanted())
            }
            Health::Starting | Health::Healthy { .. } => false,
        };
        if failed { self.record.requests.trigger_if_failed() } else { self.record.requests.trigger_if_healthy() }
    }

    /// A refusal lifts the guard, so the set is no longer stuck on the machine. To arm it for that would go in circles.
    fn stays_refused(&self) -> bool {
        matches!(self.record.state, State::Refused { .. }) && self.admit(Trigger::WhenFailed).is_err()
    }

    fn may_hold_unasked(&self) -> bool {
        !self.record.requests.any(Mode::Never) && self.obstacle().is_none()
    }

    fn wants_automatic_hold(&self) -> bool {
        self.may_hold_unasked()
            && !self.facts.manager.is_parked
            && (self.facts.settings.auto_preserve_max.value > 0 || self.is_inherited())
    }

    fn wants_cordon_hold(&self) -> bool {
        self.facts.node.as_ref().is_some_and(|node| node.cordon == Cordon::ByPerson)
            && self.facts.settings.cordoned_max.value > 0
            && !self.record.spent.cordon
            && self.may_hold_unasked()
    }

    /// Whether the pool manager held this machine before we came. Such a hold is adopted whatever our counts say.
    pub(super) fn is_inherited(&self) -> bool {
        self.facts.machine.peer.is_some_and(|peer| peer.stamp == PeerStamp::Inherited)
    }

    /// Why this machine cannot be held, whatever the pool's limits.
    fn obstacle(&self) -> Option<Refusal> {
        let machine = &self.facts.machine;
        let going = machine.deleting
            || machine.vm == Vm::Gone
            || self.facts.node.as_ref().is_some_and(|node| node.deleting || node.doomed);
        machine.unsupported.or(going.then_some(Refusal::TooLate)).or(self.teardown().map(|_| Refusal::Teardown))
    }

    /// Whether a hold may start, and if so the recovered machine whose slot it takes.
    pub(super) fn admit(&self, trigger: Trigger) -> Result<Option<String>, Refusal> {
        let facts = self.facts;
        match self.obstacle() {
            Some(obstacle) => Err(obstacle),
            None if self.is_inherited() => Ok(None),
            None if !trigger.is_manual() && facts.settings.paused.value => Err(Refusal::Paused),
            None if !trigger.is_manual() && facts.machine.vm == Vm::Never => Err(Refusal::NoVm),
            None => facts.usage.admit(&facts.machine.name, trigger, || self.size(), facts.settings),
        }
    }

    pub(super) fn size(&self) -> Resources {
        let mut size = (self.true_size)().unwrap_or_else(|| Resources::of_machine([]));
        // It is admitted with all that it will count for, such as a device that the others of its kind have lost.
        if let Some(node) = &self.facts.node {
            size.0.include(&node.size.0);
        }
        size
    }

    fn start_or_refuse(&mut self, trigger: Trigger) {
        let reason = match self.admit(trigger) {
            Ok(takes_slot_of) => return self.start(trigger, takes_slot_of),
            Err(reason) => reason,
        };
        self.decision.follows_pool = trigger != Trigger::Automatic;
        if trigger == Trigger::Cordon {
            // Nobody asked about this machine, so not even a refusal is written to it.
            self.decision.remark = Some(HoldEvent::Refused(reason));
            self.rest();
        } else if self.health() != Health::Failed && !self.facts.machine.deleting {
            self.record.state = State::Refused { reason };
        } else if !(reason == Refusal::TooLate && self.was_answered()) {
            self.record.state = State::LetGo { verdict: Verdict::Refused(reason) };
        }
    }

    /// Whether these very requests were refused, or had their hold, before the machine began to go. That stands.
    fn was_answered(&self) -> bool {
        self.stored.is_some_and(|stored| {
            matches!(stored.state, State::LetGo { verdict: Verdict::Refused(_) | Verdict::Ended(_) })
                && stored.requests == self.record.requests
        })
    }

    pub(super) fn start(&mut self, trigger: Trigger, takes_slot_of: Option<String>) {
        let settings = self.facts.settings;
        let terms = Terms {
            timeout: self.timeout(),
            limit: settings.max_timeout.value,
            drain: settings.drain.value,
            recovery_grace: settings.recovery_grace.value,
            expiry_warning: settings.expiry_warning.value,
        };
        let lag = Length::between(self.facts.own_clock, self.now);
        let mut hold = Hold {
            trigger,
            start: self.now,
            deadline: self.now,
            terms,
            requested: self.now,
            joined_late: [None; 2],
            adopted: None,
            peer_edit: None,
            cuts: Vec::new(),
            admission: admission(trigger, settings).filter(|_| !self.is_inherited()),
            takes_slot_of,
            was_frozen: false,
            overtime: None,
            condition: Condition::Healthy,
            size: self.size(),
            boot_id: None,
            cannot_stop: self.facts.machine.cannot_stop.map(str::to_owned),
            cause: None,
            orders: Orders::default(),
            cordon_lost: false,
            at_risk: false,
            clock_lag: if lag >= CLOCK_TOLERANCE { lag } else { Length::ZERO },
        };
        if matches!(trigger, Trigger::WhenFailed | Trigger::Automatic) {
            self.note_failure(&mut hold);
        }
        self.set_first_deadline(&mut hold);
        self.observe(&mut hold);
        // No ending is looked for: a hold is stored first, so that every ending has its start.
        let granted = hold.clone();
        self.follow_cuts(&mut hold, &granted);
        self.place(&hold);
        self.carry_on(hold);
    }

    fn timeout(&self) -> Length {
        let timeout = &self.facts.settings.timeout;
        timeout.written().or(self.facts.machine.fallback_timeout).unwrap_or(timeout.value)
    }

    /// Nothing starts a hold.
    pub(super) fn rest(&mut self) {
        let facts = self.facts;
        let uninstalling = facts.lifecycle == Lifecycle::Uninstalling;
        if uninstalling {
            (self.record.requests, self.record.spent) = (Requests::default(), Spent::default());
        }
        let awaits_verdict = matches!(facts.machine.status, Status::Failed { .. }) && !facts.machine.deleting;
        let stays = match self.record.state {
            State::Armed { .. } => facts.machine.deleting && !uninstalling,
            State::LetGo { .. } => awaits_verdict,
            _ => false,
        };
        if stays {
            return;
        }
        let waiting = self.record.requests.both().into_iter().filter(|asked| asked.mode == Some(Mode::WhenFailed));
        let length = waiting.map(|asked| asked.length.unwrap_or_else(|| self.timeout())).max();
        let obstacle = facts.machine.unsupported.or(facts.machine.deleting.then_some(Refusal::TooLate));
        self.record.state = match (length, obstacle) {
            (None, _) if awaits_verdict => State::LetGo { verdict: Verdict::NotAsked },
            (None, _) => State::Idle,
            (Some(_), Some(reason)) => State::Refused { reason },
            // An armed machine is guarded while it is unhealthy, which would stall a teardown.
            (Some(_), None) if self.teardown().is_some() => State::Idle,
            (Some(length), None) => State::Armed { length: length.min(facts.settings.max_timeout.value) },
        };
        if matches!(self.record.state, State::Armed { .. }) {
            let exceeded = facts.settings.budget.iter().find(|(name, limit)| self.size().get(name) > limit.value);
            self.record.warnings.extend(exceeded.map(|(name, _)| Warning::WillBeRefused { resource: name.clone() }));
        }
    }
}
