//! `machine-preserver cleanup`: ends every hold and removes every mark, before an uninstall.
//!
//! It is the controller itself, run once with nothing allowed to stay. So it ends holds by the same rules, and can be
//! interrupted and run again.

use std::{sync::Arc, time::Duration};

use anyhow::{anyhow, ensure};
use tokio::task::JoinSet;

use super::{
    cleanup_plan::{describe, doomed, leftovers},
    connect::connect,
    heartbeat::Heartbeats,
    options::Options,
    replica::Replica,
    stop::first_failure,
    stop_signal,
};
use crate::{base::Length, capture, hold::Cleanup, telemetry::Metrics};

const WORKERS: u16 = 16;
/// How often the index, which the watches keep current, is looked at.
const LOOK: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, clap::Args)]
pub struct CleanupOptions {
    #[command(flatten)]
    pub options: Options,
    /// Go on even if that destroys held machines
    #[arg(long, short)]
    pub yes: bool,
    /// Only say what would happen
    #[arg(long)]
    pub dry_run: bool,
    /// How long to wait for the marks and the detached machines to go
    #[arg(long, value_name = "LENGTH", default_value = "10m")]
    pub timeout: Length,
    /// gardener: go on during a restore that has brought back every machine and does not finish
    #[arg(long)]
    pub restored: bool,
    /// What to add to the message if it fails
    #[arg(long, value_name = "TEXT")]
    pub advice: Option<String>,
}

/// Cleans up, and returns what to tell the user.
pub async fn cleanup(mut options: CleanupOptions) -> anyhow::Result<String> {
    let advice = options.advice.take().map(|advice| format!("\n{advice}")).unwrap_or_default();
    Box::pin(end_everything(options)).await.map_err(|error| anyhow!("{error:#}{advice}"))
}

async fn end_everything(options: CleanupOptions) -> anyhow::Result<String> {
    let CleanupOptions { mut options, yes, dry_run, timeout, restored, .. } = options;
    options.is_restored = restored;
    options.cases.keep_all();
    let metrics = Arc::new(Metrics::new(options.provider.provider));
    let mut connection = connect(&options, &metrics).await?;
    connection.target_outage.take().map_or(Ok(()), Err)?;
    let (mut tasks, heartbeats) = (JoinSet::new(), Heartbeats::new(&options, connection.clusters.clone()));
    let mut evidence = capture::Options::default();
    evidence.switches.evidence = false;
    let Replica { mut candidate, leader, outbox } =
        Replica::start(&options, None, evidence, &connection, metrics, heartbeats.clone(), &mut tasks).await;
    let index = leader.watches.index.clone();
    let cluster = connection.clusters.control.name();
    let plan = describe(&index.lock(), cluster, yes || dry_run)?;
    if dry_run {
        return Ok(format!("{plan}Nothing was changed."));
    }

    let stop = stop_signal()?;
    candidate.seize().await?;
    let outcome = async {
        // A hold may have started before the running controller stepped down.
        leader.watches.catch_up().await?;
        let plan = describe(&index.lock(), cluster, yes)?;
        index.lock().circumstances.cleanup = Some(Cleanup { may_destroy: yes });
        tasks.spawn(leader.lead(WORKERS));
        let finished = async {
            while !leftovers(&index.lock()).is_empty() {
                // A machine that falls ill meanwhile is kept, and so would never be done.
                let doomed = if yes { String::new() } else { doomed(&index.lock()) };
                ensure!(doomed.is_empty(), "cleanup has stopped, since it would now destroy:\n{doomed}To go on, run it again with --yes");
                tokio::time::sleep(LOOK).await;
            }
            Ok(())
        };
        let unfinished = |why: &str| anyhow!("{why}. Run cleanup again to finish with: {}", leftovers(&index.lock()).join(", "));
        tokio::select! {
            never = candidate.campaign() => match never {},
            failure = first_failure(&mut tasks) => Err(failure),
            () = stop => Err(unfinished("interrupted")),
            () = tokio::time::sleep(Duration::from_secs(timeout.as_seconds().into())) => Err(unfinished(&format!("not done after {timeout}"))),
            finished = finished => finished.map(|()| format!("{plan}Every mark is removed.")),
        }
    }
    .await;
    outbox.flush().await;
    tasks.shutdown().await;
    if outcome.is_ok() {
        heartbeats.mark_idle().await;
        candidate.retire().await;
    } else {
        candidate.resign().await;
    }
    outcome
}
