//! Turns a step into one call, and feeds the reply back into the index. Every write to a Machine or a Node is made
//! here, as a patch or a delete that fails if the object is no longer the one that was decided on.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Controller, index::Index, queue::Key};
use crate::{
    api::{Error, Meta, Name, Node, PatchKind, Resource, Taint, Version},
    hold::{self, Absence, ConditionEdit, Edits, Slot, keys, time::whole_seconds},
    provider::Provider,
};

/// One call about one object.
pub struct Call {
    object: Object,
    name: Name,
    action: Action,
}

#[derive(Clone)]
enum Object {
    Machine(Resource),
    Node,
}

impl Object {
    /// What carries the record.
    fn machine(provider: &dyn Provider) -> Self {
        provider.machines().map_or(Self::Node, Self::Machine)
    }
}

enum Action {
    Read,
    Patch { subresource: &'static str, kind: PatchKind, version: Version, patch: Value },
    Delete { uid: String, version: Version },
}

impl Call {
    pub fn read_node(name: Name) -> Self {
        Self { object: Object::Node, name, action: Action::Read }
    }

    pub fn read_machine(provider: &dyn Provider, name: Name) -> Self {
        Self { object: Object::machine(provider), name, action: Action::Read }
    }

    /// The write for an action on a machine, built from the same view as the decision.
    pub fn new(index: &Index, name: &str, step: &hold::Action) -> Option<Self> {
        let (fleet, provider) = (&index.fleet, &index.provider);
        let machine = fleet.machine(name)?;
        let version = machine.meta.version.clone();
        let action = match step {
            hold::Action::Read(_) => return None,
            hold::Action::Node { edits, condition } => {
                return Some(Self::on_node(fleet.node_of(machine)?, edits, condition.as_ref()));
            }
            hold::Action::Machine { edits, owners, .. } => {
                let mut patch = metadata_patch(edits);
                if let Some(owners) = owners.as_ref().and_then(|edit| provider.owners(fleet, machine, edit)) {
                    patch["metadata"]["ownerReferences"] = json!(owners);
                }
                Action::Patch { subresource: "", kind: PatchKind::Merge, version, patch }
            }
            hold::Action::PeerDeadline(deadline) => Action::Patch {
                subresource: "/status",
                kind: PatchKind::Merge,
                version,
                patch: provider.peer_deadline(*deadline)?,
            },
            // Where a Node stands for itself there is no machine, and nothing that we may delete.
            hold::Action::Delete(_) => {
                provider.machines().map(|_| Action::Delete { uid: machine.meta.uid.clone(), version })?
            }
        };
        Some(Self { object: Object::machine(&**provider), name: name.into(), action })
    }

    /// A write to a Node's status can change its metadata too, so most steps take one call. Only the taint cannot go
    /// with the condition. It then goes alone, and the next decision brings the rest.
    pub fn on_node(node: &Node, edits: &Edits, condition: Option<&ConditionEdit>) -> Self {
        let (subresource, kind, patch) = match (edited_taints(node, edits), condition) {
            (None, None) => ("", PatchKind::Merge, metadata_patch(edits)),
            (Some(taints), Some(_)) => ("", PatchKind::Merge, json!({"spec": {"taints": taints}})),
            (Some(taints), None) => {
                let mut patch = metadata_patch(edits);
                patch["spec"] = json!({"taints": taints});
                ("", PatchKind::Merge, patch)
            }
            (None, Some(condition)) => {
                let mut patch = metadata_patch(edits);
                patch["status"] = json!({"conditions": [condition_patch(node, condition)]});
                ("/status", PatchKind::Strategic, patch)
            }
        };
        let action = Action::Patch { subresource, kind, version: node.meta.version.clone(), patch };
        Self { object: Object::Node, name: node.meta.name.clone(), action }
    }

    /// The kind of its object.
    pub fn kind(&self) -> &'static str {
        if let Object::Machine(resource) = &self.object { resource.kind } else { Resource::NODES.kind }
    }
}

fn metadata_patch(edits: &Edits) -> Value {
    let mut patch = json!({"metadata": {}});
    for (slot, value) in edits {
        match slot {
            Slot::Label(key) => patch["metadata"]["labels"][key] = json!(value),
            Slot::Annotation(key) => patch["metadata"]["annotations"][key] = json!(value),
            Slot::Taint(_) => {}
        }
    }
    patch
}

fn edited_taints(node: &Node, edits: &Edits) -> Option<Vec<Taint>> {
    let mut edited = None;
    for (slot, value) in edits {
        let Slot::Taint(key) = slot else { continue };
        let taints = edited.get_or_insert_with(|| node.taints.to_vec());
        taints.retain(|taint| taint.key != *key || taint.effect != Taint::NO_SCHEDULE);
        taints.extend(value.as_ref().map(|_| Taint {
            key: key.clone(),
            effect: Taint::NO_SCHEDULE.into(),
            ..Taint::default()
        }));
    }
    edited
}

fn condition_patch(node: &Node, edit: &ConditionEdit) -> Value {
    let ConditionEdit::Set(new) = edit else { return json!({"type": keys::CONDITION, "$patch": "delete"}) };
    let now = whole_seconds(Timestamp::now());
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

impl Controller {
    /// Makes the call. If its object has changed or gone, that is read instead, so that the next decision knows.
    pub(super) async fn apply(&self, call: Call) -> Result<(), Error> {
        let Call { object, name, action } = call;
        let (api, resource) = match &object {
            Object::Machine(resource) => (&self.control, resource),
            Object::Node => (&self.target, &Resource::NODES),
        };
        let (path, is_read) = (resource.path_of(&name), matches!(action, Action::Read));
        let known = self.if_gone(&object, &name);
        let written = match action {
            Action::Read => None,
            Action::Patch { subresource, kind, version, patch } => {
                tracing::debug!(path, subresource, %patch, "patching");
                Some(api.patch(&format!("{path}{subresource}"), kind, &version, patch).await)
            }
            Action::Delete { uid, version } => {
                tracing::info!(machine = &*name, "deleting a detached machine whose hold is over");
                let deleted =
                    api.delete(&path, &uid, json!({"preconditions": {"resourceVersion": version.as_str()}})).await;
                // The reply does not say whether finalizers keep the object.
                deleted.err().map(Err)
            }
        };
        let reply = match written {
            Some(Ok(reply)) => Some(reply),
            Some(Err(error)) if !error.is_conflict() && !error.is_not_found() => return Err(error),
            _ => api.get_object(resource, &name).await?,
        };
        let mut index = self.index();
        match (object, reply, known) {
            (Object::Machine(_), Some(text), _) => index.see_machine(&text),
            (Object::Node, Some(text), _) => {
                if is_read {
                    index.revive(Key::Node(name), &text);
                }
                index.see_node(Node::parse(&text)?);
            }
            (Object::Machine(_), None, Some(last)) => index.machine_gone(&last, Absence::NotFound),
            (Object::Node, None, Some(last)) => index.node_gone(&last, Absence::NotFound),
            (_, None, None) => {}
        }
        Ok(())
    }

    /// The object that the index has under this name, as it would be if a read then found nothing: gone for good.
    fn if_gone(&self, object: &Object, name: &str) -> Option<Meta> {
        let index = self.index();
        let meta = match object {
            Object::Machine(_) => &index.fleet.machine(name)?.meta,
            Object::Node => &index.fleet.nodes.get(name)?.meta,
        };
        Some(Meta { name: name.into(), uid: meta.uid.clone(), version: Version::newest(), ..Meta::default() })
    }
}
