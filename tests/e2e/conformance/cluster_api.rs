//! The traps of Cluster API.

use sandbox::{Act, Crds, Kind, Launch, Object, Options, Pool, Provider, World};
use serde_json::json;

use crate::support::{Recorded, Site};

const SKIP_REMEDIATION: &str = "cluster.x-k8s.io/skip-remediation";

#[tokio::test]
async fn the_apply_of_a_set_cannot_undo_a_detach() {
    let site = Site::start(Provider::ClusterApi).await;
    let [machine] = site.pool("web").await;
    site.hold_failed(&machine).await;

    site.until_observed(&machine, Act::ReadoptionRefused).await;
    site.until_replaced(&machine).await;
    site.stay_held(&[&machine]).await;
    assert_eq!(site.observed(&machine, Act::DetachUndone), 0);
}

#[tokio::test]
async fn without_the_adoption_policy_the_apply_undoes_a_detach_and_the_controller_repeats_it() {
    let site = Site::on(World::start(Provider::ClusterApi).await, &["--self-test-interval=1s"]).await;
    let [machine] = site.pool("web").await;
    let binding = format!("machine-preserver-{0}.{0}.adoption", site.namespace());
    site.control().delete(Kind::ADMISSION_BINDING, &binding).await.unwrap();
    let is_off = async || site.controller.metrics().await.count("guard_in_force", &[("guard", "adoption")]) == 0;
    site.eventually("the policy is out of force", is_off).await;

    site.hold_failed(&machine).await;

    site.until_observed(&machine, Act::DetachUndone).await;
    site.until_replaced(&machine).await;
    site.stay_held(&[&machine]).await;
}

#[tokio::test]
async fn a_held_machine_does_not_use_up_the_limit_on_unhealthy_ones() {
    let site = Site::start(Provider::ClusterApi).await;
    let machines = site.create_pool(Pool { max_unhealthy: Some(1), ..Pool::new("web", 2) }).await;
    site.hold_failed(&machines[0]).await;
    site.until_replaced(&machines[0]).await;
    assert!(site.machine(&machines[0]).await.annotation(SKIP_REMEDIATION).is_some());

    site.fail(&machines[1]).await;

    site.until_gone(&machines[1]).await;
    site.stay_held(&[&machines[0]]).await;
}

#[tokio::test]
async fn a_recovered_machine_rejoins_its_set_only_once_the_health_check_has_seen_it_well() {
    let site = Site::start(Options::new(Provider::ClusterApi).no_creation_timeout()).await;
    let [machine] = site.pool("web").await;
    let labels = site.machine(&machine).await["metadata"]["labels"].clone();
    site.set_policy("all", json!({"recoveryGrace": "0s"})).await;
    site.update_pool("web", |pool| pool.launch = Launch::NoVm).await;
    site.hold_failed(&machine).await;
    site.until_observed(&machine, Act::ReadoptionRefused).await;

    site.pause_manager().await;
    site.recover(&machine).await;
    site.until_machine(&machine, "is checked again", |object| object.annotation(SKIP_REMEDIATION).is_none()).await;
    site.stay_held(&[&machine]).await;
    assert_eq!(site.machine(&machine).await.label("cluster.x-k8s.io/set-name"), None);
    site.resume_manager();

    site.until_ended(&machine, "Recovered").await;
    assert_eq!(site.until_settled("web").await, std::slice::from_ref(&machine));
    assert_eq!(site.machine(&machine).await["metadata"]["labels"], labels);
}

#[tokio::test]
async fn deleting_a_deployment_ends_its_holds_and_no_others() {
    let site = Site::start(Provider::ClusterApi).await;
    let [detached, healthy] = site.pool("going").await;
    let [other] = site.pool("staying").await;
    site.hold(&healthy).await;
    for machine in [&detached, &other] {
        site.hold_failed(machine).await;
        site.until_replaced(machine).await;
    }

    site.delete_pool("going").await;

    site.until_gone(&detached).await;
    site.until_gone(&healthy).await;
    site.eventually("the deployment is gone", async || site.deployments("going").await.is_empty()).await;
    site.stay_held(&[&other]).await;
}

#[tokio::test]
async fn a_deployment_deleted_while_the_controller_is_down_leaks_no_vm() {
    let mut site = Site::start(Provider::ClusterApi).await;
    let [machine] = site.pool("web").await;
    site.hold_failed(&machine).await;
    site.until_replaced(&machine).await;

    site.controller.kill();
    site.delete_pool("web").await;
    site.eventually("the deployment is gone", async || site.deployments("web").await.is_empty()).await;
    site.controller.restart().await;

    site.until_gone(&machine).await;
    assert!(site.vms().is_empty());
}

#[tokio::test]
async fn no_machine_is_deleted_while_its_cluster_is_paused() {
    let site = Site::start(Provider::ClusterApi).await;
    let [machine] = site.pool("web").await;
    site.hold_failed(&machine).await;
    let pause = async |paused: bool| {
        site.control().patch(Kind::CAPI_CLUSTER, site.namespace(), json!({"spec": {"paused": paused}})).await.unwrap();
    };

    pause(true).await;
    site.eventually("the controller has seen the pause", async || site.controller.logs().contains("Moving")).await;
    site.release(&machine).await;
    site.stay_held(&[&machine]).await;

    pause(false).await;
    site.until_gone(&machine).await;
}

#[tokio::test]
async fn machines_of_the_control_plane_or_a_machine_pool_are_refused_and_never_guarded() {
    let site = Site::start(Provider::ClusterApi).await;
    let machines = site.singles(["control", "cloud"]).await;
    let kinds = [("cluster.x-k8s.io/control-plane", "ControlPlane"), ("cluster.x-k8s.io/pool-name", "NotReplaceable")];
    for (machine, (label, reason)) in machines.iter().zip(kinds) {
        site.patch_machine(machine, json!({"metadata": {"labels": {label: ""}}})).await;
        site.annotate_machine(machine, &[(crate::support::PRESERVE, "now")]).await;
        site.until_told(machine, "HoldRefused", reason).await;

        site.fail(machine).await;
        site.until_gone(machine).await;
        assert_eq!(site.observed(machine, Act::DeleteRefused), 0);
    }
}

#[tokio::test]
async fn a_machine_served_at_v1beta1_is_held_replaced_and_deleted_at_expiry() {
    let site = Site::start(Options { crds: Crds::ClusterApiV1beta1, ..Options::new(Provider::ClusterApi) }).await;
    let [machine] = site.pool("web").await;
    site.hold_failed(&machine).await;
    site.until_replaced(&machine).await;
    let object = site.machine(&machine).await;
    assert!(object.is_detached());
    assert!(object.owners().iter().all(|owner| owner["apiVersion"] == "cluster.x-k8s.io/v1beta1"));

    site.expire(&machine).await;
    site.until_gone(&machine).await;
}
