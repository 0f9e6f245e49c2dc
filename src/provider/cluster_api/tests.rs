//! Cluster API's objects go in, and facts come out.

use serde_json::json;

use super::{
    CONTROL_PLANE, MACHINE_POOL,
    objects::{self, DELETE_MACHINE, HEALTH_CHECK, MOVE_PENDING, NODE_HEALTHY},
};
use crate::{
    base::Length,
    hold::{Lifecycle, MarkKey, Refusal, Status, When},
    installation::Kind,
    provider::fixture::{Object, Scene, minute},
};

fn unchecked(name: &str) -> Object {
    Object::new(name).owned_by("MachineSet", "set").with("status.nodeRef.name", name)
}

fn healthy(name: &str) -> Object {
    unchecked(name).condition(HEALTH_CHECK, "True", minute(0)).condition(NODE_HEALTHY, "True", minute(0))
}

fn failed(name: &str) -> Object {
    healthy(name).condition(HEALTH_CHECK, "False", minute(5))
}

/// A set of one machine, whose controller has acted on that.
fn shrunk() -> Object {
    Object::set("set", 1).with("metadata.generation", 2).with("status.observedGeneration", 2)
}

fn scene(set: &Object, machines: &[Object]) -> Scene {
    let mut scene = Scene::new(Kind::ClusterApi);
    scene.deployment(&Object::new("pool")).set(set);
    for machine in machines {
        scene.machine(machine);
    }
    scene
}

#[test]
fn the_health_check_gives_the_status() {
    for (machine, status) in [
        (Object::new("a"), Status::Starting),
        (unchecked("a"), Status::Unwatched),
        (healthy("a"), Status::Running),
        (healthy("a").condition(NODE_HEALTHY, "Unknown", minute(1)), Status::Unhealthy),
        (failed("a"), Status::Failed { id: minute(5).to_string() }),
        (failed("a").detached(), Status::Unwatched),
    ] {
        assert_eq!(scene(&shrunk(), std::slice::from_ref(&machine)).facts("a").0.status, status, "{}", machine.text());
    }
}

#[test]
fn machines_of_the_control_plane_and_of_machine_pools_cannot_be_held() {
    let scene =
        scene(&shrunk(), &[healthy("a"), healthy("b").label(CONTROL_PLANE, ""), healthy("c").label(MACHINE_POOL, "p")]);
    let refusals = ["a", "b", "c"].map(|name| scene.facts(name).0.unsupported);
    assert_eq!(refusals, [None, Some(Refusal::ControlPlane), Some(Refusal::NotReplaceable)]);
}

#[test]
fn a_set_picks_in_its_own_order_and_any_other_pick_is_a_late_guess() {
    let (sure, guess) = (Length::seconds(3).after(minute(10)), Length::seconds(30).after(minute(10)));
    // The held machine is the first by name, and the younger.
    let machines = [healthy("a").created(minute(1)).held(), healthy("b")];
    for (set, from) in [
        (shrunk(), sure),
        (shrunk().with("spec.deletion.order", "Newest"), sure),
        (shrunk().with("spec.deletion.order", "Oldest"), guess),
        (shrunk().with("spec.deletePolicy", "Oldest"), guess),
        (shrunk().with("spec.deletion.order", "SomethingNew"), sure),
    ] {
        let scene = scene(&set, &machines);
        assert_eq!((scene.wanted_from("a"), scene.pick_is_a_guess("a")), (Some(from), from == guess), "{}", set.text());
        assert_eq!(scene.wanted_from("b"), None);
    }
}

#[test]
fn a_hold_is_not_picked_while_another_machine_surely_goes_first() {
    for other in [
        failed("b"),
        healthy("b").annotation(DELETE_MACHINE, ""),
        healthy("b").deleting(),
        healthy("b").annotation(MOVE_PENDING, ""),
    ] {
        let text = other.text();
        assert_eq!(scene(&shrunk(), &[healthy("a").held(), other]).wanted_from("a"), None, "{text}");
    }
}

