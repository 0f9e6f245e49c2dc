//! Marks are put back when they go missing, and only ours are removed.

use super::{
    fixture::{Case, On, at},
    objects::{NO_SCALE_DOWN, Node, PRIORITY, Style},
};
use crate::hold::{
    Cordon, EndReason, Lifecycle, MarkKey, Placement, Preserved, Record, Refusal, State, Status, Verdict,
    answer_without_machine, keys,
};

#[test]
fn any_one_mark_that_goes_missing_is_put_back() {
    let held = Case::automatic();
    let ours = |slot: &&MarkKey| **slot != MarkKey::label(super::objects::SELECTOR);
    for slot in held.node().meta.found.keys().filter(ours) {
        let case = held.clone().with_node(|node| node.meta.set(slot.clone(), None)).settle();
        assert_eq!(case.node, held.node, "{slot:?}");
    }
    for slot in held.machine.meta.found.keys() {
        let case = held.clone().with(|c| c.machine.meta.set(slot.clone(), None)).settle();
        assert_eq!(case.machine, held.machine, "{slot:?}");
    }
    assert_eq!(held.clone().with_node(|node| node.preserved = None).settle().node, held.node);
}

#[test]
fn a_mark_that_was_there_before_the_hold_stays() {
    let case = Case::new().annotate(On::Node, NO_SCALE_DOWN, "true").ask("now").settle().after("72h");
    assert_eq!(case.get(On::Node, NO_SCALE_DOWN), Some("true"));
}

#[test]
fn a_value_that_we_replaced_is_restored_even_if_ours_went_missing_meanwhile() {
    let case = Case::new().annotate(On::Machine, PRIORITY, "1").ask("now").settle();
    assert_eq!(case.get(On::Machine, PRIORITY), Some("9"));
    assert_eq!(case.remove(On::Machine, PRIORITY).settle().after("72h").get(On::Machine, PRIORITY), Some("1"));
}

#[test]
fn a_value_that_somebody_wrote_over_ours_is_theirs_after_the_hold() {
    let edited = Case::held().annotate(On::Machine, PRIORITY, "2");
    for case in [edited.clone(), edited.settle()] {
        assert_eq!(case.after("72h").get(On::Machine, PRIORITY), Some("2"));
    }
}

#[test]
fn a_mark_that_somebody_sets_just_before_we_do_is_theirs() {
    let case = Case::new().ask("now").step().annotate(On::Node, NO_SCALE_DOWN, "true").settle().after("72h");
    assert_eq!(case.get(On::Node, NO_SCALE_DOWN), Some("true"));
}

#[test]
fn a_mark_that_somebody_sets_just_after_we_removed_ours_is_theirs() {
    let cleaned = Case::held().sleep("72h").step().step();
    assert!(cleaned.is_unmarked());
    assert_eq!(cleaned.annotate(On::Node, NO_SCALE_DOWN, "true").settle().get(On::Node, NO_SCALE_DOWN), Some("true"));
}

#[test]
fn a_cache_that_missed_our_write_to_the_node_leaves_no_mark_behind() {
    let unmarked = Case::new().ask("now").step();
    let case = unmarked.clone().settle().with(|c| c.cached_node = unmarked.node).during(Lifecycle::Uninstalling);
    assert!(case.settle().with(|c| c.cached_node = None).settle().is_as_found());
}

#[test]
fn a_record_that_somebody_removed_comes_back_from_the_node() {
    let case = Case::held().after("1h").remove(On::Machine, keys::RECORD).settle();
    assert_eq!(case.hold().deadline, at("72h"));
    assert!(case.after("71h").is_as_found());
}

#[test]
fn the_copy_on_a_node_revives_no_hold_on_another_machine() {
    let held = Case::cordoned().with(|c| c.layers.clear());
    let replaced = held.clone().with(|c| c.machine = Case::new().machine).settle();
    assert!(replaced.is_as_found());
    let renamed = held.remove(On::Machine, keys::RECORD).with(|c| c.machine.name = "other".into()).settle();
    assert!(!renamed.is_held());
}

#[test]
fn a_node_whose_machine_is_gone_loses_its_marks_and_keeps_its_request() {
    let mut case = Case::held().fail().settle();
    for _ in 0..2 {
        let step = answer_without_machine(&case.node().facts(Style::Sets), false).unwrap();
        case = case.with_node(|node| node.apply(&step));
    }
    assert_eq!(answer_without_machine(&case.node().facts(Style::Sets), false), None);
    assert_eq!((&case.node().meta, &case.node().preserved), (&Case::new().ask("now").node().meta, &None));
}

