//! What MCM does to a held machine without asking the guard.

use sandbox::{Kind, Machine, Object, Options, Pool, Provider, Workload};
use serde_json::json;

use crate::support::{MCM_PRESERVE, PRESERVE, Site};

async fn until_preserved_by_mcm(site: &Site, machine: &Machine) {
    let stamp = "/status/currentStatus/preserveExpiryTime";
    site.until_machine(machine, "is held by both", |it| it.is_held() && it.time(stamp).is_some()).await;
    site.until_quiet(machine).await;
}

#[tokio::test]
async fn a_hold_leaves_its_set_ahead_of_an_in_place_update_or_is_told_that_the_update_goes_on() {
    let site = Site::start(Provider::Gardener).await;
    site.set_policy("full", json!({"pools": ["full"], "maxReplacements": 0})).await;
    let update = async |pool: &str| {
        let machines = site.create_pool(Pool { updates_in_place: true, ..Pool::new(pool, 2) }).await;
        site.hold(&machines[0]).await;
        site.create_pod(&machines[0], pool, Workload::Bare).await;
        site.rollout(pool).await;
        let members = site.until_settled(pool).await;
        site.stay_held(&[&machines[0]]).await;
        assert!(members.len() == 2 && members.contains(&machines[1]));
        (machines[0].clone(), members.contains(&machines[0]))
    };

    let ((spared, is_still_member), (updated, is_member)) = tokio::join!(update("roomy"), update("full"));

    assert!(!is_still_member && !site.pod("roomy").await.is_null() && !site.node(&spared).await.is_cordoned());
    assert_eq!(site.told(&spared, "UpdateNotStopped").await, 0);
    assert!(is_member && site.pod("full").await.is_null());
    site.until_warned(&updated, "UpdateNotStopped").await;
}

#[tokio::test]
async fn a_request_that_mcm_erases_from_the_machine_is_put_back_under_our_key() {
    let site = Site::start(Options::new(Provider::Gardener).native_preservation()).await;
    let [machine] = site.pool("web").await;
    site.annotate_machine(&machine, &[(MCM_PRESERVE, "now")]).await;
    until_preserved_by_mcm(&site, &machine).await;
    let deadline = site.machine(&machine).await.expires_at();

    site.annotate_node(&machine, &[(MCM_PRESERVE, "false")]).await;

    site.until_machine(&machine, "has lost MCM's key", |object| object.annotation(MCM_PRESERVE).is_none()).await;
    site.stay_held(&[&machine]).await;
    site.until_warned(&machine, "RequestMoved").await;
    let object = site.machine(&machine).await;
    assert_eq!((object.annotation(PRESERVE), object.expires_at()), (Some("now"), deadline));

    site.unannotate_machine(&machine, &[PRESERVE]).await;
    site.until_ended(&machine, "Released").await;
}

#[tokio::test]
async fn the_request_of_a_failed_hold_that_is_not_replaced_is_covered_before_mcm_takes_it_up() {
    let site = Site::start(Options::new(Provider::Gardener).native_preservation()).await;
    let conditions = json!([{"type": "KernelDeadlock", "status": "True", "for": "0s"}]);
    site.set_policy("all", json!({"maxReplacements": 0, "failureConditions": conditions})).await;
    let [by_machine, by_node] = site.pool("web").await;
    site.pause_manager().await;
    site.annotate_machine(&by_machine, &[(MCM_PRESERVE, "when-failed")]).await;
    site.annotate_node(&by_node, &[(MCM_PRESERVE, "when-failed")]).await;

    for machine in [&by_machine, &by_node] {
        site.set_condition(machine, "KernelDeadlock", "True").await;
    }

    let is_covered = |object: &serde_json::Value| object.annotation(MCM_PRESERVE) == Some("false");
    site.until_machine(&by_machine, "is covered", is_covered).await;
    site.until_node(&by_node, "is covered", is_covered).await;
    site.stay_held(&[&by_machine, &by_node]).await;
}

#[tokio::test]
async fn a_failed_hold_that_mcm_preserves_too_is_displaced_before_a_healthy_machine_is_deleted() {
    let mut site = Site::start(Options::new(Provider::Gardener).native_preservation()).await;
    site.set_policy("all", json!({"maxReplacements": 0})).await;
    let [failed, healthy] = site.pool("web").await;
    site.annotate_node(&failed, &[(MCM_PRESERVE, "when-failed")]).await;
    site.fail_held(&failed).await;
    site.until_quiet(&failed).await;

    site.scale("web", 1).await;

    site.until_displaced(&failed).await;
    site.eventually("one VM is left", async || site.vms().len() == 1).await;
    assert_eq!(site.vms(), [healthy.name.as_str()]);
    assert_eq!(site.until_settled("web").await, [healthy]);
}

#[tokio::test]
async fn an_in_place_update_with_a_surge_goes_around_the_holds_that_mcm_shares() {
    let site = Site::start(Options::new(Provider::Gardener).native_preservation()).await;
    let machines = site.create_pool(Pool { updates_in_place: true, ..Pool::new("web", 2) }).await;
    let mut deadlines = Vec::new();
    for machine in &machines {
        site.annotate_node(machine, &[(MCM_PRESERVE, "now")]).await;
        deadlines.push(site.until_held(machine).await.expires_at());
    }
    site.pause_manager().await;
    site.rollout("web").await;
    let surge = json!({"spec": {"strategy": {"inPlaceUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}});
    let deployment = site.deployments("web").await.remove(0);
    site.control().patch(Kind::GARDENER_DEPLOYMENT, deployment.name(), surge).await.unwrap();
    site.resume_manager();

    let members = site.until_settled("web").await;

    assert_eq!(machines.iter().filter(|machine| members.contains(machine)).count(), 0);
    site.stay_held(&[&machines[0], &machines[1]]).await;
    for (machine, deadline) in machines.iter().zip(deadlines) {
        assert_eq!(site.machine(machine).await.expires_at(), deadline);
    }
}
