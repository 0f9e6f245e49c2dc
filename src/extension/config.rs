//! Reads a Shoot's `providerConfig`. The policies' own fields are left for the API server to check, against the CRD.

use serde_json::{Map, Value, json};

use super::{evidence::EvidenceConfig, gardener::Cluster};
use crate::{
    base::{Length, printable, truncated},
    case::{USUAL_LIMIT, USUAL_RETENTION},
};

const API_VERSION: &str = "machine-preserver.io/v1alpha1";
const KIND: &str = "PreservationConfig";
/// Every shoot owner writes into the same seed.
const MOST_POLICIES: usize = 64;
/// The `Extension` has it twice, in its spec and in its status.
const MOST_BYTES: usize = 128 << 10;
/// Only the `Extension`'s status has this field.
const CASE_FLAGS: &str = "caseFlags";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    pub policies: Vec<NamedSpec>,
    /// As the flag `--keep-logs`.
    pub keep_logs: bool,
    pub evidence: EvidenceConfig,
    /// The flags by which the shoot's own release of the chart kept case files longer than we would.
    pub case_flags: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self { policies: Vec::new(), keep_logs: true, evidence: EvidenceConfig::default(), case_flags: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedSpec {
    pub name: String,
    pub spec: Map<String, Value>,
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(truncated(text, 64)))
}

impl Config {
    /// Reads what an owner has written. The error names the field.
    pub fn parse(written: &Value) -> Result<Self, String> {
        let bytes = written.to_string().len();
        if bytes > MOST_BYTES {
            return Err(format!(
                "providerConfig has {} KiB, and may have at most {}",
                bytes.div_ceil(1024),
                MOST_BYTES >> 10
            ));
        }
        Self::read_fields(written)
    }

    /// The last good one, from the `Extension`'s status.
    pub fn stored(state: &Value) -> Self {
        let mut state = state.clone();
        let flags = state.as_object_mut().and_then(|fields| fields.remove(CASE_FLAGS)).unwrap_or_default();
        Self {
            case_flags: serde_json::from_value(flags).unwrap_or_default(),
            ..Self::read_fields(&state).unwrap_or_default()
        }
    }

    /// Takes over how long and how many case files the chart's controller keeps, where that is more than by default.
    pub fn inherit_from(&mut self, deployment: &Value) {
        let Some(arguments) = deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array() else {
            return;
        };
        let keeps_more = |flag: &&str| match flag.split_once('=') {
            Some(("--case-retention", length)) => length.parse().is_ok_and(|length: Length| length > USUAL_RETENTION),
            Some(("--case-limit", count)) => count.parse().is_ok_and(|count: u16| count > USUAL_LIMIT),
            _ => false,
        };
        self.case_flags = arguments.iter().filter_map(Value::as_str).filter(keeps_more).map(Into::into).collect();
    }

    /// What names something that the Shoot does not have, and so has no effect.
    pub fn unknown_names(&self, cluster: &Cluster) -> Vec<String> {
        let mut all = Vec::new();
        for (index, policy) in self.policies.iter().enumerate().filter(|_| !cluster.pools.is_empty()) {
            let named =
                policy.spec.get("pools").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
            all.extend(named.filter(|pool| cluster.pools.iter().all(|known| known != pool)).map(|pool| {
                let why = format!(
                    "the Shoot has no worker pool {}. Its pools are {}",
                    quoted(pool),
                    cluster.pools.join(", ")
                );
                format!("providerConfig.policies[{index}], {}: {why}", quoted(&policy.name))
            }));
        }
        let keys = &self.evidence.credentials_resource_name;
        if !keys.is_empty() && !cluster.secrets.contains_key(keys) {
            all.push(format!(
                "providerConfig.evidence.credentialsResourceName: spec.resources has no Secret {}",
                quoted(keys)
            ));
        }
        all
    }

