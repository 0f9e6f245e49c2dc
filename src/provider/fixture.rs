//! Objects as an API server sends them, for the tests of the providers and of the index.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Provider, Related};
use crate::{
    base::Length,
    hold::{Cordon, DrainMode, Hold, MachineFacts, NodeFacts, Origin, Placement, Record, State, Terms, Trigger, keys},
    installation::{Installation, Kind},
    model::{Fleet, Node, Set},
};

pub const NAMESPACE: &str = "ns";

pub fn minute(count: i64) -> Timestamp {
    Timestamp::from_second(1_900_000_000 + 60 * count).unwrap()
}

pub fn installation(provider: Kind) -> Installation {
    Installation::new(provider, NAMESPACE)
}

/// The record of a healthy machine that is held on a request.
pub fn held_record(machine: &str) -> Record {
    let (start, deadline, hour) = (minute(0), minute(60), Length::hours(1));
    let terms = Terms {
        timeout: hour,
        limit: hour,
        drain: DrainMode::Evict,
        recovery_grace: hour,
        expiry_warning: Length::ZERO,
    };
    let hold = Hold { trigger: Trigger::Now, start, deadline, terms, requested: deadline, ..Hold::default() };
    Record { state: State::Held(Box::new(hold)), ..Record::blank(NAMESPACE, machine, "pool") }
}

#[derive(Clone)]
pub struct Object(Value);

impl Object {
    pub fn new(name: &str) -> Self {
        Self(json!({"metadata": {"name": name, "uid": name, "resourceVersion": "10", "creationTimestamp": minute(0)}}))
    }

    pub fn ready_node(name: &str) -> Self {
        Self::new(name).condition("Ready", "True", minute(0))
    }

    /// The set `name` of the deployment `pool`.
    pub fn set(name: &str, replicas: u32) -> Self {
        Self::new(name).owned_by("MachineDeployment", "pool").with("spec.replicas", replicas)
    }

    /// A machine of MCM's in the set `set`, with a Node of the same name.
    pub fn mcm_machine(name: &str, phase: &str) -> Self {
        let status = json!({"phase": phase, "lastUpdateTime": minute(5)});
        let machine = Self::new(name).owned_by("MachineSet", "set").label("node", name);
        machine.with("spec.providerID", "vm").with("status.currentStatus", status)
    }

    /// Sets the field at a path such as `spec.replicas`.
    pub fn with(mut self, path: &str, value: impl serde::Serialize) -> Self {
        *path.split('.').fold(&mut self.0, |value, key| &mut value[key]) = json!(value);
        self
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["labels"][key] = value.into();
        self
    }

    pub fn annotation(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["annotations"][key] = value.into();
        self
    }

    pub fn condition(self, kind: &str, status: &str, since: Timestamp) -> Self {
        let mut all = self.0["status"]["conditions"].as_array().cloned().unwrap_or_default();
        all.retain(|condition| condition["type"] != kind);
        all.push(json!({"type": kind, "status": status, "lastTransitionTime": since}));
        self.with("status.conditions", all)
    }

    pub fn owned_by(self, kind: &str, name: &str) -> Self {
        let owner = json!({"apiVersion": "v1", "kind": kind, "name": name, "uid": name, "controller": true});
        self.with("metadata.ownerReferences", [owner])
    }

    pub fn version(self, version: u32) -> Self {
        self.with("metadata.resourceVersion", version.to_string())
    }

    pub fn created(self, time: Timestamp) -> Self {
        self.with("metadata.creationTimestamp", time)
    }

    pub fn deleting(self) -> Self {
        self.with("metadata.deletionTimestamp", minute(9))
    }

    pub fn cordoned(self) -> Self {
        self.with("spec.unschedulable", true)
    }

    pub fn tainted(self, key: &str) -> Self {
        self.with("spec.taints", [json!({"key": key, "effect": "NoSchedule"})])
    }

    pub fn record(self, record: &Record) -> Self {
        self.annotation(keys::RECORD, &record.to_json())
    }

    pub fn held(self) -> Self {
        let record = held_record(self.name());
        self.record(&record).label(keys::PRESERVED, "true")
    }

    /// Held, and out of the set `set`.
    pub fn detached(self) -> Self {
        let from = Origin { set: "set".into(), deployment: Some("pool".into()) };
        let record = Record { placement: Placement::Detached { from, rejected: false }, ..held_record(self.name()) };
        self.held().record(&record).with("metadata.ownerReferences", json!([]))
    }

    pub fn name(&self) -> &str {
        self.0["metadata"]["name"].as_str().unwrap()
    }

    pub fn json(&self) -> &Value {
        &self.0
    }

    pub fn text(&self) -> String {
        self.0.to_string()
    }
}

/// A provider, with the objects that it has read.
pub struct Scene {
    pub provider: Box<dyn Provider>,
    pub fleet: Fleet,
}

impl Scene {
    pub fn new(kind: Kind) -> Self {
        Self { provider: installation(kind).provider().unwrap(), fleet: Fleet::default() }
    }

    pub fn machine(&mut self, object: &Object) -> &mut Self {
        let machine = self.provider.read_machine(&object.text()).unwrap();
        self.fleet.put_machine(object.name(), Some(machine), minute(10));
        self
    }

    pub fn node(&mut self, object: &Object) -> &mut Self {
        self.fleet.put_node(Node::parse(&object.text()).unwrap());
        self
    }

    pub fn set(&mut self, object: &Object) -> &mut Self {
        self.fleet.put_set(object.name(), Some(Set::parse(&object.text()).unwrap()), minute(10));
        self
    }

    pub fn deployment(&mut self, object: &Object) -> &mut Self {
        for (_, related) in self.provider.surroundings() {
            if let Related::Deployments(read) = related {
                self.fleet.deployments.insert(object.name().into(), read(&object.text()).unwrap());
            }
        }
        self
    }

    pub fn facts(&self, name: &str) -> (MachineFacts, NodeFacts) {
        let machine = self.fleet.machine(name).unwrap();
        let node = self.fleet.node_of(machine);
        let cordon = if node.is_some_and(|node| node.unschedulable) { Cordon::ByPerson } else { Cordon::None };
        let (status, request) = (machine.status.clone(), machine.meta.request());
        let mut facts = (
            MachineFacts { status, request, vm: machine.vm, ..MachineFacts::default() },
            NodeFacts { cordon, ..NodeFacts::default() },
        );
        self.provider.describe(&self.fleet, machine, &mut facts.0, node.map(|node| (node, &mut facts.1)));
        facts
    }

    pub fn pool(&self, name: &str) -> String {
        self.provider.pool(&self.fleet, self.fleet.machine(name).unwrap()).to_string()
    }

    /// From when its set wants this machine gone.
    pub fn wanted_from(&self, name: &str) -> Option<Timestamp> {
        self.facts(name).0.set.unwrap().wanted_from
    }

    pub fn pick_is_a_guess(&self, name: &str) -> bool {
        self.facts(name).0.set.unwrap().is_wish_a_guess
    }
}
