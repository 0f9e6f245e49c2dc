//! MCM's objects go in, and facts come out.

use jiff::Timestamp;
use serde_json::json;

use super::{
    PRIORITY, in_place,
    objects::{self, POOL},
    settings, shoot,
};
use crate::{
    base::Length,
    hold::{Condition, Cordon, Drain, Lifecycle, MarkKey, Origin, OwnersEdit, State, Status, Vm, When, keys},
    installation::Kind,
    provider::{
        autoscaler,
        fixture::{Object, Scene, held_record, minute},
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
        ("InPlaceUpdating", Status::Running),
        ("InPlaceUpdateSuccessful", Status::Running),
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
    assert!(
        !before.facts("a").0.marks.clone().during(When::Spared).clone().contains_key(&MarkKey::annotation(PRIORITY))
    );
    assert_eq!(
        before.facts("b").0.marks.clone().during(When::Spared).clone()[&MarkKey::annotation(PRIORITY)].as_deref(),
        Some("1000")
    );
}

#[test]
fn of_the_failed_holds_that_block_a_sibling_one_gives_way_at_a_time() {
    let failed = |name| Object::mcm_machine(name, "Failed").held();
    let scene = scene(3, &[failed("a"), failed("b"), Object::mcm_machine("c", "Unknown")]);
    assert_eq!(["a", "b"].map(|name| scene.facts(name).0.set.unwrap().blocks_from), [Some(minute(15)), None]);
}

#[test]
fn a_detached_machine_loses_its_sets_labels_and_has_no_room_in_a_set_that_wants_no_machines() {
    let machines = [running("a").detached(), running("b")];
    let facts = |replicas| scene(replicas, &machines).facts("a").0;
    assert_eq!([0, 2].map(|replicas| facts(replicas).set.unwrap().has_room), [false, true]);
    assert_eq!(
        facts(1).marks.clone().during(When::Outside).clone(),
        ["machine-template-hash", "name", "zone"].map(|key| (MarkKey::label(key), None)).into()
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
fn a_detached_machine_is_owned_by_its_deployment_even_if_that_is_not_in_the_cache() {
    let mut scene = scene(1, &[running("a")]);
    scene.fleet.deployments.clear();
    let edit = OwnersEdit::Detach(Origin { set: "set".into(), deployment: Some("pool".into()) });
    let owners = scene.provider.owners(&scene.fleet, scene.fleet.machine("a").unwrap(), &edit).unwrap();
    let owners: Vec<_> = owners.iter().map(|owner| (&*owner.name, owner.controller)).collect();
    assert_eq!(owners, [("set", None), ("pool", None)]);
}

#[test]
fn a_cordon_with_a_programs_sign_is_not_a_persons() {
    let cordoned = || Object::ready_node("a").cordoned();
    for (node, cordon) in [
        (cordoned(), Cordon::ByPerson),
        (cordoned().tainted(autoscaler::CHOSEN), Cordon::ByProgram),
        (cordoned().label(in_place::SELECTED, "true"), Cordon::ByProgram),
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
    let at = |observed: u32| shoot().with("metadata.generation", 2).with("status.observedGeneration", observed);
    for (shoot, lifecycle) in [
        (at(2).with("spec.hibernation.enabled", true), Lifecycle::Hibernating),
        (at(1).with("spec.hibernation.enabled", true), Lifecycle::Running),
        (at(1).with("spec.hibernation.enabled", true).with("status.hibernated", true), Lifecycle::Hibernating),
        (at(1).deleting(), Lifecycle::Running),
        (at(1).with("spec.seedName", "new").with("status.seedName", "old"), Lifecycle::Running),
        (shoot(), Lifecycle::Running),
        (shoot().deleting(), Lifecycle::Deleting),
        (shoot().with("spec.hibernation.enabled", true), Lifecycle::Hibernating),
        (shoot().with("spec.seedName", "new").with("status.seedName", "old"), Lifecycle::Moving),
        (operation("Migrate", "Processing").deleting(), Lifecycle::Moving),
        (operation("Restore", "Processing"), Lifecycle::Moving),
        (operation("Restore", "Succeeded"), Lifecycle::Running),
    ] {
        assert_eq!(shoot::shoot_lifecycle(&json!({"spec": {"shoot": shoot.json()}})), lifecycle, "{}", shoot.text());
    }
}

fn unsafe_from(scene: &Scene) -> Option<Timestamp> {
    scene.facts("a").0.set.unwrap().unsafe_from
}

fn blocks_reconcile(scene: &Scene) -> bool {
    scene
        .facts("a")
        .0
        .warnings
        .iter()
        .any(|(when, warning)| (*when, warning.name()) == (When::DownInSet, "ReconcileBlocked"))
}

fn with_next_set(mut scene: Scene) -> Scene {
    scene.set(&Object::set("next", 0).annotation("deployment.kubernetes.io/revision", "2"));
    scene
}

fn with_shoot(mut scene: Scene, state: &str, [minimum, maximum]: [u32; 2]) -> Scene {
    let workers = json!([{"name": "gpu", "minimum": minimum, "maximum": maximum}]);
    let shoot = Object::new("shoot").with("spec.provider.workers", workers).with("status.lastOperation.state", state);
    scene.fleet.cluster = shoot::state(&json!({"spec": {"shoot": shoot.json()}}));
    scene
}

#[test]
fn a_machine_leaves_its_set_for_an_in_place_update_only_while_that_still_helps() {
    let candidate = || Object::ready_node("a").label(in_place::CANDIDATE, "true");
    let selected = || candidate().label(in_place::SELECTED, "true");
    for (case, orchestration, phase, node, leaves) in [
        ("no update", "Auto", "Running", Object::ready_node("a"), false),
        ("candidate", "Auto", "Running", candidate(), true),
        ("cordoned by a person", "Auto", "Running", candidate().cordoned(), true),
        ("selected", "Auto", "Running", selected(), true),
        ("being drained", "Auto", "Running", selected().cordoned(), false),
        ("being updated", "Auto", "InPlaceUpdating", selected(), false),
        ("nobody has selected it", "Manual", "Running", candidate(), false),
        ("a person has", "Manual", "Running", selected(), true),
    ] {
        let mut scene = scene(1, &[Object::mcm_machine("a", phase).held()]);
        scene.deployment(&Object::new("pool").with("spec.strategy.inPlaceUpdate.orchestrationType", orchestration));
        scene.node(&node);
        assert_eq!(unsafe_from(&scene), None, "{case}, in the current set");
        assert_eq!(unsafe_from(&with_next_set(scene)).is_some(), leaves, "{case}");
    }
}

#[test]
fn a_machine_without_a_node_leaves_an_autoscaled_pool_before_the_autoscaler_gives_it_up() {
    let pending = Object::mcm_machine("a", "Pending").held();
    for (size, expected) in [([1, 3], Some(minute(15))), ([3, 3], None)] {
        let mut scene = with_shoot(scene(1, &[]), "Succeeded", size);
        assert_eq!(unsafe_from(scene.machine(&pending)), expected);
        assert_eq!(unsafe_from(scene.node(&Object::new("a"))), None);
    }
}

#[test]
fn mcm_is_asked_for_a_failed_hold_in_its_set_only_during_a_reconcile_that_keeps_the_set() {
    let mut record = held_record("a");
    if let State::Held(hold) = &mut record.state {
        hold.condition = Condition::Failed { since: minute(1), drain: Drain::Done, healthy_since: None };
    }
    let told = super::peer::NO_DRAIN_BY_MCM;
    let scene = |replicas, preserved| {
        let stamped = running("b").with("status.currentStatus.preserveExpiryTime", minute(60));
        let mut scene = scene(replicas, &[Object::mcm_machine("a", "Failed").record(&record), stamped]);
        let condition = json!({"type": keys::CONDITION, "status": "True", "message": preserved});
        scene.node(&Object::new("a").with("status.conditions", [condition]));
        scene
    };
    for (case, scene, is_asked) in [
        ("reconcile", with_shoot(scene(2, told), "Processing", [2, 2]), true),
        ("no reconcile", with_shoot(scene(2, told), "Succeeded", [2, 2]), false),
        ("MCM would drain", with_shoot(scene(2, "held"), "Processing", [2, 2]), false),
        ("lower maximum", with_shoot(scene(2, told), "Processing", [1, 1]), false),
        ("surplus", with_shoot(scene(1, told), "Processing", [1, 2]), false),
        ("rollout", with_next_set(with_shoot(scene(2, told), "Processing", [2, 2])), false),
    ] {
        let mark = scene
            .facts("a")
            .0
            .marks
            .clone()
            .during(When::Held)
            .clone()
            .remove(&MarkKey::annotation(keys::PRESERVE_SHARED))
            .flatten();
        assert_eq!(mark.as_deref(), is_asked.then_some("when-failed"), "{case}");
        assert!(!blocks_reconcile(&scene), "{case}");
    }
}

#[test]
fn a_failed_machine_blocks_the_reconcile_if_mcm_cannot_preserve_it() {
    let failed = Object::mcm_machine("a", "Failed").held();
    let mut scene = scene(2, &[failed]);
    assert!(blocks_reconcile(&scene), "an MCM before 0.62");
    scene.machine(&running("b").with("status.currentStatus.preserveExpiryTime", minute(60)));
    scene.node(&Object::new("a").annotation(keys::PRESERVE_SHARED, "false"));
    assert!(blocks_reconcile(&scene), "a person's word to MCM stands");
}

#[test]
fn only_a_detached_machine_that_has_lost_its_owners_gets_the_current_class() {
    let class = |machine: Object| {
        let mut scene = scene(1, &[machine]);
        scene.deployment(&Object::new("pool").with("spec.template.spec.class.name", "new"));
        scene.provider.restored_spec(&scene.fleet, scene.fleet.machine("a").unwrap())
    };
    assert_eq!(class(running("a").detached()), Some(json!({"class": {"name": "new"}})));
    assert_eq!(class(running("a").detached().owned_by("MachineDeployment", "pool")), None);
    assert_eq!(class(running("a").held()), None);
}

#[test]
fn the_next_hibernation_is_the_first_start_of_any_schedule_in_its_own_zone() {
    // It is Tuesday, noon in UTC.
    let next = |schedules| {
        let plan = shoot::state(&json!({"spec": {"shoot": {"spec": {"hibernation": {"schedules": schedules}}}}}));
        plan.next_hibernation("2030-01-01T12:00:00Z".parse().unwrap()).map(|time| time.strftime("%a %H:%M").to_string())
    };
    let rows = [
        (json!([{"start": "00 19 * * 1,2,3,4,5", "end": "00 13 * * *"}]), Some("Tue 19:00")),
        (json!([{"start": "00 19 * * ?", "location": "Europe/Berlin"}]), Some("Tue 18:00")),
        (json!([{"start": "0 20 * * FRI"}, {"start": "0 17 * * *", "location": "Asia/Kolkata"}]), Some("Wed 11:30")),
        (json!([{"start": "5/20 12 * * 0", "location": ""}]), Some("Sun 12:05")),
        (json!([{"start": "@daily"}]), Some("Wed 00:00")),
        (json!([{"end": "0 7 * * *"}, {"start": "soon"}, {"start": "0 0 30 2 *"}]), None),
        (json!([{"start": "0 19 * * *", "location": "Mars/Olympus"}]), None),
        (json!(null), None),
    ];
    for (schedules, expected) in rows {
        assert_eq!(next(schedules.clone()).as_deref(), expected, "{schedules}");
    }
}

#[test]
fn the_last_operation_says_what_is_wrong_with_an_unwell_machine() {
    let complaint = |phase, code: &str| {
        let machine = Object::mcm_machine("a", phase)
            .with("status.lastOperation", json!({"errorCode": code, "description": "no GPU"}));
        objects::machine(&machine.text()).unwrap().complaint.map(|cause| cause.to_string())
    };
    assert_eq!(complaint("Failed", "").unwrap(), r#"pool manager (Failed): "no GPU""#);
    assert_eq!(complaint("Failed", "ResourceExhausted").unwrap(), r#"pool manager (ResourceExhausted): "no GPU""#);
    assert_eq!(complaint("Running", ""), None);
}

#[test]
fn a_hold_warns_of_what_it_does_to_its_shoot_only_where_that_applies() {
    let warnings = |size, ready, has_no_timeout: bool| {
        let mut scene = with_shoot(scene(1, &[running("a").held()]), "Succeeded", size);
        let pool =
            Object::new("pool").label(POOL, "gpu").with("spec.template.spec.disableHealthTimeout", has_no_timeout);
        scene.deployment(&pool).node(&Object::new("a").condition("Ready", ready, minute(1)));
        scene
            .facts("a")
            .0
            .warnings
            .iter()
            .map(|(when, warning)| format!("{when:?} {}", warning.name()))
            .collect::<Vec<_>>()
    };
    assert_eq!(warnings([1, 1], "True", false), [""; 0]);
    assert_eq!(warnings([1, 3], "False", false), ["HeldOutside CountedByAutoscaler", "Down ShootUnhealthy"]);
    assert_eq!(warnings([1, 1], "True", true), ["ArmedWithoutRules NeverFails"]);
}
