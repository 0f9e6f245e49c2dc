//! What is told when a record changes.

use super::fixture::{Case, On, START};
use crate::hold::{Drain, EndReason, HoldEvent, Refusal, Step, Trigger, Verdict, events_between, keys};

#[test]
fn a_whole_life_is_told_once_and_in_order() {
    let case = Case::new().ask("when-failed").settle().ask("now").settle().fail().settle();
    assert_eq!(
        case.with_room().recover().after("70h").after("2h").events(),
        [
            "Armed",
            "HoldStarted",
            "MachineFailed",
            "Detached",
            "MachineRecovered",
            "HandedBack",
            "HoldExpiring",
            "HoldEnded"
        ]
    );
}

#[test]
fn an_unchanged_record_tells_nothing() {
    let waiting = Drain::Waiting { blocked: 1, stuck: 0, pods: vec![], refusal: None };
    let refused = Case::new().with(|c| c.machine.unsupported = Some(Refusal::ControlPlane));
    for case in [
        Case::automatic().with(|c| c.drain = Some((START, waiting))),
        Case::held().annotate(On::Node, keys::OWNER, "ann"),
        Case::new().ask("typo"),
        refused.ask("now"),
    ] {
        let case = case.settle();
        assert_eq!(events_between(case.record(), case.record()), []);
    }
}

#[test]
fn changes_that_the_watch_skipped_are_still_told() {
    let names = |old: &Case, new: &Case| {
        events_between(old.record(), new.record()).iter().map(|event| event.name().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(names(&Case::held(), &Case::new().sleep("1h").ask("now").settle()), ["HoldEnded", "HoldStarted"]);
    assert_eq!(names(&Case::automatic(), &Case::new()), ["HoldEnded", "HandedBack"]);
    let held = Case::held().without_replacements().fail().settle();
    let ended = held.clone().after("72h");
    assert_eq!(events_between(held.record(), ended.record()), [HoldEvent::Ended(EndReason::Expired)]);
}

#[test]
fn a_start_names_the_owner_the_reason_and_what_it_cannot_stop() {
    let case =
        Case::new().ask("now").annotate(On::Machine, keys::OWNER, "ann").annotate(On::Node, keys::REASON, "a\nb");
    let step = case.decide_with(|facts| facts.machine.cannot_stop = Some("spot loss")).step;
    let Some(Step::Machine { record, .. }) = step else { panic!("no write") };
    assert_eq!(
        events_between(None, record.as_deref())[0].to_string(),
        r#"Held until 2030-01-04T00:00:00Z, because somebody asked for that. Owner: "ann". Reason: "a\nb". A hold cannot stop spot loss"#
    );
}

#[test]
fn a_new_owner_is_told_and_so_is_a_removed_one() {
    let case = Case::held().afresh().annotate(On::Node, keys::OWNER, "bob").settle();
    assert_eq!(case.remove(On::Node, keys::OWNER).settle().events(), ["HoldTakenOver"; 2]);
}

#[test]
fn only_what_needs_a_person_is_a_warning() {
    use EndReason::{Displaced, LimitLowered, Lost, SlotTaken, TooLate, VolumesPinned};
    let warnings: Vec<_> = EndReason::ALL.iter().filter(|reason| HoldEvent::Ended(**reason).is_warning()).collect();
    assert_eq!(warnings, [&LimitLowered, &Displaced, &SlotTaken, &VolumesPinned, &TooLate, &Lost]);
    assert!(HoldEvent::Failed.is_warning() && !HoldEvent::Detached.is_warning());
}

#[test]
fn every_change_of_a_holds_terms_is_told() {
    for (key, value, told) in [
        (keys::DRAIN, "never", "HoldChanged"),
        (keys::REASON, "disk hangs", "HoldChanged"),
        (keys::OWNER, "ann", "HoldTakenOver"),
        (keys::FOR, "5d", "HoldExtended"),
    ] {
        let case = Case::held().annotate(On::Node, key, value).settle();
        assert_eq!(case.events().last().map(ToString::to_string).as_deref(), Some(told), "{key}");
    }
}

#[test]
fn the_stored_names_of_reasons_never_change() {
    let endings = "Expired Released Uncordoned Recovered LimitLowered Displaced Hibernation Teardown Cleanup Deleted \
                   TooLate Lost";
    let refusals = "TooLate Teardown CountFull CordonCountFull OverBudget Paused NoVm ControlPlane NotReplaceable \
                    NoMachine";
    for (kind, names) in [("ended", endings), ("refused", refusals)] {
        for name in names.split(' ') {
            assert!(serde_json::from_value::<Verdict>(serde_json::json!({ kind: name })).is_ok(), "{name}");
        }
    }
    assert_eq!(serde_json::json!(Trigger::ALL), serde_json::json!(Trigger::ALL.map(Trigger::name)));
}

#[test]
fn conditions_and_drains_have_one_word_each() {
    let failed = Case::held().fail().settle();
    let cases = [Case::held(), failed.clone(), failed.clone().heal().settle(), failed.recover()];
    assert_eq!(cases.map(|case| case.hold().condition.name()), ["healthy", "failed", "recovering", "recovered"]);
    let waiting = |stuck| Drain::Waiting { blocked: 1, stuck, pods: vec![], refusal: None };
    let drains = [Drain::Pending, Drain::Skipped, waiting(0), waiting(1), Drain::Done];
    assert_eq!(drains.map(|drain| drain.name()), ["pending", "skipped", "blocked", "stuck", "done"]);
}
