//! Leader election on a Lease. Every write to it is a compare-and-swap, and no replica trusts another's clock: a Lease
//! has run out when it has not changed for its duration on the observer's own monotonic clock.

use std::{convert::Infallible, hash::BuildHasher, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};

use crate::{
    api::{Api, Error, Meta, PatchKind, Resource, Version},
    installation::Installation,
};

const LEASE_SECONDS: u64 = 15;
/// How long after sending a renewal a leader may still write. It is well short of the Lease's duration.
const MAY_WRITE_FOR: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);
/// Short enough that one call which hangs leaves time for another before the term is over.
const ROUND_PATIENCE: Duration = Duration::from_secs(5);

/// The holder that a finished `cleanup` leaves. Replicas that were running stay idle for this many seconds, so that
/// they do not mark anything again before they are removed. One that starts afterwards takes the Lease at once.
const CLEANED_UP: (&str, u64) = ("cleanup-finished", 600);

/// Whether this replica may write.
#[derive(Default)]
pub struct Leadership(watch::Sender<Term>);

#[derive(Clone, Copy, Default)]
enum Term {
    #[default]
    None,
    Until(Instant),
    Unopposed,
}

impl Term {
    fn is_running(self) -> bool {
        match self {
            Self::None => false,
            Self::Until(end) => Instant::now() < end,
            Self::Unopposed => true,
        }
    }
}

impl Leadership {
    /// EffectiveRequest before each write, so a process that was paused past its term sends nothing when it wakes.
    pub fn is_held(&self) -> bool {
        self.0.borrow().is_running()
    }

    /// Leads without an election.
    pub fn assume(&self) {
        self.0.send_replace(Term::Unopposed);
    }

    pub async fn gained(&self) {
        let _ = self.0.subscribe().wait_for(|term| term.is_running()).await;
    }

    pub async fn lost(&self) {
        let mut terms = self.0.subscribe();
        loop {
            let term = *terms.borrow_and_update();
            match term {
                _ if !term.is_running() => return,
                Term::Until(end) => drop(tokio::time::timeout_at(end, terms.changed()).await),
                _ => drop(terms.changed().await),
            }
        }
    }
}

#[derive(Deserialize)]
struct Lease {
    metadata: Meta,
    #[serde(default)]
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    holder_identity: String,
    lease_duration_seconds: u64,
    lease_transitions: u32,
}

/// One process's part in the election.
pub struct Candidate {
    api: Api,
    leadership: Arc<Leadership>,
    leases: Resource,
    name: String,
    identity: String,
    /// The Lease as last seen, and since when it has looked like that.
    seen: Option<(Lease, Instant)>,
}

