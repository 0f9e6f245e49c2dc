//! Plain nodes that are not like the others: of the control plane, parked, or another program's.

use sandbox::{Object, Options, Provider, Workload};
use serde_json::json;

use crate::support::{DRAIN, Recorded, SCALE_DOWN_DISABLED, Site};

#[tokio::test]
async fn a_control_plane_node_is_drained_only_when_a_request_says_so() {
    let site = Site::start(Options::new(Provider::Nodes).no_scale_down()).await;
    let [machine] = site.pool("web").await;
    site.patch_node(&machine, json!({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}})).await;
    site.create_pod(&machine, "dns", Workload::StatefulSet).await;
    let conditions = json!([{"type": "KernelDeadlock", "status": "True", "for": "0s"}]);
    site.set_policy("all", json!({"autoPreserveMax": 1, "failureConditions": conditions})).await;

    site.set_condition(&machine, "KernelDeadlock", "True").await;

    site.until_held(&machine).await;
    site.stays("the pod stays", async || site.pod("dns").await.phase() == "Running").await;
    assert_eq!(site.machine(&machine).await.record().text("/condition/drain/is"), "skipped");
    site.annotate_node(&machine, &[(DRAIN, "evict")]).await;
    site.eventually("the pod is evicted", async || site.pod("dns").await.is_null()).await;
}

#[tokio::test]
async fn a_parked_vm_leaves_the_automatic_slot_to_a_failure() {
    let site = Site::start(Options::new(Provider::Nodes).no_scale_down()).await;
    let [parked, suspended, failed] = site.pool("web").await;
    site.set_policy("all", json!({"autoPreserveMax": 1})).await;
    let shutdown = json!({"key": "node.cloudprovider.kubernetes.io/shutdown", "effect": "NoSchedule"});

    site.patch_node(&parked, json!({"spec": {"taints": [shutdown]}})).await;
    site.unreachable(&parked).await;
    site.set_condition(&suspended, "Suspended", "True").await;
    site.unreachable(&suspended).await;

    site.stays_unheld(&parked).await;
    site.stays_unheld(&suspended).await;
    site.fail_held(&failed).await;
    site.hold(&parked).await;
}

#[tokio::test]
async fn a_node_that_karpenter_or_fargate_runs_is_refused_with_the_cause() {
    let site = Site::start(Options::new(Provider::Nodes).no_scale_down()).await;
    let machines = site.pool::<2>("web").await;
    let signs =
        [("karpenter.sh/nodepool", "web", "Karpenter"), ("eks.amazonaws.com/compute-type", "fargate", "Fargate")];

    for (machine, (label, value, name)) in machines.iter().zip(signs) {
        site.patch_node(machine, json!({"metadata": {"labels": {label: value}}})).await;

        let said = site.plugin(&format!("hold {}", machine.node)).await.unwrap_err();

        assert!(said.contains("is not held") && said.contains(name), "{said}");
        site.until_told(machine, "OtherManager", name).await;
        assert!(site.node(machine).await.annotation(SCALE_DOWN_DISABLED).is_none());
    }
}
