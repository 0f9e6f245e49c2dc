//! Watches that fall behind or lose their place.

use sandbox::{Exchange, Fault, Injection, Object, Provider, Proxy, World};
use serde_json::json;

use crate::support::{FOR, PRESERVE, Recorded, Site};

/// Ends the watch on a resource, and refuses a new one.
fn blind(proxy: &Proxy, resource: &'static str) -> Injection {
    let injection =
        proxy.inject(Fault::Status(503), move |exchange| exchange.is_watch() && exchange.concerns(resource));
    proxy.drop_connections();
    injection
}

async fn until_refused(world: &World, proxy: &Proxy, resource: &str) {
    let is_refused = async || proxy.faulted().iter().any(|exchange| exchange.concerns(resource));
    world.eventually(&format!("the watch on {resource} is down"), is_refused).await;
}

#[tokio::test]
async fn after_410_gone_what_changed_meanwhile_is_found_and_other_holds_are_left_alone() {
    let (site, proxy) = &Site::behind_proxy(Provider::Gardener).await;
    let [untouched, asked, vanished] = site.zoned_pool("web").await;
    site.hold(&untouched).await;
    let before = site.machine(&untouched).await.record();
    site.hold(&vanished).await;
    let resources = ["nodes", "machines"];
    let outages = resources.map(|resource| blind(proxy, resource));
    for resource in resources {
        until_refused(site, proxy, resource).await;
        proxy.inject_times(1, Fault::Gone, move |exchange| exchange.is_watch() && exchange.concerns(resource));
    }
    assert_eq!(site.controller.metrics().await.count("watch_up", &[("resource", "nodes")]), 0);

    site.request(&asked, "now").await;
    site.delete_machine(&vanished).await;
    site.until_gone(&vanished).await;
    let (earlier, earlier_writes) = (proxy.log().len(), proxy.writes().len());
    for outage in outages {
        proxy.lift(outage);
    }

    site.until_held(&asked).await;
    let is_told = async || site.controller.metrics().await.count("holds_ended_total", &[]) == 1;
    site.eventually("the vanished hold is counted as ended", is_told).await;
    let lists: Vec<Exchange> = proxy.log().split_off(earlier).into_iter().filter(Exchange::is_list).collect();
    assert!(resources.iter().all(|resource| lists.iter().any(|list| list.concerns(resource))), "{lists:#?}");
    assert_eq!(site.controller.metrics().await.series("hold_expiry_timestamp_seconds", &[]).len(), 2);
    assert_eq!(site.machine(&untouched).await.record(), before);
    assert!(!proxy.writes()[earlier_writes..].iter().any(|write| write.path().contains(&untouched.name)));
}

#[tokio::test]
async fn a_request_that_the_watch_has_not_brought_still_saves_a_failing_machine() {
    let (site, proxy) = &Site::behind_proxy(Provider::Gardener).await;
    let [machine] = site.zoned_pool("web").await;
    blind(proxy, "nodes");
    until_refused(site, proxy, "nodes").await;

    site.request_and_fail(&machine).await;

    assert!(site.is_kept(&machine).await);
}

#[tokio::test]
async fn a_watch_that_replays_a_deleted_machine_does_not_start_its_hold_again() {
    let (site, proxy) = &Site::behind_proxy(Provider::Gardener).await;
    let [machine, witness] = site.zoned_pool("web").await;
    site.request_and_fail(&machine).await;
    let outage = blind(proxy, "machines");
    until_refused(site, proxy, "machines").await;

    site.annotate_node(&machine, &[(FOR, "5d")]).await;
    site.until_event(&machine, "HoldExtended").await;
    // Without a finalizer the Machine goes at once, which the controller learns before its watch does.
    site.pause_manager().await;
    site.patch_machine(&machine, json!({"metadata": {"finalizers": null}})).await;
    site.release(&machine).await;
    site.eventually("the Machine is gone", async || site.machine(&machine).await.is_null()).await;
    site.eventually("its Node is clean", async || !site.node(&machine).await.is_held()).await;
    site.annotate_machine(&witness, &[(PRESERVE, "now")]).await;
    proxy.lift(outage);

    site.until_event(&witness, "HoldStarted").await;
    assert_eq!(site.told(&machine, "HoldStarted").await, 1);
    let metrics = site.controller.metrics().await;
    assert_eq!((metrics.count("holds_started_total", &[]), metrics.count("holds_ended_total", &[])), (2, 1));
}
