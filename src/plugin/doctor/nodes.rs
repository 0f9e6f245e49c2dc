//! What `doctor` finds wrong on single Nodes.

use crate::{
    base::Length,
    heartbeat::Heartbeat,
    hold::{Stored, Warning, keys},
    plugin::{
        clock::{self, brief},
        seen::Seen,
        terminal::Tone,
    },
    provider::forgotten_marks,
};

/// The controller needs a moment to end a hold, and this computer's clock may be ahead.
const OVERDUE_AFTER: Length = Length::minutes(2);

pub type Finding = (Tone, String);

/// `alive` are the heartbeats of the controllers that run, if the user may read them.
pub fn findings(nodes: &[Seen], alive: Option<&[Heartbeat]>) -> Vec<Finding> {
    let mut findings: Vec<_> = nodes.iter().filter_map(|node| abandoned(node, alive?)).collect();
    findings.extend(nodes.iter().filter_map(overdue));
    findings.extend(nodes.iter().filter_map(unanswered));
    findings.extend(nodes.iter().flat_map(missing_evidence));
    let strays: Vec<_> = nodes.iter().flat_map(|node| stray_marks(node).chain(request_labels(node))).collect();
    let all_clean = (Tone::Good, format!("none of the {} node(s) has a forgotten mark", nodes.len()));
    findings.extend(strays.is_empty().then_some(all_clean));
    findings.extend(strays);
    findings
}

fn abandoned(node: &Seen, alive: &[Heartbeat]) -> Option<Finding> {
    let record = node.record().filter(|record| record.hold().is_some() || record.placement.is_outside())?;
    let namespace = &record.namespace;
    let message = format!(
        "{node} is held by a controller in {namespace} that is not running, so nothing will end the hold. Start or install \
         that controller again, or run: machine-preserver cleanup --provider PROVIDER --namespace {namespace}"
    );
    alive.iter().all(|heartbeat| heartbeat.namespace != *namespace).then_some((Tone::Bad, message))
}

fn unanswered(node: &Seen) -> Option<Finding> {
    let is_unanswered = node.effective().is_request() && node.stored == Stored::Nothing && !node.has_no_machine();
    is_unanswered.then(|| (Tone::Doubtful, format!("{node} has a request that no controller has answered. If one runs, its nodeSelector may leave the node out")))
}

/// `kubectl label` in place of `kubectl annotate` is an easy slip, and holds nothing.
fn request_labels(node: &Seen) -> impl Iterator<Item = Finding> {
    keys::REQUEST.into_iter().filter(|key| node.meta.labels.has(key)).map(move |key| {
        (Tone::Doubtful, format!("{node} has {key} as a label, which has no effect. It must be an annotation"))
    })
}

fn overdue(node: &Seen) -> Option<Finding> {
    let (now, hold) = (clock::now(), node.hold()?);
    let late = brief(Length::between(hold.deadline, now));
    (OVERDUE_AFTER.after(hold.deadline) < now).then(|| {
        let waits_for =
            node.warnings().find_map(|it| if let Warning::EndingWaits { read } = it { Some(read) } else { None });
        let otherwise = if hold.was_frozen { "its pool is frozen" } else { "no controller has ended it" };
        let why = waits_for.map_or(otherwise.into(), ToString::to_string);
        (Tone::Doubtful, format!("the hold on {node} is overdue by {late}: {why}"))
    })
}

fn stray_marks(node: &Seen) -> impl Iterator<Item = Finding> {
    forgotten_marks(&node.meta.annotations, &node.stored).into_iter().map(move |key| {
        let cure = format!("kubectl annotate node {} {key}-", node.meta.name);
        (Tone::Doubtful, format!("{node} has a mark that no hold owns or will remove. If nobody needs it: {cure}"))
    })
}

fn missing_evidence(node: &Seen) -> impl Iterator<Item = Finding> {
    let outcomes = node.hold().and_then(|hold| hold.evidence.as_ref()).into_iter().flat_map(|it| &it.outcomes);
    outcomes.filter(|outcome| !outcome.has_succeeded).map(move |outcome| (Tone::Doubtful, format!("{node}: {outcome}")))
}
