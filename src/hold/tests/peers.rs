//! Holds that the pool manager acts on too.

use jiff::Timestamp;

use super::{
    fixture::{Case, On, START, at, budget, length},
    objects::Style,
};
use crate::hold::{EndReason, Peer, PeerStamp, Preserved, Trigger, keys};

fn stamped(case: Case, deadline: Timestamp, stamp: PeerStamp) -> Case {
    case.with(|c| c.machine.peer = Some(Peer { deadline, stamp, is_ours: false })).settle()
}

fn asked() -> Case {
    Case::of(Style::SharedKey).annotate(On::Node, keys::PRESERVE_SHARED, "now")
}

fn shared() -> Case {
    stamped(asked(), at("96h"), PeerStamp::Routine)
}

fn picked() -> Case {
    Case::of(Style::SharedKey).annotate(On::Machine, keys::PRESERVE_SHARED, "auto-preserved").fail()
}

fn theirs(case: &Case) -> Option<Timestamp> {
    case.machine.peer.map(|peer| peer.deadline)
}

#[test]
fn our_deadline_wins_over_a_routine_stamp() {
    let case = shared();
    assert_eq!((case.hold().deadline, theirs(&case)), (at("72h"), Some(at("72h"))));
    assert_eq!(theirs(&case.lasting("5h").settle()), Some(at("5h")));
}

#[test]
fn a_manual_hold_is_warned_once_of_the_manager() {
    let case = shared().with(|c| c.machine.peer = None).settle();
    assert_eq!(stamped(case, at("96h"), PeerStamp::Routine).count("SharedWithManager"), 1);
    assert_eq!(stamped(Case::automatic(), at("96h"), PeerStamp::Routine).count("SharedWithManager"), 0);
}

#[test]
fn the_condition_of_the_manager_is_left_to_it() {
    assert_eq!(shared().node().preserved, None);
    let condition = Preserved { held: true, reason: "Theirs".into(), message: "preserved".into() };
    let case = shared().with_node(|node| node.preserved = Some(condition.clone())).settle().after("72h");
    assert_eq!(case.node().preserved, Some(condition));
}

#[test]
fn an_edit_of_the_managers_deadline_is_an_extension_within_the_limit() {
    let case = stamped(shared(), at("100h"), PeerStamp::Edited);
    assert_eq!(case.hold().deadline, at("100h"));
    assert_eq!(case.clone().lasting("5h").settle().hold().deadline, at("5h"));
    let case = stamped(case, at("20d"), PeerStamp::Edited);
    assert_eq!((case.hold().deadline, theirs(&case)), (at("14d"), Some(at("14d"))));
}

#[test]
fn an_edit_to_a_time_before_the_start_ends_nothing() {
    let case = stamped(shared().fail().after("1h"), START, PeerStamp::Edited);
    assert_eq!((case.hold().deadline, theirs(&case)), (at("72h"), Some(at("72h"))));
}

#[test]
fn a_hold_older_than_our_installation_keeps_its_deadline() {
    let deadline = |case: Case| stamped(case, at("20d"), PeerStamp::Inherited).hold().deadline;
    assert_eq!(deadline(asked()), at("20d"));
    assert_eq!(deadline(asked().lasting("5h")), at("5h"));
    assert_eq!(deadline(asked().policy(|v| v.max_timeout = Some(length("9h")))), at("9h"));
}

#[test]
fn an_older_automatic_hold_is_adopted_whatever_our_count() {
    let case = stamped(picked().policy(|v| v.auto_preserve_max = Some(0)), at("9h"), PeerStamp::Inherited);
    assert_eq!((case.hold().trigger, case.hold().deadline), (Trigger::Automatic, at("9h")));
}

#[test]
fn an_edited_deadline_does_not_exempt_a_hold_from_the_count() {
    let case = stamped(Case::automatic(), at("100h"), PeerStamp::Edited);
    assert_eq!(
        case.policy(|v| v.auto_preserve_max = Some(0)).settle().after("2h").endings(),
        [EndReason::LimitLowered]
    );
}

#[test]
fn a_machine_that_the_manager_picks_past_the_count_is_let_go_on_both_sides() {
    let full = picked().policy(|v| v.auto_preserve_max = Some(1)).beside("other", &Case::automatic());
    let case = stamped(full, at("96h"), PeerStamp::Routine);
    assert_eq!((case.get(On::Machine, keys::PRESERVE_SHARED), theirs(&case)), (Some("false"), Some(START)));
    assert!(case.is_let_go());
}

#[test]
fn the_managers_deadline_is_left_alone_without_a_hold_or_a_verdict() {
    assert_eq!(stamped(Case::of(Style::SharedKey), at("96h"), PeerStamp::Routine).writes, []);
}

#[test]
fn our_own_false_does_not_hide_the_request_that_it_covers() {
    let case = Case::of(Style::SharedKey).annotate(On::Machine, keys::PRESERVE_SHARED, "when-failed");
    let refused = case.policy(|v| v.budget = budget("cpu", 1)).fail().settle();
    assert_eq!(refused.get(On::Machine, keys::PRESERVE_SHARED), Some("false"));
    let case = refused.policy(|v| v.budget = budget("cpu", 4)).settle();
    assert_eq!((case.is_held(), case.get(On::Machine, keys::PRESERVE_SHARED)), (true, Some("when-failed")));
}

#[test]
fn a_request_under_our_own_key_counts_after_we_wrote_false() {
    let let_go = Case::of(Style::SharedKey).fail().settle();
    assert!(let_go.clone().annotate(On::Machine, keys::PRESERVE, "now").settle().is_held());
    assert!(let_go.annotate(On::Machine, keys::PRESERVE_SHARED, "now").settle().is_held());
}

#[test]
fn the_terms_go_with_the_hold_even_if_the_manager_removes_the_request_in_the_middle_of_the_ending() {
    let case = shared().lasting("2h").annotate(On::Node, keys::DRAIN, "never").settle().sleep("2h").step();
    assert_eq!(case.state().name(), "ending");
    let case = case.remove(On::Node, keys::PRESERVE_SHARED);
    let ended = case.clone().settle();
    assert_eq!([keys::FOR, keys::DRAIN].map(|key| ended.get(On::Node, key)), [None, None]);
    assert_eq!(case.lasting("5h").settle().get(On::Node, keys::FOR), Some("5h"));
}
