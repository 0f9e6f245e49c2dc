//! Counts what the histories came to. A model that never reaches some ending proves nothing about it.

use std::{collections::BTreeMap, fmt};

use super::{PROVIDERS, history::History};
use crate::{hold::EndReason, installation::Kind as Provider};

/// Each reason of an ending, with how often it came about under each of the [`PROVIDERS`].
#[derive(Default)]
pub struct Tally(BTreeMap<String, [u64; PROVIDERS.len()]>);

impl Tally {
    pub fn add(&mut self, history: History) {
        let column = PROVIDERS.iter().position(|provider| *provider == history.manager.provider).unwrap();
        for reason in history.oracle.endings {
            self.0.entry(reason).or_default()[column] += 1;
        }
    }

    fn row(&self, reason: EndReason) -> [u64; PROVIDERS.len()] {
        self.0.get(reason.name()).copied().unwrap_or_default()
    }

    /// Whether every ending has come about, and a hold has expired under every provider.
    pub fn has_every_ending(&self) -> bool {
        EndReason::ALL.iter().all(|reason| self.row(*reason).iter().any(|count| *count > 0))
            && !self.row(EndReason::Expired).contains(&0)
    }

    /// Every provider has had just the endings that it can have.
    pub fn check_all(&self) {
        for reason in EndReason::ALL.iter().copied() {
            for (provider, count) in PROVIDERS.into_iter().zip(self.row(reason)) {
                assert_eq!(count > 0, is_possible(reason, provider), "{count} ended as {reason:?} on {provider:?}");
            }
        }
    }
}

fn is_possible(reason: EndReason, provider: Provider) -> bool {
    match reason {
        EndReason::Hibernation => provider == Provider::Gardener,
        EndReason::Teardown | EndReason::Displaced => matches!(provider, Provider::Gardener | Provider::ClusterApi),
        // Elsewhere it is the machine itself that vanishes, and no object is left to record that on.
        EndReason::Lost => provider == Provider::Karpenter,
        // Elsewhere a machine that has recovered goes back into service at once.
        EndReason::SlotTaken => matches!(provider, Provider::Gardener | Provider::ClusterApi),
        // One write both starts the hold of a plain node and marks it.
        EndReason::TooLate => provider != Provider::Nodes,
        _ => true,
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:14}", "Reached")?;
        PROVIDERS.iter().try_for_each(|provider| write!(f, "{:>12}", provider.name()))?;
        for reason in EndReason::ALL.iter().copied() {
            write!(f, "\n{:14}", reason.name())?;
            self.row(reason).iter().try_for_each(|count| write!(f, "{count:12}"))?;
        }
        Ok(())
    }
}
