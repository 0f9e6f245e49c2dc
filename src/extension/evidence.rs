//! Reads `providerConfig.evidence`: a shoot owner's bucket and steps.
//!
//! The controller runs in the seed, and must call no address that an owner chose. So it gets only those variables of
//! the owner's Secret with which signing calls nobody. The upload comes from the shoot's own node.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    base::{printable, truncated},
    capture::{Location, step_name},
};

const MOST_STEPS: usize = 16;

/// Every field is written to the `Extension`'s status, since a merge patch would leave an omitted one as it was.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct EvidenceConfig {
    store: String,
    /// The entry of the Shoot's `spec.resources` that names the Secret with the store's keys.
    pub credentials_resource_name: String,
    volumes: bool,
    /// Pod templates in the shoot's `kube-system`.
    pub steps: Vec<String>,
}

impl EvidenceConfig {
    /// The error names the field.
    pub fn parse(written: &Value) -> Result<Self, String> {
        let mut written = if written.is_null() { json!({}) } else { written.clone() };
        let fields =
            written.as_object_mut().ok_or("providerConfig.evidence must have fields, such as store or steps")?;
        // A key with nothing after it is left out, as it is in any Kubernetes object.
        fields.retain(|_, value| !value.is_null());
        let unreadable = |error: serde_json::Error| printable(truncated(&error.to_string(), 200));
        let mut config =
            Self::deserialize(written).map_err(|error| format!("providerConfig.evidence: {}", unreadable(error)))?;
        if let (false, Err(error)) = (config.store.is_empty(), config.store.parse::<Location>()) {
            return Err(format!("providerConfig.evidence.store: {}", printable(truncated(&error.to_string(), 200))));
        }
        if config.store.is_empty() != config.credentials_resource_name.is_empty()
            || (config.volumes && config.store.is_empty())
        {
            return Err("providerConfig.evidence needs both store and credentialsResourceName for a bucket".into());
        }
        if config.steps.len() > MOST_STEPS {
            return Err(format!("providerConfig.evidence.steps can have at most {MOST_STEPS} names"));
        }
        let steps =
            config.steps.iter().map(|step| step_name(step)).collect::<Result<std::collections::BTreeSet<_>, _>>();
        config.steps = steps.map_err(|why| format!("providerConfig.evidence.steps: {why}"))?.into_iter().collect();
        Ok(config)
    }

    fn location(&self) -> Option<Location> {
        self.store.parse().ok()
    }

    /// The flags of `run`.
    pub fn flags(&self) -> Vec<String> {
        // The kubelet would put variables in place of `$(NAME)`.
        let store = self.location().map(|location| format!("--evidence-store={location}").replace('$', "$$"));
        let steps = self.steps.iter().map(|step| format!("--step={step}"));
        store.into_iter().chain(self.volumes.then(|| "--evidence-volumes".into())).chain(steps).collect()
    }

    /// The controller's variables, from this Secret in the seed. It starts without them too, and says what is missing.
    pub fn environment(&self, secret: &str) -> Vec<Value> {
        let variable = |name| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": name, "optional": true}}});
        self.location().iter().flat_map(Location::key_variables).map(variable).collect()
    }
}
