//! Gardener's machine-controller-manager.
//!
//! Modelled:
//! - Phases and recovery. DELETE comes right after `Failed`, and after a refusal only on the next write.
//! - The taint for critical components, which counts only while a machine is `Pending`.
//! - The broken sibling that a failed machine keeps from being replaced.
//! - Scale-down by priority, phase and age, with ties that fall differently each time.
//! - Adoption and release, rollouts with their `scale-down-disabled`, and node templates.
//! - Finalizers, the deletion of a Node, and hibernation.
//!
//! Left out: draining, MachineClasses, the retry after 8 minutes, the safety controller, and the Terminating machine
//! that 0.61 still counts as a replica.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};

use super::{
    Actor, Fleet, Scene,
    cloud::Kubelet,
    in_parallel,
    mcm_in_place::InPlaceUpdates,
    mcm_preservation::{Preservation, removal_rank},
    sets::{Dialect, Rules},
    store::{Shared, Store, replacement},
    timing::Timers,
};
use crate::{
    Act, Api, ApiResult, Kind, Object, Pool, Provider, keys::CRITICAL_COMPONENTS, object::now,
    plane::credentials::random_letters,
};

const FINALIZER: &str = "machine.sapcloud.io/machine-controller-manager";
const NODE_FINALIZER: &str = "node.machine.sapcloud.io/machine-controller";
const PRIORITY: &str = "machinepriority.machine.sapcloud.io";
const LAST_APPLIED: &str = "node.machine.sapcloud.io/last-applied-anno-labels-taints";
const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
const DISABLED_BY_MCM: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled-by-mcm";
pub(crate) const TEMPLATE_IDENTITY: &str = "/spec/class/name";

static DIALECT: Dialect = Dialect {
    machine_finalizer: FINALIZER,
    set_finalizer: FINALIZER,
    deployment_finalizer: FINALIZER,
    annotation_prefix: "deployment.kubernetes.io",
    template_identity: TEMPLATE_IDENTITY,
    removal_mark: (PRIORITY, "1"),
    backoff: None,
    keeps_old_sets: false,
};

/// One zone of a pool, as Gardener writes it.
pub(crate) fn deployment(pool: &Pool, namespace: &str, zone: usize) -> Value {
    let name = pool.group(namespace, zone);
    let mut deployment = json!({
        "metadata": {"name": name},
        "spec": {
            "replicas": pool.share(pool.size, zone),
            "revisionHistoryLimit": 0,
            "selector": {"matchLabels": {"name": name}},
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
            "template": {
                "metadata": {"labels": {"name": name}},
                "spec": {
                    "class": {"kind": "MachineClass", "name": pool.template_name()},
                    "nodeTemplate": {"metadata": {"labels": {Provider::Gardener.pool_label(): pool.name}}},
                },
            },
        },
    });
    let spec = &mut deployment["spec"];
    if pool.updates_in_place {
        let update = json!({"orchestrationType": "Auto", "maxSurge": 0, "maxUnavailable": 1});
        spec["strategy"] = json!({"type": "InPlaceUpdate", "inPlaceUpdate": update});
    }
    if !pool.annotations.is_empty() {
        spec["template"]["spec"]["nodeTemplate"]["metadata"]["annotations"] = json!(pool.annotations);
    }
    if let Some(count) = pool.auto_preserve_max {
        spec["autoPreserveFailedMachineMax"] = pool.share(count, zone).into();
    }
    if let Some(timeout) = &pool.preserve_timeout {
        spec["template"]["spec"]["machinePreserveTimeout"] = timeout.as_str().into();
    }
    deployment
}

/// Gardener's `Cluster` resource.
pub(crate) fn cluster(namespace: &str, hibernated: bool) -> Value {
    let shoot = json!({
        "apiVersion": "core.gardener.cloud/v1beta1",
        "kind": "Shoot",
        "metadata": {"name": namespace},
        "spec": {"hibernation": {"enabled": hibernated}},
    });
    json!({"metadata": {"name": namespace}, "spec": {"shoot": shoot}})
}

