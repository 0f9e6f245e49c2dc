//! `kubectl preserve history`.

use std::collections::BTreeMap;

use anyhow::bail;
use serde::Serialize;

use super::{
    Session,
    clock::{self, brief},
    scope::{self, suggestion},
    terminal::{Format, clipped, print_to_stderr, row},
};
use crate::{
    case::{Case, End, Entry, Filed, Pod, Snapshot},
    hold::{EndReason, Length},
};

const EXAMPLES: &str = "\
Examples:
  # Every hold that is on file, with machine-hours by pool and owner
  kubectl preserve history

  # The whole story of one node, also after it is gone
  kubectl preserve history node-7
  kubectl preserve history node-7 -o json > case.json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Show the case files of this node or machine, or the file of this name
    #[arg(value_name = "NODE", value_parser = scope::name)]
    name: Option<String>,
    /// The form of the output
    #[arg(long, short, value_name = "FORMAT")]
    output: Option<Format>,
}

/// Every case file, the oldest hold first.
pub async fn files(scope: &scope::Scope, namespace: &str) -> anyhow::Result<Vec<Filed>> {
    let mut files = Vec::new();
    Filed::list(&scope.api, namespace, None, |filed| files.push(filed)).await.map_err(|error| scope.explain(&error))?;
    files.sort_by_key(|filed| filed.case.as_ref().ok().map(|case| case.start).or(filed.meta.created));
    Ok(files)
}

/// What a case is listed under.
pub fn subject(case: &Case) -> &str {
    case.node.as_ref().unwrap_or(&case.machine)
}

pub async fn run(session: &Session, options: &Options) -> anyhow::Result<()> {
    let namespace = &session.case_namespace;
    let mut files = files(&session.scope, namespace).await?;
    if let Some(name) = &options.name {
        let hint = suggestion(name, files.iter().filter_map(|filed| filed.case.as_ref().ok()).map(subject));
        files.retain(|Filed { meta, case }| {
            *meta.name == **name
                || match case {
                    Ok(case) => subject(case) == name || case.machine == *name,
                    Err(_) => meta.name.starts_with(&format!("{name}-")),
                }
        });
        if files.is_empty() {
            bail!("the namespace {namespace} has no case file for {name}.{hint}");
        }
    }
    match (options.output, &options.name) {
        (Some(format @ (Format::Json | Format::Yaml)), _) => session.terminal.data(format, &Report::of(&files))?,
        (Some(Format::Name), _) => {
            for filed in &files {
                session.terminal.line(&format!("configmap/{}", filed.meta.name));
            }
        }
        _ if files.is_empty() => print_to_stderr(&format!("There are no case files in the namespace {namespace}.")),
        (format, None) => print_list(session, &files, format == Some(Format::Wide)),
        (_, Some(_)) => {
            for (place, filed) in files.iter().enumerate() {
                session.terminal.raw(if place > 0 { "\n" } else { "" });
                match &filed.case {
                    Ok(case) => print_case(session, &filed.meta.name, case),
                    Err(why) => session.terminal.line(&format!("Case file: {} ({why})", filed.meta.name)),
                }
            }
        }
    }
    Ok(())
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    items: Vec<Named<'a>>,
    machine_hours: Hours<'a>,
}

#[derive(Serialize)]
struct Named<'a> {
    name: &'a str,
    #[serde(flatten)]
    case: Option<&'a Case>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unreadable: Option<&'a String>,
}

/// Time without an owner is under the empty name.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Hours<'a> {
    by_pool: BTreeMap<&'a str, f64>,
    by_owner: BTreeMap<&'a str, f64>,
}

impl<'a> Report<'a> {
    fn of(files: &'a [Filed]) -> Self {
        let (now, mut total) = (clock::now(), Hours::default());
        let hours = |length: Length| f64::from(length.as_seconds()) / 3600.0;
        for case in files.iter().filter_map(|filed| filed.case.as_ref().ok()) {
            *total.by_pool.entry(&case.pool).or_default() += hours(case.length(now));
            for (owner, share) in case.shares(now) {
                *total.by_owner.entry(owner.unwrap_or_default()).or_default() += hours(share);
            }
        }
        let named = |filed: &'a Filed| Named {
            name: &filed.meta.name,
            case: filed.case.as_ref().ok(),
            unreadable: filed.case.as_ref().err(),
        };
        Self { items: files.iter().map(named).collect(), machine_hours: total }
    }
}

