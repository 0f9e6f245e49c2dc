//! Holds through scale-down, rollouts, hibernation, deletion and migration.

use sandbox::{Act, Crds, Kind, Launch, Object, Options, Provider};
use serde_json::json;

use super::patch_shoot;
use crate::support::{Recorded, SCALE_DOWN_DISABLED, Site, TAINT};

#[tokio::test]
async fn scale_down_takes_a_held_machine_last_and_then_only_out_of_its_set() {
    let (site, [held, _, _]) = Site::gardener().await;
    site.hold(&held).await;

    site.scale("web", 1).await;
    assert_eq!(site.until_settled("web").await, std::slice::from_ref(&held));
    site.until_looked().await;
    assert_eq!(site.told(&held, "Detached").await, 0);

    // No replicas is not hibernation.
    site.scale("web", 0).await;
    site.until_replaced(&held).await;
    site.stay_held(&[&held]).await;
    assert!(!site.node(&held).await.has_taint(TAINT));

    site.release(&held).await;
    site.until_gone(&held).await;
}

#[tokio::test]
async fn each_rollout_points_a_detached_machine_at_the_current_set() {
    let (site, [failed, healthy]) = Site::gardener().await;
    site.hold(&healthy).await;
    site.hold_failed(&failed).await;
    site.until_replaced(&failed).await;

    for _ in 0..2 {
        site.rollout("web").await;
        site.until_replaced(&healthy).await;
        let owners = [site.sets("web").await.remove(0), site.deployments("web").await.remove(0)];
        for machine in [&failed, &healthy] {
            let is_owned = |it: &serde_json::Value| {
                it.owners().iter().map(|owner| owner.text("/uid")).eq(owners.iter().map(Object::uid))
            };
            assert!(site.until_machine(machine, "has the current owners", is_owned).await.controller().is_none());
            site.until_node(machine, "keeps its mark", |node| node.annotation(SCALE_DOWN_DISABLED).is_some()).await;
        }
    }

    site.start_autoscaler();
    site.until_observed(&failed, Act::ScaleDownSkipped).await;
    assert_eq!(site.observed(&failed, Act::OwnerMissing), 0);
    site.stay_held(&[&failed, &healthy]).await;
}

#[tokio::test]
async fn a_rollout_whose_new_machines_fail_finishes_and_the_manual_hold_stands() {
    let (site, [manual, _]) = Site::gardener().await;
    site.set_policy("all", json!({"autoPreserveMax": 1})).await;
    site.hold(&manual).await;

    site.update_pool("web", |pool| (pool.launch, pool.generation) = (Launch::NoNode, 2)).await;
    let refused = async || site.controller.metrics().await.count("holds_refused_total", &[("reason", "CountFull")]) > 0;
    site.eventually("two new machines have failed", refused).await;
    site.update_pool("web", |pool| pool.launch = Launch::Normal).await;

    assert_eq!(site.until_replaced(&manual).await.len(), 2);
    site.stay_held(&[&manual]).await;
    assert_eq!(site.machine_objects().await.iter().filter(|machine| machine.is_held()).count(), 2);
}

#[tokio::test]
async fn hibernation_leaks_no_vm_and_holds_work_again_after_it() {
    let (site, [failed, healthy, armed]) = Site::gardener().await;
    site.hold(&healthy).await;
    site.arm(&armed).await;
    site.hold_failed(&failed).await;
    site.until_replaced(&failed).await;

    site.hibernate().await;
    assert!(site.vms().is_empty() && site.nodes().await.is_empty());

    site.set_hibernation(false).await;
    site.resume_manager();
    site.scale("web", 1).await;
    let woken = site.until_settled("web").await;
    site.hold(&woken[0]).await;
}

#[tokio::test]
async fn a_cluster_resource_that_goes_missing_ends_nothing() {
    let (site, [machine]) = Site::gardener().await;
    site.hold_failed(&machine).await;

    site.control().delete(Kind::GARDENER_CLUSTER, site.namespace()).await.unwrap();
    site.stay_held(&[&machine]).await;
}

