//! What one visit to a machine has read live. It is kept apart from the cache, and goes when the visit ends.

use jiff::{SignedDuration, Timestamp};

use super::cache::Cache;
use crate::{
    hold::{LiveRead, Reads},
    model::Fleet,
};

const FRESH_FOR: SignedDuration = SignedDuration::from_secs(2);

#[derive(Default)]
pub struct Live {
    pub reads: Reads,
    /// The sets, deployments and policies, and the members of the machine's set if those were read.
    pub pool: Option<Cache>,
    pub last_read: Option<Timestamp>,
}

impl Live {
    pub fn members(&self) -> Option<&Fleet> {
        self.pool.as_ref().filter(|_| self.reads.has(LiveRead::Members)).map(Cache::fleet)
    }

    /// Forgets what was read, if the last read was too long ago. What could not be read is not tried again.
    pub fn age(&mut self, now: Timestamp) {
        if self.last_read.is_some_and(|at| now.duration_since(at).abs() > FRESH_FOR) {
            *self = Self { reads: self.reads.only_failures(), ..Self::default() };
        }
    }
}
