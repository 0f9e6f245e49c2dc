//! The drain of a failed held node.

use std::time::Duration;

use sandbox::{Kind, Machine, Object, Provider, Workload};
use serde_json::{Value, json};

use crate::support::{DRAIN, Recorded, Site, TAINT, in_seconds};

const BUDGET: Kind = Kind::namespaced("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");

async fn protect(site: &Site, pod: &str) {
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": pod}}});
    site.target().create(BUDGET, json!({"metadata": {"name": pod}, "spec": spec})).await.unwrap();
    let is_counted =
        async || site.target().get(BUDGET, pod).await.unwrap().unwrap().count("/status/currentHealthy") == 1;
    site.eventually("the budget counts its pod", is_counted).await;
}

/// Runs a pod that has no owner, with this metadata and these tolerations.
async fn run_pod(site: &Site, machine: &Machine, metadata: Value, tolerations: Value) {
    let containers = json!([{"name": "main", "image": "sandbox.test/pause"}]);
    let spec = json!({"nodeName": machine.node, "containers": containers, "tolerations": tolerations});
    let pod = site.target().create(Kind::POD, json!({"metadata": metadata, "spec": spec})).await.unwrap();
    site.eventually("the pod runs", async || site.pod(pod.name()).await.phase() == "Running").await;
}

/// Runs a pod of a `StatefulSet`, and merges a patch into it.
async fn run_stateful_pod(site: &Site, machine: &Machine, name: &str, patch: Value) {
    site.create_pod(machine, name, Workload::StatefulSet).await;
    site.target().patch(Kind::POD, name, patch).await.unwrap();
}

/// A patch that adds the label by which Cluster API's drain spares a pod.
fn drain_label(value: &str) -> Value {
    json!({"metadata": {"labels": {"cluster.x-k8s.io/drain": value}}})
}

async fn complete(site: &Site, pod: &str) {
    site.target().patch_status(Kind::POD, pod, json!({"status": {"phase": "Succeeded"}})).await.unwrap();
}

async fn until_pod_gone(site: &Site, pod: &str) {
    site.eventually(&format!("the pod {pod} is gone"), async || site.pod(pod).await.is_null()).await;
}

/// Waits until the drain has asked once more to evict the pod, and has been refused.
async fn until_eviction_is_refused_again(site: &Site, pod: &str) {
    let refusals = || site.controller_writes().iter().filter(|write| write.name == pod && write.code == 429).count();
    let before = refusals();
    site.eventually("the drain tries again", async || refusals() > before).await;
}

async fn pods_stay(site: &Site, pods: &[&str]) {
    let untouched = async || {
        let pods = futures::future::join_all(pods.iter().map(|pod| site.pod(pod))).await;
        pods.iter().all(|pod| !pod.is_null() && !pod.is_deleting())
    };
    site.stays("the pods stay", untouched).await;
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
    assert!(!healthy_node.has_taint(TAINT) && !healthy_node.is_cordoned() && site.node(&failed).await.is_cordoned());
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
    site.until_told(&blocked, "DrainBlocked", "/quorum. The API server answers: \"Cannot evict pod as it would").await;
    until_pod_gone(&site, "neighbour").await;
    site.hold_failed(&other).await;
    until_pod_gone(&site, "other").await;
    pods_stay(&site, &["quorum"]).await;

    site.target().delete(BUDGET, "quorum").await.unwrap();
    site.until_event(&blocked, "Drained").await;
    assert!(site.pod("quorum").await.is_null());
}

#[tokio::test]
async fn a_pod_stuck_on_an_unreachable_node_is_named_and_force_frees_it_but_spares_a_daemon_and_a_shell() {
    let (site, [machine]) = Site::gardener().await;
    site.create_pod(&machine, "database", Workload::StatefulSet).await;
    site.create_pod(&machine, "daemon", Workload::DaemonSet).await;
    run_pod(&site, &machine, json!({"name": "shell"}), json!([{"operator": "Exists"}])).await;
    site.annotate_node(&machine, &[(DRAIN, "evict")]).await;
    site.arm(&machine).await;

    site.unreachable_since(&machine, Duration::from_mins(6)).await;

    site.until_told(&machine, "PodsStuck", &format!("{}/database", site.namespace())).await;
    site.stays("the pod is not forced", async || site.pod("database").await.is_deleting()).await;
    site.annotate_node(&machine, &[(DRAIN, "force")]).await;
    until_pod_gone(&site, "database").await;
    site.until_event(&machine, "Drained").await;
    pods_stay(&site, &["daemon", "shell"]).await;
}

