//! Counts and budgets.

use super::fixture::{Case, On, at, budget, length};
use crate::{
    base::Resources,
    hold::{
        Claim, Cordon, CutReason, EndReason, HoldEvent, Record, Refusal, Settings, Step, Trigger, Usage, Values, keys,
    },
};

fn count(limit: u32) -> impl Fn(&mut Values) {
    move |values| values.auto_preserve_max = Some(limit)
}

/// Admitted under a count of two.
fn automatic_for(time: &str) -> Case {
    Case::new().policy(count(2)).fail().settle().lasting(time).settle()
}

/// Lets a lower limit stand until its notice has run out.
fn stand(case: Case) -> Case {
    case.settle().after("2h")
}

#[test]
fn past_the_count_a_failure_is_let_go_with_the_reason_and_a_request_is_held() {
    let full = Case::new().policy(count(1)).beside("other", &Case::automatic());
    let case = full.clone().fail().settle();
    assert_eq!((&case.told, case.is_let_go()), (&vec![HoldEvent::Refused(Refusal::CountFull)], true));
    assert_eq!(case.node().meta, Case::new().node().meta);
    assert!(!case.beside("other", &Case::new()).settle().is_held(), "a verdict stands");
    assert!(full.ask("when-failed").fail().settle().is_held());
}

#[test]
fn a_sick_node_is_weighed_only_for_a_budget_or_a_hold_that_starts() {
    let budgeted = || Case::new().policy(|v| v.budget = budget("cpu", 64));
    let full = budgeted().policy(count(1)).beside("other", &Case::automatic());
    for unheld in [budgeted().fail(), full.fail(), Case::new().ask("when-failed").sicken()] {
        assert!(!unheld.is_weighed());
    }
    assert!(Case::new().policy(count(1)).fail().is_weighed());
    assert!(budgeted().ask("when-failed").sicken().is_weighed());
}

#[test]
fn requests_and_cordons_take_no_automatic_slot() {
    let case = Case::new().policy(count(1)).beside("a", &Case::held()).beside("b", &Case::cordoned());
    assert!(case.fail().settle().is_held());
}

#[test]
fn of_eighty_failures_under_a_count_of_three_exactly_three_are_held() {
    let (mut usage, mut refused) = (Usage::default(), 0);
    for index in 0..80 {
        let case = Case::new().policy(count(3)).with(|c| (c.machine.name, c.usage) = (format!("m{index}"), usage));
        let case = case.fail().settle();
        refused += case.count("HoldRefused");
        usage = case.usage;
    }
    assert_eq!((usage.holds(), usage.detached(), refused), (3, 3, 77));
}

#[test]
fn what_a_machine_has_reserved_does_not_count_against_it() {
    let tight = |v: &mut Values| (v.max_replacements, v.budget) = (Some(1), budget("cpu", 4));
    let case = Case::new().policy(count(1)).policy(tight).beside("m", &Case::automatic()).fail();
    let Some(Step::Machine { record: Some(record), .. }) = case.decide().step else { panic!("no write") };
    assert!(record.hold().is_some() && record.placement.is_outside());
}

#[test]
fn a_cordon_past_its_count_is_not_written_to_and_waits_for_a_slot() {
    let case = Case::new().policy(|v| v.cordoned_max = Some(1)).beside("other", &Case::cordoned());
    let case = case.cordon(Cordon::ByPerson).settle();
    assert_eq!(case.decide().remark, Some(HoldEvent::Refused(Refusal::CordonCountFull)));
    assert!(case.writes.is_empty() && case.follows_pool());
    assert!(case.beside("other", &Case::new()).settle().is_held());
}

#[test]
fn a_lowered_count_ends_the_automatic_hold_with_the_earlier_deadline() {
    let lower = |own: &str, other: &str| {
        let case = automatic_for(own).beside("other", &automatic_for(other));
        let case = case.beside("manual", &Case::held().lasting("1m").settle());
        stand(case.beside("cordoned", &Case::cordoned().lasting("1m").settle()).policy(count(1)))
    };
    assert_eq!(lower("5h", "9h").endings(), [EndReason::LimitLowered]);
    assert!(lower("9h", "5h").is_held() && lower("9h", "5h").follows_pool());
}

#[test]
fn of_two_holds_with_one_deadline_a_lowered_count_ends_only_one() {
    let survives = |other| stand(automatic_for("5h").beside(other, &automatic_for("5h")).policy(count(1))).is_held();
    assert_eq!([survives("a"), survives("z")], [true, false]);
}

#[test]
fn a_malformed_policy_ends_no_hold() {
    let malformed = Case::automatic().policy(count(0)).with(|c| c.layers[0].problems.push("bad".into()));
    assert!(stand(malformed).is_held());
}

#[test]
fn a_written_count_lowers_one_that_a_timeout_implied() {
    let case = Case::new().policy(|v| v.timeout = Some(length("5h"))).fail().settle();
    assert_eq!(stand(case.policy(count(0))).endings(), [EndReason::LimitLowered]);
}

#[test]
fn a_budget_admits_what_fits_exactly_and_ignores_what_a_machine_does_not_have() {
    for (name, amount, held) in [("cpu", 8, true), ("cpu", 7, false), ("machines", 1, false), ("a.io/gpu", 0, true)] {
        let case = Case::new().policy(|v| v.budget = budget(name, amount)).beside("other", &Case::held());
        assert_eq!(case.ask("now").settle().is_held(), held, "{name}: {amount}");
    }
}

