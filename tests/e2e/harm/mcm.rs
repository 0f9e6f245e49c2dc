//! Beside MCM's repairs, scale-downs and rollouts.

use std::time::Duration;

use sandbox::{Act, Launch, Machine, Object, Options, Pool, Provider, Workload};
use serde_json::json;

use crate::support::{CRITICAL_COMPONENTS, DRAIN, MCM_PRESERVE, PRESERVE, Recorded, SCALE_DOWN_DISABLED, Site};

/// While the controller is down, MCM gives up a new machine, is refused, and calls it running.
async fn machine_without_critical_components(site: &mut Site) -> Machine {
    site.controller.kill();
    site.create_pool(Pool::new("web", 0)).await;
    site.update_pool("web", |pool| (pool.size, pool.lacks_critical_components) = (1, true)).await;
    let machine = site.eventually("there is a machine", async || site.machines("web").await.pop()).await;
    site.until_node(&machine, "has registered", |node| node.has_taint(CRITICAL_COMPONENTS)).await;
    site.update_pool("web", |pool| pool.lacks_critical_components = false).await;
    site.patch_machine(&machine, json!({"spec": {"creationTimeout": "1s"}})).await;
    site.until_observed(&machine, Act::DeleteRefused).await;
    site.until_machine(&machine, "is called running", |it| it.phase() == "Running").await;
    machine
}

#[tokio::test]
async fn a_machine_whose_deletion_the_guard_has_delayed_goes_even_if_mcm_forgets_why() {
    let mut site = Site::start(Provider::Gardener).await;
    let machine = machine_without_critical_components(&mut site).await;
    site.controller.restart().await;
    site.until_gone(&machine).await;
    let successor = site.until_replaced(&machine).await.remove(0);

    // The taint alone condemns no machine.
    site.patch_node(&successor, json!({"spec": {"taints": [{"key": CRITICAL_COMPONENTS, "effect": "NoSchedule"}]}}))
        .await;
    site.stays_unheld(&successor).await;
}

#[tokio::test]
async fn held_it_stays_failed_until_its_critical_components_run() {
    let mut site = Site::start(Provider::Gardener).await;
    site.set_policy("all", json!({"autoPreserveMax": 1, "recoveryGrace": "0s"})).await;
    let machine = machine_without_critical_components(&mut site).await;
    site.controller.restart().await;
    site.until_told(&machine, "MachineFailed", "CriticalComponentsNotReady").await;
    site.until_detached_and_drained(&machine).await;
    site.stays("it has failed", async || site.machine(&machine).await.record()["condition"]["is"] == "failed").await;
    site.patch_node(&machine, json!({"spec": {"taints": []}})).await;
    site.until_event(&machine, "MachineRecovered").await;
}

#[tokio::test]
async fn in_an_outage_no_sibling_of_a_hold_is_given_up_before_its_replacement_runs() {
    let options = Options { health_timeout: Duration::from_secs(3), ..Options::new(Provider::Gardener) };
    let site = Site::start(options.no_creation_timeout()).await;
    let machines = site.pool::<3>("web").await;
    site.set_policy("all", json!({"autoPreserveMax": 1})).await;
    site.update_pool("web", |pool| pool.launch = Launch::NoNode).await;
    futures::future::join_all(machines.iter().map(|machine| site.unreachable(machine))).await;
    let detached =
        async || site.machine_objects().await.into_iter().find(|it| it.is_detached() && it.label("name").is_none());
    site.eventually("one machine has left its deployment", detached).await;
    site.stays("no VM goes", async || machines.iter().all(|machine| site.vm_exists(machine))).await;
}

#[tokio::test]
async fn a_set_that_shrinks_loses_a_held_machine_that_is_not_ready_rather_than_a_healthy_one() {
    let site = Site::start(Options::new(Provider::Gardener).native_preservation().no_health_timeout()).await;
    for (pool, key) in [("own", PRESERVE), ("shared", MCM_PRESERVE)] {
        let [held, healthy @ ..] = site.pool::<3>(pool).await;
        site.annotate_node(&held, &[(key, "now")]).await;
        site.until_held(&held).await;
        site.fail(&held).await;
        site.until_machine(&held, "is unhealthy", |it| it.phase() == "Unknown").await;
        site.until_quiet(&held).await;
        site.scale(pool, 2).await;
        assert_eq!(site.until_settled(pool).await, healthy);
        site.stay_held(&[&held]).await;
    }
}

#[tokio::test]
async fn an_armed_machine_that_waits_behind_a_hold_in_its_set_is_held_too() {
    let site = Site::start(Provider::Gardener).await;
    site.set_policy("all", json!({"maxReplacements": 0})).await;
    let [first, second] = site.pool("web").await;
    site.hold_failed(&first).await;
    site.patch_machine(&second, json!({"spec": {"healthTimeout": "1s"}})).await;
    site.hold_failed(&second).await;
    site.until_warned(&second, "NotReplaced").await;
    assert_eq!(site.machine(&second).await.phase(), "Unknown");
    site.stay_held(&[&first, &second]).await;
}

#[tokio::test]
async fn mcm_0_63_does_not_drain_a_hold_that_we_show_it() {
    let options = Options { reads_drain_from_condition: true, ..Options::new(Provider::Gardener) };
    let site = Site::start(options.native_preservation()).await;
    site.set_policy("all", json!({"maxReplacements": 0})).await;
    let [machine] = site.pool("web").await;
    crate::gardener::patch_shoot(
        &site,
        json!({"status": {"lastOperation": {"type": "Reconcile", "state": "Processing"}}}),
    )
    .await;
    site.create_pod(&machine, "evidence", Workload::Bare).await;
    site.annotate_node(&machine, &[(DRAIN, "never")]).await;
    site.hold_failed(&machine).await;
    site.until_machine(&machine, "has MCM's stamp", |it| it.time("/status/currentStatus/preserveExpiryTime").is_some())
        .await;
    site.stays("the pod stays", async || site.pods_on(&machine).await.iter().any(|pod| !pod.is_deleting())).await;
}

#[tokio::test]
async fn a_machine_that_was_detached_during_a_rollout_returns_without_the_marks_of_that() {
    let site = Site::start(Options::new(Provider::Gardener).no_creation_timeout()).await;
    let [machine] = site.pool("web").await;
    site.set_policy("all", json!({"recoveryGrace": "0s"})).await;
    let marks = [SCALE_DOWN_DISABLED, "cluster-autoscaler.kubernetes.io/scale-down-disabled-by-mcm"];
    site.annotate_node(&machine, &marks.map(|key| (key, "true"))).await;
    site.update_pool("web", |pool| pool.launch = Launch::NoVm).await;
    site.hold_failed(&machine).await;
    assert_eq!(site.until_held(&machine).await.annotation(SCALE_DOWN_DISABLED), Some("true"));
    site.recover(&machine).await;
    let node = site.until_node(&machine, "is armed again", |node| node.state() == "armed").await;
    assert_eq!(marks.map(|key| node.annotation(key)), [None; 2]);
}
