//! Arming, verdicts, refusals and the start of a hold.

use super::{
    fixture::{Case, On, at, budget, length},
    objects::{NO_SCALE_DOWN, Style},
};
use crate::hold::{
    Cordon, FailureCondition, Health, HoldEvent, Lifecycle, Record, Refusal, State, Status, Step, Trigger, Verdict, Vm,
    keys,
};

fn with_count() -> Case {
    Case::new().policy(|v| v.auto_preserve_max = Some(1))
}

fn refusal(case: &Case) -> Option<Refusal> {
    case.record().and_then(Record::refusal)
}

#[test]
fn a_machine_that_nobody_asked_about_is_not_written_to() {
    for style in Style::ALL {
        let case = Case::of(style).cordon(Cordon::ByPerson).settle().sicken().after("1m").heal().after("30d");
        assert_eq!((case.decide_from_cache().step, case.wake_at(), case.writes), (None, None, vec![]), "{style:?}");
    }
}

#[test]
fn a_failure_that_nobody_asked_about_costs_one_write_and_no_event() {
    for style in [Style::Sets, Style::SharedKey, Style::HealthChecked, Style::Claims] {
        let case = Case::of(style).fail().settle();
        assert_eq!(case.state(), State::LetGo { verdict: Verdict::NotAsked });
        assert_eq!((case.writes.len(), case.is_let_go(), case.events()), (1, true, vec![]), "{style:?}");
        assert_eq!(case.decide_from_cache().step, None);
        assert!(case.heal().settle().is_as_found(), "{style:?}");
    }
}

#[test]
fn a_healthy_hold_costs_two_writes_and_no_read() {
    for style in Style::ALL {
        let case = Case::of(style).with(|c| c.node_can_be_read = false).ask("now").settle();
        assert_eq!((case.writes.len(), case.events()), (2, vec!["HoldStarted"]), "{style:?}");
        assert_eq!(case.get(On::Node, NO_SCALE_DOWN), Some("true"));
        assert!(!case.node().is_tainted() && !case.is_detached() && !case.follows_pool());
    }
}

#[test]
fn a_when_failed_request_is_mirrored_with_the_length_of_its_hold() {
    let armed = Case::new().ask("when-failed");
    for (case, expected) in [
        (armed.clone(), "72h"),
        (armed.clone().lasting("90m"), "1h30m"),
        (armed.clone().lasting("1y").policy(|v| v.timeout = Some(length("5h"))), "5h"),
        (armed.clone().lasting("9w"), "336h"),
        (armed.lasting("1h").annotate(On::Machine, keys::PRESERVE, "when-failed"), "72h"),
    ] {
        let case = case.settle();
        assert_eq!((case.get(On::Machine, keys::ARMED), case.count("Armed")), (Some(expected), 1));
        assert!(case.is_unmarked() && case.get(On::Node, keys::STATE) == Some("armed"));
    }
}

#[test]
fn withdrawing_a_when_failed_request_leaves_no_trace() {
    assert!(Case::new().ask("when-failed").settle().release().settle().is_as_found());
}

#[test]
fn a_request_that_the_cache_missed_still_wins_the_verdict() {
    let case = Case::new().stall_cache().ask("when-failed").fail().step();
    assert!(case.is_held() && !case.is_let_go());
}

#[test]
fn a_request_that_the_cache_missed_wins_a_second_failure_that_came_unseen() {
    let let_go = Case::new().fail().settle();
    let case = let_go.stall_cache().sleep("1h").heal().ask("when-failed").fail().settle();
    assert!(case.is_held() && !case.is_let_go());
}

#[test]
fn there_is_no_verdict_while_the_node_cannot_be_read() {
    for case in [Case::new(), with_count().beside("a", &Case::automatic())] {
        assert_eq!(case.afresh().fail().with(|c| c.node_can_be_read = false).settle().writes, []);
    }
}

