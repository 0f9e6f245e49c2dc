//! Gardener's objects, as far as the extension reads and writes them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::names::TYPE;
use crate::{
    api::{Meta, Resource, Version},
    base::{truncated, whole_seconds},
    hold::Lifecycle,
    provider::{is_being_restored, shoot_lifecycle},
};

const GROUP: &str = "extensions.gardener.cloud";
pub const EXTENSIONS: Resource = Resource::new(GROUP, "v1alpha1", "Extension", "extensions");
pub const CLUSTERS: Resource = Resource::new(GROUP, "v1alpha1", "Cluster", "clusters");
pub const SHOOTS: Resource = Resource::new("core.gardener.cloud", "v1beta1", "Shoot", "shoots");

pub const FINALIZER: &str = "extensions.gardener.cloud/machine-preserver";
pub const OPERATION: &str = "gardener.cloud/operation";
pub const TIMESTAMP: &str = "gardener.cloud/timestamp";

#[derive(Debug, Default, Deserialize)]
pub struct Extension {
    pub metadata: ExtensionMeta,
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ExtensionMeta {
    #[serde(flatten)]
    pub common: Meta,
    pub generation: i64,
    pub finalizers: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    #[serde(rename = "type")]
    pub kind: String,
    pub class: Option<String>,
    pub provider_config: Value,
}

impl Extension {
    /// Whether it is of our type, and for a shoot rather than a seed or a garden.
    pub fn is_ours(&self) -> bool {
        self.spec.kind == TYPE && self.spec.class.as_deref().is_none_or(|class| matches!(class, "" | "shoot"))
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.common.annotations.get(key)
    }

    pub fn version(&self) -> &Version {
        &self.metadata.common.version
    }

