//! The life of a release: its install, an upgrade, and its uninstall.

use std::collections::BTreeSet;
use std::fs;

use hosts::{NAMESPACE, RELEASE, until};
use sandbox::{Object, Process};
use serde_json::{Value, json};

use crate::manifests::WEB;
use crate::site::{PRESERVE, Site, marks, node_of};

#[tokio::test]
#[ignore = "needs root: run `cargo real-nodes`"]
async fn the_chart_runs_hardened_upgrades_under_holds_and_uninstalls_without_a_trace() {
    let mut site = Site::start(&[]).await;
    let (replicas, failed) = (site.replicas().await, &site.spare_workers().await[0]);
    let (healthy, unheld) = (node_of(&replicas[0]), node_of(&replicas[1]));
    let before = [site.node(healthy).await, site.node(failed).await, site.node(unheld).await];
    the_kernel_confines_the_controller(&mut site, healthy);

    site.deploy_on(healthy, WEB, &["web"]).await;
    site.hold(healthy).await;
    site.hold_with_problem(failed).await;
    site.until_told(failed, "Drained", "").await;
    a_rolling_upgrade_moves_no_hold_and_no_workload(&site, [healthy, failed], unheld).await;
    the_image_finds_the_api_server_by_name(&site).await;
    the_uninstall_hook_refuses_to_destroy(&site, healthy, failed).await;

    site.kubectl(&format!("annotate node {failed} {PRESERVE}-"));
    site.until_node(failed, "is released", |node| !node.is_held()).await;
    site.set_problem(failed, "False");
    site.until_node(failed, "is unmarked", |node| marks(node) == marks(&before[1])).await;
    the_uninstall_hook_removes_every_mark(&site, &before).await;
}

fn the_kernel_confines_the_controller(site: &mut Site, node: &str) {
    let process = "cd /proc/$(busybox pidof machine-preserver); cat status; grep ' / ' mounts";
    let seen = site.worker(node).unwrap().run(process).unwrap();
    for line in ["Uid:\t65532\t", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2", "overlay / overlay ro,"]
    {
        assert!(seen.contains(line), "the kernel does not say {line:?} of the controller:\n{seen}");
    }
}

async fn a_rolling_upgrade_moves_no_hold_and_no_workload(site: &Site, held: [&str; 2], unheld: &str) {
    let (old, web) = (site.replicas().await, site.pods("web").await.remove(0));
    // A watch also shows a mark that goes and comes back.
    let history = site.directory().join("nodes.json");
    let _watch = Process::spawn(&mut site.tools.kubectl_command("get nodes --watch --output=json"), &history).unwrap();
    let versions_of = |name: &str| {
        let text = fs::read_to_string(&history).unwrap();
        let nodes = serde_json::Deserializer::from_str(&text).into_iter::<Value>().map_while(Result::ok);
        nodes.filter(|node| node.name() == name).collect::<Vec<_>>()
    };
    until("the watch has begun", async || Ok(held.iter().all(|node| !versions_of(node).is_empty()))).await.unwrap();

    site.tools.install_chart(&["logLevel=debug"]).unwrap();
    until_replaced(site, &old).await;

    // The new leader has looked at every node by the time that it answers a later request.
    site.hold(unheld).await;
    until("the watch has caught up", async || Ok(versions_of(unheld).iter().any(Object::is_held))).await.unwrap();
    for node in held {
        let states: BTreeSet<_> = versions_of(node).iter().map(|node| marks(node).to_string()).collect();
        assert_eq!(states.len(), 1, "the marks of {node} have changed: {states:#?}");
        assert!(site.node(node).await.is_held());
    }
    site.assert_untouched(&web).await;
}

/// A static binary cannot load the C library's modules for that, and the image has none.
async fn the_image_finds_the_api_server_by_name(site: &Site) {
    let old = site.replicas().await;
    let by_name = json!({"name": "KUBERNETES_SERVICE_HOST", "value": "kubernetes.default.svc"});
    let patch = json!({"spec": {"template": {"spec": {"containers": [{"name": "controller", "env": [by_name]}]}}}});

    site.kubectl(&format!("patch deployment {RELEASE} --namespace={NAMESPACE} --patch={patch}"));

    until_replaced(site, &old).await;
    let leader = site.leader().await;
    let query = format!("kubernetes.default.svc.cluster.local from {}", leader.text("/status/podIP"));
    let queries = site.log("control-plane", "dnsmasq").unwrap();
    assert!(queries.contains(&query), "{queries}");
}

async fn the_uninstall_hook_refuses_to_destroy(site: &Site, healthy: &str, failed: &str) {
    site.tools.uninstall_chart().expect_err("the hook refuses");
    let log = site.kubectl(&format!("logs --namespace={NAMESPACE} job/{RELEASE}-cleanup"));
    assert!(log.contains("would destroy") && log.contains(failed), "{log}");
    assert!(site.node(healthy).await.is_held() && site.node(failed).await.is_held());
}

async fn the_uninstall_hook_removes_every_mark(site: &Site, nodes_at_first: &[Value]) {
    site.tools.uninstall_chart().unwrap();

    for node in nodes_at_first {
        assert_eq!(marks(&site.node(node.name()).await), marks(node));
    }
    let pods = format!("/api/v1/namespaces/{NAMESPACE}/pods");
    for list in [&pods, "/api/v1/namespaces/machine-preserver/pods", "/apis/apps/v1/daemonsets"] {
        site.until(list, "is empty", |list| list.items("/items").is_empty()).await.unwrap();
    }
}

async fn until_replaced(site: &Site, old: &[Value]) {
    site.until_two_replicas("are new", |pod| old.iter().all(|old| old.uid() != pod.uid())).await;
}
