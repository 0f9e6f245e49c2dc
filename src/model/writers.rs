//! Who wrote an object's fields and when, as the API server noted it. A sick node cannot get this wrong.

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{api::FIELD_MANAGER, base::parse_time};

/// A write is stamped when it arrives, which may be this long after its heartbeat was taken.
const WRITE_DELAY: SignedDuration = SignedDuration::from_secs(30);

/// The `managedFields` of an object.
#[derive(Default)]
pub struct Writers<'a>(Vec<Writer<'a>>);

#[derive(Deserialize)]
struct Writer<'a> {
    #[serde(default)]
    manager: String,
    /// When it last changed anything, by the API server's clock.
    time: Option<Timestamp>,
    #[serde(borrow, rename = "fieldsV1")]
    fields: Option<&'a RawValue>,
}

impl Writer<'_> {
    // The fields are searched as text, because parsing them would double the cost of reading a Node.
    fn fields(&self) -> &str {
        self.fields.map_or("", RawValue::get)
    }

    fn owns(&self, condition: &str, field: &str) -> bool {
        let after = self.fields().split_once(&format!(r#""k:{{\"type\":\"{condition}\"}}":"#));
        after.and_then(|(_, rest)| rest.split("}}").next()).is_some_and(|own| own.contains(field))
    }
}

impl<'a> Writers<'a> {
    pub fn of(object: &'a str) -> Self {
        #[derive(Deserialize)]
        struct Object<'a> {
            #[serde(borrow)]
            metadata: Metadata<'a>,
        }
        #[derive(Deserialize)]
        struct Metadata<'a> {
            #[serde(borrow, default, rename = "managedFields")]
            writers: Vec<Writer<'a>>,
        }
        Self(serde_json::from_str::<Object>(object).map(|object| object.metadata.writers).unwrap_or_default())
    }

    /// The name of the program through which the Node was cordoned.
    pub fn of_cordon(&self) -> Option<&str> {
        self.0.iter().find(|writer| writer.fields().contains(r#""f:unschedulable""#)).map(|writer| &*writer.manager)
    }

    /// When we last wrote to the object, if we are who set one of its owners.
    pub fn since_we_set_owners(&self) -> Option<Timestamp> {
        let is_ours = |it: &&Writer| it.manager == FIELD_MANAGER && it.fields().contains(r#""f:ownerReferences""#);
        self.0.iter().find(is_ours)?.time
    }

    /// How far the clock that dated this condition is behind the API server's. Whatever reports a condition sends a
    /// heartbeat with each write, by that same clock.
    pub fn lag_of(&self, kind: &str, heartbeats: &[(&str, Option<&str>)]) -> SignedDuration {
        let lag = || {
            let writer = self.0.iter().find(|writer| writer.owns(kind, "f:lastTransitionTime"))?;
            let own = heartbeats.iter().filter(|(kind, _)| writer.owns(kind, "f:lastHeartbeatTime"));
            Some(writer.time?.duration_since(own.filter_map(|(_, time)| parse_time(*time)).max()?))
        };
        lag().filter(|lag| lag.abs() > WRITE_DELAY).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::Writers;
    use crate::model::Node;

    const NOON: &str = "2030-01-01T12:00:00Z";

    fn node(status: &str, heartbeat: &str, transition: &str) -> Value {
        let own = json!({".": {}, "f:lastHeartbeatTime": {}, "f:lastTransitionTime": {}, "f:status": {}});
        let kubelet = json!({"f:status": {"f:conditions": {r#"k:{"type":"Ready"}"#: own}}});
        let writers = json!([
            {"manager": "kubelet", "time": NOON, "fieldsV1": kubelet},
            {"manager": "kured", "time": "2030-01-01T13:00:00Z", "fieldsV1": {"f:spec": {"f:unschedulable": {}}}},
        ]);
        let ready = json!({
            "type": "Ready", "status": status,
            "lastHeartbeatTime": format!("2030-01-01T{heartbeat}:00Z"),
            "lastTransitionTime": format!("2030-01-01T{transition}:00Z"),
        });
        json!({"metadata": {"managedFields": writers}, "spec": {"unschedulable": true}, "status": {"conditions": [ready]}})
    }

    fn since(node: &Value) -> String {
        Node::parse(&node.to_string()).unwrap().conditions[0].since.unwrap().strftime("%H:%M").to_string()
    }

    #[test]
    fn a_condition_is_dated_by_the_api_servers_clock() {
        assert_eq!(since(&node("False", "12:00", "11:50")), "11:50", "a right clock");
        assert_eq!(since(&node("False", "11:15", "11:15")), "12:00", "a slow clock");
        assert_eq!(since(&node("False", "14:00", "13:50")), "11:50", "a fast clock");
        assert_eq!(since(&node("Unknown", "11:15", "12:01")), "12:01", "the control plane's own date");
    }

    #[test]
    fn the_writer_of_a_cordon_is_known() {
        let text = node("True", "12:00", "12:00").to_string();
        assert_eq!(Writers::of(&text).of_cordon(), Some("kured"));
    }
}
