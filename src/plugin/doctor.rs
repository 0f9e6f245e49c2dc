//! `kubectl preserve doctor`: checks from the target cluster alone, and reports the rest as unknown.

use anyhow::ensure;
use futures::future::try_join_all;
use serde::Serialize;
use serde_json::json;

use super::{
    clock::{self, brief},
    hold::caller,
    seen::Seen,
    session::Session,
    terminal::{DataOutput, Items, Tone},
};
use crate::{
    api::{Error, Meta, Resource, Version},
    base::Length,
    heartbeat::Heartbeat,
    hold::{Carrier, Stored, Warning, keys},
    install::{denied, for_users},
    provider::forgotten_marks,
};

/// The controller needs a moment to end a hold, and this computer's clock may be ahead.
const OVERDUE_AFTER: Length = Length::minutes(2);

type Finding = (Tone, String);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    output: DataOutput,
}

#[derive(Serialize)]
struct Item<'a> {
    /// `ok`, `warn` or `fail`.
    result: String,
    message: &'a str,
}

fn word(tone: Tone) -> &'static str {
    match tone {
        Tone::Good => "ok",
        Tone::Doubtful => "warn",
        Tone::Bad => "FAIL",
    }
}

pub async fn run(session: &Session, options: &Options) -> anyhow::Result<()> {
    ensure!(session.scope.carrier == Carrier::Node, "doctor looks at the cluster with the nodes. Leave out --machine");
    let mut findings = permissions(session).await?;
    findings.extend(controllers(session).await);
    match session.scope.list(None).await {
        Ok(nodes) => {
            findings.push(probe(session, &nodes).await);
            findings.extend(nodes.iter().filter_map(overdue));
            findings.extend(nodes.iter().flat_map(missing_evidence));
            let strays: Vec<_> = nodes.iter().flat_map(stray_marks).collect();
            let all_clean = (Tone::Good, format!("none of the {} node(s) has a forgotten mark", nodes.len()));
            findings.extend(strays.is_empty().then_some(all_clean));
            findings.extend(strays);
        }
        Err(_) => findings.push((Tone::Doubtful, "the nodes cannot be listed, so their marks are unknown".into())),
    }
    if let Some(format) = options.output.format {
        let items = findings.iter().map(|(tone, message)| Item { result: word(*tone).to_lowercase(), message });
        session.terminal.data(format, &Items { items: items.collect() })?;
    } else {
        for (tone, text) in &findings {
            session.terminal.toned(*tone, &format!("{:4}", word(*tone)), &format!("  {text}"));
        }
    }
    let failed = findings.iter().filter(|(tone, _)| *tone == Tone::Bad).count();
    ensure!(failed == 0, "{failed} check(s) failed");
    Ok(())
}

async fn permissions(session: &Session) -> anyhow::Result<Vec<Finding>> {
    let (scope, mut needed) = (&session.scope, for_users(&session.case_namespace));
    needed.retain(|permission| !permission.optional);
    let answers = try_join_all(needed.iter().map(|permission| denied(&scope.api, permission)));
    let answers = answers.await.map_err(|error| scope.explain(&error))?;
    let user = caller(&scope.api).await.unwrap_or_else(|| "this user".into());
    let mut findings: Vec<_> = (needed.iter().zip(answers))
        .filter_map(|(permission, denied)| {
            let tone = if permission.resource == Resource::NODES { Tone::Bad } else { Tone::Doubtful };
            Some((tone, format!("{user} may not {}", denied?)))
        })
        .collect();
    if findings.iter().all(|(tone, _)| *tone != Tone::Bad) {
        findings.insert(0, (Tone::Good, format!("{user} may hold and release nodes")));
    }
    Ok(findings)
}

/// Whether a controller runs, and what it found when it last tested the guard.
async fn controllers(session: &Session) -> Vec<Finding> {
    let namespace = &session.case_namespace;
    let heartbeats = match Heartbeat::all(&session.scope.api, namespace).await {
        Ok(heartbeats) if heartbeats.is_empty() => {
            let hint = "It is not installed, may not write there, or has another --case-namespace";
            return vec![(Tone::Bad, format!("no controller has a heartbeat in the namespace {namespace}. {hint}"))];
        }
        Ok(heartbeats) => heartbeats,
        Err(error) => return vec![(Tone::Doubtful, format!("whether a controller runs is unknown: {error}"))],
    };
    // A heartbeat is dated by the API server's clock.
    let now = session.scope.api.clock().now();
    let silence = if heartbeats.iter().any(|heartbeat| heartbeat.is_alive(now)) { Tone::Doubtful } else { Tone::Bad };
    let mut findings = Vec::new();
    for heartbeat in &heartbeats {
        let (who, ago) = (&heartbeat.controller, brief(Length::between(heartbeat.at, now)));
        if heartbeat.has_stopped {
            findings.push((silence, format!("{who} stopped {ago} ago")));
        } else if !heartbeat.is_alive(now) {
            findings.push((silence, format!("{who} has been silent for {ago}")));
        } else {
            findings.push((Tone::Good, format!("{who} is running: its last heartbeat was {ago} ago")));
            let problems = heartbeat.findings.iter().filter_map(|(guard, problem)| Some((guard, problem.as_ref()?)));
            findings.extend(problems.map(|(guard, problem)| match guard.as_str() {
                Heartbeat::OWN_CLOCK => (Tone::Bad, problem.clone()),
                _ => (Tone::Bad, format!("the guard ({guard}) is not in force: {problem}")),
            }));
            if heartbeat.findings.values().all(Option::is_none) {
                let parts = heartbeat.findings.keys().cloned().collect::<Vec<_>>().join(", ");
                findings.push((Tone::Good, format!("its test found the guard in force: {parts}")));
            }
            let problem = heartbeat.evidence_problem.as_ref();
            findings
                .extend(problem.map(|why| (Tone::Doubtful, format!("holds work, but evidence may be lost: {why}"))));
        }
    }
    findings
}

/// Offers a node an unreadable request, as a dry run. This needs no controller.
async fn probe(session: &Session, nodes: &[Seen]) -> Finding {
    let unknown = |why: &str| (Tone::Doubtful, format!("the guard on nodes cannot be tried from here: {why}"));
    let Some(node) = nodes.iter().find(|node| !matches!(node.stored, Stored::Unreadable(_))) else {
        return unknown("there is no node");
    };
    let patch = json!({"metadata": {"annotations": {keys::DRAIN: "a probe by kubectl preserve doctor"}}});
    // An empty version lets the patch through however often the kubelet writes meanwhile.
    let any_version = Meta { version: Version::default(), ..node.meta.clone() };
    match session.scope.api.dry_run().merge(&Resource::NODES, &any_version, patch).await {
        // RBAC refuses with the same status code, so only the guard's own sentence tells the two apart.
        Err(Error::Refused { message, .. }) if message.contains(keys::accepted(keys::DRAIN)) => {
            (Tone::Good, "the guard refuses an unreadable request on a node (dry run)".into())
        }
        Err(error) => unknown(&error.to_string()),
        Ok(_) => (Tone::Bad, "the guard on nodes is not in force: an unreadable request got through (dry run)".into()),
    }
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
