//! Why a machine has failed: a condition of its Node, or else its pool manager's word.
//!
//! It is noted once for each failure, and kept in the record. A node's own message may change with every heartbeat, or
//! be replaced by "Kubelet stopped posting node status" when the node dies altogether.

use std::{fmt, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Facts, NodeCondition, printable, record::is_default, truncated};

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

/// What is said of a machine, any of which may turn out to be the cause of a failure.
#[derive(Clone, Debug, Default)]
pub struct Symptoms {
    pub conditions: Option<Arc<[Cause]>>,
    pub manager: Option<Arc<Cause>>,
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

    /// The cause of a failure that is seen now.
    pub(super) fn of(facts: &Facts, symptoms: &Symptoms, now: Timestamp) -> Self {
        let Some(condition) = condition_at_fault(facts, now) else {
            return symptoms.manager.as_deref().cloned().unwrap_or_else(|| Self::of_manager("GivenUp", ""));
        };
        let bare = Self::of_condition(condition, "", "");
        let mut reported = symptoms.conditions.iter().flat_map(|all| all.iter());
        reported.find(|it| it.condition == bare.condition).cloned().unwrap_or(bare)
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

/// The condition that says most about a failure. Of several that say as much, the one that came first.
fn condition_at_fault<'a>(facts: &'a Facts, now: Timestamp) -> Option<&'a NodeCondition> {
    let node = facts.node.as_ref()?;
    let ready_since = node.condition("Ready").filter(|ready| ready.status == Some(true)).and_then(|ready| ready.since);
    let fails_at = |condition: &NodeCondition| {
        let rules = facts.settings.failure_conditions.value.iter().filter(|rule| !rule.matches_healthy_nodes());
        let matching = rules.filter(|rule| *rule.kind == *condition.kind && rule.status == condition.status);
        matching.map(|rule| rule.lasting.after(condition.since.unwrap_or(Timestamp::UNIX_EPOCH))).min()
    };
    let rank = |condition: &NodeCondition| {
        let is_past_its_time = fails_at(condition).is_some_and(|time| time <= now);
        // A silent kubelet turns all of its conditions unknown, and this one says why.
        let is_not_ready = &*condition.kind == "Ready" && !condition.is_usual();
        let is_named_by_policy = fails_at(condition).is_some();
        // An unknown condition that the node had already when it became ready says what it is, not how it fares.
        let has_turned_bad = !condition.is_usual() && condition.since >= ready_since;
        [is_past_its_time, is_not_ready, is_named_by_policy, condition.is_known_fault(), has_turned_bad]
            .iter()
            .position(|applies| *applies)
    };
    let ranked = node.conditions.iter().filter_map(|condition| Some(((rank(condition)?, condition.since), condition)));
    ranked.min_by_key(|(place, _)| *place).map(|(_, condition)| condition)
}
