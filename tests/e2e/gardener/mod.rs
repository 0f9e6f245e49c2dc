//! Requests, settings and life cycles on Gardener.

mod beside_mcm;
mod drain;
mod endings;
mod guard;
mod kube_system;
mod life_cycle;
mod limits;
mod marks;
mod policies;
mod recovery;
mod requests;
mod shoot_reconcile;
mod start_up;

use sandbox::{Kind, Machine, World};
use serde_json::{Value, json};

/// Writes the phase that MCM would, as of so many seconds ago.
async fn set_phase(world: &World, machine: &Machine, phase: &str, seconds_ago: i64) {
    let current = json!({"phase": phase, "lastUpdateTime": crate::support::in_seconds(-seconds_ago)});
    let mcm = world.control().acting_as(&world.manager());
    mcm.patch_status(Kind::GARDENER_MACHINE, &machine.name, json!({"status": {"currentStatus": current}}))
        .await
        .unwrap();
}

/// Merges this into the Shoot in Gardener's `Cluster`.
pub async fn patch_shoot(world: &World, shoot: Value) {
    world.control().patch(Kind::GARDENER_CLUSTER, world.namespace(), json!({"spec": {"shoot": shoot}})).await.unwrap();
}
