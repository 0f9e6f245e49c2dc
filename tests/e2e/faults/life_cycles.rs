//! Each life cycle comes out the same after a kill, a conflict, an error or a lost reply at each of its writes.

use jiff::Timestamp;
use sandbox::{Act, Launch, Object, Options, Provider, World};
use serde_json::{Value, json};

use super::disturbance::{Run, compare};
use crate::CONTROLLER;
use crate::support::{FOR, PRESERVE, Recorded};

async fn with_policy(options: Options, spec: Value) -> World {
    let world = options.start().await;
    world.install(CONTROLLER).await;
    world.policy("all", spec).await;
    world
}

#[tokio::test]
async fn a_healthy_hold_expires_at_its_one_deadline_under_every_disturbance() {
    let life_cycle = async |run: &Run| {
        let Run { world, machine, .. } = run;
        let earliest_end = Timestamp::now().as_second() + 2;
        world.annotate_node(machine, &[(PRESERVE, "now"), (FOR, "2s")]).await;
        let is_over = async || {
            world.node(machine).await.annotation(PRESERVE).is_none() && world.machine(machine).await.record().is_null()
        };
        world.eventually("the hold is over and forgotten", is_over).await;
        assert!(Timestamp::now().as_second() >= earliest_end);
        run.checkpoint().await;
    };
    compare(World::start(Provider::Gardener).await, 1, life_cycle).await;
}

async fn fail_on_request(run: &Run<'_>) {
    let Run { world, machine, .. } = run;
    world.arm(machine).await;
    run.checkpoint().await;
    world.fail(machine).await;
    world.until_detached_and_drained(machine).await;
}

async fn release(run: &Run<'_>) {
    let Run { world, machine, .. } = run;
    world.until_replaced(machine).await;
    run.checkpoint().await;
    run.allow_ending();
    world.annotate_node(machine, &[(PRESERVE, "false")]).await;
    world.until_gone(machine).await;
    assert_eq!(world.until_settled(&machine.pool).await.len(), 1);
}

async fn fail_and_release(run: &Run<'_>) {
    fail_on_request(run).await;
    release(run).await;
}

#[tokio::test]
async fn a_requested_failure_is_detached_and_released_under_every_disturbance() {
    compare(World::start(Provider::Gardener).await, 1, fail_and_release).await;
}

#[tokio::test]
async fn a_requested_failure_on_cluster_api_is_detached_and_released_under_every_disturbance() {
    compare(World::start(Provider::ClusterApi).await, 1, fail_and_release).await;
}

#[tokio::test]
async fn an_automatic_hold_starts_and_is_released_under_every_disturbance() {
    let life_cycle = async |run: &Run| {
        run.world.fail(&run.machine).await;
        run.world.until_detached_and_drained(&run.machine).await;
        release(run).await;
    };
    compare(with_policy(Options::new(Provider::Gardener), json!({"autoPreserveMax": 1})).await, 1, life_cycle).await;
}

#[tokio::test]
async fn a_recovered_machine_is_handed_back_under_every_disturbance() {
    let life_cycle = async |run: &Run| {
        let Run { world, machine, .. } = run;
        // Its set takes it back only while the replacement does not run.
        world.update_pool(&machine.pool, |pool| pool.launch = Launch::NoVm).await;
        fail_on_request(run).await;
        run.checkpoint().await;
        run.allow_ending();
        world.recover(machine).await;
        world.until_armed(machine).await;
        assert_eq!(world.until_settled(&machine.pool).await, std::slice::from_ref(machine));
        assert!(world.is_kept(machine).await);
        run.checkpoint().await;
    };
    let options = Options::new(Provider::Gardener).no_creation_timeout();
    compare(with_policy(options, json!({"recoveryGrace": "0s"})).await, 1, life_cycle).await;
}

#[tokio::test]
async fn a_failure_that_nobody_asked_about_is_let_go_under_every_disturbance() {
    let life_cycle = async |run: &Run| {
        let Run { world, machine, .. } = run;
        run.allow_ending();
        world.fail(machine).await;
        world.until_gone(machine).await;
        world.until_replaced(machine).await;
        assert_eq!(world.observed(machine, Act::Deleted), 1);
    };
    compare(World::start(Provider::Gardener).await, 0, life_cycle).await;
}
