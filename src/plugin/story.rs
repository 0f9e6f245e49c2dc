//! A case file as text, for `history`, `describe` and the archive.

use serde::Serialize;

use super::{
    clock::{self, Clock, brief},
    terminal::{row, table},
};
use crate::{
    case::{Case, CaseFile, End, Entry, Note, Pod, Snapshot},
    hold::EndReason,
};

#[derive(Serialize)]
pub struct Data<'a> {
    name: &'a str,
    #[serde(flatten)]
    case: Option<&'a Case>,
    notes: &'a [Note],
    #[serde(skip_serializing_if = "Option::is_none")]
    unreadable: Option<&'a String>,
}

impl<'a> Data<'a> {
    pub fn of(CaseFile { meta, case, notes, .. }: &'a CaseFile) -> Self {
        Self { name: &meta.name, case: case.as_ref().ok(), notes, unreadable: case.as_ref().err() }
    }
}

pub fn whole(clock: &Clock, file: &CaseFile) -> String {
    let case = match &file.case {
        Ok(case) => case,
        Err(why) => {
            return table(0, &[row([&format!("Case file: {} ({why})", file.meta.name)])]) + &timeline(clock, file);
        }
    };
    let ended = match &case.end {
        None => format!("not yet; due {}", clock.countdown(case.deadline)),
        Some(End { at, reason }) if reason == End::UNSEEN => {
            format!("while no controller ran; counted until {}", clock.show(*at))
        }
        Some(End { reason, .. }) if reason == End::NOT_HELD => "it has failed, and was not held".into(),
        Some(End { at, reason }) => {
            let known = EndReason::ALL.iter().find(|known| known.name() == reason);
            format!("{}: {}", clock.show(*at), known.map_or(reason.clone(), EndReason::to_string))
        }
    };
    let mut rows = vec![
        row(["Case file:", &file.meta.name]),
        row(["Node:", case.node.as_deref().unwrap_or_default()]),
        row(["Machine:", &format!("{}/{}", case.namespace, case.machine)]),
        row(["Pool:", &case.pool]),
        row(["Trigger:", &case.trigger]),
    ];
    rows.extend(case.causes.iter().map(|failure| row(["Cause:", &failure.cause.to_string()])));
    rows.extend([
        row(["Started:", &clock.show(case.start)]),
        row(["Ended:", &ended]),
        row(["Held for:", &brief(case.length(clock::now()))]),
    ]);
    rows.extend(
        case.archives
            .iter()
            .map(|it| row(["Archive:", &format!("{} ({} bytes, SHA-256 {})", it.url, it.bytes, it.sha256)])),
    );
    rows.extend(
        file.damaged_supplement
            .iter()
            .map(|why| row(["Missing:", &format!("its causes, people and checksums are {why}")])),
    );
    for holder in case.holders.iter().filter(|holder| holder.owner.is_some() || holder.reason.is_some()) {
        let reason = holder.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let owner = holder.owner.as_deref().unwrap_or("nobody");
        rows.push(row(["Owner:", &format!("{owner}, from {}{reason}", clock.show(holder.since))]));
    }
    let snapshots = case.snapshots.iter().map(|one| snapshot(clock, one, case));
    [table(0, &rows), timeline(clock, file)].into_iter().chain(snapshots).collect()
}

/// The steps of a hold with who is behind them, and the notes among them.
pub fn timeline(clock: &Clock, file: &CaseFile) -> String {
    let (entries, dropped) = file.case.as_ref().map_or((&[][..], 0), |case| (&case.timeline[..], case.entries_dropped));
    let (mut rows, mut notes) = (Vec::new(), file.notes.iter().peekable());
    for entry in entries {
        // A step's time is rounded down, so within one second steps come first.
        while let Some(note) = notes.next_if(|note| note.at < entry.at) {
            rows.extend(note_rows(clock, note));
        }
        let by =
            file.case.iter().find_map(|case| case.person_behind(entry)).map(ToString::to_string).unwrap_or_default();
        rows.push(row([&clock.exact(entry.at), &entry.reason, &by, &entry.message]));
    }
    rows.extend(notes.flat_map(|note| note_rows(clock, note)));
    section(0, &titled("Timeline", dropped), &rows)
}

