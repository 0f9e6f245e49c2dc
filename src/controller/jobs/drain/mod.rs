//! The job that drains a held node.
//!
//! Unlike `kubectl drain`, this evicts pods that have no controller or use `emptyDir` (the node has failed, and its
//! pool manager would do the same), leaves finished pods as evidence, and gives up on a disruption budget only
//! once the node is dead.

mod entry;
mod pods;
mod replicas;
#[cfg(test)]
mod tests;
mod volumes;

use std::{sync::Mutex, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use tokio::{
    sync::{Notify, Semaphore},
    time::{Instant, timeout},
};

use self::{
    entry::{Answer, Entry, Removal},
    pods::Pods,
};
use super::workplace::Workplace;
use crate::{
    api::{self, Change, Error, Resource, only_with, pauses},
    base::lock,
    case::Snapshot,
    hold::{Drain, DrainTask, JobReport},
};

const PAUSES: ExponentialBuilder = pauses(Duration::from_secs(1), Duration::from_mins(1));
const SETTLING: Duration = Duration::from_millis(100);

const MOST_CALLS: usize = 8;
/// For lists of pods, reads of claims and evictions, over all drains.
static CALLS: Semaphore = Semaphore::const_new(MOST_CALLS);
/// Two drains must not each evict a replica of the controller because the other's is still there.
static EVICTING_REPLICA: Semaphore = Semaphore::const_new(1);

struct Draining {
    place: Workplace,
    task: DrainTask,
    pods: Mutex<Pods>,
    changed: Notify,
}

pub async fn run(place: Workplace, task: DrainTask) {
    let (provider, namespace, machine) = {
        let index = place.index.lock();
        let namespace = index.circumstances.namespace.clone();
        (index.cache().provider().clone(), namespace, index.fleet().machine(&place.machine).cloned())
    };
    // No pod is evicted before it is known which ones the pool manager would spare.
    let Some(machine) = machine else { return };
    let warn = |error: &Error, _| tracing::warn!(%error, "cannot read the drain rules, so the drain waits");
    let Ok(rules) = (|| provider.drain_rules(&place.clusters, &machine)).retry(PAUSES).notify(warn).await else {
        return;
    };
    let drain = Draining { place, task, pods: Mutex::new(Pods::new(task, namespace, rules)), changed: Notify::new() };

    let (place, listing) = (&drain.place, CALLS.acquire().await);
    let on_node = Resource::pods_on(&place.node);
    let follow = api::watch(&place.clusters.target, &on_node, |change| {
        if let Change::Down(error) = change {
            tracing::warn!(node = &*place.node, %error, "cannot follow the pods of a node that is being drained");
        }
        lock(&drain.pods).take_in(&change);
        drain.changed.notify_one();
    });
    let work = async {
        while !lock(&drain.pods).is_listed() {
            drain.changed.notified().await;
        }
        let before = Snapshot::of_pods(Some(task.since), lock(&drain.pods).take_first_list());
        drop(listing);
        if let Some(record) = machine.record.shared().filter(|_| task.evicts()) {
            place.cases.before_drain(&record, &place.node, before).await;
        }
        drain.until_done().await;
    };
    tokio::select! {
        never = follow => match never {},
        () = work => {}
    }
}

impl Draining {
    /// The API server's time, by which both the task and the pods are dated.
    fn now(&self) -> Timestamp {
        self.place.clusters.control.clock().now()
    }

    /// Evicts and reports until the node is empty. A task that does not evict only reports.
    async fn until_done(&self) {
        let (mut next_round, mut pauses, evicts) = (Instant::now(), PAUSES.build(), self.task.evicts());
        loop {
            let now = self.now();
            if next_round <= Instant::now() || lock(&self.pods).has_newly_due(now) {
                let asked_to_wait = self.evict_round(now).await;
                next_round = Instant::now() + pauses.next().unwrap_or_default().max(asked_to_wait);
            }
            // The watch brings a round's results one pod at a time. They are reported together.
            while timeout(SETTLING, self.changed.notified()).await.is_ok() && next_round > Instant::now() {}

            let now = self.now();
            let claims = lock(&self.pods).unread_claims(now);
            for claim in claims {
                let _permit = CALLS.acquire().await;
                let storage = volumes::storage_of(&self.place.clusters.target, &claim.0, &claim.1).await;
                lock(&self.pods).note_storage(claim, storage);
            }
            // A pod that is about to be deleted is not worth a report.
            if lock(&self.pods).has_newly_due(now) {
                continue;
            }
            let report = lock(&self.pods).report(now);
            let is_done = if evicts { report.progress == Drain::Done } else { lock(&self.pods).is_empty() };
            self.place.report(JobReport::Drain(report));
            if is_done {
                return;
            }
            let changes_at = lock(&self.pods).next_change(now);
            let until_change = changes_at.and_then(|time| Duration::try_from(now.duration_until(time)).ok());
            let until_round = evicts.then(|| next_round.saturating_duration_since(Instant::now()));
            let pause = until_change.into_iter().chain(until_round).min().unwrap_or(Duration::MAX);
            let _ = timeout(pause, self.changed.notified()).await;
        }
    }

    /// Asks once for each pod that is due. Returns how long the API server wants us to wait.
    async fn evict_round(&self, now: Timestamp) -> Duration {
        let due: Vec<_> = lock(&self.pods).due(now).map(|(pod, removal)| (pod.uid.clone(), removal)).collect();
        let asks = stream::iter(due).map(|(uid, removal)| async move {
            let Some(pod) = lock(&self.pods).get(&uid).cloned() else { return Duration::ZERO };
            let outcome = self.remove(&pod, removal).await;
            let mut pods = lock(&self.pods);
            match outcome {
                Ok(answer) => pods.note(&pod.uid, removal, answer),
                Err(error) if error.is_not_found() => pods.forget(&pod.uid),
                Err(error) => {
                    tracing::info!(namespace = pod.namespace, pod = pod.name, %error, "cannot evict a pod yet");
                    pods.note(&pod.uid, removal, if error.code().is_some() { Answer::Refused } else { Answer::None });
                    if let Error::Refused { message, .. } = &error {
                        pods.note_refusal(&pod.uid, message);
                    }
                    return error.retry_after().unwrap_or_default();
                }
            }
            Duration::ZERO
        });
        asks.buffer_unordered(MOST_CALLS).collect::<Vec<_>>().await.into_iter().max().unwrap_or_default()
    }

    async fn remove(&self, pod: &Entry, removal: Removal) -> Result<Answer, Error> {
        let _turn = if pod.is_replica { EVICTING_REPLICA.acquire().await.ok() } else { None };
        let (_permit, api) = (CALLS.acquire().await, &self.place.clusters.target);
        if pod.is_replica && replicas::is_last(api, &pod.namespace, &pod.uid).await? {
            tracing::info!(pod = pod.name, "the controller's last replica stays until another is ready");
            return Ok(Answer::Refused);
        }
        let (pods, options) = (Resource::PODS.within(&pod.namespace), only_with(&pod.uid));
        if removal == Removal::Delete {
            api.delete(&pods, &pod.name, &options.grace_period(0)).await?;
        } else {
            api.evict(&pods, &pod.name, options).await?;
        }
        Ok(Answer::Accepted)
    }
}
