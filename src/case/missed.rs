//! What a record shows and its case file lacks, because a leader died between the two writes.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    Case, End, Entry,
    file::Failure,
    update::{PendingSnapshot, Update},
};
use crate::hold::{Condition, Drain, Hold, HoldEvent, Record, State};

/// The update that brings a file level with a record. A step whose time is unknown is dated `now`.
pub(super) fn update(
    case: Option<&Case>,
    record: &Arc<Record>,
    node: Option<String>,
    now: Timestamp,
) -> Option<Update> {
    let hold = match &record.state {
        State::Held(hold) => hold,
        State::Ending(ending) if case?.end.is_none() => {
            let entries = vec![Entry::new(now, &HoldEvent::Ended(ending.reason).into())];
            let end = Some(End { at: now, reason: ending.reason.name().into() });
            return Some(Update { entries, end, ..Update::default() });
        }
        _ => return None,
    };
    let (blank, mut update) = (Case::open(record, hold), Update::of(record, node, now));
    let filed = case.unwrap_or(&blank);
    let failed_at = if let Condition::Failed { since, .. } = hold.condition { Some(since) } else { None };
    // The time of an entry is when its write was seen, which can be a moment after the record's own.
    let has_failure = |since| last(filed, &["MachineFailed"]).is_some_and(|entry| entry.at >= since);
    let is_unfiled = failed_at.map_or(!has_failure(Timestamp::MIN), |since| !has_failure(since));
    if let Some(cause) = hold.cause.clone().filter(|_| is_unfiled) {
        let mut entry = Entry::new(failed_at.unwrap_or(now), &HoldEvent::Failed.into());
        entry.message = format!("{}. Cause: {cause}", entry.message);
        update.causes.push(Failure { at: entry.at, cause });
        update.entries.push(entry);
        update.snapshots.push(PendingSnapshot::of(hold));
    }
    let others = other_steps(filed, record, hold, !update.causes.is_empty());
    update.entries.extend(others.into_iter().map(|event| Entry::new(now, &event.into())));

    let mut after = filed.clone();
    update.apply(&mut after);
    (case != Some(&after)).then_some(update)
}

fn last<'a>(case: &'a Case, reasons: &[&str]) -> Option<&'a Entry> {
    case.timeline.iter().rfind(|entry| reasons.contains(&entry.reason.as_str()))
}

fn other_steps(case: &Case, record: &Record, hold: &Hold, has_new_failure: bool) -> Vec<HoldEvent> {
    let is_last = |reason: &str, opposite: &str| last(case, &[reason, opposite]).is_some_and(|it| it.reason == reason);
    let owner = record.owner().map(str::to_owned);
    let has_new_owner = owner.is_some() && case.holder().is_some_and(|holder| holder.owner != owner);
    let (trigger, reason) =
        (Some(hold.trigger).filter(|it| it.name() != case.trigger), record.requests.reason().map(str::to_owned));
    let (is_outside, was_outside) = (record.placement.is_outside(), is_last("Detached", "HandedBack"));
    let is_drained = hold.condition.drain() == Some(&Drain::Done);
    let has_recovered = hold.condition == Condition::Recovered;
    let steps = [
        (has_new_owner || trigger.is_some(), HoldEvent::TakenOver { trigger, owner, reason }),
        (case.deadline != hold.deadline, HoldEvent::Moved { from: case.deadline, to: hold.deadline }),
        (is_outside && !was_outside, HoldEvent::Detached),
        (!is_outside && was_outside, HoldEvent::HandedBack),
        (is_drained && (has_new_failure || !is_last("Drained", "MachineFailed")), HoldEvent::Drain(Drain::Done)),
        (has_recovered && (has_new_failure || !is_last("MachineRecovered", "MachineFailed")), HoldEvent::Recovered),
    ];
    let outcomes = hold.evidence.iter().flat_map(|evidence| &evidence.outcomes);
    let unfiled = outcomes.filter(|outcome| case.timeline.iter().all(|entry| entry.message != outcome.to_string()));
    let steps = steps.into_iter().filter_map(|(is_missed, event)| is_missed.then_some(event));
    steps.chain(unfiled.cloned().map(HoldEvent::Evidence)).collect()
}
