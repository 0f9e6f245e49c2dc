//! Where a machine is in relation to its set.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::is_default;

/// The set that a machine left.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub set: String,
    /// The name of the deployment that owns the set, if one does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deployment: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Placement {
    /// Where we found it. The pool manager decides when it goes.
    #[default]
    Member,
    /// Out of its set. We delete it when its hold ends.
    Detached {
        from: Origin,
        /// Whether the pool manager would not take it back.
        #[serde(default, skip_serializing_if = "is_default")]
        rejected: bool,
    },
    /// Out of its set, and waiting for the pool manager to see that it is healthy.
    Returning { from: Origin, since: Timestamp },
    /// Handed back, and waiting for the set to count it and to shed any surplus.
    Arriving { from: Origin, since: Timestamp },
}

impl Placement {
    pub fn origin(&self) -> Option<&Origin> {
        match self {
            Self::Member | Self::Arriving { .. } => None,
            Self::Detached { from, .. } | Self::Returning { from, .. } => Some(from),
        }
    }

    /// The set in which the machine has been given a place that it has not settled in yet.
    pub fn destination(&self) -> Option<&Origin> {
        if let Self::Returning { from, .. } | Self::Arriving { from, .. } = self { Some(from) } else { None }
    }

    pub fn is_outside(&self) -> bool {
        self.origin().is_some()
    }
}
