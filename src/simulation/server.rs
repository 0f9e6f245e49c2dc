//! An API server in memory: versions, merge patches, finalizers, and a log of every change.

use std::rc::Rc;

use serde_json::{Value, json};

use super::object::{Kind, Object, Seconds, World, items, stamp};

/// 2030-01-01.
const BEGINNING: Seconds = 1_893_456_000;

#[derive(Clone, Copy, Debug)]
pub enum Actor {
    Controller(Knowledge),
    Person,
    /// A pool manager, the autoscaler or the garbage collector.
    Manager,
    /// The cloud, or a program on a node.
    Cloud,
}

impl Actor {
    fn field_manager(self) -> &'static str {
        match self {
            Self::Controller(_) => "machine-preserver",
            Self::Person => "kubectl",
            Self::Manager => "manager",
            Self::Cloud => "kured",
        }
    }
}

/// What the controller can be expected to know when it writes. Positions count the changes in the log.
#[derive(Clone, Copy, Debug)]
pub struct Knowledge {
    /// Where its visit began. No live read is older.
    pub visit: usize,
    /// The time then, by the clock that its holds go by.
    pub visit_at: Seconds,
    /// How far its watch on the policies had come then.
    pub policies: usize,
    pub is_cleanup: bool,
}

pub struct Change {
    pub actor: Actor,
    pub at: Seconds,
    pub before: Option<Rc<Object>>,
    pub after: Option<Rc<Object>>,
    /// Everything as it was just before.
    pub world: World,
}

impl Change {
    /// The object as it is afterwards, or as it last was.
    pub fn object(&self) -> &Rc<Object> {
        self.after.as_ref().or(self.before.as_ref()).unwrap()
    }
}

pub struct Server {
    pub now: Seconds,
    pub world: World,
    pub log: Vec<Change>,
    pub has_guard: bool,
    tracing: bool,
}

/// The `resourceVersion` after this many changes.
pub fn version(changes: usize) -> String {
    (changes + 1).to_string()
}

impl Server {
    pub fn new(tracing: bool) -> Self {
        Self { now: BEGINNING, world: World::default(), log: Vec::new(), has_guard: true, tracing }
    }

    pub fn trace(&self, line: std::fmt::Arguments) {
        if self.tracing {
            println!("{} [{}] {line}", stamp(self.now), self.log.len());
        }
    }

    pub fn create(&mut self, actor: Actor, kind: Kind, name: &str, mut json: Value) {
        let meta = &mut json["metadata"];
        meta["name"] = name.into();
        meta["uid"] = format!("uid-{}", self.log.len()).into();
        meta["creationTimestamp"] = stamp(self.now).into();
        self.trace(format_args!("{actor:?} creates {kind:?} {name}: {json}"));
        self.store(actor, kind, name, Some(json));
    }

    /// A merge patch, which changes nothing if the object is not there.
    pub fn patch(&mut self, actor: Actor, kind: Kind, name: &str, patch: &Value) {
        let Some(old) = self.world.get(kind, name) else { return };
        let mut json = old.json.clone();
        merge(&mut json, patch);
        let is_cordoned = json["spec"]["unschedulable"] == true;
        if is_cordoned != old.is_cordoned() {
            let writer = json!({"manager": actor.field_manager(), "fieldsV1": {"f:spec": {"f:unschedulable": {}}}});
            json["metadata"]["managedFields"] = is_cordoned.then_some(writer).into_iter().collect();
        }
        if json != old.json {
            let sets_owners = patch["metadata"]["ownerReferences"].is_array() || old.meta("managedFields").is_array();
            if kind == Kind::Machine && sets_owners && matches!(actor, Actor::Controller(_)) {
                let fields = json!({"f:metadata": {"f:ownerReferences": {}}});
                let writer = json!({"manager": actor.field_manager(), "time": stamp(self.now), "fieldsV1": fields});
                json["metadata"]["managedFields"] = json!([writer]);
            }
            self.trace(format_args!("{actor:?} patches {kind:?} {name}: {patch}"));
            self.store(actor, kind, name, Some(json));
        }
    }

