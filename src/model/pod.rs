//! The part of a pod that a drain uses.

use jiff::Timestamp;
use serde::Deserialize;

use super::{Taint, volume::Volume};
use crate::{
    api::{Meta, RawCondition},
    hold::keys,
};

/// Cluster API's label on a pod. It is a person's word about drains, so it counts under every pool manager.
const DRAIN_LABEL: &str = "cluster.x-k8s.io/drain";

/// What a drain does with a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// Leaves it, whatever becomes of it.
    Ignore,
    /// Leaves it, unless somebody else deletes it. It may then be stuck, with its volumes, like an evicted one.
    Skip,
    /// Waits for it to complete, and evicts it only from this time on.
    WaitUntil(Timestamp),
    /// Evicts it once the pods of earlier turns have left.
    Evict { turn: i32 },
}

impl Treatment {
    pub const USUAL: Self = Self::Evict { turn: 0 };

    /// Reads the value of [`DRAIN_LABEL`] as Cluster API does: in any case, and with or without the hyphen.
    pub fn sparing(value: &str) -> Option<Self> {
        match value.replace('-', "").to_ascii_lowercase().as_str() {
            "skip" => Some(Self::Skip),
            "waitcompleted" => Some(Self::WaitUntil(Timestamp::MAX)),
            _ => None,
        }
    }
}

/// How a pool manager's own drain would treat a pod.
pub type DrainRules = Box<dyn Fn(&Pod) -> Treatment + Send + Sync>;

pub struct Pod {
    pub meta: Meta,
    pub namespace: String,
    pub volumes: Vec<Volume>,
    pub priority_class: String,
    tolerations: Vec<Toleration>,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Toleration {
    key: String,
    value: String,
    effect: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    start_time: Option<Timestamp>,
    conditions: Vec<RawCondition>,
}

impl Pod {
    pub fn read(text: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Raw {
            metadata: Place,
            spec: Spec,
            #[serde(default)]
            status: Status,
        }
        #[derive(Deserialize)]
        struct Place {
            namespace: String,
        }
        #[derive(Deserialize)]
        struct Spec {
            #[serde(default)]
            tolerations: Vec<Toleration>,
            #[serde(default)]
            volumes: Vec<serde_json::Value>,
            #[serde(default, rename = "priorityClassName")]
            priority_class: String,
        }
        let Raw { metadata, spec, status } = serde_json::from_str(text).ok()?;
        let volumes = spec.volumes.iter().filter_map(Volume::read).collect();
        let meta = Meta::of(text).ok()?;
        let Spec { tolerations, priority_class, .. } = spec;
        Some(Self { volumes, priority_class, meta, namespace: metadata.namespace, tolerations, status })
    }

    pub fn is_ready(&self) -> bool {
        self.status.conditions.iter().any(|condition| &*condition.kind == "Ready" && condition.truth() == Some(true))
    }

    /// Its treatment in a drain that began at `since`.
    pub fn treatment(&self, rules: &DrainRules, since: Timestamp) -> Treatment {
        // This is read from the pod, so that a new leader spares the same pods as the one that saw them arrive.
        let came_later = self.meta.created.is_some_and(|created| created > since);
        let has_owner = !self.meta.owners.is_empty();
        let is_for_debugging = !has_owner && (came_later || self.is_node_shell());
        if is_for_debugging || self.belongs_to_node() || self.has_finished() {
            return Treatment::Ignore;
        }

        // Evicted, it would come straight back.
        if came_later && self.tolerates(keys::TAINT) {
            return Treatment::Skip;
        }
        self.meta.labels.get(DRAIN_LABEL).and_then(Treatment::sparing).unwrap_or_else(|| rules(self))
    }

    pub fn start_time(&self) -> Option<Timestamp> {
        self.status.start_time
    }

    fn belongs_to_node(&self) -> bool {
        self.meta.controller("DaemonSet").is_some() || self.meta.annotations.has("kubernetes.io/config.mirror")
    }

    fn has_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    /// Older versions of `kubectl debug` set no label. Other tools' shells share no name, but to run on a sick node
    /// they must tolerate every taint.
    fn is_node_shell(&self) -> bool {
        self.meta.labels.get("app.kubernetes.io/managed-by") == Some("kubectl-debug")
            || self.meta.name.starts_with("node-debugger-")
            || self.tolerations.iter().any(|toleration| toleration.key.is_empty() && toleration.covers("NoExecute"))
    }

    /// Whether it tolerates a `NoSchedule` taint that has this key and no value.
    pub fn tolerates(&self, key: &str) -> bool {
        // The API server lets only the operator `Exists` go without a key, and only `Equal` have a value.
        self.tolerations.iter().any(|toleration| {
            let fits_key = toleration.key.is_empty() || toleration.key == key;
            fits_key && toleration.value.is_empty() && toleration.covers(Taint::NO_SCHEDULE)
        })
    }
}

impl Toleration {
    fn covers(&self, effect: &str) -> bool {
        self.effect.is_empty() || self.effect == effect
    }
}

#[cfg(test)]
mod tests;
