//! Leaving a set, going back to it, and being displaced from it.

use super::{
    fixture::{Case, On, at},
    objects::{NO_REMEDIATION, PRIORITY, REPAIR_TRACE, SELECTOR, Style},
};
use crate::hold::{EndReason, Status, keys};

#[test]
fn a_failed_machine_leaves_its_set_in_the_write_that_holds_it() {
    let case = Case::new().ask("when-failed").fail().step();
    assert!(case.is_held() && !case.machine.owned && !case.machine.meta.has_label(SELECTOR));
    assert_eq!(case.get(On::Machine, keys::DETACHED), Some("true"));
    assert_eq!(case.events(), ["HoldStarted", "MachineFailed", "Detached"]);
}

#[test]
fn a_healthy_machine_is_the_last_choice_of_its_set_and_leaves_it_only_when_wanted() {
    let case = Case::held().with(|c| c.wanted_from = Some(at("1m"))).settle();
    assert_eq!((case.get(On::Machine, PRIORITY), case.is_detached()), (Some("9"), false));
    assert_eq!(case.wake_at(), Some(at("1m")));
    let case = case.after("1m");
    assert!(case.is_held() && case.is_detached() && !case.node().is_tainted());
    assert_eq!(case.get(On::Machine, PRIORITY), None);
    assert!(case.node().preserved.as_ref().unwrap().message.ends_with("and then deleted"));
}

#[test]
fn a_machine_that_a_rollout_detached_does_not_go_back_while_held() {
    assert!(Case::held().wanted().settle().with_room().settle().is_detached());
}

#[test]
fn owners_that_were_changed_are_set_again() {
    assert!(!Case::automatic().with(|c| c.machine.owned = true).settle().machine.owned);
}

#[test]
fn past_the_replacements_a_failed_machine_stays_in_its_set_until_one_is_free() {
    let full = Case::held().policy(|v| v.max_replacements = Some(1)).beside("other", &Case::automatic());
    let case = full.fail().settle().after("1h");
    assert!(case.is_held() && !case.is_detached() && case.follows_pool());
    assert_eq!((case.count("NotReplaced"), case.get(On::Machine, PRIORITY)), (1, None));
    let going = Case::automatic().after("72h");
    assert!(case.beside("other", &going).settle().is_detached());
}

#[test]
fn a_machine_that_cannot_be_replaced_is_displaced_when_the_pool_needs_its_place() {
    let stuck = Case::held().without_replacements();
    let case = stuck.clone().wanted().settle().after("15m");
    assert_eq!((case.endings(), case.is_as_found()), (vec![EndReason::Displaced], true));

    let blocking = stuck.fail().with(|c| c.blocks_from = Some(at("10m"))).after("9m");
    assert_eq!((blocking.is_held(), blocking.wake_at()), (true, Some(at("10m"))));
    let case = blocking.after("1m").after("15m");
    assert_eq!((case.endings(), case.is_let_go(), case.is_deleted()), (vec![EndReason::Displaced], true, false));
}

#[test]
fn lowering_the_replacements_ends_no_detached_hold() {
    assert!(Case::automatic().without_replacements().wanted().settle().is_held());
}

#[test]
fn a_pool_that_is_left_empty_is_warned() {
    let warnings = |case: Case| case.with(|c| c.pool_is_empty = true).settle().count("PoolEmpty");
    assert_eq!(warnings(Case::held().without_replacements().fail()), 1);
    assert_eq!(warnings(Case::held().fail()), 0);
    assert_eq!(warnings(Case::held()), 0);
}

#[test]
fn where_a_replacement_costs_nothing_no_limit_applies() {
    let case = Case::of(Style::Claims).without_replacements().ask("now").fail().settle();
    assert!(case.is_detached() && !case.node().meta.has_label(SELECTOR));
}

#[test]
fn the_traces_of_a_failure_go_only_once_the_machine_is_well() {
    let case = Case::of(Style::Claims).ask("now").fail().annotate(On::Machine, REPAIR_TRACE, "then").settle();
    let healed = case.clone().heal().settle();
    assert_eq!(healed.get(On::Machine, REPAIR_TRACE), Some("then"));
    assert_eq!(healed.clone().after("10m").get(On::Machine, REPAIR_TRACE), None);
    assert!(healed.release().settle().is_as_found());
    assert_eq!(case.release().settle().get(On::Machine, REPAIR_TRACE), Some("then"));
}

/// A detached machine whose Node is ready, and whose health check still says that it has failed.
fn unchecked() -> Case {
    let case = Case::of(Style::HealthChecked).ask("now").fail().settle();
    assert_eq!(case.get(On::Machine, NO_REMEDIATION), Some(""));
    case.with_room().report("Ready", Some(true)).settle()
}

#[test]
fn a_machine_goes_back_only_after_the_health_check_has_seen_it_healthy() {
    for returning in [unchecked().after("10m"), unchecked().release().settle()] {
        assert!(returning.is_detached() && !returning.is_deleted());
        assert_eq!(returning.get(On::Machine, NO_REMEDIATION), None);
        let case = returning.sleep("59s").settle().with(|c| c.machine.status = Status::Running).settle();
        assert!(case.machine.owned && case.machine.meta.has_label(SELECTOR) && !case.is_deleted());
    }
}

#[test]
fn a_machine_that_the_health_check_does_not_accept_stays_out_and_is_not_offered_again() {
    let case = unchecked().after("10m").after("1m");
    assert_eq!((case.is_held(), case.get(On::Machine, NO_REMEDIATION)), (true, Some("")));
    assert_eq!(case.afresh().after("1h").writes, []);
    assert!(unchecked().release().settle().after("1m").is_deleted());
}

#[test]
fn a_relapse_on_the_way_back_hides_the_machine_from_the_health_check_again() {
    let case = unchecked().after("10m").report("Ready", None).settle();
    assert_eq!((case.is_held(), case.get(On::Machine, NO_REMEDIATION)), (true, Some("")));
}

#[test]
fn the_owners_of_a_machine_that_is_being_deleted_are_left_alone() {
    let case = Case::automatic().with(|c| (c.machine.owned, c.machine.meta.deleting) = (true, true)).settle();
    assert!(case.machine.owned);
}
