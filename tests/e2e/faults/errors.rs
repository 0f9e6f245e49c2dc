//! Single calls that are throttled, fail, hang or lose their reply.

use std::time::Duration;

use http::Method;
use sandbox::{Act, Exchange, Fault, Object};
use serde_json::json;

use super::rig::*;
use crate::CONTROLLER;

const RETRY_AFTER: u32 = 2;

fn is_read_of_node(exchange: &Exchange) -> bool {
    exchange.method == Method::GET && exchange.path().starts_with("/api/v1/nodes/")
}

#[tokio::test]
async fn a_throttled_write_event_or_watch_is_not_repeated_before_retry_after() {
    let (world, [machine]) = gardener().await;
    let Rig { proxy, world, .. } = &Rig::start(world).await;
    let calls: [fn(&Exchange) -> bool; 3] = [
        Exchange::is_write_to_pool,
        |exchange| exchange.is_write() && exchange.concerns("events"),
        |exchange| exchange.is_watch() && exchange.concerns("machinesets"),
    ];
    for call in calls {
        proxy.inject_times(1, Fault::Throttle(RETRY_AFTER), call);
    }
    proxy.drop_connections();

    world.annotate_node(&machine, &[NOW]).await;
    world.eventually("the write is throttled", async || !proxy.writes().is_empty()).await;
    // News about the machine is no reason to ask sooner.
    world.annotate_node(&machine, &[(FOR, "1h")]).await;
    until_held(world, &machine).await;

    for call in calls {
        let pause = async || {
            let mut tries = proxy.log().into_iter().filter(call).skip_while(|exchange| exchange.fault.is_none());
            let throttled = tries.next()?;
            Some(tries.next()?.received - throttled.received)
        };
        assert!(world.eventually("the call is repeated", pause).await >= Duration::from_secs(RETRY_AFTER.into()));
    }
}

#[tokio::test]
async fn a_write_that_hangs_delays_no_other_machine_and_cannot_land_after_its_repeat() {
    let (world, [stalled, other]) = gardener().await;
    let Rig { proxy, world, .. } = &Rig::start(world).await;
    proxy.inject_times(1, Fault::Hang, Exchange::is_write_to_pool);
    world.annotate_node(&stalled, &[NOW]).await;
    let hung = world.eventually("a write hangs", async || faulted(proxy).pop()).await;

    hold(world, &other).await;
    until_held(world, &stalled).await;

    let late = world.control().patch(world.machine_kind(), &stalled.name, hung.body).await;
    assert_eq!(late.unwrap_err().code, 409);
}

#[tokio::test]
async fn a_failed_machine_stays_for_as_long_as_its_node_cannot_be_read() {
    let (world, [machine]) = gardener().await;
    let Rig { proxy, world, .. } = &Rig::start(world).await;
    proxy.inject(Fault::Status(500), is_read_of_node);

    world.fail(&machine).await;
    world.until_observed(&machine, Act::DeleteRefused).await;
    world.eventually("the read has failed three times", async || faulted(proxy).len() >= 3).await;
    assert!(is_kept(world, &machine).await && !world.manager_may_delete(&machine).await);
    assert!(proxy.writes().is_empty());

    proxy.heal();
    world.until_gone(&machine).await;
}

#[tokio::test]
async fn a_detached_machine_is_not_deleted_while_its_node_cannot_be_read() {
    let (world, [machine]) = gardener().await;
    let Rig { proxy, world, .. } = &Rig::start(world).await;
    hold_failed(world, &machine).await;
    proxy.inject(Fault::Status(500), is_read_of_node);

    world.unannotate_node(&machine, &[PRESERVE]).await;
    world.eventually("the read has failed three times", async || faulted(proxy).len() >= 3).await;
    assert!(is_kept(world, &machine).await && world.machine(&machine).await.is_held());

    proxy.heal();
    world.until_gone(&machine).await;
}

#[tokio::test]
async fn lost_replies_neither_overfill_a_count_nor_repeat_an_event() {
    let (world, machines) = gardener::<3>().await;
    world.install(CONTROLLER).await;
    world.policy("all", json!({"autoPreserveMax": 1})).await;
    let Rig { controller, proxy, world } = &mut Rig::start(world).await;
    proxy.inject(Fault::LoseReply, Exchange::is_write_to_pool);
    proxy.inject_times(2, Fault::LoseReply, |exchange| exchange.is_write() && exchange.body["reason"] == "HoldStarted");

    // It finds all three failures at once.
    controller.pause();
    for machine in &machines {
        world.fail(machine).await;
        world.until_observed(machine, Act::DeleteRefused).await;
    }
    controller.resume();

    let survivor = async || {
        let left: Vec<_> = machines.iter().filter(|machine| world.vm_exists(machine)).collect();
        (left.len() == 1).then(|| left[0])
    };
    let held = world.eventually("two machines have gone", survivor).await;
    until_detached_and_drained(world, held).await;
    world.until_event(held, "Drained").await;
    assert_eq!(count_events(world, held, "HoldStarted").await, 1);
    let metrics = controller.metrics().await;
    assert_eq!((metrics.count("holds_started_total", &[]), metrics.count("holds_refused_total", &[])), (1, 2));
}

#[tokio::test]
async fn a_hold_runs_its_course_when_no_event_or_case_file_can_be_written() {
    let (world, machines) = gardener::<2>().await;
    let Rig { proxy, world, .. } = &Rig::start(world).await;
    for (machine, fault) in machines.iter().zip([Fault::Status(403), Fault::Hang]) {
        let injection = proxy.inject(fault, |exchange| {
            exchange.concerns("configmaps") || (exchange.is_write() && exchange.concerns("events"))
        });
        hold_failed(world, machine).await;
        world.until_replaced(machine).await;
        for resource in ["configmaps", "events"] {
            let has_struck = |exchange: &Exchange| exchange.fault == Some(fault) && exchange.concerns(resource);
            world.eventually(&format!("{resource} meet the fault"), async || proxy.log().iter().any(has_struck)).await;
        }
        assert!(is_kept(world, machine).await);

        world.unannotate_node(machine, &[PRESERVE]).await;
        world.until_gone(machine).await;
        proxy.lift(injection);
    }
}
