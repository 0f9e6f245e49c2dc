//! What people should know about a machine, given its new record.

use super::{
    confirm::Unconfirmed,
    follow_up::FollowUp,
    given::{Given, annotation},
    marking::applies,
    orders, workloads,
};
use crate::hold::{
    CutReason, DrainTask, Found, Hold, HoldEvent, LiveRead, Record, State, Stored, Warning, When, keys, record::Relief,
    request::Reading,
};

/// The warnings that stand in the record, apart from those about a request's values and about replacements.
pub fn of(given: &Given, record: &Record, drain: Option<DrainTask>, unconfirmed: Option<Unconfirmed>) -> Vec<Warning> {
    let from_provider = given.machine.warnings.iter().filter(|(when, _)| applies(given, record, *when));
    let mut all: Vec<_> = from_provider.map(|(_, warning)| warning.clone()).collect();
    if matches!(record.state, State::Held(_) | State::Ending(_)) {
        all.extend(failed_read(unconfirmed).map(|read| Warning::EndingWaits { read }));
    }
    let Some(hold) = record.hold() else { return all };
    all.extend(of_deadline(given, hold));
    let is_shared = given.machine.peer.is_some_and(|peer| !peer.is_ours) && hold.trigger.is_manual();
    let was_shared =
        given.stored.is_some_and(|it| it.hold().is_some() && it.warnings.contains(&Warning::SharedWithManager));
    all.extend((is_shared || was_shared).then_some(Warning::SharedWithManager));
    all.extend((given.pool_is_empty && applies(given, record, When::DownInSet)).then_some(Warning::PoolEmpty));
    all.extend(orders::has_stray_order(given, hold).then_some(Warning::OrderIgnored { start: hold.start }));
    let relief = match hold.cut(CutReason::Volume) {
        Some(_) => Relief::VmGoes(hold.ends_at()),
        None if drain.is_some_and(|task| task.forced_from().is_some()) => Relief::PodsAreDeleted,
        None => Relief::PodsWait,
    };
    all.extend(workloads::pinned(given, hold).map(|pinned| Warning::VolumesPinned { pinned, relief }));
    all
}

pub fn failed_read(unconfirmed: Option<Unconfirmed>) -> Option<LiveRead> {
    if let Unconfirmed::ReadFailed(read) = unconfirmed? { Some(read) } else { None }
}

fn of_deadline(given: &Given, hold: &Hold) -> Vec<Warning> {
    let mut all = Vec::new();
    for request in given.node.iter().map(|node| &node.request).chain([&given.machine.request]) {
        if let Reading::Read(until) = request.until
            && until <= hold.start
        {
            all.push(Warning::DeadlineIgnored { until });
        }
    }
    all.extend(given.has_come(hold.reminder()).then_some(Warning::ExpiresSoon { deadline: hold.deadline }));
    let lowered = hold.cut(CutReason::MaxTimeout).zip(given.settings.max_timeout.written());
    let (latest, limit) = lowered.map_or((hold.latest(), hold.terms.limit), |(cut, limit)| (cut.at, limit));
    all.extend((latest < hold.asked_for()).then_some(Warning::Cut { limit }));
    let told = hold.cuts.iter().filter(|cut| match cut.reason {
        // These have a warning of their own.
        CutReason::Volume => false,
        CutReason::MaxTimeout if !cut.is_notice => false,
        reason => reason.replaces_deadline() || cut.at < hold.own_end(),
    });
    all.extend(told.map(|cut| Warning::NoticeGiven { reason: cut.reason, deadline: cut.at }));
    all
}

/// What to say once, although no record keeps it.
pub fn remark(given: &Given, follow_up: FollowUp) -> Option<HoldEvent> {
    let shows_other_deadline = |found: &Found, stored: &Stored| {
        let both = annotation(found, keys::EXPIRES_AT).zip(stored.record().and_then(Record::hold));
        both.is_some_and(|(shown, hold)| shown != hold.deadline.to_string())
    };
    let is_edited = shows_other_deadline(&given.machine.found, &given.machine.record)
        || given.node.iter().any(|node| shows_other_deadline(&node.found, &node.copy));
    match follow_up {
        FollowUp::CordonRefused(reason) => Some(HoldEvent::Refused(reason)),
        _ => is_edited.then_some(HoldEvent::Warning(Warning::DeadlineEdited)),
    }
}
