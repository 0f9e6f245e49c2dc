//! The evidence of a failure, with the chart's defaults.

use hosts::until;
use sandbox::{CASE_NAMESPACE, Object};
use serde_json::{Value, json};

use crate::manifests::{CRASHER, WEB};
use crate::site::{PRESERVE, Site, marks};

/// Ann collects, Eve also gets volumes, and Ben only holds nodes.
const PEOPLE: [&str; 3] = [
    "plugin.collectors[0].kind=User,plugin.collectors[0].name=ann",
    "plugin.volumeReaders[0].kind=User,plugin.volumeReaders[0].name=eve",
    "plugin.users[0].kind=User,plugin.users[0].name=ben",
];
const LAST_WORDS: &str = "java.lang.OutOfMemoryError";
const DUMP: &str = "the whole heap";
const KERNEL: &str = "task jbd2 blocked for more than 120 seconds";
const KEPT: &str = "/var/log/machine-preserver /var/lib/kubelet/machine-preserver";

/// Starts the crasher on a node that runs no controller. Returns that node and the pod.
async fn start_crasher(site: &mut Site) -> (String, Value) {
    let node = site.spare_workers().await.remove(0);
    site.deploy_on(&node, &[CRASHER, WEB].join("---\n"), &["web"]).await;
    let has_crashed = |pod: &Value| pod["status"]["containerStatuses"][0]["restartCount"].as_u64() > Some(0);
    let pod = until("the pod has crashed", async || Ok(site.pods("crasher").await.into_iter().find(has_crashed))).await;
    site.worker(&node).unwrap().run(&format!("echo {KERNEL} >>/run/kernel.log")).unwrap();
    (node, pod.unwrap())
}

/// Waits until the kubelet has deleted a pod's own files, and asserts that ours are there.
async fn assert_cause_is_on_disk(site: &mut Site, node: &str, pod: &Value) {
    let (host, uid) = (&*site.worker(node).unwrap(), pod.uid());
    until("the pod's volumes are gone", async || host.run(&format!("test ! -e /var/lib/kubelet/pods/{uid}")).map(Some))
        .await
        .unwrap();
    let kept = host.run(&format!("find {KEPT} -type f ! -name '*.gz' -exec cat {{}} +")).unwrap();
    assert!([LAST_WORDS, DUMP, KERNEL].iter().all(|cause| kept.contains(cause)), "{kept}");
    let volumes = host.run("cd /var/lib/kubelet/machine-preserver; find . ! -type d").unwrap();
    assert_eq!(volumes, format!("./default_{}_{uid}/dumps/heap.dump\n", pod.name()), "no link is kept or followed");
}

#[tokio::test]
#[ignore = "needs root: run `cargo real-nodes`"]
async fn a_node_fails_at_night_and_its_root_cause_is_on_its_disk_in_collect_and_still_there_when_it_is_gone() {
    let mut site = Site::start(&PEOPLE).await;
    site.change_policy(&json!({"autoPreserveMax": 1}));
    let (node, pod) = &start_crasher(&mut site).await;
    assert!(site.collectors().await.is_empty(), "a node that is well runs nothing of ours");

    site.set_problem(node, "True");

    site.until_told(node, "Drained", "").await;
    assert_cause_is_on_disk(&mut site, node, pod).await;
    let files = site.collect("ann", &format!("{node} --volumes"));
    files.assert_has(&format!("node-disk/pods/default_{}_*.log", pod.name()), &[LAST_WORDS]);
    files.assert_has("node-disk/host/now/kernel.log", &[KERNEL]);
    files.assert_has("node-disk/host/now/processes.txt", &["kubelet"]);
    files.assert_has("node-disk/host/now/runtime-tasks.txt", &["RUNNING"]);
    files.assert_has("missing.txt", &["node-disk/volumes: ", "forbidden", "no link is followed", "it is in memory"]);
    files.assert_nowhere(DUMP);
    site.collect("eve", &format!("{node} --volumes")).assert_has("node-disk/volumes/*/heap.dump", &[DUMP]);
    nobody_else_reads_what_is_kept(&mut site, node).await;

    site.worker(node).unwrap().power_off();
    site.kubectl(&format!("delete node {node}"));

    let files = site.collect("ann", node);
    files.assert_has("host/*/kernel.log", &[KERNEL]);
    files.assert_has(&format!("pods/default/{}/main.*kept.log", pod.name()), &[LAST_WORDS]);
    files.assert_has(&format!("pods/default/{}/spec.kept.json", pod.name()), &["emptyDir"]);
    files.assert_has("events/pods-default.kept.json", &["Started"]);
}