    /// A strategic merge patch, whose conditions are merged by their type.
    pub fn patch_conditions(&mut self, actor: Actor, kind: Kind, name: &str, mut patch: Value) {
        let Some(old) = self.world.get(kind, name) else { return };
        let mut conditions = items(&old.json["status"]["conditions"]).to_vec();
        for new in items(&patch["status"]["conditions"]) {
            match conditions.iter_mut().find(|old| old["type"] == new["type"]) {
                _ if new["$patch"] == "delete" => conditions.retain(|old| old["type"] != new["type"]),
                Some(old) => merge(old, new),
                None => conditions.push(new.clone()),
            }
        }
        patch["status"]["conditions"] = conditions.into();
        self.patch(actor, kind, name, &patch);
    }

    /// Sets a condition, unless it has this status already.
    pub fn report(&mut self, actor: Actor, object: &Object, condition: &str, status: &str) {
        if object.condition(condition).is_none_or(|(old, _)| old != status) {
            let new = json!({"type": condition, "status": status, "lastTransitionTime": stamp(self.now)});
            self.patch_conditions(actor, object.kind, &object.name, json!({"status": {"conditions": [new]}}));
        }
    }

    pub fn annotate(&mut self, actor: Actor, object: &Object, key: &str, value: Option<&str>) {
        if object.annotation(key) != value {
            self.patch(actor, object.kind, &object.name, &json!({"metadata": {"annotations": {key: value}}}));
        }
    }

    pub fn label(&mut self, actor: Actor, object: &Object, key: &str, value: Option<&str>) {
        if object.label(key) != value {
            self.patch(actor, object.kind, &object.name, &json!({"metadata": {"labels": {key: value}}}));
        }
    }

    /// A DELETE. An object with a finalizer stays until it is [removed](Self::remove).
    pub fn delete(&mut self, actor: Actor, kind: Kind, name: &str) {
        let Some(object) = self.world.get(kind, name).filter(|object| !object.is_deleting()) else { return };
        if items(object.meta("finalizers")).is_empty() {
            self.remove(actor, kind, name);
        } else {
            self.patch(actor, kind, name, &json!({"metadata": {"deletionTimestamp": stamp(self.now)}}));
        }
    }

    pub fn remove(&mut self, actor: Actor, kind: Kind, name: &str) {
        if self.world.get(kind, name).is_some() {
            self.trace(format_args!("{actor:?} removes {kind:?} {name}"));
            self.store(actor, kind, name, None);
        }
    }

    fn store(&mut self, actor: Actor, kind: Kind, name: &str, json: Option<Value>) {
        let after = json.map(|mut json| {
            json["metadata"]["resourceVersion"] = version(self.log.len() + 1).into();
            Rc::new(Object::new(kind, name.into(), json))
        });
        let world = self.world.clone();
        let objects = Rc::make_mut(&mut self.world.0);
        let place = objects.iter().position(|object| object.kind == kind && *object.name == *name);
        let before = place.map(|place| objects.remove(place));
        if let Some(after) = &after {
            objects.insert(place.unwrap_or(objects.len()), after.clone());
        }
        self.log.push(Change { actor, at: self.now, before, after, world });
    }
}

/// RFC 7386.
fn merge(target: &mut Value, patch: &Value) {
    let Value::Object(patch) = patch else { return *target = patch.clone() };
    if !target.is_object() {
        *target = json!({});
    }
    let fields = target.as_object_mut().unwrap();
    for (key, value) in patch {
        match fields.get_mut(key) {
            _ if value.is_null() => drop(fields.remove(key)),
            Some(field) => merge(field, value),
            None => merge(fields.entry(key).or_insert(Value::Null), value),
        }
    }
}
