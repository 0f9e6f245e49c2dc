//! One test for each promise, run against every provider.

use jiff::Timestamp;
use sandbox::{Act, Fault, Kind, Object, Options, Provider};
use serde_json::json;

use crate::support::{RECORD, Recorded, Site, TAINT, TO_BE_DELETED, UNTIL, in_seconds};

macro_rules! on_every_provider {
    ($($test:ident,)*) => {$(
        mod $test {
            use sandbox::{Options, Provider, Repair};

            on_every_provider!($test:
                gardener = Options::new(Provider::Gardener),
                cluster_api = Options::new(Provider::ClusterApi),
                karpenter = Options::karpenter(Repair::Legacy),
                karpenter_with_status_checks = Options::karpenter(Repair::StatusCheck),
                karpenter_1_15 = Options::karpenter(Repair::Disruption),
                karpenter_1_15_with_reboots = Options::karpenter(Repair::Reboot),
                nodes = Options::new(Provider::Nodes)
            );
        }
    )*};
    ($test:ident: $($name:ident = $options:expr),*) => {$(
        #[tokio::test]
        async fn $name() {
            super::$test($options).await;
        }
    )*};
}

on_every_provider! {
    a_request_made_before_the_failure_never_loses_the_race,
    the_pool_keeps_working_around_its_holds,
    a_hold_ends_at_its_deadline_and_leaves_no_trace,
    a_machine_that_nobody_asked_about_gets_at_most_a_verdict,
    doubt_keeps_the_machine,
    status_says_held_refused_too_late_or_lost,
    a_node_condition_that_a_policy_names_starts_a_hold,
}

async fn a_request_made_before_the_failure_never_loses_the_race(options: Options) {
    let provider = options.provider;
    let mut site = Site::start(options).await;
    let [hasty, held, armed, unseen] = site.singles(["hasty", "held", "armed", "unseen"]).await;
    site.request(&hasty, "when-failed").await;
    site.fail_held(&hasty).await;
    site.hold(&held).await;
    site.arm(&armed).await;

    site.controller.kill();
    // The autoscaler deletes a plain node through the cloud, so there the guard has only its taint to refuse.
    let (request, attempts) = match provider {
        Provider::Nodes => ("now", [Act::ScaleDownSkipped, Act::TaintRefused, Act::TaintRefused]),
        _ => ("when-failed", [Act::DeleteRefused; 3]),
    };
    site.request(&unseen, request).await;
    for machine in [&held, &armed, &unseen] {
        site.fail(machine).await;
    }
    for (machine, attempt) in [&held, &armed, &unseen].into_iter().zip(attempts) {
        // From 1.15 Karpenter does not even try, on a node with a veto.
        if site.node(machine).await.annotation("karpenter.sh/do-not-repair").is_none() {
            site.until_observed(machine, attempt).await;
        }
    }
    site.controller.restart().await;

    let all = [&hasty, &held, &armed, &unseen];
    for machine in all {
        site.until_node(machine, "is held as failed", |node| node.is_held() && node.has_taint(TAINT)).await;
    }
    site.stay_held(&all).await;
}

async fn the_pool_keeps_working_around_its_holds(options: Options) {
    let site = Site::start(options).await;
    let [failed, healthy, _] = site.pool("web").await;
    site.hold(&healthy).await;
    site.hold_failed(&failed).await;
    assert_eq!(site.until_replaced(&failed).await.len(), 3);

    site.scale("web", 1).await;
    assert_eq!(site.until_settled("web").await.len(), 1);
    site.rollout("web").await;
    assert_eq!(site.until_replaced(&healthy).await.len(), 1);
    site.stay_held(&[&failed, &healthy]).await;
    assert!(!site.node(&healthy).await.has_taint(TAINT));

    site.delete_cluster().await;
    site.eventually("nothing is left", async || site.vms().is_empty() && site.machine_objects().await.is_empty()).await;
}

async fn a_hold_ends_at_its_deadline_and_leaves_no_trace(options: Options) {
    let site = Site::start(options).await;
    let [healthy, failed, longer] = site.singles(["healthy", "failed", "longer"]).await;
    let before = site.surfaces(&healthy).await;
    site.hold(&healthy).await;
    site.hold(&longer).await;
    site.hold_failed(&failed).await;

    let deadline = in_seconds(3);
    for machine in [&healthy, &failed] {
        site.annotate_node(machine, &[(UNTIL, &deadline.to_string())]).await;
    }
    let one_ended = async || !site.machine(&healthy).await.is_held() || !site.machine(&failed).await.is_held();
    site.eventually("a hold ends", one_ended).await;
    assert!(Timestamp::now() >= deadline, "it ended early");

    site.assert_restored(&healthy, &before).await;
    site.until_gone(&failed).await;
    site.until_ended(&healthy, "Expired").await;
    site.until_ended(&failed, "Expired").await;
    site.stay_held(&[&longer]).await;
}

async fn a_machine_that_nobody_asked_about_gets_at_most_a_verdict(options: Options) {
    let provider = options.provider;
    let mut site = Site::start(options).await;
    let [failing, _, _] = site.pool("web").await;
    site.controller.restart().await;
    site.rollout("web").await;
    site.until_gone(&failing).await;
    let failing = site.until_settled("web").await.remove(0);

    site.fail(&failing).await;
    site.until_gone(&failing).await;
    site.until_replaced(&failing).await;

    site.until_looked().await;
    let writes = site.controller_writes();
    let verdict = |write: &sandbox::Request| write.resource == site.machine_kind().plural && write.name == failing.name;
    assert!(writes.iter().all(verdict), "{writes:#?}");
    assert_eq!(site.writes_to(&failing).len(), usize::from(provider != Provider::Nodes), "{writes:#?}");
    assert!(site.events(&failing).await.is_empty());
}