#[tokio::test]
async fn force_overrides_a_disruption_budget_only_after_five_minutes_of_not_being_ready() {
    let (site, [machine]) = Site::gardener().await;
    site.set_policy("all", json!({"drain": "force"})).await;
    site.create_pod(&machine, "quorum", Workload::StatefulSet).await;
    protect(&site, "quorum").await;

    site.hold_failed(&machine).await;
    site.until_event(&machine, "DrainBlocked").await;
    until_eviction_is_refused_again(&site, "quorum").await;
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
    assert_eq!(site.machine(&machine).await.record().text("/condition/drain/is"), "skipped");
}

#[tokio::test]
async fn a_pod_that_was_started_on_the_failed_node_stays_when_the_controller_restarts() {
    let (mut site, [machine]) = Site::gardener().await;
    site.create_pod(&machine, "quorum", Workload::StatefulSet).await;
    protect(&site, "quorum").await;
    site.hold_failed(&machine).await;
    site.until_event(&machine, "DrainBlocked").await;
    // A pod's time of creation has no fraction.
    let next_second = in_seconds(1);
    site.eventually("the next second has begun", async || jiff::Timestamp::now() > next_second).await;
    site.create_pod(&machine, "tcpdump", Workload::Bare).await;
    let toleration = json!({"key": TAINT, "operator": "Exists"});
    run_stateful_pod(&site, &machine, "collector", json!({"spec": {"tolerations": [toleration]}})).await;

    site.controller.restart().await;
    site.target().delete(BUDGET, "quorum").await.unwrap();

    site.until_event(&machine, "Drained").await;
    assert!(site.pod("quorum").await.is_null());
    pods_stay(&site, &["tcpdump", "collector"]).await;
}

#[tokio::test]
async fn the_drain_label_of_cluster_api_skips_a_pod_or_waits_until_it_completes() {
    let site = Site::start(Provider::ClusterApi).await;
    let [machine] = site.pool("web").await;
    for (name, value) in [("skipped", "Skip"), ("awaited", "WaitCompleted"), ("misspelt", "skipp")] {
        run_stateful_pod(&site, &machine, name, drain_label(value)).await;
    }

    site.hold_failed(&machine).await;

    site.until_told(&machine, "DrainBlocked", "/awaited").await;
    until_pod_gone(&site, "misspelt").await;
    pods_stay(&site, &["skipped", "awaited"]).await;
    assert_eq!(site.told(&machine, "Drained").await, 0);
    complete(&site, "awaited").await;
    site.until_event(&machine, "Drained").await;
    pods_stay(&site, &["skipped", "awaited"]).await;
}

#[tokio::test]
async fn force_frees_an_awaited_pod_and_a_skipped_one_that_is_stuck_terminating() {
    let (site, [machine]) = Site::gardener().await;
    for (name, value) in [("skipped", "skip"), ("terminating", "skip"), ("awaited", "wait-completed")] {
        run_stateful_pod(&site, &machine, name, drain_label(value)).await;
    }
    site.annotate_node(&machine, &[(DRAIN, "evict")]).await;
    site.arm(&machine).await;
    site.unreachable_since(&machine, Duration::from_mins(6)).await;
    site.until_told(&machine, "DrainBlocked", "/awaited").await;

    // As Kubernetes does on a node that has been unreachable for five minutes.
    site.target().delete(Kind::POD, "terminating").await.unwrap();
    site.until_told(&machine, "PodsStuck", "/terminating").await;
    site.annotate_node(&machine, &[(DRAIN, "force")]).await;

    site.until_event(&machine, "Drained").await;
    assert_eq!(site.pods_on(&machine).await.len(), 1);
    pods_stay(&site, &["skipped"]).await;
}

