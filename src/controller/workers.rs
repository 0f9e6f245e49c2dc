//! The workers, each of which takes a key from the queue and visits it.
//!
//! With two clusters, each has workers of its own. Every key starts with one of the control cluster's, and moves on at
//! its first call to the target cluster. So a target cluster that hangs keeps no request on a Machine waiting.

use std::{
    convert::Infallible,
    ops::DerefMut,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    task::JoinSet,
};

use super::{Jobs, Queue, SharedIndex, Visit, Visitor, brake::Brake, visit::Unfinished};
use crate::{
    api::{Clusters, Error, Name, Resource, only_with},
    hold::{Job, Request},
    index::{Index, Key, Write},
    installation::Side,
    telemetry::Metrics,
};

/// How long a visit that may hang on the target cluster keeps a new request on its own Machine waiting.
const REQUEST_DELAY: Duration = Duration::from_secs(1);

/// What the workers of one term of leadership need.
pub struct Workers {
    pub count: u16,
    pub has_two_clusters: bool,
    pub clusters: Clusters,
    pub index: Arc<SharedIndex>,
    pub queue: Arc<Queue>,
    pub jobs: Arc<Jobs>,
    pub metrics: Arc<Metrics>,
}

struct Shared {
    workers: Workers,
    brake: Brake,
    /// The target cluster's workers call the control cluster too, which must not double its load.
    control_calls: Semaphore,
}

struct Worker {
    side: Side,
    shared: Arc<Shared>,
}

impl Workers {
    pub fn spawn(self, tasks: &mut JoinSet<Infallible>) {
        let sides = [Side::Control].into_iter().chain(self.has_two_clusters.then_some(Side::Target));
        let count = self.count.into();
        let shared = Arc::new(Shared { workers: self, brake: Brake::default(), control_calls: Semaphore::new(count) });
        for side in sides.flat_map(|side| std::iter::repeat_n(side, count)) {
            tasks.spawn(Worker { side, shared: shared.clone() }.work());
        }
    }
}

impl Worker {
    async fn work(self) -> Infallible {
        let Workers { queue, metrics, .. } = &self.shared.workers;
        loop {
            let key = queue.next(self.side).await;
            let started = Instant::now();
            let mut visit = Visit::new(&self, &key, queue.failures(&key));
            // The visit is large, and most workers are idle most of the time.
            let outcome = tokio::select! {
                biased;
                outcome = Box::pin(visit.run()) => outcome,
                // To drop a call is no worse than to lose its reply.
                () = self.request_changed(&key), if self.side == Side::Target => Ok(()),
            };
            let wake_at = visit.wake_at();
            match outcome {
                Err(Unfinished::OtherCluster) => queue.pass_on(key, wake_at),
                Ok(()) => {
                    metrics.reconciled(true, started.elapsed());
                    queue.done(key, wake_at);
                }
                Err(error) => {
                    metrics.reconciled(false, started.elapsed());
                    tracing::warn!(machine = key.name(), %error, "will try again");
                    // This worker rests too, so that a server under load gets fewer calls in all.
                    if let Unfinished::Api(error) = error {
                        tokio::time::sleep(error.retry_after().unwrap_or_default()).await;
                    }
                    queue.failed(key, wake_at);
                }
            }
            tokio::task::consume_budget().await;
        }
    }

    /// Returns once a visit has lasted for a while, and its Machine's request is another than at its start. The change
    /// has queued the key again.
    async fn request_changed(&self, key: &Key) {
        let request = || -> Option<Request> { Some(self.index().fleet().machine(key.name())?.meta.request()) };
        let at_start = request();
        loop {
            tokio::time::sleep(REQUEST_DELAY).await;
            if matches!(key, Key::Machine(_)) && request() != at_start {
                return;
            }
        }
    }

    async fn permit(&self, side: Side) -> Option<SemaphorePermit<'_>> {
        if side == Side::Control { self.shared.control_calls.acquire().await.ok() } else { None }
    }

    fn clusters(&self) -> &Clusters {
        &self.shared.workers.clusters
    }
}

impl Visitor for Worker {
    fn index(&self) -> impl DerefMut<Target = Index> {
        self.shared.workers.index.lock()
    }

    fn may_call(&self, side: Side) -> bool {
        side == Side::Control || self.side == Side::Target || !self.shared.workers.has_two_clusters
    }

    fn may_write(&self, key: &Key) -> bool {
        self.shared.brake.allows(key)
    }

    fn server_time(&self, side: Side) -> Option<Timestamp> {
        self.clusters().api(side).clock().at_least()
    }

    fn set_jobs(&self, machine: &str, node: Option<Name>, jobs: &[Job]) {
        self.shared.workers.jobs.set(machine, node, jobs);
    }

    async fn get(&self, side: Side, resource: &Resource, name: &str) -> Result<Option<String>, Error> {
        let _permit = self.permit(side).await;
        self.clusters().api(side).get(resource, name).await
    }

    async fn list(&self, side: Side, resource: &Resource, each: impl FnMut(&str)) -> Result<(), Error> {
        let _permit = self.permit(side).await;
        self.clusters().api(side).list(resource, each).await.map(drop)
    }

    async fn write(&self, side: Side, resource: &Resource, name: &str, write: &Write) -> Result<String, Error> {
        let _permit = self.permit(side).await;
        let api = self.clusters().api(side);
        match write {
            Write::Patch { kind, version, patch } => {
                tracing::debug!(resource = resource.plural, name, ?kind, %patch, "patching");
                api.patch(resource, name, *kind, version, patch.clone()).await
            }
            Write::Delete { uid, version } => {
                tracing::info!(machine = name, "deleting a detached machine whose hold is over");
                let mut options = only_with(uid);
                options.preconditions.get_or_insert_default().resource_version = Some(version.as_str().into());
                api.delete(resource, name, &options).await
            }
        }
    }
}
