//! Keeps the logs of the pods that a drain is about to evict.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use jiff::Timestamp;
use tokio::time::timeout;

use super::{Log, Pod, kept_logs, logs, writer::is_lasting};
use crate::api::{Api, CONFIG_MAPS, Error, Meta, pauses};

/// How long a drain waits for a call that is not to the kubelet.
const PATIENCE: Duration = Duration::from_secs(2);
/// About ten minutes in all. The logs are in memory meanwhile.
const PAUSES: ExponentialBuilder = pauses(Duration::from_millis(100), Duration::from_secs(30)).with_max_times(25);

#[derive(Clone)]
pub(super) struct LogKeeper {
    pub api: Api,
    pub namespace: String,
    pub case_file: String,
    pub failure: Timestamp,
}

impl LogKeeper {
    /// Returns when the pods may be evicted, which is within nine seconds.
    pub async fn keep(self, pods: &[Pod]) {
        // A drain starts over under a new leader, and by then the first logs may be the only ones.
        let is_kept = async || matches!(timeout(PATIENCE, self.get(&self.name())).await, Ok(Ok(Some(_))));
        if pods.is_empty() || is_kept().await {
            return;
        }
        let logs = logs::fetch(&self.api, pods, kept_logs::BOUNDS, |_, _| {}).await;
        let _ = timeout(PATIENCE, tokio::spawn(self.store(logs))).await;
    }

    fn name(&self) -> String {
        kept_logs::name_for_drain(&self.case_file, self.failure)
    }

    async fn get(&self, name: &str) -> Result<Option<String>, Error> {
        self.api.get(&CONFIG_MAPS.within(&self.namespace), name).await
    }

    async fn store(self, logs: Vec<Log>) {
        let may_pass = |error: &Error| !is_lasting(error) && !matches!(error, Error::NotLeader);
        if let Err(error) = (|| self.try_to_store(&logs)).retry(PAUSES).when(may_pass).await {
            tracing::warn!(namespace = self.namespace, name = self.name(), %error, "cannot keep the logs of a drain");
        }
    }

    async fn try_to_store(&self, logs: &[Log]) -> Result<(), Error> {
        let owner = self.get(&self.case_file).await?;
        let owner = Meta::of(&owner.ok_or_else(|| Error::Unreachable("the hold has no case file".into()))?)?;
        match kept_logs::create(&self.api, &self.namespace, &self.name(), &owner, logs).await {
            // The reply to an earlier try was lost.
            Err(error) if error.is_conflict() => Ok(()),
            other => other,
        }
    }
}
