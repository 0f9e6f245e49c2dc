//! What is kept for each pool: its merged settings, its counts, and who is waiting on them.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use jiff::Timestamp;

use crate::{
    api::Name,
    hold::{Claim, DrainMode, Settings, Usage},
    model::Fleet,
    policy::Policy,
    provider::Provider,
};

#[derive(Default)]
pub struct Pool {
    /// Dropped whenever a policy or a deployment changes, and merged again when next needed.
    settings: Option<Arc<Settings>>,
    pub usage: Usage,
    /// The machines whose fate depends on the others.
    pub followers: HashSet<Name>,
    /// The seconds for which machines have been held under this leader, and when that was last added up.
    pub held_seconds: f64,
    counted_at: Option<Timestamp>,
}

impl Pool {
    /// Adds up the time since the last call. A standby passes none, and counts nothing.
    pub fn count_held_time(&mut self, now: Option<Timestamp>) {
        if let Some((since, now)) = std::mem::replace(&mut self.counted_at, now).zip(now) {
            self.held_seconds += f64::from(self.usage.holds()) * now.duration_since(since).as_secs_f64().max(0.0);
        }
    }
}

#[derive(Default)]
pub struct Pools {
    pub policies: BTreeMap<String, Policy>,
    by_name: BTreeMap<Arc<str>, Pool>,
    /// The pool in which each machine has its claim, and that in which it follows.
    claims: HashMap<String, Arc<str>>,
    follows: HashMap<String, Arc<str>>,
    default_drain: Option<DrainMode>,
}

impl Pools {
    /// `default_drain` is for the pools whose settings name no drain mode.
    pub fn new(default_drain: Option<DrainMode>) -> Self {
        Self { default_drain, ..Self::default() }
    }

    pub fn get(&self, pool: &str) -> Option<&Pool> {
        self.by_name.get(pool)
    }

    pub fn entry(&mut self, pool: &Arc<str>) -> &mut Pool {
        self.by_name.entry(pool.clone()).or_default()
    }

    pub fn all(&mut self) -> impl Iterator<Item = (&Arc<str>, &mut Pool)> {
        self.by_name.iter_mut()
    }

    /// Forgets the pools that are not among these and have no claims.
    pub fn keep(&mut self, existing: &HashSet<Arc<str>>) {
        self.by_name.retain(|name, pool| existing.contains(name) || pool.usage.holds() + pool.usage.detached() > 0);
    }

    pub fn settings(&mut self, pool: &Arc<str>, provider: &dyn Provider, fleet: &Fleet) -> Arc<Settings> {
        if let Some(settings) = self.get(pool).and_then(|pool| pool.settings.clone()) {
            return settings;
        }
        let settings = Arc::new(self.merge(pool, provider, fleet));
        for problem in &settings.problems {
            tracing::warn!(pool = &**pool, problem, "a setting is ignored");
        }
        self.entry(pool).settings.insert(settings).clone()
    }

    /// Works out a pool's settings, and keeps nothing.
    pub fn merge(&self, pool: &str, provider: &dyn Provider, fleet: &Fleet) -> Settings {
        self.merge_from(self.policies.values(), pool, provider, fleet)
    }

    /// The same from other policies, such as those that have just been read live.
    pub fn merge_from<'a>(
        &self,
        policies: impl IntoIterator<Item = &'a Policy>,
        pool: &str,
        provider: &dyn Provider,
        fleet: &Fleet,
    ) -> Settings {
        let own = provider.own_settings(fleet, pool);
        let mut layers: Vec<_> = policies.into_iter().filter(|it| it.covers(pool)).map(|it| &it.layer).collect();
        layers.extend(&own);
        let mut settings = Settings::merge(layers);
        settings.drain.value = settings.drain.written().or(self.default_drain).unwrap_or(settings.drain.value);
        settings
    }

    pub fn forget_settings(&mut self) {
        self.by_name.values_mut().for_each(|pool| pool.settings = None);
    }

    /// Sets what a machine takes from its pool. Returns the pools whose counts changed. A standby passes no time.
    pub fn claim(&mut self, machine: &str, pool: &Arc<str>, claim: Claim, now: Option<Timestamp>) -> Vec<Arc<str>> {
        let before = self.claims.remove(machine);
        if claim != Claim::default() {
            self.claims.insert(machine.into(), pool.clone());
        } else if before.is_none() {
            return Vec::new();
        }
        let left = before.filter(|before| before != pool).map(|before| (before, Claim::default()));
        let mut changed = Vec::new();
        for (name, claim) in left.into_iter().chain([(pool.clone(), claim)]) {
            let pool = self.entry(&name);
            pool.count_held_time(now);
            changed.extend(pool.usage.set(machine, claim).then_some(name));
        }
        changed
    }

    /// What a machine takes from its pool, if anything.
    pub fn claim_by(&self, machine: &str) -> Option<&Claim> {
        self.get(self.claims.get(machine)?)?.usage.claim(machine)
    }

    /// Sets the pool that a machine follows, if any.
    pub fn follow(&mut self, machine: &str, pool: Option<&Arc<str>>) {
        if let Some(before) = self.follows.remove(machine).and_then(|before| self.by_name.get_mut(&before)) {
            before.followers.remove(machine);
        }
        if let Some(pool) = pool {
            self.entry(pool).followers.insert(machine.into());
            self.follows.insert(machine.into(), pool.clone());
        }
    }
}
