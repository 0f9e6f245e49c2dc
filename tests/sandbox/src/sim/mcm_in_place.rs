//! MCM's in-place updates: one machine at a time is drained, updated, and moved to the new set with its VM.
//!
//! Neither priority nor preservation exempts a machine. With a surge the new set starts with new machines, and as many
//! old ones are left over and deleted. Without one no DELETE is sent.
//!
//! An old set shrinks by a machine that leaves it, and the new one makes up for that. The drain goes by the Node's
//! labels alone, a moment after they were set, whichever set the machine is in by then.

use std::time::Duration;

use serde_json::{Value, json};

use super::Fleet;
use super::mcm::phase_status;
use super::store::{Shared, Store};
use super::timing::Timers;
use crate::{Api, ApiResult, Object};

/// On an old set, which must not replace the machines that leave it.
pub(super) const SCALE_UP_DISABLED: &str = "node.machine.sapcloud.io/scale-up-disabled";
/// On an updated Node, and on its Machine until the new set has grown by it. No set counts such a machine as surplus.
pub(super) const UPDATE_RESULT: &str = "node.machine.sapcloud.io/update-result";
const CANDIDATE: &str = "node.machine.sapcloud.io/candidate-for-update";
const SELECTED: &str = "node.machine.sapcloud.io/selected-for-update";
const UPDATING: &str = "InPlaceUpdating";
/// How long an update takes, and how long the new set is over its size afterwards.
const STEP: Duration = Duration::from_millis(500);
/// How long a selected Node waits for its drain.
const NOTICE: Duration = Duration::from_secs(2);

pub(super) fn applies_to(deployment: &Value) -> bool {
    deployment.text("/spec/strategy/type") == "InPlaceUpdate"
}

/// How many new machines the new set starts with.
pub(super) fn surge(deployment: &Value) -> usize {
    deployment.count("/spec/strategy/inPlaceUpdate/maxSurge")
}

pub(super) struct InPlaceUpdates {
    fleet: Fleet,
    nodes: Store,
    target: Api,
    timers: Timers,
}

impl InPlaceUpdates {
    pub fn new(fleet: &Fleet) -> Self {
        let scene = &fleet.scene;
        let target = scene.target.acting_as(&scene.provider().identity(&scene.namespace));
        Self { fleet: fleet.clone(), nodes: scene.managed_nodes(), target, timers: Timers::new(&scene.wake) }
    }

    pub async fn reconcile(&self, deployment: &Value) -> ApiResult<()> {
        if !applies_to(deployment) || deployment.is_deleting() {
            return Ok(());
        }
        let fleet = &self.fleet;
        let (current, old): (Vec<_>, Vec<_>) =
            fleet.sets.controlled_by(deployment).into_iter().partition(|set| fleet.is_current(set, deployment));
        let Some(current) = current.first() else { return Ok(()) };
        if let Some(moved) = fleet.members(current).iter().find(|machine| machine.label(UPDATE_RESULT).is_some()) {
            return self.settle(moved, deployment).await;
        }
        let mut waiting = Vec::new();
        for set in &old {
            let replicas = set.count("/spec/replicas").min(fleet.members(set).len());
            let patch = json!({"metadata": {"labels": {SCALE_UP_DISABLED: "true"}}, "spec": {"replicas": replicas}});
            fleet.sets.patch(set, patch).await?;
            waiting.extend(fleet.members(set));
        }
        for machine in &waiting {
            self.patch_node(machine, json!({"metadata": {"labels": {CANDIDATE: "true"}}})).await?;
        }
        if current.count("/spec/replicas") >= deployment.count("/spec/replicas") {
            return Ok(());
        }
        match waiting.first() {
            Some(machine) if machine.phase() != UPDATING => {
                self.patch_node(machine, json!({"metadata": {"labels": {SELECTED: "true"}}})).await
            }
            Some(machine) if self.timers.held_for(machine.uid(), true, STEP) => self.move_to(machine, current).await,
            _ => Ok(()),
        }
    }

    pub async fn drain_selected(&self) {
        for machine in self.fleet.machines.all() {
            let Some(node) = machine.label("node").and_then(|name| self.nodes.get(name)) else { continue };
            let is_due = node.label(SELECTED).is_some() && node.label(UPDATE_RESULT).is_none();
            if self.timers.held_for(node.uid(), is_due && machine.phase() != UPDATING, NOTICE) {
                let _ = self.begin(&machine).await;
            }
        }
    }

    async fn begin(&self, machine: &Shared) -> ApiResult<()> {
        self.patch_node(machine, json!({"spec": {"unschedulable": true}})).await?;
        for pod in self.fleet.scene.movable_pods(&self.fleet.scene.node_name(machine.name())) {
            let _ = self.target.evict(&pod).await;
        }
        let mut status = phase_status(UPDATING, "InPlaceUpdate", "Processing");
        // MCM writes this phase without the deadline of its own preservation, and then stamps a new one.
        status["currentStatus"]["preserveExpiryTime"] = Value::Null;
        self.fleet.machines.patch_status(machine, status).await.map(drop)
    }

    async fn move_to(&self, machine: &Shared, set: &Value) -> ApiResult<()> {
        self.patch_node(machine, json!({"metadata": {"labels": {UPDATE_RESULT: "successful"}}})).await?;
        let mut labels = set["spec"]["selector"]["matchLabels"].clone();
        labels[UPDATE_RESULT] = "successful".into();
        let metadata = json!({"labels": labels, "ownerReferences": [self.fleet.sets.controller_reference(set)]});
        self.fleet.machines.patch(machine, json!({"metadata": metadata})).await?;
        self.timers.reset(machine.uid());
        Ok(())
    }

    /// Gives each set the size that it has after the move, and removes the update's labels and cordon.
    async fn settle(&self, machine: &Shared, deployment: &Value) -> ApiResult<()> {
        let fleet = &self.fleet;
        let mut machine = machine.clone();
        if machine.phase() == UPDATING {
            machine =
                fleet.machines.patch_status(&machine, phase_status("Running", "InPlaceUpdate", "Successful")).await?;
        }
        if !self.timers.held_for(machine.uid(), true, STEP) {
            return Ok(());
        }
        let labels = json!({CANDIDATE: null, SELECTED: null, UPDATE_RESULT: null});
        self.patch_node(&machine, json!({"metadata": {"labels": labels}, "spec": {"unschedulable": null}})).await?;
        for set in fleet.sets.controlled_by(deployment) {
            fleet.sets.patch(&set, json!({"spec": {"replicas": fleet.members(&set).len()}})).await?;
        }
        fleet.machines.patch(&machine, json!({"metadata": {"labels": {UPDATE_RESULT: null}}})).await?;
        self.timers.reset(machine.uid());
        Ok(())
    }

    async fn patch_node(&self, machine: &Value, patch: Value) -> ApiResult<()> {
        let Some(node) = machine.label("node").and_then(|name| self.nodes.get(name)) else { return Ok(()) };
        self.nodes.patch(&node, patch).await.map(drop)
    }
}
