//! A cluster that goes away and comes back, and credentials that change.

use std::time::Duration;

use jiff::Timestamp;
use sandbox::{Exchange, Fault, Machine, Object, Options, PATIENCE, Pool, Provider, Proxy, World};

use super::rig::*;
use crate::CONTROLLER;

#[derive(Clone, Copy)]
enum Cluster {
    Control,
    Target,
}

/// Two detached machines reach their deadline during an outage, in which one of the holds is extended.
async fn outlast_two_holds(cut: Cluster) {
    let (world, [expiring, extended]) = &gardener().await;
    let [control, target] = [world.control_plane(), world.target_plane()].map(|plane| Proxy::start(plane));
    let mut controller = world.controller(CONTROLLER).through(&control).target_through(&target).start().await;
    hold_failed(world, expiring).await;
    hold_failed(world, extended).await;

    // No hold ends without a fresh read, so on a slow machine this keeps the deadline from beating the outage.
    let brake = target.inject(Fault::Status(503), |exchange| exchange.method == "GET" && !exchange.is_watch());
    let deadline = in_seconds(2);
    for machine in [expiring, extended] {
        world.annotate_node(machine, &[(UNTIL, &deadline.to_string())]).await;
        let is_stored =
            async || world.machine(machine).await.expires_at() == Some(deadline) || Timestamp::now() > deadline;
        world.eventually("the deadline is stored", is_stored).await;
    }
    let proxy = match cut {
        Cluster::Control => &control,
        Cluster::Target => &target,
    };
    proxy.cut_off();
    let later = in_seconds(3600);
    world.annotate_node(extended, &[(UNTIL, &later.to_string())]).await;
    target.lift(brake);

    until_time(deadline).await;
    let both_stay = async || is_kept(world, expiring).await && is_kept(world, extended).await;
    world.consistently(A_WHILE, "both machines stay", both_stay).await;
    let overdue = [("machine", expiring.name.as_str())];
    assert_eq!(controller.metrics().await.series("hold_expiry_timestamp_seconds", &overdue).len(), 1);

    proxy.heal();
    world.until_gone(expiring).await;
    until_record(world, extended, "extended", |record| record.time("/deadline") == Some(later)).await;
    assert!(is_kept(world, extended).await && controller.is_running());
}

#[tokio::test]
async fn holds_that_are_due_while_the_control_cluster_is_cut_off_end_afterwards_unless_extended() {
    outlast_two_holds(Cluster::Control).await;
}

#[tokio::test]
async fn holds_that_are_due_while_the_target_cluster_is_cut_off_end_afterwards_unless_extended() {
    outlast_two_holds(Cluster::Target).await;
}

#[tokio::test]
async fn a_restart_of_the_api_server_changes_no_hold_and_the_controller_goes_on() {
    let world = Options::new(Provider::Gardener).dedicated().start().await;
    let [failed, asked] = &world.create_pool(Pool::new("web", 2)).await.try_into().unwrap();
    let mut controller = world.controller(CONTROLLER).start().await;
    hold_failed(&world, failed).await;
    let before = record(&world.machine(failed).await);

    world.control_plane().restart_api_server().await.unwrap();

    hold(&world, asked).await;
    assert!(!world.manager_may_delete(failed).await);
    assert_eq!(record(&world.machine(failed).await), before);
    world.unannotate_node(failed, &[PRESERVE]).await;
    world.until_gone(failed).await;
    assert!(controller.is_running());
}

#[tokio::test]
async fn after_a_restore_from_a_backup_the_holds_are_those_of_the_backup_and_requests_are_heard() {
    let world = &Options::new(Provider::Gardener).dedicated().start().await;
    let [kept, forgotten, asked] = &world.create_pool(Pool::new("web", 3)).await.try_into().unwrap();
    world.pause_manager().await;
    let proxy = Proxy::start(world.control_plane());
    let controller = world.controller(CONTROLLER).through(&proxy).start().await;
    let before = hold(world, kept).await;
    // The watch on Nodes gets ahead of the backup. Of Machines, only the replies to the controller's writes do.
    let no_watch = proxy.inject(Fault::Status(500), |call| call.is_watch() && call.concerns("machines"));
    world.control_plane().back_up().await.unwrap();
    // The restored cluster must not catch up with the versions that the controller has seen by itself.
    for count in 0..300 {
        world.annotate_machine(asked, &[("sandbox.test/count", &count.to_string())]).await;
    }
    hold(world, forgotten).await;

    world.control_plane().restore().await.unwrap();
    proxy.lift(no_watch);

    hold(world, asked).await;
    let holds_are_known = async || {
        let metrics = controller.metrics().await;
        let series = |machine: &Machine| metrics.series("hold_info", &[("machine", &machine.name)]).len();
        [kept, forgotten, asked].map(series) == [1, 0, 1]
    };
    world.eventually("the controller knows the holds that are stored", holds_are_known).await;
    assert_eq!(record(&world.machine(kept).await), before);
    assert!(record(&world.machine(forgotten).await).is_null() && is_kept(world, forgotten).await);
}

async fn heartbeat(world: &World, machine: &Machine) {
    let condition = serde_json::json!({"type": "Ready", "lastHeartbeatTime": in_seconds(0)});
    world.target().set_node_condition(&machine.node, condition).await.unwrap();
}

fn is_self_test(exchange: &Exchange) -> bool {
    exchange.concerns("serviceaccounts") || (exchange.concerns("events") && exchange.uri.contains("dryRun="))
}

/// Two promises in one test, because the client reads its token file only once a minute.
#[tokio::test]
async fn an_idle_controller_only_watches_renews_and_tests_and_takes_up_a_rotated_token() {
    let (world, [held, asked]) = &gardener().await;
    let proxy = Proxy::start(world.control_plane());
    let controller = world.controller(CONTROLLER).through(&proxy).leader_election().start().await;
    let token = controller.rotate_tokens().await.remove(0);
    hold(world, held).await;
    world.until_event(held, "HoldStarted").await;
    let is_quiet = async || {
        let last_call = proxy.log().into_iter().rfind(|exchange| !exchange.concerns("leases"));
        last_call.is_some_and(|exchange| exchange.received.elapsed() > 3 * A_WHILE)
    };
    world.eventually("the controller is idle", is_quiet).await;
    let earlier = proxy.log().len();

    let has_new_token = async || {
        heartbeat(world, held).await;
        heartbeat(world, asked).await;
        tokio::time::sleep(A_WHILE).await;
        proxy.log().last().is_some_and(|exchange| exchange.token == token)
    };
    world.within(Duration::from_mins(1) + PATIENCE, "the new token is in use", has_new_token).await;

    let mut calls = proxy.log().split_off(earlier);
    calls.retain(|exchange| !(exchange.is_watch() || exchange.concerns("leases") || is_self_test(exchange)));
    assert!(calls.is_empty(), "{calls:#?}");
    proxy.inject(Fault::Status(401), move |exchange| exchange.token != token);
    proxy.drop_connections();
    hold(world, asked).await;
}
