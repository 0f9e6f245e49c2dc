//! Objects as JSON. The names are spelt out here, since the models and the oracle know only what a user can read.

use std::{cell::OnceCell, rc::Rc};

use jiff::Timestamp;
use serde_json::Value;

pub const NAMESPACE: &str = "shoot";
pub const POOL: &str = "gpu";
/// The resource that budgets limit.
pub const GPU: &str = "nvidia.com/gpu";

pub const OUR_PREFIX: &str = "machine-preserver.io/";
pub const PRESERVE: &str = "machine-preserver.io/preserve";
pub const FOR: &str = "machine-preserver.io/for";
pub const UNTIL: &str = "machine-preserver.io/until";
pub const PRESERVED: &str = "machine-preserver.io/preserved";
pub const EXPIRES_AT: &str = "machine-preserver.io/expires-at";
pub const GUARD_UNTIL: &str = "machine-preserver.io/guard-until";
pub const VERDICT: &str = "machine-preserver.io/verdict";
pub const DRAIN_NOW: &str = "machine-preserver.io/drain-now";
pub const RETURN: &str = "machine-preserver.io/return";
pub const MAKE_ROOM: &str = "machine-preserver.io/make-room";
pub const HOLD_TAINT: &str = "node.machine.sapcloud.io/preserved";

pub const NO_SCALE_DOWN: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
pub const PRIORITY: &str = "machinepriority.machine.sapcloud.io";
pub const TEMPLATE_HASH: &str = "machine-template-hash";
pub const TERMINATION: &str = "karpenter.sh/nodeclaim-termination-timestamp";
pub const CHOSEN: &str = "ToBeDeletedByClusterAutoscaler";
pub const DISRUPTED: &str = "karpenter.sh/disrupted";

/// The condition that every policy counts as a failure. It leaves a Node ready.
pub const DEADLOCK: &str = "KernelDeadlock";

/// Seconds since the epoch.
pub type Seconds = i64;

pub fn stamp(time: Seconds) -> String {
    Timestamp::from_second(time).unwrap().to_string()
}

pub fn time_of(text: &str) -> Seconds {
    text.parse::<Timestamp>().unwrap().as_second()
}

/// Reads a length such as `1h30m` or `90s`.
pub fn length_of(text: &str) -> Seconds {
    text.parse::<jiff::SignedDuration>().unwrap().as_secs()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Node,
    Machine,
    Set,
    Deployment,
    Cluster,
    Policy,
}

/// One version of an object. A machine and its Node have the same name.
pub struct Object {
    pub kind: Kind,
    pub name: Rc<str>,
    pub json: Value,
    text: OnceCell<String>,
    record: OnceCell<Value>,
}

impl Object {
    pub fn new(kind: Kind, name: Rc<str>, json: Value) -> Self {
        Self { kind, name, json, text: OnceCell::new(), record: OnceCell::new() }
    }

    pub fn text(&self) -> &str {
        self.text.get_or_init(|| serde_json::to_string(&self.json).unwrap())
    }

