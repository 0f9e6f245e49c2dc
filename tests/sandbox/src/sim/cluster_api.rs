//! Cluster API's core controllers, for worker machines.
//!
//! Modelled, at v1beta2 and v1beta1:
//! - Health checks, also by `remediate-machine` and one more condition, `skip-remediation`,
//!   the limit on unhealthy machines, and the backoff after a refused DELETE.
//! - A set's order of deletion and its `ScalingDown` condition, and rollouts that leave their old sets.
//! - A ClusterClass's labels, external remediation and in-place updates.
//! - The apply that undoes 9 of 10 detaches, and the DELETE that comes after a detach.
//! - The Cluster as an owner, and its deletion.
//!
//! Left out: control-plane Machines, MachinePools, MachineHealthCheck and infrastructure objects, `maxInFlight`,
//! draining, hooks, and the seconds that a health check takes to pass again.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use super::cloud::Kubelet;
use super::sets::{Deletes, Dialect, Rules, names_after};
use super::store::{Shared, Store};
use super::timing::Timers;
use super::{Actor, Fleet, Scene, in_parallel};
use crate::object::now;
use crate::{Act, Api, ApiResult, Crds, Kind, Object, Pool, Provider};

const CLUSTER_FINALIZER: &str = "cluster.cluster.x-k8s.io";
const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
const DEPLOYMENT_NAME: &str = "cluster.x-k8s.io/deployment-name";
const SET_NAME: &str = "cluster.x-k8s.io/set-name";
const TOPOLOGY_OWNED: &str = "topology.cluster.x-k8s.io/owned";
const TOPOLOGY_DEPLOYMENT: &str = "topology.cluster.x-k8s.io/deployment-name";
const UPDATE_IN_PROGRESS: &str = "in-place-updates.internal.cluster.x-k8s.io/update-in-progress";
const DELETE_MACHINE: &str = "cluster.x-k8s.io/delete-machine";
const SKIP_REMEDIATION: &str = "cluster.x-k8s.io/skip-remediation";
const REMEDIATE: &str = "cluster.x-k8s.io/remediate-machine";
/// A Node condition that every health check here takes as a failure while it is `False`.
const CHECKED_CONDITION: &str = "DriverLoaded";
const HEALTHY: &str = "HealthCheckSucceeded";
const REMEDIATED: &str = "OwnerRemediated";
const EXTERNALLY_REMEDIATED: &str = "ExternallyRemediated";
const SCALING_DOWN: &str = "ScalingDown";
/// How long the in-place update of one machine takes.
const UPDATE_TIME: Duration = Duration::from_secs(3);
pub(crate) const TEMPLATE_IDENTITY: &str = "/spec/bootstrap/dataSecretName";

static DIALECT: Dialect = Dialect {
    machine_finalizer: "machine.cluster.x-k8s.io",
    set_finalizer: "cluster.x-k8s.io/machineset",
    deployment_finalizer: "cluster.x-k8s.io/machinedeployment",
    annotation_prefix: "machinedeployment.clusters.x-k8s.io",
    template_identity: TEMPLATE_IDENTITY,
    removal_mark: (DELETE_MACHINE, "yes"),
    backoff: Some(Duration::from_millis(500)),
    keeps_old_sets: true,
};

/// The Cluster, which is named after the namespace.
pub(crate) fn cluster(namespace: &str) -> Value {
    json!({"metadata": {"name": namespace, "finalizers": [CLUSTER_FINALIZER]}, "spec": {"paused": false}})
}

