//! A person's orders to drain a held node, and to return it to service.

use super::{
    fixture::{Case, Change, On, at},
    objects::{PRIORITY, Style},
};
use crate::hold::{
    Cordon, Drain, DrainMode, DrainTask, EndReason, LiveRead, NodeWatch, Obstacle, Order, Pinned, Reads, Return,
    Status, Step, keys,
};

fn drain(case: &Case) -> Option<DrainTask> {
    case.eviction()
}

fn state(case: &Case) -> Option<Return> {
    case.hold().orders.back
}

/// Healthy again for no time at all, and detached from a set that is full.
fn repaired() -> Case {
    Case::new().ask("when-failed").fail().settle().heal().settle()
}

/// Back in a set that has yet to remove another machine.
fn awaiting_place() -> Case {
    let case = repaired().after("1h").with(|c| (c.extra.vacancy.has_spare, c.extra.vacancy.has_surplus) = (true, true));
    Case::order(Case::order(case, Order::MakeRoom), Order::Return)
}

#[test]
fn a_healthy_node_is_tainted_and_drained_by_order_and_stays_in_its_set() {
    let case = Case::order(Case::held().after("1h"), Order::Drain);
    assert_eq!(drain(&case), Some(DrainTask { since: at("1h"), ..DrainTask::default() }));
    assert!(case.node().is_tainted() && !case.is_detached() && !case.hold().condition.is_failed());

    let case = case.with(|c| c.drain = Some((at("1h"), Drain::Done))).after("1m");
    assert_eq!((drain(&case), case.hold().ordered_drain()), (None, Some(&Drain::Done)));
    assert!(case.node().is_tainted());
    assert!(!case.clone().remove(On::Node, Order::Drain.key()).settle().node().is_tainted());
    assert!(case.release().settle().is_as_found());
}

#[test]
fn an_order_goes_with_its_hold_from_either_object_on_every_platform() {
    for style in [Style::Sets, Style::HealthChecked, Style::Claims] {
        let held = Case::of(style).ask("now").settle();
        let start = held.hold().start.to_string();
        for on in [On::Node, On::Machine] {
            let case = held.clone().annotate(on, Order::Drain.key(), &start).settle();
            assert!(drain(&case).is_some() && case.after("72h").is_as_found(), "{style:?} {on:?}");
        }
    }
}

#[test]
fn an_order_that_is_not_for_this_hold_does_nothing() {
    for value in ["true", "2029-12-31T00:00:00Z"] {
        let case = Case::held().annotate(On::Node, Order::Drain.key(), value).settle();
        assert!(drain(&case).is_none() && !case.node().is_tainted());
        assert_eq!(case.count("OrderIgnored"), 1);
    }
}

#[test]
fn an_order_waits_for_a_thaw() {
    let frozen = Case::order(Case::held().frozen(true), Order::Drain);
    assert_eq!(drain(&frozen), None);
    assert!(drain(&frozen.frozen(false).settle()).is_some());
}

#[test]
fn an_order_overrides_what_spared_the_node_before_it_and_yields_to_a_later_never() {
    let spared = [
        Case::held().where_facts(|facts, _| facts.machine.is_spared_from_drain = true),
        Case::held().annotate(On::Node, keys::DRAIN, "never"),
    ];
    assert!(spared.into_iter().all(|case| drain(&Case::order(case.settle(), Order::Drain)).is_some()));
    assert_eq!(
        drain(&Case::order(Case::held(), Order::Drain).annotate(On::Machine, keys::DRAIN, "never").settle()),
        None
    );
}

#[test]
fn a_drain_that_is_ordered_and_taken_back_leaves_the_hold_as_it_was() {
    let case = Case::new().policy(|v| (v.auto_preserve_max, v.drain) = (Some(1), Some(DrainMode::Never))).fail();
    let pinned = Pinned { count: 1, is_certain: true, ..Pinned::default() };
    let before = case.with(|c| c.extra.pinned = Some((c.now, pinned))).settle();
    for orders in [&[Order::Drain][..], &[Order::Force, Order::Drain]] {
        let case = orders.iter().fold(before.clone(), |case, order| Case::order(case, *order));
        assert_eq!(
            (drain(&case).unwrap().forced_from().is_some(), case.hold().deadline),
            (orders.len() == 2, at("72h"))
        );
        let case = orders.iter().fold(case, |case, order| case.remove(On::Node, order.key())).settle();
        assert_eq!((drain(&case), case.record()), (None, before.record()));
    }
}

