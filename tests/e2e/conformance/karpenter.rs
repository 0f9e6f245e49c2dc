//! The traps of Karpenter.

use std::time::Duration;

use futures::future::join_all;
use sandbox::{Act, Kind, Object, Pool, Provider};
use serde_json::json;

use crate::support::{Recorded, Site, TAINT};

const NODE_POOL: &str = "karpenter.sh/nodepool";
const TERMINATION: &str = "karpenter.sh/nodeclaim-termination-timestamp";

#[tokio::test]
async fn repair_never_takes_a_node_with_a_request_and_goes_on_with_the_others() {
    let site = Site::start(Provider::Karpenter).await;
    let machines: [_; 10] = site.pool("web").await;
    let (unasked, asked) = machines.split_last().unwrap();
    for machine in asked {
        site.request(machine, "when-failed").await;
        site.fail_held(machine).await;
    }

    site.fail(unasked).await;

    site.until_gone(unasked).await;
    assert_eq!(site.until_replaced(unasked).await.len(), 10);
    site.stay_held(&asked.iter().collect::<Vec<_>>()).await;
}

#[tokio::test]
async fn expiry_and_consolidation_wait_for_a_hold_but_a_disruption_that_has_begun_does_not() {
    let site = Site::start(Provider::Karpenter).await;
    let [idle, disrupted] = site.singles(["idle", "disrupted"]).await;
    let old = site.create_pool(Pool { expire_after: Some(Duration::from_secs(6)), ..Pool::new("old", 1) }).await;
    let old = &old[0];
    site.pause_manager().await;
    site.update_pool("old", |pool| pool.expire_after = None).await;
    join_all([site.hold(old), site.hold(&idle)]).await;
    let taint = json!({"spec": {"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]}});
    assert!(site.target().patch(Kind::NODE, &idle.node, taint.clone()).await.unwrap_err().is_refusal());
    site.patch_node(&disrupted, taint).await;
    site.request(&disrupted, "now").await;
    site.until_event(&disrupted, "TooLate").await;
    site.idle(&idle);
    site.resume_manager();

    site.until_gone(&disrupted).await;
    assert_eq!(site.observed(&disrupted, Act::DeleteRefused), 0);
    site.until_observed(&idle, Act::ScaleDownSkipped).await;
    site.until_observed(old, Act::DeleteRefused).await;
    site.stay_held(&[old, &idle]).await;

    for machine in [old, &idle] {
        site.release(machine).await;
        site.until_gone(machine).await;
    }
}

#[tokio::test]
async fn a_node_that_recovers_or_is_released_healthy_rejoins_its_pool_without_the_termination_timestamp() {
    let mut site = Site::start(Provider::Karpenter).await;
    let machines = site.singles(["recovered", "released"]).await;
    let [recovered, released] = &machines;
    site.set_policy("quick", json!({"pools": ["recovered"], "recoveryGrace": "0s"})).await;
    join_all([site.hold(recovered), site.hold(released)]).await;
    site.controller.kill();
    for machine in &machines {
        site.fail(machine).await;
        site.until_observed(machine, Act::DeleteRefused).await;
    }
    site.controller.restart().await;
    for machine in &machines {
        site.until_node(machine, "is tainted", |node| node.has_taint(TAINT)).await;
        assert!(site.machine(machine).await.annotation(TERMINATION).is_some());
    }
    // Or it would consolidate the released node, now that there is one too many.
    site.pause_manager().await;

    join_all([site.recover(recovered), site.recover(released)]).await;
    site.until_machine(released, "is recovering", |it| it.record()["condition"]["healthySince"].is_string()).await;
    site.release(released).await;

    for machine in &machines {
        site.until_node(machine, "is back", |node| node.label(NODE_POOL).is_some() && !node.has_taint(TAINT)).await;
        let claim = site.until_machine(machine, "has no timestamp", |it| it.annotation(TERMINATION).is_none()).await;
        assert!(!claim.is_detached() && !claim.is_deleting());
    }
    site.until_unmarked(released).await;
    site.stay_held(&[recovered]).await;
}

#[tokio::test]
async fn a_claim_whose_vm_is_gone_is_let_go_as_lost_but_one_that_is_only_unreachable_is_not() {
    let site = Site::start(Provider::Karpenter).await;
    let [lost, unreachable] = site.singles(["lost", "unreachable"]).await;
    join_all([site.hold(&lost), site.hold(&unreachable)]).await;

    site.unreachable(&unreachable).await;
    site.lose_vm(&lost).await;
    site.until_observed(&lost, Act::DeleteRefused).await;
    site.vanish(Kind::NODE, &lost.node).await;

    site.until_gone(&lost).await;
    site.until_event(&lost, "HoldLost").await;
    site.stay_held(&[&unreachable]).await;
}
