//! Keeps the status of each policy up to date.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use serde_json::json;

use super::SharedIndex;
use crate::{
    api::{Api, PatchKind, pauses},
    policy::{self, StatusDigest},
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
        let (changed, resource) = (self.index.pools_changed(), policy::RESOURCE.within(self.index.lock().namespace()));
        // What we last wrote, by UID. We do not write it twice, so two controllers in one namespace do not fight.
        let mut written = HashMap::<String, StatusDigest>::new();
        let mut pauses = PAUSES_AFTER_ERRORS.build();
        loop {
            changed.notified().await;
            let (policies, pools) = self.index.lock().policies_and_pools();
            written.retain(|uid, _| policies.contains_key(uid));
            for name in policies.values() {
                tokio::task::yield_now().await;
                let Some((meta, status, digest)) = self.index.lock().due_status(name, &pools) else { continue };
                if written.get(&meta.uid) == Some(&digest) {
                    continue;
                }
                let path = format!("{}/status", resource.path_of(&meta.name));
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
