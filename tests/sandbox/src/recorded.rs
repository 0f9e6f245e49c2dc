//! Reads what the controller has written on an object.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::Object;
use crate::keys::{RECORD, STATE};

pub trait Recorded {
    /// `Null` if there is none.
    fn record(&self) -> Value;
    /// The record's state in one word, or empty.
    fn state(&self) -> &str;

    fn start(&self) -> Timestamp {
        self.record().time("/start").expect("a running hold")
    }

    /// From the hold's start to its deadline.
    fn length(&self) -> SignedDuration {
        self.record().time("/deadline").expect("a running hold").duration_since(self.start())
    }

    /// Whether something has brought the deadline forward, or is about to.
    fn is_cut(&self) -> bool {
        !self.record().items("/cuts").is_empty()
    }

    fn is_detached(&self) -> bool {
        self.record()["placement"]["is"] == "detached"
    }
}

impl Recorded for Value {
    fn record(&self) -> Value {
        self.annotation(RECORD).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    fn state(&self) -> &str {
        self.annotation(STATE).unwrap_or_default()
    }
}

/// Everything about an object that a hold may change and must put back.
pub(crate) fn surface(object: &Value) -> Value {
    let metadata = &object["metadata"];
    json!({
        "labels": metadata["labels"],
        "annotations": metadata["annotations"],
        "owners": metadata["ownerReferences"],
        "finalizers": metadata["finalizers"],
        "spec": object["spec"],
        "preserved": object.condition("Preserved"),
    })
}
