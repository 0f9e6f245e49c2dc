//! Why a machine has failed: a condition of its Node, or else its pool manager's word.
//!
//! It is noted once for each failure, and kept in the record. A node's own message may change with every heartbeat, or
//! be replaced by "Kubelet stopped posting node status" when the node dies altogether.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    base::{is_default, printable, truncated},
    hold::NodeCondition,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Cause {
    /// The type of the Node's condition. Without one, this is the pool manager's word.
    #[serde(skip_serializing_if = "is_default")]
    pub condition: Option<String>,
    /// That condition's `True`, `False` or `Unknown`.
    #[serde(skip_serializing_if = "is_default")]
    pub status: String,
    #[serde(skip_serializing_if = "is_default")]
    pub reason: String,
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
}

impl Cause {
    const MAX_NAME: usize = 128;
    const MAX_MESSAGE: usize = 512;

    pub fn of_manager(reason: &str, message: &str) -> Self {
        Self {
            reason: truncated(reason.trim(), Self::MAX_NAME).into(),
            message: truncated(message.trim(), Self::MAX_MESSAGE).into(),
            ..Self::default()
        }
    }

    pub fn of_condition(condition: &NodeCondition, reason: &str, message: &str) -> Self {
        let status = condition.status.map_or("Unknown", |status| if status { "True" } else { "False" });
        let condition = Some(truncated(&condition.kind, Self::MAX_NAME).into());
        Self { condition, status: status.into(), ..Self::of_manager(reason, message) }
    }

    /// In a few words, without the message: `GpuXid=True (Xid79)`, or `pool manager (Failed)`.
    pub fn brief(&self) -> String {
        let who = self.condition.as_ref().map_or("pool manager".into(), |kind| format!("{kind}={}", self.status));
        printable(&if self.reason.is_empty() { who } else { format!("{who} ({})", self.reason) })
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.brief())?;
        if self.message.is_empty() { Ok(()) } else { write!(f, ": \"{}\"", printable(&self.message)) }
    }
}
