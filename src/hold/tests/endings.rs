//! Every way in which a hold ends, and the look-alikes that must not end one.

use super::{
    fixture::{Case, Change, On, at},
    objects::{Node, Style},
};
use crate::hold::{
    Cordon, EndReason, HoldEvent, Lifecycle, LiveRead, Refusal, State, Status, Step, Trigger, Verdict, Vm, keys,
};

/// What starts a hold, what ends it, and the reason that is told.
const ORDINARY: [(Change, Change, EndReason); 6] = [
    (|c| c.ask("now"), |c| c.sleep("72h"), EndReason::Expired),
    (|c| c.ask("now"), Case::release, EndReason::Released),
    (|c| c.ask("now"), |c| c.ask("false"), EndReason::Released),
    (
        |c| c.ask("now"),
        |c| c.sleep("2h").policy(|v| v.max_timeout = "1h".parse().ok()).settle().sleep("2h"),
        EndReason::LimitLowered,
    ),
    (cordon, |c| c.cordon(Cordon::None), EndReason::Uncordoned),
    (cordon, |c| c.policy(|v| v.cordoned_max = Some(0)).settle().sleep("2h"), EndReason::LimitLowered),
];

const TEARDOWNS: [(Lifecycle, EndReason); 3] = [
    (Lifecycle::Hibernating, EndReason::Hibernation),
    (Lifecycle::Deleting, EndReason::Teardown),
    (Lifecycle::Uninstalling, EndReason::Cleanup),
];

fn cordon(case: Case) -> Case {
    case.policy(|v| v.cordoned_max = Some(1)).cordon(Cordon::ByPerson)
}

#[test]
fn a_healthy_machine_in_its_set_only_loses_its_marks() {
    for style in Style::ALL {
        for (start, end, reason) in ORDINARY {
            let case = end(start(Case::of(style)).settle()).settle();
            assert_eq!(case.endings(), [reason], "{style:?}");
            assert!(case.is_unmarked() && !case.is_held() && !case.is_deleted(), "{style:?} {reason:?}");
        }
    }
}

#[test]
fn a_failed_machine_in_its_set_is_let_go_and_not_deleted_by_us() {
    for (start, end, reason) in ORDINARY {
        let held = start(Case::new().without_replacements()).settle().fail().settle();
        assert!(held.is_held() && !held.is_let_go());
        let case = end(held).step();
        assert!(case.is_let_go(), "the write that ends the hold gives the verdict");
        let case = case.settle();
        assert_eq!(case.state(), State::LetGo { verdict: Verdict::Ended(reason) });
        assert!(case.is_let_go() && case.is_unmarked() && !case.is_deleted(), "{reason:?}");
    }
}

#[test]
fn a_failed_detached_machine_is_deleted_even_if_its_set_has_room() {
    for (start, end, reason) in ORDINARY {
        let held = start(Case::new()).settle().fail().with_room().settle();
        assert!(held.is_detached() && !held.is_deleted());
        let case = end(held).settle();
        assert_eq!((case.endings(), case.is_deleted()), (vec![reason], true));
    }
}

#[test]
fn a_healthy_detached_machine_goes_back_only_if_its_set_has_room() {
    for (start, end, reason) in ORDINARY {
        let held = start(Case::new()).settle().wanted().settle();
        assert!(end(held.clone()).settle().is_deleted(), "{reason:?}");
        let case = end(held.with_room()).settle();
        assert!(!case.is_deleted() && case.machine.owned && case.is_unmarked(), "{reason:?}");
        assert_eq!((case.endings(), case.count("HandedBack")), (vec![reason], 1));
    }
}

#[test]
fn no_ordinary_ending_happens_while_the_node_cannot_be_read() {
    for (start, end, reason) in ORDINARY {
        let case = end(start(Case::new()).settle().fail().settle()).with(|c| c.node_can_be_read = false).settle();
        assert!(case.is_held() && !case.is_deleted(), "{reason:?}");
    }
}

#[test]
fn nothing_is_deleted_or_forgotten_on_the_word_of_a_cache() {
    let ending = Case::automatic().sleep("72h").step();
    assert_eq!(ending.decide_from_cache().step, Some(Step::Read(LiveRead::Node)));
    assert!(matches!(ending.decide().step, Some(Step::Delete(_))));
    let without_node = Case::held().sleep("72h").step().with(|c| c.node = None);
    assert_eq!(without_node.decide_from_cache().step, Some(Step::Read(LiveRead::Node)));
}

