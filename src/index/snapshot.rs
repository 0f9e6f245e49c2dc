//! What the index says about holds and pools at the moment of a scrape.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};

use super::{Index, Key};
use crate::{
    api::Name,
    base::{Resources, parse_time},
    hold::{Cause, Fate, Record, Settings, State, Stored, Trigger, keys},
};

#[derive(Default)]
pub struct Snapshot {
    pub leading: bool,
    pub clock_skew: SignedDuration,
    pub holds: Vec<HoldSample>,
    pub pools: Vec<PoolSample>,
}

pub struct HoldSample {
    pub pool: Arc<str>,
    pub machine: Name,
    pub node: Name,
    pub deadline: Timestamp,
    /// `None` if its record cannot be read.
    pub record: Option<Arc<Record>>,
    pub detached: bool,
    pub fate: Fate,
    pub pinned_volumes: u32,
    /// In a few words, if the machine has failed.
    pub cause: Option<String>,
}

pub struct PoolSample {
    pub name: Arc<str>,
    pub settings: Arc<Settings>,
    pub automatic: u32,
    pub cordoned: u32,
    pub detached: u32,
    pub held: Resources,
    pub held_seconds: f64,
    pub unheld_failed: u32,
    pub ending: u32,
}

impl Index {
    /// Each pool that has machines, with its settings, in order of name.
    pub fn existing_pools(&mut self) -> Vec<(Arc<str>, Arc<Settings>)> {
        let names: HashSet<Arc<str>> = self.fleet.machines().map(|machine| self.pool_of(machine)).collect();
        self.pools.keep(&names);
        let mut names: Vec<_> = names.into_iter().collect();
        names.sort();
        names.into_iter().map(|name| (name.clone(), self.pools.settings(&name, &*self.provider, &self.fleet))).collect()
    }

    /// Only the leader has anything to show, so that two replicas never count one hold twice.
    pub fn snapshot(&mut self) -> Snapshot {
        let mut snapshot = Snapshot { leading: self.leading, clock_skew: self.time.skew, ..Snapshot::default() };
        if !self.leading {
            return snapshot;
        }
        let (mut unheld_failed, mut ending) = (HashMap::<_, u32>::new(), HashMap::<_, u32>::new());
        for machine in self.fleet.machines() {
            let record = machine.record.record();
            let shown = parse_time(machine.meta.annotations.get(keys::EXPIRES_AT));
            let unreadable = shown.filter(|_| matches!(machine.record, Stored::Unreadable(_)));
            if let Some(deadline) = record.and_then(|record| Some(record.hold()?.deadline)).or(unreadable) {
                snapshot.holds.push(HoldSample {
                    pool: self.pool_of(machine),
                    machine: machine.meta.name.clone(),
                    node: machine.node.clone().unwrap_or_default(),
                    deadline,
                    record: machine.record.shared(),
                    detached: machine.meta.annotations.has(keys::DETACHED),
                    fate: machine.fate(self.fleet.node_of(machine)).at_deadline(machine.hold()),
                    pinned_volumes: record.and_then(Record::pinned).map_or(0, |pinned| pinned.count),
                    cause: machine.hold().and_then(|hold| hold.cause.as_ref()).map(Cause::brief),
                });
            } else if record.is_some_and(|record| matches!(record.state, State::Ending(_))) {
                *ending.entry(self.pool_of(machine)).or_default() += 1;
            }
        }
        for (key, _) in self.notes.iter().filter(|(key, notes)| notes.failed && matches!(key, Key::Machine(_))) {
            if let Some(machine) =
                self.fleet.machine(key.name()).filter(|machine| !machine.meta.labels.has(keys::PRESERVED))
            {
                *unheld_failed.entry(self.pool_of(machine)).or_default() += 1;
            }
        }
        for (name, settings) in self.existing_pools() {
            let pool = self.pools.entry(&name);
            pool.count_held_time(Some(self.time.now));
            snapshot.pools.push(PoolSample {
                held_seconds: pool.held_seconds,
                automatic: pool.usage.count(Trigger::Automatic),
                cordoned: pool.usage.count(Trigger::Cordon),
                detached: pool.usage.detached(),
                held: pool.usage.total(),
                unheld_failed: unheld_failed.get(&name).copied().unwrap_or(0),
                ending: ending.get(&name).copied().unwrap_or(0),
                name,
                settings,
            });
        }
        snapshot
    }
}
