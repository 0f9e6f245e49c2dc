//! Cluster API's own labels, annotations and rules, which a hold must heed and must not falsify.

use sandbox::{Act, Kind, Launch, Machine, Object, Options, Pool, Provider, Workload};
use serde_json::{Value, json};

use crate::support::{DRAIN, Recorded, Site};

const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
const DEPLOYMENT_NAME: &str = "cluster.x-k8s.io/deployment-name";
const DRAIN_LABEL: &str = "cluster.x-k8s.io/drain";
const NO_DRAIN: &str = "machine.cluster.x-k8s.io/exclude-node-draining";

/// Returns the pool's first machine. One that never comes up is not given up.
async fn site_with(pool: Pool) -> (Site, Machine) {
    let site = Site::start(Options::new(Provider::ClusterApi).no_creation_timeout()).await;
    let machine = site.create_pool(pool).await.remove(0);
    (site, machine)
}

fn from_cluster_class() -> Pool {
    Pool { from_cluster_class: true, ..Pool::new("web", 1) }
}

/// The keys of its deployment's selector that the machine has.
async fn selector_keys_on(site: &Site, machine: &Machine) -> Vec<String> {
    let (deployment, object) = (site.deployments(&machine.pool).await.remove(0), site.machine(machine).await);
    let keys = deployment["spec"]["selector"]["matchLabels"].as_object().unwrap().keys();
    keys.filter(|key| object.label(key).is_some()).cloned().collect()
}

/// Runs a pod of a `StatefulSet`, with the label `app=NAME` and these.
async fn run_pod(site: &Site, machine: &Machine, name: &str, labels: Value) {
    site.create_pod(machine, name, Workload::StatefulSet).await;
    site.target().patch(Kind::POD, name, json!({"metadata": {"labels": labels}})).await.unwrap();
}

async fn add_rule(site: &Site, name: &str, behavior: &str, machines: Value, pods: Value) {
    create_rule(site, name, json!({"drain": {"behavior": behavior}, "machines": [machines], "pods": [pods]})).await;
}

async fn create_rule(site: &Site, name: &str, spec: Value) {
    site.control().create(Kind::CAPI_DRAIN_RULE, json!({"metadata": {"name": name}, "spec": spec})).await.unwrap();
}

/// A rule's term that selects a machine or a pod by one label.
fn labelled(key: &str, value: &str) -> Value {
    json!({"selector": {"matchLabels": {key: value}}})
}

/// Waits until only these pods, in order of name, are on the node, and asserts that they stay.
async fn until_only_pods_left(site: &Site, machine: &Machine, names: &[&str]) {
    let are_left = async || {
        let pods = site.pods_on(machine).await;
        pods.iter().filter(|pod| !pod.is_deleting()).map(Object::name).eq(names.iter().copied())
    };
    site.eventually(&format!("only {names:?} are left"), &are_left).await;
    site.stays(&format!("{names:?} stay"), &are_left).await;
}

#[tokio::test]
async fn a_detached_machine_of_a_cluster_class_stays_out_of_its_deployments_selector_through_a_rollout() {
    let (site, machine) = site_with(from_cluster_class()).await;
    assert_eq!(selector_keys_on(&site, &machine).await.len(), 3);

    site.hold_detached(&machine).await;
    assert_eq!(selector_keys_on(&site, &machine).await, [CLUSTER_NAME]);

    site.rollout("web").await;
    site.until_settled("web").await;
    site.stay_held(&[&machine]).await;
    assert_eq!(selector_keys_on(&site, &machine).await, [CLUSTER_NAME]);
}

#[tokio::test]
async fn a_machine_of_a_cluster_class_passes_its_health_check_and_goes_back_with_all_its_labels() {
    let (site, machine) = site_with(from_cluster_class()).await;
    let labels = site.machine(&machine).await["metadata"]["labels"].clone();
    site.set_policy("all", json!({"recoveryGrace": "0s"})).await;
    site.update_pool("web", |pool| pool.launch = Launch::NoVm).await;
    site.hold_failed(&machine).await;
    site.until_observed(&machine, Act::ReadoptionRefused).await;

    site.recover(&machine).await;

    site.until_ended(&machine, "Recovered").await;
    assert_eq!(site.until_settled("web").await, std::slice::from_ref(&machine));
    assert_eq!(site.machine(&machine).await["metadata"]["labels"], labels);
}

