//! What a shoot's Machines show of its holds.

use jiff::Timestamp;
use serde_json::json;

use super::objects::provider;
use crate::{
    api::{Api, Error, Meta, Resource, only_with},
    base::printable,
    hold::{State, Stored, keys},
    model::Machine,
    provider::{FORCE_DELETION, MACHINES},
};

#[derive(Default)]
pub struct Holds {
    /// Whether the list had any machine.
    pub has_machines: bool,
    /// The machines whose hold has not ended, or which are out of their set.
    machines: Vec<Machine>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Running {
    pub deadline: Timestamp,
    /// The Node's name, or that of a Machine without one.
    pub name: String,
    pub destroys_vm: bool,
}

pub fn held_machines() -> Resource {
    MACHINES.with_labels(keys::HELD_SELECTOR)
}

fn is_unfinished(machine: &Machine) -> bool {
    let Some(record) = machine.record.record() else { return machine.record != Stored::Nothing };
    matches!(record.state, State::Held(_) | State::Ending(_)) || record.placement.is_outside()
}

impl Holds {
    pub async fn among(api: &Api, machines: Resource, namespace: &str) -> anyhow::Result<Self> {
        let (provider, mut holds) = (provider(namespace)?, Self::default());
        let keep = |text: &str| {
            holds.has_machines = true;
            let machine = provider.read_machine(text).or_else(|_| Meta::of(text).map(Machine::new));
            holds.machines.extend(machine.ok().filter(is_unfinished));
        };
        api.list(&machines.within(namespace), keep).await?;
        Ok(holds)
    }

    /// The next to end comes first.
    pub fn running(&self) -> Vec<Running> {
        let running = |machine: &Machine| {
            Some(Running {
                deadline: machine.hold()?.deadline,
                name: printable(machine.node.as_ref().unwrap_or(&machine.meta.name)),
                destroys_vm: machine.fate(None).at_deadline(machine.hold()).destroys_vm(),
            })
        };
        let mut all: Vec<_> = self.machines.iter().filter_map(running).collect();
        all.sort();
        all
    }

    /// The machines that the controller is not done with, in words.
    pub fn unfinished(&self) -> Option<String> {
        let first = &self.machines.first()?.meta.name;
        Some(match self.machines.len() - 1 {
            0 => format!("the machine {first}"),
            more => format!("the machine {first} and {more} more"),
        })
    }

    /// No set would ever remove these. MCM deletes their VMs now, or when it next runs.
    pub async fn delete_detached(&self, api: &Api, namespace: &str) -> Result<(), Error> {
        for Machine { meta, .. } in self.machines.iter().filter(|it| it.origin().is_some() && !it.meta.is_deleting()) {
            match api.delete(&MACHINES.within(namespace), &meta.name, &only_with(&meta.uid)).await {
                Err(error) if error.is_not_found() => {}
                outcome => drop(outcome?),
            }
        }
        Ok(())
    }

    /// Gardener does this to every machine of a hibernating shoot, but only after it has waited for us.
    pub async fn hurry_detached(&self, api: &Api, namespace: &str) -> Result<(), Error> {
        let is_slow = |machine: &&Machine| machine.origin().is_some() && !machine.meta.labels.has(FORCE_DELETION);
        for Machine { meta, .. } in self.machines.iter().filter(is_slow) {
            let label = json!({"metadata": {"labels": {FORCE_DELETION: "True"}}});
            match api.merge(&MACHINES.within(namespace), meta, label).await {
                // The next look tries again.
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                outcome => drop(outcome?),
            }
        }
        Ok(())
    }
}
