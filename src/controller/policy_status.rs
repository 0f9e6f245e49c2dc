//! Keeps the status of each policy up to date.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Controller;
use crate::{
    api::{Meta, PatchKind},
    policy::{self, PoolView},
};

/// A burst of holds makes one write for each policy, not one for each hold.
const PAUSE: Duration = Duration::from_millis(500);

impl Controller {
    pub(super) async fn write_policy_status(self: Arc<Self>) -> Infallible {
        let changed = self.index().pools_changed.clone();
        // What we last wrote, by UID. We do not write it twice, so two controllers in one namespace do not fight.
        let mut written = HashMap::<String, Value>::new();
        loop {
            changed.notified().await;
            let outdated = self.outdated_statuses();
            written.retain(|uid, _| outdated.iter().any(|(meta, _)| meta.uid == *uid));
            for (meta, status) in outdated {
                let Some(status) = status.filter(|status| written.get(&meta.uid) != Some(status)) else { continue };
                let path = format!("{}/status", policy::RESOURCE.within(self.namespace()).path_of(&meta.name));
                match self.control.patch(&path, PatchKind::Merge, &meta.version, json!({"status": status})).await {
                    Ok(_) => drop(written.insert(meta.uid, status)),
                    // The watch brings the newer version, which wakes this task.
                    Err(error) if error.is_conflict() || error.is_not_found() => {}
                    Err(error) => {
                        tracing::warn!(policy = &*meta.name, %error, "cannot write a policy's status");
                        tokio::time::sleep(error.retry_after().unwrap_or_default().max(PAUSE * 10)).await;
                        changed.notify_one();
                    }
                }
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// Each policy, with the status that it should have if that is not the one it has.
    fn outdated_statuses(&self) -> Vec<(Meta, Option<Value>)> {
        let mut index = self.index();
        if index.pools.policies.is_empty() {
            return Vec::new();
        }
        let settings = index.existing_pools();
        let view =
            |(name, settings): (Arc<str>, _)| Some(PoolView { usage: &index.pools.get(&name)?.usage, name, settings });
        let pools: Vec<PoolView> = settings.into_iter().filter_map(view).collect();
        let status = |policy| Some(policy::status(policy, &pools, Timestamp::now()));
        let policies = index.pools.policies.values();
        policies.map(|policy| (policy.meta.clone(), status(policy).filter(|status| *status != policy.status))).collect()
    }
}