    pub fn has_finalizer(&self) -> bool {
        self.metadata.finalizers.iter().any(|finalizer| finalizer == FINALIZER)
    }
}

/// As a merge patch it removes what is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: Option<i64>,
    pub last_operation: Option<LastOperation>,
    pub last_error: Option<LastError>,
    pub conditions: Vec<Condition>,
    /// The last good `providerConfig`. Gardener carries this field to the next seed.
    pub state: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OperationType {
    Create,
    Reconcile,
    Restore,
    Migrate,
    Delete,
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OperationState {
    Processing,
    Succeeded,
    #[serde(other)]
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LastOperation {
    #[serde(rename = "type")]
    pub kind: OperationType,
    pub state: OperationState,
    pub description: String,
    pub progress: i32,
    /// Until it has succeeded, the time at which it began.
    pub last_update_time: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastError {
    pub description: String,
}

/// A condition of an `Extension`, or a constraint of a Shoot.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Option<Timestamp>,
    pub last_update_time: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub codes: Option<Vec<String>>,
}

/// A condition without its times.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub kind: &'static str,
    pub is_true: bool,
    pub reason: &'static str,
    pub message: String,
    /// Gardener's dashboard shows a constraint only if it has one.
    pub code: Option<&'static str>,
}

impl Finding {
    pub fn good(kind: &'static str, reason: &'static str, message: impl Into<String>) -> Self {
        Self { kind, is_true: true, reason, message: message.into(), code: None }
    }

    pub fn bad(kind: &'static str, reason: &'static str, message: impl AsRef<str>) -> Self {
        Self { kind, is_true: false, reason, message: truncated(message.as_ref(), 2048).into(), code: None }
    }

    /// Puts it among the conditions. If it is there already, its times stay.
    pub fn enter(&self, conditions: &mut Vec<Condition>, now: Timestamp) {
        let (status, now) = (if self.is_true { "True" } else { "False" }, Some(whole_seconds(now)));
        let fresh = Condition {
            kind: self.kind.into(),
            status: status.into(),
            reason: self.reason.into(),
            message: self.message.clone(),
            last_transition_time: now,
            last_update_time: now,
            codes: self.code.map(|code| vec![code.into()]),
        };
        match conditions.iter_mut().find(|stored| stored.kind == self.kind) {
            None => conditions.push(fresh),
            Some(stored) if stored.status != status => *stored = fresh,
            Some(stored)
                if (&stored.reason, &stored.message, &stored.codes)
                    == (&fresh.reason, &fresh.message, &fresh.codes) => {}
            Some(stored) => *stored = Condition { last_transition_time: stored.last_transition_time, ..fresh },
        }
    }
}

/// Where a Shoot is in the garden.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct ShootName {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

/// What a `Cluster` says of its Shoot.
#[derive(Debug)]
pub struct Cluster {
    pub shoot: ShootName,
    pub lifecycle: Lifecycle,
    /// Whether its API server is down, and is not being brought up.
    pub is_asleep: bool,
    pub is_force_deleted: bool,
    /// Whether this seed is the one that it is moving to.
    pub is_arriving: bool,
    /// The names of its worker pools.
    pub pools: Vec<String>,
    /// The Secret with a kubeconfig for the shoot. A rotation of its CA changes the name.
    pub generic_kubeconfig: String,
    /// The Secrets in the Shoot's `spec.resources`: for each entry's name, that of gardenlet's copy in the seed.
    pub secrets: std::collections::BTreeMap<String, String>,
}

impl Cluster {
    /// Whether the shoot is neither being deleted nor on its way between seeds.
    pub fn is_staying(&self) -> bool {
        matches!(self.lifecycle, Lifecycle::Running | Lifecycle::Hibernating)
    }

    pub fn parse(text: &str) -> serde_json::Result<Self> {
        // The cloud profile, which is most of the object, is skipped.
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Raw {
            metadata: Meta,
            spec: RawSpec,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct RawSpec {
            shoot: Value,
        }
        let Raw { metadata, spec: RawSpec { shoot } } = serde_json::from_str(text)?;
        let forced = shoot["metadata"]["annotations"]["confirmation.gardener.cloud/force-deletion"].as_str();
        let generic = metadata.annotations.get("generic-token-kubeconfig.secret.gardener.cloud/name");
        // gardenlet also copies the spec of a Shoot that it is told to ignore.
        let is_acted_on = shoot["metadata"]["generation"] == shoot["status"]["observedGeneration"];
        let is_waking = is_acted_on && shoot["spec"]["hibernation"]["enabled"] != true;
        let workers = shoot["spec"]["provider"]["workers"].as_array().into_iter().flatten();
        let resources = shoot["spec"]["resources"].as_array().into_iter().flatten();
        let secrets = resources.filter(|it| it["resourceRef"]["kind"] == "Secret").filter_map(|it| {
            Some((it["name"].as_str()?.into(), format!("ref-{}", it["resourceRef"]["name"].as_str()?)))
        });
        Ok(Self {
            secrets: secrets.collect(),
            is_arriving: is_being_restored(&shoot),
            pools: workers.filter_map(|worker| Some(worker["name"].as_str()?.into())).collect(),
            shoot: ShootName::deserialize(&shoot["metadata"]).unwrap_or_default(),
            lifecycle: lifecycle_of(&shoot),
            is_asleep: shoot["status"]["hibernated"] == true && !is_waking,
            // The spellings of Go's ParseBool.
            is_force_deleted: matches!(forced, Some("1" | "t" | "T" | "true" | "True" | "TRUE")),
            generic_kubeconfig: generic.unwrap_or("generic-token-kubeconfig").into(),
        })
    }
}

/// As the shoot's controller reads it.
pub fn lifecycle_of(shoot: &Value) -> Lifecycle {
    shoot_lifecycle(&json!({"spec": {"shoot": shoot}}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_controller_sleeps_from_the_end_of_hibernation_until_gardenlet_wakes_the_shoot() {
        for (enabled, hibernated, observed, is_asleep) in
            [(true, false, 2, false), (true, true, 2, true), (false, true, 1, true), (false, true, 2, false)]
        {
            let shoot = json!({
                "metadata": {"generation": 2},
                "spec": {"hibernation": {"enabled": enabled}},
                "status": {"hibernated": hibernated, "observedGeneration": observed},
            });
            let cluster = Cluster::parse(&json!({"spec": {"shoot": shoot}}).to_string()).unwrap();
            assert_eq!(cluster.is_asleep, is_asleep, "{shoot}");
        }
    }

    #[test]
    fn a_condition_changes_its_times_only_with_its_content() {
        let (mut conditions, at) = (Vec::new(), |second| Timestamp::from_second(second).unwrap());
        let mut enter = |finding: Finding, second| {
            finding.enter(&mut conditions, at(second));
            assert_eq!(conditions.len(), 1);
            [conditions[0].last_transition_time, conditions[0].last_update_time].map(|time| time.unwrap().as_second())
        };
        assert_eq!(enter(Finding::bad("A", "Why", "one"), 1), [1, 1]);
        assert_eq!(enter(Finding::bad("A", "Why", "one"), 2), [1, 1]);
        assert_eq!(enter(Finding::bad("A", "Why", "two"), 3), [1, 3]);
        assert_eq!(enter(Finding::good("A", "Why", "two"), 4), [4, 4]);
    }
}
