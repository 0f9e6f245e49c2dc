//! The traps of Karpenter. Each test needs a control plane of its own, so some cover two.

use std::time::Duration;

use futures::future::join_all;
use sandbox::{Act, Kind, Object, Options, Pool, Provider};
use serde_json::json;

use crate::support::{Recorded, Site, TAINT};

const TERMINATION: &str = "karpenter.sh/nodeclaim-termination-timestamp";

async fn site() -> Site {
    Site::start(Options::new(Provider::Karpenter)).await
}

#[tokio::test]
async fn repair_never_takes_a_node_with_a_request_and_goes_on_with_the_others() {
    let site = site().await;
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
    let site = site().await;
    let [idle, disrupted] = site.singles(["idle", "disrupted"]).await;
    let old = site.create_pool(Pool { expire_after: Some(Duration::from_secs(6)), ..Pool::new("old", 1) }).await;
    let old = &old[0];
    site.pause_manager();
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
async fn a_node_that_recovers_loses_the_termination_timestamp_and_rejoins_its_pool() {
    let mut site = site().await;
    let [machine] = site.pool("web").await;
    site.set_policy("all", json!({"recoveryGrace": "0s"})).await;
    site.hold(&machine).await;
    site.controller.kill();
    site.fail(&machine).await;
    site.until_observed(&machine, Act::DeleteRefused).await;
    site.controller.restart().await;
    site.until_node(&machine, "has left its pool", |node| node.label("karpenter.sh/nodepool").is_none()).await;
    assert!(site.machine(&machine).await.annotation(TERMINATION).is_some());

    site.recover(&machine).await;

    site.until_node(&machine, "is back", |node| {
        node.label("karpenter.sh/nodepool").is_some() && !node.has_taint(TAINT)
    })
    .await;
    let claim = site.until_machine(&machine, "has no timestamp", |claim| claim.annotation(TERMINATION).is_none()).await;
    assert!(!claim.is_detached());
    site.stay_held(&[&machine]).await;
}

#[tokio::test]
async fn a_claim_whose_vm_is_gone_is_let_go_as_lost_but_one_that_is_only_unreachable_is_not() {
    let site = site().await;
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
