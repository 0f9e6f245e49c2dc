//! Watches that fall behind or lose their place.

use sandbox::{Exchange, Fault, Injection, Object, Proxy, World};
use serde_json::json;

use super::rig::*;

/// Ends the watch on a resource, and refuses a new one.
fn blind(proxy: &Proxy, resource: &'static str) -> Injection {
    let injection =
        proxy.inject(Fault::Status(503), move |exchange| exchange.is_watch() && exchange.concerns(resource));
    proxy.drop_connections();
    injection
}

async fn until_refused(world: &World, proxy: &Proxy, resource: &str) {
    let is_refused = async || faulted(proxy).iter().any(|exchange| exchange.concerns(resource));
    world.eventually(&format!("the watch on {resource} is down"), is_refused).await;
}

#[tokio::test]
async fn after_410_gone_what_changed_meanwhile_is_found_and_other_holds_are_left_alone() {
    let (world, [untouched, asked, vanished]) = gardener().await;
    let Rig { controller, proxy, world } = &Rig::start(world).await;
    let before = hold(world, &untouched).await;
    hold(world, &vanished).await;
    let resources = ["nodes", "machines"];
    let outages = resources.map(|resource| blind(proxy, resource));
    for resource in resources {
        until_refused(world, proxy, resource).await;
        proxy.inject_times(1, Fault::Gone, move |exchange| exchange.is_watch() && exchange.concerns(resource));
    }
    assert_eq!(controller.metrics().await.count("watch_up", &[("resource", "nodes")]), 0);

    world.annotate_node(&asked, &[NOW]).await;
    world.delete_machine(&vanished).await;
    world.until_gone(&vanished).await;
    let (earlier, earlier_writes) = (proxy.log().len(), proxy.writes().len());
    for outage in outages {
        proxy.lift(outage);
    }

    until_held(world, &asked).await;
    let is_told = async || controller.metrics().await.count("holds_ended_total", &[]) == 1;
    world.eventually("the vanished hold is counted as ended", is_told).await;
    let lists: Vec<Exchange> = proxy.log().split_off(earlier).into_iter().filter(is_list).collect();
    assert!(resources.iter().all(|resource| lists.iter().any(|list| list.concerns(resource))), "{lists:#?}");
    assert_eq!(controller.metrics().await.series("hold_expiry_timestamp_seconds", &[]).len(), 2);
    assert_eq!(record(&world.machine(&untouched).await), before);
    assert!(!proxy.writes()[earlier_writes..].iter().any(|write| write.path().contains(&untouched.name)));
}

#[tokio::test]
async fn a_request_that_the_watch_has_not_brought_still_saves_a_failing_machine() {
    let (world, [machine]) = gardener().await;
    let Rig { proxy, world, .. } = &Rig::start(world).await;
    blind(proxy, "nodes");
    until_refused(world, proxy, "nodes").await;

    hold_failed(world, &machine).await;

    assert!(is_kept(world, &machine).await);
}

#[tokio::test]
async fn a_release_that_was_taken_back_unseen_deletes_nothing() {
    let (world, [machine]) = gardener().await;
    let Rig { proxy, world, .. } = &Rig::start(world).await;
    hold_failed(world, &machine).await;
    let outage = blind(proxy, "nodes");
    until_refused(world, proxy, "nodes").await;

    world.unannotate_node(&machine, &[PRESERVE]).await;
    world.annotate_node(&machine, &[WHEN_FAILED, (FOR, "5d")]).await;
    proxy.lift(outage);

    world.until_event(&machine, "HoldExtended").await;
    assert!(is_kept(world, &machine).await);
    assert_eq!(count_events(world, &machine, "HoldEnded").await, 0);
}

#[tokio::test]
async fn a_watch_that_replays_a_deleted_machine_does_not_start_its_hold_again() {
    let (world, [machine, witness]) = gardener().await;
    let Rig { controller, proxy, world } = &Rig::start(world).await;
    hold_failed(world, &machine).await;
    let outage = blind(proxy, "machines");
    until_refused(world, proxy, "machines").await;

    world.annotate_node(&machine, &[(FOR, "5d")]).await;
    world.until_event(&machine, "HoldExtended").await;
    // Without a finalizer the Machine goes at once, which the controller learns before its watch does.
    world.pause_manager().await;
    world.patch_machine(&machine, json!({"metadata": {"finalizers": null}})).await;
    world.unannotate_node(&machine, &[PRESERVE]).await;
    world.eventually("the Machine is gone", async || world.machine(&machine).await.is_null()).await;
    world.eventually("its Node is clean", async || !world.node(&machine).await.is_held()).await;
    world.annotate_machine(&witness, &[NOW]).await;
    proxy.lift(outage);

    world.until_event(&witness, "HoldStarted").await;
    assert_eq!(count_events(world, &machine, "HoldStarted").await, 1);
    let metrics = controller.metrics().await;
    assert_eq!((metrics.count("holds_started_total", &[]), metrics.count("holds_ended_total", &[])), (2, 1));
}