/// The patch that sets or removes MCM's own `scale-down-disabled` with its twin.
pub(super) fn scale_down_patch(node: &Value, disabled: bool) -> Value {
    let value = disabled.then_some("true");
    if disabled || node.annotation(DISABLED_BY_MCM).is_some() {
        json!({"metadata": {"annotations": {SCALE_DOWN_DISABLED: value, DISABLED_BY_MCM: value}}})
    } else {
        json!({})
    }
}

pub(super) struct Mcm {
    pub fleet: Fleet,
    scene: Arc<Scene>,
    nodes: Store,
    timers: Timers,
    preservation: Option<Preservation>,
    in_place: InPlaceUpdates,
    /// The deployments whose nodes carry the annotations of a rollout.
    rolling: Mutex<HashSet<String>>,
    /// For each machine, the versions of it and its Node that were last reconciled. A pass skips these.
    reconciled: Mutex<HashMap<String, [String; 2]>>,
}

impl Rules for Mcm {
    fn is_available(&self, machine: &Value) -> bool {
        machine.phase() == "Running"
    }

    fn must_go(&self, machine: &Value) -> bool {
        machine.phase() == "Failed" && !self.preservation.as_ref().is_some_and(|own| own.keeps(machine))
    }

    /// Machines that it preserves itself come last, whatever their priority. Ties fall differently in each pass.
    fn sort_for_removal(&self, machines: &mut [Shared], _set: &Value) {
        let worst_first = ["", "Failed", "CrashLoopBackOff", "Unknown", "Pending", "Running"];
        machines.sort_by_cached_key(|machine| {
            let preserved = self.preservation.as_ref().and_then(|_| removal_rank(machine));
            let priority: i64 = machine.annotation(PRIORITY).and_then(|priority| priority.parse().ok()).unwrap_or(3);
            let phase = worst_first.iter().position(|phase| *phase == machine.phase());
            (preserved, priority, phase, machine.time("/metadata/creationTimestamp"), random_letters(8))
        });
    }
}

impl Actor for Mcm {
    async fn pass(&self) {
        in_parallel(self.fleet.machines.all().into_iter().map(|machine| self.reconcile(machine)).collect()).await;
        if let Some(preservation) = &self.preservation {
            preservation.reconcile().await;
        }
        self.declare_failures().await;
        if let Some(preservation) = &self.preservation {
            preservation.fill_automatic_slots().await;
        }
        self.fleet.reconcile_sets(self).await;
        self.fleet.reconcile_deployments(self).await;
        for deployment in self.fleet.deployments.all() {
            let _ = self.annotate_rollout(&deployment).await;
            let _ = self.in_place.reconcile(&deployment).await;
        }
        self.in_place.drain_selected().await;
        for set in self.fleet.sets.all() {
            let _ = self.propagate_template(&set).await;
        }
    }
}

impl Mcm {
    pub fn new(scene: &Arc<Scene>, control: &Api) -> Self {
        let kinds = [Kind::GARDENER_DEPLOYMENT, Kind::GARDENER_SET, Kind::GARDENER_MACHINE];
        let fleet = Fleet::new(scene, &DIALECT, kinds.map(|kind| scene.watch(control, kind)));
        Self {
            preservation: scene.options.native_preservation.then(|| Preservation::new(&fleet)),
            in_place: InPlaceUpdates::new(&fleet),
            fleet,
            scene: scene.clone(),
            nodes: scene.managed_nodes(),
            timers: Timers::new(&scene.wake),
            rolling: Mutex::default(),
            reconciled: Mutex::default(),
        }
    }

    fn node_of(&self, machine: &Value) -> Option<Shared> {
        self.nodes.get(machine.label("node")?)
    }

