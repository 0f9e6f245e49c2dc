//! What a hold does to the platform around it, or cannot do there, and what has no cure.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum SideEffect {
    ShootUnhealthy,
    CountedByAutoscaler,
    ReconcileBlocked,
    NeverFails,
}

impl SideEffect {
    /// The reason of its Event.
    pub fn name(self) -> &'static str {
        match self {
            Self::ShootUnhealthy => "ShootUnhealthy",
            Self::CountedByAutoscaler => "CountedByAutoscaler",
            Self::ReconcileBlocked => "ReconcileBlocked",
            Self::NeverFails => "NeverFails",
        }
    }
}

impl fmt::Display for SideEffect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ShootUnhealthy => {
                "While the held node is not ready, the Shoot's EveryNodeReady is false, and so is its \
                 SystemComponentsHealthy, for the node's DaemonSet pods"
            }
            Self::CountedByAutoscaler => {
                "The autoscaler still counts the detached node in its pool. It overlooks one node that is on its way, \
                 and may order one more than it needs"
            }
            Self::ReconcileBlocked => {
                "Gardener cannot finish reconciling the Shoot while this failed machine is in its set. \
                 Raise maxReplacements, so that it is replaced, or release it"
            }
            Self::NeverFails => {
                "This pool has disableHealthTimeout, so MCM never gives up an unhealthy machine, and when-failed would \
                 wait for ever. Name the failure in a policy's failureConditions, or ask for now"
            }
        })
    }
}
