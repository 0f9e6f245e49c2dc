//! The cluster with the Nodes does not answer.

use jiff::SignedDuration;
use sandbox::{Fault, Machine, Object, Provider, Proxy, Witness, World};
use serde_json::json;

use crate::CONTROLLER;
use crate::support::{GUARD_UNTIL, Site, TAINT, in_seconds};

#[tokio::test]
async fn a_hold_whose_node_cannot_be_read_at_its_deadline_stays_guarded_and_says_why() {
    let (mut site, proxy) = Site::behind_proxy(Provider::Gardener).await;
    let machines = site.singles(["detached", "in-set"]).await;
    let [detached, in_set] = &machines;
    site.set_policy("in-set", json!({"pools": ["in-set"], "maxReplacements": 0})).await;
    site.hold_detached(detached).await;
    site.hold_failed(in_set).await;
    site.pause_manager().await;
    site.backdate(&machines.each_ref(), SignedDuration::from_hours(73)).await;
    proxy.inject(Fault::Status(503), |call| call.is_read() && call.path().contains("/nodes/"));

    site.controller.restart().await;

    let was_read = async || proxy.log().iter().any(|call| call.fault.is_some() && call.concerns(&in_set.node));
    site.eventually("the Node has been asked for", was_read).await;
    site.eventually("the guard is up", async || !site.manager_may_delete(in_set).await).await;
    assert!(site.machine(in_set).await.annotation(GUARD_UNTIL).is_some());
    site.resume_manager();
    for machine in &machines {
        let warning = site.until_warned(machine, "EndingWaits").await;
        let is_on_machine = async || site.events_of(&machine.name).await.iter().any(|it| it["reason"] == "EndingWaits");
        site.eventually("the Machine has the Event too", is_on_machine).await;
        let is_described = async || {
            let said = site.plugin(&format!("describe {}", machine.node)).await.unwrap();
            said.contains(warning.text("/message"))
        };
        site.eventually("describe shows it", is_described).await;
        let is_past = |time: f64| time > 0.0 && time < in_seconds(-60).as_duration().as_secs_f64();
        site.until_gauge("hold_expiry_timestamp_seconds", &[("machine", &machine.name)], is_past).await;
    }
    site.stay_held(&machines.each_ref()).await;

    proxy.heal();
    site.until_gone(detached).await;
    site.until_gone(in_set).await;
}

/// A site whose target cluster is cut off, with an armed machine and one that has a free slot.
async fn cut_off() -> (Site, Proxy, [Machine; 2]) {
    let world = World::start(Provider::Gardener).await;
    let proxy = Proxy::start(world.target_plane());
    let site = Site { controller: world.controller(CONTROLLER).target_through(&proxy).start().await, world };
    let machines = site.singles(["armed", "unasked"]).await;
    site.set_policy("unasked", json!({"pools": ["unasked"], "autoPreserveMax": 1})).await;
    site.arm(&machines[0]).await;
    proxy.cut_off();
    (site, proxy, machines)
}

async fn assert_held_and_later_marked(site: &Site, proxy: &Proxy, machines: &[Machine; 2]) {
    for machine in machines {
        site.fail(machine).await;
        site.until_replaced(machine).await;
    }
    site.stay_held_with(Witness::WITHOUT_NODES, &machines.each_ref()).await;

    proxy.heal();
    for machine in machines {
        site.until_node(machine, "is marked", |node| node.is_held() && node.has_taint(TAINT)).await;
    }
    site.stay_held(&machines.each_ref()).await;
}

#[tokio::test]
async fn failures_are_held_and_replaced_while_the_target_cluster_is_unreachable() {
    let (site, proxy, machines) = cut_off().await;
    assert_held_and_later_marked(&site, &proxy, &machines).await;
}

#[tokio::test]
async fn the_controller_starts_and_holds_without_the_target_cluster_but_cleanup_does_not_run() {
    let (mut site, proxy, machines) = cut_off().await;
    let kubeconfig = site.scratch_path("target");
    let config = json!({
        "clusters": [{"name": "target", "cluster": {"server": proxy.url()}}],
        "users": [{"name": "target", "user": {}}],
        "contexts": [{"name": "target", "context": {"cluster": "target", "user": "target"}}],
        "current-context": "target",
    });
    std::fs::write(&kubeconfig, config.to_string()).unwrap();
    let said = site.cleanup(&["--yes", "--timeout=5s", "--target-kubeconfig", kubeconfig.to_str().unwrap()]).await;
    assert!(said.as_ref().is_err_and(|said| said.contains("target cluster")), "{said:?}");

    site.controller.restart().await;

    assert_held_and_later_marked(&site, &proxy, &machines).await;
}
