//! For each kind of ending: what is read before it, and that it does not happen without that.

use super::{
    fixture::{Case, Change, On, at, budget, length},
    objects::{Node, Style},
};
use crate::hold::{Cleanup, Cordon, EndReason, Fate, Lifecycle, LiveRead, NodeWatch, Status, Vm, Warning, keys};

fn lowered(case: Case) -> Case {
    case.policy(|v| v.auto_preserve_max = Some(0)).settle()
}

/// A hold that is about to end, the reason, and all that must be read first.
type Ending = (fn() -> Case, EndReason, &'static [LiveRead]);

const ENDINGS: [Ending; 9] = [
    (|| Case::automatic().sleep("72h"), EndReason::Expired, &[LiveRead::Node, LiveRead::Clock]),
    (|| Case::held().fail().settle().release(), EndReason::Released, &[LiveRead::Node]),
    (|| Case::cordoned().fail().settle().cordon(Cordon::None), EndReason::Uncordoned, &[LiveRead::Node]),
    (|| Case::automatic().during(Lifecycle::Deleting), EndReason::Teardown, &[LiveRead::Pool]),
    (|| Case::automatic().during(Lifecycle::Hibernating), EndReason::Hibernation, &[LiveRead::Pool]),
    (
        || lowered(Case::automatic()).sleep("2h"),
        EndReason::LimitLowered,
        &[LiveRead::Holds, LiveRead::Pool, LiveRead::Node, LiveRead::Clock],
    ),
    (
        || Case::automatic().policy(|v| v.max_timeout = Some(length("1s"))).settle().sleep("2h"),
        EndReason::LimitLowered,
        &[LiveRead::Pool, LiveRead::Node, LiveRead::Clock],
    ),
    (
        || Case::held().without_replacements().fail().wanted().settle().sleep("15m"),
        EndReason::Displaced,
        &[LiveRead::Holds, LiveRead::Members, LiveRead::Node, LiveRead::Clock],
    ),
    (|| Case::automatic().with(|case| case.machine.vm = Vm::Gone), EndReason::Lost, &[LiveRead::Node]),
];

#[test]
fn an_ending_reads_its_evidence_and_without_any_part_of_it_keeps_the_machine_and_says_why() {
    for (due, reason, proofs) in ENDINGS {
        let ended = due().afresh().settle();
        assert_eq!((ended.endings(), ended.reads.as_slice()), (vec![reason], proofs));
        for &read in proofs {
            let case = due().afresh().with(|case| case.unreadable = Some(read)).settle().after("1m");
            assert!(case.is_held() && !case.is_let_go(), "{reason:?} without {read:?}");
            assert_eq!((case.warned().pop(), case.count("EndingWaits")), (Some(Warning::EndingWaits { read }), 1));
            assert!(case.hold().guarded_until() > case.now);
            assert_eq!(case.with(|case| case.unreadable = None).settle().endings(), [reason]);
        }
    }
}

#[test]
fn nothing_is_read_for_a_hold_that_starts_or_runs() {
    assert_eq!([Case::held().after("1h").reads, Case::automatic().after("1h").reads], [[], []]);
}

#[test]
fn a_teardown_that_cannot_be_confirmed_lets_no_armed_machine_go() {
    let case = Case::new().ask("when-failed").settle().during(Lifecycle::Deleting);
    assert!(case.with(|case| case.unreadable = Some(LiveRead::Pool)).fail().settle().is_held());
}

#[test]
fn a_teardown_that_cannot_be_confirmed_does_not_suspend_a_cleanup() {
    let case = Case::new().ask("now").during(Lifecycle::Deleting);
    let case = case.with(|case| {
        (case.extra.cleanup, case.unreadable) = (Some(Cleanup { may_destroy: true }), Some(LiveRead::Pool));
    });
    assert!(!case.settle().is_held());
}

#[test]
fn a_machine_that_recovered_and_relapsed_must_be_well_for_its_grace_again() {
    let recovered = Case::held().without_replacements().fail().settle().recover();
    let relapsed = recovered.sicken().ask("when-failed").settle();
    assert!(relapsed.is_held());
    let healed = relapsed.heal().settle();
    assert_eq!((healed.is_held(), healed.wake_at()), (true, Some(at("20m"))));
    assert_eq!(healed.after("10m").endings(), [EndReason::Recovered]);
}

#[test]
fn a_node_whose_clock_is_a_little_ahead_gets_no_shorter_grace() {
    let recovered = Case::held().without_replacements().fail().settle().recover();
    let healed = recovered.sicken().ask("when-failed").settle().sleep("3s").heal();
    assert!(healed.with(|case| case.now = length("3s").before(case.now)).settle().is_held());
}

#[test]
fn an_unhealthy_machine_that_was_refused_is_armed_again_only_when_the_obstacle_goes() {
    let armed = Case::new().policy(|v| v.budget = budget("machines", 0)).ask("when-failed").settle();
    let refused = armed.sicken().wanted().settle().with(|case| case.wanted_from = None).settle();
    assert_eq!(refused.state().name(), "refused");
    assert_eq!(refused.with(|case| case.layers.clear()).settle().state().name(), "armed");
}

#[test]
fn a_machine_is_neither_handed_back_nor_deleted_while_its_set_cannot_be_read() {
    let unread = |case: Case| case.with_room().with(|case| case.unreadable = Some(LiveRead::Members));
    let ended = unread(Case::held().wanted().settle()).release().settle();
    for case in [unread(Case::automatic()).recover(), ended] {
        assert!(case.is_detached() && !case.is_deleted());
        let case = case.with(|case| case.unreadable = None).settle();
        assert!(!case.is_detached() && !case.is_deleted());
    }
}

#[test]
fn a_verdict_needs_the_node_and_where_the_cache_may_lack_the_settings_those_too() {
    assert_eq!(Case::new().fail().settle().reads, [LiveRead::Node]);
    for read in [LiveRead::Node, LiveRead::Pool] {
        let case =
            Case::new().with(|case| (case.extra.pool_in_doubt, case.unreadable) = (true, Some(read))).fail().settle();
        assert_eq!((case.writes.len(), case.warned()), (0, vec![Warning::VerdictWaits { read }]));
    }
}

#[test]
fn a_set_that_cannot_be_read_detaches_only_a_machine_that_has_failed() {
    let case = Case::held().with(|case| case.unreadable = Some(LiveRead::Members)).wanted().settle();
    assert!(!case.is_detached() && case.fail().settle().is_detached());
}

#[test]
fn a_guess_at_the_sets_pick_detaches_and_never_displaces() {
    let guessed =
        Case::held().where_facts(|facts, _| facts.machine.set.as_mut().unwrap().is_wish_a_guess = true).wanted();
    assert!(guessed.clone().settle().is_detached() && guessed.without_replacements().settle().is_held());
}

#[test]
fn no_hold_is_displaced_while_a_replacement_is_about_to_be_free() {
    let going = Case::automatic().sleep("72h").step();
    let case = Case::held().policy(|v| v.max_replacements = Some(1)).beside("other", &going).wanted().settle();
    assert!(case.is_held() && case.beside("other", &Case::new()).settle().is_detached());
}

#[test]
fn our_own_clock_alone_ends_nothing_and_neither_does_the_servers() {
    let ahead = Case::automatic().with(|case| case.skew = 7200).after("71h");
    assert_eq!(ahead.warned().pop(), Some(Warning::EndingWaits { read: LiveRead::Clock }));
    assert!(ahead.is_held() && ahead.after("1h").is_deleted());
    let jumped = Case::automatic().with(|case| case.skew = -7200).after("73h");
    assert!(jumped.is_held() && jumped.after("1h").is_deleted());
}

#[test]
fn a_clock_that_was_behind_from_the_start_delays_nothing() {
    let case = Case::new().with(|case| case.skew = -7200).ask("now").fail().settle();
    assert!(case.after("72h").is_deleted());
}

#[test]
fn a_second_between_the_clocks_is_waited_out_without_a_word() {
    let case = Case::automatic().after("71h").afresh().with(|case| case.skew = -1).after("1h");
    assert!(case.writes.is_empty() && case.after("1s").is_deleted());
}

#[test]
fn usage_that_rises_past_a_limit_ends_nothing() {
    let budgeted = |case: Case, cpus| case.policy(|v| (v.auto_preserve_max, v.budget) = (Some(1), budget("cpu", cpus)));
    let admitted = budgeted(Case::new(), 4).fail().settle();
    let readmitted = budgeted(budgeted(Case::new(), 99).fail().settle(), 4).settle();
    for case in [admitted, readmitted] {
        let over = case.beside("grown", &Case::held()).beside("inherited", &Case::automatic().lasting("9d").settle());
        let over = over.settle().after("1m");
        assert!(over.is_held() && budgeted(over, 3).settle().after("2h").is_deleted());
    }
}

#[test]
fn a_node_that_registers_anew_is_no_uncordon() {
    let anew = Case::cordoned().fail().settle().with(|case| case.node = Some(Node::ready("uid-2", case.now)));
    let case = anew.settle().after("1h");
    assert!(case.is_held());
    assert_eq!(case.cordon(Cordon::ByPerson).settle().cordon(Cordon::None).settle().endings(), [EndReason::Uncordoned]);
}

#[test]
fn a_cleanup_without_consent_keeps_whatever_it_would_destroy() {
    let clean = |case: Case| {
        case.with(|case| case.extra.cleanup = Some(Cleanup { may_destroy: false }))
            .during(Lifecycle::Uninstalling)
            .settle()
    };
    let risks: [Change; 3] = [Case::sicken, Case::fail, Case::wanted];
    assert!(risks.into_iter().all(|risk| clean(risk(Case::held()).settle()).is_held()));
    assert_eq!(clean(Case::new().ask("when-failed").settle().fail()).state().name(), "armed");
    assert!(clean(Case::held()).is_as_found());
}

#[test]
fn without_the_nodes_a_failure_is_held_and_detached_and_is_not_ended() {
    let away = |case: Case| {
        case.with(|case| (case.node, case.node_can_be_read, case.extra.nodes) = (None, false, NodeWatch::NeverListed))
    };
    for case in [Case::new().ask("when-failed").settle(), Case::new().policy(|v| v.auto_preserve_max = Some(1))] {
        let case = away(case).fail().settle().after("80h");
        assert!(case.is_held() && case.is_detached());
    }
    assert_eq!(away(Case::held()).afresh().settle().writes, []);
}

#[test]
fn an_outage_of_the_nodes_keeps_the_guard_up_from_before_the_deadline() {
    let case = Case::held().with(|case| case.extra.nodes = NodeWatch::Down).after("71h55m");
    assert_eq!(case.get(On::Machine, keys::GUARD_UNTIL), Some("2030-01-04T00:55:00Z"));
    assert_eq!(
        case.with(|case| case.extra.nodes = NodeWatch::Up).settle().get(On::Machine, keys::GUARD_UNTIL),
        Some("2030-01-04T00:00:00Z")
    );
}

#[test]
fn the_fate_that_is_stored_is_the_one_that_comes() {
    let changes: [(Change, Fate); 5] = [
        (|case| case, Fate::Unmarked),
        (Case::sicken, Fate::LetGo),
        (|case| case.without_replacements().fail(), Fate::LetGo),
        (Case::wanted, Fate::DeletedUnlessNeeded),
        (Case::fail, Fate::Deleted),
    ];
    for (change, fate) in changes {
        let case = change(Case::held()).settle();
        assert_eq!(Fate::of(case.record(), false), fate);
        let ended = case.after("72h");
        assert_eq!(ended.is_deleted() || ended.machine.status != Status::Running, fate.destroys_vm());
    }
}

#[test]
fn an_armed_machine_is_told_if_no_budget_could_admit_it() {
    let armed = |cpus| {
        Case::new()
            .policy(|v| v.budget = budget("cpu", cpus))
            .beside("other", &Case::held())
            .ask("when-failed")
            .settle()
    };
    assert_eq!(
        [armed(3).warned(), armed(4).warned()],
        [vec![Warning::WillBeRefused { resource: "cpu".into() }], vec![]]
    );
}

#[test]
fn a_guard_that_cannot_see_the_node_is_told_since_when_an_armed_one_is_not_ready() {
    let armed = Case::of(Style::Claims)
        .where_facts(|facts, _| facts.machine.hides_readiness = true)
        .ask("when-failed")
        .settle();
    let sick = armed.sleep("1h").sicken().settle().after("1m");
    assert_eq!(sick.get(On::Machine, keys::UNHEALTHY_SINCE), Some("2030-01-01T01:00:00Z"));
    assert_eq!(sick.heal().settle().get(On::Machine, keys::UNHEALTHY_SINCE), None);
}
