//! What a hold does to the pods on its node, and how it keeps from harming them.

use jiff::Timestamp;

use super::given::Given;
use crate::{
    base::Length,
    hold::{
        Condition, Cordon, Drain, DrainMode, DrainReport, DrainTask, Hold, JobReport, MarkKey, Marks, NodeCondition,
        NodeFacts, NodeWatch, Pinned, Record, Trigger, keys, record::term, request::Requests,
    },
};

/// How long a node must have been not ready, or its disk read-only, before a drain deletes pods. MCM waits as long.
const PATIENCE: Length = Length::minutes(5);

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
    let read_only = node.condition("ReadonlyFilesystem").filter(|it| it.status == Some(true));
    let mode = if evicts(given, requests, hold) { hold.drain_mode(requests) } else { DrainMode::Never };
    let has_work = *drain != Drain::Done && (mode != DrainMode::Never || not_ready.is_some());
    let out_of_patience = |condition: &NodeCondition| PATIENCE.after(condition.since.unwrap_or(since));
    // Without the taint, an evicted pod could come straight back.
    (has_work && !given.is_frozen() && node.found.contains_key(&MarkKey::taint(keys::TAINT))).then(|| DrainTask {
        since,
        mode,
        dead_from: not_ready.map(out_of_patience),
        read_only_from: read_only.map(out_of_patience),
        unreachable: not_ready.is_some_and(|ready| ready.status.is_none()),
    })
}

pub fn drain_report<'a>(given: &Given<'a>) -> Option<&'a DrainReport> {
    given.facts.job_reports.iter().find_map(|it| if let JobReport::Drain(report) = it { Some(report) } else { None })
}

/// How far the drain is that began at `since`. Until it has reported, as after a restart, that is what was `stored`.
pub fn drain_progress(given: &Given, stored: &Drain, since: Timestamp, evicts: bool) -> Drain {
    let is_unready = given.node.as_ref().is_some_and(|node| !node.is_ready());
    match (stored, drain_report(given).filter(|report| report.since == since)) {
        (Drain::Done, _) => Drain::Done,
        _ if !evicts && !is_unready => Drain::Skipped,
        (_, Some(report)) if report.evicts == evicts => report.progress.clone(),
        // Kubernetes evicts from a node that is not ready, so pods can be stuck there without a drain.
        (Drain::Waiting { blocked, .. }, None) if evicts || *blocked == 0 => stored.clone(),
        _ if evicts => Drain::Pending,
        _ => Drain::Skipped,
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
        && matches!(hold.drain_mode(requests), DrainMode::Evict | DrainMode::Auto)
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

/// The taints and labels of a held Node that has failed, or is drained by order.
pub fn drain_marks(given: &Given, record: &Record, node: &NodeFacts) -> Marks {
    let is_drained = |hold: &&Hold| hold.condition.is_failed() || hold.orders.drain.is_some();
    let Some(hold) = record.hold().filter(is_drained) else { return Marks::new() };
    let evicts = evicts(given, &record.requests, hold);
    // An autoscaler that copied this node would think that new nodes come with our taint. It copies no cordoned node.
    let could_be_copied = node.may_be_copied && (node.is_ready() || has_our_cordon(record));
    // Operators of databases move a primary only off a cordoned node. A pool manager that shares the hold would lift
    // the cordon again.
    let cordons = (evicts || could_be_copied) && hold.trigger != Trigger::Cordon && given.machine.peer.is_none();
    let is_off = !node.is_ready() && node.found.contains_key(&MarkKey::taint(keys::SHUTDOWN));
    let is_empty = hold.ordered_drain().or(hold.condition.drain()) == Some(&Drain::Done);
    // Without us it would be gone, unless its pool manager has halted repairs.
    let is_braking = given.own_set(&record.placement).is_some_and(|set| set.is_braking);
    let marks = [
        (MarkKey::taint(keys::TAINT), "", true),
        (MarkKey::taint(keys::CORDON), "", cordons),
        (MarkKey::taint(keys::OUT_OF_SERVICE), "", is_off && evicts),
        (MarkKey::label(keys::NOT_LOAD_BALANCED), "true", is_empty),
        (
            MarkKey::label(keys::NOT_COUNTED_AS_UNHEALTHY),
            "true",
            hold.condition.is_down() && !node.is_ready() && !is_braking,
        ),
    ];
    marks.into_iter().filter(|(.., applies)| *applies).map(|(mark, value, _)| (mark, Some(value.into()))).collect()
}
