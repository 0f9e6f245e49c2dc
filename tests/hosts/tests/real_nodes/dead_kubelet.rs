//! What the hold of a node whose kubelet is dead does to the workloads on it.

use sandbox::Object;
use serde_json::{Value, json};

use crate::{
    manifests::{AGENT, CACHE, DATABASE, QUORUM, WEB},
    site::{Site, node_of},
};

const BUDGET: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets/quorum";
const DATA: &str = "written before the failure";

#[tokio::test]
#[ignore = "needs root: run `cargo real-nodes`"]
async fn a_kubelet_dies_under_workloads_and_its_node_returns_to_service_once_repaired() {
    let mut site = Site::start(&[]).await;
    let node = &site.spare_workers().await[0];
    let manifests = [WEB, QUORUM, AGENT, DATABASE].join("---\n");
    site.deploy_on(node, &manifests, &["web", "quorum", "agent", "database"]).await;
    let agent = site.until_serving("agent", "there", |pod| node_of(pod) == node).await;
    let (quorum, database) = (site.pods("quorum").await.remove(0), site.pods("database").await.remove(0));
    site.exec("database-0", &format!("echo -n {DATA} >/data/file"));
    site.arm(node).await;
    site.until(BUDGET, "counts its pod", |budget| budget["status"]["currentHealthy"] == 1).await.unwrap();

    site.worker(node).unwrap().kill_kubelet().unwrap();
    // A budget lets an unready pod go until it has noticed. Under the usual `failedAfter` it has minutes for that.
    site.until(BUDGET, "misses its pod", |budget| budget["status"]["currentHealthy"] == 0).await.unwrap();
    site.change_policy(&json!({"failedAfter": "1s"}));

    site.until_held_as_failed(node).await;
    site.until_serving("web", "elsewhere", |pod| node_of(pod) != node).await;
    site.until_told(node, "PodsStuck", "default/database-0").await;
    site.until_told(node, "PodsStuck", quorum.name()).await;
    site.until_told(node, "VolumesPinned", "They wait").await;
    site.assert_untouched(&quorum).await;
    site.assert_untouched(&agent).await;
    assert_is_stuck(&site, &database).await;

    site.worker(node).unwrap().start_kubelet().unwrap();

    until_replaced_with_its_data(&site, &database).await;
    let is_back = |node: &Value| node.is_ready() && !node.is_held() && node.items("/spec/taints").is_empty();
    site.until_node(node, "is back in service", is_back).await;
    site.deploy_on(node, &WEB.replace("web", "newcomer"), &["newcomer"]).await;
    site.assert_untouched(&quorum).await;
    site.assert_untouched(&agent).await;
}

#[tokio::test]
#[ignore = "needs root: run `cargo real-nodes`"]
async fn on_a_dead_node_a_pod_without_a_volume_moves_and_one_with_local_data_waits_and_keeps_its_vm() {
    let mut site = Site::start(&["plugin.users[0].kind=User", "plugin.users[0].name=ann"]).await;
    let node = &site.spare_workers().await[0];
    site.deploy_on(node, &[CACHE, DATABASE].join("---\n"), &["cache", "database"]).await;
    let database = site.pods("database").await.remove(0);
    site.exec("database-0", &format!("echo -n {DATA} >/data/file"));
    site.change_policy(&json!({"autoPreserveMax": 1, "failedAfter": "1s"}));
    let hours_left = |node: &Value| node.expires_at().map(|end| end.duration_since(jiff::Timestamp::now()).as_hours());

    // Under `never`, only Kubernetes evicts.
    site.kubectl(&format!("annotate node {node} machine-preserver.io/drain=never"));
    site.worker(node).unwrap().kill_kubelet().unwrap();
    site.until_told(node, "PodsStuck", "default/cache-0").await;
    assert!(site.plugin("ann", &format!("describe {node}")).contains("default/cache-0"));
    site.assert_untouched(&database).await;

    // With the default mode, on a node that has been dead for six minutes.
    site.kubectl(&format!("annotate node {node} machine-preserver.io/drain-"));
    let since = (jiff::Timestamp::now() - jiff::SignedDuration::from_mins(6)).strftime("%FT%TZ").to_string();
    let patch = json!({"status": {"conditions": [{"type": "Ready", "lastTransitionTime": since}]}});
    site.kubectl(&format!("patch node {node} --subresource=status --patch={patch}"));
    site.until_serving("cache", "elsewhere", |pod| node_of(pod) != node).await;
    site.until_told(node, "VolumesPinned", "local volume is on this VM").await;
    assert_eq!(hours_left(&site.node(node).await), Some(71));
    assert_is_stuck(&site, &database).await;

    // As the cloud's controller does.
    site.kubectl(&format!("taint node {node} node.cloudprovider.kubernetes.io/shutdown:NoSchedule"));

    assert_ne!(node_of(&until_replaced_with_its_data(&site, &database).await), node);
}

async fn assert_is_stuck(site: &Site, database: &Value) {
    let now = site.pods("database").await.remove(0);
    assert!(now.uid() == database.uid() && now.is_deleting(), "no twin may start while the first may run");
}

/// Returns the new pod.
async fn until_replaced_with_its_data(site: &Site, database: &Value) -> Value {
    let successor = site.until_serving("database", "again", |pod| pod.uid() != database.uid()).await;
    assert_eq!(site.exec("database-0", "cat /data/file"), DATA);
    successor
}
