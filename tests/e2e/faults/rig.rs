//! A controller behind a proxy, and the questions that every fault test asks.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use sandbox::{Controller, Exchange, Machine, Object, Pool, Provider, Proxy, World};
use serde_json::Value;

use crate::CONTROLLER;

pub const PRESERVE: &str = "machine-preserver.io/preserve";
pub const FOR: &str = "machine-preserver.io/for";
pub const UNTIL: &str = "machine-preserver.io/until";
pub const RECORD: &str = "machine-preserver.io/record";
pub const NOW: (&str, &str) = (PRESERVE, "now");
pub const WHEN_FAILED: (&str, &str) = (PRESERVE, "when-failed");

/// How long a test watches for something that must not happen.
pub const A_WHILE: Duration = Duration::from_secs(1);

pub struct Rig {
    pub controller: Controller,
    pub proxy: Proxy,
    pub world: World,
}

impl Rig {
    pub async fn start(world: World) -> Self {
        let proxy = Proxy::start(world.control_plane());
        let controller = world.controller(CONTROLLER).through(&proxy).start().await;
        Self { controller, proxy, world }
    }
}

/// A Gardener world with one machine in each of `N` zones, so that all of them can fail at once.
pub async fn gardener<const N: usize>() -> (World, [Machine; N]) {
    let world = World::start(Provider::Gardener).await;
    let machines = world.create_pool(Pool { zones: N, ..Pool::new("web", N) }).await;
    (world, machines.try_into().unwrap())
}

/// The record on an object, or `Null`.
pub fn record(object: &Value) -> Value {
    object.annotation(RECORD).map(|text| serde_json::from_str(text).unwrap()).unwrap_or_default()
}

/// Waits until the machine's record passes `test` and its Node has the same, and returns it.
pub async fn until_record(world: &World, machine: &Machine, goal: &str, test: impl Fn(&Value) -> bool) -> Value {
    let reached = async || {
        let stored = record(&world.machine(machine).await);
        (test(&stored) && stored == record(&world.node(machine).await)).then_some(stored)
    };
    world.eventually(&format!("{machine} is {goal}"), reached).await
}

pub async fn until_held(world: &World, machine: &Machine) -> Value {
    until_record(world, machine, "held", |record| record["state"] == "held").await
}

pub async fn until_armed(world: &World, machine: &Machine) {
    until_record(world, machine, "armed", |record| record["state"] == "armed").await;
}

pub async fn until_detached_and_drained(world: &World, machine: &Machine) {
    let is_done =
        |record: &Value| record["placement"]["is"] == "detached" && record["condition"]["drain"]["is"] == "done";
    until_record(world, machine, "detached and drained", is_done).await;
}

pub async fn hold(world: &World, machine: &Machine) -> Value {
    world.annotate_node(machine, &[NOW]).await;
    until_held(world, machine).await
}

/// Brings a machine to the state in which the end of its hold destroys it.
pub async fn hold_failed(world: &World, machine: &Machine) {
    world.annotate_node(machine, &[WHEN_FAILED]).await;
    world.fail(machine).await;
    until_detached_and_drained(world, machine).await;
}

/// Whether the VM is there and nobody has begun to delete it.
pub async fn is_kept(world: &World, machine: &Machine) -> bool {
    let object = world.machine(machine).await;
    !object.is_null() && !object.is_deleting() && world.vm_exists(machine)
}

pub async fn count_events(world: &World, machine: &Machine, reason: &str) -> usize {
    world.node_events(machine).await.iter().filter(|event| event["reason"] == reason).count()
}

/// The requests that the proxy has answered with a fault.
pub fn faulted(proxy: &Proxy) -> Vec<Exchange> {
    proxy.log().into_iter().filter(|exchange| exchange.fault.is_some()).collect()
}

/// Whether it asks for a whole collection, or a page of it.
pub fn is_list(exchange: &Exchange) -> bool {
    exchange.uri.contains("limit=")
}

/// A whole second, as deadlines are, so many from the present one.
pub fn in_seconds(seconds: i64) -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap() + SignedDuration::from_secs(seconds)
}

pub async fn until_time(time: Timestamp) {
    tokio::time::sleep(Timestamp::now().duration_until(time).try_into().unwrap_or_default()).await;
}
