//! A watch brings a change that has since been taken back.

use std::time::Duration;

use sandbox::{Kind, Machine, Object, Provider, Proxy, Witness, until_time};
use serde_json::{Value, json};

use crate::support::{FULL_LENGTH, PRESERVE, Recorded, Site};

/// Shows the controller the state that passes `test`, and waits until it has looked for itself or acted on it.
async fn mislead(site: &Site, proxy: &Proxy, machine: &Machine, resource: &'static str, test: fn(&Value) -> bool) {
    let earlier = proxy.log().len();
    proxy.advance_watch(resource, test).await;
    let has_reacted = async || {
        let has_read = proxy.log()[earlier..].iter().any(|call| call.is_read() && call.concerns(resource));
        has_read || !site.machine(machine).await.is_held()
    };
    site.eventually("the controller has reacted", has_reacted).await;
}

async fn detached_hold() -> (Site, Proxy, Machine) {
    let (site, proxy) = Site::behind_proxy(Provider::Gardener).await;
    let [machine] = site.pool("web").await;
    site.hold_detached(&machine).await;
    (site, proxy, machine)
}

#[tokio::test]
async fn a_deletion_of_the_shoot_that_only_the_watch_shows_ends_nothing() {
    let (site, proxy, machine) = detached_hold().await;
    proxy.stall_watches("clusters");
    for time in [json!(jiff::Timestamp::now()), Value::Null] {
        let patch = json!({"spec": {"shoot": {"metadata": {"deletionTimestamp": time}}}});
        site.control().patch(Kind::GARDENER_CLUSTER, site.namespace(), patch).await.unwrap();
    }

    mislead(&site, &proxy, &machine, "clusters", |cluster| cluster["spec"]["shoot"].is_deleting()).await;

    site.stay_held(&[&machine]).await;
}

#[tokio::test]
async fn a_release_that_was_taken_back_ends_nothing() {
    let (site, proxy, machine) = detached_hold().await;
    site.until_quiet(&machine).await;
    proxy.stall_watches("nodes");
    site.release(&machine).await;
    site.request(&machine, "when-failed").await;

    mislead(&site, &proxy, &machine, "nodes", |node| node.is_held() && node.annotation(PRESERVE).is_none()).await;

    site.stay_held_with(Witness::WITHOUT_NODES, &[&machine]).await;
}

#[tokio::test]
async fn a_lower_count_that_was_taken_back_ends_nothing_when_its_notice_has_run_out() {
    let (site, proxy) = Site::behind_proxy(Provider::Gardener).await;
    let [machine] = site.pool("web").await;
    let policy = |count: u32| json!({"autoPreserveMax": count, "expiryWarning": "0s"});
    site.set_policy("all", policy(1)).await;
    site.fail_held(&machine).await;
    proxy.stall_watches("preservationpolicies");
    for count in [0, 1] {
        site.policy("all", policy(count)).await;
    }

    proxy.advance_watch("preservationpolicies", |policy| policy["spec"]["autoPreserveMax"] == 0).await;

    let on_notice = site.until_machine(&machine, "has notice", Recorded::is_cut).await;
    until_time(on_notice.expires_at().unwrap() + Duration::from_secs(1)).await;
    let is_held = async || site.is_kept(&machine).await && site.machine(&machine).await.is_held();
    site.stays_with(Witness::WITHOUT_POLICIES, "the hold stands", is_held).await;
    proxy.heal();
    site.until_left(&machine, FULL_LENGTH).await;
    site.stay_held(&[&machine]).await;
}

#[tokio::test]
async fn a_scale_down_that_was_taken_back_displaces_and_detaches_nothing() {
    let (site, proxy) = Site::behind_proxy(Provider::Gardener).await;
    let machines = site.singles(["displaced", "detached"]).await;
    site.set_policy("displaced", json!({"pools": ["displaced"], "maxReplacements": 0})).await;
    for machine in &machines {
        site.hold(machine).await;
    }
    site.pause_manager().await;
    proxy.stall_watches("machinesets");

    for machine in &machines {
        let set = site.sets(&machine.pool).await.remove(0);
        for replicas in [0, 1] {
            site.control()
                .patch(Kind::GARDENER_SET, set.name(), json!({"spec": {"replicas": replicas}}))
                .await
                .unwrap();
        }
        mislead(&site, &proxy, machine, "machinesets", |set| set["spec"]["replicas"] == 0).await;

        site.stay_held(&[machine]).await;
        assert!(!site.machine(machine).await.is_detached());
    }
}
