//! Writes the heartbeat, from which the plugin learns that a controller runs, what its self-test found, and how the
//! pools stand.

use std::{convert::Infallible, sync::Arc, time::Duration};

use tokio::{sync::watch, time::Instant};

use super::{Leadership, options::Options};
use crate::{
    api::{Api, Clusters, Error, Meta},
    controller::SharedIndex,
    heartbeat::Heartbeat,
    installation::Installation,
    policy::Overview,
};

/// The changes to the pools within this long make one write.
const PAUSE: Duration = Duration::from_secs(1);

pub struct Heartbeats {
    clusters: Clusters,
    namespace: String,
    installation: Installation,
    /// The outcome of the latest test of the guard.
    latest: watch::Sender<Option<Heartbeat>>,
    overview: watch::Sender<Option<Overview>>,
    /// Ends the renewals, so that none follows the last.
    is_stopping: watch::Sender<bool>,
}

impl Heartbeats {
    pub fn new(options: &Options, clusters: Clusters) -> Arc<Self> {
        let (namespace, installation) = (options.cases.place.case_namespace.clone(), options.provider.clone());
        let (latest, overview, is_stopping) = Default::default();
        Arc::new(Self { clusters, namespace, installation, latest, overview, is_stopping })
    }

    pub fn set(&self, heartbeat: Heartbeat) {
        self.latest.send_replace(Some(heartbeat));
    }

    /// Keeps the heartbeat fresh and up to date, until the last one is due.
    pub async fn renew(self: Arc<Self>, leadership: Arc<Leadership>, index: Arc<SharedIndex>) -> Infallible {
        let mut stopping = self.is_stopping.subscribe();
        tokio::select! {
            biased;
            _ = stopping.wait_for(|is_stopping| *is_stopping) => {}
            never = self.follow(&leadership, &index) => match never {},
        }
        std::future::pending().await
    }

    async fn follow(&self, leadership: &Arc<Leadership>, index: &SharedIndex) -> Infallible {
        let (mut tests, mut last, mut was_told, mut is_due) = (self.latest.subscribe(), None, false, true);
        let (mut renewal, mut is_stale) = (Instant::now(), true);
        loop {
            if is_stale {
                let overview = index.lock().overview();
                is_due |= self.overview.send_replace(overview.clone()) != overview;
            }
            let heartbeat = tests.borrow().clone();
            if let Some(heartbeat) = heartbeat.filter(|_| is_due || renewal <= Instant::now()) {
                let written = match last {
                    Some(last) if !is_due => {
                        let (target, now) = (self.target(leadership), self.clusters.control.clock().now());
                        Heartbeat::renew(&target, &self.namespace, &last, now).await
                    }
                    last => self.write(heartbeat, last, leadership).await,
                };
                if let Some(error) = written.as_ref().err().filter(|_| !was_told) {
                    tracing::warn!(%error, "cannot write the heartbeat, so `kubectl preserve doctor` will not see us");
                }
                (was_told, last, renewal) = (written.is_err(), written.ok(), Instant::now() + Heartbeat::RENEWAL);
            } else if renewal <= Instant::now() {
                renewal = Instant::now() + Heartbeat::RENEWAL;
            }
            (is_due, is_stale) = tokio::select! {
                _ = tests.changed() => (true, true),
                () = index.overview_changed().notified() => {
                    tokio::time::sleep(PAUSE).await;
                    (last.is_none(), true)
                }
                () = tokio::time::sleep_until(renewal) => (false, false),
            };
        }
    }

    /// Says in the heartbeat that a cleanup has made the controller idle.
    pub async fn mark_idle(&self) {
        if let Err(error) = Heartbeat::mark_idle(&self.clusters.target, &self.namespace, &self.installation).await {
            tracing::warn!(%error, "cannot note in the heartbeat that the controller is idle");
        }
    }

    /// It writes only while this replica leads.
    fn target(&self, leadership: &Arc<Leadership>) -> Api {
        let leadership = leadership.clone();
        self.clusters.target.gated(move || leadership.is_held())
    }

    /// Says in the heartbeat that this controller has stopped.
    pub async fn write_last(&self, leadership: &Arc<Leadership>) {
        self.is_stopping.send_replace(true);
        let heartbeat = self.latest.borrow().clone();
        let Some(heartbeat) = heartbeat.filter(|_| leadership.is_held()) else { return };
        let write = || self.write(Heartbeat { has_stopped: true, ..heartbeat.clone() }, None, leadership);
        // One renewal may still be on its way. Both writes name a version, so whichever comes second is refused.
        if write().await.is_err_and(|error| error.is_conflict()) {
            let _ = write().await;
        }
    }

    async fn write(
        &self,
        heartbeat: Heartbeat,
        last: Option<Meta>,
        leadership: &Arc<Leadership>,
    ) -> Result<Meta, Error> {
        let heartbeat = Heartbeat {
            at: self.clusters.control.clock().now(),
            overview: self.overview.borrow().clone(),
            ..heartbeat
        };
        heartbeat.write(&self.target(leadership), &self.namespace, &self.installation, last).await
    }
}
