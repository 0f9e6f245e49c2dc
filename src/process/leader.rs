//! The work that only the leader does, for as long as this replica leads.

use std::{convert::Infallible, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::task::JoinSet;

use super::{Leadership, heartbeat::Heartbeats};
use crate::{
    api::pauses,
    case::{self, Running},
    controller::{Homes, Jobs, PolicyStatuses, Queue, Watches, Workers},
    hold::Lifecycle,
    index::lane,
    model::Fleet,
};

/// How long case files may wait for the work on holds to pause.
const LONGEST_CASE_DELAY: Duration = Duration::from_secs(2);
const PAUSES: ExponentialBuilder = pauses(Duration::from_millis(250), Duration::from_secs(2));

pub struct Leader {
    pub leadership: Arc<Leadership>,
    pub watches: Watches,
    pub queue: Arc<Queue>,
    pub jobs: Arc<Jobs>,
    pub homes: Arc<Homes>,
    pub cases: Arc<case::Writer>,
    pub heartbeats: Arc<Heartbeats>,
    pub has_two_clusters: bool,
}

impl Leader {
    pub async fn lead(self, workers: u16) -> Infallible {
        let index = &self.watches.index;
        loop {
            self.take_office().await;
            tracing::info!("leading");
            index.lock().set_leading(true);
            let mut tasks = self.start_tasks(workers);
            tokio::select! {
                never = self.queue.run_timers(|key| lane(index.lock().cache(), key)) => match never {},
                Some(Err(failure)) = tasks.join_next() => std::panic::resume_unwind(failure.into_panic()),
                () = self.leadership.lost() => tracing::warn!("no longer leading"),
            }
            index.lock().set_leading(false);
            tasks.shutdown().await;
            self.jobs.stop_all();
            self.queue.clear();
            self.cases.forget();
        }
    }

    /// Waits until this replica leads, and knows of every hold that its predecessor started.
    async fn take_office(&self) {
        let mut pauses = PAUSES.build();
        loop {
            self.leadership.gained().await;
            let Err(error) = self.watches.catch_up().await else { return };
            tracing::warn!(%error, "cannot read the held machines, and so cannot lead yet");
            tokio::time::sleep(error.retry_after().max(pauses.next()).unwrap_or_default()).await;
        }
    }

    fn start_tasks(&self, count: u16) -> JoinSet<Infallible> {
        let mut tasks = JoinSet::new();
        let Watches { clusters, index, metrics } = self.watches.clone();
        tasks.spawn(PolicyStatuses { control: clusters.control.clone(), index: index.clone() }.write());
        tasks.spawn(self.heartbeats.clone().renew(self.leadership.clone(), index.clone()));
        let (cases, seen, queue) = (self.cases.clone(), index.clone(), self.queue.clone());
        tasks.spawn(async move {
            cases.run(|| running_holds(seen.lock().fleet()), || queue.idle(LONGEST_CASE_DELAY)).await
        });
        let (homes, seen) = (self.homes.clone(), index.clone());
        tasks.spawn(async move { homes.keep_up(&seen).await });
        let (queue, jobs, has_two_clusters) = (self.queue.clone(), self.jobs.clone(), self.has_two_clusters);
        Workers { count, has_two_clusters, clusters, index, queue, jobs, metrics }.spawn(&mut tasks);
        tasks
    }
}

fn running_holds(fleet: &Fleet) -> Option<Running> {
    let running = fleet.machines().filter_map(|machine| {
        Some((machine.record.shared()?, fleet.node_of(machine).map(|node| node.meta.name.to_string())))
    });
    // A cluster that moves takes its holds with it, so one that is missing here has not ended.
    (fleet.cluster.lifecycle != Lifecycle::Moving).then(|| running.collect())
}
