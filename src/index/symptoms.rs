//! The reasons and messages that could explain a failure. A change to them wakes nobody.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use crate::{
    api::Name,
    hold::{Cause, Symptoms},
    model::Machine,
};

#[derive(Default)]
pub(super) struct KnownSymptoms {
    nodes: HashMap<Name, Arc<[Cause]>>,
    /// Healthy nodes with a problem detector all say the same, and share one copy of it.
    distinct: HashSet<Arc<[Cause]>>,
    machines: HashMap<Name, Arc<Cause>>,
}

impl KnownSymptoms {
    pub fn of(&self, machine: &Machine) -> Symptoms {
        Symptoms {
            conditions: machine.node.as_ref().and_then(|node| self.nodes.get(node)).cloned(),
            manager: self.machines.get(&machine.meta.name).cloned(),
        }
    }

    pub fn put_node(&mut self, name: &str, conditions: Vec<Cause>) {
        if self.nodes.get(name).map_or(&[][..], |known| known) == conditions {
            return;
        }
        let last_use = self.nodes.remove(name).filter(|old| Arc::strong_count(old) == 2);
        last_use.inspect(|old| _ = self.distinct.remove(old));
        if !conditions.is_empty() {
            let shared = self.distinct.get(&conditions[..]).cloned().unwrap_or_else(|| conditions.into());
            self.distinct.insert(shared.clone());
            self.nodes.insert(name.into(), shared);
        }
    }

    pub fn put_machine(&mut self, name: &str, complaint: Option<Cause>) {
        self.machines.remove(name);
        self.machines.extend(complaint.map(|complaint| (name.into(), Arc::new(complaint))));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_nodes_say_is_kept_once_and_only_while_one_says_it() {
        let (mut known, said) = (KnownSymptoms::default(), |text| vec![Cause::of_manager("", text)]);
        for (node, text) in [("a", "fine"), ("b", "fine"), ("c", "for 1m"), ("c", "for 2m")] {
            known.put_node(node, said(text));
        }
        assert_eq!(known.distinct.len(), 2);
        for node in ["a", "b", "c"] {
            known.put_node(node, Vec::new());
        }
        assert!(known.distinct.is_empty() && known.nodes.is_empty());
    }
}
