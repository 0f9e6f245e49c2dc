//! `machine-preserver run`: starts the tasks, and does the leader's work for as long as this replica leads.

use std::{
    convert::Infallible,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::anyhow;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
    task::JoinSet,
};

use super::{Controller, Options, Target, leader::Candidate, worker::Brake};
use crate::{
    hold::Length,
    telemetry::{self, Metrics, News},
};

/// How long Events may wait for the work on holds to pause.
const EVENT_PATIENCE: Duration = Duration::from_secs(2);
/// How long the case files and the heartbeat may delay the end of the process. It is only used up while the target
/// cluster is slow or away, and then a successor could do little either.
const FLUSH_PATIENCE: Duration = Duration::from_secs(3);

/// The flags of `run`.
#[derive(Clone, Debug, clap::Args)]
pub struct RunOptions {
    /// The clusters and the provider.
    #[command(flatten)]
    pub options: Options,
    /// Where to serve /metrics, /healthz and /readyz, as HOST:PORT or :PORT
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    pub listen: String,
    /// Work only while holding the Lease. Turn it off only if no second replica can ever run
    #[arg(long, value_name = "BOOL", default_value = "true", num_args = 0..=1, default_missing_value = "true", action = clap::ArgAction::Set)]
    pub leader_elect: bool,
    /// How many machines are worked on at once
    #[arg(long, value_name = "N", default_value = "16", value_parser = clap::value_parser!(u16).range(1..=256))]
    pub workers: u16,
    /// How often the guard is tested
    #[arg(long, value_name = "LENGTH", default_value = "1m")]
    pub self_test_interval: Length,
}

/// Runs the controller until SIGTERM or SIGINT.
///
/// # Errors
/// If it cannot start. Once it has, it outlasts every error of a cluster.
pub async fn run(options: RunOptions) -> anyhow::Result<()> {
    let RunOptions { options, listen, leader_elect, workers, self_test_interval } = options;
    let metrics = Arc::new(Metrics::new(options.provider.provider)?);
    let mut tasks = JoinSet::new();
    let ready = Arc::new(OnceLock::<Arc<Controller>>::new());
    let listener = telemetry::listen(&listen).await?;
    let (for_probe, for_scrape, scraped) = (ready.clone(), ready.clone(), metrics.clone());
    tasks.spawn(telemetry::serve(
        listener,
        move || for_probe.get().is_some(),
        move || {
            let ((snapshot, extra), depth) =
                for_scrape.get().map(|ready| (ready.index().snapshot(), ready.queue.depth())).unwrap_or_default();
            let mut text = scraped.render(&snapshot, depth);
            extra.write(&snapshot, &mut text);
            text
        },
    ));

    let mut stop = Box::pin(stop_signal()?);
    let start = async {
        let (controller, reports) = Controller::connect(options, metrics, Target::MayBeAway).await?;
        tasks.spawn(controller.clone().test_guard(Duration::from_secs(self_test_interval.as_seconds().max(1).into())));
        controller.start(reports, &mut tasks).await;
        anyhow::Ok(controller)
    };
    let controller = tokio::select! {
        started = start => started?,
        () = &mut stop => return Ok(()),
    };
    ready.get_or_init(|| controller.clone());
    tracing::info!(machines = controller.index().fleet.machines().count(), "ready");

    tasks.spawn(controller.clone().lead(workers));
    let mut candidate = controller.candidate();
    let election = async {
        if leader_elect {
            return candidate.campaign().await;
        }
        controller.leadership.assume();
        std::future::pending().await
    };
    tokio::select! {
        never = election => match never {},
        failure = first_failure(&mut tasks) => return Err(failure),
        () = stop => tracing::info!("stopping"),
    }
    controller.flush().await;
    tasks.shutdown().await;
    if leader_elect {
        candidate.resign().await;
    }
    Ok(())
}

pub(super) fn stop_signal() -> anyhow::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// The tasks never return, so one that ends has panicked. Going on without it would be worse than a restart.
pub(super) async fn first_failure(tasks: &mut JoinSet<Infallible>) -> anyhow::Error {
    match tasks.join_next().await {
        Some(Err(error)) => anyhow!("a task of the controller failed: {error}"),
        None => std::future::pending().await,
    }
}

impl Controller {
    pub(super) fn candidate(&self) -> Candidate<'_> {
        Candidate::new(&self.ungated_control, &self.leadership, self.namespace(), self.options.provider.instance())
    }

    /// Starts what a standby runs too, and returns when the index is complete.
    pub(super) async fn start(
        self: &Arc<Self>,
        reports: mpsc::UnboundedReceiver<News>,
        tasks: &mut JoinSet<Infallible>,
    ) {
        tasks.spawn(self.clone().tell(reports));
        let controller = self.clone();
        tasks.spawn(async move { controller.events.run(|| controller.queue.lull(EVENT_PATIENCE)).await });
        self.start_watches(tasks).await;
    }

    /// Passes each report to the log, the counters, the Events and the case files.
    async fn tell(self: Arc<Self>, mut reports: mpsc::UnboundedReceiver<News>) -> Infallible {
        while let Some(news) = reports.recv().await {
            // A leader that wakes from a pause sees its successor's writes before it learns that it has one.
            if !self.leadership.is_held() {
                continue;
            }
            news.log();
            self.metrics.count(&news.report);
            self.events.add_news(&news);
            self.cases.add_news(&news);
        }
        std::future::pending().await
    }

    /// Gives what is yet to be told a moment to be written, before the process ends.
    pub(super) async fn flush(&self) {
        let cases = async {
            // Reports that are on their way get there first.
            tokio::task::yield_now().await;
            tokio::join!(self.cases.flushed(), self.last_beat())
        };
        let _ = tokio::join!(self.events.flush(), tokio::time::timeout(FLUSH_PATIENCE, cases));
    }

    pub(super) async fn lead(self: Arc<Self>, workers: u16) -> Infallible {
        loop {
            self.leadership.gained().await;
            if let Err(error) = self.catch_up().await {
                tracing::warn!(%error, "cannot read the held machines, and so cannot lead yet");
                tokio::time::sleep(error.retry_after().unwrap_or(Duration::from_secs(1))).await;
                continue;
            }
            tracing::info!("leading");
            self.index().lead(true);
            let mut tasks = JoinSet::new();
            let brake = Arc::<Brake>::default();
            for _ in 0..workers {
                tasks.spawn(self.clone().work(brake.clone()));
            }
            tasks.spawn(self.clone().write_policy_status());
            tasks.spawn(self.clone().write_cases());
            tasks.spawn(self.clone().beat());
            tokio::select! {
                never = self.queue.run_timers() => match never {},
                Some(Err(failure)) = tasks.join_next() => std::panic::resume_unwind(failure.into_panic()),
                () = self.leadership.lost() => tracing::warn!("no longer leading"),
            }
            self.index().lead(false);
            tasks.shutdown().await;
            self.drains.stop_all();
            self.queue.clear();
            self.cases.forget();
        }
    }
}
