//! The part of a Node that we use. Heartbeats and images are left out, so a routine status update changes nothing.

use std::{cell::LazyCell, collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::Writers;
use crate::{
    api::{Meta, RawCondition, interned},
    base::{Resources, parse_time},
    hold::{Cause, NodeCondition, Preserved, Stored, keys},
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub meta: Meta,
    /// Its record, or its copy of one.
    pub record: Stored,
    /// All of its taints, since a patch must send the whole list.
    pub taints: Box<[Taint]>,
    pub unschedulable: bool,
    /// Its conditions, apart from `Preserved`.
    pub conditions: Box<[NodeCondition]>,
    pub preserved: Option<Box<Preserved>>,
    pub boot_id: Option<String>,
    /// What a budget can count of its capacity, in thousandths.
    pub capacity: Box<[(Arc<str>, u64)]>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: String,
    pub effect: String,
    /// Its other fields, which are written back as they came.
    #[serde(flatten)]
    pub rest: serde_json::Map<String, serde_json::Value>,
}

impl Taint {
    /// The effect of our own taint.
    pub const NO_SCHEDULE: &str = "NoSchedule";

    /// The taint that a mark with this key stands for.
    pub fn marking(key: &str) -> Self {
        if key == keys::OUTGOING {
            // As MCM writes it, or each would correct the other.
            let rest = [("value".to_owned(), "True".into())].into_iter().collect();
            return Self { key: key.into(), effect: "PreferNoSchedule".into(), rest };
        }
        Self { key: key.into(), effect: Self::NO_SCHEDULE.into(), ..Self::default() }
    }
}

#[derive(Deserialize)]
struct Raw {
    metadata: Meta,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    taints: Box<[Taint]>,
    unschedulable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    capacity: BTreeMap<String, String>,
    conditions: Vec<ReportedCondition>,
    node_info: Info,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReportedCondition {
    #[serde(flatten)]
    condition: RawCondition,
    last_heartbeat_time: Option<String>,
}

#[derive(Default, Deserialize)]
struct Info {
    #[serde(rename = "bootID")]
    boot_id: Option<String>,
}

fn dated(conditions: &[ReportedCondition], node: &str) -> Box<[NodeCondition]> {
    let heartbeats: Vec<_> =
        conditions.iter().map(|it| (&*it.condition.kind, it.last_heartbeat_time.as_deref())).collect();
    // Only the age of a fault counts for anything, so a healthy Node is not read a second time.
    let writers = LazyCell::new(|| Writers::of(node));
    let date = |raw: &RawCondition| {
        let mut condition = NodeCondition {
            kind: raw.kind.clone(),
            status: raw.truth(),
            since: parse_time(raw.last_transition_time.as_deref()),
        };
        // It is the control plane that writes `Unknown`.
        if condition.status.is_some() && !condition.is_usual() {
            condition.since =
                condition.since.and_then(|it| it.checked_add(writers.lag_of(&raw.kind, &heartbeats)).ok());
        }
        condition
    };
    conditions.iter().map(|it| date(&it.condition)).collect()
}

impl Node {
    /// Reads a Node. Its conditions are dated by the API server's clock, whatever the node's own says.
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        Self::parse_with_symptoms(text).map(|(node, _)| node)
    }

    /// Also returns the reasons and messages of those conditions that could be the cause of a failure.
    pub fn parse_with_symptoms(text: &str) -> serde_json::Result<(Self, Vec<Cause>)> {
        let Raw { metadata, spec, status } = serde_json::from_str(text)?;
        let (preserved, conditions): (Vec<_>, Vec<_>) =
            status.conditions.into_iter().partition(|it| &*it.condition.kind == keys::CONDITION);
        let counted = status.capacity.into_iter().filter(|(name, _)| Resources::is_counted(name));
        let node = Self {
            record: metadata.record(),
            meta: metadata,
            taints: spec.taints,
            unschedulable: spec.unschedulable,
            conditions: dated(&conditions, text),
            preserved: preserved.into_iter().next().map(|ReportedCondition { condition: raw, .. }| {
                let held = raw.truth() == Some(true);
                Box::new(Preserved {
                    held,
                    reason: raw.reason.unwrap_or_default(),
                    message: raw.message.unwrap_or_default(),
                })
            }),
            boot_id: status.node_info.boot_id.filter(|id| !id.is_empty()),
            capacity: counted
                .filter_map(|(name, amount)| Some((interned(&name), Resources::parse_quantity(&amount)?)))
                .collect(),
        };
        let telling = node.conditions.iter().zip(conditions).filter(|(condition, _)| !condition.is_known_health());
        let symptoms = telling.map(|(condition, ReportedCondition { condition: raw, .. })| {
            Cause::of_condition(condition, &raw.reason.unwrap_or_default(), &raw.message.unwrap_or_default())
        });
        let symptoms = symptoms.collect();
        Ok((node, symptoms))
    }

    /// The name of the program through which the Node in this text was cordoned, such as `kubectl`.
    pub fn cordoned_through(text: &str) -> Option<String> {
        Writers::of(text).of_cordon().map(str::to_owned)
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint.key == key)
    }

    pub fn condition(&self, kind: &str) -> Option<&NodeCondition> {
        self.conditions.iter().find(|condition| &*condition.kind == kind)
    }

    /// Whether the condition of this type is `True`.
    pub fn is(&self, kind: &str) -> bool {
        self.condition(kind).is_some_and(|condition| condition.status == Some(true))
    }
}