#[test]
fn a_hold_lasts_until_the_second_of_its_deadline() {
    let case = Case::automatic().after("71h59m59s");
    assert!(case.is_held());
    assert_eq!(case.wake_at(), Some(at("72h")));
    assert!(case.after("1s").is_deleted());
}

#[test]
fn an_extension_that_the_cache_missed_saves_the_machine() {
    let case = Case::automatic().stall_cache().lasting("100h").after("72h");
    assert_eq!(case.hold().deadline, at("100h"));
}

#[test]
fn a_request_that_the_cache_shows_as_removed_does_not_release() {
    let case = Case::held().release().stall_cache().ask("now").settle();
    assert!(case.is_held() && case.endings().is_empty());
}

#[test]
fn a_new_request_between_the_ending_and_the_delete_saves_the_machine() {
    for on in [On::Machine, On::Node] {
        let case = Case::automatic().sleep("72h").step().annotate(on, keys::PRESERVE, "now").settle();
        assert!(!case.is_deleted() && case.is_detached());
        assert_eq!(case.hold().start, at("72h"));
    }
}

#[test]
fn a_request_that_is_repeated_after_the_node_was_cleaned_is_a_new_one() {
    let case = Case::held().sleep("72h").step().step();
    assert!(case.is_unmarked() && matches!(case.state(), State::Ending(_)));
    assert_eq!(case.ask("now").settle().hold().start, at("72h"));
}

#[test]
fn a_controller_that_was_down_at_the_deadline_removes_the_marks_at_once() {
    let case = Case::new().ask("now").lasting("2h").settle().sleep("3h");
    assert_eq!(case.get(On::Node, keys::EXPIRES_AT), Some("2030-01-01T02:00:00Z"));
    assert!(case.settle().is_as_found());
}

#[test]
fn expiry_removes_the_whole_request_from_both_objects() {
    let mut case = Case::new();
    for on in [On::Machine, On::Node] {
        for (key, value) in [(keys::PRESERVE_SHARED, "now"), (keys::FOR, "1h"), (keys::OWNER, "ann")] {
            case = case.annotate(on, key, value);
        }
    }
    assert!(case.settle().after("1h").is_as_found());
}

#[test]
fn the_write_that_forgets_a_hold_also_arms_a_request_that_waits() {
    let mut case = Case::held().annotate(On::Machine, keys::PRESERVE, "when-failed").settle().sleep("72h").step();
    while matches!(case.state(), State::Ending(_)) {
        case = case.step();
    }
    assert_eq!(case.get(On::Machine, keys::ARMED), Some("72h"));
}

#[test]
fn expiry_leaves_a_request_that_still_waits_for_a_failure() {
    let case = Case::held().annotate(On::Machine, keys::PRESERVE, "when-failed").settle().after("72h");
    assert_eq!((case.get(On::Node, keys::PRESERVE), case.state().name()), (None, "armed"));
}

#[test]
fn expiry_of_an_unasked_hold_removes_a_length_that_stood_alone() {
    let case = Case::cordoned().lasting("1h").settle().after("1h");
    assert_eq!((case.endings(), case.get(On::Node, keys::FOR)), (vec![EndReason::Expired], None));
}

#[test]
fn objects_are_as_they_were_found_after_expiry_release_recovery_and_cleanup() {
    for style in Style::ALL {
        let failed = Case::of(style).ask("now").settle().fail().settle().after("5m");
        assert!(failed.node().is_tainted(), "{style:?}");
        let recovered = failed.with_room().recover();
        assert!(recovered.clone().after("72h").is_as_found(), "{style:?}");
        assert!(recovered.clone().release().settle().is_as_found(), "{style:?}");
        assert!(recovered.during(Lifecycle::Uninstalling).settle().is_as_found(), "{style:?}");

        let automatic = Case::of(style).policy(|v| v.auto_preserve_max = Some(1)).fail().after("5m");
        assert!(automatic.is_held() && automatic.with_room().recover().is_as_found(), "{style:?}");
    }
}

#[test]
fn recovery_takes_the_whole_grace() {
    let case = Case::automatic().with_room().heal().settle().after("9m59s");
    assert!(case.is_held() && case.node().is_tainted() && case.is_detached());
    assert_eq!(case.wake_at(), Some(at("10m")));
    assert_eq!(case.after("1s").endings(), [EndReason::Recovered]);
}

#[test]
fn a_flapping_node_has_one_hold_one_deadline_and_keeps_its_taint() {
    let mut case = Case::automatic().with_room();
    for _ in 0..5 {
        case = case.heal().settle().after("30s");
        assert!(case.node().is_tainted());
        case = case.sicken().settle().after("9m");
    }
    assert_eq!((case.count("HoldStarted"), case.count("MachineFailed"), case.hold().deadline), (1, 1, at("72h")));
}

