//! Puts the parts together, and starts those that a standby runs too.

use std::{convert::Infallible, sync::Arc, time::Duration};

use serde_json::json;
use tokio::{sync::mpsc, task::JoinSet};

use super::{Candidate, Leadership, connect::Connection, heartbeat::Heartbeats, leader::Leader, options::Options};
use crate::{
    capture, case,
    controller::{Homes, Jobs, Queue, SharedIndex, Watches},
    guard::removal::HAS_HOLDS,
    hold::{Capturing, DrainMode},
    index::{Index, Report},
    telemetry::{Events, Metrics},
};

/// How long Events may wait for the work on holds to pause.
const LONGEST_EVENT_DELAY: Duration = Duration::from_secs(2);
/// How long the case files and the heartbeat may delay the end of the process. It is only used up while the target
/// cluster is slow or away, and then a successor could do little either.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Replica {
    pub candidate: Candidate,
    pub leader: Leader,
    pub outbox: Arc<Outbox>,
}

impl Replica {
    /// Returns when the index is complete.
    pub async fn start(
        options: &Options,
        default_drain: Option<DrainMode>,
        evidence: capture::Options,
        connection: &Connection,
        metrics: Arc<Metrics>,
        heartbeats: Arc<Heartbeats>,
        tasks: &mut JoinSet<Infallible>,
    ) -> Self {
        let (installation, ungated) = (&options.provider, &connection.clusters);
        let leadership = Arc::<Leadership>::default();
        let clusters = ungated.map(|api, _| {
            let leadership = leadership.clone();
            api.gated(move || leadership.is_held())
        });
        let clock = clusters.control.clock();
        let queue = Arc::new(Queue::new(clock.clone()));
        let mut index = Index::new(&installation.namespace, connection.provider.clone(), default_drain);
        let (names, switches) = (options.evidence_names(), &evidence.switches);
        index.circumstances.capturing =
            Capturing { is_on: switches.evidence, label: names.label().into(), has_steps: !switches.steps.is_empty() };
        let homes = Arc::new(Homes::new(&clusters.target, names, evidence));
        let (index, reports) = SharedIndex::new(index, clock.clone(), queue.clone());
        let cases = case::Writer::new(clusters.target.clone(), options.cases.clone(), installation.clone());
        let cases = Arc::new(cases);
        let outbox = Arc::new(Outbox {
            leadership: leadership.clone(),
            metrics: metrics.clone(),
            events: Events::new(ungated.control.clone(), ungated.target.clone(), metrics.clone()),
            cases: cases.clone(),
            heartbeats: heartbeats.clone(),
        });
        tasks.spawn(outbox.clone().tell(reports));
        tasks.spawn(outbox.clone().write_events(queue.clone()));

        let jobs = Arc::new(Jobs::new(clusters.clone(), index.clone(), cases.clone(), homes.clone()));
        let watches = Watches { clusters, index, metrics };
        watches.start(options.node_selector.as_deref(), connection.target_outage.is_none(), tasks).await;
        let has_two_clusters = options.target_kubeconfig.is_some();
        let lease = installation.instance();
        let index = watches.index.clone();
        let candidate = Candidate::new(ungated.control.clone(), leadership.clone(), &installation.namespace, &lease)
            .telling(move || json!({HAS_HOLDS: index.lock().has_holds().to_string()}));
        let leader = Leader { leadership, watches, queue, jobs, homes, cases, heartbeats, has_two_clusters };
        Self { candidate, leader, outbox }
    }
}

/// Everything that is told: the log, the counters, the Events, the case files and the heartbeat.
pub struct Outbox {
    leadership: Arc<Leadership>,
    metrics: Arc<Metrics>,
    events: Events,
    cases: Arc<case::Writer>,
    heartbeats: Arc<Heartbeats>,
}

impl Outbox {
    async fn tell(self: Arc<Self>, mut inbox: mpsc::UnboundedReceiver<Report>) -> Infallible {
        while let Some(report) = inbox.recv().await {
            // A leader that wakes from a pause may see its successor's writes before it knows that it was replaced.
            if !self.leadership.is_held() {
                continue;
            }
            report.log();
            self.metrics.count(&report);
            self.events.add(&report);
            self.cases.add(&report);
        }
        std::future::pending().await
    }

    async fn write_events(self: Arc<Self>, queue: Arc<Queue>) -> Infallible {
        self.events.run(|| queue.idle(LONGEST_EVENT_DELAY)).await
    }

    /// Gives what is yet to be told a moment to be written, before the process ends.
    pub async fn flush(&self) {
        let cases = async {
            // Reports that are on their way get there first.
            tokio::task::yield_now().await;
            tokio::join!(self.cases.flushed(), self.heartbeats.write_last(&self.leadership))
        };
        let _ = tokio::join!(self.events.flush(), tokio::time::timeout(FLUSH_TIMEOUT, cases));
    }
}
