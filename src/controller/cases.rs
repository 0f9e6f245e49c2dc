//! The leader's work in the case namespace: the case files and the heartbeat.

use std::{convert::Infallible, sync::Arc, time::Duration};

use jiff::Timestamp;

use super::Controller;
use crate::{
    api::{Error, Meta},
    case::{Heartbeat, Pod, Running},
    hold::{Lifecycle, Stored},
};

/// How long case files may wait for the work on holds to pause.
const PATIENCE: Duration = Duration::from_secs(2);

impl Controller {
    pub(super) async fn write_cases(self: Arc<Self>) -> Infallible {
        self.cases.run(|| self.running_holds(), || self.queue.lull(PATIENCE)).await
    }

    fn running_holds(&self) -> Option<Running> {
        let index = self.index();
        let running = index.fleet.machines().filter_map(|machine| {
            let Stored::Record(record) = &machine.record else { return None };
            Some((record.clone(), index.fleet.node_of(machine).map(|node| node.meta.name.to_string())))
        });
        // A cluster that moves takes its holds with it, so one that is missing here has not ended.
        (index.fleet.lifecycle != Lifecycle::Moving).then(|| running.collect())
    }

    /// Waits a moment for the pods of a failed node to get into its case file.
    pub(super) async fn file_pods(&self, machine: &str, node: &str, failure: Timestamp, pods: Vec<Pod>) {
        let record = self.index().fleet.machine(machine).map(|machine| machine.record.clone());
        if let Some(Stored::Record(record)) = record {
            self.cases.before_drain(&record, node, failure, pods).await;
        }
    }

    /// Renews the heartbeat after each test of the guard, until the last one is due.
    pub(super) async fn beat(self: Arc<Self>) -> Infallible {
        let mut stopping = self.is_stopping.subscribe();
        tokio::select! {
            biased;
            _ = stopping.wait_for(|is_stopping| *is_stopping) => {}
            never = self.renew_heartbeat() => match never {},
        }
        std::future::pending().await
    }

    async fn renew_heartbeat(&self) -> Infallible {
        let (mut tests, mut last, mut was_told) = (self.heartbeat.subscribe(), None, false);
        loop {
            let heartbeat = tests.borrow_and_update().clone();
            if let Some(heartbeat) = heartbeat {
                let written = self.write_heartbeat(heartbeat, last).await;
                if let Some(error) = written.as_ref().err().filter(|_| !was_told) {
                    tracing::warn!(%error, "cannot write the heartbeat, so `kubectl preserve doctor` will not see us");
                }
                (was_told, last) = (written.is_err(), written.ok());
            }
            let _ = tests.changed().await;
        }
    }

    /// Says in the heartbeat that this controller has stopped.
    pub(super) async fn last_beat(&self) {
        self.is_stopping.send_replace(true);
        let heartbeat = self.heartbeat.borrow().clone();
        let Some(heartbeat) = heartbeat.filter(|_| self.leadership.is_held()) else { return };
        let write = || self.write_heartbeat(Heartbeat { has_stopped: true, ..heartbeat.clone() }, None);
        // One renewal may still be on its way. Both writes name a version, so whichever comes second is refused.
        if write().await.is_err_and(|error| error.is_conflict()) {
            let _ = write().await;
        }
    }

    async fn write_heartbeat(&self, heartbeat: Heartbeat, last: Option<Meta>) -> Result<Meta, Error> {
        let (namespace, installation) = (&self.options.cases.place.case_namespace, &self.options.provider);
        Heartbeat { at: self.control.clock().now(), ..heartbeat }
            .write(&self.target, namespace, installation, last)
            .await
    }
}
