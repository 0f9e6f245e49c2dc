//! What a hold does to the pods on its node, and how it keeps from harming them.

use jiff::Timestamp;

use super::given::Given;
use crate::{
    base::Length,
    hold::{
        Condition, Cordon, Drain, DrainMode, DrainReport, DrainTask, Hold, JobReport, MarkKey, Marks, NodeFacts,
        NodeWatch, Pinned, Record, Trigger, keys, record::term, request::Requests,
    },
};

/// How long a node must have been not ready before `force` deletes its pods.
const FORCE_AFTER: Length = Length::minutes(5);

/// Whether a drain of the node would evict its pods.
pub fn evicts(given: &Given, requests: &Requests, hold: &Hold) -> bool {
    let is_asked_for = requests.drain().is_some() || hold.orders.drain.is_some();
    given.node.is_some()
        && hold.drain_mode(requests) != DrainMode::Never
        && (is_asked_for || !given.machine.is_spared_from_drain)
}

/// The drain that should be running: for the present failure, or else for a person's order.
pub fn drain_task(given: &Given, requests: &Requests, hold: &Hold) -> Option<DrainTask> {
    let node = given.node.as_ref()?;
    let (since, drain) = match (&hold.condition, &hold.orders.drain) {
        (Condition::Failed { since, drain, healthy_since: None }, _) => (*since, drain),
        (_, ordered) => ordered.as_ref().map(|ordered| (ordered.since, &ordered.progress))?,
    };
    let not_ready = node.condition("Ready").filter(|ready| ready.status != Some(true));
    let evicts = match drain {
        Drain::Pending | Drain::Waiting { .. } => true,
        Drain::Skipped if not_ready.is_some() => false,
        Drain::Skipped | Drain::Done => return None,
    };
    let forced = not_ready.filter(|_| evicts && hold.drain_mode(requests) == DrainMode::Force);
    // Without the taint, an evicted pod could come straight back.
    (!given.is_frozen() && node.found.contains_key(&MarkKey::taint(keys::TAINT))).then_some(DrainTask {
        since,
        force_from: forced.map(|ready| FORCE_AFTER.after(ready.since.unwrap_or(since))),
        unreachable: not_ready.is_some_and(|ready| ready.status.is_none()),
        evicts,
    })
}

pub fn drain_report<'a>(given: &Given<'a>) -> Option<&'a DrainReport> {
    given.facts.job_reports.iter().find_map(|it| if let JobReport::Drain(report) = it { Some(report) } else { None })
}

/// How far the drain is that began at `since`. Until it has reported, as after a restart, that is what was `stored`.
pub fn drain_progress(given: &Given, stored: &Drain, since: Timestamp, evicts: bool) -> Drain {
    let latest = drain_report(given).filter(|report| report.since == since && report.progress != Drain::Skipped);
    match (stored, latest) {
        (Drain::Done, _) => Drain::Done,
        _ if !evicts => Drain::Skipped,
        (_, Some(report)) => report.progress.clone(),
        (Drain::Skipped, None) => Drain::Pending,
        (stored, None) => stored.clone(),
    }
}

/// The volumes that the failed node keeps from moving. Until its drain has reported, those are the ones last told.
pub fn pinned(given: &Given, hold: &Hold) -> Option<Pinned> {
    let Condition::Failed { since, drain, healthy_since: None } = &hold.condition else { return None };
    let may_pin = match &given.node {
        None => given.nodes == NodeWatch::NeverListed,
        Some(node) => *drain != Drain::Done && !(*drain == Drain::Skipped && node.is_ready()),
    };
    let reported = drain_report(given).filter(|report| report.since == *since).map(|report| &report.pinned);
    reported.or(given.stored.and_then(Record::pinned)).filter(|pinned| may_pin && pinned.count > 0).cloned()
}

/// Whether the hold must end so that its volumes move, as they would have without us. A person's choice overrides that.
pub fn must_free_volumes(given: &Given, requests: &Requests, hold: &Hold) -> bool {
    let is_extended = hold.adopted.is_some() || hold.requested != term::usual(hold);
    hold.trigger == Trigger::Automatic
        && !is_extended
        && hold.orders.drain.is_none()
        && hold.drain_mode(requests) == DrainMode::Evict
        && pinned(given, hold).is_some_and(|pinned| pinned.is_certain)
}

/// Whether a program has cordoned the held Node, and may lift that again.
pub fn has_programs_cordon(record: &Record, node: &NodeFacts) -> bool {
    let is_held = record.hold().is_some_and(|hold| hold.trigger != Trigger::Cordon);
    is_held && node.cordon == Cordon::ByProgram && !has_our_cordon(record)
}

fn has_our_cordon(record: &Record) -> bool {
    record.changed.node.contains_key(&MarkKey::taint(keys::CORDON))
}

/// The taints of a held Node that has failed, or is drained by order.
pub fn drain_marks(given: &Given, record: &Record, node: &NodeFacts) -> Marks {
    let is_drained = |hold: &&Hold| hold.condition.is_failed() || hold.orders.drain.is_some();
    let Some(hold) = record.hold().filter(is_drained) else { return Marks::new() };
    // An autoscaler that copied this node would think that new nodes come with our taint. It copies no cordoned node.
    // A pool manager that shares the hold would lift the cordon again.
    let could_be_copied = node.may_be_copied && (node.is_ready() || has_our_cordon(record));
    let cordons = could_be_copied && hold.trigger != Trigger::Cordon && given.machine.peer.is_none();
    let is_off = !node.is_ready() && node.found.contains_key(&MarkKey::taint(keys::SHUTDOWN));
    let taints = [
        (keys::TAINT, true),
        (keys::CORDON, cordons),
        (keys::OUT_OF_SERVICE, is_off && evicts(given, &record.requests, hold)),
    ];
    taints
        .into_iter()
        .filter(|(_, applies)| *applies)
        .map(|(key, _)| (MarkKey::taint(key), Some(String::new())))
        .collect()
}
