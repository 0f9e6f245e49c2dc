//! Which pods a drain evicts, waits for, or spares.

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::{
    rules::{Behavior, DrainRules},
    volumes::Volume,
};
use crate::{
    api::{Meta, RawCondition},
    hold::keys,
    installation::Kind,
    model::Taint,
};

/// Cluster API's label on a pod. It is a person's word about drains, so it counts under every pool manager.
const DRAIN_LABEL: &str = "cluster.x-k8s.io/drain";
const KARPENTER_TAINT: &str = "karpenter.sh/disrupted";
const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

/// What a drain does with a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Treatment {
    /// Leaves it, whatever becomes of it.
    Ignore,
    /// Leaves it, unless somebody else deletes it. It may then be stuck, with its volumes, like an evicted one.
    Skip,
    /// Waits for it to complete, and evicts it only from this time on.
    WaitUntil(Timestamp),
    /// Evicts it once those of a lower order have left.
    Evict { order: i32 },
}

/// The fields of a pod that a drain reads.
pub(super) struct Pod {
    pub meta: Meta,
    pub namespace: String,
    pub volumes: Vec<Volume>,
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
        }
        let Raw { metadata, spec, status } = serde_json::from_str(text).ok()?;
        let volumes = spec.volumes.iter().filter_map(Volume::read).collect();
        Some(Self {
            volumes,
            meta: Meta::of(text).ok()?,
            namespace: metadata.namespace,
            tolerations: spec.tolerations,
            status,
        })
    }

    pub fn is_ready(&self) -> bool {
        self.status.conditions.iter().any(|condition| &*condition.kind == "Ready" && condition.truth() == Some(true))
    }

    /// Its treatment on a node of this pool manager that failed at this time.
    pub fn treatment(&self, manager: Kind, rules: &DrainRules, failure: Timestamp) -> Treatment {
        // This is read from the pod, so that a new leader spares the same pods as the one that saw them arrive.
        let came_later = self.meta.created.is_some_and(|created| created > failure);
        let has_owner = !self.meta.owners.is_empty();
        let is_for_debugging = !has_owner && (came_later || self.is_node_shell());
        if is_for_debugging || self.belongs_to_node() || self.has_finished() {
            return Treatment::Ignore;
        }

        let label = self.meta.labels.get(DRAIN_LABEL).and_then(Behavior::of_label);
        let (behavior, on_karpenter) = (label.unwrap_or_else(|| rules.behavior_for(self)), manager == Kind::Karpenter);
        let would_come_back = came_later && self.tolerates(keys::TAINT);
        if behavior == Behavior::Skip || would_come_back || (on_karpenter && self.tolerates(KARPENTER_TAINT)) {
            return Treatment::Skip;
        }
        let Behavior::Drain { order } = behavior else { return Treatment::WaitUntil(Timestamp::MAX) };
        self.protected_until().filter(|_| on_karpenter).map_or(Treatment::Evict { order }, Treatment::WaitUntil)
    }

    fn belongs_to_node(&self) -> bool {
        self.meta.controller("DaemonSet").is_some() || self.meta.annotations.has("kubernetes.io/config.mirror")
    }

    fn has_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    /// Older releases of `kubectl debug` set no label. Other tools' shells share no name, but to run on a sick node they
    /// must tolerate whatever would evict them.
    fn is_node_shell(&self) -> bool {
        self.meta.labels.get("app.kubernetes.io/managed-by") == Some("kubectl-debug")
            || self.meta.name.starts_with("node-debugger-")
            || self.tolerations.iter().any(|toleration| toleration.key.is_empty() && toleration.covers("NoExecute"))
    }

    /// Whether it tolerates a `NoSchedule` taint that has this key and no value.
    fn tolerates(&self, key: &str) -> bool {
        // The API server lets only the operator `Exists` go without a key, and only `Equal` have a value.
        self.tolerations.iter().any(|toleration| {
            let fits_key = toleration.key.is_empty() || toleration.key == key;
            fits_key && toleration.value.is_empty() && toleration.covers(Taint::NO_SCHEDULE)
        })
    }

    /// The end of Karpenter's protection, which is `true` or a length from the pod's start.
    fn protected_until(&self) -> Option<Timestamp> {
        let value = self.meta.annotations.get(DO_NOT_DISRUPT)?;
        if value == "true" {
            return Some(Timestamp::MAX);
        }
        let length = value.parse().ok().filter(SignedDuration::is_positive)?;
        Some(self.status.start_time.and_then(|start| start.checked_add(length).ok()).unwrap_or(Timestamp::MAX))
    }
}

impl Toleration {
    fn covers(&self, effect: &str) -> bool {
        self.effect.is_empty() || self.effect == effect
    }
}