/// Pods that Karpenter's drain would skip, wait for, wait an hour for, and wait no longer for.
async fn run_pods_marked_for_karpenter(site: &Site, machine: &Machine) {
    let toleration = json!({"key": "karpenter.sh/disrupted", "operator": "Exists", "effect": "NoSchedule"});
    run_stateful_pod(site, machine, "tolerant", json!({"spec": {"tolerations": [toleration]}})).await;
    for (name, value) in [("protected", "true"), ("young", "1h"), ("old", "30s")] {
        let annotations = json!({"karpenter.sh/do-not-disrupt": value});
        run_stateful_pod(site, machine, name, json!({"metadata": {"annotations": annotations}})).await;
        site.target().patch_status(Kind::POD, name, json!({"status": {"startTime": in_seconds(-60)}})).await.unwrap();
    }
}

#[tokio::test]
async fn on_karpenter_the_drain_spares_what_its_own_drain_spares() {
    let site = Site::start(Provider::Karpenter).await;
    let [machine] = site.pool("web").await;
    run_pods_marked_for_karpenter(&site, &machine).await;
    site.annotate_node(&machine, &[(DRAIN, "evict")]).await;

    site.hold_failed(&machine).await;

    site.until_told(&machine, "DrainBlocked", "/protected").await;
    until_pod_gone(&site, "old").await;
    pods_stay(&site, &["tolerant", "protected", "young"]).await;

    let protection = "karpenter.sh/do-not-disrupt";
    site.target().annotate(Kind::POD, "protected", &[(protection, None)]).await.unwrap();
    site.target().annotate(Kind::POD, "young", &[(protection, Some("1m10s"))]).await.unwrap();
    site.until_event(&machine, "Drained").await;
    assert_eq!(site.pods_on(&machine).await.len(), 1);
    pods_stay(&site, &["tolerant"]).await;
}

#[tokio::test]
async fn elsewhere_what_is_marked_for_karpenter_is_evicted() {
    let (site, [machine]) = Site::gardener().await;
    run_pods_marked_for_karpenter(&site, &machine).await;

    site.hold_failed(&machine).await;

    site.until_event(&machine, "Drained").await;
    assert!(site.pods_on(&machine).await.is_empty());
}

#[tokio::test]
async fn when_the_nodes_of_both_replicas_fail_one_replica_stays() {
    let (site, machines) = Site::gardener::<2>().await;
    let replicas = ["replica-a", "replica-b"];
    for (machine, name) in machines.iter().zip(replicas) {
        let labels = json!({"app.kubernetes.io/name": "machine-preserver"});
        run_pod(&site, machine, json!({"name": name, "labels": labels}), json!([])).await;
        site.arm(machine).await;
    }

    futures::future::join_all(machines.iter().map(|machine| site.fail_held(machine))).await;

    let is_blocked = async |index: usize| site.told(&machines[index], "DrainBlocked").await > 0;
    let blocked = async || if is_blocked(0).await { Some(0) } else { is_blocked(1).await.then_some(1) };
    let last = site.eventually("one drain is blocked", blocked).await;
    until_pod_gone(&site, replicas[1 - last]).await;
    pods_stay(&site, &[replicas[last]]).await;
}

#[tokio::test]
async fn force_frees_a_ready_node_whose_disk_has_been_read_only_for_five_minutes() {
    let (site, [machine]) = Site::gardener().await;
    site.set_policy("all", json!({"drain": "force", "failureConditions": [{"type": "ReadonlyFilesystem"}]})).await;
    site.create_pod(&machine, "quorum", Workload::StatefulSet).await;
    protect(&site, "quorum").await;
    let read_only = json!({"type": "ReadonlyFilesystem", "status": "True", "lastTransitionTime": in_seconds(-30 * 60)});
    site.target().set_node_condition(&machine.node, read_only).await.unwrap();
    until_pod_gone(&site, "quorum").await;
}