/// Here a pool is one MachineDeployment, whatever its zones.
pub(crate) fn deployment(pool: &Pool, namespace: &str, crds: Crds) -> Value {
    let name = &pool.name;
    let mut infrastructure = json!({"kind": "SandboxMachineTemplate", "name": pool.name});
    if crds == Crds::ClusterApiV1beta1 {
        infrastructure["apiVersion"] = "infrastructure.cluster.x-k8s.io/v1beta1".into();
    } else {
        infrastructure["apiGroup"] = "infrastructure.cluster.x-k8s.io".into();
    }
    let selector = if pool.from_cluster_class {
        json!({CLUSTER_NAME: namespace, TOPOLOGY_OWNED: "", TOPOLOGY_DEPLOYMENT: name})
    } else {
        json!({CLUSTER_NAME: namespace, DEPLOYMENT_NAME: name})
    };
    let mut labels = selector.clone();
    labels[DEPLOYMENT_NAME] = name.as_str().into();
    labels[Provider::ClusterApi.pool_label()] = name.as_str().into();
    json!({
        "metadata": {"name": name, "labels": {CLUSTER_NAME: namespace}},
        "spec": {
            "clusterName": namespace,
            "replicas": pool.size,
            "selector": {"matchLabels": selector},
            "template": {
                "metadata": {"labels": labels},
                "spec": {
                    "clusterName": namespace,
                    "bootstrap": {"dataSecretName": pool.template_name()},
                    "infrastructureRef": infrastructure,
                    "version": "v1.34.3",
                },
            },
        },
    })
}

pub(super) struct ClusterApi {
    pub fleet: Fleet,
    scene: Arc<Scene>,
    clusters: Store,
    nodes: Store,
    timers: Timers,
    /// Each machine as it was when it was last seen in a set: the MachineSet controller's stale cache.
    last_seen: Mutex<HashMap<String, Shared>>,
    detaches: AtomicUsize,
}

impl Rules for ClusterApi {
    fn is_available(&self, machine: &Value) -> bool {
        machine.is_ready()
    }

    fn must_go(&self, machine: &Value) -> bool {
        machine.condition_status(HEALTHY) == "False" && machine.condition_status(REMEDIATED) == "False"
    }

    /// Marked machines, then unhealthy ones, then by the set's order. The default, `Random`, goes by name.
    fn sort_for_removal(&self, machines: &mut [Shared], set: &Value) {
        machines.sort_by_cached_key(|machine| {
            let is_unhealthy = machine.text("/status/nodeRef/name").is_empty()
                || ["NodeHealthy", HEALTHY].iter().any(|kind| machine.condition_status(kind) == "False");
            let created = machine.time("/metadata/creationTimestamp").unwrap_or_default().as_second();
            let rank = match set.text("/spec/deletion/order") {
                _ if machine.annotation(DELETE_MACHINE).is_some() => (0, 0),
                _ if is_unhealthy => (1, 0),
                "Oldest" => (2, created),
                "Newest" => (2, -created),
                _ => (2, 0),
            };
            (rank, machine.name().to_owned())
        });
    }

    /// `ScalingDown` counts machines that are being deleted too, so it does not tell a slow set from a stuck one.
    ///
    /// Since Cluster API 1.11 a refused DELETE also keeps `status.observedGeneration` from moving. That of the
    /// condition moves all the same.
    fn report(&self, status: &mut Value, set: &Value, deletes: Deletes) {
        let is_v1beta1 = self.scene.options.crds == Crds::ClusterApiV1beta1;
        if deletes == Deletes::SomeRefused && !is_v1beta1 {
            status["observedGeneration"] = set["status"]["observedGeneration"].clone();
        }
        let (has, wants) = (status.count("/replicas"), set.count("/spec/replicas"));
        let (truth, reason, message) = if has > wants {
            ("True", SCALING_DOWN, format!("Scaling down from {has} to {wants} replicas"))
        } else {
            ("False", "NotScalingDown", String::new())
        };
        let (before, status) =
            if is_v1beta1 { (&set["status"]["v1beta2"], &mut status["v1beta2"]) } else { (&set["status"], status) };
        let unchanged = before.items("/conditions").iter().find(|condition| condition["status"] == truth);
        status["conditions"] = json!([{
            "type": SCALING_DOWN,
            "status": truth,
            "reason": reason,
            "message": message,
            "observedGeneration": set["metadata"]["generation"],
            "lastTransitionTime": unchanged.map_or_else(now, |condition| condition.text("/lastTransitionTime").into()),
        }]);
    }

    fn new_names(&self, set: &Value, count: usize) -> Vec<String> {
        let pool = set.label(DEPLOYMENT_NAME).and_then(|name| self.scene.pools().get(name).cloned());
        pool.map_or_else(|| names_after(set, count), |pool| self.scene.new_machine_names(&pool, count))
    }

    fn complete(&self, machine: &mut Value, set: &Value) {
        machine["metadata"]["labels"][SET_NAME] = set.name().into();
    }
}

