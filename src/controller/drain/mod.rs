//! Drains failed held nodes, each in a task of its own, so that a pod that will not leave delays nothing else.
//!
//! Unlike `kubectl drain`, this evicts pods that have no controller or use `emptyDir` (the node has failed, and its
//! pool manager would do the same), leaves finished pods as evidence, and never gives up on a disruption budget.

mod pods;
mod replicas;
mod rules;
mod treatment;
mod volumes;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use jiff::Timestamp;
use k8s_openapi::{
    api::policy::v1::Eviction,
    apimachinery::pkg::apis::meta::v1::{DeleteOptions, ObjectMeta, Preconditions},
};
use serde_json::json;
use tokio::{
    sync::{Notify, Semaphore},
    task::AbortHandle,
    time::{Instant, timeout},
};

use self::{
    pods::{Attempt, Entry, Pods, is_forced},
    rules::DrainRules,
};
use super::{Clusters, SharedIndex};
use crate::{
    api::{self, Change, Error, Name, Resource, pauses},
    base::lock,
    case,
    hold::{Drain, DrainTask},
    installation::Installation,
};

/// For lists of pods and for evictions, over all drains.
const PARALLEL_CALLS: usize = 8;
const PAUSES: ExponentialBuilder = pauses(Duration::from_secs(1), Duration::from_mins(1));
const SETTLING: Duration = Duration::from_millis(100);

pub struct Drains {
    clusters: Clusters,
    index: Arc<SharedIndex>,
    cases: Arc<case::Writer>,
    installation: Installation,
    running: Mutex<HashMap<String, (DrainTask, AbortHandle)>>,
    permits: Semaphore,
    /// Two drains must not each evict a replica because the other's is still there.
    evicting_replica: tokio::sync::Mutex<()>,
}

impl Drains {
    pub fn new(
        clusters: Clusters,
        index: Arc<SharedIndex>,
        cases: Arc<case::Writer>,
        installation: Installation,
    ) -> Self {
        let (running, evicting_replica) = Default::default();
        Self {
            clusters,
            index,
            cases,
            installation,
            running,
            permits: Semaphore::new(PARALLEL_CALLS),
            evicting_replica,
        }
    }

    /// The API server's time, by which both the order and the pods are dated.
    fn now(&self) -> Timestamp {
        self.clusters.control.clock().now()
    }

    pub fn stop_all(&self) {
        lock(&self.running).drain().for_each(|(_, (_, task))| task.abort());
    }

    /// Starts, changes or stops the drain of a machine's node.
    pub(super) fn order(self: &Arc<Self>, machine: &str, order: Option<(DrainTask, Name)>) {
        let mut running = lock(&self.running);
        if running.get(machine).map(|(order, _)| order) == order.as_ref().map(|(order, _)| order) {
            return;
        }
        running.remove(machine).inspect(|(_, task)| task.abort());
        if let Some((order, node)) = order {
            let task = tokio::spawn(self.clone().drain(machine.to_owned(), node, order));
            running.insert(machine.into(), (order, task.abort_handle()));
        }
    }

    async fn drain(self: Arc<Self>, machine: String, node: Name, order: DrainTask) {
        let rules = self.rules_for(&machine).await;
        let (pods, changed) = (Mutex::new(Pods::new(order, &self.installation, rules)), Notify::new());
        let on_node = Resource::PODS.with_fields(&format!("spec.nodeName={node}"));
        let listing = self.permits.acquire().await;
        let follow = api::watch(&self.clusters.target, &on_node, |change| {
            if let Change::Down(error) = change {
                tracing::warn!(node = &*node, %error, "cannot follow the pods of a node that is being drained");
            }
            lock(&pods).take_in(&change);
            changed.notify_one();
        });
        let evict = async {
            while !lock(&pods).is_listed() {
                changed.notified().await;
            }
            drop(listing);
            if !order.evicts {
                return self.follow_volumes(&machine, order, &pods, &changed).await;
            }
            let evidence = lock(&pods).take_evidence();
            let record = self.index.lock().fleet().machine(&machine).and_then(|machine| machine.record.shared());
            if let Some(record) = record {
                let leaving = lock(&pods).leaving(&evidence);
                tokio::join!(
                    self.cases.before_drain(&record, &node, order.failure, evidence),
                    self.cases.keep_logs(&record, order.failure, &leaving)
                );
            }
            self.evict_until_empty(&machine, order, &pods, &changed).await;
        };
        tokio::select! {
            never = follow => match never {},
            () = evict => {}
        }
    }

    /// No pod is evicted before it is known which ones the pool manager would spare.
    async fn rules_for(&self, machine: &str) -> DrainRules {
        let sources = self.index.lock().provider().drain_rules();
        let machine = sources.as_ref().and_then(|_| self.index.lock().fleet().machine(machine).cloned());
        let Some((sources, machine)) = sources.zip(machine) else { return DrainRules::default() };
        let read = || DrainRules::read(&self.clusters, &sources, &machine);
        let warn = |error: &Error, _| tracing::warn!(%error, "cannot read the drain rules, so the drain waits");
        read.retry(PAUSES).notify(warn).await.unwrap_or_default()
    }

