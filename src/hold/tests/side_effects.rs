//! What keeps a hold from harming the platform around it, and what it says where nothing does.

use super::fixture::{Case, at, length};
use crate::hold::{FailureCondition, Lifecycle, NodeWatch, Warning, keys};

fn effects(case: &Case) -> Vec<Warning> {
    let is_side_effect = |it: &Warning| !matches!(it, Warning::NotReplaced | Warning::ReplacementsLimited { .. });
    case.warnings().into_iter().filter(is_side_effect).collect()
}

fn threatened(case: Case) -> Case {
    case.with(|case| case.extra.manager.unsafe_in_set_from = Some(at("15m"))).settle()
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
    let case = Case::held().without_replacements().with(|case| {
        let manager = &mut case.extra.manager;
        (manager.has_shoot_health, manager.counts_detached, manager.blocks_reconcile) = (true, true, true);
    });
    assert_eq!(effects(&case.clone().settle()), []);
    let failed = case.fail().settle();
    assert_eq!(effects(&failed), [Warning::ShootUnhealthy, Warning::ReconcileBlocked]);
    let detached = failed.policy(|values| values.max_replacements = Some(1)).settle();
    assert_eq!(effects(&detached), [Warning::ShootUnhealthy, Warning::CountedByAutoscaler]);
    assert_eq!(effects(&detached.recover()), [Warning::CountedByAutoscaler]);
}

#[test]
fn a_request_that_waits_for_a_failure_that_nobody_declares_is_told_so() {
    let armed = Case::new().with(|case| case.extra.manager.never_gives_up = true).ask("when-failed").settle();
    assert_eq!(effects(&armed), [Warning::NeverFails]);
    let rule = FailureCondition { kind: "Ready".into(), status: None, lasting: length("10m") };
    assert_eq!(effects(&armed.policy(|values| values.failure_conditions = Some(vec![rule])).settle()), []);
}

#[test]
fn only_a_hibernation_has_a_detached_machine_deleted_without_a_drain() {
    let detached = Case::held().with(|case| case.extra.manager.is_under_gardener = true).wanted().settle();
    let is_forced = |case: Case| {
        let case = case.settle();
        assert!(case.is_deleted());
        case.machine.meta.has_label(keys::FORCE_DELETION)
    };
    assert!(is_forced(detached.clone().during(Lifecycle::Hibernating)));
    assert!(!is_forced(detached.release()));
}
