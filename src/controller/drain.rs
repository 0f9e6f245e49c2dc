//! Drains failed held nodes, each in a task of its own, so that a pod that will not leave delays nothing else.
//!
//! Unlike `kubectl drain`, this evicts pods that have no controller or use `emptyDir` (the node has failed, and its
//! pool manager would do the same), leaves finished pods as evidence, and never gives up on a disruption budget.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;
use tokio::{
    sync::{Notify, Semaphore},
    task::AbortHandle,
    time::{Instant, timeout},
};

use super::{Controller, lock, queue::Key};
use crate::{
    api::{self, Change, Error, Meta, Name, Resource},
    case,
    hold::{Drain, DrainOrder},
};

/// For lists of pods and for evictions, over all drains.
const PARALLEL_CALLS: usize = 8;
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_mins(1);
/// A kubelet that works needs a moment after a pod's grace period to remove it.
const KUBELET_PATIENCE: jiff::SignedDuration = jiff::SignedDuration::from_secs(10);
const SETTLING: Duration = Duration::from_millis(100);
const NAMED_PODS: usize = 10;

pub struct Drains {
    running: Mutex<HashMap<String, (DrainOrder, AbortHandle)>>,
    permits: Semaphore,
}

impl Default for Drains {
    fn default() -> Self {
        Self { running: Mutex::default(), permits: Semaphore::new(PARALLEL_CALLS) }
    }
}

impl Drains {
    pub fn stop_all(&self) {
        lock(&self.running).drain().for_each(|(_, (_, task))| task.abort());
    }
}

#[derive(Clone)]
struct Pod {
    namespace: String,
    name: String,
    /// When it should be gone, once it has been evicted.
    gone_by: Option<Timestamp>,
    blocked: bool,
    evicted: bool,
}

/// Reads a pod. Returns its UID, and the pod itself if a drain moves it.
fn read_pod(text: &str) -> Option<(String, Option<Pod>)> {
    #[derive(Deserialize)]
    struct Raw {
        metadata: Place,
        #[serde(default)]
        status: Phase,
    }
    #[derive(Deserialize)]
    struct Place {
        namespace: String,
    }
    #[derive(Default, Deserialize)]
    struct Phase {
        phase: Option<String>,
    }
    let (meta, raw) = (Meta::of(text).ok()?, serde_json::from_str::<Raw>(text).ok()?);
    let stays = meta.controller("DaemonSet").is_some()
        || meta.annotations.has("kubernetes.io/config.mirror")
        || matches!(raw.status.phase.as_deref(), Some("Succeeded" | "Failed"));
    let pod = Pod {
        namespace: raw.metadata.namespace,
        name: meta.name.to_string(),
        gone_by: meta.deleted,
        blocked: false,
        evicted: false,
    };
    Some((meta.uid, (!stays).then_some(pod)))
}

/// The pods that were on the node when the drain began, by UID. One that arrives later tolerates the taint, and
/// evicting it would only bring it back.
#[derive(Default)]
struct Pods {
    left: BTreeMap<String, Pod>,
    listed: bool,
    /// Every pod of the first list, for the case file.
    evidence: BTreeMap<String, case::Pod>,
}

impl Pods {
    fn take_in(&mut self, change: &Change) {
        if let (Change::Seen(text), false) = (change, self.listed) {
            self.evidence.extend(case::Pod::read(text).map(|pod| (format!("{}/{}", pod.namespace, pod.name), pod)));
        }
        match change {
            Change::Seen(text) => match read_pod(text) {
                Some((uid, Some(pod))) if !self.listed => drop(self.left.insert(uid, pod)),
                Some((uid, Some(pod))) => {
                    self.left.get_mut(&uid).into_iter().for_each(|known| known.gone_by = pod.gone_by);
                }
                Some((uid, None)) => drop(self.left.remove(&uid)),
                None => {}
            },
            Change::Gone(text) => drop(read_pod(text).and_then(|(uid, _)| self.left.remove(&uid))),
            Change::Listed { uids, .. } => {
                self.left.retain(|uid, _| uids.contains(uid));
                self.listed = true;
            }
            Change::Rewound | Change::Up | Change::Down(_) => {}
        }
    }

    /// How far the drain is, and when time alone will change that.
    fn progress(&self, order: DrainOrder, now: Timestamp) -> (Drain, Option<Timestamp>) {
        let stuck_from = |pod: &Pod| {
            let gone_by = pod.gone_by?;
            if order.unreachable { Some(Timestamp::MIN) } else { gone_by.checked_add(KUBELET_PATIENCE).ok() }
        };
        let named = |test: &dyn Fn(&Pod) -> bool| {
            let mut names: Vec<_> = self
                .left
                .values()
                .filter(|pod| test(pod))
                .map(|pod| format!("{}/{}", pod.namespace, pod.name))
                .collect();
            names.sort();
            names
        };
        let stuck = named(&|pod| stuck_from(pod).is_some_and(|from| from <= now));
        let blocked = named(&|pod| pod.blocked && pod.gone_by.is_none());
        let count = |names: &[String]| u32::try_from(names.len()).unwrap_or(u32::MAX);
        let drain = match (count(&blocked), count(&stuck)) {
            _ if self.left.is_empty() => Drain::Done,
            (0, 0) => Drain::Pending,
            (b, s) => Drain::Waiting {
                blocked: b,
                stuck: s,
                pods: stuck.into_iter().chain(blocked).take(NAMED_PODS).collect(),
            },
        };
        (drain, self.left.values().filter_map(stuck_from).chain(order.force_from).filter(|time| *time > now).min())
    }
}

