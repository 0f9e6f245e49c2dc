//! The ways to drain a node.

use serde::{Deserialize, Serialize};

/// How a failed held node is drained, from the gentlest way to the hardest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "lowercase")]
pub enum DrainMode {
    Never,
    /// Evict its pods, as their disruption budgets allow.
    Evict,
    /// Evict, and delete a pod that is stuck, if none of its volumes could then have two writers.
    #[default]
    Auto,
    /// Evict, and delete all that is left once the node has been not ready, or its disk read-only, for five minutes.
    Force,
}

impl DrainMode {
    /// Matches what [`DrainMode::parse`] reads.
    pub const PATTERN: &str = r"(?i)^\s*(never|evict|auto|force)\s*$";

    pub fn parse(text: &str) -> Option<Self> {
        [Self::Never, Self::Evict, Self::Auto, Self::Force]
            .into_iter()
            .find(|mode| text.trim().eq_ignore_ascii_case(mode.name()))
    }

    pub fn name(self) -> &'static str {
        self.into()
    }
}
