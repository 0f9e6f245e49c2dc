//! What each actor asked of the API server, read from its audit log.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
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

/// The audit log, read once and sorted by actor. Tests poll it, and a shared one grows to hundreds of megabytes.
#[derive(Default)]
pub(super) struct Log {
    bytes_read: u64,
    actors: HashMap<String, Actor>,
}

#[derive(Default)]
struct Actor {
    requests: Vec<Request>,
    unparsed: Vec<String>,
}

impl Log {
    /// Panics if there is no log to read, which is not the same as a user who asked for nothing.
    pub fn requests_by(&mut self, file: &Path, user: &str) -> Vec<Request> {
        self.read_on(file).unwrap_or_else(|error| panic!("cannot read the audit log: {error}"));
        assert!(self.bytes_read > 0, "the audit log is empty. A bare control plane keeps none");
        let Actor { requests, unparsed } = self.actors.entry(user.into()).or_default();
        requests.extend(unparsed.drain(..).filter_map(|line| serde_json::from_str(&line).ok()).map(|it| request(&it)));
        requests.clone()
    }

    fn read_on(&mut self, file: &Path) -> io::Result<()> {
        let mut reader = BufReader::new(File::open(file)?);
        reader.seek(SeekFrom::Start(self.bytes_read))?;
        loop {
            let mut line = String::new();
            let length = reader.read_line(&mut line)?;
            // The last line may be half written.
            if !line.ends_with('\n') {
                return Ok(());
            }
            self.bytes_read += length as u64;
            self.actors.entry(actor(&line).into()).or_default().unparsed.push(line);
        }
    }
}

/// An impersonated user comes after the real one.
fn actor(line: &str) -> &str {
    line.rsplit_once(r#""username":""#).and_then(|(_, rest)| rest.split('"').next()).unwrap_or_default()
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
    use super::Log;

    #[test]
    fn a_log_that_is_missing_or_empty_is_an_error() {
        let directory = tempfile::tempdir().unwrap();
        let log = directory.path().join("audit.log");
        let count = || std::panic::catch_unwind(|| Log::default().requests_by(&log, "alice").len()).ok();
        assert_eq!(count(), None);
        std::fs::write(&log, "").unwrap();
        assert_eq!(count(), None);
        std::fs::write(&log, "{\"user\":{\"username\":\"bob\"}}\n").unwrap();
        assert_eq!(count(), Some(0));
    }
}
