//! What the index says about holds and pools at the moment of a scrape.

use std::{collections::HashMap, sync::Arc};

use jiff::{SignedDuration, Timestamp};

use super::{cache::Cache, notes::Notes, pools::Pools};
use crate::{
    api::Name,
    base::{Resources, parse_time},
    hold::{Fate, Record, Settings, State, Stored, Trigger, keys},
    model::Machine,
    policy::PoolView,
};

#[derive(Debug, Default)]
pub struct Scrape {
    pub leading: bool,
    pub queue_depth: usize,
    pub clock_skew: SignedDuration,
    pub holds: Vec<HoldSample>,
    pub pools: Vec<PoolSample>,
}

#[derive(Debug)]
pub struct HoldSample {
    pub pool: Arc<str>,
    pub machine: Name,
    pub node: Name,
    pub deadline: Timestamp,
    /// `None` if its record cannot be read.
    pub record: Option<Arc<Record>>,
    pub detached: bool,
    pub fate: Fate,
}

#[derive(Debug)]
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

pub fn hold_samples(cache: &Cache) -> Vec<HoldSample> {
    let sample = |machine: &Machine| {
        let is_unreadable = matches!(machine.record, Stored::Unreadable(_));
        let shown = || parse_time(machine.meta.annotations.get(keys::EXPIRES_AT)).filter(|_| is_unreadable);
        Some(HoldSample {
            deadline: machine.hold().map(|hold| hold.deadline).or_else(shown)?,
            pool: cache.pool_of(machine),
            machine: machine.meta.name.clone(),
            node: machine.node.clone().unwrap_or_default(),
            record: machine.record.shared(),
            detached: machine.meta.annotations.has(keys::DETACHED),
            fate: machine.fate(cache.fleet().node_of(machine)).at_deadline(machine.hold()),
        })
    };
    cache.fleet().machines().filter_map(sample).collect()
}

pub fn pool_samples(cache: &Cache, pools: &mut Pools, notes: &Notes) -> Vec<PoolSample> {
    let by_pool = |machines: Vec<&Machine>| {
        let mut counts = HashMap::<_, u32>::new();
        for machine in machines {
            *counts.entry(cache.pool_of(machine)).or_default() += 1;
        }
        counts
    };
    let failed = notes.failed_machines().filter_map(|name| cache.fleet().machine(name));
    let unheld_failed = by_pool(failed.filter(|machine| !machine.meta.labels.has(keys::PRESERVED)).collect());
    let is_ending = |machine: &&Machine| machine.record.record().is_some_and(|it| matches!(it.state, State::Ending(_)));
    let ending = by_pool(cache.fleet().machines().filter(is_ending).collect());
    let sample = |PoolView { name, settings, usage, held_seconds }| PoolSample {
        automatic: usage.count(Trigger::Automatic),
        cordoned: usage.count(Trigger::Cordon),
        detached: usage.detached(),
        held: usage.total(),
        unheld_failed: unheld_failed.get(&name).copied().unwrap_or(0),
        ending: ending.get(&name).copied().unwrap_or(0),
        held_seconds,
        name,
        settings,
    };
    pools.names(cache).with_machines.iter().filter_map(|name| pools.view(name, cache)).map(sample).collect()
}