async fn doubt_keeps_the_machine(options: Options) {
    let (mut site, proxy) = Site::behind_proxy(options).await;
    let [automatic, damaged, unread] = site.singles(["automatic", "damaged", "unread"]).await;
    site.set_policy("all", json!({"autoPreserveMax": 1})).await;
    site.fail_held(&automatic).await;
    site.hold_failed(&damaged).await;
    site.hold_failed(&unread).await;

    site.control().delete(Kind::PRESERVATION_POLICY, "all").await.unwrap();
    site.annotate_machine(&damaged, &[(RECORD, r#"{"version": 1, "state": "#)]).await;
    site.until_told(&damaged, "LeftAlone", "damaged").await;
    site.release(&damaged).await;
    let path = format!("/api/v1/nodes/{}", unread.node);
    proxy.inject(Fault::Status(500), move |call| call.method == "GET" && call.path() == path);
    site.release(&unread).await;
    site.eventually("a read has failed", async || !proxy.faulted().is_empty()).await;
    site.stay_held(&[&automatic, &damaged, &unread]).await;
    site.controller.restart().await;
    site.stay_held(&[&automatic, &damaged, &unread]).await;

    proxy.heal();
    site.until_gone(&unread).await;
    site.stay_held(&[&automatic, &damaged]).await;
}

async fn status_says_held_refused_too_late_or_lost(options: Options) {
    let provider = options.provider;
    let site = Site::start(options).await;
    let [held, refused, late] = site.pool("web").await;
    site.pause_manager().await;
    site.set_policy("all", json!({"budget": {"machines": 1}})).await;

    let node = site.hold(&held).await;
    let deadline = node.expires_at().unwrap();
    assert_eq!(site.machine(&held).await.expires_at(), Some(deadline));
    assert_eq!(node.annotation(provider.scale_down_annotation()), Some("true"));
    assert!(node.condition("Preserved").unwrap().text("/message").contains(&deadline.to_string()));
    let started = site.until_told(&held, "HoldStarted", &deadline.to_string()).await;
    let (_, limits) = started.text("/message").split_once("A hold cannot stop").expect("what it cannot stop");
    assert!(limits.contains("spot instance"), "{limits}");

    let removal = if provider == Provider::Karpenter { "karpenter.sh/disrupted" } else { TO_BE_DELETED };
    site.patch_node(&late, json!({"spec": {"taints": [{"key": removal, "effect": "NoSchedule"}]}})).await;
    for (machine, event, reason) in [(&refused, "HoldRefused", "OverBudget"), (&late, "TooLate", "TooLate")] {
        site.request(machine, "now").await;
        let node = site.until_node(machine, "is refused", |node| node.condition_status("Preserved") == "False").await;
        assert_eq!(node.condition("Preserved").unwrap()["reason"], reason);
        assert!(!node.is_held() && node.annotation(provider.scale_down_annotation()).is_none());
        assert_eq!(site.until_told(machine, event, reason).await["type"], "Warning");
    }

    site.vanish(site.machine_kind(), &held.name).await;
    site.until_told(&held, "HoldLost", "vanished").await;
    site.until_held(&refused).await;
    let metrics = site.controller.metrics().await;
    assert_eq!(metrics.count("holds_started_total", &[("trigger", "now")]), 2);
    assert_eq!(metrics.count("holds_refused_total", &[]), 2);
    assert_eq!(metrics.count("holds_ended_total", &[("reason", "Lost")]), 1);
    assert_eq!(metrics.series("hold_expiry_timestamp_seconds", &[]).len(), 1);
    assert_eq!(site.told(&late, "HoldStarted").await, 0);
}

async fn a_node_condition_that_a_policy_names_starts_a_hold(options: Options) {
    let provider = options.provider;
    let site = Site::start(options).await;
    let [sick, other, brief] = site.singles(["sick", "other", "brief"]).await;
    let conditions = json!([{"type": "KernelDeadlock"}, {"type": "ReadonlyFilesystem", "for": "1h"}]);
    site.set_policy("all", json!({"failureConditions": conditions})).await;

    site.set_condition(&other, "KernelDeadlock", "False").await;
    site.set_condition(&other, "FrequentKubeletRestart", "True").await;
    site.set_condition(&brief, "ReadonlyFilesystem", "True").await;
    site.set_condition(&sick, "KernelDeadlock", "True").await;
    let node = site.until_held(&sick).await;
    assert!(node.is_ready() && node.has_taint(TAINT));
    assert_eq!(node.record()["trigger"], "automatic");
    site.until_replaced(&sick).await;

    // Whoever removes a plain node that is Ready must not choose its replacement instead.
    if provider == Provider::Nodes {
        site.pause_manager().await;
    }
    site.expire(&sick).await;
    site.until_ended(&sick, "Expired").await;
    if provider == Provider::Nodes {
        site.until_node(&sick, "is no longer held", |node| !node.is_held() && !node.has_taint(TAINT)).await;
    } else {
        site.until_gone(&sick).await;
    }
    site.stays("there was one hold", async || site.told(&sick, "HoldStarted").await == 1).await;
    assert!(site.writes_to(&other).is_empty());
    assert_eq!(site.told(&brief, "HoldStarted").await, 0);
}
