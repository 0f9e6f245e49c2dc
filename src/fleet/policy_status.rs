//! The status that each policy should have.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;

use super::Index;
use crate::{
    api::Meta,
    policy::{self, PoolView, StatusDigest},
};

impl Index {
    /// The names of the policies by UID, and those of the pools that they may be for.
    pub fn policies_and_pools(&mut self) -> (HashMap<String, String>, Vec<Arc<str>>) {
        let policies: HashMap<_, _> =
            self.pools.policies.iter().map(|(name, policy)| (policy.meta.uid.clone(), name.clone())).collect();
        let pools = if policies.is_empty() { Vec::new() } else { self.existing_pools() };
        (policies, pools.into_iter().map(|(name, _)| name).collect())
    }

    /// The status that a policy should have, if that is not the one it has.
    pub fn due_status(&mut self, name: &str, pools: &[Arc<str>]) -> Option<(Meta, Value, StatusDigest)> {
        let policy = self.pools.policies.get(name)?.clone();
        let covered = pools.iter().filter(|pool| policy.covers(pool));
        let settings: Vec<_> =
            covered.map(|pool| (pool.clone(), self.pools.settings(pool, &*self.provider, &self.fleet))).collect();
        let view =
            |(name, settings): (Arc<str>, _)| Some(PoolView { usage: &self.pools.get(&name)?.usage, name, settings });
        let pools: Vec<PoolView> = settings.into_iter().filter_map(view).collect();
        let status = policy::status(&policy, &pools, self.time.now);
        let digest = StatusDigest::of(&status);
        (!policy.has_status(digest)).then_some((policy.meta, status, digest))
    }
}
