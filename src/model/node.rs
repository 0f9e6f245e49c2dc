//! The part of a Node that we use. Heartbeats and images are left out, so a routine status update changes nothing.

use std::{cell::LazyCell, collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Writers, cordon::CordonAuthor};
use crate::{
    api::{Meta, RawCondition, interned},
    base::{Length, Resources, parse_time, whole_seconds},
    hold::{Cause, NodeCondition, Preserved, Stored, keys},
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub meta: Meta,
    pub record: Stored,
    /// All of its taints, since a patch must send the whole list.
    pub taints: Box<[Taint]>,
    pub unschedulable: bool,
    pub cordon_author: CordonAuthor,
    /// Its conditions, apart from `Preserved`.
    pub conditions: Box<[NodeCondition]>,
    pub symptoms: Arc<[Cause]>,
    pub preserved: Option<Box<Preserved>>,
    pub boot_id: Option<String>,
    pub capacity: Capacity,
    /// The capacity that it had when it was last seen healthy, if it is not ready now or reports less.
    pub healthy_capacity: Option<Capacity>,
}

/// The resources that a budget can count, in thousandths and in order of name.
pub type Capacity = Arc<[(Arc<str>, u64)]>;

/// The larger amount of each resource.
pub fn larger(one: &Capacity, other: &Capacity) -> Capacity {
    let mut all = [&**one, other].concat();
    all.sort_by(|one, other| one.0.cmp(&other.0).then(other.1.cmp(&one.1)));
    all.dedup_by(|later, first| later.0 == first.0);
    all.into()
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
    pub const NO_SCHEDULE: &str = "NoSchedule";

    pub fn no_schedule(key: &str) -> Self {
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
    // Only a fault's age matters, so the writers of a healthy Node are never parsed.
    let writers = LazyCell::new(|| Writers::of(node));
    let date = |raw: &RawCondition| {
        let mut condition = NodeCondition {
            kind: raw.kind.clone(),
            status: raw.truth(),
            since: parse_time(raw.last_transition_time.as_deref()).filter(|time| *time > Timestamp::UNIX_EPOCH),
        };
        // `Unknown` is written by the control plane, whose clock needs no correction.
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
        let Raw { metadata, spec, status } = serde_json::from_str(text)?;
        let (preserved, conditions): (Vec<_>, Vec<_>) =
            status.conditions.into_iter().partition(|it| &*it.condition.kind == keys::CONDITION);
        let counted = status.capacity.into_iter().filter(|(name, _)| Resources::is_counted(name));
        let cordon_author =
            spec.unschedulable.then(|| CordonAuthor::of(&metadata.annotations, Writers::of(text).of_cordon()));
        let mut node = Self {
            cordon_author: cordon_author.unwrap_or_default(),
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
            ..Self::default()
        };
        let telling = node.conditions.iter().zip(conditions).filter(|(condition, _)| !condition.is_known_health());
        let symptoms = telling.map(|(condition, ReportedCondition { condition: raw, .. })| {
            Cause::of_condition(condition, &raw.reason.unwrap_or_default(), &raw.message.unwrap_or_default())
        });
        node.symptoms = symptoms.collect();
        Ok(node)
    }

    /// Takes over what only an earlier version of the same Node can tell.
    pub fn continue_from(&mut self, old: &Self) {
        // Keep a fault's first time. Otherwise a node that flaps between `False` and `Unknown` would never count as
        // failed, and nor would one whose reporter dates a condition anew with each write.
        for new in self.conditions.iter_mut().filter(|it| !it.is_usual() || it.since.is_none()) {
            let goes_on = |old: &&NodeCondition| {
                old.status == new.status || (&*new.kind == "Ready" && !old.is_usual() && !new.is_usual())
            };
            new.since =
                new.since.into_iter().chain(old.condition(&new.kind).filter(goes_on).and_then(|it| it.since)).min();
        }
        self.healthy_capacity = match old.known_capacity() {
            Some(before) if self.is("Ready") => Some(larger(before, &self.capacity)).filter(|it| *it != self.capacity),
            before => before.cloned(),
        };
    }

    /// A condition without a time counts from when we first see it, and so does a fault that is dated in the future.
    pub fn date_conditions(&mut self, now: Timestamp) {
        for condition in self.conditions.iter_mut().filter(|it| !it.is_known_health()) {
            if condition.since.is_none_or(|since| since > Length::minutes(1).after(now) && !condition.is_usual()) {
                condition.since = Some(whole_seconds(now));
            }
        }
    }

    /// Its capacity when healthy, if that has ever been seen.
    pub fn known_capacity(&self) -> Option<&Capacity> {
        self.healthy_capacity.as_ref().or(self.is("Ready").then_some(&self.capacity))
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint.key == key)
    }

    pub fn condition(&self, kind: &str) -> Option<&NodeCondition> {
        self.conditions.iter().find(|condition| &*condition.kind == kind)
    }

    /// Whether its kubelet has stopped reporting.
    pub fn is_silent(&self) -> bool {
        self.condition("Ready").is_some_and(|ready| ready.status.is_none())
    }

    /// Whether the condition of this type is `True`.
    pub fn is(&self, kind: &str) -> bool {
        self.condition(kind).is_some_and(|condition| condition.status == Some(true))
    }
}
