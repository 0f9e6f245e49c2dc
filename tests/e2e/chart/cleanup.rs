//! `machine-preserver cleanup`, under the controller's own RBAC.

use std::{process::Command, time::Duration};

use sandbox::{Controller, Identity, Machine, Object, Pool, Provider, World};
use serde_json::{Value, json};

use super::tools::{PRESERVE, outcome};
use crate::CONTROLLER;

pub async fn hold_healthy(world: &World, machine: &Machine) {
    world.annotate_node(machine, &[(PRESERVE, "now")]).await;
    world.eventually("the node is held", async || world.node(machine).await.is_held()).await;
}

/// Holds a machine, fails it, and waits for its replacement.
pub async fn hold_failed(world: &World, machine: &Machine) {
    hold_healthy(world, machine).await;
    world.fail(machine).await;
    world.until_replaced(machine).await;
    world.until_event(machine, "Drained").await;
}

/// The Nodes and machines that show anything of a request or a hold.
pub async fn marks(world: &World) -> Vec<String> {
    let signs =
        ["machine-preserver.io/", "sapcloud.io/preserve", "Preserved", world.provider().scale_down_annotation()];
    let mut objects = [world.nodes().await, world.machine_objects().await].concat();
    for object in &mut objects {
        object["metadata"]["managedFields"].take();
    }
    objects.iter().map(Value::to_string).filter(|text| signs.iter().any(|sign| text.contains(sign))).collect()
}

fn cleanup_command(world: &World) -> Command {
    let account = Identity::service_account(world.namespace(), "machine-preserver");
    let mut command = Command::new(CONTROLLER);
    command.arg("cleanup").args(world.product_arguments()).args(["--node-selector", &world.node_selector()]);
    command.arg("--kubeconfig").arg(world.control_plane().kubeconfig_as(&account, world.namespace()));
    command.arg("--timeout=45s");
    command
}

fn cleanup(world: &World, flags: &[&str]) -> Result<String, String> {
    outcome(cleanup_command(world).args(flags))
}

/// What a hold may change on a Node and its machine.
async fn looks(world: &World, machine: &Machine) -> Value {
    let look = |object: Value| {
        let metadata = &object["metadata"];
        json!([metadata["labels"], metadata["annotations"], metadata["ownerReferences"], object["spec"]["taints"]])
    };
    json!([look(world.node(machine).await), look(world.machine(machine).await)])
}

/// A leader with a healthy hold, a failed one, and a machine that waits for a failure.
struct Scene {
    controller: Controller,
    healthy: Machine,
    failed: Machine,
    armed: Machine,
    untouched: [Value; 2],
    world: World,
}

impl Scene {
    async fn start(provider: Provider) -> Self {
        let world = World::start(provider).await;
        let [healthy, failed, armed] = <[Machine; 3]>::try_from(world.create_pool(Pool::new("web", 3)).await).unwrap();
        let controller = world.controller(CONTROLLER).leader_election().start().await;
        let untouched = [looks(&world, &healthy).await, looks(&world, &armed).await];
        world.annotate_node(&armed, &[(PRESERVE, "when-failed")]).await;
        let is_armed = async || world.node(&armed).await.annotation("machine-preserver.io/state") == Some("armed");
        world.eventually("the request is seen", is_armed).await;
        hold_healthy(&world, &healthy).await;
        world.annotate_node(&failed, &[("machine-preserver.io/owner", "night shift")]).await;
        hold_failed(&world, &failed).await;
        Self { controller, healthy, failed, armed, untouched, world }
    }

    async fn assert_nothing_is_left(&self) {
        let world = &self.world;
        if world.provider().has_sets() {
            assert!(!world.vm_exists(&self.failed), "the detached VM is gone by the time cleanup returns");
        }
        world.until_gone(&self.failed).await;
        // A request that has started no hold is its author's, and no mark of ours.
        assert_eq!(world.node(&self.armed).await.annotation(PRESERVE), Some("when-failed"));
        world.unannotate_node(&self.armed, &[PRESERVE]).await;
        assert_eq!(marks(world).await, [""; 0]);
        assert_eq!([looks(world, &self.healthy).await, looks(world, &self.armed).await], self.untouched);
        assert_eq!(world.vms().len(), 3);
    }
}

#[tokio::test]
async fn cleanup_lists_the_machines_that_it_would_destroy_and_changes_nothing() {
    let mut scene = Scene::start(Provider::Gardener).await;
    scene.controller.terminate().await;
    let requests = scene.world.controller_requests().len();

    let refusal = cleanup(&scene.world, &[]).unwrap_err();
    let rehearsal = cleanup(&scene.world, &["--dry-run", "--yes"]).unwrap();
    assert!(refusal.contains("--yes"), "{refusal}");
    for text in [refusal, rehearsal] {
        assert!(text.contains(&scene.failed.name) && text.contains("night shift"), "{text}");
        assert!(!text.contains(&scene.healthy.name) && text.contains("Nothing was changed"), "{text}");
    }
    let since = scene.world.controller_requests().split_off(requests);
    assert!(!since.is_empty() && since.iter().all(|request| !request.is_write() || request.dry_run), "{since:#?}");
    assert!(scene.world.vm_exists(&scene.failed));
}

#[tokio::test]
async fn cleanup_leaves_no_mark_and_no_detached_vm_after_a_crash_on_every_provider() {
    for provider in Provider::ALL {
        let mut scene = Scene::start(provider).await;
        scene.controller.kill();
        let report = cleanup(&scene.world, &["--yes"]).unwrap();
        assert!(report.contains("ends 2 hold"), "{report}");
        scene.assert_nothing_is_left().await;
    }
}

#[tokio::test]
async fn a_cleanup_that_succeeds_does_not_warn_of_its_own_end() {
    let world = World::start(Provider::Gardener).await;
    let machine = world.create_pool(Pool::new("web", 1)).await.remove(0);
    let mut controller = world.start_controller(CONTROLLER).await;
    hold_healthy(&world, &machine).await;
    controller.terminate().await;

    let output = cleanup_command(&world).output().unwrap();

    let log = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && log.contains("leading") && !log.contains("no longer leading"), "{log}");
}

#[tokio::test]
async fn a_running_controller_stands_aside_for_cleanup_and_marks_nothing_again() {
    let scene = Scene::start(Provider::Gardener).await;
    // A freeze does not keep a hold from ending here.
    scene.world.policy("frozen", json!({"frozen": true})).await;
    cleanup(&scene.world, &["--yes"]).unwrap();
    scene.assert_nothing_is_left().await;

    let Scene { world, controller, healthy, .. } = &scene;
    world.annotate_node(healthy, &[(PRESERVE, "now")]).await;
    let is_idle = async || !controller.is_leader().await && !world.machine(healthy).await.is_held();
    world.consistently(Duration::from_secs(3), "the controller stays idle", is_idle).await;
}
