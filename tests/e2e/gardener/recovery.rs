//! Held machines that get well again.

use sandbox::{Launch, Machine, Object, Options, Provider, Workload};
use serde_json::json;

use crate::support::{PRESERVE, Recorded, Site, TAINT};

async fn until_untainted(site: &Site, machine: &Machine) {
    site.until_node(machine, "has lost its taint", |node| !node.has_taint(TAINT)).await;
}

/// A detached machine whose set gets no VM for its replacement.
async fn detached_from_a_short_set(policy: serde_json::Value) -> (Site, Machine, [serde_json::Value; 2]) {
    let site = Site::start(Options::new(Provider::Gardener).no_creation_timeout()).await;
    let [machine] = site.pool("web").await;
    site.set_policy("all", policy).await;
    site.update_pool("web", |pool| pool.launch = Launch::NoVm).await;
    let before = site.surfaces(&machine).await;
    site.fail_held(&machine).await;
    site.eventually("the set has tried to replace it", async || site.machines("web").await.len() == 2).await;
    (site, machine, before)
}

#[tokio::test]
async fn each_failure_of_a_machine_held_now_taints_and_drains_it() {
    let (site, [machine]) = Site::gardener().await;
    site.set_policy("all", json!({"recoveryGrace": "0s"})).await;
    let deadline = site.hold(&machine).await.expires_at();

    for pod in ["first", "second"] {
        site.create_pod(&machine, pod, Workload::Bare).await;
        site.fail_held(&machine).await;
        site.eventually("the pod is evicted", async || site.pod(pod).await.is_null()).await;
        site.until_replaced(&machine).await;
        site.recover(&machine).await;
        until_untainted(&site, &machine).await;
    }

    assert_eq!(site.machine(&machine).await.expires_at(), deadline);
}

#[tokio::test]
async fn recovery_in_the_set_ends_every_hold_but_now_and_keeps_a_when_failed_request() {
    let (site, [now, armed, automatic]) = Site::gardener().await;
    site.set_policy("all", json!({"autoPreserveMax": 1, "maxReplacements": 0, "recoveryGrace": "1s"})).await;
    site.hold(&now).await;
    site.arm(&armed).await;

    for machine in [&now, &armed, &automatic] {
        site.fail_held(machine).await;
        site.recover(machine).await;
        until_untainted(&site, machine).await;
    }

    site.until_unmarked(&automatic).await;
    site.until_ended(&automatic, "Recovered").await;
    let node = site.until_node(&armed, "is armed again", |node| node.state() == "armed").await;
    assert_eq!(node.annotation(PRESERVE), Some("when-failed"));
    site.fail_held(&armed).await;
    site.stay_held(&[&now, &armed]).await;
}

#[tokio::test]
async fn a_healthy_detached_machine_goes_back_to_a_short_set_instead_of_being_deleted() {
    let (site, machine, before) = detached_from_a_short_set(json!({"autoPreserveMax": 1})).await;
    site.recover(&machine).await;
    site.until_machine(&machine, "is recovering", |it| it.record()["condition"]["healthySince"].is_string()).await;

    site.expire(&machine).await;

    site.assert_restored(&machine, &before).await;
    assert_eq!(site.until_settled("web").await, [machine]);
}
