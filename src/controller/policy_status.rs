//! Keeps the status of each policy up to date.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use serde_json::json;

use super::SharedIndex;
use crate::{
    api::{Api, PatchKind, digest, pauses},
    index::PoolNames,
    policy::{self, Policy},
};

/// A burst of holds makes one write for each policy, not one for each hold.
const PAUSE: Duration = Duration::from_millis(500);
const PAUSES_AFTER_ERRORS: ExponentialBuilder = pauses(Duration::from_secs(1), Duration::from_secs(10));

pub struct PolicyStatuses {
    pub control: Api,
    pub index: Arc<SharedIndex>,
}

impl PolicyStatuses {
    /// Works on one policy at a time, since the statuses of all would take far more memory than the policies.
    pub async fn write(self) -> Infallible {
        let (changed, resource) =
            (self.index.pools_changed(), policy::RESOURCE.within(&self.index.lock().circumstances.namespace));
        // What we last wrote, by UID. We do not write it twice, so two controllers in one namespace do not fight.
        let mut written = HashMap::<String, u64>::new();
        let mut pauses = PAUSES_AFTER_ERRORS.build();
        loop {
            changed.notified().await;
            let uid_and_name = |policy: &Policy| (policy.meta.uid.clone(), policy.meta.name.clone());
            let policies: HashMap<_, _> = self.index.lock().cache().policies().values().map(uid_and_name).collect();
            let pools = if policies.is_empty() { PoolNames::default() } else { self.index.lock().pool_names() };
            let matching = self.index.lock().matching_nodes();
            written.retain(|uid, _| policies.contains_key(uid));
            for name in policies.values() {
                tokio::task::yield_now().await;
                let Some(policy) = self.index.lock().cache().policies().get(name).cloned() else { continue };
                let status = self.index.lock().status_of(&policy, &pools, &matching);
                let wanted = digest(&status);
                if policy.status_digest == wanted || written.get(&policy.meta.uid) == Some(&wanted) {
                    continue;
                }
                let (meta, patch) = (policy.meta, json!({"status": status}));
                match self.control.patch(&resource, name, PatchKind::Status, &meta.version, patch).await {
                    Ok(_) => {
                        written.insert(meta.uid, wanted);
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