#[test]
fn a_relapse_that_the_controller_did_not_see_restarts_the_grace() {
    let case = Case::automatic().with_room().heal().settle().sleep("5m").sicken().heal().after("5m");
    assert!(case.is_held());
    assert_eq!(case.wake_at(), Some(at("15m")));
}

#[test]
fn a_relapse_that_the_cache_missed_is_no_recovery() {
    let case = Case::automatic().with_room().heal().settle().stall_cache().report("Ready", None).after("10m");
    assert!(case.hold().condition.is_down());
}

#[test]
fn recovery_ends_a_when_failed_hold_and_keeps_its_request() {
    let case = Case::new().without_replacements().ask("when-failed").fail().settle().recover();
    assert_eq!((case.endings(), case.state().name()), (vec![EndReason::Recovered], "armed"));
    assert!(case.is_unmarked() && case.fail().settle().is_held());
}

#[test]
fn now_and_cordon_holds_go_on_after_a_recovery_without_the_taint() {
    for held in [Case::held(), Case::cordoned()] {
        let case = held.fail().settle().with_room().recover();
        assert!(case.is_held() && !case.is_detached() && !case.node().is_tainted());
    }
}

#[test]
fn a_recovered_machine_that_its_set_cannot_use_stays_held_without_the_taint() {
    let case = Case::automatic().recover();
    assert!(case.is_held() && case.is_detached() && !case.node().is_tainted() && case.follows_pool());
    assert_eq!(case.with_room().settle().endings(), [EndReason::Recovered]);
}

#[test]
fn a_teardown_ends_every_hold_even_if_frozen_and_without_reading_the_node() {
    for (lifecycle, reason) in TEARDOWNS {
        let end = |case: Case| case.frozen(true).with(|c| c.node_can_be_read = false).during(lifecycle).settle();
        let healthy = end(Case::held());
        let failed = end(Case::held().without_replacements().fail().settle());
        let detached = end(Case::automatic());
        assert!(healthy.is_as_found() && failed.is_let_go() && !failed.is_deleted() && detached.is_deleted());
        assert_eq!(failed.state(), State::LetGo { verdict: Verdict::Ended(reason) });
        for case in [healthy, failed, detached] {
            assert_eq!(case.endings(), [reason]);
        }
    }
}

#[test]
fn only_a_cleanup_hands_back_a_healthy_detached_machine() {
    for (lifecycle, reason) in TEARDOWNS {
        let case = Case::held().wanted().settle().with_room().during(lifecycle).settle();
        assert_eq!(case.is_deleted(), reason != EndReason::Cleanup, "{reason:?}");
    }
}

#[test]
fn a_pool_that_goes_takes_back_no_machine_whose_hold_had_expired() {
    let ending = Case::held().wanted().settle().sleep("72h").step();
    assert!(ending.with_room().during(Lifecycle::Hibernating).settle().is_deleted());
}

#[test]
fn a_deleted_machine_is_recorded_as_deleted_and_its_request_is_not_called_too_late() {
    for on in [On::Machine, On::Node] {
        let held = Case::new().annotate(on, keys::PRESERVE, "now").settle();
        for held in [held.clone(), held.clone().without_replacements().fail().settle(), held.fail().settle()] {
            let case = held.afresh().with(|c| c.machine.meta.deleting = true).settle();
            assert_eq!(case.told, [HoldEvent::Ended(EndReason::Deleted)], "{on:?}");
            assert_eq!(case.state(), State::LetGo { verdict: Verdict::Ended(EndReason::Deleted) });
            assert!(!case.is_deleted() && case.is_unmarked());
        }
    }
}

#[test]
fn a_machine_that_the_guard_let_through_at_its_deadline_has_expired() {
    let case = Case::held().sleep("72h").with(|c| c.machine.meta.deleting = true).settle();
    assert_eq!(case.endings(), [EndReason::Expired]);
}

#[test]
fn deleting_the_node_ends_the_hold_and_deletes_only_a_detached_machine() {
    for (held, deleted) in [(Case::held(), false), (Case::held().wanted().settle().with_room(), true)] {
        let case = held.with_node(|node| node.meta.deleting = true).settle();
        assert_eq!((case.endings(), case.is_deleted()), (vec![EndReason::Deleted], deleted));
    }
}

