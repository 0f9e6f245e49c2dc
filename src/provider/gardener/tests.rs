//! MCM's objects go in, and facts come out.

use serde_json::json;

use super::{POOL, PRIORITY, SELECTED_FOR_UPDATE, objects, settings};
use crate::{
    hold::{Cordon, Length, Lifecycle, Origin, OwnersEdit, Slot, Status, Vm},
    installation::Kind,
    provider::{
        autoscaler,
        fixture::{Object, Scene, minute},
    },
};

fn running(name: &str) -> Object {
    Object::mcm_machine(name, "Running")
}

fn scene(replicas: u32, machines: &[Object]) -> Scene {
    let mut scene = Scene::new(Kind::Gardener);
    scene.deployment(&Object::new("pool").label(POOL, "gpu").with("spec", json!({})));
    scene.set(&Object::set("set", replicas).with("spec.selector.matchLabels", json!({"zone": "z1"})));
    for machine in machines {
        scene.machine(machine).node(&Object::ready_node(machine.name()));
    }
    scene
}

#[test]
fn the_phase_gives_the_status() {
    for (phase, status) in [
        ("Running", Status::Running),
        ("Pending", Status::Starting),
        ("SomethingNew", Status::Starting),
        ("Unknown", Status::Unhealthy),
        ("CrashLoopBackOff", Status::Unhealthy),
        ("InPlaceUpdateFailed", Status::Unhealthy),
        ("Failed", Status::Failed { id: minute(5).to_string() }),
    ] {
        assert_eq!(objects::machine(&Object::mcm_machine("a", phase).text()).unwrap().status, status, "{phase}");
    }
}

#[test]
fn a_bare_machine_has_no_vm_and_a_malformed_one_is_an_error() {
    let bare = objects::machine(&Object::new("a").text()).unwrap();
    assert_eq!((bare.status, bare.vm, bare.node), (Status::Starting, Vm::Never, None));
    assert!(objects::machine(&running("a").with("status.currentStatus.phase", 7).text()).is_err());
}

#[test]
fn an_unknown_machine_is_given_up_after_its_health_timeout() {
    let unknown = || Object::mcm_machine("a", "Unknown");
    for (machine, expected) in [
        (unknown(), Some(minute(15))),
        (unknown().with("spec.healthTimeout", "2m0s"), Some(minute(7))),
        (unknown().with("spec.disableHealthTimeout", true), None),
        (running("a"), None),
    ] {
        assert_eq!(objects::machine(&machine.text()).unwrap().gives_up_at, expected);
    }
}

#[test]
fn a_set_removes_by_priority_then_by_phase_then_the_oldest() {
    let failed = |name| Object::mcm_machine(name, "Failed");
    for (case, held, other, is_wanted) in [
        ("raised priority", failed("a").annotation(PRIORITY, "1000"), running("b"), false),
        ("lower priority", running("a").annotation(PRIORITY, "2"), failed("b"), true),
        ("worse phase", failed("a").created(minute(1)), running("b"), true),
        ("better phase", running("a"), failed("b").created(minute(1)), false),
        ("older", running("a"), running("b").created(minute(1)), true),
        ("younger", running("a").created(minute(1)), running("b"), false),
        ("a tie", running("a"), running("b"), false),
    ] {
        let machines = [held.held(), other];
        assert_eq!(scene(1, &machines).wanted_from("a").is_some(), is_wanted, "{case}");
        assert_eq!(scene(2, &machines).wanted_from("a"), None, "{case}, without a surplus");
    }
}

#[test]
fn a_machine_that_the_autoscaler_has_condemned_is_a_guess_until_its_set_shrinks() {
    let machines = [running("a").annotation(PRIORITY, "1").held(), running("b")];
    let (before, after) = (scene(2, &machines), scene(1, &machines));
    assert!(before.wanted_from("a").is_some() && before.pick_is_a_guess("a"));
    assert!(after.wanted_from("a").is_some() && !after.pick_is_a_guess("a"));
    assert!(!before.facts("a").0.marks.healthy.contains_key(&Slot::annotation(PRIORITY)));
    assert_eq!(before.facts("b").0.marks.healthy[&Slot::annotation(PRIORITY)].as_deref(), Some("1000"));
}

