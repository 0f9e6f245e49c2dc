//! Single calls that are throttled, fail, hang or lose their reply.

use std::time::Duration;

use http::Method;
use sandbox::{Act, Exchange, Fault, Provider};
use serde_json::json;

use crate::support::{FOR, Site};

const RETRY_AFTER: u32 = 2;

fn is_read_of_node(exchange: &Exchange) -> bool {
    exchange.method == Method::GET && exchange.path().starts_with("/api/v1/nodes/")
}

#[tokio::test]
async fn a_throttled_write_event_or_watch_is_not_repeated_before_retry_after() {
    let (site, proxy) = &Site::behind_proxy(Provider::Gardener).await;
    let [machine] = site.zoned_pool("web").await;
    let calls: [fn(&Exchange) -> bool; 3] = [
        Exchange::is_write_to_pool,
        |exchange| exchange.is_write() && exchange.concerns("events"),
        |exchange| exchange.is_watch() && exchange.concerns("machinesets"),
    ];
    for call in calls {
        proxy.inject_times(1, Fault::Throttle(RETRY_AFTER), call);
    }
    proxy.drop_connections();

    site.request(&machine, "now").await;
    site.eventually("the write is throttled", async || !proxy.writes().is_empty()).await;
    // News about the machine is no reason to ask sooner.
    site.annotate_node(&machine, &[(FOR, "1h")]).await;
    site.until_held(&machine).await;

    for call in calls {
        let pause = async || {
            let mut tries = proxy.log().into_iter().filter(call).skip_while(|exchange| exchange.fault.is_none());
            let throttled = tries.next()?;
            Some(tries.next()?.received - throttled.received)
        };
        assert!(site.eventually("the call is repeated", pause).await >= Duration::from_secs(RETRY_AFTER.into()));
    }
}

#[tokio::test]
async fn a_write_that_hangs_delays_no_other_machine_and_cannot_land_after_its_repeat() {
    let (site, proxy) = &Site::behind_proxy(Provider::Gardener).await;
    let [stalled, other] = site.zoned_pool("web").await;
    proxy.inject_times(1, Fault::Hang, Exchange::is_write_to_pool);
    site.request(&stalled, "now").await;
    let hung = site.eventually("a write hangs", async || proxy.faulted().pop()).await;

    site.hold(&other).await;
    site.until_held(&stalled).await;

    let late = site.control().patch(site.machine_kind(), &stalled.name, hung.body).await;
    assert_eq!(late.unwrap_err().code, 409);
}

#[tokio::test]
async fn a_failed_machine_stays_for_as_long_as_its_node_cannot_be_read() {
    let (site, proxy) = &Site::behind_proxy(Provider::Gardener).await;
    let [machine] = site.zoned_pool("web").await;
    proxy.inject(Fault::Status(500), is_read_of_node);

    site.fail(&machine).await;
    site.until_observed(&machine, Act::DeleteRefused).await;
    site.eventually("the read has failed three times", async || proxy.faulted().len() >= 3).await;
    assert!(site.is_kept(&machine).await && !site.manager_may_delete(&machine).await);
    assert!(proxy.writes().is_empty());

    proxy.heal();
    site.until_gone(&machine).await;
}

#[tokio::test]
async fn lost_replies_neither_overfill_a_count_nor_repeat_an_event() {
    let (mut site, proxy) = Site::behind_proxy(Provider::Gardener).await;
    let machines: [_; 3] = site.zoned_pool("web").await;
    site.set_policy("all", json!({"autoPreserveMax": 1})).await;
    proxy.inject(Fault::LoseReply, Exchange::is_write_to_pool);
    proxy.inject_times(2, Fault::LoseReply, |exchange| exchange.is_write() && exchange.body["reason"] == "HoldStarted");

    // It finds all three failures at once.
    site.controller.pause();
    for machine in &machines {
        site.fail(machine).await;
        site.until_observed(machine, Act::DeleteRefused).await;
    }
    site.controller.resume();

    let survivor = async || {
        let left: Vec<_> = machines.iter().filter(|machine| site.vm_exists(machine)).collect();
        (left.len() == 1).then(|| left[0])
    };
    let held = site.eventually("two machines have gone", survivor).await;
    site.until_detached_and_drained(held).await;
    site.until_event(held, "Drained").await;
    assert_eq!(site.told(held, "HoldStarted").await, 1);
    let metrics = site.controller.metrics().await;
    assert_eq!((metrics.count("holds_started_total", &[]), metrics.count("holds_refused_total", &[])), (1, 2));
}

#[tokio::test]
async fn a_hold_runs_its_course_when_no_event_or_case_file_can_be_written() {
    let (site, proxy) = &Site::behind_proxy(Provider::Gardener).await;
    let machines = site.zoned_pool::<2>("web").await;
    for (machine, fault) in machines.iter().zip([Fault::Status(403), Fault::Hang]) {
        let injection = proxy.inject(fault, |exchange| {
            exchange.concerns("configmaps") || (exchange.is_write() && exchange.concerns("events"))
        });
        site.request_and_fail(machine).await;
        site.until_replaced(machine).await;
        for resource in ["configmaps", "events"] {
            let has_struck = |exchange: &Exchange| exchange.fault == Some(fault) && exchange.concerns(resource);
            site.eventually(&format!("{resource} meet the fault"), async || proxy.log().iter().any(has_struck)).await;
        }
        assert!(site.is_kept(machine).await);

        site.release(machine).await;
        site.until_gone(machine).await;
        proxy.lift(injection);
    }
}
