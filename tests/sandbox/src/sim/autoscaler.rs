//! The cluster-autoscaler. Beside a pool manager it only scales down; on plain nodes it is the pool manager.
//!
//! It taints and then removes a node that is not Ready, or empty and cordoned, idle or surplus, unless that has
//! `scale-down-disabled`. It follows a Machine's first owner. It takes a node as a pool's template, and keeps of its
//! taints and cordon what the real one keeps.
//!
//! Left out: batches, utilisation, the halt when too many nodes are unready, and scale-up beside MCM or Cluster API.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::cloud::{Kubelet, Vm};
use super::store::{Shared, Store};
use super::timing::Timers;
use super::{Actor, Fleet, Scene};
use crate::{Act, ApiResult, Identity, Object, Pool};

const TO_BE_DELETED: &str = "ToBeDeletedByClusterAutoscaler";
/// It drops these from a node that it copies. `node.kubernetes.io/out-of-service` is not among them.
const PASSING_TAINTS: [&str; 5] = [
    TO_BE_DELETED,
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/unschedulable",
    "node.cloudprovider.kubernetes.io/shutdown",
];
/// How long a node must have been Ready to be a good example of its pool.
const STABLE_AFTER: SignedDuration = SignedDuration::from_mins(1);

pub(super) struct Autoscaler {
    scene: Arc<Scene>,
    nodes: Store,
    fleet: Option<Fleet>,
    timers: Timers,
    /// Machines that it has tainted and not yet removed. Their annotations no longer matter.
    chosen: Mutex<HashSet<String>>,
}

impl Actor for Autoscaler {
    async fn pass(&self) {
        let spare = if self.fleet.is_none() { self.scale_up().await } else { Vec::new() };
        for vm in self.scene.cloud.all() {
            let Some(node) = self.nodes.get(&vm.node) else { continue };
            let unneeded = !node.is_ready() || spare.contains(&vm.machine) || self.scene.is_unused(&vm.machine, &node);
            let candidate = unneeded && !node.has_taint(TO_BE_DELETED);
            if self.timers.held_for(&vm.machine, candidate, self.scene.options.unneeded_time) {
                self.timers.reset(&vm.machine);
                self.scene.wake.soon();
                self.choose(&vm, &node).await;
            }
            let chosen = self.chosen.lock().unwrap().contains(&vm.machine);
            if chosen && self.remove(&vm, &node).await.is_ok() {
                self.chosen.lock().unwrap().remove(&vm.machine);
            }
        }
    }
}

impl Autoscaler {
    pub fn new(scene: &Arc<Scene>, fleet: Option<&Fleet>) -> Self {
        let nodes = scene.nodes.acting_as(&Identity::autoscaler());
        Self {
            scene: scene.clone(),
            nodes,
            fleet: fleet.cloned(),
            timers: Timers::new(&scene.wake),
            chosen: Mutex::default(),
        }
    }

    /// Meets each pool's demand, does the cloud's share of the clean-up, and returns the machines to spare.
    async fn scale_up(&self) -> Vec<String> {
        let scene = &self.scene;
        for vm in scene.cloud.all() {
            let node_deleted =
                matches!(vm.kubelet, Kubelet::Running | Kubelet::Unreachable) && self.nodes.get(&vm.node).is_none();
            if node_deleted || scene.pool_of(&vm.machine).is_none() {
                scene.cloud.destroy(&vm.machine);
            }
        }
        for node in self.nodes.all() {
            if scene.cloud.get(node.name()).is_none() && !node.is_deleting() {
                let _ = scene.nodes.delete(&node).await;
            }
        }
        let pools: Vec<_> = scene.pools().values().cloned().collect();
        let mut spare = Vec::new();
        for pool in pools {
            let balance = scene.balance(&pool, |node| self.nodes.get(node));
            match self.example_node(&pool).filter(|node| self.copy_repels_pods(node)) {
                Some(node) if balance.missing > 0 => scene.record(node.name(), Act::ScaleUpBlocked),
                _ => {
                    for name in scene.new_machine_names(&pool, balance.missing) {
                        scene.launch(&name);
                    }
                }
            }
            spare.extend(balance.spare);
        }
        spare
    }

