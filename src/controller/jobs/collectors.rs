//! Finds the collector of a node, gets orders through to it, and says why that does not work.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::{
    sync::{Mutex, Notify, watch},
    time::{Instant, sleep, timeout, timeout_at},
};

use crate::{
    api::{self, Api, Change, Error, Meta, pauses},
    capture::{
        Collector, CollectorPod, Names, obstacles,
        protocol::{Keep, Kept},
        tickets::{self, Key},
    },
};

/// How long a pod may take to appear. While many nodes fail, it counts from when the last pod for any of them did.
const APPEARING: Duration = Duration::from_secs(3);
/// How long a pod may take to start, and to answer. It leaves a moment of a drain's 60 s to ask the kubelet instead.
const STARTING: Duration = Duration::from_secs(55);
/// A container counts as running a moment before it listens.
const PAUSES: ExponentialBuilder = pauses(Duration::from_millis(50), Duration::from_secs(4));

pub enum Order {
    Keep(Keep),
    Clean,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unreached {
    NoPod,
    /// Why its pod does not run.
    NotRunning(String),
    /// The error of the last call.
    NoAnswer(String),
}

#[derive(Default)]
struct View {
    /// By UID.
    pods: HashMap<String, CollectorPod>,
    /// `None` until the first list is complete or has failed.
    listed: Option<Result<(), String>>,
    last_arrival: Option<Instant>,
}

impl View {
    fn pod_on(&self, node: &str) -> Option<&CollectorPod> {
        self.pods.values().filter(|pod| pod.node == node).min_by_key(|pod| (pod.obstacle.is_some(), &pod.name))
    }

    fn take_in(&mut self, change: &Change) {
        match change {
            Change::Seen(text) => {
                let Some((meta, pod)) = Meta::of(text).ok().zip(CollectorPod::read(text)) else { return };
                if self.pods.insert(meta.uid, pod).is_none() {
                    self.last_arrival = Some(Instant::now());
                }
            }
            Change::Gone(text) => Meta::of(text).into_iter().for_each(|meta| drop(self.pods.remove(&meta.uid))),
            Change::Listed { uids, .. } => {
                self.pods.retain(|uid, _| uids.contains(uid));
                self.listed = Some(Ok(()));
            }
            Change::Down(error) if self.listed != Some(Ok(())) => self.listed = Some(Err(error.to_string())),
            Change::Down(_) | Change::Up | Change::Rewound => {}
        }
    }
}

pub struct Collectors {
    api: Api,
    names: Names,
    view: watch::Sender<View>,
    is_needed: Notify,
    key: Mutex<Option<Arc<Key>>>,
}

impl Collectors {
    pub fn new(api: Api, names: Names) -> Self {
        Self { api, names, view: watch::Sender::default(), is_needed: Notify::new(), key: Mutex::default() }
    }

    /// Watches the collectors' pods, from when a job first needs one.
    pub async fn follow(&self) -> Infallible {
        self.view.send_replace(View::default());
        self.is_needed.notified().await;
        let take_in = |change: Change| self.view.send_modify(|view| view.take_in(&change));
        api::watch(&self.api, &self.names.collector_pods(), take_in).await
    }

    /// The key for orders. The first call creates what is missing of all keys.
    pub async fn key(&self) -> Result<Arc<Key>, Error> {
        let mut known = self.key.lock().await;
        let key = match known.take() {
            Some(key) => key,
            None => Arc::new(tickets::set_up(&self.api, &self.names).await?),
        };
        Ok(known.insert(key).clone())
    }

    /// With `waits`, it gives a collector that is on its way the time to start.
    pub async fn order(&self, node: &str, order: &Order, waits: bool) -> Result<(Collector, Kept), Unreached> {
        let (end, mut pauses) = (Instant::now() + STARTING, PAUSES.build());
        loop {
            let pod = self.running_pod(node, waits, end).await?;
            let error = match self.send(&pod, order).await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            if error.code() == Some(403) {
                // Somebody may have deleted the keys.
                *self.key.lock().await = None;
            }
            let pause = pauses.next().unwrap_or_default();
            if !waits || error.is_lasting() || end <= Instant::now() + pause {
                return Err(Unreached::NoAnswer(format!("cannot reach the collector {}: {error}", pod.name)));
            }
            sleep(pause).await;
        }
    }

    async fn send(&self, pod: &CollectorPod, order: &Order) -> Result<(Collector, Kept), Error> {
        let collector = Collector::new(&self.api, &self.names.namespace, pod, &*self.key().await?);
        let kept = match order {
            Order::Keep(keep) => collector.keep(keep).await?,
            Order::Clean => collector.clean().await.map(|()| Kept::default())?,
        };
        Ok((collector, kept))
    }

    async fn running_pod(&self, node: &str, waits: bool, end: Instant) -> Result<CollectorPod, Unreached> {
        self.is_needed.notify_one();
        let (mut changes, asked) = (self.view.subscribe(), Instant::now());
        loop {
            let (unreached, until) = {
                let view = changes.borrow_and_update();
                match (view.pod_on(node), &view.listed) {
                    (Some(pod @ CollectorPod { obstacle: None, .. }), _) => return Ok(pod.clone()),
                    (Some(CollectorPod { obstacle: Some(why), is_hopeless, .. }), _) => {
                        (Unreached::NotRunning(why.clone()), (waits && !is_hopeless).then_some(end))
                    }
                    (None, Some(Ok(()))) => {
                        let since = view.last_arrival.map_or(asked, |arrival| arrival.max(asked));
                        (Unreached::NoPod, waits.then(|| end.min(since + APPEARING)))
                    }
                    (None, Some(Err(why))) => (Unreached::NoAnswer(format!("cannot list the collectors: {why}")), None),
                    (None, None) => (Unreached::NoAnswer("the list of collectors did not come".into()), Some(end)),
                }
            };
            let Some(until) = until else { return Err(unreached) };
            timeout_at(until, changes.changed()).await.map(drop).map_err(|_| unreached)?;
        }
    }

    /// Returns after a pause, or as soon as a collector starts to run on the node.
    pub async fn pause(&self, node: &str, pause: Duration) {
        let running = |view: &View| view.pod_on(node).filter(|pod| pod.obstacle.is_none()).map(|pod| pod.name.clone());
        let (before, mut changes) = (running(&self.view.borrow()), self.view.subscribe());
        let _ = timeout(pause, changes.wait_for(|view| running(view).is_some_and(|now| Some(now) != before))).await;
    }

    pub async fn explain(&self, node: &str, unreached: Unreached) -> String {
        match unreached {
            Unreached::NoPod => obstacles::why_no_pod(&self.api, &self.names, node).await,
            Unreached::NotRunning(why) | Unreached::NoAnswer(why) => why,
        }
    }
}