async fn nobody_else_reads_what_is_kept(site: &mut Site, node: &str) {
    let files = site.collect("ben", node);
    files.assert_nowhere(LAST_WORDS);
    files.assert_nowhere(KERNEL);
    site.kubectl("create clusterrolebinding editor --clusterrole=edit --user=ed");
    for kind in ["evidences", "collectorkeys"] {
        let refusal = site.tools.kubectl(&format!("get {kind} --namespace={CASE_NAMESPACE} --as=ed")).unwrap_err();
        assert!(format!("{refusal:#}").contains("Forbidden"), "{refusal:#}");
    }

    let (collector, tenant) = (site.until_collector(node).await, site.until_serving("web", "again", |_| true).await);
    let answer =
        site.exec(tenant.name(), &format!("wget -O- {}:8097/logs 2>&1 || true", collector.text("/status/podIP")));
    assert!(answer.contains("403 Forbidden"), "{answer}");
    let seen =
        site.worker(node).unwrap().run("cd /proc/$(busybox pidof machine-preserver); cat status mounts").unwrap();
    assert!(seen.contains("CapBnd:\t000000040004000a") && !seen.contains(" /var/run/secrets"), "{seen}");
}

#[tokio::test]
#[ignore = "needs root: run `cargo real-nodes`"]
async fn an_armed_nodes_files_outlast_its_kubelet_and_go_when_it_is_back_in_service() {
    let mut site = Site::start(&PEOPLE).await;
    site.change_policy(&json!({"failedAfter": "1s", "recoveryGrace": "1h"}));
    let (node, pod) = &start_crasher(&mut site).await;
    let before = site.node(node).await;
    site.plugin("ann", &format!("hold {node} --when-failed --drain never"));
    site.until_collector(node).await;
    site.worker(node).unwrap().run(&format!("! ls {KEPT} 2>/dev/null | grep .")).unwrap();

    site.worker(node).unwrap().kill_kubelet().unwrap();

    site.until_told(node, "EvidenceKept", "Kept in the cluster: the ends of the host's").await;
    // As Kubernetes does after five minutes.
    site.kubectl(&format!("delete pod {} --wait=false", pod.name()));
    let files = site.collect("eve", &format!("{node} --volumes"));
    files.assert_has("next-steps.txt", &["InternalIP=10.95.0.", "/var/log/machine-preserver", "The kept files stay"]);
    files.assert_has("node-disk/volumes/*/memory/state", &["only in memory"]);
    site.tools
        .install_chart(&[&PEOPLE[..], &["image.pullPolicy=Never"]].concat())
        .expect("a dead collector fails no upgrade");

    site.worker(node).unwrap().start_kubelet().unwrap();

    assert_cause_is_on_disk(&mut site, node, pod).await;
    site.until_node(node, "is ready", Object::is_ready).await;
    site.kubectl(&format!("annotate node {node} {PRESERVE}-"));
    site.until_node(node, "is as it was", |node| marks(node) == marks(&before)).await;
    until("the collector is gone", async || Ok(site.collectors().await.is_empty())).await.unwrap();
    assert_eq!(
        site.worker(node).unwrap().run("find /var/log /var/lib/kubelet -maxdepth 1 -name machine-preserver").unwrap(),
        ""
    );
    site.collect("ann", node).assert_has("host/*/kernel.log", &[KERNEL]);
}

#[tokio::test]
#[ignore = "needs root: run `cargo real-nodes`"]
async fn a_hold_on_a_node_that_has_failed_already_loses_nothing_and_runs_a_step_elsewhere() {
    let mut site = Site::start(&[PEOPLE[0], "evidence.steps={console}"]).await;
    let node_name = json!({"fieldRef": {"fieldPath": "metadata.annotations['step.machine-preserver.io/node']"}});
    let env = json!([{"name": "FAILED", "valueFrom": node_name}, {"name": "HERE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}]);
    let container = json!({"name": "main", "image": hosts::SHELL_IMAGE, "env": env, "command": ["echo", "$(FAILED) seen from $(HERE)"]});
    let template = json!({
        "apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "console", "namespace": CASE_NAMESPACE},
        "template": {"spec": {"restartPolicy": "Never", "containers": [container]}},
    });
    site.tools.apply(&template.to_string()).unwrap();
    let (node, pod) = &start_crasher(&mut site).await;
    site.set_problem(node, "True");
    let has_file = async || Ok(site.plugin("ann", "history").contains("NotHeld"));
    until("the failure that is not held has a case file", has_file).await.unwrap();

    site.plugin("ann", &format!("hold {node}"));

    site.until_told(node, "Drained", "").await;
    assert_cause_is_on_disk(&mut site, node, pod).await;
    site.until_told(node, "StepSucceeded", "console").await;
    let files = site.collect("ann", node);
    let log = files.file("steps/console/main.log");
    assert!(log.contains(&format!("{node} seen from worker-")) && !log.contains(&format!("from {node}")), "{log}");
}
