//! Keeps the status of each policy up to date.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Controller, index::Index};
use crate::{
    api::{Meta, PatchKind},
    policy::{self, PoolView, StatusDigest},
};

/// A burst of holds makes one write for each policy, not one for each hold.
const PAUSE: Duration = Duration::from_millis(500);
const PAUSES_AFTER_ERRORS: ExponentialBuilder =
    ExponentialBuilder::new().with_max_delay(Duration::from_secs(5)).with_jitter().without_max_times();

impl Controller {
    /// Works on one policy at a time, since the statuses of all would take far more memory than the policies.
    pub(super) async fn write_policy_status(self: Arc<Self>) -> Infallible {
        let changed = self.index().pools_changed.clone();
        // What we last wrote, by UID. We do not write it twice, so two controllers in one namespace do not fight.
        let mut written = HashMap::<String, StatusDigest>::new();
        let mut pauses = PAUSES_AFTER_ERRORS.build();
        loop {
            changed.notified().await;
            let (policies, pools) = policies_and_pools(&mut self.index());
            written.retain(|uid, _| policies.contains_key(uid));
            for name in policies.values() {
                tokio::task::yield_now().await;
                let Some((meta, status, digest)) = due_status(&mut self.index(), name, &pools) else { continue };
                if written.get(&meta.uid) == Some(&digest) {
                    continue;
                }
                let path = format!("{}/status", policy::RESOURCE.within(self.namespace()).path_of(&meta.name));
                match self.control.patch(&path, PatchKind::Merge, &meta.version, json!({"status": status})).await {
                    Ok(_) => {
                        written.insert(meta.uid, digest);
                        pauses = PAUSES_AFTER_ERRORS.build();
                    }
                    // The watch brings the newer version, which wakes this task.
                    Err(error) if error.is_conflict() || error.is_not_found() => {}
                    Err(error) => {
                        tracing::warn!(policy = &*meta.name, %error, "cannot write a policy's status");
                        tokio::time::sleep(error.retry_after().max(pauses.next()).unwrap_or_default()).await;
                        changed.notify_one();
                    }
                }
            }
            tokio::time::sleep(PAUSE).await;
        }
    }
}

/// The names of the policies by UID, and those of the pools that they may be for.
fn policies_and_pools(index: &mut Index) -> (HashMap<String, String>, Vec<Arc<str>>) {
    let policies: HashMap<_, _> =
        index.pools.policies.iter().map(|(name, policy)| (policy.meta.uid.clone(), name.clone())).collect();
    let pools = if policies.is_empty() { Vec::new() } else { index.existing_pools() };
    (policies, pools.into_iter().map(|(name, _)| name).collect())
}

/// The status that a policy should have, if that is not the one it has.
fn due_status(index: &mut Index, name: &str, pools: &[Arc<str>]) -> Option<(Meta, Value, StatusDigest)> {
    let policy = index.pools.policies.get(name)?.clone();
    let covered = pools.iter().filter(|pool| policy.covers(pool));
    let settings: Vec<_> =
        covered.map(|pool| (pool.clone(), index.pools.settings(pool, &*index.provider, &index.fleet))).collect();
    let view =
        |(name, settings): (Arc<str>, _)| Some(PoolView { usage: &index.pools.get(&name)?.usage, name, settings });
    let pools: Vec<PoolView> = settings.into_iter().filter_map(view).collect();
    let status = policy::status(&policy, &pools, Timestamp::now());
    let digest = StatusDigest::of(&status);
    (!policy.has_status(digest)).then_some((policy.meta, status, digest))
}
