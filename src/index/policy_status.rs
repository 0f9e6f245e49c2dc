//! The status that each policy should have.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use serde_json::Value;

use super::Index;
use crate::{
    api::Meta,
    policy::{self, PoolView, StatusDigest},
    provider::Related,
};

/// The pools that exist.
#[derive(Default)]
pub struct PoolNames {
    pub with_machines: Vec<Arc<str>>,
    pub empty: Vec<Arc<str>>,
}

impl Index {
    pub(super) fn pool_names(&mut self) -> PoolNames {
        let with_machines: Vec<_> = self.existing_pools().into_iter().map(|(name, _)| name).collect();
        // Where there are no deployments, a pool is its one set.
        let has_deployments = self.provider.surroundings().iter().any(|it| matches!(it, Related::Deployments(..)));
        let of_sets = self.fleet.sets().filter(|_| !has_deployments).map(|set| &set.meta.name);
        let declared: BTreeSet<_> = self.fleet.deployments.values().map(|it| &it.pool).chain(of_sets).collect();
        let empty = declared.into_iter().filter(|name| with_machines.binary_search(name).is_err()).cloned().collect();
        PoolNames { with_machines, empty }
    }

    /// The names of the policies by UID, and those of the pools that they may be for.
    pub fn policies_and_pools(&mut self) -> (HashMap<String, String>, PoolNames) {
        let policies: HashMap<_, _> =
            self.pools.policies.iter().map(|(name, policy)| (policy.meta.uid.clone(), name.clone())).collect();
        let pools = if policies.is_empty() { PoolNames::default() } else { self.pool_names() };
        (policies, pools)
    }

    /// The status that a policy should have, if that is not the one it has.
    pub fn due_status(&mut self, name: &str, names: &PoolNames) -> Option<(Meta, Value, StatusDigest)> {
        let policy = self.pools.policies.get(name)?.clone();
        let covered = names.with_machines.iter().filter(|pool| policy.covers(pool));
        let settings: Vec<_> =
            covered.map(|pool| (pool.clone(), self.pools.settings(pool, &*self.provider, &self.fleet))).collect();
        let view =
            |(name, settings): (Arc<str>, _)| Some(PoolView { usage: &self.pools.get(&name)?.usage, name, settings });
        let pools: Vec<PoolView> = settings.into_iter().filter_map(view).collect();
        let status = policy::status(&policy, &pools, &names.empty, self.time.now);
        let digest = StatusDigest::of(&status);
        (!policy.has_status(digest)).then_some((policy.meta, status, digest))
    }
}