#[test]
fn an_order_stands_while_the_nodes_cannot_be_seen() {
    let case = Case::order(Case::held(), Order::Drain);
    let blind = case.clone().with(|c| (c.node, c.extra.nodes) = (None, NodeWatch::NeverListed)).settle();
    assert_eq!(blind.hold().orders, case.hold().orders);
}

#[test]
fn a_return_skips_the_grace_and_ends_only_a_hold_that_waited_for_a_recovery() {
    let case = Case::order(repaired().with_room(), Order::Return);
    assert_eq!((case.endings(), case.state().name()), (vec![EndReason::Recovered], "armed"));
    assert!(case.machine.owned && case.is_unmarked() && case.get(On::Node, Order::Return.key()).is_none());

    for held in
        [Case::held().fail().settle().heal(), Case::held().wanted().settle(), Case::order(Case::held(), Order::Drain)]
    {
        let case = Case::order(held.with_room(), Order::Return);
        assert_eq!((state(&case), case.is_detached(), case.node().is_tainted()), (Some(Return::Done), false, false));
        assert!(case.release().settle().is_as_found());
    }
    assert_eq!(Case::order(Case::cordoned(), Order::Return).node().cordon, Cordon::ByPerson);
}

#[test]
fn a_return_that_is_refused_says_why_and_changes_nothing() {
    let cases: [(Change, _); 6] = [
        (|case| case.with_room().sicken(), Obstacle::Unhealthy),
        (|case| case.with_room().frozen(true), Obstacle::Frozen),
        (
            |case| case.with_room().where_facts(|facts, now| facts.machine.retires_from = Some(now)),
            Obstacle::DueForRemoval,
        ),
        (|case| case.with(|c| c.extra.vacancy.is_outdated = true), Obstacle::SetOutdated),
        (|case| Case::order(case, Order::MakeRoom), Obstacle::SetFull),
        (|case| case.with(|c| c.extra.vacancy.has_spare = true), Obstacle::NeedsRoom),
    ];
    for (change, obstacle) in cases {
        let before = change(repaired()).settle();
        let case = Case::order(before.clone(), Order::Return);
        assert_eq!(state(&case), Some(Return::Refused(obstacle)));
        assert_eq!(case.clone().remove(On::Node, Order::Return.key()).settle().record(), before.record());
        assert!(case.node().is_tainted() && !case.is_deleted(), "{obstacle:?}");
    }
}

#[test]
fn a_machine_that_made_room_stays_its_sets_last_choice_until_a_live_read_shows_no_surplus() {
    let case = awaiting_place().after("1h");
    assert_eq!((state(&case), case.get(On::Machine, PRIORITY)), (Some(Return::AwaitsPlace), Some("9")));
    assert!(case.machine.owned && case.hold().at_risk);
    assert!(case.clone().remove(On::Node, Order::Return.key()).settle().after("1h").is_held());

    let case = case.with(|c| (c.extra.vacancy.has_surplus, c.unreadable) = (false, Some(LiveRead::Members))).settle();
    assert!(case.is_held());
    assert_eq!(case.with(|c| c.unreadable = None).settle().endings(), [EndReason::Recovered]);
}

#[test]
fn making_room_is_not_announced_on_the_word_of_a_cache() {
    let full = Case::order(repaired().with(|c| c.extra.vacancy.has_spare = true), Order::MakeRoom);
    let ordered = full.annotate(On::Node, Order::Return.key(), &repaired().hold().start.to_string());
    let decision = ordered.decide_with(|facts| {
        facts.reads = Reads::default();
        facts.reads.set(LiveRead::Node, true);
    });
    assert_eq!(decision.step, Some(Step::Read(LiveRead::Members)));
}

