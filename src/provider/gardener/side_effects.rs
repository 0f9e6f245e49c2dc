//! What a hold does to a Shoot that its owner would not expect.

use super::{in_place, settings, shoot};
use crate::{
    hold::{Status, Warning, When},
    model::{Fleet, Machine, PoolSize},
};

/// `blocks_reconcile` says whether Gardener would stumble over this machine if it failed in its set.
pub fn warnings(fleet: &Fleet, machine: &Machine, blocks_reconcile: bool) -> Vec<(When, Warning)> {
    let (node, size, mut all) = (fleet.node_of(machine), shoot::pool_size(fleet, machine), Vec::new());
    all.extend(in_place::is_candidate(fleet, machine).then(crate::provider::sets::update_not_stopped));
    if node.is_some() && size.is_some_and(PoolSize::is_autoscaled) {
        let message = "The autoscaler still counts the detached node in its pool. It overlooks one node that is on its \
                       way, and may order one more than it needs";
        all.push((When::HeldOutside, Warning::from_provider("CountedByAutoscaler", message)));
    }
    if size.is_some() && node.is_some_and(|node| !node.is("Ready")) {
        let message = "While the held node is not ready, the Shoot's EveryNodeReady is false, and so is its \
                       SystemComponentsHealthy, for the node's DaemonSet pods";
        all.push((When::Down, Warning::from_provider("ShootUnhealthy", message)));
    }
    if blocks_reconcile && matches!(machine.status, Status::Failed { .. }) {
        let message = "Gardener cannot finish reconciling the Shoot while this failed machine is in its set. \
                       Raise maxReplacements, so that it is replaced, or release it";
        all.push((When::DownInSet, Warning::from_provider("ReconcileBlocked", message)));
    }
    if settings::of(fleet, machine, settings::NO_HEALTH_TIMEOUT) == Some("true") {
        let message = "This pool has disableHealthTimeout, so MCM never gives up an unhealthy machine, and when-failed \
                       would wait for ever. Name the failure in a policy's failureConditions, or ask for now";
        all.push((When::ArmedWithoutRules, Warning::from_provider("NeverFails", message)));
    }
    all
}
