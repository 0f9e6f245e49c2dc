//! The traps of plain nodes.

use std::time::Duration;

use sandbox::{Act, Object, Pool, Provider, World};
use serde_json::json;

use crate::support::{FOR, Recorded, SCALE_DOWN_DISABLED, Site, TAINT};

#[tokio::test]
async fn the_controller_never_deletes_a_node_and_leaves_that_to_the_autoscaler() {
    let site = Site::start(Provider::Nodes).await;
    let [machine] = site.pool("web").await;
    site.hold_failed(&machine).await;
    site.until_observed(&machine, Act::ScaleDownSkipped).await;

    site.pause_manager().await;
    site.expire(&machine).await;
    let free = |node: &serde_json::Value| node.annotation(SCALE_DOWN_DISABLED).is_none() && !node.has_taint(TAINT);
    site.until_node(&machine, "has lost its marks", free).await;
    site.stays_unheld(&machine).await;
    site.resume_manager();

    site.until_gone(&machine).await;
    assert!(site.controller_requests().iter().all(|request| request.verb != "delete" || request.resource != "nodes"));
}

#[tokio::test]
async fn the_pool_comes_from_a_well_known_label_or_from_the_one_named() {
    for (arguments, pool) in [(&[][..], "web"), (&["--pool-label=topology.kubernetes.io/zone"], "z2")] {
        let site = Site::on(World::start(Provider::Nodes).await, arguments).await;
        let machines = site.create_pool(Pool { zones: 2, ..Pool::new("web", 2) }).await;
        site.set_policy("one", json!({"pools": [pool], "timeout": "5h"})).await;

        let node = site.hold(&machines[1]).await;

        assert_eq!((node.record().text("/pool"), node.length().as_hours()), (pool, 5));
    }
}

#[tokio::test]
async fn a_node_has_failed_once_it_has_not_been_ready_for_failed_after() {
    let site = Site::start(Provider::Nodes).await;
    let [usual, patient] = site.singles(["usual", "patient"]).await;
    site.pause_manager().await;
    site.set_policy("patient", json!({"pools": ["patient"], "failedAfter": "1h"})).await;
    site.arm(&usual).await;
    site.arm(&patient).await;

    site.fail_since(&patient, Duration::from_mins(30)).await;
    site.fail_since(&usual, Duration::from_secs(5 * 60 - 2)).await;

    let node = site.until_held(&usual).await;
    let not_ready_since = node.condition("Ready").unwrap().time("/lastTransitionTime").unwrap();
    assert_eq!(node.start().duration_since(not_ready_since).as_mins(), 5);
    site.stays_unheld(&patient).await;
    site.set_policy("patient", json!({"pools": ["patient"], "failedAfter": "20m"})).await;
    site.until_held(&patient).await;
}

#[tokio::test]
async fn without_the_controller_an_armed_node_is_guarded_only_for_the_length_requested() {
    let mut site = Site::start(Provider::Nodes).await;
    let [recent, lapsed] = site.singles(["recent", "lapsed"]).await;
    for machine in [&recent, &lapsed] {
        site.annotate_node(machine, &[(FOR, "1h")]).await;
        site.arm(machine).await;
    }
    site.controller.kill();

    site.fail_since(&recent, Duration::from_mins(30)).await;
    site.fail_since(&lapsed, Duration::from_mins(90)).await;

    site.until_gone(&lapsed).await;
    site.until_observed(&recent, Act::TaintRefused).await;
    assert!(site.vm_exists(&recent));
}