impl Actor for ClusterApi {
    async fn pass(&self) {
        self.act_on_stale_cache().await;
        // Before the health check, so that a machine handed back while still marked unhealthy is deleted.
        if self.update_in_place().await.is_ok() {
            self.fleet.reconcile_sets(self).await;
        }
        self.remember_members();
        in_parallel(self.fleet.machines.all().into_iter().map(|machine| self.reconcile(machine)).collect()).await;
        self.check_health().await;
        self.fleet.reconcile_deployments(self).await;
        let _ = self.reconcile_cluster().await;
    }
}

impl ClusterApi {
    pub fn new(scene: &Arc<Scene>, control: &Api) -> Self {
        let kinds = [Kind::CAPI_DEPLOYMENT, Kind::CAPI_SET, Kind::CAPI_MACHINE];
        Self {
            fleet: Fleet::new(scene, &DIALECT, kinds.map(|kind| scene.watch(control, kind))),
            scene: scene.clone(),
            clusters: scene.watch(control, Kind::CAPI_CLUSTER),
            nodes: scene.managed_nodes(),
            timers: Timers::new(&scene.wake),
            last_seen: Mutex::default(),
            detaches: AtomicUsize::new(0),
        }
    }

    fn node_of(&self, machine: &Value) -> Option<Shared> {
        self.nodes.get(&self.scene.node_name(machine.name()))
    }

    fn remember_members(&self) {
        let members = self.fleet.machines.all().into_iter().filter(|machine| machine.controller().is_some());
        self.last_seen.lock().unwrap().extend(members.map(|machine| (machine.name().to_owned(), machine)));
    }

    /// After nine detaches in ten, the set applies the machine as it knew it. Its DELETE can come late as well.
    async fn act_on_stale_cache(&self) {
        for machine in self.fleet.machines.all().iter().filter(|machine| machine.controller().is_none()) {
            let Some(before) = self.last_seen.lock().unwrap().remove(machine.name()) else { continue };
            let set = before.controller().and_then(|owner| self.fleet.sets.get(owner.text("/name")));
            let Some(set) = set.filter(|_| !machine.is_deleting()) else { continue };
            if self.detaches.fetch_add(1, Ordering::Relaxed) % 10 != 9 {
                let mut stale = self.fleet.desired_machine(machine.name(), &set, self);
                stale["metadata"]["uid"] = machine.uid().into();
                match self.fleet.machines.apply(stale).await {
                    Ok(member) => {
                        // The next detach may come before the next pass.
                        self.last_seen.lock().unwrap().insert(machine.name().into(), member);
                        self.scene.record(machine.name(), Act::DetachUndone);
                    }
                    Err(error) if error.is_refusal() => self.scene.record(machine.name(), Act::ReadoptionRefused),
                    Err(_) => {}
                }
            }
            if self.must_go(&before) {
                self.scene.delete_machine(&self.fleet.machines, machine).await;
            }
        }
    }

    /// Moves the machines that old sets would delete to the current one, for as long as that is short. No DELETE is
    /// sent, and the updater's work is only a wait.
    async fn update_in_place(&self) -> ApiResult<()> {
        let fleet = &self.fleet;
        for machine in fleet.machines.all() {
            let is_updating = machine.annotation(UPDATE_IN_PROGRESS).is_some();
            if self.timers.held_for(&format!("update of {}", machine.uid()), is_updating, UPDATE_TIME) {
                fleet
                    .machines
                    .patch(&machine, json!({"metadata": {"annotations": {UPDATE_IN_PROGRESS: null}}}))
                    .await?;
            }
        }
        for deployment in fleet.deployments.all() {
            if self.scene.pools().get(deployment.name()).is_some_and(|pool| pool.updates_in_place) {
                self.move_surplus(&deployment).await?;
            }
        }
        Ok(())
    }

