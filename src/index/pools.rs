//! What is kept for each pool: its merged settings, its counts, and the machines that wait on those.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::cache::Cache;
use crate::{
    api::Name,
    hold::{Claim, Settings, Usage},
    policy::PoolView,
    provider::Related,
};

#[derive(Default)]
struct Pool {
    /// Dropped whenever a policy or a deployment changes, and merged again when next needed.
    settings: OnceCell<Arc<Settings>>,
    usage: Usage,
    /// The machines whose fate depends on the others.
    followers: HashSet<Name>,
    /// The seconds for which machines have been held under this leader, and when that was last added up.
    held_seconds: f64,
    counted_at: Option<Timestamp>,
}

impl Pool {
    /// Adds up the time since the last call. A standby passes no time, and counts nothing.
    fn count_held_time(&mut self, now: Option<Timestamp>) {
        if let Some((since, now)) = std::mem::replace(&mut self.counted_at, now).zip(now) {
            self.held_seconds += f64::from(self.usage.holds()) * now.duration_since(since).as_secs_f64().max(0.0);
        }
    }
}

/// The pools that exist, in order of name.
#[derive(Default)]
pub struct PoolNames {
    pub with_machines: Vec<Arc<str>>,
    pub empty: Vec<Arc<str>>,
}

#[derive(Default)]
pub struct Pools {
    by_name: BTreeMap<Arc<str>, Pool>,
    /// The pool in which each machine has its claim, and the pool that it follows.
    claims: HashMap<Name, Arc<str>>,
    follows: HashMap<Name, Arc<str>>,
}

impl Pools {
    pub fn add(&mut self, name: &Arc<str>) {
        self.by_name.entry(name.clone()).or_default();
    }

    pub fn view(&self, name: &str, cache: &Cache) -> Option<PoolView<'_>> {
        let (name, pool) = self.by_name.get_key_value(name)?;
        let settings = pool.settings.get_or_init(|| {
            let settings = cache.settings(name);
            for problem in &settings.problems {
                tracing::warn!(pool = &**name, problem, "a setting is ignored");
            }
            Arc::new(settings)
        });
        let (name, settings) = (name.clone(), settings.clone());
        Some(PoolView { name, settings, usage: &pool.usage, held_seconds: pool.held_seconds })
    }

    /// This takes a pass over the fleet. It also forgets the pools that have neither machines nor claims.
    pub fn names(&mut self, cache: &Cache) -> PoolNames {
        let fleet = cache.fleet();
        let with_machines: BTreeSet<_> = fleet.machines().map(|machine| cache.pool_of(machine)).collect();
        self.by_name
            .retain(|name, pool| with_machines.contains(name) || pool.usage.holds() + pool.usage.detached() > 0);
        for name in &with_machines {
            self.add(name);
        }
        // Where there are no deployments, a pool is its one set.
        let has_deployments =
            cache.provider().surroundings().iter().any(|(_, it)| matches!(it, Related::Deployments(_)));
        let of_sets = fleet.sets().filter(|_| !has_deployments).map(|set| &set.meta.name);
        let declared: BTreeSet<_> = fleet.deployments.values().map(|it| &it.pool).chain(of_sets).cloned().collect();
        PoolNames {
            empty: declared.difference(&with_machines).cloned().collect(),
            with_machines: Vec::from_iter(with_machines),
        }
    }

    pub fn have_holds(&self) -> bool {
        self.by_name.values().any(|pool| pool.usage.holds() + pool.usage.detached() > 0)
    }

    pub fn forget_settings(&mut self) {
        self.by_name.values_mut().for_each(|pool| drop(pool.settings.take()));
    }

    pub fn count_held_time(&mut self, now: Option<Timestamp>) {
        self.by_name.values_mut().for_each(|pool| pool.count_held_time(now));
    }

    /// Sets what a machine takes from its pool. Returns the pools whose counts changed. A standby passes no time.
    pub fn claim(&mut self, machine: &Name, pool: &Arc<str>, claim: Claim, now: Option<Timestamp>) -> Vec<Arc<str>> {
        let before = self.claims.remove(machine);
        if claim != Claim::default() {
            self.claims.insert(machine.clone(), pool.clone());
        } else if before.is_none() {
            return Vec::new();
        }
        let left = before.filter(|before| before != pool).map(|before| (before, Claim::default()));
        let changed = left.into_iter().chain([(pool.clone(), claim)]).filter_map(|(name, claim)| {
            let pool = self.by_name.entry(name.clone()).or_default();
            pool.count_held_time(now);
            pool.usage.set(machine, claim).then_some(name)
        });
        changed.collect()
    }

    pub fn claim_by(&self, machine: &str) -> Option<&Claim> {
        self.by_name.get(self.claims.get(machine)?)?.usage.claim(machine)
    }

    pub fn follow(&mut self, machine: &Name, pool: Option<&Arc<str>>) {
        if let Some(before) = self.follows.remove(machine).and_then(|before| self.by_name.get_mut(&before)) {
            before.followers.remove(machine);
        }
        if let Some(pool) = pool {
            self.by_name.entry(pool.clone()).or_default().followers.insert(machine.clone());
            self.follows.insert(machine.clone(), pool.clone());
        }
    }

    pub fn followers(&self, pool: &str) -> impl Iterator<Item = &Name> {
        self.by_name.get(pool).into_iter().flat_map(|pool| &pool.followers)
    }

    pub fn all_followers(&self) -> impl Iterator<Item = &Name> {
        self.follows.keys()
    }
}
