//! What is kept on the node and in the cluster, and when it goes.

use jiff::{SignedDuration, Timestamp};
use sandbox::{Exchange, Kind, Object, Provider};
use serde_json::{Value, json};

use super::{DUMP, KERNEL, LAST_WORDS, Scene};
use crate::support::COLLECTOR;

async fn the_cause_survives_the_drain_and_outlives_the_machine(provider: Provider) {
    let scene = Scene::start(provider, &[], &[]).await;
    let Scene { site, machine, ann, proxy, .. } = &scene;
    assert_eq!(site.node(machine).await.label(COLLECTOR), None);
    site.arm(machine).await;
    site.until_node(machine, "asks for a collector", |node| node.label(COLLECTOR).is_some()).await;
    let collector = scene.run_collector().await;
    site.until_looked().await;
    assert!(!scene.disk.has_kept_files(), "a node that is well keeps nothing");

    scene.fail_and_drain().await;

    let calls = proxy.log();
    let first = |test: &dyn Fn(&Exchange) -> bool| calls.iter().position(test).unwrap();
    let removes_pod = |call: &Exchange| call.concerns("eviction") || (call.method == "DELETE" && call.concerns("pods"));
    assert!(first(&|call| call.concerns("tails")) < first(&removes_pod));
    site.until_told(machine, "EvidenceKept", "/var/log/machine-preserver").await;
    let files = ann.collect(&machine.node, &[]).await;
    files.assert_has("node-disk/pods/*/main/0.log", &[LAST_WORDS]);
    files.assert_has("missing.txt", &["node-disk/volumes: ", "--volumes"]);
    files.assert_nowhere(DUMP);
    ann.collect(&format!("{} --volumes", machine.node), &[])
        .await
        .assert_has("node-disk/volumes/*/scratch/heap.dump", &[DUMP]);

    scene.release().await;
    drop(collector);
    let files = ann.collect(&machine.node, &[]).await;
    files.assert_has("host/*/kern.log", &[KERNEL]);
    files.assert_has("pods/*/shop/main.kept.log", &[LAST_WORDS]);
    files.assert_has("pods/*/shop/spec.kept.json", &["sandbox.test/pause"]);
    files.assert_has("missing.txt", &["node-disk: there is no Node", "kernel.log: "]);
    files.assert_nowhere(DUMP);
}

#[tokio::test]
async fn on_gardener_the_cause_outlives_the_machine() {
    the_cause_survives_the_drain_and_outlives_the_machine(Provider::Gardener).await;
}

#[tokio::test]
async fn on_cluster_api_the_cause_outlives_the_machine() {
    the_cause_survives_the_drain_and_outlives_the_machine(Provider::ClusterApi).await;
}

#[tokio::test]
async fn on_karpenter_the_cause_outlives_the_machine() {
    the_cause_survives_the_drain_and_outlives_the_machine(Provider::Karpenter).await;
}

#[tokio::test]
async fn on_plain_nodes_the_cause_outlives_the_machine() {
    the_cause_survives_the_drain_and_outlives_the_machine(Provider::Nodes).await;
}

#[tokio::test]
async fn an_ordered_drain_of_a_healthy_node_keeps_its_files_until_the_release_even_across_a_restart() {
    let mut scene = Scene::start(Provider::Gardener, &["--keep-logs=false"], &[]).await;
    let _collector = scene.run_collector().await;
    let Scene { site, machine, ann, disk, .. } = &mut scene;
    site.hold(machine).await;

    ann.run(&format!("drain {}", machine.node)).await.says(&["drained"]);
    disk.delete_pods();

    assert!(!site.until_outcome(machine, "cluster", true).await.contains("containers"));
    ann.collect(&machine.node, &[]).await.assert_has("node-disk/pods/*/main/0.log", &[LAST_WORDS]);
    site.controller.kill();
    site.release(machine).await;
    site.controller.restart().await;
    site.until_node(machine, "asks for no collector", |node| node.label(COLLECTOR).is_none()).await;
    assert!(!disk.has_kept_files());
    site.until_unmarked(machine).await;
    let files = ann.collect(&machine.node, &[]).await;
    files.assert_has("host/*/kern.log", &[KERNEL]);
    files.assert_nowhere(LAST_WORDS);
}

#[tokio::test]
async fn the_essence_goes_seven_days_after_its_hold_and_not_before() {
    let mut scene = Scene::start(Provider::Gardener, &[], &[]).await;
    let _collector = scene.run_collector().await;
    scene.fail_and_drain().await;
    scene.release().await;
    let site = &mut scene.site;
    let file = site.essences().await[0].annotation("machine-preserver.io/case-file").unwrap().to_owned();
    let case = async |site: &sandbox::World| {
        let stored = site.cases().get(Kind::CONFIG_MAP, &file).await.unwrap().unwrap();
        serde_json::from_str::<Value>(stored["data"]["case.json"].as_str().unwrap()).unwrap()
    };
    site.eventually("the file is closed", async || case(site).await["end"].is_object()).await;

    for (hours, left) in [(167, 2), (169, 0)] {
        site.controller.kill();
        let mut ended = case(site).await;
        ended["end"]["at"] = json!(Timestamp::now() - SignedDuration::from_hours(hours));
        site.cases().patch(Kind::CONFIG_MAP, &file, json!({"data": {"case.json": ended.to_string()}})).await.unwrap();
        let before = scene.proxy.log().len();
        site.controller.restart().await;
        let has_looked =
            async || scene.proxy.log()[before..].iter().any(|call| call.concerns(&file) && call.succeeded());
        site.eventually("the leader has looked", has_looked).await;
        site.until_looked().await;
        site.eventually("so many objects are left", async || site.essences().await.len() == left).await;
    }
}
