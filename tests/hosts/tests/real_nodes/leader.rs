//! Failures of the nodes on which the controller itself runs.

use hosts::until;
use sandbox::Object;
use serde_json::json;

use crate::site::{Site, is_serving, marks, node_of};

#[tokio::test]
#[ignore = "needs root: run `cargo real-nodes`"]
async fn the_last_replica_stays_until_another_is_ready_and_a_standby_outlives_the_leaders_node() {
    let mut site = Site::start(&["replicas=1"]).await;
    let held = the_last_replica_is_evicted_only_once_another_is_ready(&site).await;
    the_standby_carries_on_when_the_node_under_the_leader_dies(&mut site, &held).await;
}

/// Returns the node that it has left held.
async fn the_last_replica_is_evicted_only_once_another_is_ready(site: &Site) -> String {
    let last = site.leader().await;
    let node = node_of(&last);
    let others = site.spare_workers().await.join(" ");
    site.kubectl(&format!("cordon {others}"));

    site.hold_with_problem(node).await;

    site.until_told(node, "DrainBlocked", last.name()).await;
    site.assert_untouched(&last).await;

    site.kubectl(&format!("uncordon {others}"));
    site.tools.install_chart(&["replicas=2"]).unwrap();

    site.until_told(node, "Drained", "").await;
    site.until_two_replicas("serve elsewhere", |pod| node_of(pod) != node).await;
    node.to_owned()
}

async fn the_standby_carries_on_when_the_node_under_the_leader_dies(site: &mut Site, held: &str) {
    let leader = site.leader().await;
    let standby = site.replicas().await.into_iter().find(|pod| pod.uid() != leader.uid()).unwrap();
    let dead = node_of(&leader);
    assert_ne!(dead, node_of(&standby), "the replicas prefer different nodes");
    site.change_policy(&json!({"failedAfter": "1s"}));
    site.arm(dead).await;
    let before = site.node(held).await;

    site.worker(dead).unwrap().power_off();

    site.until_held_as_failed(dead).await;
    assert_eq!(site.leader().await.uid(), standby.uid());
    assert_eq!(marks(&site.node(held).await), marks(&before));
    site.until_told(dead, "PodsStuck", leader.name()).await;
    let two_serve = async || Ok(site.replicas().await.iter().filter(|pod| is_serving(pod)).count() == 2);
    until("there is a standby again", two_serve).await.unwrap();
}