#[test]
fn of_the_failed_holds_that_block_a_sibling_one_gives_way_at_a_time() {
    let failed = |name| Object::mcm_machine(name, "Failed").held();
    let scene = scene(3, &[failed("a"), failed("b"), Object::mcm_machine("c", "Unknown")]);
    assert_eq!(["a", "b"].map(|name| scene.facts(name).0.set.unwrap().blocks_from), [Some(minute(15)), None]);
}

#[test]
fn a_detached_machine_loses_its_sets_labels_and_has_room_only_if_the_set_is_short() {
    let machines = [running("a").detached(), running("b")];
    let facts = |replicas| scene(replicas, &machines).facts("a").0;
    assert_eq!([1, 2].map(|replicas| facts(replicas).set.unwrap().has_room), [false, true]);
    assert_eq!(
        facts(1).marks.outside,
        ["machine-template-hash", "name", "zone"].map(|key| (Slot::label(key), None)).into()
    );
    assert_eq!(scene(1, &machines).pool("a"), "gpu");
}

#[test]
fn a_detached_machine_has_no_controller_until_it_is_handed_back() {
    let scene = scene(1, &[running("a")]);
    let origin = Origin { set: "set".into(), deployment: Some("pool".into()) };
    let owners = |edit| -> Vec<_> {
        let owners = scene.provider.owners(&scene.fleet, scene.fleet.machine("a").unwrap(), &edit).unwrap();
        owners.into_iter().map(|owner| (owner.name.to_string(), owner.controller)).collect()
    };
    assert_eq!(owners(OwnersEdit::Detach(origin.clone())), [("set".to_owned(), None), ("pool".to_owned(), None)]);
    assert_eq!(owners(OwnersEdit::HandBack(origin)), [("set".to_owned(), Some(true))]);
}

#[test]
fn a_cordon_with_a_programs_sign_is_not_a_persons() {
    let cordoned = || Object::ready_node("a").cordoned();
    for (node, cordon) in [
        (cordoned(), Cordon::ByPerson),
        (cordoned().tainted(autoscaler::CHOSEN), Cordon::ByProgram),
        (cordoned().label(SELECTED_FOR_UPDATE, "true"), Cordon::ByProgram),
        (cordoned().condition("Terminating", "True", minute(1)), Cordon::ByProgram),
    ] {
        assert_eq!(scene(1, &[running("a")]).node(&node).facts("a").1.cordon, cordon, "{}", node.text());
    }
}

#[test]
fn mcms_count_is_summed_over_the_zones_and_the_larger_annotation_wins() {
    let mut scene = Scene::new(Kind::Gardener);
    for (zone, count, timeout) in [("z1", 1, "2h"), ("z2", 2, "5h"), ("z3", 0, "soon")] {
        let deployment = Object::new(zone).label(POOL, "gpu").with("spec.autoPreserveFailedMachineMax", count);
        scene.deployment(
            &deployment
                .annotation(settings::POOL_COUNT, &count.to_string())
                .annotation(settings::POOL_TIMEOUT, timeout),
        );
    }
    let layers = scene.provider.own_settings(&scene.fleet, "gpu");
    let said: Vec<_> =
        layers.iter().map(|it| (it.values.auto_preserve_max, it.values.timeout, it.problems.len())).collect();
    assert_eq!(said, [(Some(2), Some(Length::hours(5)), 1), (Some(3), None, 0)]);
}

#[test]
fn the_shoot_gives_the_life_cycle() {
    let shoot = || Object::new("shoot");
    let operation =
        |kind: &str, state: &str| shoot().with("status.lastOperation", json!({"type": kind, "state": state}));
    for (shoot, lifecycle) in [
        (shoot(), Lifecycle::Running),
        (shoot().deleting(), Lifecycle::Deleting),
        (shoot().with("spec.hibernation.enabled", true), Lifecycle::Hibernating),
        (shoot().with("spec.seedName", "new").with("status.seedName", "old"), Lifecycle::Moving),
        (operation("Migrate", "Processing").deleting(), Lifecycle::Moving),
        (operation("Restore", "Processing"), Lifecycle::Moving),
        (operation("Restore", "Succeeded"), Lifecycle::Running),
    ] {
        assert_eq!(objects::lifecycle(&json!({"spec": {"shoot": shoot.json()}})), lifecycle, "{}", shoot.text());
    }
}
