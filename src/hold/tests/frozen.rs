//! Pools that are frozen, or on the move between clusters.

use super::{
    fixture::{Case, Change, On, at},
    objects::{NO_SCALE_DOWN, Node, SELECTOR, Style},
};
use crate::hold::{Cordon, EndReason, Lifecycle, Vm, keys};

#[test]
fn a_frozen_hold_ends_only_when_it_thaws() {
    let endings: [(Case, Change, EndReason); 8] = [
        (Case::automatic(), |c| c.sleep("100h"), EndReason::Expired),
        (Case::held(), Case::release, EndReason::Released),
        (Case::cordoned(), |c| c.cordon(Cordon::None), EndReason::Uncordoned),
        (Case::automatic(), |c| c.with_room().recover(), EndReason::Recovered),
        (Case::automatic(), |c| c.policy(|v| v.auto_preserve_max = Some(0)), EndReason::LimitLowered),
        (Case::held().without_replacements(), Case::wanted, EndReason::Displaced),
        (Case::automatic(), |c| c.with_node(|node| node.meta.deleting = true), EndReason::Deleted),
        (Case::automatic(), |c| c.with(|c| c.machine.vm = Vm::Gone), EndReason::Lost),
    ];
    for (held, end, reason) in endings {
        for still in [held.clone().frozen(true), held.during(Lifecycle::Moving)] {
            let case = end(still).settle();
            assert!(case.is_held() && !case.is_deleted(), "{reason:?}");
            assert_eq!(case.frozen(false).during(Lifecycle::Running).settle().after("2h").endings(), [reason]);
        }
    }
}

#[test]
fn the_guard_of_a_frozen_hold_is_renewed_before_it_lapses() {
    let case = Case::held().frozen(true).after("71h");
    assert_eq!(
        (case.get(On::Machine, keys::GUARD_UNTIL), case.wake_at()),
        (Some("2030-01-04T00:00:00Z"), Some(at("71h50m")))
    );
    let case = case.after("50m");
    assert_eq!(case.get(On::Machine, keys::GUARD_UNTIL), Some("2030-01-04T00:50:00Z"));
    assert_eq!((case.hold().deadline, case.wake_at()), (at("72h"), Some(at("72h40m"))));
    assert_eq!(case.frozen(false).settle().get(On::Machine, keys::GUARD_UNTIL), Some("2030-01-04T00:00:00Z"));
}

#[test]
fn a_frozen_hold_is_neither_repaired_nor_drained() {
    let case = Case::automatic().frozen(true).afresh();
    let case = case.remove(On::Node, NO_SCALE_DOWN).remove(On::Machine, keys::EXPIRES_AT).settle();
    assert_eq!((&case.writes, case.eviction()), (&vec![], None));
    let case = case.frozen(false).settle();
    assert!(case.get(On::Node, NO_SCALE_DOWN).is_some() && case.get(On::Machine, keys::EXPIRES_AT).is_some());
}

#[test]
fn a_frozen_hold_does_not_take_over_a_mark_that_somebody_else_has_removed() {
    let case = Case::new().annotate(On::Node, NO_SCALE_DOWN, "true").ask("now").settle().frozen(true).afresh();
    assert_eq!(case.remove(On::Node, NO_SCALE_DOWN).settle().writes, []);
}

#[test]
fn requests_and_verdicts_go_on_while_frozen() {
    assert!(Case::new().frozen(true).fail().settle().is_let_go());
    for style in Style::ALL {
        let case = Case::of(style).frozen(true).ask("now").settle();
        assert_eq!(case.get(On::Node, NO_SCALE_DOWN), Some("true"), "{style:?}");
        let case = case.fail().after("5m");
        assert!(case.node().is_tainted() && (case.is_detached() || style == Style::NodesOnly), "{style:?}");
    }
}

#[test]
fn the_node_of_a_frozen_hold_says_when_its_machine_is_detached() {
    let case = Case::of(Style::Claims).ask("now").settle().frozen(true).wanted().settle();
    assert!(case.node().preserved.as_ref().unwrap().message.ends_with("and then deleted"));
    assert!(!case.node().meta.has_label(SELECTOR));
}

#[test]
fn a_node_that_registers_anew_while_frozen_keeps_no_mark_after_the_hold() {
    let case = Case::held().frozen(true).with(|c| c.node = Some(Node::ready("uid-2", c.now))).settle();
    assert!(case.frozen(false).settle().after("72h").is_as_found());
}

#[test]
fn a_recovered_machine_does_not_go_back_while_frozen() {
    assert!(Case::automatic().recover().frozen(true).with_room().settle().is_detached());
}

#[test]
fn deleting_a_machine_ends_a_frozen_hold_but_not_one_that_is_moving() {
    let delete = |case: Case| case.with(|c| c.machine.meta.deleting = true).settle().endings();
    assert_eq!(delete(Case::held().frozen(true)), [EndReason::Deleted]);
    assert_eq!(delete(Case::held().during(Lifecycle::Moving)), []);
}

#[test]
fn a_machine_whose_hold_has_ended_is_not_deleted_until_the_move_is_over() {
    let case = Case::automatic().sleep("72h").step().during(Lifecycle::Moving).settle();
    assert!(!case.is_deleted() && case.during(Lifecycle::Running).settle().is_deleted());
}
