//! The extension is turned off in each state of the Shoot, while a detached machine is held. `life_cycle.rs` has the
//! Shoot that simply runs, and `shoots.rs` the forced deletion.

use sandbox::{Kind, Machine, Object, Pool, World, gardenlet::TYPE};
use serde_json::{Value, json};

use super::{
    life_cycle::{fail_one, policies},
    seed::{JOB, Seed, Shoot},
};
use crate::chart::pod::{DEPLOYMENT, Pod};

/// Holds a detached machine in a running Shoot, stops the controller, changes the Shoot and deletes the Extension.
async fn turn_off(world: &World, shoot: &Shoot<'_>, change: Value) -> Machine {
    let running = json!({
    "metadata": {"deletionTimestamp": null},
    "spec": {"seedName": "here", "hibernation": null},
    "status": {"hibernated": null, "lastOperation": {"type": "Reconcile", "state": "Succeeded"}},
    });
    shoot.sync(running).await;
    shoot.reconcile(&policies()).await;
    let pod = shoot.run_controller().await.until_leading(world).await;
    let machine = fail_one(world).await;
    pod.terminate(world).await;
    shoot.sync(change).await;
    shoot.api.delete(Kind::EXTENSION, TYPE).await.unwrap();
    machine
}

async fn play_job(world: &World, shoot: &Shoot<'_>) {
    let job = shoot.until(JOB, "machine-preserver-gardener-cleanup", "is there", |job| !job.is_null()).await;
    assert!(Pod::start(world, &job).until_exit(world).await);
    shoot.api.patch_status(JOB, job.name(), json!({"status": {"succeeded": 1}})).await.ok();
}

async fn until_off(shoot: &Shoot<'_>) {
    shoot.until(Kind::EXTENSION, TYPE, "is gone", Value::is_null).await;
    assert_eq!(shoot.leftovers(&[]).await, [""; 0]);
}

#[tokio::test]
async fn no_state_of_the_shoot_leaks_a_vm() {
    let seed = Seed::alone().await;
    let (world, shoot) = (&seed.world, &seed.shoot(seed.world.namespace()).await);
    let _extension = seed.replica(&world.control_plane().kubeconfig("default"));
    world.create_pool(Pool::new("web", 1)).await;

    let asleep = json!({"spec": {"hibernation": {"enabled": true}}, "status": {"hibernated": true}});
    for change in [json!({"spec": {"hibernation": {"enabled": true}}}), asleep] {
        let machine = turn_off(world, shoot, change).await;
        until_off(shoot).await;
        world.until_gone(&machine).await;
    }

    let machine =
        turn_off(world, shoot, json!({"metadata": {"deletionTimestamp": crate::support::in_seconds(0)}})).await;
    play_job(world, shoot).await;
    until_off(shoot).await;
    assert!(!world.vm_exists(&machine));

    let machine =
        turn_off(world, shoot, json!({"status": {"lastOperation": {"type": "Restore", "state": "Error"}}})).await;
    let waits = |extension: &Value| extension.text("/status/lastOperation/description").contains("the restore has not");
    shoot.until(Kind::EXTENSION, TYPE, "waits for the machines", waits).await;
    let mut manager = shoot.get(DEPLOYMENT, sandbox::gardenlet::CONTROLLER).await;
    manager["metadata"] = json!({"name": "machine-controller-manager"});
    shoot.api.create(DEPLOYMENT, manager).await.unwrap();
    play_job(world, shoot).await;
    until_off(shoot).await;
    assert!(!world.vm_exists(&machine));

    let moving =
        json!({"spec": {"seedName": "there"}, "status": {"lastOperation": {"type": "Migrate", "state": "Processing"}}});
    let machine = turn_off(world, shoot, moving).await;
    until_off(shoot).await;
    assert!(world.machine(&machine).await.is_held(), "it moves with its hold");
}
