//! Waiting in a world, and the picture of it that a failing test prints.

use std::fmt::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::World;
use crate::process::tail;
use crate::sim::timing::Wake;
use crate::wait::{Outcome, TIMEOUT, poll};
use crate::{Kind, Object};

/// More objects of one kind than this would bury the log.
const SHOWN: usize = 12;

impl World {
    /// Waits until `check` returns `true`, or `Some` value, which is then returned.
    pub async fn eventually<O: Outcome>(&self, description: &str, check: impl AsyncFnMut() -> O) -> O::Value {
        self.within(TIMEOUT, description, check).await
    }

    /// [`Self::eventually`] with another limit.
    pub async fn within<O: Outcome>(
        &self,
        limit: Duration,
        description: &str,
        check: impl AsyncFnMut() -> O,
    ) -> O::Value {
        poll(limit, check).await.unwrap_or_else(|| panic!("waited {limit:?} in vain until {description}"))
    }

    /// Asserts that `check` stays true for all of `period`. A controller that gets no CPU passes this, so use
    /// [`Self::stays`] unless the controller is one that must not answer.
    pub async fn consistently(&self, period: Duration, description: &str, mut check: impl AsyncFnMut() -> bool) {
        assert!(poll(period, async || !check().await).await.is_none(), "it did not stay true that {description}");
    }

    /// The objects, what the simulators did, and the end of each controller's log. Printed when a test panics.
    pub fn describe(&self) -> String {
        let mut text = format!("=== {} world {}\n", self.provider().name(), self.namespace());
        for store in self.scene.stores() {
            let mut objects = store.all();
            objects.sort_by_key(|object| !object.is_held());
            for object in objects.iter().take(SHOWN) {
                let _ = writeln!(text, "{} {} {}", store.kind.name, object.name(), summary(store.kind, object));
            }
            if objects.len() > SHOWN {
                let _ = writeln!(text, "and {} more {}", objects.len() - SHOWN, store.kind.plural);
            }
            if let Some(error) = store.last_error() {
                let _ = writeln!(text, "a simulator's last error on {}: {error}", store.kind.plural);
            }
        }
        let _ = writeln!(text, "VMs: {:?}\nacts: {:?}", self.vms(), self.scene.journal());
        for log in self.logs.lock().unwrap().iter() {
            let _ = writeln!(text, "--- controller\n{}", tail(log, 40));
        }
        text
    }

    pub(crate) fn show_on_failure(&self, log: &Path) {
        self.logs.lock().unwrap().push(log.into());
    }
}

/// [`World::eventually`] for a check of watched caches, which is repeated when `wake` tells of a change.
pub(super) async fn until_cached<O: Outcome>(
    wake: &Wake,
    limit: Duration,
    description: &str,
    mut check: impl AsyncFnMut() -> O,
) -> O::Value {
    let (start, mut changes) = (Instant::now(), wake.subscribe());
    loop {
        let last_try = start.elapsed() >= limit;
        if let Some(value) = check().await.reached() {
            return value;
        }
        assert!(!last_try, "waited {limit:?} in vain until {description}");
        // A burst of changes makes one check.
        tokio::time::sleep(Duration::from_millis(20)).await;
        let _ = tokio::time::timeout(Duration::from_millis(400), changes.changed()).await;
    }
}

fn summary(kind: Kind, object: &Value) -> Value {
    let pairs = |items: &[Value], key, value| -> Vec<_> {
        items.iter().map(|item| format!("{}={}", item.text(key), item.text(value))).collect()
    };
    let (metadata, spec) = (&object["metadata"], &object["spec"]);
    let mut fields = json!({
        "deleting": metadata["deletionTimestamp"],
        "phase": object.phase(),
        "replicas": spec["replicas"],
        "conditions": pairs(object.items("/status/conditions"), "/type", "/status"),
        "owners": pairs(object.owners(), "/kind", "/name"),
        "taints": pairs(object.items("/spec/taints"), "/key", "/effect"),
        "unschedulable": spec["unschedulable"],
        "node": spec["nodeName"],
    });
    if matches!(kind.name, "Node" | "Machine" | "NodeClaim") {
        fields["labels"] = metadata["labels"].clone();
        fields["annotations"] = metadata["annotations"].clone();
    }
    if let Value::Object(fields) = &mut fields {
        fields.retain(|_, value| !value.is_null() && *value != "" && *value != json!([]));
    }
    fields
}
