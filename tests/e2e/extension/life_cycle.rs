//! One shoot, with an API server of its own, through each of gardenlet's operations.

use jiff::Timestamp;
use sandbox::{
    Kind, Machine, Object, Options, Pool, Provider, World,
    gardenlet::{self, CONTROLLER, OPERATION, TYPE},
};
use serde_json::{Value, json};

use super::seed::{GUARDED, HOME, JOB, Seed, Shoot};
use crate::{
    chart::{
        cleanup::marks,
        pod::{DEPLOYMENT, Pod},
        tools::{CHART, documents, helm, run, shoot_objects},
    },
    support::Recorded,
};

const EXTRAS: [Kind; 3] = [
    Kind::namespaced("monitoring.coreos.com/v1", "ServiceMonitor", "servicemonitors"),
    Kind::namespaced("monitoring.coreos.com/v1", "PrometheusRule", "prometheusrules"),
    Kind::namespaced("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "verticalpodautoscalers"),
];
const OTHERS: &str = "HibernationPossible";
const HOLDS: &str = "HeldMachinesAbsent";

pub fn policies() -> Value {
    json!([{"name": "web", "pools": ["web"], "timeout": "48h"}])
}

/// Fails a member of the pool, and waits until the Shoot's policy has it held and replaced.
pub async fn fail_one(world: &World) -> Machine {
    let machine = world.until_settled("web").await.remove(0);
    world.fail(&machine).await;
    world.until_replaced(&machine).await;
    let held = world.machine(&machine).await;
    let hours = held.expires_at().expect("a hold").duration_since(Timestamp::now()).as_hours();
    assert_eq!((hours, held.record().text("/terms/drain")), (47, "auto"));
    assert!(world.vm_exists(&machine));
    machine
}

#[tokio::test]
async fn a_shoot_goes_through_every_operation_and_ends_with_a_machine_held_by_its_own_policy() {
    let seed = Seed::start(Options::new(Provider::Gardener).separate_target(), &EXTRAS).await;
    let (world, shoot) = (&seed.world, &seed.shoot(seed.world.namespace()).await);
    let _extension = seed.replica(&world.control_plane().kubeconfig("default"));
    let theirs = json!({"type": OTHERS, "status": "False", "reason": "Webhook", "message": ""});
    shoot.garden().patch_status(Kind::SHOOT, &shoot.name, json!({"status": {"constraints": [theirs]}})).await.unwrap();
    world.create_pool(Pool::new("web", 2)).await;

    let pod = it_is_turned_on(world, shoot).await;
    let machine = fail_one(world).await;
    let (deadline, told) =
        (world.machine(&machine).await.expires_at().unwrap(), shoot.until_constraints(&[OTHERS, HOLDS]).await);
    assert!(told.contains(&format!("{} until {deadline}", machine.node)) && told.contains("destroys 1 VM"), "{told}");

    an_edit_of_the_shoot_gives_notice(world, shoot, &machine).await;
    let state = it_moves_away(world, shoot).await;
    pod.terminate(world).await;
    let pod = it_is_restored_with_the_last_good_policies(shoot, state).await;
    shoot.until(Kind::PRESERVATION_POLICY, "web", "counts the hold", |policy| policy["status"]["holds"] == 1).await;
    assert_eq!(world.machine(&machine).await.expires_at(), Some(deadline));

    it_hibernates_and_wakes(world, shoot, &machine).await;
    it_is_turned_off(world, shoot).await;
    drop(pod);

    let _pod = it_is_turned_on(world, shoot).await;
    fail_one(world).await;
}

async fn it_is_turned_on(world: &World, shoot: &Shoot<'_>) -> Pod {
    let extension = shoot.reconcile(&policies()).await;
    assert_eq!(extension["metadata"]["finalizers"], json!(["extensions.gardener.cloud/machine-preserver"]));
    assert_eq!(extension.condition_status("ControlPlaneHealthy"), "False", "it succeeds before any pod runs");
    assert_eq!(extension.condition_status("SystemComponentsHealthy"), "False");
    assert_eq!(shoot.get(Kind::NAMESPACE, &shoot.name).await.label(GUARDED), Some("true"));
    for kind in EXTRAS {
        assert!(!shoot.get(kind, CONTROLLER).await.is_null(), "{kind:?}");
    }
    let volume = &shoot.get(DEPLOYMENT, CONTROLLER).await["spec"]["template"]["spec"]["volumes"][0];
    assert_eq!(volume.text("/projected/sources/0/secret/name"), "generic-1234");

    let pod = shoot.run_controller().await.until_leading(world).await;
    for kind in ["ControlPlaneHealthy", "SystemComponentsHealthy", "ObservabilityComponentsHealthy"] {
        shoot.until_condition(kind, "True").await;
    }
    let heartbeat = world.control().in_namespace(HOME).get(Kind::LEASE, "gardener-extension-heartbeat").await.unwrap();
    assert!(Timestamp::now().duration_since(heartbeat.unwrap().time("/spec/renewTime").unwrap()).as_secs() < 60);
    pod
}

async fn an_edit_of_the_shoot_gives_notice(world: &World, shoot: &Shoot<'_>, machine: &Machine) {
    let until_left = async |minutes: std::ops::Range<i64>| {
        let left = |machine: &Value| machine.expires_at().map(|at| at.duration_since(Timestamp::now()).as_mins());
        let fits = async || left(&world.machine(machine).await).is_some_and(|left| minutes.contains(&left));
        world.eventually(&format!("{minutes:?} minutes are left"), fits).await;
    };
    let mut edited = policies();
    edited[0]["maxTimeout"] = "1s".into();
    shoot.reconcile(&edited).await;
    until_left(115..121).await;
    shoot.reconcile(&policies()).await;
    until_left(47 * 60..48 * 60).await;
}

/// Returns the state that Gardener saves.
async fn it_moves_away(world: &World, shoot: &Shoot<'_>) -> Value {
    shoot.sync(json!({"spec": {"seedName": "there"}, "status": {"lastOperation": {"type": "Migrate"}}})).await;
    shoot.api.delete(Kind::MANAGED_RESOURCE, CONTROLLER).await.unwrap();
    shoot.until_condition("SystemComponentsHealthy", "False").await;
    assert_eq!(shoot.get(Kind::MANAGED_RESOURCE, CONTROLLER).await, Value::Null, "it is not written again");

    shoot.ask("migrate", &policies()).await;
    let moved = shoot.until_accepted().await;
    assert_eq!((moved.text("/status/lastOperation/type"), moved.items("/metadata/finalizers")), ("Migrate", &[][..]));
    shoot.api.delete(Kind::EXTENSION, TYPE).await.unwrap();
    assert_eq!(shoot.leftovers(&EXTRAS).await, [""; 0]);
    let held = world.machine_objects().await.into_iter().filter(Object::is_held).count();
    assert_eq!((held, world.vms().len()), (1, 3));
    moved["status"]["state"].clone()
}

async fn it_is_restored_with_the_last_good_policies(shoot: &Shoot<'_>, state: Value) -> Pod {
    let no_label = json!({"metadata": {"labels": {GUARDED: null}}});
    shoot.api.patch(Kind::NAMESPACE, &shoot.name, no_label).await.unwrap();
    shoot.sync(json!({"status": {"seedName": "there", "lastOperation": {"type": "Restore"}}})).await;
    let bad = json!([{"name": "web", "timeout": "2 days or so"}]);
    shoot.ask("wait-for-state", &bad).await;
    let waiting = shoot.api.patch_status(Kind::EXTENSION, TYPE, json!({"status": {"state": state}})).await.unwrap();
    assert_eq!(waiting.annotation(OPERATION), Some("wait-for-state"));

    shoot.ask("restore", &bad).await;
    assert_eq!(shoot.until_accepted().await.text("/status/lastOperation/type"), "Restore");
    assert_eq!(shoot.get(Kind::PRESERVATION_POLICY, "web").await["spec"], json!({"pools": ["web"], "timeout": "48h"}));
    assert_eq!(shoot.get(Kind::NAMESPACE, &shoot.name).await.label(GUARDED), Some("true"));
    let pod = shoot.run_controller().await;
    shoot.sync(json!({"status": {"lastOperation": {"state": "Succeeded"}}})).await;
    pod
}

async fn it_hibernates_and_wakes(world: &World, shoot: &Shoot<'_>, machine: &Machine) {
    let replicas = async |count: u32| {
        shoot
            .until(DEPLOYMENT, CONTROLLER, &format!("has {count} replicas"), |it| it["spec"]["replicas"] == count)
            .await
    };
    world.pause_manager().await;
    shoot
        .sync(json!({"spec": {"hibernation": {"enabled": true}}, "status": {"lastOperation": {"type": "Reconcile"}}}))
        .await;
    shoot.ask("reconcile", &policies()).await;
    let waits = |extension: &Value| extension.text("/status/lastOperation/description").contains(&machine.name);
    assert!(!gardenlet::is_accepted(&shoot.until(Kind::EXTENSION, TYPE, "waits for the VM", waits).await));
    let is_hurried = |machine: &Value| machine.is_deleting() && machine.label("force-deletion") == Some("True");
    shoot.until(Kind::GARDENER_MACHINE, &machine.name, "is deleted without a drain", is_hurried).await;
    world.resume_manager();
    shoot.until_accepted().await;
    assert!(!world.vm_exists(machine));
    shoot.until_constraints(&[OTHERS]).await;
    replicas(1).await;

    shoot.sync(json!({"status": {"hibernated": true}})).await;
    replicas(0).await;
    assert_eq!(shoot.until_condition("ControlPlaneHealthy", "True").await["status"], "True");
    shoot.sync(json!({"spec": {"hibernation": {"enabled": false}}})).await;
    shoot.reconcile(&policies()).await;
    replicas(1).await;
    shoot.sync(json!({"status": {"hibernated": false}})).await;
}

async fn it_is_turned_off(world: &World, shoot: &Shoot<'_>) {
    let failed = fail_one(world).await;
    world.hold(&world.members("web").await[0]).await;
    shoot.until_constraints(&[OTHERS, HOLDS]).await;

    shoot.api.delete(Kind::EXTENSION, TYPE).await.unwrap();
    let job = shoot.until(JOB, "machine-preserver-gardener-cleanup", "is there", |job| !job.is_null()).await;
    assert!(Pod::start(world, &job).until_exit(world).await);
    assert!(!shoot.get(Kind::EXTENSION, TYPE).await.is_null(), "it waits for the Job's word on the Nodes");
    shoot.api.patch_status(JOB, job.name(), json!({"status": {"succeeded": 1}})).await.unwrap();

    shoot.until(Kind::EXTENSION, TYPE, "is gone", Value::is_null).await;
    assert!(!world.vm_exists(&failed));
    assert_eq!((marks(world).await, shoot.leftovers(&EXTRAS).await), (vec![], vec![]));
    assert_eq!(shoot.get(Kind::NAMESPACE, &shoot.name).await.label(GUARDED), None);
    shoot.until_constraints(&[OTHERS]).await;
}

#[tokio::test]
async fn a_shoot_moves_from_its_own_release_to_the_extension_and_is_never_unguarded() {
    let seed = Seed::alone().await;
    let (world, shoot) = (&seed.world, &seed.shoot(seed.world.namespace()).await);
    run(&mut helm(world, &["install", "own", CHART, "--skip-crds", "--set=gardener.enabled=true"]));
    let release = documents(&run(&mut helm(world, &["get", "manifest", "own"])));
    let in_shoot = world.target().apply_yaml(&shoot_objects(&release)).await.unwrap();
    let old = Pod::lead(world, &shoot.get(DEPLOYMENT, TYPE).await).await;
    world.policy("operators", json!({"timeout": "48h", "drain": "force"})).await;
    shoot.until(Kind::PRESERVATION_POLICY, "operators", "is read", |policy| !policy["status"].is_null()).await;
    world.create_pool(Pool::new("web", 2)).await;
    let healthy = &world.members("web").await[0];
    world.hold(healthy).await;
    let deadline = world.machine(healthy).await.expires_at();

    let take_over = async {
        // The garden's kubeconfig is not there, which stops nothing.
        let extension = seed.replica(&world.scratch_path("missing"));
        shoot.reconcile(&json!([])).await;
        let new = shoot.run_controller().await;
        shoot.until_condition("ControlPlaneHealthy", "True").await;

        let mut uninstall = tokio::process::Command::from(helm(world, &["uninstall", "own", "--no-hooks"]));
        assert!(uninstall.output().await.unwrap().status.success());
        old.terminate(world).await;
        for object in
            in_shoot.iter().filter(|object| object.annotation("resources.gardener.cloud/keep-object").is_none())
        {
            // Seed and shoot share an API server here, which enforces the release's removal policy a moment longer.
            let is_deleted = async || world.target().delete_object(object).await.is_ok();
            world.eventually("the resource manager deletes the object", is_deleted).await;
        }
        let pods = (extension, new.until_leading(world).await);
        world.stays("the hold stands", async || world.node(healthy).await.is_held()).await;
        pods
    };
    let is_open = async || world.manager_may_delete(healthy).await || world.autoscaler_may_taint(healthy).await;
    let _pods = tokio::select! {
        pods = take_over => pods,
        _ = sandbox::poll(std::time::Duration::MAX, is_open) => panic!("the held machine was unguarded"),
    };
    assert_eq!(world.machine(healthy).await.expires_at(), deadline);
    assert_eq!(shoot.get(Kind::PRESERVATION_POLICY, "operators").await.text("/spec/timeout"), "48h");
}