/// Steps that are known only from their Events.
pub fn bare_timeline(clock: &Clock, entries: &[Entry]) -> String {
    let rows = entries.iter().map(|entry| row([&clock.exact(entry.at), &entry.reason, &entry.message]));
    section(0, &titled("Timeline", 0), &rows.collect::<Vec<_>>())
}

/// A note's further lines stay in the last column, so that none can imitate a step of the timeline.
fn note_rows(clock: &Clock, note: &Note) -> Vec<Vec<String>> {
    let mut lines = note.text.lines().map(|line| line.replace('\t', "    "));
    let first = row([&clock.exact(note.at), "Note", &note.by.to_string(), &lines.next().unwrap_or_default()]);
    let further = lines.map(|line| vec![String::new(), String::new(), String::new(), line]);
    [first].into_iter().chain(further).collect()
}

fn titled(title: &str, dropped: usize) -> String {
    if dropped == 0 { format!("{title}:") } else { format!("{title} (without {dropped} that did not fit):") }
}

fn section(indent: usize, title: &str, rows: &[Vec<String>]) -> String {
    if rows.is_empty() { String::new() } else { table(indent, &[row([title])]) + &table(indent + 2, rows) }
}

fn snapshot(clock: &Clock, snapshot: &Snapshot, case: &Case) -> String {
    let is_failed = snapshot.failure.is_some_and(|time| !case.healthy_drains.contains(&time));
    let title = format!("The {} at {}:\n", if is_failed { "failed node" } else { "node" }, clock.exact(snapshot.at));
    let mut facts: Vec<_> = snapshot.missing.iter().map(|what| row(["Missing:", what])).collect();
    let node = snapshot.node.clone().unwrap_or_default();
    let lists = [
        ("providerID", node.provider_id),
        ("addresses", node.addresses.join(", ")),
        ("taints", node.taints.join(", ")),
    ];
    let all =
        lists.iter().map(|(key, value)| (*key, value)).chain(node.info.iter().map(|(key, value)| (&**key, value)));
    facts.extend(all.filter(|(_, value)| !value.is_empty()).map(|(key, value)| row([&format!("{key}:"), value])));

    let conditions = node.conditions.iter().map(|one| {
        let since = one.since.map(|since| clock.exact(since)).unwrap_or_default();
        row([&one.kind, &one.status, &since, &one.reason, &one.message])
    });
    let events = snapshot.events.iter().map(|event| {
        row([&clock.exact(event.at), &event.reason, &format!("x{}", event.count), &event.source, &event.message])
    });
    [
        title,
        table(2, &facts),
        section(2, "Conditions:", &conditions.collect::<Vec<_>>()),
        section(2, &titled("Pods", snapshot.pods_dropped), &snapshot.pods.iter().map(pod_row).collect::<Vec<_>>()),
        section(2, "Events:", &events.collect::<Vec<_>>()),
    ]
    .concat()
}

fn pod_row(pod: &Pod) -> Vec<String> {
    let containers = pod.containers.iter().map(|one| {
        let restarts = (one.restarts > 0).then(|| format!("{} restart(s)", one.restarts));
        let last = one.last_state.as_ref().map(|last| format!("last {last}"));
        let remarks: Vec<_> =
            [one.state.clone().filter(|state| state != "Running"), restarts, last].into_iter().flatten().collect();
        if remarks.is_empty() { one.image.clone() } else { format!("{} [{}]", one.image, remarks.join(", ")) }
    });
    let (name, containers) = (format!("{}/{}", pod.namespace, pod.name), containers.collect::<Vec<_>>().join(", "));
    row([&name, &pod.phase, pod.controller.as_deref().unwrap_or_default(), &containers])
}