#[test]
fn a_request_over_budget_is_told_so_and_held_once_there_is_room() {
    let case = Case::new().policy(|v| v.budget = budget("cpu", 4)).beside("other", &Case::held()).ask("now").settle();
    assert_eq!((&case.told, case.follows_pool()), (&vec![HoldEvent::Refused(Refusal::OverBudget)], true));
    assert!(!case.node().preserved.as_ref().unwrap().held);
    assert_eq!(case.sleep("1h").beside("other", &Case::new()).settle().hold().start, at("1h"));
}

#[test]
fn a_lowered_budget_ends_just_enough_unasked_holds_and_no_manual_one() {
    let survives = |case: Case, cpus| {
        let case = case.beside("a", &automatic_for("5h")).beside("b", &Case::held());
        stand(case.policy(count(2)).policy(|v| v.budget = budget("cpu", cpus))).is_held()
    };
    assert!(survives(automatic_for("9h"), 8) && !survives(automatic_for("9h"), 7));
    assert!(survives(automatic_for("3h"), 12) && !survives(automatic_for("3h"), 11));
    assert!(survives(Case::held(), 0));
}

#[test]
fn a_budget_does_not_touch_a_machine_without_the_resource_that_is_over_it() {
    let small = Case::new().with_node(|node| node.cpus = 0).policy(count(1)).beside("other", &Case::held());
    assert!(small.policy(|v| v.budget = budget("cpu", 1)).fail().settle().is_held());
}

#[test]
fn usage_adds_up_claims_and_gives_them_back() {
    let claim = |case: Case| Claim::of(case.record().unwrap(), false);
    let mut usage = Usage::default();
    assert!(usage.set("a", claim(Case::automatic())) && usage.set("b", claim(Case::held())));
    assert!(!usage.set("b", claim(Case::held())));
    assert_eq!((usage.holds(), usage.count(Trigger::Now), usage.detached()), (2, 1, 1));
    assert_eq!((usage.total().get("cpu"), usage.total().get(Resources::MACHINES)), (8000, 2000));
    usage.set("a", Claim::default());
    assert_eq!((usage.holds(), usage.detached(), usage.total().get("cpu")), (1, 0, 4000));
    assert_eq!(usage.admit("c", Trigger::Now, || usage.total(), &Settings::default()), Ok(None));
}

#[test]
fn a_write_under_way_claims_what_either_outcome_would() {
    let held = Claim::of(Case::automatic().record().unwrap(), false);
    let blank = Claim::of(&Record::blank("", "", ""), false);
    for claim in [held.clone().reserve(blank.clone(), false), blank.reserve(held, false)] {
        let mut usage = Usage::default();
        usage.set("m", claim);
        assert_eq!(usage.holds(), 1);
    }
}

#[test]
fn a_hold_that_began_without_a_node_takes_its_size_from_the_write_that_learns_it() {
    let bare = Case::new().with(|c| c.node = None).annotate(On::Machine, keys::PRESERVE, "now").settle();
    let sized = bare.clone().with(|c| c.node = Case::new().node).settle();
    let mut usage = Usage::default();
    usage.set("m", Claim::of(bare.record().unwrap(), false).reserve(Claim::of(sized.record().unwrap(), false), false));
    assert_eq!(usage.total().get("cpu"), 4000);
}

#[test]
fn a_hold_follows_its_pool_unless_it_is_manual_and_healthy() {
    let cases = [Case::held(), Case::cordoned(), Case::held().fail().settle()];
    assert_eq!(cases.map(|case| case.follows_pool()), [false, true, true]);
}

#[test]
fn no_hold_gives_way_for_a_replacement_that_is_only_reserved() {
    let detached = Claim::of(Case::automatic().record().unwrap(), false);
    let beside = |claim: Claim| {
        let case = Case::held().policy(|v| v.max_replacements = Some(1)).wanted();
        case.with(|c| assert!(c.usage.set("other", claim))).settle().after("15m").endings()
    };
    assert_eq!(beside(Claim::default().reserve(detached.clone(), false)), []);
    assert_eq!(beside(detached), [EndReason::Displaced]);
}

#[test]
fn a_slot_that_is_only_reserved_gives_no_notice() {
    let recovered = Case::automatic().recover();
    let taker = Case::new().policy(|v| v.auto_preserve_max = Some(1)).with(|case| case.machine.name = "taker".into());
    let taker = taker.fail().beside("m", &recovered).settle();
    let reserved = Claim::default().reserve(Claim::of(taker.record().unwrap(), false), false);
    assert_eq!(recovered.with(|case| _ = case.usage.set("taker", reserved)).settle().hold().cuts, []);
}

#[test]
fn a_cut_that_is_being_withdrawn_frees_no_slot() {
    let one_slot = |case: Case| case.policy(|v| v.auto_preserve_max = Some(1));
    let failing = |name: &str| one_slot(Case::new()).with(|case| case.machine.name = name.into()).fail();
    let recovered = Case::automatic().recover();
    let taker = failing("taker").beside("m", &recovered).settle();
    let on_notice = recovered.clone().beside("taker", &taker).settle();
    assert!(on_notice.hold().cut(CutReason::SlotTaken).is_some());

    // The taker's write has failed, and the write that takes the notice back is on its way.
    let [stored, next] = [&on_notice, &recovered].map(|case| Claim::of(case.record().unwrap(), false));
    let retry = failing("taker").with(|case| _ = case.usage.set("m", stored.reserve(next, false))).settle();
    assert_eq!(retry.hold().takes_slot_of.as_deref(), Some("m"));
}
