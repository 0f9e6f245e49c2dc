//! Gathers the facts about one machine from the index, and asks the core.

use jiff::Timestamp;

use super::{
    index::{Index, Notes, claim_of},
    queue::Key,
};
use crate::{
    api::{Node, Taint},
    hold::{
        self, Claim, Cordon, Decision, Facts, Health, Lifecycle, MachineFacts, NodeFacts, Resources, Slot, Status, Step,
    },
    provider::Machine,
};

/// What is the same of a Node under every provider.
pub fn node_facts(node: &Node) -> NodeFacts {
    let mut found = node.meta.found();
    let taints = node.taints.iter().filter(|taint| taint.effect == Taint::NO_SCHEDULE);
    found.extend(taints.map(|taint| (Slot::Taint(taint.key.clone()), String::new())));
    NodeFacts {
        uid: node.meta.uid.clone(),
        copy: node.record.clone(),
        found,
        request: node.meta.request(),
        conditions: node.conditions.to_vec(),
        preserved: node.preserved.as_deref().cloned(),
        cordon: if node.unschedulable { Cordon::ByPerson } else { Cordon::None },
        deleting: node.meta.is_deleting(),
        boot_id: node.boot_id.clone(),
        size: Resources::of_machine(node.capacity.iter().map(|(name, amount)| (name.to_string(), *amount))),
        ..NodeFacts::default()
    }
}

fn machine_facts(machine: &Machine) -> MachineFacts {
    MachineFacts {
        name: machine.meta.name.to_string(),
        record: machine.record.clone(),
        found: machine.meta.found(),
        request: machine.meta.request(),
        status: machine.status.clone(),
        vm: machine.vm,
        deleting: machine.meta.is_deleting(),
        ..MachineFacts::default()
    }
}

impl Index {
    /// Decides about a machine, and reserves in its pool what the step would take. Both happen under one lock, which
    /// is what makes a limit hold under parallel workers.
    pub fn decide(&mut self, name: &str, node_is_fresh: bool) -> Option<Decision> {
        let key = Key::Machine(name.into());
        let machine = self.fleet.machine(name)?;
        let pool = self.pool_of(machine);
        let settings = self.pools.settings(&pool, &*self.provider, &self.fleet);

        let node = self.fleet.node_of(machine);
        let (mut described, mut described_node) = (machine_facts(machine), node.map(node_facts));
        self.provider.describe(&self.fleet, machine, &mut described, node.zip(described_node.as_mut()));
        let lifecycle = match self.provider.lifecycle(&self.fleet, machine) {
            Lifecycle::Running if self.uninstalling => Lifecycle::Uninstalling,
            other => other,
        };
        let facts = Facts {
            namespace: &self.namespace,
            machine: described,
            node: described_node,
            node_is_fresh: node_is_fresh || machine.node.is_none(),
            pool: pool.to_string(),
            settings: &settings,
            usage: &self.pools.get(&pool)?.usage,
            lifecycle,
            pool_is_empty: self.leaves_pool_empty(machine, &pool),
            drain: self.notes.get(&key).and_then(|notes| notes.drain.clone()),
        };
        let decision = hold::decide(&facts, Timestamp::now());

        let mut notes = self.notes.remove(&key).unwrap_or_default();
        if decision.remark != notes.remark {
            self.report(machine, decision.remark.iter().cloned().collect(), &machine.record);
        }
        notes.remark.clone_from(&decision.remark);
        notes.failed = decision.health == Health::Failed && !machine.meta.is_deleting();
        notes.drain = notes.drain.filter(|_| decision.drain.is_some() || decision.step.is_some());
        if notes != Notes::default() {
            self.notes.insert(key, notes);
        }

        let follows = decision.follows_pool || machine.origin().is_some();
        let (stored, deleting) = (claim_of(machine), machine.meta.is_deleting());
        self.pools.follow(name, follows.then_some(&pool));
        match &decision.step {
            Some(Step::Machine { record: Some(record), .. }) => {
                self.claim(name, &pool, stored.or(Claim::of(record, deleting)));
            }
            // A write that timed out may still land, so its reservation stands while it is tried again.
            Some(_) => {}
            None => self.claim(name, &pool, stored),
        }
        Some(decision)
    }

    /// Whether this machine is held, down and in its place, and no other machine of its pool works.
    fn leaves_pool_empty(&self, machine: &Machine, pool: &str) -> bool {
        let hold = machine.record.record().and_then(hold::Record::hold);
        let works = |other: &Machine| {
            matches!(other.status, Status::Running | Status::Unwatched)
                && self.fleet.node_of(other).is_some_and(|node| node.is("Ready"))
                && other.meta.name != machine.meta.name
                && *self.pool_of(other) == *pool
        };
        hold.is_some_and(|hold| hold.condition.is_down())
            && machine.origin().is_none()
            && !self.fleet.machines().any(works)
    }
}
