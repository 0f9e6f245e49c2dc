//! Tests a policy with no more than the right to write Events: each policy is written to refuse one Event.

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Event, ObjectReference},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde_json::Value;

use crate::api::{Api, Error, Resource, to_json};

pub(super) fn event(metadata: ObjectMeta, namespace: &str, clock_after: Timestamp) -> (Resource, Value) {
    let event = Event {
        metadata,
        involved_object: ObjectReference { namespace: Some(namespace.into()), ..ObjectReference::default() },
        message: Some(clock_after.to_string()),
        ..Event::default()
    };
    (Resource::EVENTS.within(namespace), to_json(&event))
}

/// The guard's subject, if a policy refused the probe.
pub async fn send(api: &Api, (events, event): (Resource, Value)) -> Result<Option<String>, Error> {
    let Err(error) = api.dry_run().create(&events, &event).await else { return Ok(None) };
    let answer = if let Error::Refused { message, .. } = &error { message.split_once(PROBE_ANSWER) } else { None };
    answer.map(|(_, subject)| Some(subject.trim().to_owned())).ok_or_else(|| error.clone())
}

/// What a guard's refusal of a probe starts with. The user whose deletions it refuses follows.
pub const PROBE_ANSWER: &str = "machine-preserver probe answered for:";