    fn read_fields(written: &Value) -> Result<Self, String> {
        for (key, value) in written.as_object().into_iter().flatten() {
            let expected = match key.as_str() {
                "apiVersion" => API_VERSION,
                "kind" => KIND,
                "policies" | "keepLogs" | "evidence" => continue,
                _ => return Err(format!("providerConfig has no field {}: settings go under policies", quoted(key))),
            };
            if value != expected {
                return Err(format!("providerConfig.{key} must be {expected}"));
            }
        }
        let keep_logs = match written["keepLogs"] {
            Value::Null => true,
            Value::Bool(keep_logs) => keep_logs,
            _ => return Err("providerConfig.keepLogs must be true or false, without quotes".into()),
        };
        let listed = match &written["policies"] {
            Value::Null => &[][..],
            Value::Array(listed) if listed.len() <= MOST_POLICIES => listed,
            _ => return Err(format!("providerConfig.policies must be a list of at most {MOST_POLICIES} policies")),
        };
        let mut policies = Vec::<NamedSpec>::new();
        for (index, policy) in listed.iter().enumerate() {
            let mut spec = policy.as_object().cloned().unwrap_or_default();
            // A key with nothing after it is left out, as it is in any Kubernetes object.
            spec.retain(|_, value| !value.is_null());
            let name = match spec.remove("name") {
                Some(Value::String(name)) if !name.is_empty() => name,
                _ => return Err(format!("providerConfig.policies[{index}].name is missing, or is not text")),
            };
            if policies.iter().any(|earlier| earlier.name == name) {
                return Err(format!("providerConfig.policies[{index}].name: {} stands twice", quoted(&name)));
            }
            policies.push(NamedSpec { name, spec });
        }
        Ok(Self { policies, keep_logs, evidence: EvidenceConfig::parse(&written["evidence"])?, case_flags: Vec::new() })
    }

    /// What [`Self::stored`] reads.
    pub fn to_json(&self) -> Value {
        let written = |NamedSpec { name, spec }: &NamedSpec| {
            spec.clone().into_iter().chain([("name".into(), name.as_str().into())]).collect::<Value>()
        };
        let policies: Value = self.policies.iter().map(written).collect();
        let mut state = json!({"apiVersion": API_VERSION, "kind": KIND, "keepLogs": self.keep_logs, "evidence": self.evidence, "policies": policies});
        state[CASE_FLAGS] = json!(self.case_flags);
        state
    }
}

/// Says of the policy at `index` what is wrong with it. The API server calls its fields `spec`, and the Shoot does not.
pub fn problem(index: usize, policy: &NamedSpec, why: &str) -> String {
    let why = why.replace("spec.", "").replace("metadata.name", "name");
    format!("providerConfig.policies[{index}], {}: {why}", quoted(&policy.name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_config_is_read_back_as_it_was_stored() {
        let written = json!({"keepLogs": false, "evidence": {"store": "s3://logs", "credentialsResourceName": "keys", "steps": null}, "policies": [{"name": "gpu", "pools": ["a"], "timeout": "48h", "drain": null}]});
        let config = Config::parse(&written).unwrap();
        assert_eq!(Value::from(config.policies[0].spec.clone()), json!({"pools": ["a"], "timeout": "48h"}));
        assert_eq!(Config::stored(&config.to_json()), config);
        for empty in [json!(null), json!({}), json!({"kind": KIND, "policies": null})] {
            assert_eq!(Config::parse(&empty), Ok(Config::default()));
        }
    }

    #[test]
    fn each_mistake_names_its_field() {
        for (written, field) in [
            (json!({"timeout": "48h"}), "no field \"timeout\""),
            (json!({"kind": "PreservationPolicy"}), "providerConfig.kind must be PreservationConfig"),
            (json!({"keepLogs": "yes"}), "providerConfig.keepLogs"),
            (json!({"evidence": "s3://logs"}), "providerConfig.evidence must have fields"),
            (json!({"evidence": {"bucket": "logs"}}), "unknown field `bucket`"),
            (json!({"evidence": {"store": "s3://logs"}}), "both store and credentialsResourceName"),
            (json!({"evidence": {"store": "logs", "credentialsResourceName": "a"}}), "evidence.store: expected s3://"),
            (json!({"evidence": {"steps": ["AWS disk"]}}), "evidence.steps: expected the name of a PodTemplate"),
            (json!({"apiVersion": "v1"}), "providerConfig.apiVersion"),
            (json!({"policies": {"name": "a"}}), "providerConfig.policies must be a list"),
            (json!({"policies": vec![json!({"name": "a"}); 65]}), "at most 64"),
            (json!({"policies": [{"name": "a"}, "b"]}), "policies[1].name"),
            (json!({"policies": [{"name": 1}]}), "policies[0].name"),
            (json!({"policies": [{"name": "a"}, {"name": "a"}]}), "policies[1].name: \"a\" stands twice"),
        ] {
            let error = Config::parse(&written).unwrap_err();
            assert!(error.contains(field), "{error}");
        }
    }
}
