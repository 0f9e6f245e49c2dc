//! What a node looked like at one moment. Only named fields are taken, so no environment, command line, annotation or
//! termination message can get into a case file.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    api::{Api, Error, Meta, Resource},
    base::{parse_time, truncated, whole_seconds},
    hold::keys,
};

const MAX_EVENTS: usize = 30;
const MAX_BYTES_OF_PODS: usize = 96 * 1024;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    /// When the pods were listed.
    pub at: Timestamp,
    /// The failure for which it was taken, unless the node was healthy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeState>,
    pub pods: Vec<Pod>,
    #[serde(default)]
    pub pods_dropped: usize,
    /// Its latest Events, apart from ours, oldest first.
    pub events: Vec<Event>,
    /// What could not be read, and why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeState {
    #[serde(rename = "providerID")]
    pub provider_id: String,
    /// Its `status.nodeInfo`: versions and IDs, the boot ID among them.
    pub info: BTreeMap<String, String>,
    /// Its addresses, as `type=address`.
    pub addresses: Vec<String>,
    /// Its taints, as `key:effect`.
    pub taints: Vec<String>,
    pub conditions: Vec<NodeCondition>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeCondition {
    #[serde(rename = "type")]
    pub kind: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    pub since: Option<Timestamp>,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    /// Its UID, by which the node's own logs and directories know it.
    pub uid: String,
    /// Its controller, as `Kind/name`.
    pub controller: Option<String>,
    /// Its phase, or `Terminating`.
    pub phase: String,
    pub containers: Vec<Container>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub image: String,
    pub restarts: u64,
    /// Such as `Running` or `CrashLoopBackOff`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
    /// How its last run ended, such as `OOMKilled (exit 137)`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_state: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Event {
    /// When it last happened.
    pub at: Timestamp,
    pub source: String,
    pub reason: String,
    pub message: String,
    pub count: u64,
}

