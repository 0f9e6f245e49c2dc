//! A machine's objects and writes, without what differs from one run to the next.

use std::sync::LazyLock;

use regex::Regex;
use sandbox::{Machine, Object, World};
use serde_json::{Value, json};

use crate::support::{RECORD, Recorded};

/// The names that belong to one machine, each with the word that stands for it.
pub struct Names(Vec<(String, &'static str)>);

impl Names {
    /// The machine must still be in its set.
    pub async fn of(world: &World, machine: &Machine) -> Self {
        let (object, node) = (world.machine(machine).await, world.node(machine).await);
        let (set, deployment) =
            (object.controller().unwrap(), &world.deployments(&machine.pool).await[machine.zone - 1]);
        // A name comes before those that it contains.
        let names = [
            (node.uid(), "$NODE_UID"),
            (object.uid(), "$MACHINE_UID"),
            (set.text("/uid"), "$SET_UID"),
            (deployment.uid(), "$DEPLOYMENT_UID"),
            (node.text("/status/nodeInfo/bootID"), "$BOOT_ID"),
            (&machine.node, "$NODE"),
            (&machine.name, "$MACHINE"),
            (set.text("/name"), "$SET"),
            (deployment.name(), "$DEPLOYMENT"),
            (object.label("machine-template-hash").unwrap(), "$TEMPLATE_HASH"),
            (&machine.pool, "$POOL"),
            (world.namespace(), "$NAMESPACE"),
        ];
        Self(names.map(|(name, word)| (name.to_owned(), word)).into())
    }

    /// Puts words in place of these names, and of all times and other UIDs.
    pub fn hide(&self, text: &str) -> String {
        static TIME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\d{4}-\d\d-\d\dT[\d:.]+Z").unwrap());
        static UID: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").unwrap());
        let text = self.0.iter().fold(text.to_owned(), |text, (name, word)| replace_word(&text, name, word));
        UID.replace_all(&TIME.replace_all(&text, "$$TIME"), "$$UID").into()
    }

    /// Puts these names in place of their words.
    pub fn fill_in(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, (name, word)| text.replace(word, name))
    }
}

fn replace_word(text: &str, name: &str, word: &str) -> String {
    let is_part = |neighbour: Option<char>| neighbour.is_some_and(char::is_alphanumeric);
    let mut replaced = text.to_owned();
    for (start, _) in text.rmatch_indices(name) {
        let end = start + name.len();
        if !is_part(text[..start].chars().next_back()) && !is_part(text[end..].chars().next()) {
            replaced.replace_range(start..end, word);
        }
    }
    replaced
}

/// An object or a patch with its record as JSON and not as a string, so that a difference is easy to see.
pub fn unfolded(mut object: Value) -> Value {
    if object.annotation(RECORD).is_some() {
        object["metadata"]["annotations"][RECORD] = object.record();
    }
    object
}

/// All that a hold can change on a machine.
pub async fn portrait(world: &World, machine: &Machine, names: &Names) -> Value {
    let describe = |object: Value| {
        let object = unfolded(object);
        json!({
            "exists": !object.is_null(),
            "labels": object["metadata"]["labels"],
            "annotations": object["metadata"]["annotations"],
            "owners": object.owners(),
            "taints": object["spec"]["taints"],
            "cordoned": object.is_cordoned(),
        })
    };
    let node = world.node(machine).await;
    let portrait = json!({
        "vm": world.vm_exists(machine),
        "machine": describe(world.machine(machine).await),
        "condition": node.condition("Preserved"),
        "node": describe(node.clone()),
    });
    serde_json::from_str(&names.hide(&portrait.to_string())).unwrap()
}
