//! What keeps a hold from harming the platform around it, and what it says where nothing does.

use super::fixture::{Case, at, length};
use crate::hold::{FailureCondition, Lifecycle, MarkKey, NodeWatch, Warning, When};

fn effects(case: &Case) -> Vec<Warning> {
    let is_side_effect = |it: &Warning| !matches!(it, Warning::NotReplaced | Warning::ReplacementsLimited { .. });
    case.warnings().into_iter().filter(is_side_effect).collect()
}

fn said(kind: &str) -> Warning {
    Warning::from_provider(kind, "a message")
}

fn threatened(case: Case) -> Case {
    case.where_facts(|facts, _| facts.machine.set.as_mut().unwrap().unsafe_from = Some(at("15m"))).settle()
}

#[test]
fn a_healthy_machine_leaves_a_set_that_has_become_unsafe() {
    let case = threatened(Case::held());
    assert!(!case.clone().after("14m").is_detached());
    assert!(case.after("15m").is_detached());
}

#[test]
fn without_a_replacement_or_without_knowing_the_nodes_it_stays_held_where_it_is() {
    for case in [Case::held().without_replacements(), Case::held().with(|it| it.extra.nodes = NodeWatch::NeverListed)] {
        let case = threatened(case).after("15m");
        assert!(case.is_held() && !case.is_detached());
        assert_eq!(case.count("NotReplaced"), 0);
    }
}

#[test]
fn a_side_effect_is_named_for_as_long_as_it_lasts() {
    let case = Case::held().without_replacements().where_facts(|facts, _| {
        let stages = [(When::Down, "Down"), (When::DownInSet, "InSet"), (When::HeldOutside, "Outside")];
        facts.machine.warnings = stages.map(|(when, kind)| (when, said(kind))).into();
    });
    assert_eq!(effects(&case.clone().settle()), []);
    let failed = case.fail().settle();
    assert_eq!(effects(&failed), [said("Down"), said("InSet")]);
    let detached = failed.policy(|values| values.max_replacements = Some(1)).settle();
    assert_eq!(effects(&detached), [said("Down"), said("Outside")]);
    assert_eq!(effects(&detached.recover()), [said("Outside")]);
}

#[test]
fn a_request_that_waits_for_a_failure_that_nobody_declares_is_told_so() {
    let armed = Case::new()
        .where_facts(|facts, _| facts.machine.warnings = vec![(When::ArmedWithoutRules, said("NeverFails"))])
        .ask("when-failed")
        .settle();
    assert_eq!(effects(&armed), [said("NeverFails")]);
    let rule = FailureCondition { kind: "Ready".into(), status: None, lasting: length("10m") };
    assert_eq!(effects(&armed.policy(|values| values.failure_conditions = Some(vec![rule])).settle()), []);
}

#[test]
fn only_a_hibernation_has_a_detached_machine_deleted_without_a_drain() {
    let detached = Case::held()
        .where_facts(|facts, _| {
            facts.machine.marks.during(When::Hibernating).insert(MarkKey::label("quickly"), Some("yes".into()));
        })
        .wanted()
        .settle();
    let is_forced = |case: Case| {
        let case = case.settle();
        assert!(case.is_deleted());
        case.machine.meta.has_label("quickly")
    };
    assert!(is_forced(detached.clone().during(Lifecycle::Hibernating)));
    assert!(!is_forced(detached.release()));
}