#[tokio::test]
async fn a_machine_left_to_external_remediation_is_held_and_replaced_and_told_that_this_goes_on() {
    let (site, machine) = site_with(Pool { remediates_externally: true, ..Pool::new("web", 1) }).await;

    site.hold_failed(&machine).await;

    site.until_told(&machine, "HoldStarted", "external remediation").await;
    site.until_replaced(&machine).await;
    assert_eq!(site.machine(&machine).await.condition_status("ExternallyRemediated"), "False");
    assert_eq!(site.observed(&machine, Act::DeleteRefused), 0);
    site.release(&machine).await;
    site.until_gone(&machine).await;
}

#[tokio::test]
async fn a_healthy_hold_follows_an_in_place_update_to_the_new_set_and_is_warned() {
    let (site, machine) = site_with(Pool { updates_in_place: true, ..Pool::new("web", 2) }).await;
    site.hold(&machine).await;
    site.until_told(&machine, "HoldStarted", "an in-place update").await;

    site.rollout("web").await;

    site.until_warned(&machine, "UpdateNotStopped").await;
    assert!(site.until_settled("web").await.contains(&machine));
    site.stay_held(&[&machine]).await;
    assert!(!site.machine(&machine).await.is_detached());
    assert_eq!(site.told(&machine, "Detached").await, 0);
}

#[tokio::test]
async fn a_drain_follows_the_first_rule_by_name_that_selects_the_machine_and_the_pod() {
    let (site, machine) = site_with(Pool::new("web", 1)).await;
    for name in ["awaited", "elsewhere", "overruled", "skipped"] {
        run_pod(&site, &machine, name, json!({})).await;
    }
    // The machine loses this label when it is detached.
    let of_pool = || labelled(DEPLOYMENT_NAME, "web");
    add_rule(&site, "b-skip", "Skip", of_pool(), labelled("app", "overruled")).await;
    add_rule(&site, "a-drain", "Drain", of_pool(), labelled("app", "overruled")).await;
    add_rule(&site, "skip", "Skip", of_pool(), labelled("app", "skipped")).await;
    add_rule(&site, "wait", "WaitCompleted", of_pool(), labelled("app", "awaited")).await;
    add_rule(&site, "other-pool", "Skip", labelled(DEPLOYMENT_NAME, "db"), labelled("app", "elsewhere")).await;

    site.hold_failed(&machine).await;

    site.until_told(&machine, "DrainBlocked", "/awaited").await;
    site.until_replaced(&machine).await;
    until_only_pods_left(&site, &machine, &["awaited", "skipped"]).await;
    site.target().patch_status(Kind::POD, "awaited", json!({"status": {"phase": "Succeeded"}})).await.unwrap();
    site.until_event(&machine, "Drained").await;
    until_only_pods_left(&site, &machine, &["awaited", "skipped"]).await;
}

#[tokio::test]
async fn a_pod_of_a_higher_order_stays_until_the_others_have_left() {
    let (site, machine) = site_with(Pool::new("web", 1)).await;
    for (name, labels) in [("agent", json!({})), ("job", json!({DRAIN_LABEL: "wait-completed"})), ("plain", json!({}))]
    {
        run_pod(&site, &machine, name, labels).await;
    }
    let last = json!({"drain": {"behavior": "Drain", "order": 100}, "pods": [labelled("app", "agent")]});
    create_rule(&site, "last", last).await;

    site.hold_failed(&machine).await;
    until_only_pods_left(&site, &machine, &["agent", "job"]).await;

    site.target().patch_status(Kind::POD, "job", json!({"status": {"phase": "Succeeded"}})).await.unwrap();
    until_only_pods_left(&site, &machine, &["job"]).await;
}

#[tokio::test]
async fn a_machine_that_is_excluded_from_draining_is_drained_only_if_the_request_names_a_mode() {
    let site = Site::start(Provider::ClusterApi).await;
    let [excluded, asked] = site.singles(["excluded", "asked"]).await;
    site.annotate_node(&asked, &[(DRAIN, "evict")]).await;

    for machine in [&excluded, &asked] {
        run_pod(&site, machine, &machine.pool, json!({})).await;
        site.annotate_machine(machine, &[(NO_DRAIN, "")]).await;
        site.hold_failed(machine).await;
        site.until_replaced(machine).await;
    }

    until_only_pods_left(&site, &asked, &[]).await;
    until_only_pods_left(&site, &excluded, &["excluded"]).await;
}
