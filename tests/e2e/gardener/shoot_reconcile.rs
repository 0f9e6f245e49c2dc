//! A hold must not fail Gardener's reconcile of the Shoot, and says what it does to the Shoot where that has no cure.

use sandbox::{Crds, Object, Options, Provider};
use serde_json::{Value, json};

use super::patch_shoot;
use crate::support::{MCM_PRESERVE, PREFER_NO_SCHEDULE, Site};

const STAMP: &str = "/status/currentStatus/preserveExpiryTime";

/// Whether Gardener goes on without waiting for the Node to take a new operating system config.
fn is_skipped(node: &Value) -> bool {
    node.items("/spec/taints")
        .contains(&json!({"key": PREFER_NO_SCHEDULE, "value": "True", "effect": "PreferNoSchedule"}))
}

async fn reconcile(site: &Site, state: &str, maximum: usize) {
    let workers = json!([{"name": "web", "minimum": 1, "maximum": maximum}]);
    let status = json!({"lastOperation": {"type": "Reconcile", "state": state}});
    patch_shoot(site, json!({"spec": {"provider": {"workers": workers}}, "status": status})).await;
}

#[tokio::test]
async fn gardener_waits_for_no_failed_or_detached_node_and_the_hold_names_what_remains() {
    let (site, [failed, healthy]) = Site::gardener().await;
    reconcile(&site, "Succeeded", 3).await;
    assert!(!is_skipped(&site.hold(&healthy).await));

    assert!(is_skipped(&site.hold_failed(&failed).await));
    site.scale("web", 0).await;

    site.until_node(&healthy, "is skipped", is_skipped).await;
    site.until_warned(&failed, "ShootUnhealthy").await;
    site.until_warned(&healthy, "CountedByAutoscaler").await;
    assert_eq!(site.told(&healthy, "ShootUnhealthy").await, 0);
    let description = site.plugin(&format!("describe {}", failed.node)).await.unwrap();
    assert!(description.contains("SystemComponentsHealthy"), "{description}");
}

#[tokio::test]
async fn mcm_preserves_a_failed_hold_in_its_set_for_as_long_as_the_shoot_is_reconciled() {
    let mut site = Site::start(Options::new(Provider::Gardener).native_preservation()).await;
    site.set_policy("all", json!({"maxReplacements": 0})).await;
    let [failed, healthy] = site.pool("web").await;
    site.hold_failed(&failed).await;
    let deadline = site.until_held(&failed).await.expires_at();

    reconcile(&site, "Processing", 2).await;
    site.until_machine(&failed, "has MCM's stamp", |it| it.time(STAMP) == deadline).await;
    site.until_quiet(&failed).await;
    assert!(!site.node(&failed).await.is_cordoned());
    assert_eq!(site.told(&failed, "SharedWithManager").await + site.told(&failed, "ReconcileBlocked").await, 0);

    // MCM would give up the healthy machine for one that it preserves.
    reconcile(&site, "Processing", 1).await;
    let is_covered = |it: &Value| it.time(STAMP).is_none() && it.annotation(MCM_PRESERVE) == Some("false");
    assert_eq!(site.until_machine(&failed, "has lost it", is_covered).await.expires_at(), deadline);
    site.scale("web", 1).await;
    site.until_displaced(&failed).await;
    site.until_gone(&failed).await;
    assert_eq!(site.until_settled("web").await, [healthy]);
}

#[tokio::test]
async fn beside_an_older_mcm_a_failed_hold_in_its_set_says_that_it_blocks_the_reconcile() {
    let site = Site::start(Options { crds: Crds::Gardener061, ..Options::new(Provider::Gardener) }).await;
    site.set_policy("all", json!({"maxReplacements": 0})).await;
    let [failed] = site.pool("web").await;

    site.hold_failed(&failed).await;

    site.until_told(&failed, "ReconcileBlocked", "Raise maxReplacements").await;
}

#[tokio::test]
async fn a_hibernation_ends_holds_only_once_gardener_acts_on_it_and_then_waits_for_no_pod() {
    let (site, [machine]) = Site::gardener().await;
    site.hold_failed(&machine).await;
    site.until_replaced(&machine).await;
    site.pause_manager().await;

    let ignored = json!({"metadata": {"generation": 2}, "status": {"observedGeneration": 1}});
    patch_shoot(&site, ignored).await;
    patch_shoot(&site, json!({"spec": {"hibernation": {"enabled": true}}})).await;
    site.stay_held(&[&machine]).await;

    patch_shoot(&site, json!({"status": {"observedGeneration": 2}})).await;
    let deleted = site.until_machine(&machine, "is deleted", Object::is_deleting).await;
    assert_eq!(deleted.label("force-deletion"), Some("True"));
}
