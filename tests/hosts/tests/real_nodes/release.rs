//! The life of a release: its install, an upgrade, the loss of its leader's node, and its uninstall.

use std::collections::BTreeSet;
use std::fs;

use hosts::{NAMESPACE, RELEASE, until};
use sandbox::{Object, Process};
use serde_json::{Value, json};

use crate::drain::WEB;
use crate::site::{PRESERVE, Site, is_serving, node_of};

/// All of a Node that a hold may change.
fn marks(node: &Value) -> Value {
    json!([node["metadata"]["labels"], node["metadata"]["annotations"], node["spec"], node.condition("Preserved")])
}

/// Waits until the Deployment has just two pods, which serve, and none of which is among `old`.
async fn until_replaced(site: &Site, old: &[Value]) {
    let is_new = |pod: &Value| is_serving(pod) && old.iter().all(|old| old.uid() != pod.uid());
    let are_replaced = async || Ok(matches!(&site.replicas().await[..], [a, b] if is_new(a) && is_new(b)));
    until("two new replicas serve", are_replaced).await.unwrap();
}

#[tokio::test]
#[ignore = "needs root: run `cargo real-nodes`"]
async fn the_chart_runs_hardened_and_its_uninstall_hook_refuses_to_destroy_and_otherwise_cleans_up() {
    let mut site = Site::start(&[]).await;
    let (leader, failed) = (site.leader().await, &site.spare_workers().await[0]);
    let healthy = node_of(&leader);

    let process = "cd /proc/$(busybox pidof machine-preserver); cat status; grep ' / ' mounts";
    let seen = site.worker(healthy).unwrap().run(process).unwrap();
    for line in ["Uid:\t65532\t", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2", "overlay / overlay ro,"]
    {
        assert!(seen.contains(line), "the kernel does not say {line:?} of the controller:\n{seen}");
    }

    let before = [site.node(healthy).await, site.node(failed).await];
    site.hold(healthy).await;
    site.hold_with_problem(failed).await;
    site.tools.uninstall_chart().expect_err("the hook refuses");
    let log = site.kubectl(&format!("logs --namespace={NAMESPACE} job/{RELEASE}-cleanup"));
    assert!(log.contains("would destroy") && log.contains(failed), "{log}");
    assert!(site.node(healthy).await.is_held() && site.node(failed).await.is_held());

    site.kubectl(&format!("annotate node {failed} {PRESERVE}-"));
    site.until_node(failed, "is released", |node| !node.is_held()).await;
    site.set_problem(failed, "False");
    site.until_node(failed, "is unmarked", |node| marks(node) == marks(&before[1])).await;
    site.tools.uninstall_chart().unwrap();

    assert_eq!(marks(&site.node(healthy).await), marks(&before[0]));
    let pods = format!("/api/v1/namespaces/{NAMESPACE}/pods");
    site.until(&pods, "is empty", |list| list.items("/items").is_empty()).await.unwrap();
}

#[tokio::test]
#[ignore = "needs root: run `cargo real-nodes`"]
async fn a_rolling_upgrade_moves_no_hold_and_no_workload() {
    let site = Site::start(&[]).await;
    let (old, failed) = (site.replicas().await, &site.spare_workers().await[0]);
    let (healthy, unheld) = (node_of(&old[0]), node_of(&old[1]));
    site.deploy_on(healthy, WEB, &["web"]).await;
    site.hold(healthy).await;
    site.hold_with_problem(failed).await;
    site.until_told(failed, "Drained", "").await;
    let web = site.pods("web").await;
    // A watch also shows a mark that goes and comes back.
    let history = site.directory().join("nodes.json");
    let _watch = Process::spawn(&mut site.tools.kubectl_command("get nodes --watch --output=json"), &history).unwrap();
    let versions_of = |name: &str| {
        let text = fs::read_to_string(&history).unwrap();
        let nodes = serde_json::Deserializer::from_str(&text).into_iter::<Value>().map_while(Result::ok);
        nodes.filter(|node| node.name() == name).collect::<Vec<_>>()
    };
    until("the watch has begun", async || Ok(!versions_of(unheld).is_empty())).await.unwrap();

    site.tools.install_chart(&["logLevel=debug"]).unwrap();
    until_replaced(&site, &old).await;

    // The new leader has looked at every node by the time that it answers a later request.
    site.hold(unheld).await;
    until("the watch has caught up", async || Ok(versions_of(unheld).iter().any(Object::is_held))).await.unwrap();
    for node in [healthy, failed] {
        let states: BTreeSet<_> = versions_of(node).iter().map(|node| marks(node).to_string()).collect();
        assert_eq!(states.len(), 1, "the marks of {node} have changed: {states:#?}");
        assert!(site.node(node).await.is_held());
    }
    assert_eq!(site.pods("web").await, web);
}

#[tokio::test]
#[ignore = "needs root: run `cargo real-nodes`"]
async fn the_standby_carries_on_when_the_node_under_the_leader_dies() {
    let mut site = Site::start(&[]).await;
    let (leader, held) = (site.leader().await, &site.spare_workers().await[0]);
    let standby = site.replicas().await.into_iter().find(|pod| pod.uid() != leader.uid()).unwrap();
    let dead = node_of(&leader);
    assert_ne!(dead, node_of(&standby), "the replicas prefer different nodes");
    site.set_failed_after("1s");
    site.arm(dead).await;
    let before = site.hold(held).await;

    site.worker(dead).unwrap().power_off();

    site.until_held_as_failed(dead).await;
    assert_eq!(site.leader().await.uid(), standby.uid());
    assert_eq!(marks(&site.node(held).await), marks(&before));
    site.until_told(dead, "PodsStuck", leader.name()).await;
    let two_serve = async || Ok(site.replicas().await.iter().filter(|pod| is_serving(pod)).count() == 2);
    until("there is a standby again", two_serve).await.unwrap();
}

/// A static binary cannot load the C library's modules for that, and the image has none.
#[tokio::test]
#[ignore = "needs root: run `cargo real-nodes`"]
async fn the_image_finds_an_api_server_by_its_name_in_dns() {
    let site = Site::start(&[]).await;
    site.tools.apply(include_str!("manifests/dns.yaml")).unwrap();
    let dns = site.until_serving("dns", "names", |_| true).await;
    let old = site.replicas().await;

    let by_name = json!({"name": "KUBERNETES_SERVICE_HOST", "value": "kubernetes.default.svc"});
    let patch = json!({"spec": {"template": {"spec": {
        "dnsPolicy": "None",
        "dnsConfig": {"nameservers": [dns.text("/status/podIP")]},
        "containers": [{"name": "controller", "env": [by_name]}],
    }}}});
    site.kubectl(&format!("patch deployment {RELEASE} --namespace={NAMESPACE} --patch={patch}"));

    until_replaced(&site, &old).await;
    site.hold("worker-1").await;
}
