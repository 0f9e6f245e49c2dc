//! Beside the preservation that MCM has had of its own since 0.62.

use jiff::Timestamp;
use sandbox::{Identity, Kind, Machine, Object, Options, Pool, Provider, World};
use serde_json::json;

use crate::support::{FOR, MCM_PRESERVE, Recorded, Site, in_seconds};

const STAMP: &str = "/status/currentStatus/preserveExpiryTime";

/// Waits until MCM's deadline is ours and neither side writes any more, and returns it.
async fn until_agreed(site: &Site, machine: &Machine) -> Timestamp {
    site.until_machine(machine, "has one deadline", |it| it.is_held() && it.time(STAMP) == it.expires_at()).await;
    site.until_quiet(machine).await;
    let object = site.machine(machine).await;
    assert_eq!(object.time(STAMP), object.expires_at());
    assert!(site.writes_to(machine).len() < 30, "the two fought: {:#?}", site.writes_to(machine));
    object.expires_at().unwrap()
}

#[tokio::test]
async fn a_shared_hold_has_our_deadline_follows_an_extension_and_ends_cleanly() {
    let site = Site::start(Options::new(Provider::Gardener).native_preservation()).await;
    let [machine] = site.pool("web").await;
    site.annotate_node(&machine, &[(MCM_PRESERVE, "now")]).await;
    until_agreed(&site, &machine).await;
    assert_eq!(site.machine(&machine).await.length().as_hours(), 96);
    site.until_told(&machine, "SharedWithManager", "machine-preserver.io/preserve").await;

    site.annotate_node(&machine, &[(FOR, "200h")]).await;
    site.until_event(&machine, "HoldExtended").await;
    until_agreed(&site, &machine).await;
    assert_eq!(site.machine(&machine).await.length().as_hours(), 200);

    site.expire(&machine).await;
    site.until_unmarked(&machine).await;
    site.until_quiet(&machine).await;
    let node = site.node(&machine).await;
    assert_eq!(site.machine(&machine).await.time(STAMP), None);
    assert_ne!(node.condition_status("Preserved"), "True");
    let annotations = node["metadata"]["annotations"].as_object().unwrap();
    assert!(!annotations.keys().any(|key| key.contains("scale-down") || key.contains("preserve")), "{annotations:?}");
}

#[tokio::test]
async fn a_failed_shared_hold_is_replaced_outlasts_a_rollout_and_is_deleted_at_expiry() {
    let site = Site::start(Options::new(Provider::Gardener).native_preservation()).await;
    let [machine, _] = site.pool("web").await;
    site.annotate_node(&machine, &[(MCM_PRESERVE, "when-failed")]).await;
    site.fail_held(&machine).await;
    site.until_replaced(&machine).await;
    let deadline = until_agreed(&site, &machine).await;

    site.rollout("web").await;
    site.until_settled("web").await;
    assert_eq!(until_agreed(&site, &machine).await, deadline);

    site.expire(&machine).await;
    site.until_gone(&machine).await;
}

#[tokio::test]
async fn mcm_does_not_see_a_request_under_our_own_key() {
    let site = Site::start(Options::new(Provider::Gardener).native_preservation()).await;
    let [machine] = site.pool("web").await;
    site.cordon(&machine).await;

    site.hold(&machine).await;

    site.until_quiet(&machine).await;
    let object = site.machine(&machine).await;
    assert_eq!((object.time(STAMP), object.length().as_hours()), (None, 72));
    assert!(site.node(&machine).await.is_cordoned());
    assert_eq!(site.told(&machine, "SharedWithManager").await, 0);
}

#[tokio::test]
async fn a_persons_edit_of_mcms_deadline_is_an_extension() {
    let site = Site::start(Options::new(Provider::Gardener).native_preservation()).await;
    let [machine] = site.pool("web").await;
    site.annotate_machine(&machine, &[(MCM_PRESERVE, "now")]).await;
    until_agreed(&site, &machine).await;
    let later = in_seconds(10 * 24 * 3600);

    let operator = site.control().acting_as(&Identity::user("operator").with_all_rights());
    let edit = json!({"status": {"currentStatus": {"preserveExpiryTime": later}}});
    operator.patch_status(Kind::GARDENER_MACHINE, &machine.name, edit).await.unwrap();

    site.until_event(&machine, "HoldExtended").await;
    assert_eq!(until_agreed(&site, &machine).await, later);
}

#[tokio::test]
async fn holds_that_mcm_began_before_the_installation_are_adopted_with_their_deadlines() {
    let world = Options::new(Provider::Gardener).native_preservation().start().await;
    let pool = Pool { auto_preserve_max: Some(1), preserve_timeout: Some("5h".into()), ..Pool::new("web", 2) };
    let [manual, automatic] = world.create_pool(pool).await.try_into().unwrap();
    world.annotate_node(&manual, &[(MCM_PRESERVE, "now")]).await;
    world.fail(&automatic).await;
    let mut deadlines = Vec::new();
    for machine in [&manual, &automatic] {
        deadlines.push(world.eventually("MCM preserves it", async || world.machine(machine).await.time(STAMP)).await);
    }
    world.update_pool("web", |pool| pool.preserve_timeout = Some("1h".into())).await;

    let site = Site::on(world, &[]).await;

    site.until_replaced(&automatic).await;
    assert_eq!([until_agreed(&site, &manual).await, until_agreed(&site, &automatic).await], *deadlines);
    assert_eq!(site.machine(&automatic).await.record()["trigger"], "automatic");
}

#[tokio::test]
async fn mcms_count_is_not_exceeded_although_it_stops_counting_a_detached_machine() {
    let site = Site::start(Options::new(Provider::Gardener).native_preservation()).await;
    let machines = site.create_pool(Pool { auto_preserve_max: Some(1), ..Pool::new("web", 3) }).await;
    site.fail_held(&machines[0]).await;
    site.until_replaced(&machines[0]).await;

    for machine in &machines[1..] {
        site.fail(machine).await;
        site.until_gone(machine).await;
    }

    site.stay_held(&[&machines[0]]).await;
    assert_eq!((site.until_settled("web").await.len(), site.vms().len()), (3, 4));
}

#[tokio::test]
async fn a_shared_hold_that_ends_in_its_set_is_not_kept_on_by_mcm() {
    let site = Site::start(Options::new(Provider::Gardener).native_preservation()).await;
    site.set_policy("all", json!({"maxReplacements": 0})).await;
    let [on_node] = site.pool("on-node").await;
    let automatic = site.create_pool(Pool { auto_preserve_max: Some(1), ..Pool::new("counted", 1) }).await.remove(0);
    site.annotate_node(&on_node, &[(MCM_PRESERVE, "when-failed")]).await;

    site.fail_held(&on_node).await;
    site.fail_held(&automatic).await;

    for machine in [&on_node, &automatic] {
        site.until_quiet(machine).await;
        site.expire(machine).await;
        site.until_gone(machine).await;
    }
}

#[tokio::test]
async fn the_flag_overrides_what_the_crd_says_of_mcm() {
    let site = Site::on(World::start(Provider::Gardener).await, &["--mcm-preservation=off"]).await;
    let [machine] = site.pool("web").await;

    site.annotate_node(&machine, &[(MCM_PRESERVE, "now")]).await;

    assert_eq!(site.until_held(&machine).await.length().as_hours(), 72);
}
