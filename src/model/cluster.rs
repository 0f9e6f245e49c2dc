//! What is happening to the whole cluster, and what its owner wants of its pools.

use std::collections::BTreeMap;

use croner::Cron;
use jiff::{Timestamp, tz::TimeZone};

use crate::hold::Lifecycle;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterState {
    pub lifecycle: Lifecycle,
    /// Whether the platform is bringing the pools in line with the owner's wishes now.
    pub is_being_applied: bool,
    pub pools: BTreeMap<String, PoolSize>,
    /// When the cluster is to hibernate, each schedule with its time zone.
    pub hibernations: Vec<(Cron, TimeZone)>,
}

impl ClusterState {
    pub fn next_hibernation(&self, after: Timestamp) -> Option<Timestamp> {
        let next =
            |(cron, zone): &(Cron, TimeZone)| cron.find_next_occurrence(&after.to_zoned(zone.clone()), false).ok();
        self.hibernations.iter().filter_map(next).map(|time| time.timestamp()).min()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolSize {
    pub minimum: usize,
    pub maximum: usize,
}

impl PoolSize {
    pub fn is_autoscaled(self) -> bool {
        self.minimum < self.maximum
    }
}
