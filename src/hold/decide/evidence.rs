//! Which nodes have a collector, what it is told, and when evidence is captured.
//!
//! A Node's label brings the collector, and its annotation says that files may be kept there. Both go only after the
//! collector has cleaned up, so a new leader finds what is left to do on the Node itself.

use super::given::{Given, annotation};
use crate::hold::{
    Condition, DrainTask, Evidence, Health, Hold, HoldEvent, Job, JobReport, Lifecycle, MarkKey, Marks, Mode,
    NodeFacts, NodeWatch, Part, Record, State, Trigger, Vm, Warning, Wish, keys,
};

#[derive(Default)]
pub struct Collecting {
    pub marks: Marks,
    pub jobs: Vec<Job>,
    /// Whether the node has a collector only because it is unhealthy.
    pub is_unasked: bool,
    pub remark: Option<HoldEvent>,
}

/// Begins a capture for each failure and each ordered drain of a healthy node, and notes what the jobs have reported.
pub fn follow(given: &Given, hold: &mut Hold) {
    let ordered = hold.orders.drain.as_ref().map(|order| order.since);
    let due = if let Condition::Failed { since, .. } = hold.condition { Some(since) } else { ordered };
    let is_new = |since: &_| given.capturing.is_on && hold.evidence.as_ref().is_none_or(|last| last.since < *since);
    if let Some(since) = due.filter(is_new) {
        hold.evidence = Some(Box::new(Evidence::begun(since)));
    }
    let Some(evidence) = &mut hold.evidence else { return };
    for report in given.job_reports {
        if let JobReport::Capture(reported) | JobReport::Steps(reported) = report {
            evidence.include(reported);
        }
    }
    if given.node.is_none() && given.nodes != NodeWatch::NeverListed && evidence.of(&Part::Node).is_none() {
        evidence.note(Part::Node, Err("the machine has no Node, so only a step can reach it".into()));
    }
}

/// The collector's marks, and the jobs that keep evidence. `drain` is the drain that is due.
pub fn plan(given: &Given, record: &Record, drain: Option<DrainTask>) -> Collecting {
    let is_going = given.machine.deleting || given.node.as_ref().is_some_and(|node| node.deleting);
    let node = given.node.as_ref().filter(|_| !is_going);
    let mut collecting = node.map(|node| collector(given, record, node, drain)).unwrap_or_default();
    let Some((hold, evidence)) = record.hold().and_then(|hold| Some((hold, hold.evidence.as_ref()?))) else {
        return collecting;
    };
    if !given.capturing.is_on || is_going {
        return collecting;
    }
    // A job starts only once its failure is stored, since that time names all that the job makes.
    let is_stored =
        given.stored_hold().and_then(|it| it.evidence.as_ref()).is_some_and(|it| it.since == evidence.since);
    let may_capture = is_stored && !evidence.is_complete && node.is_some_and(|node| has_collector(given, node));
    collecting.jobs.extend(may_capture.then_some(Job::Capture(evidence.since)));
    // The taint keeps a step's pod off the failed node.
    let is_tainted = node
        .map_or(given.nodes != NodeWatch::NeverListed, |node| node.found.contains_key(&MarkKey::taint(keys::TAINT)));
    let has_failed = matches!(hold.condition, Condition::Failed { since, .. } if since == evidence.since);
    let may_run_steps = given.capturing.has_steps && is_stored && has_failed && is_tainted && !evidence.has_run_steps;
    collecting.jobs.extend(may_run_steps.then_some(Job::Steps(evidence.since)));
    collecting
}

/// Whether the evidence is as safe as it will get. The jobs bound the wait, by reporting even if they cannot go on.
pub fn lets_drain(given: &Given, record: &Record, drain: DrainTask) -> bool {
    let evidence = record.hold().and_then(|hold| hold.evidence.as_ref());
    let Some(evidence) = evidence.filter(|_| given.capturing.is_on && drain.evicts() && !given.machine.deleting) else {
        return true;
    };
    let has_reported = |job| given.job_reports.iter().any(|report| report.is_from(&job));
    let is_captured = evidence.of(&Part::Cluster).is_some() || has_reported(Job::Capture(evidence.since));
    is_captured && (drain.unreachable || has_reported(Job::Instruct(Wish::Follow)))
}

fn has_collector(given: &Given, node: &NodeFacts) -> bool {
    node.found.get(&MarkKey::label(keys::COLLECTOR)) == Some(&given.capturing.label)
}

fn collector(given: &Given, record: &Record, node: &NodeFacts, drain: Option<DrainTask>) -> Collecting {
    let (is_there, is_keeping) = (has_collector(given, node), annotation(&node.found, keys::KEEPING).is_some());
    let is_unwell = matches!(given.health, Health::Failed | Health::Unhealthy { .. }) && given.machine.vm != Vm::Parked;
    let is_asked = matches!(record.state, State::Held(_) | State::Armed { .. });
    let is_on = given.capturing.is_on && given.lifecycle != Lifecycle::Uninstalling;
    let is_wanted = is_on && (is_asked || (is_unwell && (is_there || may_be_held_unasked(given, record, node))));
    if !is_wanted && (!is_there || given.lifecycle == Lifecycle::Moving) {
        return Collecting::default();
    }

    let keeps_for_hold = record.hold().is_some_and(|hold| hold.evidence.is_some() || is_keeping);
    let must_keep = is_wanted && (keeps_for_hold || (is_unwell && !node.is_joining));
    let wish = match () {
        () if must_keep && (!node.is_ready() || drain.is_some_and(DrainTask::evicts)) => Some(Wish::Follow),
        () if must_keep => Some(Wish::Keep),
        () => (is_keeping || !is_wanted).then_some(Wish::Clean { was_told_to_keep: is_keeping }),
    };
    let cleaned = given.job_reports.iter().find_map(|report| match report {
        JobReport::Instructed(done @ Wish::Clean { .. }, problem) if Some(*done) == wish => Some(problem),
        _ => None,
    });
    let label = (is_wanted || cleaned.is_none()).then(|| given.capturing.label.clone());
    let keeping = (must_keep || (is_keeping && cleaned.is_none())).then(|| "true".to_owned());
    Collecting {
        marks: [(MarkKey::label(keys::COLLECTOR), label), (MarkKey::annotation(keys::KEEPING), keeping)].into(),
        jobs: wish.filter(|_| is_there).map(Job::Instruct).into_iter().collect(),
        is_unasked: is_wanted && matches!(record.state, State::Idle),
        remark: cleaned.cloned().flatten().map(|why| HoldEvent::Warning(Warning::EvidenceLeft { why })),
    }
}

/// Whether a slot would be left for this machine if it failed, and so did the other unhealthy ones with a collector.
fn may_be_held_unasked(given: &Given, record: &Record, node: &NodeFacts) -> bool {
    let (settings, taken) = (given.settings, given.usage.count(Trigger::Automatic));
    record.state == State::Idle
        && !node.is_joining
        && !settings.paused.value
        && !record.requests.any(Mode::Never)
        && given.machine.unsupported.is_none()
        && given.teardown().is_none()
        && taken.saturating_add(given.unasked_collectors) < settings.auto_preserve_max.value
}
