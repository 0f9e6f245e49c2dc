//! One candidate's view of the Lease, and the step that follows from it. There is no I/O here, and no clock.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::LeaseSpec, apimachinery::pkg::apis::meta::v1::MicroTime};
use serde::Deserialize;
use tokio::time::Instant;

use crate::api::Meta;

const LEASE_SECONDS: i32 = 15;
/// The holder that a finished `cleanup` leaves. Replicas that were running stay idle for [`LONGEST_SECONDS`], so that
/// they do not mark anything again before they are removed. One that starts afterwards takes the Lease at once.
const CLEANED_UP: &str = "cleanup-finished";
const LONGEST_SECONDS: i32 = 600;

/// What is read of a Lease. Its times are by another's clock, so they are left out, and a wild one blocks nobody.
#[derive(Deserialize)]
pub struct StoredLease {
    metadata: Meta,
    #[serde(default)]
    spec: StoredSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StoredSpec {
    holder_identity: String,
    lease_duration_seconds: i32,
    lease_transitions: i32,
}

struct Seen {
    lease: StoredLease,
    /// Since when the Lease has looked like this.
    since: Instant,
    is_first_look: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Renew,
    Take,
    Wait,
}

pub struct View {
    identity: String,
    seen: Option<Seen>,
}

impl View {
    pub fn new(identity: String) -> Self {
        Self { identity, seen: None }
    }

    /// Takes in the Lease as a read or a write has returned it, or that there is none.
    pub fn see(&mut self, lease: Option<StoredLease>, now: Instant) {
        let before = self.seen.take();
        self.seen = lease.map(|lease| {
            let unchanged = before.as_ref().filter(|before| before.lease.metadata.version == lease.metadata.version);
            Seen { lease, since: unchanged.map_or(now, |before| before.since), is_first_look: before.is_none() }
        });
    }

    pub fn step(&self, now: Instant) -> Step {
        let has_run_out = self.runs_out().is_some_and(|end| end <= now);
        let is_first_look = self.seen.as_ref().is_some_and(|seen| seen.is_first_look);
        match self.holder() {
            _ if self.is_ours() => Step::Renew,
            None => Step::Take,
            Some(CLEANED_UP) if is_first_look => Step::Take,
            Some(_) if has_run_out => Step::Take,
            Some(_) => Step::Wait,
        }
    }

    /// What to write in order to renew or take the Lease.
    pub fn claim(&self, now: Timestamp) -> LeaseSpec {
        let renewal = LeaseSpec { renew_time: Some(MicroTime(now)), ..held_by(&self.identity, LEASE_SECONDS) };
        if self.is_ours() {
            return renewal;
        }
        let transitions = self.seen.as_ref().map_or(0, |seen| seen.lease.spec.lease_transitions.saturating_add(1));
        LeaseSpec { acquire_time: Some(MicroTime(now)), lease_transitions: Some(transitions), ..renewal }
    }

    pub fn holder(&self) -> Option<&str> {
        Some(self.seen.as_ref()?.lease.spec.holder_identity.as_str()).filter(|holder| !holder.is_empty())
    }

    pub fn is_ours(&self) -> bool {
        self.holder() == Some(&self.identity)
    }

    pub fn metadata(&self) -> Option<&Meta> {
        self.seen.as_ref().map(|seen| &seen.lease.metadata)
    }

    /// When the Lease runs out, unless it changes before.
    pub fn runs_out(&self) -> Option<Instant> {
        let Seen { lease, since, .. } = self.seen.as_ref()?;
        let seconds = lease.spec.lease_duration_seconds.clamp(0, LONGEST_SECONDS);
        Some(*since + Duration::from_secs(seconds.unsigned_abs().into()))
    }
}

/// What a leader leaves when it stops.
pub fn freed() -> LeaseSpec {
    held_by("", 1)
}

/// What a finished `cleanup` leaves.
pub fn cleaned_up() -> LeaseSpec {
    held_by(CLEANED_UP, LONGEST_SECONDS)
}

fn held_by(holder: &str, seconds: i32) -> LeaseSpec {
    LeaseSpec { holder_identity: Some(holder.into()), lease_duration_seconds: Some(seconds), ..LeaseSpec::default() }
}
