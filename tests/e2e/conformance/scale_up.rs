//! The autoscaler expects a pool's new nodes to be like one that it has, so a hold's marks can keep it from adding any.

use sandbox::{Act, Machine, Object, Options, Pool, Provider};
use serde_json::json;

use crate::support::{Site, TAINT};

const FAULT: &str = "GpuXid";

/// A pool in which one node with the condition [`FAULT`] is held. Returns its first machine.
async fn site_with(options: Options, pool: Pool) -> (Site, Machine) {
    let site = Site::start(options).await;
    let machine = site.create_pool(pool).await.remove(0);
    let rule = json!({"type": FAULT, "status": "True", "for": "1s"});
    site.set_policy("all", json!({"autoPreserveMax": 1, "failureConditions": [rule]})).await;
    (site, machine)
}

/// One node, in a cloud that cannot tell the autoscaler what a new one would be like.
fn lone_node_without_template() -> Pool {
    Pool { has_cloud_template: false, ..Pool::new("gpu", 1) }
}

async fn hold_ready_node(site: &Site, machine: &Machine) {
    site.set_condition(machine, FAULT, "True").await;
    site.until_node(machine, "is held and tainted", |node| node.is_held() && node.has_taint(TAINT)).await;
}

/// Once the hold has all its marks, and the paused autoscaler's cache with it.
async fn restart_autoscaler(site: &Site, held: &Machine) {
    site.until_quiet(held).await;
    site.restart_autoscaler();
    site.resume_manager();
}

#[tokio::test]
async fn a_ready_node_that_is_held_is_replaced_whether_or_not_it_has_siblings() {
    let check = async |pool| {
        let (site, machine) = site_with(Options::new(Provider::Nodes), pool).await;

        hold_ready_node(&site, &machine).await;

        site.until_replaced(&machine).await;
        assert_eq!(site.observed(&machine, Act::ScaleUpBlocked), 0, "the taint never stands without the cordon");
    };
    tokio::join!(check(lone_node_without_template()), check(Pool { size: 3, ..lone_node_without_template() }));
}

#[tokio::test]
async fn a_restarted_autoscaler_replaces_a_held_node_from_a_sibling_or_the_clouds_template() {
    let check = async |pool| {
        let (site, machine) = site_with(Options::new(Provider::Nodes), pool).await;
        site.pause_manager().await;
        hold_ready_node(&site, &machine).await;

        restart_autoscaler(&site, &machine).await;

        site.until_replaced(&machine).await;
    };
    tokio::join!(check(Pool::new("gpu", 1)), check(Pool { size: 2, ..lone_node_without_template() }));
}

/// A known limit, unless the autoscaler has the flags that the manual recommends.
#[tokio::test]
async fn a_restarted_autoscaler_with_only_a_held_ready_node_to_copy_adds_none_until_the_hold_ends() {
    let (site, machine) = site_with(Options::new(Provider::Nodes), lone_node_without_template()).await;
    site.pause_manager().await;
    hold_ready_node(&site, &machine).await;

    restart_autoscaler(&site, &machine).await;
    site.until_observed(&machine, Act::ScaleUpBlocked).await;

    site.request(&machine, "false").await;
    site.scale("gpu", 2).await;
    site.until_settled("gpu").await;
}

#[tokio::test]
async fn a_restarted_autoscaler_can_copy_a_held_node_that_is_not_ready_only_if_told_to_drop_the_taint() {
    let hold_and_restart = async |status_taint| {
        let options = Options { status_taint, ..Options::new(Provider::Nodes) };
        let (site, machine) = site_with(options, lone_node_without_template()).await;
        site.pause_manager().await;
        site.fail_held(&machine).await;
        restart_autoscaler(&site, &machine).await;
        (site, machine)
    };
    let ((untold, stuck), (told, replaced)) = tokio::join!(hold_and_restart(None), hold_and_restart(Some(TAINT)));

    untold.until_observed(&stuck, Act::ScaleUpBlocked).await;
    told.until_replaced(&replaced).await;
}

#[tokio::test]
async fn without_its_cordon_a_held_node_stops_the_scale_up_until_the_controller_puts_the_cordon_back() {
    let (mut site, machine) = site_with(Options::new(Provider::Nodes), Pool::new("gpu", 2)).await;
    site.pause_manager().await;
    hold_ready_node(&site, &machine).await;
    site.controller.kill();

    site.uncordon(&machine).await;
    site.until_simulators_have_looked().await;
    site.resume_manager();
    site.until_observed(&machine, Act::ScaleUpBlocked).await;
    site.until_simulators_have_looked().await;
    assert_eq!(site.vms().len(), 2, "no node is added");

    site.controller.restart().await;
    site.until_replaced(&machine).await;
}

#[tokio::test]
async fn a_held_node_that_is_empty_and_cordoned_is_scaled_down_only_after_its_hold() {
    let (site, machine) = site_with(Options::new(Provider::Nodes), Pool::new("gpu", 1)).await;
    hold_ready_node(&site, &machine).await;
    site.until_replaced(&machine).await;
    site.until_observed(&machine, Act::ScaleDownSkipped).await;
    site.stay_held(&[&machine]).await;

    site.idle(&machine);
    site.expire(&machine).await;

    site.until_gone(&machine).await;
}