#[test]
fn no_machine_returns_on_the_word_of_a_cache() {
    let full = Case::order(repaired().with(|c| c.extra.vacancy.has_spare = true), Order::MakeRoom);
    assert!(Case::order(full.with(|c| c.unreadable = Some(LiveRead::Members)), Order::Return).is_detached());

    let start = repaired().hold().start.to_string();
    let case = repaired().with_room().annotate(On::Node, Order::Return.key(), &start).stall_cache();
    let case = case.report("Ready", Some(false)).settle();
    assert_eq!((state(&case), case.is_detached()), (Some(Return::Refused(Obstacle::Unhealthy)), true));
}

#[test]
fn a_machine_that_its_set_wants_after_all_leaves_again_and_does_not_go_back_and_forth() {
    let case = awaiting_place().afresh().wanted().settle().after("1h");
    assert_eq!(
        (state(&case), case.events()),
        (Some(Return::Refused(Obstacle::Lapsed)), vec!["Detached", "ReturnRefused"])
    );
    assert!(case.is_held());
}

#[test]
fn a_health_check_has_its_say_and_a_new_order_asks_it_again() {
    let case = Case::of(Style::HealthChecked).ask("now").fail().settle().with_room().report("Ready", Some(true));
    let case = Case::order(case, Order::Return);
    assert_eq!(state(&case), Some(Return::UnderWay));
    let case = case.after("1m");
    assert_eq!((state(&case), case.is_held()), (Some(Return::Refused(Obstacle::Rejected)), true));

    let case = Case::order(case.remove(On::Node, Order::Return.key()).settle(), Order::Return);
    assert_eq!(state(&case.with(|c| c.machine.status = Status::Running).settle()), Some(Return::Done));
}

#[test]
fn a_machine_that_returns_by_itself_stays_held_until_its_set_counts_it_and_has_shed_its_surplus() {
    let unsettled: [Change; 2] =
        [|c| c.with(|c| c.extra.is_unadopted = true), |c| c.with(|c| c.extra.vacancy.has_surplus = true)];
    for unsettle in unsettled {
        let case = unsettle(Case::automatic().with_room()).recover();
        assert_eq!((case.is_held(), case.machine.owned, case.get(On::Machine, PRIORITY)), (true, true, Some("9")));
        assert_eq!(case.usage.returning_to("set-1").collect::<Vec<_>>(), ["m"]);
        let case = case.with(|c| (c.extra.is_unadopted, c.extra.vacancy.has_surplus) = (false, false)).settle();
        assert_eq!((case.endings(), case.is_as_found()), (vec![EndReason::Recovered], true));
    }
}

#[test]
fn a_machine_that_no_set_takes_back_is_not_forgotten() {
    let unadopted = |case: Case| case.with_room().with(|c| c.extra.is_unadopted = true);
    let held = unadopted(Case::automatic()).recover().after("1m");
    assert!(held.is_held() && held.is_detached());
    assert!(unadopted(Case::held().wanted().settle()).release().settle().after("1m").is_deleted());
}

#[test]
fn a_machine_that_has_just_returned_is_its_sets_last_choice_while_another_makes_room() {
    let returned = Case::new().with(|c| c.extra.has_just_returned = true);
    assert!(returned.clone().settle().is_as_found());
    let spared = returned.beside("next", &awaiting_place()).settle();
    assert_eq!((spared.get(On::Machine, PRIORITY), spared.is_held()), (Some("9"), false));
    assert!(spared.beside("next", &Case::new()).settle().is_as_found());
    assert!(Case::new().beside("next", &awaiting_place()).settle().is_as_found());
}

#[test]
fn a_machine_makes_room_only_once_those_that_have_just_returned_are_spared() {
    let case = repaired().with(|c| (c.extra.vacancy.has_spare, c.extra.vacancy.must_wait) = (true, true));
    let case = Case::order(Case::order(case, Order::MakeRoom), Order::Return);
    assert_eq!((state(&case), case.is_detached(), case.usage.is_making_room()), (Some(Return::UnderWay), true, true));
    assert!(!case.with(|c| c.extra.vacancy.must_wait = false).settle().is_detached());
}
