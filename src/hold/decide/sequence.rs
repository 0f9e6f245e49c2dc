//! The order in which the rules apply. They first work out what the record should say, and then the next write that
//! brings the objects closer to that.

use std::borrow::Cow;

use jiff::Timestamp;

use super::{
    basis, cause,
    confirm::{Check, Unconfirmed, confirm, is_confirmed},
    converge, cuts, deadline, ending, evidence,
    follow_up::FollowUp,
    given::{Given, OrRead},
    orders, placement, recovery, requests, timers, waiting, warnings, workloads,
};
use crate::{
    base::{Resources, whole_seconds},
    hold::{
        Decision, EndReason, Facts, Health, Hold, HoldEvent, Job, Lifecycle, LiveRead, MachineFacts, MarkKey, Record,
        State, Status, Step, Stored, Warning, keys,
    },
};

pub fn decide(facts: &Facts, true_size: &dyn Fn() -> Option<Resources>, now: Timestamp) -> Decision {
    let health = Health::of(facts, now);
    if let (Stored::Unreadable(why), _) | (_, Status::Unreadable(why)) = (&facts.machine.record, &facts.machine.status)
    {
        return Decision { remark: Some(HoldEvent::LeftAlone(why.clone())), ..Decision::default() };
    }
    let (stored, mut facts) = (stored_record(facts), Cow::Borrowed(facts));
    // A teardown that only the cache shows does not count.
    let is_in_doubt = facts.lifecycle.is_going() && facts.reads.outcome(LiveRead::Pool) == Some(false);
    if is_in_doubt {
        facts.to_mut().lifecycle = if facts.cleanup.is_some() { Lifecycle::Uninstalling } else { Lifecycle::Running };
    }
    requests::uncover(&mut facts, stored);
    let given = Given { facts: &facts, now: whole_seconds(now), health, stored, true_size };
    let decision = apply_rules(&given, is_in_doubt.then_some(LiveRead::Pool)).and_then(|decision| {
        // Even where no hold ends, a teardown refuses requests and disarms machines.
        if decision.step.is_some() && given.lifecycle.is_going() {
            is_confirmed(&given, Check::Teardown)?;
        }
        Ok(decision)
    });
    decision.unwrap_or_else(|read| Decision { step: Some(Step::Read(read)), ..Decision::default() })
}

/// The rules for every machine. `failed_read` is set if the cache shows a teardown that a live read could not confirm.
fn apply_rules(given: &Given, failed_read: Option<LiveRead>) -> OrRead<Decision> {
    // 1. A record that somebody removed is restored from the Node's copy, which the cache may not have yet.
    if has_lost_record(&given.machine) && !given.machine.deleting && !given.has_fresh_node()? {
        return Ok(Decision::default());
    }
    // 2. Tidy up the requests while the record still remembers what they were.
    if let Some((step, remark)) = requests::tidy(given)? {
        return Ok(Decision { step: Some(step), remark, ..Decision::default() });
    }
    // 3. Read the requests.
    let blank = || Record::blank(given.namespace, &given.machine.name, &given.pool);
    let mut record = Record { version: Record::VERSION, ..given.stored.cloned().unwrap_or_else(blank) };
    requests::read(given, &mut record);
    // 4. Apply the rules of the machine's state.
    let follow_up = match record.state.clone() {
        State::Held(hold) => follow_hold(given, &mut record, *hold)?,
        State::Ending(ending) => ending::finish(given, &mut record, &ending)?,
        _ => waiting::judge(given, &mut record)?,
    };
    let unconfirmed = match follow_up {
        FollowUp::Ended { .. } => None,
        FollowUp::Waits(why) => Some(failed_read.map_or(why, Unconfirmed::ReadFailed)),
        _ => failed_read.map(Unconfirmed::ReadFailed),
    };
    // 5. Leave a failed machine to its pool manager only after a live read.
    if converge::lets_go(given, &record)
        && let Err(why) = confirm(given, Check::Verdict)?
    {
        let remark = warnings::failed_read(unconfirmed.or(Some(why))).map(|read| Warning::VerdictWaits { read });
        let wake_at = timers::next_wake(given, &record, Some(why));
        return Ok(Decision { remark: remark.map(HoldEvent::Warning), wake_at, ..Decision::default() });
    }
    // 6. Keep the guard up for an overdue hold. Note its marks, what its end would do and what has been kept of it.
    if let State::Held(hold) = &mut record.state {
        hold.node_marks.include(&given.settings.node_marks.value);
        evidence::follow(given, hold);
        deadline::extend_guard(given, hold, unconfirmed);
        hold.at_risk = !hold.condition.is_down() && given.is_unwanted(&record.placement, hold);
    }
    // 7. Say what people should know, and which jobs should run.
    let drain = record.hold().and_then(|hold| workloads::drain_task(given, &record.requests, hold));
    let warnings = warnings::of(given, &record, drain, unconfirmed);
    record.warnings.extend(warnings);
    let mut collecting = evidence::plan(given, &record, drain);
    collecting.jobs.extend(drain.filter(|drain| evidence::lets_drain(given, &record, *drain)).map(Job::Drain));
    // 8. Find the next write, and say when to look again.
    Ok(Decision {
        wake_at: timers::next_wake(given, &record, unconfirmed),
        follows_pool: timers::follows_pool(given, &record, follow_up),
        remark: warnings::remark(given, follow_up).or(collecting.remark),
        unheld_failure: cause::unheld_failure(given, &record),
        has_unasked_collector: collecting.is_unasked,
        jobs: collecting.jobs,
        step: converge::next_write(given, record, follow_up, collecting.marks)?,
    })
}