impl Candidate {
    pub fn new(api: Api, leadership: Arc<Leadership>, installation: &Installation) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| env!("CARGO_PKG_NAME").into());
        let identity = format!("{host}_{:016x}", std::hash::RandomState::new().hash_one(std::process::id()));
        let (leases, name) = (Resource::LEASES.within(&installation.namespace), installation.instance());
        Self { api, leadership, leases, name, identity, seen: None }
    }

    /// Takes the Lease when it is free, and keeps it.
    pub async fn campaign(&mut self) -> Infallible {
        loop {
            let started = Instant::now();
            match tokio::time::timeout(ROUND_PATIENCE, self.round(false)).await {
                Ok(Err(error)) if !error.is_conflict() => tracing::warn!(%error, "cannot take or renew the Lease"),
                Err(_) => tracing::warn!(error = "no answer in time", "cannot take or renew the Lease"),
                _ => {}
            }
            let runs_out =
                self.seen.as_ref().map(|(lease, since)| *since + duration(lease)).filter(|end| *end > Instant::now());
            sleep_until(runs_out.map_or(started + RETRY, |end| end.min(started + RETRY))).await;
        }
    }

    /// Takes the Lease from whoever has it, and gives them the time to notice.
    pub async fn seize(&mut self) -> Result<(), Error> {
        self.read().await?;
        let had_leader = self.seen.as_ref().is_some_and(|(lease, _)| !lease.spec.holder_identity.is_empty());
        while let Err(error) = self.round(true).await {
            if !error.is_conflict() {
                return Err(error);
            }
        }
        if had_leader {
            sleep(RETRY + RETRY / 4).await;
        }
        Ok(())
    }

    /// Stops leading, and frees the Lease so that a standby need not wait for it to run out.
    pub async fn resign(&mut self) {
        self.hand_over(("", 1)).await;
    }

    /// Stops leading after a cleanup.
    pub async fn retire(&mut self) {
        self.hand_over(CLEANED_UP).await;
    }

    async fn hand_over(&mut self, (holder, seconds): (&str, u64)) {
        self.leadership.0.send_replace(Term::None);
        let release = async {
            // A renewal may have been cut off on its way.
            self.read().await?;
            if self.is_ours() {
                self.write(json!({"holderIdentity": holder, "leaseDurationSeconds": seconds})).await
            } else {
                Ok(())
            }
        };
        if let Ok(Err(error)) = tokio::time::timeout(RETRY, release).await {
            tracing::warn!(%error, "cannot free the Lease");
        }
    }

    fn is_ours(&self) -> bool {
        self.seen.as_ref().is_some_and(|(lease, _)| lease.spec.holder_identity == self.identity)
    }

    async fn round(&mut self, by_force: bool) -> Result<(), Error> {
        let is_first_look = self.seen.is_none();
        if self.is_ours() {
            match self.claim().await {
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                outcome => return outcome,
            }
        }
        self.read().await?;
        let is_free = self.seen.as_ref().is_none_or(|(lease, since)| {
            let holder = lease.spec.holder_identity.as_str();
            holder.is_empty() || since.elapsed() >= duration(lease) || (is_first_look && holder == CLEANED_UP.0)
        });
        if is_free || by_force || self.is_ours() {
            return self.claim().await;
        }
        self.leadership.0.send_replace(Term::None);
        Ok(())
    }

    async fn claim(&mut self) -> Result<(), Error> {
        let sent = Instant::now();
        let now = format!("{:.6}", Timestamp::now());
        let mut spec =
            json!({"holderIdentity": self.identity, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": now});
        if !self.is_ours() {
            spec["acquireTime"] = now.into();
            spec["leaseTransitions"] =
                self.seen.as_ref().map_or(0, |(lease, _)| lease.spec.lease_transitions.saturating_add(1)).into();
        }
        self.write(spec).await?;
        self.leadership.0.send_replace(Term::Until(sent + MAY_WRITE_FOR));
        Ok(())
    }

    async fn write(&mut self, spec: Value) -> Result<(), Error> {
        let reply = if let Some(version) = self.version() {
            self.api.patch(&self.leases.path_of(&self.name), PatchKind::Merge, version, json!({"spec": spec})).await?
        } else {
            let lease = json!({"apiVersion": self.leases.api_version(), "kind": self.leases.kind, "metadata": {"name": self.name}, "spec": spec});
            self.api.create(&self.leases.path(), &lease, false).await?
        };
        self.seen = Some((serde_json::from_str(&reply)?, Instant::now()));
        Ok(())
    }

    fn version(&self) -> Option<&Version> {
        self.seen.as_ref().map(|(lease, _)| &lease.metadata.version)
    }

    async fn read(&mut self) -> Result<(), Error> {
        let lease = self.api.get(&self.leases.path_of(&self.name)).await?;
        let lease: Option<Lease> = lease.map(|text| serde_json::from_str(&text)).transpose()?;
        if lease.as_ref().map(|lease| &lease.metadata.version) != self.version() {
            self.seen = lease.map(|lease| (lease, Instant::now()));
        }
        Ok(())
    }
}

fn duration(lease: &Lease) -> Duration {
    Duration::from_secs(lease.spec.lease_duration_seconds.min(CLEANED_UP.1))
}
