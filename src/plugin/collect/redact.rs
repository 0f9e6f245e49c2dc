//! Takes out of an object what may be secret, before it goes to a ticket.

use serde_json::Value;

const REDACTED: &str = "(redacted)";
/// Holds a whole earlier version of its object.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// A Node, a Machine or an Event.
pub fn object(mut object: Value) -> Value {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
        metadata.get_mut("annotations").and_then(|all| all.get_mut(LAST_APPLIED)).into_iter().for_each(blank);
    }
    object
}

/// Any annotation of a pod may be some tool's copy of its spec, and a command line holds passwords as often as the
/// environment does. The names stay, as do references to Secrets.
pub fn pod(pod: Value) -> Value {
    let mut pod = object(pod);
    pod.pointer_mut("/metadata/annotations").into_iter().for_each(blank);
    pod.get_mut("spec").into_iter().for_each(spec);
    pod
}

fn spec(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(spec),
        Value::Object(fields) => {
            for (key, value) in fields {
                match (key.as_str(), value) {
                    ("env" | "httpHeaders", Value::Array(pairs)) => {
                        pairs.iter_mut().filter_map(|pair| pair.get_mut("value")).for_each(blank);
                    }
                    ("command", Value::Array(words)) => words.iter_mut().skip(1).for_each(blank),
                    ("args" | "volumeAttributes" | "options", value) => blank(value),
                    (_, value) => spec(value),
                }
            }
        }
        _ => {}
    }
}

/// Every text within.
fn blank(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(blank),
        Value::Object(fields) => fields.values_mut().for_each(blank),
        Value::String(text) => *text = REDACTED.into(),
        _ => {}
    }
}

#[test]
fn a_pod_keeps_its_names_and_references_and_loses_every_literal() {
    use serde_json::json;
    let container = json!({
        "image": "db:1", "command": ["sh", "-c", "hunter2"], "args": ["--password=hunter2"],
        "env": [{"name": "KEY", "value": "hunter2"}, {"name": "REF", "valueFrom": {"secretKeyRef": {"name": "creds"}}}],
        "livenessProbe": {"httpGet": {"httpHeaders": [{"name": "Authorization", "value": "hunter2"}]}},
        "lifecycle": {"preStop": {"exec": {"command": ["curl", "hunter2"]}}},
    });
    let all = json!({
        "containers": [container], "initContainers": [container], "ephemeralContainers": [container],
        "volumes": [{"csi": {"volumeAttributes": {"key": "hunter2"}}}, {"flexVolume": {"options": {"key": "hunter2"}}}],
    });
    let metadata = json!({"annotations": {LAST_APPLIED: "hunter2", "kapp.k14s.io/original": "hunter2"}});
    let left = pod(json!({"metadata": metadata, "spec": all})).to_string();
    assert!(!left.contains("hunter2"), "{left}");
    assert!(["db:1", "\"sh\"", "KEY", "creds", "Authorization"].iter().all(|kept| left.contains(kept)), "{left}");
}
