//! What the controller writes, what it puts back, and what it leaves alone.

use sandbox::{Act, Kind, Object, Pool, Provider, World};
use serde_json::json;

use crate::support::{RECORD, Recorded, SCALE_DOWN_DISABLED, Site, TAINT};

#[tokio::test]
async fn installing_and_restarting_over_ten_nodes_writes_to_none_of_them() {
    let world = World::start(Provider::Gardener).await;
    let machines = world.create_pool(Pool::new("web", 10)).await;
    world.cordon(&machines[0]).await;

    let mut site = Site::on(world, &[]).await;
    site.set_policy("all", json!({"timeout": "24h"})).await;
    site.controller.restart().await;

    let looked = async || site.controller.metrics().await.count("reconciles_total", &[]) >= 10;
    site.eventually("it has looked at every machine", looked).await;
    site.stays("nothing is written", async || site.controller_writes().is_empty()).await;
}

#[tokio::test]
async fn a_healthy_hold_costs_at_most_three_writes_and_then_none_even_over_a_restart() {
    let (mut site, [machine, _]) = Site::gardener().await;
    site.hold(&machine).await;
    site.until_event(&machine, "HoldStarted").await;
    site.until_quiet(&machine).await;
    let writes = site.writes_to(&machine);
    assert!(writes.len() <= 3, "{writes:#?}");
    let attempts = site.controller_writes().len();

    site.set_condition(&machine, "MemoryPressure", "False").await;
    site.controller.restart().await;

    site.stay_held(&[&machine]).await;
    assert_eq!(site.controller_writes().len(), attempts);
    assert_eq!(site.events(&machine).await.len(), 1);
}

#[tokio::test]
async fn the_autoscaler_passes_over_a_held_node_and_takes_it_after_the_release() {
    let (site, [machine, _]) = Site::gardener().await;
    site.cordon(&machine).await;
    site.hold(&machine).await;
    site.start_autoscaler();

    site.until_observed(&machine, Act::ScaleDownSkipped).await;
    site.release(&machine).await;

    site.until_gone(&machine).await;
}

#[tokio::test]
async fn marks_that_go_missing_are_put_back() {
    let (site, [machine]) = Site::gardener().await;
    site.hold_detached(&machine).await;
    site.until_quiet(&machine).await;
    let marked = site.surfaces(&machine).await.map(without_times);
    let label = json!({"metadata": {"labels": {"machine-preserver.io/preserved": null}}});
    let repaired = async || {
        let is_repaired = async || site.surfaces(&machine).await.map(without_times) == marked;
        site.eventually("the marks are back", is_repaired).await;
    };

    for patch in [
        json!({"metadata": {"annotations": {SCALE_DOWN_DISABLED: null}}}),
        json!({"metadata": {"annotations": {RECORD: null, "machine-preserver.io/expires-at": null}}}),
        json!({"spec": {"taints": null}}),
        label.clone(),
    ] {
        site.patch_node(&machine, patch).await;
        repaired().await;
    }
    for patch in [label, json!({"metadata": {"annotations": {RECORD: null}}})] {
        site.patch_machine(&machine, patch).await;
        repaired().await;
    }
    site.target().set_node_condition(&machine.node, json!({"type": "Preserved", "$patch": "delete"})).await.unwrap();
    repaired().await;
    assert_eq!((site.told(&machine, "HoldStarted").await, site.told(&machine, "HoldEnded").await), (1, 0));
}

fn without_times(mut surface: serde_json::Value) -> serde_json::Value {
    surface["preserved"] = surface["preserved"]["status"].clone();
    surface
}

#[tokio::test]
async fn marks_that_somebody_else_put_there_outlast_the_hold() {
    let (site, [machine]) = Site::gardener().await;
    site.set_policy("all", json!({"maxReplacements": 0, "recoveryGrace": "0s"})).await;
    let theirs = json!({
        "metadata": {"annotations": {SCALE_DOWN_DISABLED: "true"}},
        "spec": {"unschedulable": true, "taints": [{"key": TAINT, "effect": "NoSchedule"}]},
    });
    site.patch_node(&machine, theirs).await;
    site.annotate_machine(&machine, &[("machinepriority.machine.sapcloud.io", "7")]).await;
    let before = site.surfaces(&machine).await;

    site.hold(&machine).await;
    site.fail(&machine).await;
    site.until_event(&machine, "MachineFailed").await;
    site.recover(&machine).await;
    site.until_event(&machine, "MachineRecovered").await;
    site.release(&machine).await;

    site.assert_restored(&machine, &before).await;
}

#[tokio::test]
async fn a_record_of_a_later_version_is_left_untouched_and_its_machine_kept() {
    let (mut site, [machine, other]) = Site::gardener().await;
    site.hold_failed(&machine).await;
    site.until_replaced(&machine).await;
    site.controller.kill();
    let mut record = site.machine(&machine).await.record();
    record["version"] = 99.into();
    site.annotate_machine(&machine, &[(RECORD, &record.to_string())]).await;
    site.release(&machine).await;
    let before = site.surfaces(&machine).await;

    site.controller.restart().await;

    site.until_told(&machine, "LeftAlone", "version 99").await;
    site.hold(&other).await;
    site.stay_held(&[&machine]).await;
    assert_eq!(site.surfaces(&machine).await, before);
}

#[tokio::test]
async fn a_machine_that_vanished_while_the_controller_was_down_is_told_lost_and_its_node_unmarked() {
    let (mut site, [machine]) = Site::gardener().await;
    site.hold(&machine).await;
    site.until_quiet(&machine).await;
    site.pause_manager().await;
    site.controller.kill();

    site.vanish(Kind::GARDENER_MACHINE, &machine.name).await;
    site.controller.restart().await;

    site.until_event(&machine, "HoldLost").await;
    let node = site.until_node(&machine, "is unmarked", |node| !node.is_held()).await;
    assert!(node.annotation(SCALE_DOWN_DISABLED).is_none() && node.condition("Preserved").is_none());
}