#[test]
fn a_node_that_is_merely_absent_ends_nothing() {
    for held in [Case::held(), Case::automatic(), Case::cordoned()] {
        let case = held.with(|c| c.node = None).after("71h");
        assert!(case.is_held());
        assert_eq!(case.after("1h").endings(), [EndReason::Expired]);
    }
}

#[test]
fn a_node_that_registers_anew_keeps_the_hold_and_its_length_and_is_marked_again() {
    let held = Case::new().ask("now").lasting("100h").settle();
    let case = held.with(|c| c.node = Some(Node::ready("uid-2", c.now))).settle();
    assert_eq!((case.hold().deadline, case.is_unmarked()), (at("100h"), false));
    assert_eq!(case.clone().lasting("5h").settle().hold().deadline, at("5h"));
    let until = case.clone().annotate(On::Node, keys::UNTIL, "2030-01-01T07:00:00Z");
    assert_eq!(until.settle().hold().deadline, at("7h"));
    assert_eq!(case.clone().ask("false").settle().endings(), [EndReason::Released]);
    assert!(case.after("100h").is_as_found());
}

#[test]
fn a_machine_whose_vm_is_gone_is_lost() {
    let case = Case::automatic().with(|c| c.machine.vm = Vm::Gone).settle();
    assert_eq!((case.endings(), case.count("HoldLost"), case.is_deleted()), (vec![EndReason::Lost], 1, true));
}

#[test]
fn a_node_that_was_chosen_for_removal_before_it_was_marked_is_too_late() {
    let doom = |case: Case| case.with_node(|node| node.doomed = true).settle();
    assert_eq!(doom(Case::new().ask("now").step()).endings(), [EndReason::TooLate]);
    assert!(doom(Case::held()).is_held());
    assert!(doom(Case::new().ask("now").fail().step()).is_held(), "the removal of a detached machine is ours");
}

#[test]
fn the_node_cannot_end_or_shorten_what_was_asked_on_the_machine() {
    let held = Case::new().annotate(On::Machine, keys::PRESERVE, "now").settle();
    for case in [held.clone().ask("false"), held.clone().lasting("1s"), held.ask("now").lasting("1s")] {
        assert_eq!(case.after("1h").hold().deadline, at("72h"));
    }
}

#[test]
fn false_releases_an_automatic_hold_and_an_uncordon_does_not() {
    assert_eq!(Case::automatic().ask("false").settle().endings(), [EndReason::Released]);
    assert!(Case::automatic().cordon(Cordon::ByPerson).settle().cordon(Cordon::None).settle().is_held());
    assert!(Case::cordoned().cordon(Cordon::ByProgram).settle().is_held());
}

#[test]
fn a_request_takes_over_an_automatic_hold() {
    let case = Case::automatic().after("1h").ask("now").settle();
    assert_eq!((case.hold().trigger, case.hold().start, case.count("HoldTakenOver")), (Trigger::Now, at("0s"), 1));
    assert!(case.policy(|v| v.auto_preserve_max = Some(0)).settle().is_held());
}

#[test]
fn an_automatic_hold_that_expired_in_its_set_does_not_start_again_for_the_same_failure() {
    let case = Case::new().without_replacements().policy(|v| v.auto_preserve_max = Some(1)).fail().settle();
    let case = case.after("72h").after("1h").sicken().settle().fail().settle();
    assert_eq!((case.count("HoldStarted"), case.is_let_go()), (1, true));
    assert!(case.heal().settle().fail().settle().is_held());
}

#[test]
fn a_cordon_that_had_its_hold_is_spent_until_it_is_lifted() {
    let case = Case::cordoned().after("72h").after("1h");
    assert_eq!((case.count("HoldStarted"), case.node().cordon), (1, Cordon::ByPerson));
    let case = case.cordon(Cordon::None).settle();
    assert!(case.is_as_found() && case.cordon(Cordon::ByPerson).settle().is_held());
}

#[test]
fn a_hold_in_a_pool_without_cordon_holds_leaves_no_record_of_a_cordon() {
    assert!(Case::held().cordon(Cordon::ByPerson).after("72h").is_as_found());
}

#[test]
fn a_request_from_the_pool_is_spent_until_it_changes() {
    for on in [On::Machine, On::Node] {
        let case =
            Case::new().give_by_template(on, keys::PRESERVE, "now").annotate(on, keys::FOR, "1h").settle().after("1h");
        let case = case.after("1h");
        assert_eq!((case.get(on, keys::PRESERVE), case.get(on, keys::FOR)), (Some("now"), None));
        assert_eq!((case.count("HoldStarted"), case.is_unmarked()), (1, true));
        assert!(!case.clone().annotate(on, keys::REASON, "again").settle().is_held());
        assert!(case.annotate(on, keys::FOR, "2h").settle().is_held());
    }
}

