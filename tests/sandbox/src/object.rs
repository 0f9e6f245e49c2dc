//! Short ways to read a Kubernetes object held as JSON.

use jiff::Timestamp;
use serde_json::Value;

/// Readers for the fields that tests ask about. A missing field reads as empty, and so does all of `Value::Null`.
pub trait Object {
    /// The string at a JSON pointer.
    fn text(&self, pointer: &str) -> &str;
    /// The array at a JSON pointer.
    fn items(&self, pointer: &str) -> &[Value];
    /// The non-negative number at a JSON pointer.
    fn count(&self, pointer: &str) -> usize;
    fn label(&self, key: &str) -> Option<&str>;
    fn annotation(&self, key: &str) -> Option<&str>;

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    fn resource_version(&self) -> &str {
        self.text("/metadata/resourceVersion")
    }

    fn time(&self, pointer: &str) -> Option<Timestamp> {
        self.text(pointer).parse().ok()
    }

    fn is_deleting(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }

    fn owners(&self) -> &[Value] {
        self.items("/metadata/ownerReferences")
    }

    /// The owner reference marked as controller.
    fn controller(&self) -> Option<&Value> {
        self.owners().iter().find(|owner| owner["controller"] == true)
    }

    fn condition(&self, kind: &str) -> Option<&Value> {
        self.items("/status/conditions").iter().find(|condition| condition["type"] == kind)
    }

    /// `True`, `False`, `Unknown`, or empty without such a condition.
    fn condition_status(&self, kind: &str) -> &str {
        self.condition(kind).map_or("", |condition| condition.text("/status"))
    }

    fn is_ready(&self) -> bool {
        self.condition_status("Ready") == "True"
    }

    fn has_taint(&self, key: &str) -> bool {
        self.items("/spec/taints").iter().any(|taint| taint["key"] == key)
    }

    fn is_cordoned(&self) -> bool;

    /// The phase of a Gardener Machine, a Cluster API Machine or a Pod.
    fn phase(&self) -> &str {
        match self.text("/status/currentStatus/phase") {
            "" => self.text("/status/phase"),
            phase => phase,
        }
    }

    /// Whether the controller has labelled this Node or machine object as held.
    fn is_held(&self) -> bool {
        self.label("machine-preserver.io/preserved") == Some("true")
    }

    /// The deadline that the controller has written on this Node or machine object.
    fn expires_at(&self) -> Option<Timestamp> {
        self.annotation("machine-preserver.io/expires-at")?.parse().ok()
    }
}

impl Object for Value {
    fn text(&self, pointer: &str) -> &str {
        at(self, pointer).as_str().unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        at(self, pointer).as_array().map_or(&[], Vec::as_slice)
    }

    fn count(&self, pointer: &str) -> usize {
        at(self, pointer).as_u64().and_then(|number| number.try_into().ok()).unwrap_or_default()
    }

    fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    fn is_cordoned(&self) -> bool {
        self["spec"]["unschedulable"] == true
    }
}

/// `Value::pointer` allocates for each segment, which shows in simulators that scan every object.
fn at<'a>(value: &'a Value, pointer: &str) -> &'a Value {
    if pointer.contains('~') {
        return value.pointer(pointer).unwrap_or(&Value::Null);
    }
    pointer.split('/').skip(1).fold(value, |value, key| match value {
        Value::Array(_) => key.parse::<usize>().map_or(&Value::Null, |index| &value[index]),
        _ => &value[key],
    })
}

/// A time as the API server writes it.
pub(crate) fn stamp(time: Timestamp) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

pub(crate) fn now() -> String {
    stamp(Timestamp::now())
}
