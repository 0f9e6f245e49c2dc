//! A return to a set costs no VM by accident, neither a held one nor a bystander.

use sandbox::{Launch, Machine, Object, Options, Provider};
use serde_json::json;

use crate::support::{Recorded, Site, TAINT};

/// A pool of `N` machines, each of which has failed, been held and replaced, and recovered.
async fn recovered<const N: usize>(provider: Provider, request: &str) -> (Site, [Machine; N]) {
    let site = Site::start(Options::new(provider).no_creation_timeout()).await;
    let machines: [_; N] = site.pool("web").await;
    site.set_policy("all", json!({"recoveryGrace": "0s"})).await;
    for machine in &machines {
        site.request(machine, request).await;
        site.fail_held(machine).await;
        site.until_replaced(machine).await;
    }
    for machine in &machines {
        site.recover(machine).await;
        site.until_node(machine, "has recovered", |node| !node.has_taint(TAINT)).await;
    }
    (site, machines)
}

/// Gives the set a place that no VM comes to fill.
async fn open_one_place(site: &Site) {
    site.update_pool("web", |pool| (pool.launch, pool.size) = (Launch::NoVm, pool.size + 1)).await;
}

/// Asserts that just one of the machines goes back, and that the cloud has the VMs that it had.
async fn assert_one_goes_back(site: &Site, machines: &[Machine], vms: &[String]) {
    let members = site.until_settled("web").await;
    let (back, outside): (Vec<_>, Vec<_>) = machines.iter().partition(|machine| members.contains(machine));
    assert_eq!(back.len(), 1, "{back:?}");
    site.stay_held(&outside).await;
    assert_eq!(site.vms(), vms);
}

#[tokio::test]
async fn a_sibling_that_is_not_ready_for_a_moment_makes_no_room() {
    let check = async |provider| {
        let site = Site::start(Options::new(provider).no_health_timeout()).await;
        let [held, sibling] = site.pool("web").await;
        let rule = json!({"type": "KernelDeadlock", "status": "True", "for": "1s"});
        site.set_policy("all", json!({"recoveryGrace": "0s", "failureConditions": [rule]})).await;
        site.set_condition(&held, "KernelDeadlock", "True").await;
        site.until_node(&held, "is held and tainted", |node| node.has_taint(TAINT)).await;
        site.until_replaced(&held).await;
        site.set_condition(&held, "KernelDeadlock", "False").await;
        site.until_node(&held, "has recovered", |node| !node.has_taint(TAINT)).await;
        let vms = site.vms();

        site.fail(&sibling).await;

        let nothing_moves = async || site.machine(&held).await.is_detached() && site.vms() == vms;
        site.stays("nothing moves", nothing_moves).await;
        site.recover(&sibling).await;
        assert!(site.until_settled("web").await.contains(&sibling) && nothing_moves().await);
    };
    tokio::join!(check(Provider::Gardener), check(Provider::ClusterApi));
}

#[tokio::test]
async fn of_two_recovered_holds_one_takes_the_only_free_place() {
    let check = async |provider| {
        let (site, machines) = recovered::<2>(provider, "when-failed").await;
        let vms = site.vms();

        open_one_place(&site).await;

        assert_one_goes_back(&site, &machines, &vms).await;
    };
    tokio::join!(check(Provider::Gardener), check(Provider::ClusterApi));
}

#[tokio::test]
async fn of_three_machines_that_are_ordered_back_one_takes_the_only_free_place() {
    let check = async |provider| {
        let (site, machines) = recovered::<3>(provider, "now").await;
        let vms = site.vms();
        open_one_place(&site).await;
        site.eventually("the set has tried to fill it", async || site.machines("web").await.len() == 7).await;

        let [a, b, c] = machines.each_ref().map(|machine| &machine.node);
        let said = site.plugin(&format!("return {a} {b} {c}")).await.unwrap_err();

        assert_eq!(said.matches("returned to service").count(), 1, "{said}");
        assert_one_goes_back(&site, &machines, &vms).await;
    };
    tokio::join!(check(Provider::Gardener), check(Provider::ClusterApi));
}

#[tokio::test]
async fn making_room_for_one_machine_never_costs_another_that_has_just_returned() {
    let (site, machines) = recovered::<3>(Provider::Gardener, "now").await;
    let [a, b, c] = machines.each_ref().map(|machine| &machine.node);

    site.plugin(&format!("return {a} {b} --make-room")).await.unwrap();
    site.plugin(&format!("return {c} --make-room")).await.unwrap();

    let mut members = site.until_settled("web").await;
    members.retain(|member| !machines.contains(member));
    assert_eq!(members, []);
}
