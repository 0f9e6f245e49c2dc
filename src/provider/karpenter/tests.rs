//! Karpenter's objects go in, and facts come out.

use serde_json::json;

use super::{DISRUPTED, DO_NOT_DISRUPT, DO_NOT_REPAIR, POOL, repair::TERMINATION};
use crate::{
    hold::{Cordon, MarkKey, Status, Vm, When},
    installation::Kind,
    provider::fixture::{Object, Scene, minute},
};

fn claim() -> Object {
    let claim = Object::new("a").label(POOL, "gpu").condition("Registered", "True", minute(0));
    claim.with("status.providerID", "vm").with("status.nodeName", "node")
}

fn given_up() -> Object {
    claim().annotation(TERMINATION, &minute(5).to_string())
}

fn scene(claim: &Object, node: &Object) -> Scene {
    let mut scene = Scene::new(Kind::Karpenter);
    scene.machine(claim).node(node);
    scene
}

#[test]
fn a_claim_has_failed_from_when_repair_gives_it_up_until_its_node_gets_well() {
    let (failed, ready) = (Status::Failed { id: minute(5).to_string() }, || Object::ready_node("node"));
    let healed = || ready().condition("DiskReady", "True", minute(6));
    for (case, claim, node, status) in [
        ("new", Object::new("a"), ready(), Status::Starting),
        ("registered", claim(), ready(), Status::Unwatched),
        ("not ready", given_up(), ready().condition("Ready", "Unknown", minute(6)), failed.clone()),
        ("ready all along", given_up(), ready().condition("DiskReady", "False", minute(1)), failed.clone()),
        ("ready again", given_up(), ready().condition("Ready", "True", minute(6)), Status::Unwatched),
        ("its condition has healed", given_up(), healed(), Status::Unwatched),
        ("a second one is bad", given_up(), healed().condition("GpuXid", "True", minute(7)), failed.clone()),
        ("a second one has turned bad", given_up(), ready().condition("GpuXid", "True", minute(7)), failed),
        ("being deleted", given_up().deleting(), ready(), Status::Unwatched),
    ] {
        assert_eq!(scene(&claim, &node).facts("a").0.status, status, "{case}");
    }
}

#[test]
fn the_vm_goes_with_the_node() {
    let vm = |claim: Object, node| scene(&claim, &Object::ready_node(node)).facts("a").0.vm;
    assert_eq!(
        [vm(Object::new("a"), "node"), vm(claim(), "node"), vm(claim(), "other")],
        [Vm::Never, Vm::Exists, Vm::Gone]
    );
}

#[test]
fn expiry_wants_only_a_claim_that_is_not_held() {
    let expiring = |after: &str| claim().with("spec.expireAfter", after);
    let wanted_from = |claim: Object| scene(&claim, &Object::ready_node("node")).wanted_from("a");
    assert_eq!(
        [expiring("2h"), expiring("Never"), expiring("2h").held()].map(wanted_from),
        [Some(minute(120)), None, None]
    );
}

#[test]
fn a_held_node_is_kept_from_disruption() {
    let scene = scene(&claim(), &Object::ready_node("node"));
    let (machine, node) = scene.facts("a");
    assert_eq!(
        node.marks.clone().during(When::Held).clone(),
        [DO_NOT_DISRUPT, DO_NOT_REPAIR].map(|key| (MarkKey::annotation(key), Some("true".into()))).into()
    );
    assert_eq!(machine.traces_of_failure, [MarkKey::annotation(TERMINATION)]);
    assert_eq!(scene.pool("a"), "gpu");
}

#[test]
fn a_failed_node_leaves_its_pool_by_a_label_only_while_it_is_not_ready_or_blocks_the_repair_of_another() {
    let sick = |name| Object::ready_node(name).condition("StorageReady", "False", minute(1));
    let is_unlabelled = |node: Object, other_claim: Object, other_node: Object| {
        let mut scene = scene(&claim().detached(), &node);
        scene.machine(&other_claim.with("metadata.name", "b").with("status.nodeName", "other")).node(&other_node);
        scene.facts("a").1.marks.clone().during(When::Outside).contains_key(&MarkKey::label(POOL))
    };
    assert!(is_unlabelled(sick("node").condition("Ready", "Unknown", minute(1)), claim(), Object::ready_node("other")));
    assert!(is_unlabelled(sick("node"), claim(), sick("other")));
    assert!(!is_unlabelled(sick("node"), claim(), Object::ready_node("other")));
    assert!(!is_unlabelled(sick("node"), claim().held(), sick("other")));
}

#[test]
fn of_the_disruptions_that_a_claim_shows_only_a_repair_is_a_failure_and_is_fought() {
    let node = Object::ready_node("node").condition("Ready", "False", minute(1)).tainted(DISRUPTED);
    for (reason, is_failure) in [("Unhealthy", true), ("Underutilized", false)] {
        let shown =
            json!({"type": "DisruptionReason", "status": "True", "reason": reason, "lastTransitionTime": minute(4)});
        let (machine, node) = scene(&claim().with("status.conditions", [shown]), &node).facts("a");
        assert_eq!(
            (machine.status == Status::Failed { id: minute(4).to_string() }, node.doomed),
            (is_failure, !is_failure)
        );
    }
}

#[test]
fn a_node_whose_disruption_has_begun_is_past_saving() {
    let cordoned = Object::ready_node("node").cordoned();
    let facts = [cordoned.clone(), cordoned.tainted(DISRUPTED)].map(|node| scene(&claim(), &node).facts("a").1);
    assert_eq!(facts.map(|node| (node.doomed, node.cordon)), [(false, Cordon::ByPerson), (true, Cordon::ByProgram)]);
}