    async fn reconcile(&self, machine: Shared) -> ApiResult<()> {
        if machine.is_deleting() {
            return self.terminate(&machine).await;
        }
        let machine = self.fleet.machines.set_finalizer(&machine, FINALIZER, true).await?;
        if machine.text("/spec/providerID").is_empty() {
            return self.launch(&machine).await;
        }
        let node = self.node_of(&machine);
        let versions =
            [machine.resource_version(), node.as_deref().map_or("", Object::resource_version)].map(Into::into);
        if self.reconciled.lock().unwrap().get(machine.name()) == Some(&versions) {
            return Ok(());
        }
        let machine = self.follow_node(&machine, node.as_deref()).await?;
        match node {
            Some(node) if node.is_deleting() => self.fleet.delete(&machine).await,
            Some(node) => {
                self.sync_node(&machine, &node).await?;
                self.reconciled.lock().unwrap().insert(machine.name().into(), versions);
            }
            None => {}
        }
        Ok(())
    }

    async fn launch(&self, machine: &Shared) -> ApiResult<()> {
        if machine.phase() == "Failed" {
            return Ok(());
        }
        let Some(vm) = self.scene.launch(machine.name()) else {
            return self.set_phase(machine, "CrashLoopBackOff", "Create", "Failed").await.map(drop);
        };
        let priority = machine.annotation(PRIORITY).unwrap_or("3");
        let patch = json!({
            "metadata": {"labels": {"node": vm.node}, "annotations": {PRIORITY: priority}},
            "spec": {"providerID": vm.provider_id()},
        });
        self.fleet.machines.patch(machine, patch).await.map(drop)
    }

    async fn terminate(&self, machine: &Shared) -> ApiResult<()> {
        let machine = self.set_phase(machine, "Terminating", "Delete", "Processing").await?;
        self.scene.cloud.destroy(machine.name());
        self.nodes.delete_and_finalize(&self.scene.node_name(machine.name()), NODE_FINALIZER).await?;
        self.fleet.machines.set_finalizer(&machine, FINALIZER, false).await.map(drop)
    }

    /// Copies the Node's conditions, and makes every change of phase but the one to `Failed`.
    async fn follow_node(&self, machine: &Shared, node: Option<&Value>) -> ApiResult<Shared> {
        let mut status = match (machine.phase(), node.is_some_and(Object::is_ready)) {
            ("" | "CrashLoopBackOff", _) => phase_status("Pending", "Create", "Processing"),
            ("Pending", true) if node.is_some_and(|node| node.has_taint(CRITICAL_COMPONENTS)) => json!({}),
            ("Pending" | "Failed", true) if machine.text("/status/lastOperation/type") == "Create" => {
                phase_status("Running", "Create", "Successful")
            }
            ("Unknown" | "Failed", true) => phase_status("Running", "HealthCheck", "Successful"),
            ("Running", false) => phase_status("Unknown", "HealthCheck", "Processing"),
            _ => json!({}),
        };
        if let Some(node) = node {
            let conditions = node.items("/status/conditions");
            let differs = |condition: &Value| machine.condition_status(condition.text("/type")) != condition["status"];
            if conditions.len() != machine.items("/status/conditions").len() || conditions.iter().any(differs) {
                status["conditions"] = conditions.into();
            }
        }
        self.fleet.machines.patch_status(machine, status).await
    }

    /// One at a time, since each failure blocks the machines with the same `name` label until it has been replaced.
    async fn declare_failures(&self) {
        let options = &self.scene.options;
        for machine in self.fleet.machines.all().iter().filter(|machine| !machine.is_deleting()) {
            let joining = self.scene.cloud.get(machine.name()).is_some_and(|vm| vm.kubelet == Kubelet::Booting)
                || self.node_of(machine).is_some_and(|node| {
                    node.is_ready() && !(machine.phase() == "Pending" && node.has_taint(CRITICAL_COMPONENTS))
                });
            let (operation, timeout) = match machine.phase() {
                "Unknown" if !joining => ("HealthCheck", options.health_timeout),
                "Pending" | "CrashLoopBackOff" if !joining => ("Create", options.creation_timeout),
                _ => {
                    self.timers.reset(machine.uid());
                    continue;
                }
            };
            if !self.timers.held_for(machine.uid(), true, timeout) {
                continue;
            }
            if operation == "HealthCheck" && self.is_blocked(machine) {
                self.scene.record(machine.name(), Act::RepairBlocked);
            } else {
                let _ = self.set_phase(machine, "Failed", operation, "Failed").await;
            }
        }
    }

