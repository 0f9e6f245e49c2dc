//! The drain of a failed held node.

use std::time::Duration;

use sandbox::{Kind, Object, Workload};
use serde_json::json;

use crate::support::{A_WHILE, DRAIN, Recorded, Site, TAINT};

const BUDGET: Kind = Kind::namespaced("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");

async fn protect(site: &Site, pod: &str) {
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": pod}}});
    site.target().create(BUDGET, json!({"metadata": {"name": pod}, "spec": spec})).await.unwrap();
    let is_counted =
        async || site.target().get(BUDGET, pod).await.unwrap().unwrap().count("/status/currentHealthy") == 1;
    site.eventually("the budget counts its pod", is_counted).await;
}

async fn until_pod_gone(site: &Site, pod: &str) {
    site.eventually(&format!("the pod {pod} is gone"), async || site.pod(pod).await.is_null()).await;
}

async fn pods_stay(site: &Site, pods: &[&str]) {
    let untouched = async || {
        let pods = futures::future::join_all(pods.iter().map(|pod| site.pod(pod))).await;
        pods.iter().all(|pod| !pod.is_null() && !pod.is_deleting())
    };
    site.consistently(A_WHILE, "the pods stay", untouched).await;
}

#[tokio::test]
async fn a_drain_evicts_what_can_move_and_leaves_daemon_and_mirror_pods_and_healthy_nodes() {
    let (site, [failed, healthy]) = Site::gardener().await;
    site.create_pod(&healthy, "elsewhere", Workload::Bare).await;
    for (name, workload) in [
        ("bare", Workload::Bare),
        ("stateful", Workload::StatefulSet),
        ("daemon", Workload::DaemonSet),
        ("mirror", Workload::Mirror),
    ] {
        site.create_pod(&failed, name, workload).await;
    }
    let healthy_node = site.hold(&healthy).await;

    site.hold_failed(&failed).await;

    site.until_event(&failed, "Drained").await;
    assert_eq!(site.pods_on(&failed).await.len(), 2);
    pods_stay(&site, &["daemon", "mirror", "elsewhere"]).await;
    assert!(!healthy_node.has_taint(TAINT) && !healthy_node.is_cordoned() && !site.node(&failed).await.is_cordoned());
    assert!(site.controller_writes().iter().all(|write| write.resource != "pods"), "it uses only evictions");
}

#[tokio::test]
async fn a_disruption_budget_delays_its_own_pod_and_nothing_else() {
    let (site, [blocked, other]) = Site::gardener().await;
    site.create_pod(&blocked, "quorum", Workload::StatefulSet).await;
    site.create_pod(&blocked, "neighbour", Workload::Bare).await;
    site.create_pod(&other, "other", Workload::Bare).await;
    protect(&site, "quorum").await;

    site.hold_failed(&blocked).await;
    site.until_told(&blocked, "DrainBlocked", "/quorum").await;
    until_pod_gone(&site, "neighbour").await;
    site.hold_failed(&other).await;
    until_pod_gone(&site, "other").await;
    pods_stay(&site, &["quorum"]).await;

    site.target().delete(BUDGET, "quorum").await.unwrap();
    site.until_event(&blocked, "Drained").await;
    assert!(site.pod("quorum").await.is_null());
}

#[tokio::test]
async fn a_pod_stuck_on_an_unreachable_node_is_named_and_force_frees_it() {
    let (site, [machine]) = Site::gardener().await;
    site.create_pod(&machine, "database", Workload::StatefulSet).await;
    site.create_pod(&machine, "daemon", Workload::DaemonSet).await;
    site.arm(&machine).await;

    site.unreachable_since(&machine, Duration::from_mins(6)).await;

    site.until_told(&machine, "PodsStuck", &format!("{}/database", site.namespace())).await;
    site.consistently(A_WHILE, "the pod is not forced", async || site.pod("database").await.is_deleting()).await;
    site.annotate_node(&machine, &[(DRAIN, "force")]).await;
    until_pod_gone(&site, "database").await;
    site.until_event(&machine, "Drained").await;
    assert!(!site.pod("daemon").await.is_deleting());
}

#[tokio::test]
async fn force_overrides_a_disruption_budget_only_after_five_minutes_of_not_being_ready() {
    let (site, [machine]) = Site::gardener().await;
    site.set_policy("all", json!({"drain": "force"})).await;
    site.create_pod(&machine, "quorum", Workload::StatefulSet).await;
    protect(&site, "quorum").await;

    site.hold_failed(&machine).await;
    site.until_event(&machine, "DrainBlocked").await;
    pods_stay(&site, &["quorum"]).await;

    site.fail_since(&machine, Duration::from_secs(5 * 60 - 2)).await;
    until_pod_gone(&site, "quorum").await;
}

#[tokio::test]
async fn never_evicts_nothing_and_a_reboot_is_recorded() {
    let (site, [machine]) = Site::gardener().await;
    site.create_pod(&machine, "evidence", Workload::Bare).await;
    site.annotate_node(&machine, &[(DRAIN, "never")]).await;
    let before = site.hold_failed(&machine).await;

    site.reboot(&machine).await;

    assert_eq!(site.until_event(&machine, "NodeRebooted").await["type"], "Warning");
    assert_ne!(site.machine(&machine).await.record()["bootId"], before.record()["bootId"]);
    pods_stay(&site, &["evidence"]).await;
}
