//! A cluster that goes away and comes back, and credentials that change.

use std::time::Duration;

use jiff::Timestamp;
use sandbox::{Exchange, Fault, Machine, Object, Options, Provider, Proxy, TIMEOUT, Witness, World, until_time};

use crate::CONTROLLER;
use crate::support::{Recorded, Site, UNTIL, in_seconds};

#[derive(Clone, Copy)]
enum Cluster {
    Control,
    Target,
}

/// Two detached machines reach their deadline during an outage, in which one of the holds is extended.
async fn outlast_two_holds(cut: Cluster) {
    let world = &World::start(Provider::Gardener).await;
    let [expiring, extended] = &world.zoned_pool("web").await;
    let [control, target] = [world.control_plane(), world.target_plane()].map(|plane| Proxy::start(plane));
    let mut controller = world.controller(CONTROLLER).through(&control).target_through(&target).start().await;
    world.request_and_fail(expiring).await;
    world.request_and_fail(extended).await;

    // No hold ends without a fresh read, so on a slow machine this keeps the deadline from beating the outage.
    let brake = target.inject(Fault::Status(503), Exchange::is_read);
    let deadline = in_seconds(2);
    for machine in [expiring, extended] {
        world.annotate_node(machine, &[(UNTIL, &deadline.to_string())]).await;
        let is_stored =
            async || world.machine(machine).await.expires_at() == Some(deadline) || Timestamp::now() > deadline;
        world.eventually("the deadline is stored", is_stored).await;
    }
    let (proxy, witnesses) = match cut {
        Cluster::Control => (&control, Witness::WITHOUT_POLICIES),
        Cluster::Target => (&target, Witness::WITHOUT_NODES),
    };
    proxy.cut_off();
    let later = in_seconds(3600);
    world.annotate_node(extended, &[(UNTIL, &later.to_string())]).await;
    target.lift(brake);

    until_time(deadline).await;
    let both_stay = async || world.is_kept(expiring).await && world.is_kept(extended).await;
    world.stays_with(witnesses, "both machines stay", both_stay).await;
    let overdue = [("machine", expiring.name.as_str())];
    assert_eq!(controller.metrics().await.series("hold_expiry_timestamp_seconds", &overdue).len(), 1);

    proxy.heal();
    world.until_gone(expiring).await;
    world.until_record(extended, "extended", |record| record.time("/deadline") == Some(later)).await;
    assert!(world.is_kept(extended).await && controller.is_running());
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
    let Site { controller, world } = &mut Site::start(Options::new(Provider::Gardener).dedicated()).await;
    let [failed, asked] = &world.pool("web").await;
    world.request_and_fail(failed).await;
    let before = world.machine(failed).await.record();

    world.control_plane().restart_api_server().await.unwrap();

    world.hold(asked).await;
    assert!(!world.manager_may_delete(failed).await);
    assert_eq!(world.machine(failed).await.record(), before);
    world.release(failed).await;
    world.until_gone(failed).await;
    assert!(controller.is_running());
}

#[tokio::test]
async fn after_a_restore_from_a_backup_the_holds_are_those_of_the_backup_and_requests_are_heard() {
    let (Site { controller, world }, proxy) = &Site::behind_proxy(Options::new(Provider::Gardener).dedicated()).await;
    let [kept, forgotten, asked] = &world.pool("web").await;
    world.pause_manager().await;
    world.hold(kept).await;
    let before = world.machine(kept).await.record();
    // The watch on Nodes gets ahead of the backup. Of Machines, only the replies to the controller's writes do.
    let no_watch = proxy.inject(Fault::Status(500), |call| call.is_watch() && call.concerns("machines"));
    world.control_plane().back_up().await.unwrap();
    // The restored cluster must not catch up with the versions that the controller has seen by itself.
    for count in 0..300 {
        world.annotate_machine(asked, &[("sandbox.test/count", &count.to_string())]).await;
    }
    world.hold(forgotten).await;

    world.control_plane().restore().await.unwrap();
    proxy.lift(no_watch);

    // The harness's own watches do not notice a restore, so this reads the Node.
    world.request(asked, "now").await;
    world.eventually("the request is answered", async || world.node(asked).await.is_held()).await;
    let holds_are_known = async || {
        let metrics = controller.metrics().await;
        let series = |machine: &Machine| metrics.series("hold_info", &[("machine", &machine.name)]).len();
        [kept, forgotten, asked].map(series) == [1, 0, 1]
    };
    world.eventually("the controller knows the holds that are stored", holds_are_known).await;
    assert_eq!(world.machine(kept).await.record(), before);
    assert!(world.machine(forgotten).await.record().is_null() && world.is_kept(forgotten).await);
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
    let world = &World::start(Provider::Gardener).await;
    let [held, asked] = &world.zoned_pool("web").await;
    let proxy = Proxy::start(world.control_plane());
    let controller = world.controller(CONTROLLER).through(&proxy).leader_election().start().await;
    let token = controller.rotate_tokens().await.remove(0);
    world.hold(held).await;
    world.until_event(held, "HoldStarted").await;
    let is_quiet = async || {
        let last_call = proxy.log().into_iter().rfind(|exchange| !exchange.concerns("leases"));
        last_call.is_some_and(|exchange| exchange.received.elapsed() > Duration::from_secs(3))
    };
    world.eventually("the controller is idle", is_quiet).await;
    let earlier = proxy.log().len();

    let has_new_token = async || {
        heartbeat(world, held).await;
        heartbeat(world, asked).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
        proxy.log().last().is_some_and(|exchange| exchange.token == token)
    };
    world.within(Duration::from_mins(1) + TIMEOUT, "the new token is in use", has_new_token).await;

    let mut calls = proxy.log().split_off(earlier);
    calls.retain(|exchange| !(exchange.is_watch() || exchange.concerns("leases") || is_self_test(exchange)));
    assert!(calls.is_empty(), "{calls:#?}");
    proxy.inject(Fault::Status(401), move |exchange| exchange.token != token);
    proxy.drop_connections();
    world.hold(asked).await;
}