    pub fn meta(&self, field: &str) -> &Value {
        &self.json["metadata"][field]
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.meta("labels")[key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.meta("annotations")[key].as_str()
    }

    pub fn time(&self, annotation: &str) -> Option<Seconds> {
        self.annotation(annotation).map(time_of)
    }

    pub fn is_deleting(&self) -> bool {
        self.meta("deletionTimestamp").is_string()
    }

    pub fn owners(&self) -> &[Value] {
        items(self.meta("ownerReferences"))
    }

    /// The set that controls it.
    pub fn set(&self) -> Option<&str> {
        self.owners().iter().find(|owner| owner["controller"] == true)?["name"].as_str()
    }

    pub fn replicas(&self) -> usize {
        self.json["spec"]["replicas"].as_u64().unwrap().try_into().unwrap()
    }

    pub fn state(&self) -> Option<&str> {
        self.annotation("machine-preserver.io/state")
    }

    pub fn is_held(&self) -> bool {
        self.state() == Some("held")
    }

    pub fn is_detached(&self) -> bool {
        self.annotation("machine-preserver.io/detached").is_some()
    }

    /// Its record, or null.
    pub fn record(&self) -> &Value {
        let read = |text| serde_json::from_str(text).unwrap();
        self.record.get_or_init(|| self.annotation("machine-preserver.io/record").map(read).unwrap_or_default())
    }

    /// Whether it has this order for the hold that `machine` shows.
    pub fn has_order(&self, order: &str, machine: &Self) -> bool {
        self.annotation(order).is_some_and(|start| machine.record()["start"] == start)
    }

    pub fn taints(&self) -> &[Value] {
        items(&self.json["spec"]["taints"])
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.taints().iter().any(|taint| taint["key"] == key)
    }

    /// Whether the autoscaler or Karpenter has begun to remove this Node.
    pub fn is_chosen(&self) -> bool {
        self.has_taint(CHOSEN) || self.has_taint(DISRUPTED)
    }

    pub fn is_cordoned(&self) -> bool {
        self.json["spec"]["unschedulable"] == true
    }

    /// The status of a condition, and since when it has stood.
    pub fn condition(&self, kind: &str) -> Option<(&str, &str)> {
        let found = items(&self.json["status"]["conditions"]).iter().find(|condition| condition["type"] == kind)?;
        found["status"].as_str().zip(found["lastTransitionTime"].as_str())
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.condition("Ready"), Some(("True", _)))
    }

    pub fn is_deadlocked(&self) -> bool {
        matches!(self.condition(DEADLOCK), Some(("True", _)))
    }

    pub fn is_well(&self) -> bool {
        self.is_ready() && !self.is_deadlocked()
    }

    pub fn has_volume(&self) -> bool {
        !items(&self.json["status"]["volumesAttached"]).is_empty()
    }

    /// Whether a pod with a volume can neither run on this Node nor leave it.
    pub fn pins_volume(&self) -> bool {
        self.has_volume() && !self.is_ready()
    }

    pub fn unready_since(&self) -> Option<Seconds> {
        self.condition("Ready").filter(|(status, _)| *status != "True").map(|(_, since)| time_of(since))
    }

    /// MCM's phase, and since when it has stood.
    pub fn phase(&self) -> Option<(&str, &str)> {
        let status = &self.json["status"]["currentStatus"];
        status["phase"].as_str().zip(status["lastUpdateTime"].as_str())
    }

    /// When its pool manager declared this machine failed.
    pub fn failure(&self) -> Option<&str> {
        match (self.phase(), self.condition("HealthCheckSucceeded")) {
            (Some(("Failed", since)), _) | (_, Some(("False", since))) => Some(since),
            _ => self.annotation(TERMINATION),
        }
    }

    /// Whether it has each label of a selector.
    pub fn matches(&self, selector: Option<&str>) -> bool {
        let mut wanted = selector.into_iter().flat_map(|all| all.split(',')).map(|one| one.split_once('=').unwrap());
        wanted.all(|(key, value)| self.label(key) == Some(value))
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Every object at one moment, the oldest first.
#[derive(Clone, Default)]
pub struct World(pub Rc<Vec<Rc<Object>>>);

impl World {
    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Rc<Object>> {
        self.0.iter().filter(move |object| object.kind == kind)
    }

    /// Those that are not being deleted.
    pub fn staying(&self, kind: Kind) -> impl Iterator<Item = &Rc<Object>> {
        self.all(kind).filter(|object| !object.is_deleting())
    }

    pub fn get(&self, kind: Kind, name: &str) -> Option<&Rc<Object>> {
        self.all(kind).find(|object| *object.name == *name)
    }

    pub fn node(&self, name: &str) -> Option<&Rc<Object>> {
        self.get(Kind::Node, name)
    }

    pub fn members<'a>(&'a self, set: &'a str) -> impl Iterator<Item = &'a Rc<Object>> {
        self.staying(Kind::Machine).filter(move |machine| machine.set() == Some(set))
    }

    pub fn is_hibernating(&self) -> bool {
        self.all(Kind::Cluster).any(|cluster| cluster.json["spec"]["shoot"]["spec"]["hibernation"]["enabled"] == true)
    }
}
