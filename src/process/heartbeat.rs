//! Writes the heartbeat, from which the plugin learns that a controller runs and what its self-test found.

use std::{convert::Infallible, sync::Arc};

use tokio::sync::watch;

use super::{Options, election::Leadership};
use crate::{
    api::{Error, Meta},
    case::Heartbeat,
    cluster::Clusters,
    installation::Installation,
};

pub struct Heartbeats {
    clusters: Clusters,
    namespace: String,
    installation: Installation,
    /// The outcome of the latest test of the guard.
    latest: watch::Sender<Option<Heartbeat>>,
    /// Ends the renewals, so that none follows the last.
    is_stopping: watch::Sender<bool>,
}

impl Heartbeats {
    pub fn new(options: &Options, clusters: Clusters) -> Arc<Self> {
        let (namespace, installation) = (options.cases.place.case_namespace.clone(), options.provider.clone());
        let (latest, is_stopping) = Default::default();
        Arc::new(Self { clusters, namespace, installation, latest, is_stopping })
    }

    pub fn set(&self, heartbeat: Heartbeat) {
        self.latest.send_replace(Some(heartbeat));
    }

    /// Renews the heartbeat after each test of the guard, until the last one is due.
    pub async fn renew(self: Arc<Self>, leadership: Arc<Leadership>) -> Infallible {
        let mut stopping = self.is_stopping.subscribe();
        tokio::select! {
            biased;
            _ = stopping.wait_for(|is_stopping| *is_stopping) => {}
            never = self.follow_tests(&leadership) => match never {},
        }
        std::future::pending().await
    }

    async fn follow_tests(&self, leadership: &Arc<Leadership>) -> Infallible {
        let (mut tests, mut last, mut was_told) = (self.latest.subscribe(), None, false);
        loop {
            let heartbeat = tests.borrow_and_update().clone();
            if let Some(heartbeat) = heartbeat {
                let written = self.write(heartbeat, last, leadership).await;
                if let Some(error) = written.as_ref().err().filter(|_| !was_told) {
                    tracing::warn!(%error, "cannot write the heartbeat, so `kubectl preserve doctor` will not see us");
                }
                (was_told, last) = (written.is_err(), written.ok());
            }
            let _ = tests.changed().await;
        }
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
        let leadership = leadership.clone();
        let target = self.clusters.target.gated(move || leadership.is_held());
        Heartbeat { at: self.clusters.control.clock().now(), ..heartbeat }
            .write(&target, &self.namespace, &self.installation, last)
            .await
    }
}
