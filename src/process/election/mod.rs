//! Leader election on a Lease. Every write to it is a compare-and-swap, and no replica trusts another's clock: a Lease
//! has run out when it has not changed for its duration on the observer's own monotonic clock.

mod leadership;
mod view;

#[cfg(test)]
mod tests;

use std::{convert::Infallible, hash::BuildHasher, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use self::view::{Step, View};
use crate::api::{Api, Error, Resource, named, pauses, to_json};

pub use self::leadership::Leadership;
/// How long after sending a renewal a leader may still write. It is well short of the Lease's duration.
const MAY_WRITE_FOR: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);
/// Short enough that one call which hangs leaves time for another before the term is over.
const ROUND_TIMEOUT: Duration = Duration::from_secs(5);
const PAUSES_AFTER_CONFLICTS: ExponentialBuilder = pauses(Duration::from_millis(10), Duration::from_millis(500));

pub struct Candidate {
    api: Api,
    leadership: Arc<Leadership>,
    leases: Resource,
    name: String,
    view: View,
    /// Gives the Lease's annotations, for each write.
    annotations: Box<dyn Fn() -> Value + Send + Sync>,
}

impl Candidate {
    pub fn new(api: Api, leadership: Arc<Leadership>, namespace: &str, name: &str) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| env!("CARGO_PKG_NAME").into());
        let identity = format!("{host}_{:016x}", std::hash::RandomState::new().hash_one(std::process::id()));
        let (leases, name) = (Resource::LEASES.within(namespace), name.into());
        Self { api, leadership, leases, name, view: View::new(identity), annotations: Box::new(|| json!({})) }
    }

    /// Has each write of the Lease carry these annotations.
    pub fn telling(self, annotations: impl Fn() -> Value + Send + Sync + 'static) -> Self {
        Self { annotations: Box::new(annotations), ..self }
    }

    /// Campaigns if there is an election, and otherwise leads unopposed.
    pub async fn lead_if(&mut self, has_election: bool) -> Infallible {
        if has_election {
            return self.campaign().await;
        }
        self.leadership.hold_until(Instant::now() + Duration::from_hours(100 * 365 * 24));
        std::future::pending().await
    }

    /// Takes the Lease when it is free, and keeps it.
    pub async fn campaign(&mut self) -> Infallible {
        loop {
            let started = Instant::now();
            match tokio::time::timeout(ROUND_TIMEOUT, self.round()).await {
                Ok(Err(error)) if !error.is_conflict() => tracing::warn!(%error, "cannot take or renew the Lease"),
                Err(_) => tracing::warn!(error = "no answer in time", "cannot take or renew the Lease"),
                _ => {}
            }
            let runs_out = self.view.runs_out().filter(|end| *end > Instant::now());
            sleep_until(runs_out.map_or(started + RETRY, |end| end.min(started + RETRY))).await;
        }
    }

    /// Takes the Lease from whoever has it, and gives them the time to notice.
    pub async fn seize(&mut self) -> Result<(), Error> {
        self.read().await?;
        let had_leader = self.view.holder().is_some();
        for pause in PAUSES_AFTER_CONFLICTS.build() {
            match self.claim().await {
                Ok(()) => break,
                Err(error) if error.is_conflict() => sleep(pause).await,
                Err(error) => return Err(error),
            }
            self.read().await?;
        }
        if had_leader {
            sleep(RETRY + RETRY / 4).await;
        }
        Ok(())
    }

    /// Stops leading, and frees the Lease so that a standby need not wait for it to run out.
    pub async fn resign(&mut self) {
        self.hand_over(view::freed()).await;
    }

    /// Stops leading after a cleanup.
    pub async fn retire(&mut self) {
        self.hand_over(view::cleaned_up()).await;
    }

    async fn hand_over(&mut self, spec: LeaseSpec) {
        self.leadership.give_up();
        let free = async {
            // A renewal may have been cut off on its way.
            self.read().await?;
            if self.view.is_ours() { self.write(spec).await } else { Ok(()) }
        };
        if let Ok(Err(error)) = tokio::time::timeout(RETRY, free).await {
            tracing::warn!(%error, "cannot free the Lease");
        }
    }

    async fn round(&mut self) -> Result<(), Error> {
        // A renewal needs no read first, since it is refused if the Lease has changed.
        if self.view.is_ours() {
            match self.claim().await {
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                outcome => return outcome,
            }
        }
        self.read().await?;
        match self.view.step(Instant::now()) {
            Step::Renew | Step::Take => self.claim().await?,
            Step::Wait => self.leadership.give_up(),
        }
        Ok(())
    }

    async fn claim(&mut self) -> Result<(), Error> {
        let sent = Instant::now();
        self.write(self.view.claim(Timestamp::now())).await?;
        self.leadership.hold_until(sent + MAY_WRITE_FOR);
        Ok(())
    }

    async fn write(&mut self, spec: LeaseSpec) -> Result<(), Error> {
        let mut lease = to_json(&Lease { metadata: named(&self.name), spec: Some(spec) });
        lease["metadata"]["annotations"] = (self.annotations)();
        let reply = self.api.store(&self.leases, self.view.metadata(), lease).await?;
        self.view.see(Some(serde_json::from_str(&reply)?), Instant::now());
        Ok(())
    }

    async fn read(&mut self) -> Result<(), Error> {
        let lease = self.api.get(&self.leases, &self.name).await?;
        self.view.see(lease.map(|text| serde_json::from_str(&text)).transpose()?, Instant::now());
        Ok(())
    }
}