    async fn read_claims(&self, pods: &Mutex<Pods>, now: Timestamp) {
        let claims = lock(pods).unread_claims(now);
        for claim in claims {
            let _permit = self.permits.acquire().await;
            let access = volumes::access_of(&self.clusters.target, &claim.0, &claim.1).await;
            lock(pods).note_access(claim, access);
        }
    }

    /// Tells which volumes stay with a node that is not drained, for as long as it has any.
    async fn follow_volumes(&self, machine: &str, order: DrainTask, pods: &Mutex<Pods>, changed: &Notify) {
        loop {
            let now = self.now();
            self.read_claims(pods, now).await;
            let pinned = lock(pods).pinned(now);
            self.index.lock().note_drain(machine, order.failure, None, pinned);
            if !lock(pods).has_volumes() {
                return;
            }
            let left = lock(pods).next_change(now).and_then(|time| Duration::try_from(now.duration_until(time)).ok());
            let _ = timeout(left.unwrap_or(Duration::MAX), changed.notified()).await;
        }
    }

    async fn evict_until_empty(&self, machine: &str, order: DrainTask, pods: &Mutex<Pods>, changed: &Notify) {
        let (mut next_round, mut pauses, mut was_forced) = (Instant::now(), PAUSES.build(), false);
        loop {
            let now = self.now();
            let force = is_forced(order, now);
            if next_round <= Instant::now() || (force && !was_forced) || lock(pods).has_newly_due(now) {
                let asked_to_wait = self.evict_round(pods, order, now).await;
                next_round = Instant::now() + pauses.next().unwrap_or_default().max(asked_to_wait);
                was_forced = force;
            }
            // The watch brings a round's results one pod at a time. They are told together.
            while timeout(SETTLING, changed.notified()).await.is_ok() && next_round > Instant::now() {}

            let now = self.now();
            self.read_claims(pods, now).await;
            let (progress, pinned) = {
                let pods = lock(pods);
                (pods.progress(now), pods.pinned(now))
            };
            let is_done = progress == Drain::Done;
            self.index.lock().note_drain(machine, order.failure, Some(progress), pinned);
            if is_done {
                return;
            }
            if lock(pods).has_newly_due(now) {
                continue;
            }
            let changes_at = lock(pods).next_change(now);
            let until_change = changes_at.and_then(|time| Duration::try_from(now.duration_until(time)).ok());
            let until_round = next_round.saturating_duration_since(Instant::now());
            let _ = timeout(until_change.map_or(until_round, |time| time.min(until_round)), changed.notified()).await;
        }
    }

    /// Asks once for each pod that needs it. Returns how long the API server wants us to wait.
    async fn evict_round(&self, pods: &Mutex<Pods>, order: DrainTask, now: Timestamp) -> Duration {
        let due = lock(pods).due(now);
        let asks = due.iter().map(|pod| async move {
            let outcome = self.evict_unless_last_replica(pod, is_forced(order, now)).await;
            let mut pods = lock(pods);
            match outcome {
                Ok(attempt) => pods.note(&pod.uid, attempt),
                Err(error) if error.is_not_found() => pods.forget(&pod.uid),
                Err(error) => {
                    tracing::info!(namespace = pod.namespace, pod = pod.name, %error, "cannot evict a pod yet");
                    pods.note(&pod.uid, if error.code().is_some() { Attempt::Refused } else { Attempt::Unanswered });
                    return error.retry_after().unwrap_or_default();
                }
            }
            Duration::ZERO
        });
        futures::future::join_all(asks).await.into_iter().max().unwrap_or_default()
    }

    async fn evict_unless_last_replica(&self, pod: &Entry, force: bool) -> Result<Attempt, Error> {
        let _turn = if pod.is_replica { Some(self.evicting_replica.lock().await) } else { None };
        let _permit = self.permits.acquire().await;
        if pod.is_replica && replicas::is_last(&self.clusters.target, &pod.namespace, &pod.uid).await? {
            tracing::info!(pod = pod.name, "the controller's last replica stays until another is ready");
            return Ok(Attempt::Refused);
        }
        self.evict(pod, force).await.map(|()| Attempt::Accepted)
    }

    async fn evict(&self, pod: &Entry, force: bool) -> Result<(), Error> {
        let path = Resource::PODS.within(&pod.namespace).path_of(&pod.name);
        if force {
            return self.clusters.target.delete(&path, &pod.uid, json!({"gracePeriodSeconds": 0})).await.map(drop);
        }
        let preconditions = Some(Preconditions { uid: Some(pod.uid.clone()), ..Preconditions::default() });
        let eviction = serde_json::to_value(Eviction {
            metadata: ObjectMeta {
                name: Some(pod.name.clone()),
                namespace: Some(pod.namespace.clone()),
                ..ObjectMeta::default()
            },
            delete_options: Some(DeleteOptions { preconditions, ..DeleteOptions::default() }),
        })?;
        self.clusters.target.create(&format!("{path}/eviction"), &eviction, false).await.map(drop)
    }
}
