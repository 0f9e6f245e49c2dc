//! Takes out of an object what may be secret, before it goes to a ticket.

use std::collections::BTreeSet;

use serde_json::Value;

const REDACTED: &str = "(redacted)";
/// Holds a whole earlier version of its object.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// A probe or a hook runs what the pod's spec says, and its Event quotes the command or its output.
const QUOTING_REASONS: [&str; 4] = ["Unhealthy", "ProbeWarning", "FailedPostStartHook", "FailedPreStopHook"];
/// A shorter text would be found all over a message, and is hardly a secret.
const SHORTEST_SECRET: usize = 4;

/// The texts that were taken out of one pod, and their words.
#[derive(Default)]
pub struct Secrets(BTreeSet<String>);

impl Secrets {
    /// Blanks every text within, and remembers it.
    fn take(&mut self, value: &mut Value) {
        for_each_text(value, &mut |text| {
            let whole = std::mem::replace(text, REDACTED.into());
            let words = whole.split(|c: char| c.is_whitespace() || "=:@,;&?'\"".contains(c));
            // The flag `-p` of some clients takes its password without a space.
            let words = words.flat_map(|word| [word, word.strip_prefix("-p").unwrap_or_default()]);
            self.0.extend(words.filter(|word| word.len() >= SHORTEST_SECRET).map(Into::into));
        });
    }

    fn hide_in(&self, message: &mut String) {
        let mut is_secret = vec![false; message.len()];
        for (start, found) in self.0.iter().flat_map(|secret| message.match_indices(secret.as_str())) {
            is_secret[start..start + found.len()].fill(true);
        }
        let mut left = String::new();
        for (place, c) in message.char_indices() {
            match (is_secret[place], place > 0 && is_secret[place - 1]) {
                (false, _) => left.push(c),
                (true, false) => left.push_str(REDACTED),
                (true, true) => {}
            }
        }
        *message = left;
    }
}

/// A Node, a Machine, or an Event about either.
pub fn object(mut object: Value) -> Value {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
        metadata.get_mut("annotations").and_then(|all| all.get_mut(LAST_APPLIED)).into_iter().for_each(blank);
    }
    object
}

/// Any annotation of a pod may be some tool's copy of its spec, and a command line holds passwords as often as the
/// environment does. The names stay, as do references to Secrets.
pub fn pod(pod: Value) -> (Value, Secrets) {
    let (mut pod, mut secrets) = (object(pod), Secrets::default());
    pod.pointer_mut("/metadata/annotations").into_iter().for_each(blank);
    pod.get_mut("spec").into_iter().for_each(|it| spec(it, &mut secrets));
    pod.get_mut("status").into_iter().for_each(|it| messages(it, &secrets));
    (pod, secrets)
}

/// An Event about a pod. Without the pod's `secrets`, as when it is gone, whatever the Event quotes is taken out.
pub fn pod_event(event: Value, secrets: Option<&Secrets>) -> Value {
    let mut event = object(event);
    let may_quote = QUOTING_REASONS.iter().any(|reason| event["reason"] == *reason);
    match (event.get_mut("message"), secrets) {
        (Some(Value::String(message)), Some(secrets)) => secrets.hide_in(message),
        (Some(Value::String(message)), None) if may_quote => {
            *message = format!("{} {REDACTED}", message.split([':', '(', '[']).next().unwrap_or_default().trim());
        }
        _ => {}
    }
    event
}

fn spec(value: &mut Value, secrets: &mut Secrets) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| spec(item, secrets)),
        Value::Object(fields) => {
            for (key, value) in fields {
                match (key.as_str(), value) {
                    ("env" | "httpHeaders", Value::Array(pairs)) => {
                        pairs.iter_mut().filter_map(|pair| pair.get_mut("value")).for_each(|it| secrets.take(it));
                    }
                    ("command", Value::Array(words)) => words.iter_mut().skip(1).for_each(|it| secrets.take(it)),
                    ("args" | "volumeAttributes" | "options", value) => secrets.take(value),
                    (_, value) => spec(value, secrets),
                }
            }
        }
        _ => {}
    }
}

fn messages(status: &mut Value, secrets: &Secrets) {
    match status {
        Value::Array(items) => items.iter_mut().for_each(|item| messages(item, secrets)),
        Value::Object(fields) => {
            for (key, value) in fields {
                match value {
                    Value::String(message) if key == "message" => secrets.hide_in(message),
                    other => messages(other, secrets),
                }
            }
        }
        _ => {}
    }
}

fn blank(value: &mut Value) {
    for_each_text(value, &mut |text| *text = REDACTED.into());
}

fn for_each_text(value: &mut Value, change: &mut impl FnMut(&mut String)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| for_each_text(item, change)),
        Value::Object(fields) => fields.values_mut().for_each(|field| for_each_text(field, change)),
        Value::String(text) => change(text),
        _ => {}
    }
}

#[test]
fn no_message_quotes_what_its_pod_hides() {
    use serde_json::json;
    let probe = json!({"exec": {"command": ["mysqladmin", "ping", "-phunter2", "--url=db://app:swordfish@db"]}});
    let status = json!({"containerStatuses": [{"state": {"waiting": {"message": "bad argument swordfish"}}}]});
    let (pod, secrets) = pod(json!({"spec": {"containers": [{"livenessProbe": probe}]}, "status": status}));
    assert!(pod.to_string().contains("bad argument (redacted)"), "{pod}");

    let said =
        |reason, message, secrets| pod_event(json!({"reason": reason, "message": message}), secrets)["message"].take();
    let failed = "Liveness probe failed: denied for hunter2, é swordfish";
    assert_eq!(said("Unhealthy", failed, Some(&secrets)), "Liveness probe failed: denied for (redacted), é (redacted)");
    assert_eq!(said("Unhealthy", failed, None), "Liveness probe failed (redacted)");
    assert_eq!(
        said("FailedPreStopHook", "Exec lifecycle hook ([x hunter2]) failed", None),
        "Exec lifecycle hook (redacted)"
    );
    assert_eq!(said("BackOff", "Back-off restarting: main", None), "Back-off restarting: main");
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
    let left = pod(json!({"metadata": metadata, "spec": all})).0.to_string();
    assert!(!left.contains("hunter2"), "{left}");
    assert!(["db:1", "\"sh\"", "KEY", "creds", "Authorization"].iter().all(|kept| left.contains(kept)), "{left}");
}
