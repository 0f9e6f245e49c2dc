//! Pods on a world's nodes. No scheduler and no workload controller runs, so a pod that goes does not come back.

use serde_json::{Value, json};

use super::{Machine, World, done};
use crate::{Kind, Object};

/// What a pod belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workload {
    Bare,
    StatefulSet,
    DaemonSet,
    Mirror,
}

impl World {
    /// Creates a pod with the label `app=NAME` on a reachable node, and waits until it runs.
    pub async fn create_pod(&self, machine: &Machine, name: &str, workload: Workload) -> Value {
        let labels = json!({"app": name});
        let containers = json!([{"name": "main", "image": "sandbox.test/pause"}]);
        let mut pod = json!({
            "metadata": {"name": name, "labels": labels},
            "spec": {"nodeName": machine.node, "containers": containers},
        });
        // The owner must exist, or the garbage collector would delete the pod.
        let owner = match workload {
            Workload::Bare => None,
            Workload::Mirror => {
                pod["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": name});
                Some(self.node(machine).await)
            }
            Workload::StatefulSet | Workload::DaemonSet => {
                let kind = if workload == Workload::DaemonSet { Kind::DAEMON_SET } else { Kind::STATEFUL_SET };
                let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
                let owner = json!({"metadata": {"name": name}, "spec": {"selector": {"matchLabels": labels}, "template": template}});
                Some(done("create a workload", self.target().apply(kind, owner).await))
            }
        };
        if let Some(owner) = owner {
            pod["metadata"]["ownerReferences"] = json!([{
                "apiVersion": owner["apiVersion"],
                "kind": owner["kind"],
                "name": owner.name(),
                "uid": owner.uid(),
                "controller": true,
            }]);
        }
        done("create a pod", self.target().create(Kind::POD, pod).await);
        self.eventually("the pod runs", async || Some(self.pod(name).await).filter(|pod| pod.phase() == "Running"))
            .await
    }

    /// `Null` if it is gone.
    pub async fn pod(&self, name: &str) -> Value {
        done("read a pod", self.target().get(Kind::POD, name).await).unwrap_or_default()
    }

    pub async fn pods_on(&self, machine: &Machine) -> Vec<Value> {
        done("list pods", self.target().list(Kind::POD, &format!("fieldSelector=spec.nodeName={}", machine.node)).await)
    }
}
