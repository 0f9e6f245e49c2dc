//! What gardenlet and Gardener's resource manager write and wait for, for tests that play them.

use anyhow::{Result, ensure};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::{Crds, Kind, Object};

/// The type and the name of our `Extension`.
pub const TYPE: &str = "machine-preserver";
/// The name of what the extension writes for a shoot.
pub const CONTROLLER: &str = "machine-preserver-gardener";
pub const OPERATION: &str = "gardener.cloud/operation";
const TIMESTAMP: &str = "gardener.cloud/timestamp";

/// The CRDs of these kinds, as documents of YAML.
pub fn crds(kinds: &[Kind]) -> Result<String> {
    let mut documents = Vec::new();
    for mut crd in Crds::Gardener.definitions_of(kinds)? {
        (crd["apiVersion"], crd["kind"]) = (Kind::CRD.api_version.into(), Kind::CRD.name.into());
        if crd.name().ends_with(".k8s.io") {
            crd["metadata"]["annotations"]["api-approved.kubernetes.io"] = "unapproved, for tests".into();
        }
        // kubectl takes text that begins with a brace for a stream of JSON.
        documents.push(format!("---\n{crd}\n"));
    }
    Ok(documents.concat())
}

/// A Shoot that gardenlet is reconciling, by the name of its namespace on the seed.
pub fn shoot(name: &str) -> Value {
    json!({
        "apiVersion": Kind::SHOOT.api_version,
        "kind": Kind::SHOOT.name,
        "metadata": {"name": name, "namespace": "default", "generation": 1},
        "spec": {"seedName": "here"},
        "status": {"seedName": "here", "observedGeneration": 1, "lastOperation": {"type": "Reconcile", "state": "Processing"}},
    })
}

pub fn cluster(shoot: &Value) -> Value {
    let annotations = json!({"generic-token-kubeconfig.secret.gardener.cloud/name": "generic-1234"});
    json!({"metadata": {"name": shoot.name(), "annotations": annotations}, "spec": {"cloudProfile": {}, "shoot": shoot}})
}

/// A `providerConfig`.
pub fn config(policies: &Value) -> Value {
    json!({"apiVersion": "machine-preserver.io/v1alpha1", "kind": "PreservationConfig", "policies": policies})
}

/// The `Extension` with which gardenlet asks for an operation.
pub fn extension(operation: &str, config: &Value) -> Value {
    json!({
        "apiVersion": Kind::EXTENSION.api_version,
        "kind": Kind::EXTENSION.name,
        "metadata": {"name": TYPE, "annotations": {OPERATION: operation, TIMESTAMP: Timestamp::now()}},
        "spec": {"type": TYPE, "providerConfig": config},
    })
}

/// Whether gardenlet's wait for a reconcile or a restore is over.
pub fn is_accepted(extension: &Value) -> bool {
    let asked_at: Option<Timestamp> = extension.annotation(TIMESTAMP).and_then(|time| time.parse().ok());
    let answered_at = extension.time("/status/lastOperation/lastUpdateTime");
    extension.annotation(OPERATION).is_none()
        && extension["status"]["lastError"].is_null()
        && extension["status"]["observedGeneration"] == extension["metadata"]["generation"]
        && extension.text("/status/lastOperation/state") == "Succeeded"
        && answered_at.map(Timestamp::as_second) >= asked_at.map(Timestamp::as_second)
}

/// The YAML in a ManagedResource's Secret.
pub fn managed_objects(secret: &Value) -> Result<String> {
    let data: ByteString = serde_json::from_value(secret["data"]["objects.yaml"].clone())?;
    ensure!(!data.0.starts_with(b"{"), "the resource manager would read this as a stream of JSON, and not as YAML");
    Ok(String::from_utf8(data.0)?)
}

/// The status of a ManagedResource that has been applied.
pub fn applied() -> Value {
    let now = crate::object::now();
    let condition = |kind| json!({"type": kind, "status": "True", "reason": "Done", "message": "", "lastTransitionTime": now, "lastUpdateTime": now});
    json!({"status": {"conditions": (["ResourcesApplied", "ResourcesHealthy"].map(condition))}})
}
