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

#[derive(Clone)]
pub struct Workers {
    pub count: u16,
    pub has_two_clusters: bool,
    pub clusters: Clusters,
    pub index: Arc<SharedIndex>,
    pub queue: Arc<Queue>,
    pub jobs: Arc<Jobs>,
    pub metrics: Arc<Metrics>,
}

struct Worker {
    side: Side,
    workers: Workers,
    brake: Arc<Brake>,
    /// The target cluster's workers call the control cluster too, which must not double its load.
    control_calls: Arc<Semaphore>,
}

impl Workers {
    pub fn spawn(self, tasks: &mut JoinSet<Infallible>) {
        let sides = [Side::Control].into_iter().chain(self.has_two_clusters.then_some(Side::Target));
        let (brake, calls) = (Arc::<Brake>::default(), Arc::new(Semaphore::new(self.count.into())));
        for side in sides.flat_map(|side| std::iter::repeat_n(side, self.count.into())) {
            tasks.spawn(
                Worker { side, workers: self.clone(), brake: brake.clone(), control_calls: calls.clone() }.work(),
            );
        }
    }
}

impl Worker {
    async fn work(self) -> Infallible {
        let Workers { queue, metrics, .. } = &self.workers;
        loop {
            let key = queue.next(self.side).await;
            let started = Instant::now();
            let mut visit = Visit::new(&self, &key, queue.failures(&key));
            // The visit is large, and most workers are idle most of the time.
            let outcome = tokio::select! {
                biased;
                outcome = Box::pin(visit.run()) => outcome,
                // Abandoning a call is safe, since it looks the same as a lost reply.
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
        if side == Side::Control { self.control_calls.acquire().await.ok() } else { None }
    }
}

impl Visitor for Worker {
    fn index(&self) -> impl DerefMut<Target = Index> {
        self.workers.index.lock()
    }

    fn may_call(&self, side: Side) -> bool {
        side == Side::Control || self.side == Side::Target || !self.workers.has_two_clusters
    }

    fn may_write(&self, key: &Key) -> bool {
        self.brake.allows(key)
    }

    fn server_time(&self, side: Side) -> Option<Timestamp> {
        self.workers.clusters.api(side).clock().at_least()
    }

    fn set_jobs(&self, machine: &str, node: Option<Name>, jobs: &[Job]) {
        self.workers.jobs.set(machine, node.as_ref(), jobs);
    }

    async fn get(&self, side: Side, resource: &Resource, name: &str) -> Result<Option<String>, Error> {
        let _permit = self.permit(side).await;
        self.workers.clusters.api(side).get(resource, name).await
    }

    async fn list(&self, side: Side, resource: &Resource, each: impl FnMut(&str)) -> Result<(), Error> {
        let _permit = self.permit(side).await;
        self.workers.clusters.api(side).list(resource, each).await.map(drop)
    }

    async fn write(&self, side: Side, resource: &Resource, name: &str, write: &Write) -> Result<String, Error> {
        let _permit = self.permit(side).await;
        let api = self.workers.clusters.api(side);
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
