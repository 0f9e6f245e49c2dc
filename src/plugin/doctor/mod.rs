//! `kubectl preserve doctor`: checks from the target cluster alone, and reports the rest as unknown.

mod nodes;

use anyhow::ensure;
use futures::future::try_join_all;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use self::nodes::Finding;
use super::{
    clock::brief,
    hold::caller,
    seen::Seen,
    session::Session,
    terminal::{DataOutput, Items, Tone},
};
use crate::{
    api::{Error, Meta, Resource, Version},
    base::Length,
    heartbeat::Heartbeat,
    hold::{Carrier, Stored, keys},
    install::{denied, for_users},
};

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
    let heartbeats = Heartbeat::all(&session.scope.api, &session.case_namespace).await;
    // A heartbeat is dated by the API server's clock.
    let now = session.scope.api.clock().now();
    let alive: Option<Vec<_>> =
        heartbeats.as_ref().ok().map(|all| all.iter().filter(|it| it.is_alive(now)).cloned().collect());
    findings.extend(match &heartbeats {
        Ok(all) => controllers(all, &session.case_namespace, now),
        Err(error) => vec![(Tone::Doubtful, format!("whether a controller runs is unknown: {error}"))],
    });
    if let Some(alive) = alive.as_ref().filter(|alive| !alive.is_empty()) {
        findings.extend(session.unserved_policies(alive).await.into_iter().map(|what| (Tone::Doubtful, what)));
    }
    match session.scope.list(None).await {
        Ok(nodes) => {
            findings.push(probe(session, &nodes).await);
            findings.extend(nodes::findings(&nodes, alive.as_deref()));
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

/// Whether a controller runs, and what it has found.
fn controllers(heartbeats: &[Heartbeat], namespace: &str, now: Timestamp) -> Vec<Finding> {
    if heartbeats.is_empty() {
        let hint = "It is not installed, may not write there, or has another --case-namespace";
        return vec![(Tone::Bad, format!("no controller has a heartbeat in the namespace {namespace}. {hint}"))];
    }
    let silence = if heartbeats.iter().any(|heartbeat| heartbeat.is_alive(now)) { Tone::Doubtful } else { Tone::Bad };
    let mut findings = Vec::new();
    for heartbeat in heartbeats {
        let (who, ago) = (&heartbeat.controller, brief(Length::between(heartbeat.at, now)));
        if heartbeat.is_idle {
            findings.push((
                silence,
                format!("{who} is idle after a cleanup, and holds nothing. To use it again, restart its pods"),
            ));
        } else if heartbeat.has_stopped {
            findings.push((silence, format!("{who} stopped {ago} ago, so no hold starts or ends")));
        } else if !heartbeat.is_alive(now) {
            findings.push((
                silence,
                format!("{who} has been silent for {ago}, so no hold starts or ends. Look at its pods"),
            ));
        } else {
            findings.push((Tone::Good, format!("{who} is running: its last heartbeat was {ago} ago")));
            findings.extend(reported(heartbeat));
        }
    }
    findings
}

/// What a running controller says of the guard, the evidence and the policies.
fn reported(heartbeat: &Heartbeat) -> Vec<Finding> {
    let problems = heartbeat.findings.iter().filter_map(|(guard, problem)| Some((guard, problem.as_ref()?)));
    let mut findings: Vec<_> = problems
        .map(|(guard, problem)| match guard.as_str() {
            Heartbeat::OWN_CLOCK | Heartbeat::ACCESS => (Tone::Bad, problem.clone()),
            _ => (Tone::Bad, format!("the guard ({guard}) is not in force: {problem}")),
        })
        .collect();
    if findings.is_empty() {
        let parts = heartbeat.findings.keys().cloned().collect::<Vec<_>>().join(", ");
        findings.push((Tone::Good, format!("its test found the guard in force: {parts}")));
    }
    let mut doubts = Vec::from_iter(
        heartbeat.evidence_problem.as_ref().map(|why| format!("holds work, but evidence may be lost: {why}")),
    );
    if let Some(overview) = &heartbeat.overview {
        doubts.extend(overview.problems.iter().cloned());
        for pool in &overview.pools {
            doubts.extend(pool.problems.iter().map(|problem| format!("the pool {}: {problem}", pool.name)));
        }
    }
    findings.extend(doubts.into_iter().map(|doubt| (Tone::Doubtful, doubt)));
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