    fn is_blocked(&self, machine: &Value) -> bool {
        let Some(name) = machine.label("name") else { return false };
        let blocks = |sibling: &Shared| {
            let is_preserved = !sibling["status"]["currentStatus"]["preserveExpiryTime"].is_null();
            sibling.label("name") == Some(name) && !matches!(sibling.phase(), "Running" | "Unknown") && !is_preserved
        };
        self.fleet.machines.all().iter().any(blocks)
    }

    async fn set_phase(&self, machine: &Shared, phase: &str, operation: &str, state: &str) -> ApiResult<Shared> {
        if machine.phase() == phase {
            return Ok(machine.clone());
        }
        self.fleet.machines.patch_status(machine, phase_status(phase, operation, state)).await
    }

    /// Puts back whatever the node template names, and removes what it used to name.
    async fn sync_node(&self, machine: &Value, node: &Shared) -> ApiResult<()> {
        let template = &machine["spec"]["nodeTemplate"];
        let applied: Value =
            serde_json::from_str(node.annotation(LAST_APPLIED).unwrap_or_default()).unwrap_or_default();
        let [mut labels, mut annotations] = ["labels", "annotations"].map(|field| {
            let wanted = template["metadata"][field].as_object().cloned().unwrap_or_default();
            replacement(&applied["metadata"][field], &wanted.into())
        });
        labels["node.gardener.cloud/machine-name"] = machine.name().into();
        annotations[LAST_APPLIED] = template.to_string().into();
        let mut finalizers = node.items("/metadata/finalizers").to_vec();
        if !finalizers.contains(&NODE_FINALIZER.into()) {
            finalizers.push(NODE_FINALIZER.into());
        }
        let patch = json!({"metadata": {"labels": labels, "annotations": annotations, "finalizers": finalizers}});
        self.nodes.patch(node, patch).await.map(drop)
    }

    /// The node template and the preservation timeout reach a set's machines without a rollout.
    async fn propagate_template(&self, set: &Value) -> ApiResult<()> {
        let wanted = &set["spec"]["template"]["spec"];
        for machine in self.fleet.members(set) {
            for field in ["nodeTemplate", "machinePreserveTimeout"] {
                if machine["spec"][field] != wanted[field] {
                    let patch = json!({"spec": {field: replacement(&machine["spec"][field], &wanted[field])}});
                    self.fleet.machines.patch(&machine, patch).await?;
                    break;
                }
            }
        }
        Ok(())
    }

    /// Keeps the autoscaler off a deployment's nodes during a rollout. Afterwards it removes the annotation wherever
    /// its twin is, whoever else wants it there.
    async fn annotate_rollout(&self, deployment: &Value) -> ApiResult<()> {
        let rolling = self.fleet.is_rolling(deployment);
        if rolling {
            self.rolling.lock().unwrap().insert(deployment.uid().into());
        } else if !self.rolling.lock().unwrap().contains(deployment.uid()) {
            return Ok(());
        }
        for machine in self.fleet.machines_of(deployment) {
            if let Some(node) = self.node_of(&machine) {
                self.nodes.patch(&node, scale_down_patch(&node, rolling)).await?;
            }
        }
        if !rolling {
            self.rolling.lock().unwrap().remove(deployment.uid());
        }
        Ok(())
    }
}

pub(super) fn phase_status(phase: &str, operation: &str, state: &str) -> Value {
    json!({
        "currentStatus": {"phase": phase, "lastUpdateTime": now()},
        "lastOperation": {"type": operation, "state": state, "lastUpdateTime": now(), "description": format!("Now {phase}")},
    })
}
