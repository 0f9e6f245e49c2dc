//! What the jobs need to reach the three homes of evidence, and the upkeep of those homes.

use std::{collections::HashSet, convert::Infallible, sync::OnceLock, time::Duration};

use backon::{ExponentialBuilder, Retryable};

use super::collectors::Collectors;
use crate::{
    api::{Api, Error, pauses},
    capture::{Location, Names, Options, Store, essence::Shelf},
    case::file_of,
    controller::SharedIndex,
};

const PRUNING: Duration = Duration::from_hours(1);
const PAUSES: ExponentialBuilder = pauses(Duration::from_secs(1), Duration::from_mins(2));

pub struct Homes {
    pub options: Options,
    pub names: Names,
    pub collectors: Collectors,
    pub shelf: Shelf,
    store: OnceLock<Result<Store, String>>,
}

impl Homes {
    /// `target` is the cluster with the Nodes.
    pub fn new(target: &Api, names: Names, options: Options) -> Self {
        let (collectors, shelf) =
            (Collectors::new(target.clone(), names.clone()), Shelf::new(target.clone(), names.clone()));
        Self { options, names, collectors, shelf, store: OnceLock::new() }
    }

    /// `location` is that of the options.
    pub(super) fn store(&self, location: &Location) -> Result<&Store, String> {
        self.store
            .get_or_init(|| Store::open(location).map_err(|error| format!("{error:#}")))
            .as_ref()
            .map_err(Clone::clone)
    }

    /// Runs for as long as this replica leads.
    pub async fn keep_up(&self, index: &SharedIndex) -> Infallible {
        self.shelf.forget().await;
        let is_on = self.options.switches.evidence;
        let upkeep = async {
            // No collector starts before its keys are there.
            let warn = |error: &Error, _| tracing::warn!(%error, "cannot set up the collectors' keys");
            if is_on {
                let _ = (|| self.collectors.key()).retry(PAUSES).notify(warn).await;
            }
            // What was kept before capture was turned off must go too.
            loop {
                let running = running_cases(index);
                let now = index.lock().now();
                if let Some(error) = self.shelf.prune(&running, now).await.err().filter(|_| is_on) {
                    tracing::warn!(%error, "cannot remove old evidence");
                }
                tokio::time::sleep(PRUNING).await;
            }
        };
        tokio::select! {
            never = self.collectors.follow() => never,
            never = upkeep => never,
        }
    }
}

/// The names of the case files of the holds that run.
pub(super) fn running_cases(index: &SharedIndex) -> HashSet<String> {
    index.lock().fleet().machines().filter_map(|machine| file_of(machine.record.record()?)).collect()
}