impl Controller {
    /// Starts, changes or stops the drain of a machine's node.
    pub(super) fn order_drain(self: &Arc<Self>, machine: &str, order: Option<(DrainOrder, Name)>) {
        let mut running = lock(&self.drains.running);
        if running.get(machine).map(|(order, _)| order) == order.as_ref().map(|(order, _)| order) {
            return;
        }
        running.remove(machine).inspect(|(_, task)| task.abort());
        if let Some((order, node)) = order {
            let task = tokio::spawn(self.clone().drain(machine.to_owned(), node, order));
            running.insert(machine.into(), (order, task.abort_handle()));
        }
    }

    async fn drain(self: Arc<Self>, machine: String, node: Name, order: DrainOrder) {
        let (pods, changed) = (Mutex::<Pods>::default(), Notify::new());
        let on_node = Resource::PODS.with_fields(&format!("spec.nodeName={node}"));
        let listing = self.drains.permits.acquire().await;
        let follow = api::watch(&self.target, &on_node, |change| {
            if let Change::Down(error) = change {
                tracing::warn!(node = &*node, %error, "cannot follow the pods of a node that is being drained");
            }
            lock(&pods).take_in(&change);
            changed.notify_one();
        });
        let evict = async {
            while !lock(&pods).listed {
                changed.notified().await;
            }
            drop(listing);
            let evidence = std::mem::take(&mut lock(&pods).evidence);
            self.file_pods(&machine, &node, order.failure, evidence.into_values().collect()).await;
            self.evict_until_empty(&machine, order, &pods, &changed).await;
        };
        tokio::select! {
            never = follow => match never {},
            () = evict => {}
        }
    }

    async fn evict_until_empty(&self, machine: &str, order: DrainOrder, pods: &Mutex<Pods>, changed: &Notify) {
        let (mut next_round, mut pause, mut was_forced) = (Instant::now(), FIRST_RETRY, false);
        loop {
            let force = order.force_from.is_some_and(|from| from <= Timestamp::now());
            if next_round <= Instant::now() || (force && !was_forced) {
                let asked_to_wait = self.evict_round(pods, force).await;
                next_round = Instant::now() + pause.max(asked_to_wait);
                (pause, was_forced) = ((pause * 2).min(LONGEST_RETRY), force);
            }
            // The watch brings a round's results one pod at a time. They are told together.
            while timeout(SETTLING, changed.notified()).await.is_ok() && next_round > Instant::now() {}

            let now = Timestamp::now();
            let (progress, changes_at) = lock(pods).progress(order, now);
            let is_done = progress == Drain::Done;
            let key = Key::Machine(machine.into());
            self.index().notes.entry(key.clone()).or_default().drain = Some((order.failure, progress));
            self.queue.add(key);
            if is_done {
                return;
            }
            let until_change = changes_at.and_then(|time| Duration::try_from(now.duration_until(time)).ok());
            let until_round = next_round.saturating_duration_since(Instant::now());
            let _ = timeout(until_change.map_or(until_round, |time| time.min(until_round)), changed.notified()).await;
        }
    }

    /// Asks once for each pod that needs it. Returns how long the API server wants us to wait.
    async fn evict_round(&self, pods: &Mutex<Pods>, force: bool) -> Duration {
        let due = |pod: &Pod| force || (pod.gone_by.is_none() && !pod.evicted);
        let left: Vec<_> =
            lock(pods).left.iter().filter(|(_, pod)| due(pod)).map(|(uid, pod)| (uid.clone(), pod.clone())).collect();
        let asks = left.iter().map(|(uid, pod)| async move {
            let outcome = self.evict(uid, pod, force).await;
            let mut pods = lock(pods);
            match outcome {
                Ok(()) => pods.left.get_mut(uid).into_iter().for_each(|pod| (pod.evicted, pod.blocked) = (true, false)),
                Err(error) if error.is_not_found() => drop(pods.left.remove(uid)),
                Err(error) => {
                    tracing::info!(namespace = pod.namespace, pod = pod.name, %error, "cannot evict a pod yet");
                    pods.left.get_mut(uid).into_iter().for_each(|pod| pod.blocked |= error.code().is_some());
                    return error.retry_after().unwrap_or_default();
                }
            }
            Duration::ZERO
        });
        futures::future::join_all(asks).await.into_iter().max().unwrap_or_default()
    }

    async fn evict(&self, uid: &str, pod: &Pod, force: bool) -> Result<(), Error> {
        let _permit = self.drains.permits.acquire().await;
        let path = Resource::PODS.within(&pod.namespace).path_of(&pod.name);
        if force {
            return self.target.delete(&path, uid, json!({"gracePeriodSeconds": 0})).await.map(drop);
        }
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": uid}},
        });
        self.target.create(&format!("{path}/eviction"), &eviction, false).await.map(drop)
    }
}
