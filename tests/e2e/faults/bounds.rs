//! A burst of work reaches the API server only so many calls at a time.

use std::collections::BTreeSet;

use futures::future::join_all;
use sandbox::{Exchange, Fault, Proxy, World};
use serde_json::json;

use super::rig::*;
use crate::CONTROLLER;

/// Waits until calls about so many objects hang, and sees that no more follow. A call that times out is made again, so
/// the calls themselves cannot be counted.
async fn until_just_so_many_hang(world: &World, proxy: &Proxy, limit: usize) {
    let hanging = || faulted(proxy).into_iter().map(|exchange| exchange.uri).collect::<BTreeSet<_>>().len();
    world.eventually(&format!("{limit} calls hang"), async || hanging() >= limit).await;
    world.consistently(A_WHILE, "no further call is made", async || hanging() == limit).await;
}

#[tokio::test]
async fn a_burst_of_requests_makes_no_more_writes_at_once_than_there_are_workers() {
    let (world, machines) = &gardener::<4>().await;
    let proxy = Proxy::start(world.control_plane());
    let _controller = world.controller(CONTROLLER).through(&proxy).args(&["--workers", "2"]).start().await;
    proxy.inject(Fault::Hang, Exchange::is_write_to_pool);

    join_all(machines.iter().map(|machine| world.annotate_node(machine, &[NOW]))).await;
    until_just_so_many_hang(world, &proxy, 2).await;

    proxy.heal();
    join_all(machines.iter().map(|machine| until_held(world, machine))).await;
}

#[tokio::test]
async fn a_mass_failure_lists_the_pods_of_eight_nodes_at_a_time_and_is_held_meanwhile() {
    let (world, machines) = gardener::<10>().await;
    world.install(CONTROLLER).await;
    world.policy("all", json!({"maxReplacements": 10})).await;
    let Rig { proxy, world, .. } = &Rig::start(world).await;
    proxy.inject(Fault::Hang, |exchange| exchange.concerns("pods"));

    for machine in &machines {
        world.annotate_node(machine, &[WHEN_FAILED]).await;
        world.fail(machine).await;
    }
    for machine in &machines {
        until_record(world, machine, "detached", |record| record["placement"]["is"] == "detached").await;
    }
    until_just_so_many_hang(world, proxy, 8).await;

    proxy.heal();
    join_all(machines.iter().map(|machine| until_detached_and_drained(world, machine))).await;
    let is_for_one_node = |exchange: &Exchange| exchange.uri.contains("spec.nodeName");
    assert!(proxy.log().iter().filter(|exchange| exchange.concerns("pods")).all(is_for_one_node));
}