fn text(value: &Value) -> String {
    truncated(value.as_str().unwrap_or_default(), 512).into()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

impl NodeState {
    pub fn read(node: &Value) -> Self {
        const MOST: usize = 32;
        let status = &node["status"];
        let info = status["nodeInfo"].as_object().into_iter().flatten();
        let pairs = |list: &Value, first: &str, sign: char, second: &str| {
            items(list).take(MOST).map(|item| format!("{}{sign}{}", text(&item[first]), text(&item[second]))).collect()
        };
        let conditions = items(&status["conditions"]).filter(|condition| condition["type"] != keys::CONDITION);
        Self {
            provider_id: text(&node["spec"]["providerID"]),
            info: info.map(|(key, value)| (key.clone(), text(value))).filter(|(_, value)| !value.is_empty()).collect(),
            addresses: pairs(&status["addresses"], "type", '=', "address"),
            taints: pairs(&node["spec"]["taints"], "key", ':', "effect"),
            conditions: conditions
                .take(MOST)
                .map(|condition| NodeCondition {
                    kind: text(&condition["type"]),
                    status: text(&condition["status"]),
                    since: parse_time(condition["lastTransitionTime"].as_str()),
                    reason: text(&condition["reason"]),
                    message: text(&condition["message"]),
                })
                .collect(),
        }
    }
}

impl Pod {
    pub fn read(object: &str) -> Option<Self> {
        let (meta, pod) = (Meta::of(object).ok()?, serde_json::from_str::<Value>(object).ok()?);
        let (spec, status) = (&pod["spec"], &pod["status"]);
        let containers = items(&spec["initContainers"]).chain(items(&spec["containers"])).map(|container| {
            let mut all = items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"]));
            let status = all.find(|status| status["name"] == container["name"]).unwrap_or(&Value::Null);
            Container {
                name: text(&container["name"]),
                image: text(&container["image"]),
                restarts: status["restartCount"].as_u64().unwrap_or_default(),
                state: container_state(&status["state"]),
                last_state: container_state(&status["lastState"]),
            }
        });
        let controller = meta.owners.iter().find(|owner| owner.controller == Some(true));
        Some(Self {
            namespace: text(&pod["metadata"]["namespace"]),
            controller: controller.map(|owner| truncated(&format!("{}/{}", owner.kind, owner.name), 512).into()),
            phase: if meta.is_deleting() { "Terminating".into() } else { text(&status["phase"]) },
            containers: containers.collect(),
            name: meta.name.to_string(),
            uid: meta.uid,
        })
    }

    pub fn is_troubled(&self) -> bool {
        !matches!(self.phase.as_str(), "Running" | "Succeeded") || self.containers.iter().any(|one| one.restarts > 0)
    }
}

impl Container {
    pub fn is_failing(&self) -> bool {
        let is_well = |state: &str| state == "Running" || state.ends_with("(exit 0)");
        self.restarts > 0 || !self.state.as_deref().is_none_or(is_well)
    }
}

fn container_state(state: &Value) -> Option<String> {
    if let Some(ended) = state.get("terminated") {
        return Some(format!("{} (exit {})", text(&ended["reason"]), ended["exitCode"].as_i64().unwrap_or_default()));
    }
    state.get("waiting").map(|waiting| text(&waiting["reason"])).or(state.get("running").map(|_| "Running".into()))
}

impl Event {
    fn read(object: &str) -> Option<Self> {
        let event: Value = serde_json::from_str(object).ok()?;
        let times = ["/series/lastObservedTime", "/lastTimestamp", "/eventTime", "/metadata/creationTimestamp"];
        let at = times.into_iter().find_map(|place| parse_time(event.pointer(place)?.as_str()))?;
        let sources = [&event["source"]["component"], &event["reportingComponent"]].map(text);
        Some(Self {
            at: whole_seconds(at),
            source: sources.into_iter().find(|source| !source.is_empty()).unwrap_or_default(),
            reason: text(&event["reason"]),
            message: text(&event["message"]),
            count: event["series"]["count"].as_u64().or(event["count"].as_u64()).unwrap_or(1),
        })
    }

    pub fn is_ours(&self) -> bool {
        self.source == env!("CARGO_PKG_NAME")
    }
}

/// The Events of any object, oldest first.
pub async fn events_about(api: &Api, resource: &Resource, name: &str) -> Result<Vec<Event>, Error> {
    let about = format!("involvedObject.kind={},involvedObject.name={name}", resource.kind);
    let mut events = Vec::new();
    api.list(&resource.events().with_fields(&about), |text| events.extend(Event::read(text))).await?;
    events.sort_by_key(|event| event.at);
    Ok(events)
}

impl Snapshot {
    /// With only these pods, as they are now. Those that would not fit into a case file go at once, since the snapshots
    /// of many nodes can be waiting to be written.
    pub fn of_pods(failure: Option<Timestamp>, pods: Vec<Pod>) -> Self {
        let at = Timestamp::now();
        let mut new = Self { at, failure, node: None, pods, pods_dropped: 0, events: Vec::new(), missing: Vec::new() };
        new.pods.sort_by_key(|pod| (!pod.is_troubled(), pod.namespace.clone(), pod.name.clone()));
        let mut room = MAX_BYTES_OF_PODS;
        let fits = |pod: &&Pod| {
            let left = room.checked_sub(serde_json::to_vec(pod).map_or(0, |bytes| bytes.len()));
            left.inspect(|left| room = *left).is_some()
        };
        let kept = new.pods.iter().take_while(fits).count();
        new.pods_dropped = new.pods.drain(kept..).count();
        new.pods.shrink_to_fit();
        new
    }

    /// Lists a node's pods.
    pub(super) async fn begin(api: &Api, node: &str, failure: Option<Timestamp>) -> Self {
        let mut pods = Vec::new();
        let on_node = Resource::pods_on(node);
        let listed = api.list(&on_node, |text| pods.extend(Pod::read(text))).await;
        let missing = listed.err().map(|error| format!("pods: {error}"));
        Self { missing: missing.into_iter().collect(), ..Self::of_pods(failure, pods) }
    }

    /// Whether it may lack the pods, so that a later one is better.
    pub(super) fn lacks_pods(&self) -> bool {
        self.pods.is_empty() && self.missing.iter().any(|what| what.starts_with("pods:"))
    }

    /// Adds the Node and its Events. What cannot be read is named, and does not cost the rest.
    pub(super) async fn complete(&mut self, api: &Api, node: &str) {
        match api.get(&Resource::NODES, node).await {
            Ok(Some(text)) => self.node = serde_json::from_str(&text).ok().as_ref().map(NodeState::read),
            Ok(None) => self.missing.push("node: it was gone".into()),
            Err(error) => self.missing.push(format!("node: {error}")),
        }
        match events_about(api, &Resource::NODES, node).await {
            Ok(mut events) => {
                events.retain(|event| !event.is_ours());
                self.events = events.split_off(events.len().saturating_sub(MAX_EVENTS));
            }
            Err(error) => self.missing.push(format!("events: {error}")),
        }
    }

    /// Drops some pods, those without trouble first, and when there are none left everything else.
    pub(super) fn shrink(&mut self) {
        if self.pods.is_empty() {
            (self.node, self.events) = (None, Vec::new());
            self.missing = vec!["node and events: too large".into()];
        }
        self.pods.sort_by_key(|pod| !pod.is_troubled());
        self.pods_dropped += self.pods.drain(self.pods.len() * 7 / 8..).count();
    }
}