/// The rules for a running hold, in step 4 above.
fn follow_hold(given: &Given, record: &mut Record, mut hold: Hold) -> OrRead<FollowUp> {
    // a. Failure, recovery, and the progress of the drain.
    recovery::observe(given, &record.requests, &mut hold)?;
    // b. A person's orders to drain or to return.
    orders::follow(given, &record.requests, &mut record.placement, &mut hold)?;
    // c. What the hold rests on.
    hold.cordon_lost = basis::is_cordon_lost(given, &hold);
    let basis = basis::of(given, record, &hold);
    hold.trigger = basis.unwrap_or(hold.trigger);
    // d. The deadline that was asked for, and then the cuts. This also runs for a machine that has just recovered: if
    // its request was extended meanwhile, the old deadline must not count as an expiry, which would remove the request.
    if matches!(basis, Ok(_) | Err(EndReason::Recovered)) {
        let mut moved = deadline::follow_requests(given, record, &hold);
        cuts::follow(given, record, &mut moved, &hold)?;
        if moved.ends_at() >= hold.ends_at() || is_confirmed(given, Check::OnNode)? {
            hold = moved;
        } else {
            // Keep the old requests in the record, so that the next decision still sees this change as an edit.
            record.requests = given.stored.map(|stored| stored.requests.clone()).unwrap_or_default();
        }
    }
    cuts::follow_limits(given, &mut hold);
    // e. Whether the hold is over.
    let mut unconfirmed = Vec::new();
    for (reason, check) in ending::candidates(given, &record.placement, &hold, basis) {
        match confirm(given, check)? {
            Ok(confirmed) => return Ok(ending::begin(given, record, &hold, reason, confirmed)),
            Err(why) => unconfirmed.push(why),
        }
    }
    // f. Detach the machine, or hand it back.
    placement::follow(given, record, &hold)?;
    record.state = State::Held(Box::new(hold));
    Ok(unconfirmed.into_iter().min().map_or(FollowUp::None, FollowUp::Waits))
}

/// If somebody has removed the record from a Machine that still shows a hold, the Node's copy stands in for it.
fn stored_record<'a>(facts: &'a Facts) -> Option<&'a Record> {
    let machine = &facts.machine;
    let copy = || {
        let copy = facts.node.as_ref()?.copy.record()?;
        let is_ours = copy.machine == machine.name && copy.namespace == facts.namespace;
        (is_ours && copy.hold().is_some() && has_lost_record(machine)).then_some(copy)
    };
    machine.record.record().or_else(copy)
}

fn has_lost_record(machine: &MachineFacts) -> bool {
    machine.record == Stored::Nothing && machine.found.contains_key(&MarkKey::label(keys::PRESERVED))
}
