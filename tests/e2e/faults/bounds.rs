//! A burst of work reaches the API server only so many calls at a time.

use std::collections::BTreeSet;

use futures::future::join_all;
use sandbox::{Exchange, Fault, Provider, Proxy, World};
use serde_json::json;

use crate::support::Site;

/// About how many objects calls hang. A call that times out is made again, so the calls themselves cannot be counted.
fn hanging(proxy: &Proxy) -> usize {
    proxy.faulted().into_iter().map(|exchange| exchange.uri).collect::<BTreeSet<_>>().len()
}

#[tokio::test]
async fn a_burst_of_requests_makes_no_more_writes_at_once_than_there_are_workers() {
    let (site, proxy) = &Site::behind_proxy_on(World::start(Provider::Gardener).await, &["--workers", "2"]).await;
    let machines: &[_; 4] = &site.zoned_pool("web").await;
    site.until_looked().await;
    proxy.inject(Fault::Hang, Exchange::is_write_to_pool);

    join_all(machines.iter().map(|machine| site.request(machine, "now"))).await;

    site.eventually("two calls hang", async || hanging(proxy) >= 2).await;
    site.until_gauge("queue_depth", &[], |waiting| waiting >= 2.0).await;
    assert_eq!(hanging(proxy), 2);
    proxy.heal();
    join_all(machines.iter().map(|machine| site.until_held(machine))).await;
}

#[tokio::test]
async fn a_mass_failure_lists_the_pods_of_eight_nodes_at_a_time_and_is_held_meanwhile() {
    let (site, proxy) = &Site::behind_proxy(Provider::Gardener).await;
    let machines: &[_; 10] = &site.zoned_pool("web").await;
    site.set_policy("all", json!({"maxReplacements": 10})).await;
    proxy.inject(Fault::Hang, |exchange| exchange.concerns("pods"));

    for machine in machines {
        site.request(machine, "when-failed").await;
        site.fail(machine).await;
    }
    for machine in machines {
        site.until_record(machine, "detached", |record| record["placement"]["is"] == "detached").await;
    }
    site.eventually("eight calls hang", async || hanging(proxy) >= 8).await;
    site.stays("no further call is made", async || hanging(proxy) == 8).await;

    proxy.heal();
    join_all(machines.iter().map(|machine| site.until_detached_and_drained(machine))).await;
    let is_for_one_node = |exchange: &Exchange| exchange.uri.contains("spec.nodeName");
    assert!(proxy.log().iter().filter(|exchange| exchange.concerns("pods")).all(is_for_one_node));
}