#[tokio::test]
async fn a_pool_removed_while_the_controller_is_down_takes_its_detached_machines_along() {
    let (mut site, [machine]) = Site::gardener().await;
    site.hold_failed(&machine).await;
    site.until_replaced(&machine).await;
    site.controller.kill();

    site.delete_pool("web").await;

    site.until_gone(&machine).await;
    assert!(site.vms().is_empty());
}

#[tokio::test]
async fn a_migration_that_strips_status_and_owners_keeps_its_holds() {
    let (mut site, [failed, healthy, in_set]) = Site::gardener().await;
    site.set_policy("all", json!({"maxReplacements": 1})).await;
    site.hold(&healthy).await;
    site.hold_failed(&failed).await;
    site.until_replaced(&failed).await;
    site.hold_failed(&in_set).await;
    site.until_warned(&in_set, "NotReplaced").await;
    site.until_quiet(&failed).await;
    site.until_quiet(&in_set).await;
    let class = |machine: &serde_json::Value| machine.text("/spec/class/name").to_owned();
    site.patch_machine(&failed, json!({"spec": {"class": {"name": "of-an-earlier-rollout"}}})).await;
    let before = [site.machine(&failed).await, site.machine(&healthy).await, site.machine(&in_set).await];
    assert_eq!(before[0].owners()[0]["kind"], "MachineSet", "Gardener saves only such machines");
    let operation = async |site: &Site, kind: &str, state: &str| {
        patch_shoot(site, json!({"status": {"lastOperation": {"type": kind, "state": state}}})).await;
    };

    operation(&site, "Migrate", "Processing").await;
    site.eventually("the controller has seen it", async || site.controller.logs().contains("Moving")).await;
    site.pause_manager().await;
    for saved in &before {
        site.vanish(Kind::GARDENER_MACHINE, saved.name()).await;
    }
    let is_marked = async || site.node(&failed).await.has_taint(TAINT) && site.node(&healthy).await.is_held();
    site.stays("the nodes keep their marks", is_marked).await;
    operation(&site, "Restore", "Processing").await;
    site.controller.restart().await;
    for saved in &before {
        let (labels, annotations) = (&saved["metadata"]["labels"], &saved["metadata"]["annotations"]);
        let metadata = json!({"name": saved.name(), "labels": labels, "annotations": annotations});
        site.control()
            .create(Kind::GARDENER_MACHINE, json!({"metadata": metadata, "spec": saved["spec"]}))
            .await
            .unwrap();
    }
    site.resume_manager();
    site.until_machine(&in_set, "is adopted", |it| !it.owners().is_empty()).await;
    operation(&site, "Restore", "Succeeded").await;

    for (machine, saved) in [&failed, &healthy, &in_set].into_iter().zip(&before) {
        let restored = site.until_machine(machine, "has its owners again", |it| it.owners() == saved.owners()).await;
        assert_eq!(restored.expires_at(), saved.expires_at());
        assert_eq!(class(&restored), class(&before[1]), "Gardener restores only the current class");
    }
    site.stay_held(&[&failed, &healthy, &in_set]).await;
    for machine in [&failed, &healthy, &in_set] {
        assert_eq!(site.told(machine, "HoldLost").await + site.told(machine, "HoldEnded").await, 0);
    }
    site.release(&failed).await;
    site.until_gone(&failed).await;
}

#[tokio::test]
async fn holds_work_without_gardeners_cluster_resource_and_under_the_crds_of_mcm_0_61() {
    // No other test needs the first, so its control plane need not stay.
    for (crds, dedicated) in [(Crds::McmAlone, true), (Crds::Gardener061, false)] {
        let site = Site::start(Options { crds, dedicated, ..Options::new(Provider::Gardener) }).await;
        let [machine] = site.pool("web").await;
        site.hold_failed(&machine).await;
        site.rollout("web").await;
        site.until_replaced(&machine).await;
        assert!(site.machine(&machine).await.is_detached());

        site.delete_pool("web").await;
        site.until_gone(&machine).await;
    }
}
