//! A machine without a hold: start one, refuse one, give a verdict, or arm it.

use super::{
    confirm::{Check, confirm},
    cuts, deadline,
    follow_up::FollowUp,
    given::{Given, OrRead},
    placement::{self, is_wanted_gone},
    recovery,
};
use crate::{
    base::{CLOCK_TOLERANCE, Length, Resources},
    hold::{
        Cordon, Fate, Health, Hold, Lifecycle, Mode, Record, Refusal, State, Status, Terms, Trigger, Verdict, Vm,
        Warning, pool::admission, record::Spent, request::Requests,
    },
};

pub fn judge(given: &Given, record: &mut Record) -> OrRead<FollowUp> {
    let (is_deleting, settings) = (given.machine.deleting, given.settings);
    record.pool.clone_from(&given.pool);
    if given.lifecycle == Lifecycle::Uninstalling {
        // The guard keeps an armed machine while it is unhealthy, so disarming it can destroy it too.
        let is_kept =
            matches!(record.state, State::Armed { .. }) && !is_deleting && given.is_at_risk(&record.placement);
        if let Err(why) = confirm(given, Check::Cleanup(Fate::by(false, is_kept)))? {
            return Ok(FollowUp::Waits(why));
        }
    } else if let Some(trigger) = requested_trigger(given, record)? {
        return start_or_refuse(given, record, trigger);
    } else if matches!(record.state, State::LetGo { .. }) && (is_deleting || !given.health.is_healthy()) {
        // Each failure gets one verdict.
        return finish_deletion(given);
    } else if !record.requests.any(Mode::Never) && obstacle(given).is_none() {
        let has_failed = given.health == Health::Failed;
        let holds_failures = settings.auto_preserve_max.value > 0 || given.is_inherited();
        if has_failed && holds_failures && given.machine.vm != Vm::Parked {
            return start_or_refuse(given, record, Trigger::Automatic);
        }
        let is_cordoned = given.node.as_ref().is_some_and(|node| node.cordon == Cordon::ByPerson);
        if !has_failed && is_cordoned && settings.cordoned_max.value > 0 && !record.spent.cordon {
            return start_or_refuse(given, record, Trigger::Cordon);
        }
    }
    rest(given, record);
    Ok(FollowUp::None)
}

/// Deletes a machine that was let go, if its pool manager would have done so but for the guard, and no longer will.
fn finish_deletion(given: &Given) -> OrRead<FollowUp> {
    let is_due = given.machine.is_failure_forgotten && !given.machine.deleting && given.lifecycle == Lifecycle::Running;
    Ok(if is_due {
        confirm(given, Check::Verdict)?.map_or_else(FollowUp::Waits, FollowUp::Delete)
    } else {
        FollowUp::None
    })
}

/// Whether the machine is about to fail in a pool with slots, under a pool manager that may delete it before that
/// without any sign that the guard could see.
pub fn may_need_slot(given: &Given, record: &Record) -> bool {
    given.machine.hides_readiness
        && record.state == State::Idle
        && given.settings.auto_preserve_max.value > 0
        && matches!(given.health, Health::Unhealthy { fails_at: Some(_) })
        && given.node.as_ref().is_some_and(|node| !node.is_joining)
        && !record.requests.any(Mode::Never)
}

/// For how long the guard keeps such a machine as if it were armed, while a slot is free for it.
pub fn armed_for_slot(given: &Given, record: &Record) -> Option<Length> {
    let time_to_decide = 5 * 60;
    (may_need_slot(given, record) && admit(given, Trigger::Automatic).is_ok())
        .then(|| Length::seconds(given.settings.failed_after.value.as_seconds().saturating_add(time_to_decide)))
}

/// The trigger that the requests give. `when-failed` also saves an unhealthy machine that its set wants to remove.
pub fn requested_trigger(given: &Given, record: &Record) -> OrRead<Option<Trigger>> {
    // Stay refused while the reason lasts. Otherwise we loop: armed, set blocked, refused, set free, armed.
    let stays_refused = || matches!(record.state, State::Refused { .. }) && admit(given, Trigger::WhenFailed).is_err();
    let has_failed = match given.health {
        Health::Failed => true,
        Health::Unhealthy { .. } => {
            record.requests.any(Mode::WhenFailed) && (stays_refused() || is_wanted_gone(given)?)
        }
        Health::Starting | Health::Healthy { .. } => false,
    };
    Ok(if has_failed { record.requests.trigger_if_failed() } else { record.requests.trigger_if_healthy() })
}

/// Why this machine cannot be held, whatever the pool's limits.
fn obstacle(given: &Given) -> Option<Refusal> {
    let machine = &given.machine;
    let going = machine.deleting
        || machine.vm == Vm::Gone
        || given.node.as_ref().is_some_and(|node| node.deleting || node.doomed);
    machine.unsupported.or(going.then_some(Refusal::TooLate)).or(given.teardown().map(|_| Refusal::Teardown))
}

