//! What the hold of a failed node does to the pods on it.

use hosts::{NAMESPACE, SHELL_IMAGE, until};
use sandbox::Object;
use serde_json::Value;

use crate::site::{Site, TAINT, is_serving, node_of};

pub const WEB: &str = include_str!("manifests/web.yaml");
const QUORUM: &str = include_str!("manifests/quorum.yaml");
const AGENT: &str = include_str!("manifests/agent.yaml");
const DATABASE: &str = include_str!("manifests/database.yaml");

/// Asserts that nobody has evicted a pod, and that its container has not restarted.
async fn assert_untouched(site: &Site, pod: &Value) {
    let path = format!("/api/v1/namespaces/{}/pods/{}", pod.text("/metadata/namespace"), pod.name());
    let now = site.read(&path).await.unwrap();
    assert!(now.uid() == pod.uid() && !now.is_deleting(), "{} was evicted", pod.name());
    assert_eq!(now["status"]["containerStatuses"][0]["restartCount"], 0, "{} has restarted", pod.name());
}

/// Starts `kubectl debug`, and returns the name of its pod once that runs.
async fn debug(site: &Site, node: &str) -> String {
    let answer = site.kubectl(&format!("debug node/{node} --image={SHELL_IMAGE} --profile=general"));
    let pod = answer.split_whitespace().find(|word| word.starts_with("node-debugger-")).expect(&answer);
    site.until(&format!("/api/v1/namespaces/default/pods/{pod}"), "runs", is_serving).await.unwrap();
    pod.to_owned()
}

#[tokio::test]
#[ignore = "needs root: run `cargo real-nodes`"]
async fn a_kubelet_dies_under_workloads_and_its_node_returns_to_service_once_repaired() {
    let mut site = Site::start(&[]).await;
    let node = &site.spare_workers().await[0];
    let manifests = [WEB, QUORUM, AGENT, DATABASE].join("---\n");
    site.deploy_on(node, &manifests, &["web", "quorum", "agent", "database"]).await;
    let agent = site.until_serving("agent", "there", |pod| node_of(pod) == node).await;
    let (quorum, database) = (site.pods("quorum").await.remove(0), site.pods("database").await.remove(0));
    site.exec("database-0", "echo 'written before the failure' >/data/file");
    site.arm(node).await;
    let budget = "/apis/policy/v1/namespaces/default/poddisruptionbudgets/quorum";
    site.until(budget, "counts its pod", |budget| budget["status"]["currentHealthy"] == 1).await.unwrap();

    site.worker(node).unwrap().kill_kubelet().unwrap();
    // A budget lets an unready pod go until it has noticed. Under the usual `failedAfter` it has minutes for that.
    site.until(budget, "misses its pod", |budget| budget["status"]["currentHealthy"] == 0).await.unwrap();
    site.set_failed_after("1s");

    site.until_held_as_failed(node).await;
    site.until_serving("web", "elsewhere", |pod| node_of(pod) != node).await;
    site.until_told(node, "PodsStuck", "default/database-0").await;
    site.until_told(node, "PodsStuck", quorum.name()).await;
    assert_untouched(&site, &quorum).await;
    assert_untouched(&site, &agent).await;
    let stuck = site.pods("database").await.remove(0);
    assert!(stuck.uid() == database.uid() && stuck.is_deleting(), "no twin may start while the first may run");

    site.worker(node).unwrap().start_kubelet().unwrap();

    site.until_serving("database", "again", |pod| pod.uid() != database.uid()).await;
    assert_eq!(site.exec("database-0", "cat /data/file"), "written before the failure\n");
    let is_back = |node: &Value| node.is_ready() && !node.is_held() && node.items("/spec/taints").is_empty();
    site.until_node(node, "is back in service", is_back).await;
    site.deploy_on(node, &WEB.replace("web", "newcomer"), &["newcomer"]).await;
    assert_untouched(&site, &quorum).await;
    assert_untouched(&site, &agent).await;
}

#[tokio::test]
#[ignore = "needs root: run `cargo real-nodes`"]
async fn a_shell_from_kubectl_debug_outlasts_the_drain_and_a_restart_of_the_controller() {
    let site = Site::start(&[]).await;
    let node = &site.spare_workers().await[0];
    site.deploy_on(node, &[WEB, QUORUM].join("---\n"), &["web", "quorum"]).await;
    let before_failure = debug(&site, node).await;

    site.hold_with_problem(node).await;
    site.until_told(node, "DrainBlocked", "default/quorum").await;
    site.until_serving("web", "elsewhere", |pod| node_of(pod) != node).await;
    let during_drain = debug(&site, node).await;
    site.kubectl(&format!("delete pods --namespace={NAMESPACE} --all"));
    site.leader().await;
    site.kubectl("delete poddisruptionbudget quorum");
    site.until_told(node, "Drained", "").await;

    assert!(site.node(node).await.has_taint(TAINT));
    for pod in [before_failure, during_drain] {
        assert_eq!(site.exec(&pod, "cat /host/etc/hosts"), format!("127.0.0.1 localhost {node}\n"));
        assert!(site.exec(&pod, "ps").contains("kubelet --config"), "the shell sees the host's processes");
    }
}

#[tokio::test]
#[ignore = "needs root: run `cargo real-nodes`"]
async fn the_last_replica_is_evicted_only_once_another_is_ready() {
    let site = Site::start(&["replicas=1"]).await;
    let last = site.leader().await;
    let node = node_of(&last);
    let others = site.spare_workers().await.join(" ");
    site.kubectl(&format!("cordon {others}"));

    site.hold_with_problem(node).await;

    site.until_told(node, "DrainBlocked", last.name()).await;
    assert_untouched(&site, &last).await;

    site.kubectl(&format!("uncordon {others}"));
    site.tools.install_chart(&["replicas=2"]).unwrap();
    site.until_told(node, "Drained", "").await;
    let have_moved = async || Ok(site.replicas().await.iter().all(|pod| is_serving(pod) && node_of(pod) != node));
    until("all replicas serve elsewhere", have_moved).await.unwrap();
    assert_ne!(site.leader().await.uid(), last.uid());
}
