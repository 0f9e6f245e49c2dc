//! Takes in a Node.

use super::{Index, Key, machines::differs};
use crate::{
    api::Meta,
    hold::{Absence, Cause, Confirmed, evidence_of_absence},
    model::{Machine, Node, cordon},
};

impl Index {
    pub(super) fn see_node(&mut self, text: &str) -> serde_json::Result<()> {
        Node::parse_with_symptoms(text).map(|(node, symptoms)| self.put_node(node, symptoms, text))
    }

    pub(super) fn put_node(&mut self, mut node: Node, symptoms: Vec<Cause>, text: &str) {
        if self.tombstones.has(&node.meta) {
            return;
        }
        let author = node.unschedulable.then(|| cordon::Author::of(&node, Node::cordoned_through(text).as_deref()));
        node.meta.labels.keep(|key| self.is_used(key));
        node.meta.annotations.keep(|key| self.is_used(key));
        let name = node.meta.name.clone();
        // One record in memory serves both objects.
        if let Some(machine) = self.fleet.machine_of(&name).filter(|machine| machine.record == node.record) {
            node.record = machine.record.clone();
        }
        let (mut changed, mut health_changed) = (true, true);
        if let Some(old) = self.fleet.nodes.get(&name) {
            if old.meta.version >= node.meta.version {
                return;
            }
            if old.meta.uid == node.meta.uid {
                keep_start_of_unreadiness(old, &mut node);
            }
            changed = differs(&**old, &mut node, |node| &mut node.meta.version, &old.meta.version);
            health_changed = statuses(old).ne(statuses(&node));
        }
        self.sizes.see(self.fleet.nodes.get(&name).map(AsRef::as_ref), &node);
        self.symptoms.put_node(&name, symptoms);
        changed |= self.cordons.remove(&name) != author;
        self.cordons.extend(author.map(|author| (name.clone(), author)));
        let itself = self.provider.machines().is_none().then(|| Machine::of_node(&node));
        self.fleet.put_node(node);
        if let Some(machine) = itself {
            self.put_machine(machine);
        }
        if changed {
            self.wake_node(&name);
        }
        if let Some(machine) = self.fleet.machine_of(&name).filter(|_| health_changed) {
            self.wake_followers(&self.pool_of(machine));
        }
    }

    pub(super) fn node_gone(&mut self, last: &Meta, absence: Absence) {
        let is_known = self.fleet.nodes.get(&last.name).is_some_and(|known| known.meta.uid == last.uid);
        let is_work_left = is_known && self.has_work_left(self.fleet.machine_of(&last.name));
        let Some(evidence) = evidence_of_absence(absence, is_work_left) else {
            self.unwatched.insert(Key::Node(last.name.clone()));
            return self.wake_node(&last.name);
        };
        self.tombstones.add(last);
        if is_known {
            self.drop_node(&last.name, evidence);
        }
    }

    fn drop_node(&mut self, name: &str, evidence: Confirmed) {
        if self.provider.machines().is_none() {
            self.drop_machine(name, evidence);
        }
        self.unwatched.remove(&Key::Node(name.into()));
        self.unmarking.remove(name);
        self.cordons.remove(name);
        self.sizes.forget(name);
        self.symptoms.put_node(name, Vec::new());
        self.notes.remove(&Key::Node(name.into()));
        if self.fleet.nodes.remove(name).is_some() {
            self.wake_node(name);
        }
    }

    /// Takes in a Node that a read has found, even if a watch has dropped it.
    pub(super) fn see_read_node(&mut self, text: &str) -> serde_json::Result<()> {
        let (node, symptoms) = Node::parse_with_symptoms(text)?;
        if self.tombstones.revive(&node.meta) {
            self.unwatched.insert(Key::Node(node.meta.name.clone()));
        }
        self.put_node(node, symptoms, text);
        Ok(())
    }

    /// Takes in a Node from a list of the held ones, which the watch's selector may leave out.
    pub fn see_held_node(&mut self, text: &str) {
        let Ok((node, symptoms)) = Node::parse_with_symptoms(text) else { return };
        if !self.fleet.nodes.contains_key(&node.meta.name) {
            if node.record.record().is_none_or(|record| record.namespace != self.namespace) {
                return;
            }
            self.tombstones.revive(&node.meta);
            self.unwatched.insert(Key::Node(node.meta.name.clone()));
        }
        self.put_node(node, symptoms, text);
    }
}

fn statuses(node: &Node) -> impl Iterator<Item = (&str, Option<bool>)> {
    node.conditions.iter().map(|condition| (&*condition.kind, condition.status))
}

/// Each change between `False` and `Unknown` dates `Ready` anew, and a node that flaps so would never count as failed.
fn keep_start_of_unreadiness(old: &Node, new: &mut Node) {
    let before = old.condition("Ready").filter(|ready| ready.status != Some(true)).and_then(|ready| ready.since);
    if let Some(ready) = new.conditions.iter_mut().find(|it| &*it.kind == "Ready" && it.status != Some(true)) {
        ready.since = ready.since.into_iter().chain(before).min();
    }
}