    /// The node that it expects the pool's new nodes to be like, unless it goes by the cloud's template.
    ///
    /// The order is: a good example, the last good example that it saw, the cloud's template, any node. Of several good
    /// examples the real one can take the same for dozens of scans. This one takes the worst, so no test passes by
    /// luck.
    fn example_node(&self, pool: &Pool) -> Option<Shared> {
        let mut nodes: Vec<_> = self.scene.vms_of(pool).iter().filter_map(|vm| self.nodes.get(&vm.node)).collect();
        nodes.sort_by_key(|node| !self.copy_repels_pods(node));
        let remembered = &mut self.scene.switches().example_nodes;
        if let Some(node) = nodes.iter().find(|node| is_good_example(node)) {
            remembered.insert(pool.name.clone(), node.clone());
        }
        remembered.get(&pool.name).or(nodes.first().filter(|_| !pool.has_cloud_template)).cloned()
    }

    /// A copy keeps the cordon and every taint, unless it has the flags that the manual recommends.
    fn copy_repels_pods(&self, node: &Value) -> bool {
        let is_dropped = |key| PASSING_TAINTS.contains(&key) || self.scene.options.status_taint == Some(key);
        let repels = |taint| Value::text(taint, "/effect") != "PreferNoSchedule" && !is_dropped(taint.text("/key"));
        (node.is_cordoned() && self.scene.options.status_taint.is_none())
            || node.items("/spec/taints").iter().any(repels)
    }

    async fn choose(&self, vm: &Vm, node: &Shared) {
        if self.fleet.as_ref().is_some_and(|fleet| deployment_of(fleet, &vm.machine).is_none()) {
            return self.scene.record(&vm.machine, Act::OwnerMissing);
        }
        if self.scene.is_protected(node) {
            return self.scene.record(&vm.machine, Act::ScaleDownSkipped);
        }
        match self.nodes.add_taint(node, TO_BE_DELETED).await {
            Ok(_) => drop(self.chosen.lock().unwrap().insert(vm.machine.clone())),
            Err(error) if error.is_refusal() => self.scene.record(&vm.machine, Act::TaintRefused),
            Err(_) => {}
        }
    }

    /// Through the cloud, where no admission policy can stop it, or by naming the machine and lowering the replicas.
    async fn remove(&self, vm: &Vm, node: &Shared) -> ApiResult<()> {
        let Some(fleet) = &self.fleet else {
            self.scene.lower_demand_if_idle(&vm.machine);
            self.scene.cloud.destroy(&vm.machine);
            self.scene.record(&vm.machine, Act::Deleted);
            return self.scene.nodes.delete(node).await;
        };
        let (Some(machine), Some(deployment)) = (fleet.machines.get(&vm.machine), deployment_of(fleet, &vm.machine))
        else {
            return Ok(());
        };
        let (identity, (key, value)) = (Identity::autoscaler(), fleet.dialect.removal_mark);
        fleet.machines.acting_as(&identity).patch(&machine, json!({"metadata": {"annotations": {key: value}}})).await?;
        let replicas = deployment.count("/spec/replicas").saturating_sub(1);
        fleet
            .deployments
            .acting_as(&identity)
            .patch(&deployment, json!({"spec": {"replicas": replicas}}))
            .await
            .map(drop)
    }
}

/// A node that has been Ready ever since it registered is spared the wait, which would outlast most tests.
fn is_good_example(node: &Value) -> bool {
    let ready_since = node.condition("Ready").and_then(|ready| ready.time("/lastTransitionTime"));
    let is_stable = ready_since <= node.time("/metadata/creationTimestamp").max(Some(Timestamp::now() - STABLE_AFTER));
    node.is_ready() && is_stable && !node.is_cordoned() && !node.has_taint(TO_BE_DELETED)
}

/// Follows the first owner, whether or not it is the controller.
fn deployment_of(fleet: &Fleet, machine: &str) -> Option<Shared> {
    let set = fleet.sets.get(fleet.machines.get(machine)?.text("/metadata/ownerReferences/0/name"))?;
    fleet.deployments.get(set.text("/metadata/ownerReferences/0/name"))
}
