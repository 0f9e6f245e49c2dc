//! Turns a step into one call, and takes in its reply. A write fails if its object is no longer the one that was
//! decided on.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Index;
use crate::{
    api::{Meta, Name, PatchKind, Resource, Version},
    base::whole_seconds,
    hold::{Absence, ConditionEdit, Edits, MarkKey, Step, keys},
    installation::Side,
    model::{Node, Taint},
    provider::Provider,
};

pub struct Call {
    pub object: Object,
    pub name: Name,
    /// `None` for a read.
    pub write: Option<Write>,
}

#[derive(Clone)]
pub enum Object {
    Machine(Resource),
    Node,
}

impl Object {
    /// What carries the record.
    fn machine(provider: &dyn Provider) -> Self {
        provider.machines().map_or(Self::Node, Self::Machine)
    }

    pub fn side(&self) -> Side {
        if let Self::Machine(_) = self { Side::Control } else { Side::Target }
    }

    pub fn resource(&self) -> &Resource {
        if let Self::Machine(resource) = self { resource } else { const { &Resource::NODES } }
    }
}

pub enum Write {
    Patch { subresource: &'static str, kind: PatchKind, version: Version, patch: Value },
    Delete { uid: String, version: Version },
}

impl Call {
    pub fn read_node(name: Name) -> Self {
        Self { object: Object::Node, name, write: None }
    }

    pub fn read_machine(provider: &dyn Provider, name: Name) -> Self {
        Self { object: Object::machine(provider), name, write: None }
    }

    /// The write for a step on a machine, built from the same view as the decision.
    pub fn new(index: &Index, name: &str, step: &Step) -> Option<Self> {
        let (fleet, provider) = (&index.fleet, &index.provider);
        let machine = fleet.machine(name)?;
        let version = machine.meta.version.clone();
        let write = match step {
            Step::Read(_) => return None,
            Step::Node { edits, condition } => {
                return Some(Self::on_node(fleet.node_of(machine)?, edits, condition.as_ref(), index.time.now));
            }
            Step::Machine { edits, owners, .. } => {
                let mut patch = metadata_patch(edits);
                if let Some(owners) = owners.as_ref().and_then(|edit| provider.owners(fleet, machine, edit)) {
                    patch["metadata"]["ownerReferences"] = json!(owners);
                    if let Some(spec) = provider.restored_spec(fleet, machine) {
                        patch["spec"] = spec;
                    }
                }
                Write::Patch { subresource: "", kind: PatchKind::Merge, version, patch }
            }
            Step::PeerDeadline(deadline) => Write::Patch {
                subresource: "/status",
                kind: PatchKind::Merge,
                version,
                patch: provider.peer_deadline(*deadline)?,
            },
            // Where a Node stands for itself there is no machine, and nothing that we may delete.
            Step::Delete(_) => provider.machines().map(|_| Write::Delete { uid: machine.meta.uid.clone(), version })?,
        };
        Some(Self { object: Object::machine(&**provider), name: name.into(), write: Some(write) })
    }

    /// A write to a Node's status can change its metadata too, so most steps take one call. Only the spec cannot go
    /// with the condition. It then goes alone, and the next decision brings the rest.
    pub(super) fn on_node(node: &Node, edits: &Edits, condition: Option<&ConditionEdit>, now: Timestamp) -> Self {
        let (subresource, kind, patch) = match (spec_patch(node, edits), condition) {
            (None, None) => ("", PatchKind::Merge, metadata_patch(edits)),
            (Some(spec), Some(_)) => ("", PatchKind::Merge, json!({"spec": spec})),
            (Some(spec), None) => {
                let mut patch = metadata_patch(edits);
                patch["spec"] = spec;
                ("", PatchKind::Merge, patch)
            }
            (None, Some(condition)) => {
                let mut patch = metadata_patch(edits);
                patch["status"] = json!({"conditions": [condition_patch(node, condition, now)]});
                ("/status", PatchKind::Strategic, patch)
            }
        };
        let write = Some(Write::Patch { subresource, kind, version: node.meta.version.clone(), patch });
        Self { object: Object::Node, name: node.meta.name.clone(), write }
    }
}

fn metadata_patch(edits: &Edits) -> Value {
    let mut patch = json!({"metadata": {}});
    for (mark, value) in edits {
        match mark {
            MarkKey::Label(key) => patch["metadata"]["labels"][key] = json!(value),
            MarkKey::Annotation(key) => patch["metadata"]["annotations"][key] = json!(value),
            MarkKey::Taint(_) => {}
        }
    }
    patch
}

fn spec_patch(node: &Node, edits: &Edits) -> Option<Value> {
    let taints = edited_taints(node, edits).map(|taints| ("taints", json!(taints)));
    let cordon =
        edits.get(&MarkKey::Taint(keys::CORDON.into())).map(|to| ("unschedulable", json!(to.as_ref().map(|_| true))));
    (taints.is_some() || cordon.is_some()).then(|| taints.into_iter().chain(cordon).collect())
}

fn edited_taints(node: &Node, edits: &Edits) -> Option<Vec<Taint>> {
    let mut edited = None;
    for (mark, value) in edits {
        let MarkKey::Taint(key) = mark else { continue };
        if key == keys::CORDON {
            continue;
        }
        let taints = edited.get_or_insert_with(|| node.taints.to_vec());
        let mark = Taint::marking(key);
        taints.retain(|taint| taint.key != mark.key || taint.effect != mark.effect);
        taints.extend(value.as_ref().map(|_| mark));
    }
    edited
}

fn condition_patch(node: &Node, edit: &ConditionEdit, now: Timestamp) -> Value {
    let ConditionEdit::Set(new) = edit else { return json!({"type": keys::CONDITION, "$patch": "delete"}) };
    let now = whole_seconds(now);
    let mut condition = json!({
        "type": keys::CONDITION,
        "status": if new.held { "True" } else { "False" },
        "reason": new.reason,
        "message": new.message,
        "lastHeartbeatTime": now,
    });
    if node.preserved.as_ref().is_none_or(|old| old.held != new.held) {
        condition["lastTransitionTime"] = json!(now);
    }
    condition
}

impl Index {
    /// The UID of a call's object. Taken before the call, it tells which object is gone if the answer is that none exists.
    pub fn uid_of(&self, call: &Call) -> Option<String> {
        let meta = match call.object {
            Object::Machine(_) => &self.fleet.machine(&call.name)?.meta,
            Object::Node => &self.fleet.nodes.get(&call.name)?.meta,
        };
        Some(meta.uid.clone())
    }

    /// Takes in a call's object as it now is.
    pub fn see_reply(&mut self, call: &Call, text: &str) -> serde_json::Result<()> {
        match (&call.object, &call.write) {
            (Object::Machine(_), _) => self.see_machine(text),
            (Object::Node, None) => self.see_read_node(text)?,
            (Object::Node, Some(_)) => self.see_node(text)?,
        }
        Ok(())
    }

    /// Takes in the API server's word that a call's object does not exist.
    pub fn see_not_found(&mut self, call: &Call, uid: String) {
        let last = Meta { name: call.name.clone(), uid, version: Version::newest(), ..Meta::default() };
        match call.object {
            Object::Machine(_) => self.machine_gone(&last, Absence::NotFound),
            Object::Node => self.node_gone(&last, Absence::NotFound),
        }
    }
}
