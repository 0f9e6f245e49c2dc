//! Beside Cluster API's health checks.

use sandbox::{Act, Object, Pool, Provider, Workload};
use serde_json::json;

use crate::support::{Recorded, Site};

const REMEDIATE: &str = "cluster.x-k8s.io/remediate-machine";

#[tokio::test]
async fn a_hold_does_not_restart_a_repair_that_has_halted() {
    let site = Site::start(Provider::ClusterApi).await;
    let machines = site.create_pool(Pool { max_unhealthy: Some(2), ..Pool::new("web", 5) }).await;
    let [held, bystanders @ ..] = &machines[..3] else { unreachable!() };
    site.arm(held).await;
    site.pause_manager().await;
    for machine in &machines[..3] {
        site.fail(machine).await;
    }
    site.until_simulators_have_looked().await;
    site.resume_manager();
    site.until_warned(held, "RepairHalted").await;
    site.until_observed(&bystanders[0], Act::RepairBlocked).await;
    site.stays("no VM goes or comes", async || site.vms().len() == 5 && site.is_kept(&bystanders[1]).await).await;
    assert!(!site.machine(held).await.is_detached());

    site.pause_manager().await;
    for machine in bystanders {
        site.recover(machine).await;
    }
    site.until_simulators_have_looked().await;
    site.resume_manager();
    let members = site.until_replaced(held).await;
    assert!(bystanders.iter().all(|machine| members.contains(machine)));
    site.stay_held(&[held]).await;
}

#[tokio::test]
async fn a_ready_machine_that_fails_its_health_check_is_drained_and_stays_failed_while_the_reason_stands() {
    let site = Site::start(Provider::ClusterApi).await;
    let machines = site.singles(["marked", "sick"]).await;
    let [marked, sick] = &machines;
    site.set_policy("all", json!({"autoPreserveMax": 1, "recoveryGrace": "0s"})).await;
    for machine in &machines {
        site.create_pod(machine, &machine.pool, Workload::Bare).await;
    }
    site.annotate_machine(marked, &[(REMEDIATE, "")]).await;
    site.set_condition(sick, "DriverLoaded", "False").await;
    for machine in &machines {
        site.until_detached_and_drained(machine).await;
        assert!(site.pod(&machine.pool).await.is_null() && site.node(machine).await.is_ready());
        site.stays("it has failed", async || site.machine(machine).await.record()["condition"]["is"] == "failed").await;
    }
    site.unannotate_machine(marked, &[REMEDIATE]).await;
    site.set_condition(sick, "DriverLoaded", "True").await;
    for machine in &machines {
        site.until_event(machine, "MachineRecovered").await;
    }
}

#[tokio::test]
async fn a_scale_down_takes_a_held_node_that_is_unreachable_and_no_healthy_one() {
    const FIRST_TO_GO: &str = "cluster.x-k8s.io/delete-machine";
    let site = Site::start(Provider::ClusterApi).await;
    let mut machines = site.create_pool(Pool::new("web", 3)).await;
    machines.sort_by_key(|machine| machine.name.clone());
    let held = machines.pop().unwrap();
    site.hold(&held).await;

    site.pause_manager().await;
    site.set_condition(&held, "Ready", "Unknown").await;
    site.until_machine(&held, "is its set's first choice", |it| it.annotation(FIRST_TO_GO).is_some()).await;
    site.set_condition(&held, "Ready", "True").await;
    site.until_machine(&held, "is no longer", |it| it.annotation(FIRST_TO_GO).is_none()).await;
    site.set_condition(&held, "Ready", "Unknown").await;
    site.until_machine(&held, "is so again", |it| it.annotation(FIRST_TO_GO).is_some()).await;
    site.scale("web", 2).await;
    site.resume_manager();

    site.until_machine(&held, "is detached", |it| it.is_detached() && it.annotation(FIRST_TO_GO).is_none()).await;
    site.stays("the others stay", async || site.is_kept(&machines[0]).await && site.is_kept(&machines[1]).await).await;
}
