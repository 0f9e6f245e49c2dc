//! Gathers the facts about one machine from the index, and asks the core.

use std::cell::LazyCell;

use super::{
    Index, Key, Live,
    index::Notes,
    machines::claim_of,
    sizes::as_size,
    vacancy::{Surroundings, has_just_returned},
};
use crate::{
    base::{Length, whole_seconds},
    hold::{
        self, Claim, Cordon, Decision, Facts, HIBERNATION_DELAY, Health, HoldEvent, Lifecycle, MachineFacts,
        ManagerFacts, MarkKey, NodeFacts, NodeWatch, Read, Reads, Status, Step, Warning, keys,
    },
    model::{Fleet, Machine, Node, Taint},
};

/// While the cache and a live read disagree, no watch can be trusted to tell of the next change.
const LOOK_AGAIN: Length = Length::seconds(3);

/// What is the same of a Node under every provider.
pub fn node_facts(node: &Node) -> NodeFacts {
    let mut found = node.meta.found();
    // The taint that mirrors a cordon comes and goes a moment after it.
    let taints = node
        .taints
        .iter()
        .filter(|taint| taint.effect == Taint::marking(&taint.key).effect && taint.key != keys::CORDON);
    let taints = taints.map(|taint| taint.key.as_str()).chain(node.unschedulable.then_some(keys::CORDON));
    found.extend(taints.map(|key| (MarkKey::Taint(key.into()), String::new())));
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
        size: as_size(&node.capacity),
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
    pub fn decide(&mut self, name: &str, live: &Live) -> Option<Decision> {
        let (key, now) = (Key::Machine(name.into()), self.time.now);
        let machine = self.fleet.machine(name)?;
        let pool = live.pool.as_ref().map_or_else(|| self.pool_of(machine), |pool| pool.name.clone());
        let cached_settings = self.pools.settings(&pool, &*self.provider, &self.fleet);

        let node = self.fleet.node_of(machine);
        let (mut described, mut described_node) = (machine_facts(machine), node.map(|node| self.node_facts(node)));
        self.provider.describe(&self.fleet, machine, &mut described, node.zip(described_node.as_mut()));
        if self.nodes == NodeWatch::NeverListed && live.reads.node != Read::Done(()) {
            described.vm = machine.vm;
        }
        let mut manager = self.provider.intentions(&self.fleet, machine);
        let members = live.pool.as_ref().filter(|_| live.reads.members == Read::Done(()));
        let is_disputed =
            members.is_some_and(|pool| self.correct_standing(&pool.fleet, machine, &mut described, &mut manager));
        let lifecycle =
            match self.provider.lifecycle(live.pool.as_ref().map_or(&self.fleet, |pool| &pool.fleet), machine) {
                Lifecycle::Running if self.cleanup.is_some() => Lifecycle::Uninstalling,
                other => other,
            };
        let (usage, has_just_returned) = (&self.pools.get(&pool)?.usage, has_just_returned(machine, now));
        let surroundings = Surroundings { provider: &*self.provider, cache: &self.fleet, live, usage, now };
        let vacancy = surroundings.vacancy(machine, &mut described);
        let facts = Facts {
            namespace: &self.namespace,
            machine: described,
            node: described_node,
            pool: pool.to_string(),
            settings: live.pool.as_ref().map_or(&cached_settings, |pool| &pool.settings),
            usage,
            lifecycle,
            pool_is_empty: self.leaves_pool_empty(machine, &pool),
            drain: self.notes.get(&key).and_then(|notes| notes.drain.clone()),
            pinned: self.notes.get(&key).and_then(|notes| notes.pinned.clone()),
            reads: Reads { node: if machine.node.is_some() { live.reads.node } else { Read::Done(()) }, ..live.reads },
            own_clock: self.time.own(),
            nodes: self.nodes,
            pool_in_doubt: !self.watches_down.is_empty() || self.fleet.lacks_owner_of(machine),
            cleanup: self.cleanup,
            cordon_is_anothers: node.and_then(|it| self.cordons.get(&it.meta.name)).is_some_and(|it| it.is_another),
            manager,
            vacancy,
            has_just_returned,
            hibernates_at: self.fleet.plan.next_hibernation(HIBERNATION_DELAY.before(whole_seconds(now))),
            symptoms: self.symptoms.of(machine),
        };
        let may_start_sick =
            !machine.is_held() && matches!(Health::of(&facts, now), Health::Failed | Health::Unhealthy { .. });
        let size = LazyCell::new(|| node.filter(|_| may_start_sick).map(|it| self.size_of_kind(machine, it, &pool)));
        let mut decision = hold::decide(&facts, &|| size.clone(), now);
        if is_disputed {
            decision.wake_at = decision.wake_at.into_iter().chain([LOOK_AGAIN.after(now)]).min();
        }

        let mut notes = self.notes.remove(&key).unwrap_or_default();
        if !matches!(decision.step, Some(Step::Read(_))) {
            let remark = decision.remark.clone().filter(|_| decision.remark != notes.remark);
            self.pending.reports.extend(remark.map(|remark| self.report_of(machine, remark)));
            notes.remark.clone_from(&decision.remark);
        }
        notes.failed = decision.health == Health::Failed && !machine.meta.is_deleting() && !manager.is_parked;
        notes.drain = notes.drain.filter(|_| decision.drain.is_some_and(|it| it.evicts) || decision.step.is_some());
        notes.pinned = notes.pinned.filter(|_| decision.drain.is_some() || decision.step.is_some());
        notes.refused_write = notes.refused_write.filter(|_| decision.step.is_some());
        if notes != Notes::default() {
            self.notes.insert(key, notes);
        }

        let follows = decision.follows_pool || machine.origin().is_some() || has_just_returned;
        let (stored, deleting) = (claim_of(machine), machine.meta.is_deleting());
        self.pools.follow(name, follows.then_some(&pool));
        match &decision.step {
            Some(Step::Machine { record, .. }) => {
                let next = record.as_ref().map(|record| Claim::of(record, deleting)).unwrap_or_default();
                self.claim(name, &pool, stored.reserve(next, has_just_returned));
            }
            // A write that timed out may still land, so its reservation stands while it is tried again.
            Some(_) => {}
            None => self.claim(name, &pool, stored),
        }
        Some(decision)
    }

    fn node_facts(&self, node: &Node) -> NodeFacts {
        let mut facts = node_facts(node);
        facts.size = self.remembered_size(node).unwrap_or(facts.size);
        if self.cordons.get(&node.meta.name).is_some_and(|author| author.is_program) {
            facts.cordon = Cordon::ByProgram;
        }
        facts
    }

    /// Puts what a set wants of a machine by a `live` read in place of what it wants by the cache. Returns whether they differ.
    fn correct_standing(
        &self,
        live: &Fleet,
        machine: &Machine,
        facts: &mut MachineFacts,
        manager: &mut ManagerFacts,
    ) -> bool {
        let Some(cached) = facts.set.as_mut().filter(|_| machine.set().is_some()) else { return false };
        let mut read = MachineFacts::default();
        if let Some(machine) = live.machine(&machine.meta.name) {
            self.provider.describe(live, machine, &mut read, None);
            manager.pick_is_a_guess = self.provider.intentions(live, machine).pick_is_a_guess;
        }
        let before = (cached.wanted_from, cached.blocks_from);
        (cached.wanted_from, cached.blocks_from) =
            read.set.map(|set| (set.wanted_from, set.blocks_from)).unwrap_or_default();
        before != (cached.wanted_from, cached.blocks_from)
    }

    /// Says once that the API server will not take a write, which the object itself then cannot show.
    pub fn note_refused_write(&mut self, name: &str, warning: Warning) {
        let Some(machine) = self.fleet.machine(name) else { return };
        let notes = self.notes.entry(Key::Machine(name.into())).or_default();
        if notes.refused_write.replace(warning.clone()).as_ref() != Some(&warning) {
            self.pending.reports.push(self.report_of(machine, HoldEvent::Warning(warning)));
        }
    }

    /// Whether this machine is held, down and in its place, and no other machine of its pool works.
    fn leaves_pool_empty(&self, machine: &Machine, pool: &str) -> bool {
        let hold = machine.hold();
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
