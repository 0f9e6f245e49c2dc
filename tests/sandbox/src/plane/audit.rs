//! What each actor asked of the API server, read from its audit log.

use std::path::Path;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::Object;

/// One request. A watch is listed when it starts, anything else just after it was answered.
#[derive(Clone, Debug)]
pub struct Request {
    /// `get`, `list`, `watch`, `create`, `update`, `patch` or `delete`.
    pub verb: String,
    /// The plural with any subresource, as in RBAC: `nodes`, `nodes/status`. Empty for discovery.
    pub resource: String,
    pub name: String,
    pub code: usize,
    pub dry_run: bool,
    pub uri: String,
    pub received: Timestamp,
}

impl Request {
    /// Whether it asked to store something, successfully or not. Dry runs and access reviews store nothing.
    pub fn is_write(&self) -> bool {
        !self.dry_run && !matches!(&*self.verb, "get" | "list" | "watch") && !self.resource.ends_with("reviews")
    }

    /// Whether it is a write to a Node, a Pod or an object of the pool manager.
    pub fn is_write_to_pool(&self) -> bool {
        let resource = self.resource.split('/').next().unwrap_or_default();
        self.is_write() && !matches!(resource, "events" | "leases" | "configmaps" | "preservationpolicies")
    }

    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.code)
    }
}

/// Logs everything but the API server's own requests and the reads of the sandbox and the garbage collector.
pub(super) fn policy(quiet_readers: &[&str]) -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "users": ["system:apiserver"]},
            {"level": "None", "users": quiet_readers, "verbs": ["get", "list", "watch"]},
            {"level": "Metadata", "verbs": ["watch"], "omitStages": ["ResponseComplete"]},
            // A DELETE may say in its body that it is a dry run.
            {"level": "Request", "verbs": ["delete"]},
            {"level": "Metadata"},
        ],
    })
}

/// Panics if there is no log to read, which is not the same as a user who asked for nothing.
pub(super) fn requests_by(log: &Path, user: &str) -> Vec<Request> {
    let bytes = std::fs::read(log).unwrap_or_else(|error| panic!("cannot read the audit log: {error}"));
    assert!(!bytes.is_empty(), "the audit log is empty. A bare control plane keeps none");
    let text = String::from_utf8_lossy(&bytes);
    let needle = format!(r#""username":"{user}""#);
    // The last line may be half written, and then does not parse.
    let events = text.lines().filter(|line| line.contains(&needle)).filter_map(|line| serde_json::from_str(line).ok());
    events.filter(|event| actor(event) == user).map(|event| request(&event)).collect()
}

fn actor(event: &Value) -> &str {
    event["impersonatedUser"]["username"].as_str().unwrap_or(event.text("/user/username"))
}

fn request(event: &Value) -> Request {
    let resource = [event.text("/objectRef/resource"), event.text("/objectRef/subresource")].join("/");
    let uri = event.text("/requestURI");
    Request {
        verb: event.text("/verb").into(),
        resource: resource.trim_end_matches('/').into(),
        name: event.text("/objectRef/name").into(),
        code: event.count("/responseStatus/code"),
        dry_run: uri.contains("dryRun=") || !event.items("/requestObject/dryRun").is_empty(),
        uri: uri.into(),
        received: event.time("/requestReceivedTimestamp").unwrap_or_default(),
    }
}

#[cfg(test)]
mod tests {
    use super::requests_by;

    #[test]
    fn a_log_that_is_missing_or_empty_is_an_error() {
        let directory = tempfile::tempdir().unwrap();
        let log = directory.path().join("audit.log");
        let count = || std::panic::catch_unwind(|| requests_by(&log, "alice").len()).ok();
        assert_eq!(count(), None);
        std::fs::write(&log, "").unwrap();
        assert_eq!(count(), None);
        std::fs::write(&log, "{\"user\":{\"username\":\"bob\"}}\n").unwrap();
        assert_eq!(count(), Some(0));
    }
}