    async fn move_surplus(&self, deployment: &Value) -> ApiResult<()> {
        let fleet = &self.fleet;
        let (current, old): (Vec<_>, Vec<_>) =
            fleet.sets.controlled_by(deployment).into_iter().partition(|set| fleet.is_current(set, deployment));
        let Some(mut current) = current.into_iter().next() else { return Ok(()) };
        for set in old {
            let mut members = fleet.members(&set);
            self.sort_for_removal(&mut members, &set);
            let surplus = members.len().saturating_sub(set.count("/spec/replicas"));
            let room = deployment.count("/spec/replicas").saturating_sub(current.count("/spec/replicas"));
            for machine in members.iter().take(surplus.min(room)).filter(|machine| !self.must_go(machine)) {
                let mut moved = fleet.desired_machine(machine.name(), &current, self);
                moved["metadata"]["annotations"] = json!({UPDATE_IN_PROGRESS: ""});
                fleet.machines.patch(machine, moved).await?;
                let replicas = current.count("/spec/replicas") + 1;
                current = fleet.sets.patch(&current, json!({"spec": {"replicas": replicas}})).await?;
            }
        }
        Ok(())
    }

    async fn reconcile(&self, mut machine: Shared) -> ApiResult<()> {
        let machines = &self.fleet.machines;
        if machine.is_deleting() {
            self.scene.cloud.destroy(machine.name());
            if let Some(node) = self.node_of(&machine) {
                self.nodes.delete(&node).await?;
            }
            return machines.set_finalizer(&machine, DIALECT.machine_finalizer, false).await.map(drop);
        }
        let on_its_own = machine.controller().is_none() && machine.label(SET_NAME).is_none();
        if let Some(cluster) = self.clusters.get(&self.scene.namespace).filter(|_| on_its_own) {
            machine = machines.add_owner(&machine, self.clusters.reference(&cluster)).await?;
        }
        if let Some(set) = machine.controller().map(|owner| owner.text("/name").to_owned()) {
            machine = machines.patch(&machine, json!({"metadata": {"labels": {SET_NAME: set}}})).await?;
        }
        if machine.text("/spec/providerID").is_empty()
            && let Some(vm) = self.scene.launch(machine.name())
        {
            machine = machines.patch(&machine, json!({"spec": {"providerID": vm.provider_id()}})).await?;
        }

        let node = self.node_of(&machine);
        if node.is_none() && machine.phase() != "Running" {
            let phase = if machine.text("/spec/providerID").is_empty() { "Provisioning" } else { "Provisioned" };
            return machines.patch_status(&machine, json!({"phase": phase})).await.map(drop);
        }
        let ready = node.as_ref().is_some_and(|node| node.is_ready());
        let changes = ["Ready", "Available", "NodeReady", "NodeHealthy"].map(|kind| (kind, Some(ready)));
        let node_ref = json!({"name": self.scene.node_name(machine.name())});
        let status = json!({"phase": "Running", "nodeRef": node_ref, "conditions": conditions(&machine, &changes)});
        if let Some(node) = node {
            let annotations = json!({
                "cluster.x-k8s.io/machine": machine.name(),
                CLUSTER_NAME: self.scene.namespace,
                "cluster.x-k8s.io/cluster-namespace": self.scene.namespace,
            });
            self.nodes.patch(&node, json!({"metadata": {"annotations": annotations}})).await?;
        }
        machines.patch_status(&machine, status).await.map(drop)
    }

    /// Whether the machine's health check looks at it. One that selects by the pool's label sees detached machines too.
    /// That of a ClusterClass selects by the topology's labels.
    fn is_checked(&self, machine: &Value) -> bool {
        let by_topology = self.scene.pool_of(machine.name()).is_some_and(|pool| pool.from_cluster_class);
        let is_selected =
            !by_topology || [TOPOLOGY_OWNED, TOPOLOGY_DEPLOYMENT].iter().all(|key| machine.label(key).is_some());
        is_selected && !machine.is_deleting() && machine.annotation(SKIP_REMEDIATION).is_none()
    }