#[test]
fn a_when_failed_request_from_the_pool_is_spent_for_one_failure() {
    let case =
        Case::new().without_replacements().give_by_template(On::Node, keys::PRESERVE, "when-failed").fail().settle();
    let case = case.after("72h").after("1h");
    assert!(case.is_let_go() && case.heal().settle().fail().settle().is_held());
}

#[test]
fn a_cleanup_leaves_no_record_of_what_was_armed_refused_or_spent() {
    let spent = Case::cordoned().after("72h");
    let armed = Case::new().ask("when-failed").settle();
    let refused = Case::new().with(|c| c.machine.unsupported = Some(Refusal::ControlPlane)).ask("now").settle();
    for case in [spent, armed, refused] {
        assert!(case.record().is_some());
        assert!(case.during(Lifecycle::Uninstalling).settle().release().is_as_found());
    }
}

#[test]
fn a_machine_that_makes_no_sense_is_left_alone_past_its_deadline() {
    let future = r#"{"version":2,"state":"ending"}"#;
    let changes: [&dyn Fn(Case) -> Case; 3] =
        [&|c| c.annotate(On::Machine, keys::RECORD, future), &|c| c.annotate(On::Machine, keys::RECORD, "{"), &|c| {
            c.with(|c| c.machine.status = Status::Unreadable("its phase is a number".into()))
        }];
    for change in changes {
        let case = change(Case::automatic()).afresh().after("100h").during(Lifecycle::Deleting).settle();
        assert_eq!(case.writes, []);
        assert!(matches!(case.decide().remark, Some(HoldEvent::LeftAlone(_))));
    }
}

#[test]
fn a_cordon_gets_its_own_hold_after_a_recovery_but_not_after_a_release() {
    let case = Case::automatic().policy(|v| v.cordoned_max = Some(1)).cordon(Cordon::ByPerson).with_room();
    assert_eq!(case.recover().hold().trigger, Trigger::Cordon);
    assert!(!Case::cordoned().ask("now").settle().release().settle().is_held());
}

#[test]
fn a_recovery_and_an_extension_that_are_seen_together_keep_the_request() {
    let case = Case::new().without_replacements().ask("when-failed").fail().settle().heal().settle();
    let case = case.lasting("100h").after("80h");
    assert_eq!((case.endings(), case.state().name()), (vec![EndReason::Recovered], "armed"));
}

#[test]
fn the_grace_of_a_node_whose_clock_is_ahead_counts_from_the_time_that_it_names() {
    let case = Case::automatic().sleep("1m").heal().with(|c| c.now = at("0s")).settle();
    assert_eq!(case.wake_at(), Some(at("1m")));
    assert_eq!(case.after("1m").wake_at(), Some(at("11m")));
}

#[test]
fn a_machine_that_is_down_at_the_end_is_let_go_unless_it_is_healthy_by_the_time_of_the_cleaning() {
    let down = Case::held().without_replacements().fail().settle().sicken().sleep("72h").step();
    assert_eq!(down.clone().settle().state().name(), "let-go");
    assert_eq!(down.heal().step().step().step().state(), State::Idle);
    assert_eq!(Case::held().sicken().after("72h").state(), State::Idle);
}

#[test]
fn an_ending_stores_none_of_the_free_text_of_its_request() {
    let case = Case::held().annotate(On::Node, keys::OWNER, "ann").annotate(On::Node, keys::REASON, "disk");
    let State::Ending(ending) = case.annotate(On::Node, keys::DRAIN, "never").sleep("72h").step().state() else {
        panic!("no ending")
    };
    assert_eq!(ending.withdraw, Some(Case::held().node().meta.request().effective()));
}

#[test]
fn a_cleanup_leaves_the_verdict_on_a_failed_machine_as_it_was_given() {
    let case = Case::held().without_replacements().fail().settle().after("72h");
    let case = case.during(Lifecycle::Uninstalling).settle();
    assert_eq!(case.state(), State::LetGo { verdict: Verdict::Ended(EndReason::Expired) });
}

#[test]
fn an_uncordon_does_not_end_a_hold_that_a_request_has_taken_over() {
    let case = Case::cordoned().ask("now").settle().cordon(Cordon::None).after("1h");
    assert_eq!((case.count("HoldTakenOver"), case.hold().deadline, case.endings()), (1, at("72h"), vec![]));
}
