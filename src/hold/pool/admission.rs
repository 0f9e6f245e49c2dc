//! Tells a limit that a person has lowered from one that only looks lower. This is part of a stored format.
//!
//! A hold remembers every count that was written for its pool, not only the one in force. A value that it has seen
//! before lowers nothing when it comes into force, so neither does a policy that is deleted, renamed or restored.

use serde::{Deserialize, Serialize};

use super::settings::{COUNTS_KEPT, Rank, Setting, Source};
use crate::base::{Resources, is_default};

/// The limits that a hold has seen, as they were when its pool last fitted them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Admission {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    counts: Vec<Count>,
    #[serde(skip_serializing_if = "is_default")]
    budget: Resources,
    /// Whether other limits may have been written too. Those that are found next then count as seen.
    #[serde(skip_serializing_if = "is_default")]
    is_partial: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Count {
    source: String,
    rank: Rank,
    value: u32,
}

impl Count {
    fn new(source: &Source, value: u32) -> Self {
        Self { source: source.to_string(), rank: source.rank, value }
    }

    fn of(setting: &Setting<u32>) -> Option<Self> {
        Some(Self::new(setting.source.as_ref()?, setting.value))
    }
}

impl Admission {
    /// For a hold of which only the count in force at its start is known, and perhaps the budget.
    pub fn partial(source: Option<&Source>, count: u32, budget: Resources) -> Self {
        Self { counts: source.map(|source| Count::new(source, count)).into_iter().collect(), budget, is_partial: true }
    }

    pub fn is_count_lowered(&self, limit: &Setting<u32>) -> bool {
        let Some(new) = Count::of(limit) else { return false };
        let is_renamed = || self.counts.iter().any(|seen| (seen.rank, seen.value) == (new.rank, new.value));
        match self.counts.iter().find(|seen| seen.source == new.source) {
            Some(seen) => new.value < seen.value,
            None => !self.is_partial && !is_renamed(),
        }
    }

    /// Whether somebody has lowered the budget for this resource to `limit`, or written the first one.
    pub fn is_budget_lowered(&self, resource: &str, limit: u64) -> bool {
        self.budget.0.get(resource).map_or(!self.is_partial, |seen| limit < *seen)
    }

    /// Takes these limits as seen. Those that are no longer written stay, since they may be restored.
    pub fn see(&mut self, counts: &[Setting<u32>], budget: Resources) {
        let mut all: Vec<Count> = counts.iter().filter_map(Count::of).collect();
        self.counts.retain(|seen| all.iter().all(|new| new.source != seen.source));
        all.append(&mut self.counts);
        all.truncate(2 * COUNTS_KEPT);
        let before = std::mem::replace(self, Self { counts: all, budget, is_partial: false });
        self.budget.0.include(&before.budget.0);
    }
}