/// Whether a hold may start, and if so the recovered machine whose slot it takes.
pub fn admit(given: &Given, trigger: Trigger) -> Result<Option<String>, Refusal> {
    match obstacle(given) {
        Some(obstacle) => Err(obstacle),
        None if given.is_inherited() => Ok(None),
        None if !trigger.is_manual() && given.settings.paused.value => Err(Refusal::Paused),
        None if !trigger.is_manual() && given.machine.vm == Vm::Never => Err(Refusal::NoVm),
        None => given.usage.admit(&given.machine.name, trigger, || size(given), given.settings),
    }
}

/// What a hold would take from the budget, including a device that only this node of its kind still reports.
fn size(given: &Given) -> Resources {
    let mut size = (given.true_size)().unwrap_or_else(|| Resources::of_machine([]));
    given.node.iter().for_each(|node| size.0.include(&node.size.0));
    size
}

fn start_or_refuse(given: &Given, record: &mut Record, trigger: Trigger) -> OrRead<FollowUp> {
    let reason = match admit(given, trigger) {
        Ok(takes_slot_of) => return start(given, record, trigger, takes_slot_of),
        Err(reason) => reason,
    };
    // If these same requests were answered before the machine began to go, that answer stays.
    let was_answered = given.stored.is_some_and(|stored| {
        matches!(stored.state, State::LetGo { verdict: Verdict::Refused(_) | Verdict::Ended(_) })
            && stored.requests == record.requests
    });
    if trigger == Trigger::Cordon {
        rest(given, record);
        return Ok(FollowUp::CordonRefused(reason));
    } else if given.health != Health::Failed && !given.machine.deleting {
        record.state = State::Refused { reason };
    } else if !(reason == Refusal::TooLate && was_answered) {
        record.state = State::LetGo { verdict: Verdict::Refused(reason) };
    }
    Ok(FollowUp::None)
}

/// Starts a hold. Its endings are looked for only in the next decision, so that every hold is stored before it ends.
pub fn start(given: &Given, record: &mut Record, trigger: Trigger, takes_slot_of: Option<String>) -> OrRead<FollowUp> {
    let settings = given.settings;
    let terms = Terms {
        timeout: timeout(given),
        limit: settings.max_timeout.value,
        drain: settings.drain.value,
        recovery_grace: settings.recovery_grace.value,
        expiry_warning: settings.expiry_warning.value,
    };
    let lag = Length::between(given.own_clock, given.now);
    let mut hold = Hold {
        trigger,
        start: given.now,
        deadline: given.now,
        terms,
        admission: admission(trigger, settings).filter(|_| !given.is_inherited()),
        takes_slot_of,
        size: size(given),
        cannot_stop: given.machine.cannot_stop.map(str::to_owned),
        pool_owner: settings.owner.value.clone().filter(|_| trigger != Trigger::Now),
        clock_lag: if lag >= CLOCK_TOLERANCE { lag } else { Length::ZERO },
        ..Hold::default()
    };
    if matches!(trigger, Trigger::WhenFailed | Trigger::Automatic) {
        recovery::note_failure(given, &mut hold);
    }
    deadline::set_first_deadline(given, record, &mut hold);
    recovery::observe(given, &record.requests, &mut hold)?;
    let granted = hold.clone();
    cuts::follow(given, record, &mut hold, &granted)?;
    placement::follow(given, record, &hold)?;
    record.state = State::Held(Box::new(hold));
    Ok(FollowUp::None)
}

fn timeout(given: &Given) -> Length {
    let timeout = &given.settings.timeout;
    timeout.written().or(given.machine.fallback_timeout).unwrap_or(timeout.value)
}

/// The state of a machine for which no hold starts: idle, armed, refused or let go.
pub fn rest(given: &Given, record: &mut Record) {
    let (machine, uninstalling) = (&given.machine, given.lifecycle == Lifecycle::Uninstalling);
    if uninstalling {
        (record.requests, record.spent) = (Requests::default(), Spent::default());
    }
    let awaits_verdict = matches!(machine.status, Status::Failed { .. }) && !machine.deleting;
    match record.state {
        State::Armed { .. } if machine.deleting && !uninstalling => return,
        State::LetGo { .. } if awaits_verdict => return,
        _ => {}
    }
    let waiting = record.requests.both().into_iter().filter(|asked| asked.mode == Some(Mode::WhenFailed));
    let length = waiting.map(|asked| asked.length.unwrap_or_else(|| timeout(given))).max();
    record.state = match (length, machine.unsupported.or(machine.deleting.then_some(Refusal::TooLate))) {
        (None, _) if awaits_verdict => State::LetGo { verdict: Verdict::NotAsked },
        (None, _) => State::Idle,
        (Some(_), Some(reason)) => State::Refused { reason },
        // An armed machine is guarded while it is unhealthy, which would stall a teardown.
        (Some(_), None) if given.teardown().is_some() => State::Idle,
        (Some(length), None) => State::Armed { length: length.min(given.settings.max_timeout.value) },
    };
    if matches!(record.state, State::Armed { .. }) {
        let exceeded = given.settings.budget.iter().find(|(name, limit)| size(given).get(name) > limit.value);
        record.warnings.extend(exceeded.map(|(name, _)| Warning::WillBeRefused { resource: name.clone() }));
    }
}
