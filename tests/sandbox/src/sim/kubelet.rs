//! The kubelets: they register Nodes, start pods and finish their deletion.
//!
//! Modelled: Nodes that are Ready, not ready or unreachable; reboots; pods that stay Terminating on an unreachable
//! node.
//!
//! Left out: scheduling, workload controllers, heartbeats, and the `not-ready` and `unreachable` taints with their
//! evictions.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Actor, Scene,
    cloud::{Kubelet, Vm},
    in_parallel,
    store::Shared,
};
use crate::{
    ApiResult, Identity, Object,
    keys::CRITICAL_COMPONENTS,
    object::{now, stamp},
    plane::credentials::random_letters,
};

pub(super) struct Kubelets {
    scene: Arc<Scene>,
}

impl Kubelets {
    pub fn new(scene: &Arc<Scene>) -> Self {
        Self { scene: scene.clone() }
    }

    async fn register(&self, vm: &Vm) {
        let taints =
            vm.pool.lacks_critical_components.then(|| [json!({"key": CRITICAL_COMPONENTS, "effect": "NoSchedule"})]);
        let node = json!({
            "metadata": {"name": vm.node, "labels": vm.labels(&self.scene)},
            "spec": {"providerID": vm.provider_id(), "taints": taints},
            "status": {
                "capacity": vm.pool.capacity,
                "allocatable": vm.pool.capacity,
                "addresses": [{"type": "InternalIP", "address": "192.0.2.1"}, {"type": "Hostname", "address": vm.node}],
                "conditions": [condition("Ready", "True", "KubeletReady", Timestamp::now())],
                "nodeInfo": {
                    "bootID": random_letters(16),
                    "kubeletVersion": "v1.34.3",
                    "kernelVersion": "6.12.0",
                    "osImage": "Sandbox Linux",
                    "containerRuntimeVersion": "containerd://2.1.0",
                },
            },
        });
        let outcome = self.scene.nodes.acting_as(&Identity::kubelet(&vm.node)).create(node).await;
        let still_booting = self.scene.cloud.get(&vm.machine).map(|vm| vm.kubelet == Kubelet::Booting);
        match (outcome, still_booting) {
            // The VM was destroyed meanwhile, and its manager saw no Node to remove.
            (Ok(node), None) => drop(self.scene.nodes.delete(&node).await),
            (Err(error), _) if error.code != 409 => {}
            (_, Some(true)) => self.scene.cloud.set_kubelet(&vm.machine, Kubelet::Running),
            _ => {}
        }
    }

    async fn tend(&self, pod: &Shared, vms: &[Vm]) -> ApiResult<()> {
        let node = pod.text("/spec/nodeName");
        let pods = self.scene.pods.acting_as(&Identity::kubelet(node));
        match vms.iter().find(|vm| vm.node == node).map(|vm| vm.kubelet) {
            Some(Kubelet::Running) if pod.is_deleting() => pods.delete_at_once(pod).await,
            Some(Kubelet::Running) if pod.phase() == "Pending" => {
                let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": now()});
                pods.patch_status(pod, json!({"phase": "Running", "conditions": [ready]})).await.map(drop)
            }
            // In a real cluster the pod garbage collector does this.
            None if !node.is_empty() && self.scene.nodes.get(node).is_none() => {
                self.scene.pods.delete_at_once(pod).await
            }
            _ => Ok(()),
        }
    }
}

impl Actor for Kubelets {
    async fn pass(&self) {
        // Pods first, so that none is newer than the list of VMs.
        let (pods, vms) = (self.scene.pods.all(), self.scene.cloud.all());
        in_parallel(vms.iter().filter(|vm| vm.kubelet == Kubelet::Booting).map(|vm| self.register(vm)).collect()).await;
        in_parallel(pods.iter().map(|pod| self.tend(pod, &vms)).collect()).await;
    }
}

/// A Node condition.
pub(crate) fn condition(kind: &str, status: &str, reason: &str, since: Timestamp) -> Value {
    json!({"type": kind, "status": status, "reason": reason, "lastHeartbeatTime": now(), "lastTransitionTime": stamp(since)})
}