#[test]
fn a_set_that_has_not_acted_yet_is_stuck_only_if_it_has_no_choice() {
    let behind = shrunk().with("status.observedGeneration", 1);
    assert_eq!(scene(&behind, &[healthy("a").held(), healthy("b")]).wanted_from("a"), None);
    let all_held = scene(&behind, &[healthy("a").held(), healthy("b").held()]);
    assert_eq!(["a", "b"].map(|name| all_held.wanted_from(name).is_some()), [true, false]);
    let refused = behind.with("status.conditions", [json!({"observedGeneration": 2})]);
    assert!(scene(&refused, &[healthy("a").held(), healthy("b")]).wanted_from("a").is_some());
}

#[test]
fn a_machine_leaves_a_set_with_labels_of_its_own_but_stays_in_its_cluster() {
    let selector = json!({"team": "a", super::CLUSTER_NAME: "c"});
    let outside = scene(&shrunk().with("spec.selector.matchLabels", selector), &[healthy("a")])
        .facts("a")
        .0
        .marks
        .during(When::Outside)
        .clone();
    assert_eq!(outside.get(&MarkKey::label("team")), Some(&None));
    assert_eq!(outside.get(&MarkKey::label(super::CLUSTER_NAME)), None);
}

#[test]
fn a_detached_machine_goes_with_its_deployment_unless_the_cluster_is_moving() {
    let mut scene = scene(&shrunk(), &[healthy("a").detached()]);
    let lifecycle = |scene: &Scene| scene.provider.lifecycle(&scene.fleet, scene.fleet.machine("a").unwrap());
    assert_eq!(lifecycle(&scene), Lifecycle::Running);
    scene.fleet.deployments.clear();
    assert_eq!(lifecycle(&scene), Lifecycle::Deleting);
    scene.fleet.cluster.lifecycle =
        objects::cluster(Object::new("cluster").deleting().with("spec.paused", true).json()).lifecycle;
    assert_eq!(lifecycle(&scene), Lifecycle::Moving);
}

#[test]
fn a_failed_health_check_says_what_is_wrong() {
    let check =
        serde_json::json!([{"type": "HealthCheckSucceeded", "status": "False", "reason": "NodeStartupTimeout"}]);
    let machine = super::objects::machine(&Object::new("a").with("status.conditions", check).text()).unwrap();
    assert_eq!(machine.complaint.unwrap().to_string(), "pool manager (NodeStartupTimeout)");
}

#[test]
fn a_detached_machine_stays_failed_while_the_reason_of_its_health_check_stands() {
    let blaming = |message: &str| {
        let check =
            json!({"type": HEALTH_CHECK, "status": "False", "message": message, "lastTransitionTime": minute(5)});
        unchecked("a").with("status.conditions", [check]).detached()
    };
    let on_node =
        "Health check failed:\n  * Condition GpuOk on Node is reporting status False with reason X for more than 1m";
    let on_machine = "Condition InfrastructureReady on Machine is reporting status False for more than 1m";
    let node = |kind, status| Object::ready_node("a").condition(kind, status, minute(1));
    for (machine, node, is_failed) in [
        (blaming("").annotation("cluster.x-k8s.io/remediate-machine", ""), node("GpuOk", "True"), true),
        (blaming(on_node), node("GpuOk", "False"), true),
        (blaming(on_node), node("GpuOk", "True"), false),
        (blaming(on_node), node("DiskPressure", "True"), false),
        (blaming(on_machine).condition("InfrastructureReady", "False", minute(1)), node("GpuOk", "True"), true),
        (blaming(on_machine).condition("InfrastructureReady", "True", minute(6)), node("GpuOk", "True"), false),
        (blaming("in other words"), node("KernelDeadlock", "True"), true),
    ] {
        let status = scene(&shrunk(), std::slice::from_ref(&machine)).node(&node).facts("a").0.status;
        assert_eq!(status != Status::Unwatched, is_failed, "{} on {}", machine.text(), node.text());
    }
}
