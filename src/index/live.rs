//! What one visit to a machine has read live. It is kept apart from the index: the same rules are then run on it, and
//! must come to the same conclusion.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::Index;
use crate::{
    hold::{Reads, Settings},
    model::Fleet,
    policy::Policy,
};

/// What was read longer ago than this is no longer live.
const FRESH_FOR: SignedDuration = SignedDuration::from_secs(2);

/// A machine's pool as it was just read.
pub struct LivePool {
    pub name: Arc<str>,
    /// The sets and deployments, and the machines if those were read.
    pub fleet: Fleet,
    pub settings: Arc<Settings>,
}

impl Index {
    /// Puts together what was read of a machine's pool.
    pub fn live_pool(&self, machine: &str, fleet: Fleet, policies: &[Policy]) -> Option<LivePool> {
        let name = self.pool_in(&fleet, self.fleet.machine(machine)?);
        let settings = Arc::new(self.pools.merge_from(policies, &name, &*self.provider, &fleet));
        Some(LivePool { name, fleet, settings })
    }
}

#[derive(Default)]
pub struct Live {
    pub reads: Reads,
    pub pool: Option<LivePool>,
    pub last_read: Option<Timestamp>,
}

impl Live {
    /// Forgets what was read, if the last read was too long ago. What could not be read is not tried again.
    pub fn age(&mut self, now: Timestamp) {
        if self.last_read.is_some_and(|at| now.duration_since(at).abs() > FRESH_FOR) {
            *self = Self { reads: self.reads.only_failures(), ..Self::default() };
        }
    }
}