#[test]
fn a_controller_that_is_killed_after_each_write_never_lets_go_or_moves_the_deadline() {
    let mut case = Case::new().ask("when-failed").settle().fail();
    for _ in 0..6 {
        case = case.step().sleep("1m");
        assert!(case.is_held() && !case.is_let_go());
        assert_eq!(case.hold().deadline, at("72h"));
    }
    assert!(case.decide_from_cache().step.is_none() && case.node().is_tainted());
}

#[test]
fn a_mirrored_request_outlives_its_node() {
    let case = Case::new().ask("when-failed").settle().with(|c| c.node = None).settle().fail().settle();
    assert_eq!(case.hold().trigger, Trigger::WhenFailed);
}

#[test]
fn an_armed_machine_is_held_when_its_set_wants_it_while_unhealthy() {
    let armed = Case::new().ask("when-failed").settle();
    assert!(armed.clone().sicken().wanted().settle().is_detached());
    assert!(!armed.clone().sicken().settle().is_held());
    assert!(!armed.wanted().settle().is_held());
    assert_eq!(with_count().sicken().wanted().settle().writes, []);
}

#[test]
fn a_request_after_the_verdict_holds_a_machine_that_is_still_there() {
    let case = Case::new().fail().settle().ask("when-failed").settle();
    assert!(case.is_held() && !case.is_let_go());
}

#[test]
fn a_request_for_a_machine_that_is_going_is_too_late_and_never_held() {
    let changes: [fn(&mut Case); 4] = [
        |c| c.machine.meta.deleting = true,
        |c| c.machine.vm = Vm::Gone,
        |c| c.node.as_mut().unwrap().meta.deleting = true,
        |c| c.node.as_mut().unwrap().doomed = true,
    ];
    for change in changes {
        let case = Case::new().with(change).ask("now").settle();
        assert_eq!((case.events(), case.is_unmarked()), (vec!["TooLate"], true));
        assert_eq!(case.node().preserved.as_ref().unwrap().reason, "TooLate");
        assert_eq!(with_count().with(change).fail().settle().events(), [""; 0]);
    }
}

#[test]
fn when_failed_is_too_late_only_if_it_came_after_the_deletion() {
    let delete = |case: Case| case.afresh().with(|c| c.machine.meta.deleting = true).settle();
    assert_eq!(delete(Case::new().ask("when-failed")).events(), ["TooLate"]);
    assert_eq!(delete(Case::new().ask("when-failed").settle()).writes, []);
}

#[test]
fn a_refusal_keeps_its_reason_when_the_machine_then_goes() {
    let refused = Case::new().policy(|v| v.budget = budget("cpu", 1)).ask("when-failed").fail().settle();
    let going = refused.with(|c| c.machine.meta.deleting = true).settle();
    assert_eq!(going.told, [HoldEvent::Refused(Refusal::OverBudget)]);
    assert_eq!(refusal(&going.ask("now").settle()), Some(Refusal::TooLate));
}

#[test]
fn an_unsupported_machine_is_refused_with_its_reason() {
    for mode in ["now", "when-failed"] {
        let case = Case::new().with(|c| c.machine.unsupported = Some(Refusal::ControlPlane)).ask(mode).settle();
        assert_eq!(case.told, [HoldEvent::Refused(Refusal::ControlPlane)]);
    }
}

#[test]
fn a_teardown_disarms_refuses_and_lets_go() {
    for lifecycle in [Lifecycle::Hibernating, Lifecycle::Deleting] {
        let armed = Case::new().ask("when-failed").settle().during(lifecycle).settle();
        assert_eq!(armed.get(On::Machine, keys::ARMED), None);
        assert!(armed.fail().settle().is_let_go() && with_count().during(lifecycle).fail().settle().is_let_go());
        assert_eq!(refusal(&Case::new().during(lifecycle).ask("now").settle()), Some(Refusal::Teardown));
    }
}

