//! Something seems to be gone, and is not.

use futures::future::join_all;
use sandbox::{Fault, Machine, Object, Pool, Provider, World};
use serde_json::json;

use crate::support::{PRESERVE, Recorded, Site, UNTIL, in_seconds};

const HIDDEN: &str = "sandbox.test/hidden";
const SOMEBODY_ELSE: &str = r#"{"apiVersion":"v1","kind":"Status","status":"Failure","code":404,"reason":"NotFound",
    "message":"namespaces \"other\" not found","details":{"name":"other","kind":"namespaces"}}"#;

/// Replies that are not the API server's word on the object that was asked for.
const FALSE_REPLIES: [Fault; 4] = [
    Fault::Foreign(404, "404 page not found"),
    Fault::Status(404),
    Fault::Foreign(404, SOMEBODY_ELSE),
    Fault::Foreign(200, r#"{"login":"required"}"#),
];
const POOLS: [&str; 4] = ["plain", "nameless", "other", "login"];

async fn assert_expired_and_never_lost(site: &Site, machine: &Machine) {
    site.until_ended(machine, "Expired").await;
    assert!(site.events(machine).await.iter().all(|event| event["reason"] != "HoldLost"), "{machine} was lost");
}

#[tokio::test]
async fn a_machine_is_not_forgotten_for_a_reply_that_is_not_the_api_servers_and_goes_at_its_deadline() {
    let (site, proxy) = Site::behind_proxy(Provider::Gardener).await;
    let machines = site.singles(POOLS).await;
    join_all(machines.iter().map(|machine| site.hold_detached(machine))).await;

    let deadline = in_seconds(4).to_string();
    for (machine, fault) in machines.iter().zip(FALSE_REPLIES) {
        let name = machine.name.clone();
        proxy.inject_times(2, fault, move |call| call.concerns(&name));
        site.annotate_node(machine, &[(UNTIL, &deadline)]).await;
    }

    for machine in &machines {
        site.until_gone(machine).await;
        assert_expired_and_never_lost(&site, machine).await;
        assert!(proxy.log().iter().any(|call| call.fault.is_some() && call.concerns(&machine.name)));
    }
}

#[tokio::test]
async fn no_hold_expires_while_reads_of_its_node_get_a_reply_that_is_not_the_api_servers() {
    let (mut site, proxy) = Site::behind_proxy(Provider::Gardener).await;
    let machines = site.singles(POOLS).await;
    join_all(machines.iter().map(|machine| site.hold_detached(machine))).await;
    site.backdate(&machines.each_ref(), jiff::SignedDuration::from_hours(73)).await;
    for (machine, fault) in machines.iter().zip(FALSE_REPLIES) {
        let node = machine.node.clone();
        proxy.inject(fault, move |call| call.is_read() && call.concerns(&node));
    }

    site.controller.restart().await;

    let was_read =
        |machine: &Machine| proxy.log().iter().any(|call| call.fault.is_some() && call.concerns(&machine.node));
    site.eventually("each Node has been asked for", async || machines.iter().all(was_read)).await;
    site.stay_held(&machines.each_ref()).await;
    proxy.heal();
    for machine in &machines {
        site.until_gone(machine).await;
    }
}

#[tokio::test]
async fn a_node_that_leaves_the_selector_is_not_lost_and_its_hold_ends_at_its_deadline() {
    let check = async |provider| {
        let world = World::start(provider).await;
        let selector = format!("--node-selector={},!{HIDDEN}", world.node_selector());
        let site = Site::on(world, &[&selector]).await;
        let [machine] = site.pool("web").await;
        site.hold(&machine).await;

        let deadline = in_seconds(4);
        site.patch_node(&machine, json!({"metadata": {"labels": {HIDDEN: ""}, "annotations": {UNTIL: deadline}}}))
            .await;

        site.until_unmarked(&machine).await;
        assert!(in_seconds(0) >= deadline, "the hold ended early on {provider:?}");
        assert_expired_and_never_lost(&site, &machine).await;
    };
    join_all([Provider::Nodes, Provider::Karpenter].map(check)).await;
}

#[tokio::test]
async fn a_machine_that_leaves_the_watch_is_not_lost_and_is_deleted_at_its_deadline() {
    let site = Site::start(Provider::ClusterApi).await;
    let [machine] = site.pool("web").await;
    site.annotate_machine(&machine, &[(PRESERVE, "when-failed")]).await;
    site.fail_held(&machine).await;
    site.until_replaced(&machine).await;

    let deadline = in_seconds(4);
    let metadata = json!({"labels": {"cluster.x-k8s.io/cluster-name": null}, "annotations": {UNTIL: deadline}});
    site.patch_machine(&machine, json!({"metadata": metadata})).await;

    site.until_gone(&machine).await;
    assert!(in_seconds(0) >= deadline);
    assert_expired_and_never_lost(&site, &machine).await;
}

#[tokio::test]
async fn a_deployment_that_the_watch_has_not_brought_is_not_taken_for_deleted() {
    let (site, proxy) = Site::behind_proxy(Provider::ClusterApi).await;
    proxy.stall_watches("machinedeployments");
    let [machine] = site.pool("web").await;
    site.arm(&machine).await;

    site.fail(&machine).await;

    site.until_replaced(&machine).await;
    site.stay_held(&[&machine]).await;
}

#[tokio::test]
async fn a_verdict_uses_the_settings_of_a_deployment_that_the_watch_has_not_brought() {
    let (site, proxy) = Site::behind_proxy(Provider::Gardener).await;
    proxy.stall_watches("machinedeployments");
    let pool = Pool { auto_preserve_max: Some(1), preserve_timeout: Some("5h".into()), ..Pool::new("web", 1) };
    let machine = site.create_pool(pool).await.remove(0);

    site.fail(&machine).await;

    site.until_replaced(&machine).await;
    site.stay_held(&[&machine]).await;
    let object = site.machine(&machine).await;
    assert_eq!((object.record().text("/trigger"), object.length().as_hours()), ("automatic", 5));
}