#[test]
fn the_condition_names_the_trigger_and_the_deadline() {
    let when_failed = Case::new().ask("when-failed").fail().settle();
    for (case, reason) in [
        (Case::held(), "Requested"),
        (when_failed, "RequestedWhenFailed"),
        (Case::automatic(), "Automatic"),
        (Case::cordoned(), "Cordoned"),
    ] {
        let condition = case.node().preserved.as_ref().unwrap();
        assert_eq!((condition.held, condition.reason.as_str()), (true, reason));
        assert!(condition.message.contains("held until 2030-01-04T00:00:00Z"));
    }
}

#[test]
fn a_foreign_condition_gives_way_to_a_hold_but_not_to_a_refusal() {
    let foreign = Preserved { held: false, reason: "Theirs".into(), message: String::new() };
    let case = Case::new().with_node(|node| node.preserved = Some(foreign.clone())).ask("now");
    assert!(case.clone().settle().node().preserved.as_ref().unwrap().held);
    let refused = case.with(|c| c.machine.unsupported = Some(Refusal::ControlPlane)).settle();
    assert_eq!(refused.node().preserved, Some(foreign));
}

#[test]
fn a_removed_record_is_not_given_up_on_the_word_of_a_cache() {
    let held = Case::automatic();
    let case = held.clone().with(|c| c.cached_node = Case::new().node).remove(On::Machine, keys::RECORD);
    assert_eq!(case.clone().after("1h").record(), held.record());
    assert!(case.during(Lifecycle::Hibernating).settle().is_deleted());
}

#[test]
fn a_cache_that_missed_the_taint_leaves_no_taint_behind() {
    for before in [Case::held(), Case::new().annotate(On::Machine, keys::PRESERVE, "now")] {
        let untainted = before.without_replacements().fail().step();
        let case = untainted.clone().step().with(|c| c.cached_node = untainted.node);
        assert!(case.node().is_tainted());
        assert!(case.during(Lifecycle::Uninstalling).settle().is_unmarked());
    }
}

#[test]
fn a_machine_that_goes_back_while_its_record_is_missing_gets_its_owner() {
    let case = Case::automatic().recover().with_room().remove(On::Machine, keys::RECORD).settle();
    assert!(case.is_as_found());
}

#[test]
fn a_cordon_that_somebody_else_set_just_before_ours_outlasts_the_hold() {
    let cordon = MarkKey::Taint(keys::CORDON.into());
    let ready_and_failed = |case: &mut Case| case.machine.status = Status::Failed { id: "1".into() };
    let copyable = Case::new().where_facts(|facts, _| facts.node.as_mut().unwrap().may_be_copied = true);
    let intended = copyable.without_replacements().ask("now").with(ready_and_failed).step();
    let is_cordoned_afterwards = |case: Case| {
        let held = case.settle();
        assert!(held.node().meta.found.contains_key(&cordon));
        held.release().settle().node().meta.found.contains_key(&cordon)
    };
    let overtaken = intended.clone().with_node(|node| drop(node.meta.found.insert(cordon.clone(), String::new())));
    assert!(is_cordoned_afterwards(
        overtaken.where_facts(|facts, _| facts.node.as_mut().unwrap().cordon_is_anothers = true)
    ));
    assert!(!is_cordoned_afterwards(intended));
}

#[test]
fn a_cordon_hold_with_no_mark_to_undo_outlasts_its_node_registering_anew() {
    let protected = Case::new().annotate(On::Node, NO_SCALE_DOWN, "true");
    let held = protected.policy(|v| v.cordoned_max = Some(1)).cordon(Cordon::ByPerson).settle();
    assert!(held.with(|case| case.node = Some(Node::ready("uid-2", case.now))).settle().is_held());
}

#[test]
fn a_plain_node_keeps_its_label_until_its_other_marks_are_off() {
    let plain = Case::of(Style::NodesOnly).where_facts(|facts, _| facts.machine.is_node = true);
    let ending = plain.ask("now").settle().release().step();
    assert!(ending.state().name() == "ending" && ending.node().meta.has_label(keys::PRESERVED));
    assert!(ending.step().is_as_found());
}

#[test]
fn the_writes_end_when_a_deleted_machine_names_a_taint_that_is_gone() {
    let held = Case::new().ask("when-failed").fail().settle();
    let state = State::LetGo { verdict: Verdict::Ended(EndReason::Teardown) };
    let record = Record { state, placement: Placement::Member, ..held.record().unwrap().clone() };
    let case = Case::new().ask("when-failed").annotate(On::Machine, keys::RECORD, &record.to_json());
    let case = case.with(|c| c.machine.meta.deleting = true).settle();
    assert!(case.get(On::Node, keys::RECORD).is_some() && case.writes.len() < 5);
}
