//! Beside each of Karpenter's ways to repair, and its limits on disruption.

use std::time::Duration;

use sandbox::{Act, Fault, Object, Options, Pool, Repair, Workload};
use serde_json::json;

use crate::support::{ARMED, Recorded, Site, TAINT};

const ACCELERATOR: &str = "AcceleratedHardwareReady";
const DO_NOT_REPAIR: &str = "karpenter.sh/do-not-repair";

#[tokio::test]
async fn a_held_node_that_dies_is_not_rebooted_and_stops_no_other_disruption() {
    let site = Site::start(Options::karpenter(Repair::Reboot)).await;
    let [held, idle] = site.singles(["held", "idle"]).await;
    site.hold(&held).await;
    site.fail_held(&held).await;
    site.idle(&idle);
    site.until_gone(&idle).await;
    assert_eq!([Act::Rebooted, Act::TaintRefused].map(|act| site.observed(&held, act)), [0, 0]);
}

#[tokio::test]
async fn an_armed_node_is_kept_from_repair_only_while_it_is_about_to_fail() {
    let site = Site::start(Options::karpenter(Repair::Reboot)).await;
    let [machine] = site.pool("gpu").await;
    site.arm(&machine).await;
    let before = site.surfaces(&machine).await;
    site.set_condition(&machine, ACCELERATOR, "False").await;
    let node = site.until_node(&machine, "has the veto", |node| node.annotation(DO_NOT_REPAIR).is_some()).await;
    assert_eq!(node.state(), "armed");
    site.set_condition(&machine, ACCELERATOR, "True").await;
    site.eventually("it is as it was", async || site.surfaces(&machine).await == before).await;

    site.set_policy("all", json!({"failedAfter": "1s"})).await;
    site.set_condition(&machine, ACCELERATOR, "False").await;
    site.until_detached_and_drained(&machine).await;
}

#[tokio::test]
async fn a_ready_node_that_repair_has_begun_to_replace_is_held_and_stays_failed_when_repair_gives_up() {
    let mut site = Site::start(Options::karpenter(Repair::Disruption)).await;
    let machines = site.singles(["armed", "slot"]).await;
    site.set_policy("all", json!({"pools": ["slot"], "autoPreserveMax": 1, "recoveryGrace": "0s"})).await;
    site.arm(&machines[0]).await;
    site.controller.kill();
    for machine in &machines {
        site.fail_condition(machine, ACCELERATOR).await;
        site.until_observed(machine, Act::DeleteRefused).await;
    }
    site.controller.restart().await;
    for machine in &machines {
        site.until_detached_and_drained(machine).await;
        site.until_machine(machine, "is left by repair", |claim| claim.condition("DisruptionReason").is_none()).await;
    }
    site.stay_held(&machines.each_ref()).await;
    assert_eq!(site.told(&machines[1], "MachineRecovered").await, 0);
}

#[tokio::test]
async fn a_free_slot_holds_a_node_whose_status_check_fails_and_without_one_it_goes_at_once() {
    let site = Site::start(Options::karpenter(Repair::StatusCheck)).await;
    let [first, second] = site.pool("web").await;
    site.set_policy("all", json!({"autoPreserveMax": 1})).await;
    site.unreachable_since(&first, Duration::ZERO).await;
    site.until_observed(&first, Act::DeleteRefused).await;
    site.set_policy("all", json!({"autoPreserveMax": 1, "failedAfter": "1s"})).await;
    site.until_held(&first).await;
    assert_eq!(site.machine(&first).await.annotation(ARMED), None);

    site.set_policy("all", json!({"autoPreserveMax": 1})).await;
    site.unreachable_since(&second, Duration::ZERO).await;
    site.until_gone(&second).await;
    assert_eq!(site.observed(&second, Act::DeleteRefused), 0);
}

#[tokio::test]
async fn a_held_node_that_is_not_ready_is_cordoned_and_uses_up_no_disruption_budget() {
    let site = Site::start(Options::karpenter(Repair::Disruption)).await;
    let machines = site.create_pool(Pool { has_default_budget: true, ..Pool::new("web", 3) }).await;
    site.create_pod(&machines[0], "primary", Workload::StatefulSet).await;
    site.hold_detached(&machines[0]).await;
    assert!(site.node(&machines[0]).await.is_cordoned());
    site.idle(&machines[1]);
    site.until_gone(&machines[1]).await;
}

#[tokio::test]
async fn in_an_outage_a_hold_does_not_lift_the_limit_on_repairs() {
    let site = Site::start(Options::karpenter(Repair::Disruption)).await;
    let [held, bystander, second, _] = site.pool("web").await;
    site.arm(&held).await;
    site.pause_manager().await;
    site.fail(&bystander).await;
    site.fail(&second).await;
    site.fail(&held).await;
    site.until_warned(&held, "RepairHalted").await;
    site.until_node(&held, "is tainted", |node| node.has_taint(TAINT)).await;
    site.resume_manager();
    site.until_observed(&bystander, Act::RepairBlocked).await;
    site.stays("the other node is spared", async || site.is_kept(&bystander).await).await;
    site.recover(&bystander).await;
    site.recover(&second).await;
    site.until_detached_and_drained(&held).await;
}

#[tokio::test]
async fn pools_that_cannot_be_listed_at_first_are_listed_again() {
    let world = Options::karpenter(Repair::Disruption).start().await;
    let machine = world.create_static_pool(Pool::new("fixed", 1)).await.remove(0);
    let proxy = sandbox::Proxy::start(world.control_plane());
    proxy.inject(Fault::Status(500), |call| call.path().ends_with("/nodepools"));
    let heal = async {
        world.eventually("a list has failed", async || !proxy.faulted().is_empty()).await;
        proxy.heal();
    };
    let (_controller, ()) = tokio::join!(world.controller(crate::CONTROLLER).through(&proxy).start(), heal);
    world.hold_failed(&machine).await;
    world.until_warned(&machine, "NotReplaced").await;
}
