//! The controller's clock and the API server's disagree.

use std::time::Duration;

use jiff::SignedDuration;
use sandbox::{Provider, Workload, World, until_time};
use serde_json::json;

use crate::support::{Site, UNTIL, in_seconds};

const SKEW: &str = "clock_skew_seconds";

#[tokio::test]
async fn a_clock_that_is_two_hours_off_ends_no_hold_and_is_reported() {
    let (site, proxy) =
        Site::behind_proxy_on(World::start(Provider::Gardener).await, &["--self-test-interval=1s"]).await;
    let [machine] = site.pool("web").await;
    site.hold_detached(&machine).await;
    let logged = site.controller.logs().len();

    proxy.shift_clock(SignedDuration::from_hours(-2));
    let deadline = in_seconds(2);
    site.annotate_node(&machine, &[(UNTIL, &deadline.to_string())]).await;

    until_time(deadline).await;
    site.stays("the machine stays", async || site.is_kept(&machine).await).await;
    site.until_gauge(SKEW, &[], |skew| (skew - 7200.0).abs() < 60.0).await;
    let is_about_skew = |line: &str| line.contains("clock") && !line.contains("in force");
    let is_logged = async || site.controller.logs()[logged..].lines().any(is_about_skew);
    site.eventually("the log says so", is_logged).await;
    let is_diagnosed = async || {
        let (Ok(said) | Err(said)) = site.plugin_through(&proxy, "doctor").await;
        said.lines().any(|line| is_about_skew(line) && !line.starts_with("ok"))
    };
    site.eventually("doctor says so", is_diagnosed).await;

    site.annotate_node(&machine, &[(UNTIL, &in_seconds(3600).to_string())]).await;
    proxy.shift_clock(SignedDuration::from_hours(2));
    site.until_gauge(SKEW, &[], |skew| (skew + 7200.0).abs() < 60.0).await;
    site.stays("the server's clock alone ends nothing", async || site.is_kept(&machine).await).await;
}

#[tokio::test]
async fn a_hold_expires_once_the_slower_clock_has_reached_its_deadline() {
    let (site, proxy) = Site::behind_proxy(Provider::Gardener).await;
    let [machine] = site.pool("web").await;
    site.hold_detached(&machine).await;
    let lag = SignedDuration::from_secs(6);

    proxy.shift_clock(-lag);
    let deadline = in_seconds(1);
    site.annotate_node(&machine, &[(UNTIL, &deadline.to_string())]).await;

    site.until_gone(&machine).await;
    assert!(in_seconds(0) >= deadline + lag, "it went before the API server's clock showed {deadline}");
    site.until_ended(&machine, "Expired").await;
}

#[tokio::test]
async fn a_clock_that_is_ten_seconds_off_does_not_restart_a_forced_drain() {
    let check = async |seconds| {
        let (site, proxy) = Site::behind_proxy(Provider::Gardener).await;
        let [machine] = site.pool("web").await;
        site.set_policy("all", json!({"drain": "force"})).await;
        site.create_pod(&machine, "db", Workload::StatefulSet).await;
        site.arm(&machine).await;
        proxy.shift_clock(SignedDuration::from_secs(seconds));

        site.unreachable_since(&machine, Duration::from_secs(5 * 60 - 12)).await;

        site.eventually("the pod is gone", async || site.pod("db").await.is_null()).await;
        site.until_event(&machine, "Drained").await;
        let calls = proxy.log().iter().filter(|call| call.concerns("pods")).count();
        assert!(calls < 20, "{calls} calls for one pod");
    };
    tokio::join!(check(-10), check(10));
}