    /// The MachineHealthCheck of each pool.
    async fn check_health(&self) {
        let mut checked = self.fleet.machines.all();
        checked.retain(|machine| self.is_checked(machine));
        let verdicts: Vec<_> = checked.iter().filter_map(|machine| Some((machine, self.health(machine)?))).collect();
        let pool_label = Provider::ClusterApi.pool_label();
        for &(machine, healthy) in &verdicts {
            let pool = self.scene.pool_of(machine.name());
            let is_external = pool.as_ref().is_some_and(|pool| pool.remediates_externally);
            // A check that remediates externally writes nothing about a machine until that has failed once.
            if healthy && is_external && machine.condition(HEALTHY).is_none() {
                continue;
            }
            let mut changes = vec![(HEALTHY, Some(healthy))];
            if healthy {
                changes.push((REMEDIATED, None));
            } else {
                let is_unhealthy_sibling = |(other, healthy): &&(&Shared, bool)| {
                    !healthy && other.label(pool_label) == machine.label(pool_label)
                };
                let limit = pool.and_then(|pool| pool.max_unhealthy);
                if limit.is_some_and(|limit| verdicts.iter().filter(is_unhealthy_sibling).count() > limit) {
                    self.scene.record(machine.name(), Act::RepairBlocked);
                } else if is_external {
                    changes.push((EXTERNALLY_REMEDIATED, Some(false)));
                } else {
                    changes.push((REMEDIATED, Some(false)));
                }
            }
            let mut conditions = conditions(machine, &changes);
            let check = conditions.iter_mut().find(|condition| condition["type"] == HEALTHY);
            if let Some((check, message)) = check.zip(self.complaint(machine)) {
                check["message"] = message.into();
            }
            let _ = self.fleet.machines.patch_status(machine, json!({"conditions": conditions})).await;
        }
    }

    /// Why the machine fails its check, ready or not.
    fn complaint(&self, machine: &Value) -> Option<String> {
        if machine.annotation(REMEDIATE).is_some() {
            return Some(format!("Health check failed: marked for remediation via {REMEDIATE} annotation"));
        }
        (self.node_of(machine)?.condition_status(CHECKED_CONDITION) == "False").then(|| {
            format!("Health check failed:\n  * Condition {CHECKED_CONDITION} on Node is reporting status False with reason X for more than 0s")
        })
    }

    /// `None` until a timeout has passed.
    fn health(&self, machine: &Value) -> Option<bool> {
        if self.complaint(machine).is_some() {
            return Some(false);
        }
        let (node, options) = (self.node_of(machine), &self.scene.options);
        let ready = node.as_ref().is_some_and(|node| node.is_ready());
        let booting = self.scene.cloud.get(machine.name()).is_some_and(|vm| vm.kubelet == Kubelet::Booting);
        let timeout = if machine.phase() == "Running" { options.health_timeout } else { options.creation_timeout };
        let failed = self.timers.held_for(machine.uid(), !ready && !booting, timeout);
        (ready || failed).then_some(ready)
    }

    /// A Cluster owns its deployments. Its deletion deletes what it owns and waits for every machine.
    async fn reconcile_cluster(&self) -> ApiResult<()> {
        let Some(cluster) = self.clusters.get(&self.scene.namespace) else { return Ok(()) };
        let (deployments, machines) = (self.fleet.deployments.all(), self.fleet.machines.all());
        for deployment in deployments.iter().filter(|deployment| !deployment.is_deleting()) {
            if cluster.is_deleting() {
                self.fleet.deployments.delete(deployment).await?;
            } else {
                self.fleet.deployments.add_owner(deployment, self.clusters.reference(&cluster)).await?;
            }
        }
        if cluster.is_deleting() {
            for machine in machines.iter().filter(|machine| machine.controller().is_none() && !machine.is_deleting()) {
                self.fleet.delete(machine).await;
            }
            if deployments.is_empty() && machines.is_empty() {
                self.clusters.set_finalizer(&cluster, CLUSTER_FINALIZER, false).await?;
            }
        }
        Ok(())
    }
}

/// A machine's conditions with some set, or removed where the value is `None`.
fn conditions(machine: &Value, changes: &[(&str, Option<bool>)]) -> Vec<Value> {
    let mut conditions = machine.items("/status/conditions").to_vec();
    for &(kind, value) in changes {
        let status = value.map_or("", |value| if value { "True" } else { "False" });
        if machine.condition_status(kind) == status {
            continue;
        }
        conditions.retain(|condition| condition["type"] != kind);
        let reason = match (kind, value) {
            (_, None) => continue,
            (_, Some(true)) => kind,
            (HEALTHY, _) => "UnhealthyNode",
            (REMEDIATED | EXTERNALLY_REMEDIATED, _) => "WaitingForRemediation",
            _ => "NotReady",
        };
        conditions.push(
            json!({"type": kind, "status": status, "reason": reason, "message": reason, "lastTransitionTime": now()}),
        );
    }
    conditions
}
