//! Turns a step into one call. A write fails if its object is no longer the one that was
//! decided on.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::cache::{Cache, Collection};
use crate::{
    api::{Meta, Name, PatchKind, Resource, Version},
    base::whole_seconds,
    hold::{ConditionEdit, Edits, MarkKey, Step, keys},
    installation::Side,
    model::{Fleet, Node, Taint},
    provider::Provider,
};

pub struct Call {
    /// The kind of machine that it is for. `None` for a Node.
    pub machines: Option<Resource>,
    pub name: Name,
    /// `None` for a read.
    pub write: Option<Write>,
}

pub enum Write {
    Patch { kind: PatchKind, version: Version, patch: Value },
    Delete { uid: String, version: Version },
}

impl Call {
    pub fn read(machines: Option<Resource>, name: &str) -> Self {
        Self { machines, name: name.into(), write: None }
    }

    pub fn target(&self) -> (Side, &Resource, Collection) {
        match &self.machines {
            Some(machines) => (Side::Control, machines, Collection::Machines),
            None => (Side::Target, const { &Resource::NODES }, Collection::Nodes),
        }
    }

    /// Its object, as the cache has it.
    pub fn known<'a>(&self, fleet: &'a Fleet) -> Option<&'a Meta> {
        if self.machines.is_some() {
            Some(&fleet.machine(&self.name)?.meta)
        } else {
            Some(&fleet.nodes.get(&self.name)?.meta)
        }
    }

    /// The write for a step on a machine, built from the same view as the decision.
    pub fn new(cache: &Cache, name: &str, step: &Step, now: Timestamp) -> Option<Self> {
        let (fleet, provider) = (cache.fleet(), &**cache.provider());
        let machine = fleet.machine(name)?;
        let version = machine.meta.version.clone();
        let write = match step {
            Step::Read(_) => return None,
            Step::Node { edits, condition } => {
                return Some(Self::on_node(provider, fleet.node_of(machine)?, edits, condition.as_ref(), now));
            }
            Step::Machine { edits, owners, .. } => {
                let mut patch = metadata_patch(edits);
                if let Some(owners) = owners.as_ref().and_then(|edit| provider.owners(fleet, machine, edit)) {
                    patch["metadata"]["ownerReferences"] = json!(owners);
                    if let Some(spec) = provider.restored_spec(fleet, machine) {
                        patch["spec"] = spec;
                    }
                }
                Write::Patch { kind: PatchKind::Main, version, patch }
            }
            Step::PeerDeadline(deadline) => {
                Write::Patch { kind: PatchKind::Status, version, patch: provider.peer_deadline(*deadline)? }
            }
            // Where a Node stands for itself there is no machine, and nothing that we may delete.
            Step::Delete(_) => provider.machines().map(|_| Write::Delete { uid: machine.meta.uid.clone(), version })?,
        };
        Some(Self { machines: provider.machines(), name: name.into(), write: Some(write) })
    }

    /// A write to a Node's status can change its metadata too, so most steps take one call. Only the spec cannot go
    /// with the condition. It then goes alone, and the next decision brings the rest.
    pub fn on_node(
        provider: &dyn Provider,
        node: &Node,
        edits: &Edits,
        condition: Option<&ConditionEdit>,
        now: Timestamp,
    ) -> Self {
        let (kind, patch) = match (spec_patch(provider, node, edits), condition) {
            (None, None) => (PatchKind::Main, metadata_patch(edits)),
            (Some(spec), Some(_)) => (PatchKind::Main, json!({"spec": spec})),
            (Some(spec), None) => {
                let mut patch = metadata_patch(edits);
                patch["spec"] = spec;
                (PatchKind::Main, patch)
            }
            (None, Some(condition)) => {
                let mut patch = metadata_patch(edits);
                patch["status"] = json!({"conditions": [condition_patch(node, condition, now)]});
                (PatchKind::StatusByKey, patch)
            }
        };
        let write = Some(Write::Patch { kind, version: node.meta.version.clone(), patch });
        Self { machines: None, name: node.meta.name.clone(), write }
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

fn spec_patch(provider: &dyn Provider, node: &Node, edits: &Edits) -> Option<Value> {
    let taints = edited_taints(provider, node, edits).map(|taints| ("taints", json!(taints)));
    let cordon =
        edits.get(&MarkKey::Taint(keys::CORDON.into())).map(|to| ("unschedulable", json!(to.as_ref().map(|_| true))));
    (taints.is_some() || cordon.is_some()).then(|| taints.into_iter().chain(cordon).collect())
}

fn edited_taints(provider: &dyn Provider, node: &Node, edits: &Edits) -> Option<Vec<Taint>> {
    let mut edited = None;
    for (mark, value) in edits {
        let MarkKey::Taint(key) = mark else { continue };
        if key == keys::CORDON {
            continue;
        }
        let taints = edited.get_or_insert_with(|| node.taints.to_vec());
        let mark = provider.taint(key);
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
