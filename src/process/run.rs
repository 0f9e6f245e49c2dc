//! `machine-preserver run`: starts the tasks, and does the leader's work for as long as this replica leads.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use tokio::task::JoinSet;

use super::{
    Serving, connect::connect, heartbeat::Heartbeats, options::Options, replica::Replica, self_test::SelfTest,
    stop::first_failure, stop_signal,
};
use crate::{
    base::Length,
    capture,
    controller::{Queue, SharedIndex},
    hold::DrainMode,
    index::Scrape,
    telemetry::{self, Metrics},
};

#[derive(Clone, Debug, clap::Args)]
pub struct RunOptions {
    #[command(flatten)]
    pub options: Options,
    #[command(flatten)]
    pub serving: Serving,
    /// How many machines are worked on at once in each cluster
    #[arg(long, value_name = "N", default_value = "16", value_parser = clap::value_parser!(u16).range(1..=256))]
    pub workers: u16,
    /// How often the guard is tested
    #[arg(long, value_name = "LENGTH", default_value = "1m")]
    pub self_test_interval: Length,
    /// How a failed held node is drained where no policy or request says: auto, evict, force or never [default: auto]
    #[arg(long, value_name = "MODE", value_parser = |text: &str| DrainMode::parse(text).ok_or("expected auto, evict, force or never"))]
    pub default_drain: Option<DrainMode>,
    #[command(flatten)]
    pub evidence: capture::Options,
}

/// Runs the controller until SIGTERM or SIGINT. Once it has started, it outlasts every error of a cluster.
pub async fn run(options: RunOptions) -> anyhow::Result<()> {
    let RunOptions { options, serving, workers, self_test_interval, default_drain, evidence } = options;
    evidence.check()?;
    let metrics = Arc::new(Metrics::new(options.provider.provider));
    let mut tasks = JoinSet::new();
    let ready = Arc::new(OnceLock::<(Arc<SharedIndex>, Arc<Queue>)>::new());
    let listener = telemetry::listen(&serving.listen).await?;
    let (for_probe, for_scrape, scraped) = (ready.clone(), ready.clone(), metrics.clone());
    tasks.spawn(telemetry::serve(
        listener,
        move || for_probe.get().is_some(),
        move || {
            let scrape =
                for_scrape.get().map(|(index, queue)| Scrape { queue_depth: queue.depth(), ..index.lock().scrape() });
            scraped.render(scrape.unwrap_or_default())
        },
    ));

    let mut stop = Box::pin(stop_signal()?);
    let start = async {
        let connection = connect(&options, &metrics).await?;
        // Machines fail in just such an outage, and can be held from the control cluster alone.
        if let Some(error) = &connection.target_outage {
            tracing::warn!("{error:#}. Failed machines are held meanwhile, and no hold ends");
        }
        let heartbeats = Heartbeats::new(&options, connection.clusters.clone());
        let self_test = SelfTest {
            clusters: connection.clusters.clone(),
            installation: options.provider.clone(),
            rules: connection.provider.guard(),
            metrics: metrics.clone(),
            heartbeats: heartbeats.clone(),
            evidence: (options.evidence_names(), evidence.clone()),
            unchecked: connection.target_outage.as_ref().map(|_| connection.provider.clone()),
        };
        let replica =
            Replica::start(&options, default_drain, evidence, &connection, metrics, heartbeats, &mut tasks).await;
        // Its dry runs would slow the first lists down, and no hold waits for it.
        tasks.spawn(self_test.repeat(Duration::from_secs(self_test_interval.as_seconds().max(1).into())));
        anyhow::Ok(replica)
    };
    let Replica { mut candidate, leader, outbox } = tokio::select! {
        started = start => started?,
        () = &mut stop => return Ok(()),
    };
    let (index, _) = ready.get_or_init(|| (leader.watches.index.clone(), leader.queue.clone()));
    tracing::info!(machines = index.lock().fleet().machines().count(), "ready");

    tasks.spawn(leader.lead(workers));
    tokio::select! {
        never = candidate.lead_if(serving.leader_elect) => match never {},
        failure = first_failure(&mut tasks) => return Err(failure),
        () = stop => tracing::info!("stopping"),
    }
    outbox.flush().await;
    tasks.shutdown().await;
    if serving.leader_elect {
        candidate.resign().await;
    }
    Ok(())
}