fn print_list(session: &Session, files: &[Filed], is_wide: bool) {
    let now = clock::now();
    let mut rows = vec![row(["NODE", "POOL", "TRIGGER", "STARTED", "HELD", "ENDED", "OWNER", "REASON", "FILE"])];
    for Filed { meta, case } in files {
        rows.push(match case {
            Err(why) => row([&meta.name, "", "", "", "", "", "", &format!("unreadable: {why}"), &meta.name]),
            Ok(case) => {
                let fit = |text: Option<&String>| {
                    text.map(|text| if is_wide { text.clone() } else { clipped(text) }).unwrap_or_default()
                };
                let (owner, reason) =
                    case.holder().map(|last| (fit(last.owner.as_ref()), fit(last.reason.as_ref()))).unwrap_or_default();
                let (start, held) = (session.clock.show(case.start), brief(case.length(now)));
                let ended = case.end.as_ref().map_or("not yet", |end| &end.reason);
                row([subject(case), &case.pool, &case.trigger, &start, &held, ended, &owner, &reason, &meta.name])
            }
        });
    }
    for cells in rows.iter_mut().filter(|_| !is_wide) {
        cells.pop();
    }
    session.terminal.table(0, &rows);
    let Hours { by_pool, by_owner } = Report::of(files).machine_hours;
    for (title, hours) in [("POOL", by_pool), ("OWNER", by_owner)] {
        let rows = hours.iter().map(|(name, hours)| row([&clipped(name), &format!("{hours:.1}")]));
        session.terminal.line("");
        session.terminal.table(0, &[row([title, "MACHINE-HOURS"])].into_iter().chain(rows).collect::<Vec<_>>());
    }
}

fn print_case(session: &Session, name: &str, case: &Case) {
    let clock = &session.clock;
    let ended = match &case.end {
        None => format!("not yet; due {}", clock.countdown(case.deadline)),
        Some(End { at, reason }) if reason == End::UNSEEN => {
            format!("while no controller ran; counted until {}", clock.show(*at))
        }
        Some(End { at, reason }) => {
            let known = EndReason::ALL.iter().find(|known| known.name() == reason);
            format!("{}: {}", clock.show(*at), known.map_or(reason.clone(), EndReason::to_string))
        }
    };
    let mut rows = vec![
        row(["Case file:", name]),
        row(["Node:", case.node.as_deref().unwrap_or_default()]),
        row(["Machine:", &format!("{}/{}", case.namespace, case.machine)]),
        row(["Pool:", &case.pool]),
        row(["Trigger:", &case.trigger]),
        row(["Started:", &clock.show(case.start)]),
        row(["Ended:", &ended]),
        row(["Held for:", &brief(case.length(clock::now()))]),
    ];
    for holder in case.holders.iter().filter(|holder| holder.owner.is_some() || holder.reason.is_some()) {
        let reason = holder.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let owner = holder.owner.as_deref().unwrap_or("nobody");
        rows.push(row(["Owner:", &format!("{owner}, from {}{reason}", clock.show(holder.since))]));
    }
    session.terminal.table(0, &rows);
    print_timeline(session, &case.timeline, case.entries_dropped);
    for snapshot in &case.snapshots {
        print_snapshot(session, snapshot);
    }
}

pub fn print_timeline(session: &Session, timeline: &[Entry], dropped: usize) {
    let rows = timeline.iter().map(|entry| row([&session.clock.exact(entry.at), &entry.reason, &entry.message]));
    section(session, 0, &titled("Timeline", dropped), &rows.collect::<Vec<_>>());
}

fn titled(title: &str, dropped: usize) -> String {
    if dropped == 0 { format!("{title}:") } else { format!("{title} (without {dropped} that did not fit):") }
}

fn section(session: &Session, indent: usize, title: &str, rows: &[Vec<String>]) {
    if !rows.is_empty() {
        session.terminal.line(&format!("{:indent$}{title}", ""));
        session.terminal.table(indent + 2, rows);
    }
}

fn print_snapshot(session: &Session, snapshot: &Snapshot) {
    let clock = &session.clock;
    let occasion = if snapshot.failure.is_some() { "failed" } else { "healthy" };
    session.terminal.line(&format!("The {occasion} node at {}:", clock.exact(snapshot.at)));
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
    session.terminal.table(2, &facts);

    let conditions = node.conditions.iter().map(|one| {
        let since = one.since.map(|since| clock.exact(since)).unwrap_or_default();
        row([&one.kind, &one.status, &since, &one.reason, &one.message])
    });
    section(session, 2, "Conditions:", &conditions.collect::<Vec<_>>());
    section(session, 2, &titled("Pods", snapshot.pods_dropped), &snapshot.pods.iter().map(pod_row).collect::<Vec<_>>());
    let events = snapshot.events.iter().map(|event| {
        row([&clock.exact(event.at), &event.reason, &format!("x{}", event.count), &event.source, &event.message])
    });
    section(session, 2, "Events:", &events.collect::<Vec<_>>());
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