#[test]
fn false_on_either_object_prevents_an_unasked_hold() {
    for on in [On::Machine, On::Node] {
        let case = with_count().policy(|v| v.cordoned_max = Some(1)).annotate(on, keys::PRESERVE, "false");
        assert_eq!(case.clone().cordon(Cordon::ByPerson).settle().writes, []);
        assert!(case.fail().settle().is_let_go());
    }
}

#[test]
fn a_machine_that_never_got_a_vm_is_held_on_request_only() {
    let case = with_count().with(|c| (c.node, c.machine.vm) = (None, Vm::Never)).fail();
    assert_eq!(refusal(&case.clone().settle()), Some(Refusal::NoVm));
    assert!(case.annotate(On::Machine, keys::PRESERVE, "when-failed").settle().is_held());
}

#[test]
fn only_a_cordon_by_a_person_starts_a_hold() {
    assert_eq!(Case::cordoned().hold().trigger, Trigger::Cordon);
    assert!(!Case::cordoned().node().is_tainted());
    assert_eq!(Case::new().policy(|v| v.cordoned_max = Some(1)).cordon(Cordon::ByProgram).settle().writes, []);
    assert_eq!(Case::new().cordon(Cordon::ByPerson).decide().remark, None);
}

#[test]
fn a_pause_stops_new_unasked_holds_and_nothing_else() {
    let pause = |case: Case| case.policy(|v| v.paused = Some(true));
    assert_eq!(refusal(&pause(with_count()).fail().settle()), Some(Refusal::Paused));
    let cordoned = pause(Case::new()).policy(|v| v.cordoned_max = Some(1)).cordon(Cordon::ByPerson).settle();
    assert_eq!(cordoned.decide().remark, Some(HoldEvent::Refused(Refusal::Paused)));
    assert!(pause(with_count()).ask("when-failed").fail().settle().is_held());
    assert!(pause(Case::automatic()).after("1h").is_held());
}

#[test]
fn a_node_that_no_manager_watches_fails_after_five_minutes() {
    let case = Case::of(Style::NodesOnly).ask("when-failed").sicken().after("4m59s");
    assert_eq!((case.is_held(), case.wake_at()), (false, Some(at("5m"))));
    let case = case.after("1s");
    assert!(case.is_held() && case.node().is_tainted());
    assert!(!case.after("72h").is_deleted(), "without a set, no machine is deleted by us");
}

#[test]
fn a_node_that_a_manager_watches_fails_only_on_its_word() {
    let case = Case::new().report("Ready", Some(false)).sleep("1h");
    assert_eq!(case.health(), Health::Unhealthy { fails_at: None });
    assert_eq!(case.with(|c| c.machine.status = Status::Starting).health(), Health::Starting);
}

#[test]
fn a_failure_condition_on_a_ready_node_starts_a_hold_once_it_has_lasted() {
    let rule = FailureCondition { kind: "KernelDeadlock".into(), status: Some(true), lasting: length("2m") };
    let case = Case::new().policy(|v| v.failure_conditions = Some(vec![rule]));
    assert_eq!(case.clone().report("KernelDeadlock", Some(false)).after("1h").writes, []);
    let case = case.report("KernelDeadlock", Some(true)).after("1m59s");
    assert_eq!((case.is_held(), case.wake_at()), (false, Some(at("2m"))));
    let case = case.after("1s");
    assert_eq!(case.hold().trigger, Trigger::Automatic);
    assert!(case.with_room().after("72h").is_deleted());
}

#[test]
fn the_timeout_of_the_pool_manager_applies_only_where_none_is_written() {
    let deadline = |case: Case| match case.decide_with(|f| f.machine.fallback_timeout = Some(length("96h"))).step {
        Some(Step::Machine { record: Some(record), .. }) => record.hold().map(|hold| hold.deadline),
        _ => None,
    };
    assert_eq!(deadline(Case::new().ask("now")), Some(at("96h")));
    assert_eq!(deadline(Case::new().ask("now").policy(|v| v.timeout = Some(length("1h")))), Some(at("1h")));
}
