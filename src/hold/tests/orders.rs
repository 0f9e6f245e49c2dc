//! A person's orders to drain a held node, and to return it to service.

use super::{
    fixture::{Case, Change, On, at},
    objects::{PRIORITY, Style},
};
use crate::hold::{
    Cordon, Drain, DrainMode, DrainOrder, EndReason, NodeWatch, Obstacle, Order, Pinned, Proof, Return, Status, keys,
};

fn ordered(case: Case, order: Order) -> Case {
    let start = case.hold().start.to_string();
    case.annotate(On::Node, order.key(), &start).settle()
}

fn drain(case: &Case) -> Option<DrainOrder> {
    case.eviction()
}

fn state(case: &Case) -> Option<Return> {
    case.addendum().orders.back
}

/// Healthy again for no time at all, and detached from a set that is full.
fn repaired() -> Case {
    Case::new().ask("when-failed").fail().settle().heal().settle()
}

/// Back in a set that has yet to remove another machine.
fn awaiting_place() -> Case {
    let case =
        repaired().after("1h").with(|c| (c.extra.vacancy.has_spare, c.extra.vacancy.is_unsettled) = (true, true));
    ordered(ordered(case, Order::MakeRoom), Order::Return)
}

#[test]
fn a_healthy_node_is_tainted_and_drained_by_order_and_stays_in_its_set() {
    let case = ordered(Case::held().after("1h"), Order::Drain);
    assert_eq!(
        drain(&case),
        Some(DrainOrder { failure: at("1h"), force_from: None, unreachable: false, evicts: true })
    );
    assert!(case.node().is_tainted() && !case.is_detached() && !case.hold().condition.is_failed());

    let case = case.with(|c| c.drain = Some((at("1h"), Drain::Done))).after("1m");
    assert_eq!((drain(&case), case.addendum().orders.drain_progress(case.hold())), (None, Some(&Drain::Done)));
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
        assert_eq!(case.addendum().orders.news(&Case::held().addendum().orders, case.hold())[0].reason, "OrderIgnored");
    }
}

#[test]
fn an_order_overrides_neither_never_nor_a_freeze_and_waits_for_them() {
    let never = ordered(Case::held().annotate(On::Machine, keys::DRAIN, "never"), Order::Drain);
    let frozen = ordered(Case::held().frozen(true), Order::Drain);
    assert_eq!((drain(&never), drain(&frozen)), (None, None));
    assert!(drain(&never.remove(On::Machine, keys::DRAIN).settle()).is_some());
    assert!(drain(&frozen.frozen(false).settle()).is_some());
    assert!(drain(&ordered(Case::held().with(|c| c.extra.manager.spares_drain = true), Order::Drain)).is_some());
}

#[test]
fn to_order_a_drain_costs_an_automatic_hold_no_time_for_its_volumes() {
    let case =
        Case::new().policy(|v| (v.auto_preserve_max, v.drain) = (Some(1), Some(DrainMode::Never))).fail().settle();
    let pinned = Pinned { count: 1, is_certain: true, ..Pinned::default() };
    let case = case.with(|c| c.extra.pinned = Some((c.now, pinned))).annotate(On::Node, keys::DRAIN, "evict");
    assert_eq!(case.clone().settle().hold().deadline, at("15m"));
    assert_eq!(ordered(case, Order::Drain).hold().deadline, at("72h"));
}

#[test]
fn an_order_stands_while_the_nodes_cannot_be_seen() {
    let case = ordered(Case::held(), Order::Drain);
    let blind = case.clone().with(|c| (c.node, c.extra.nodes) = (None, NodeWatch::NeverListed)).settle();
    assert_eq!(blind.addendum().orders, case.addendum().orders);
}

#[test]
fn a_return_skips_the_grace_and_ends_only_a_hold_that_waited_for_a_recovery() {
    let case = ordered(repaired().with_room(), Order::Return);
    assert_eq!((case.endings(), case.state().name()), (vec![EndReason::Recovered], "armed"));
    assert!(case.machine.owned && case.is_unmarked() && case.get(On::Node, Order::Return.key()).is_none());

    for held in
        [Case::held().fail().settle().heal(), Case::held().wanted().settle(), ordered(Case::held(), Order::Drain)]
    {
        let case = ordered(held.with_room(), Order::Return);
        assert_eq!((state(&case), case.is_detached(), case.node().is_tainted()), (Some(Return::Done), false, false));
        assert!(case.release().settle().is_as_found());
    }
    assert_eq!(ordered(Case::cordoned(), Order::Return).node().cordon, Cordon::ByPerson);
}

#[test]
fn a_return_that_is_refused_says_why_and_changes_nothing() {
    let cases: [(Change, _); 6] = [
        (|case| case.with_room().sicken(), Obstacle::Unhealthy),
        (|case| case.with_room().frozen(true), Obstacle::Frozen),
        (|case| case.with_room().with(|c| c.extra.manager.retires_from = Some(c.now)), Obstacle::DueForRemoval),
        (|case| case.with(|c| c.extra.vacancy.is_outdated = true), Obstacle::SetOutdated),
        (|case| ordered(case, Order::MakeRoom), Obstacle::SetFull),
        (|case| case.with(|c| c.extra.vacancy.has_spare = true), Obstacle::NeedsRoom),
    ];
    for (change, obstacle) in cases {
        let before = change(repaired()).settle();
        let case = ordered(before.clone(), Order::Return);
        assert_eq!((state(&case), case.record()), (Some(Return::Refused(obstacle)), before.record()));
        assert!(case.node().is_tainted() && !case.is_deleted(), "{obstacle:?}");
    }
}

#[test]
fn a_machine_that_made_room_stays_its_sets_last_choice_until_a_live_read_shows_no_surplus() {
    let case = awaiting_place().after("1h");
    assert_eq!((state(&case), case.get(On::Machine, PRIORITY)), (Some(Return::AwaitsPlace), Some("9")));
    assert!(case.machine.owned && case.addendum().at_risk);
    assert!(case.clone().remove(On::Node, Order::Return.key()).settle().after("1h").is_held());

    let case = case.with(|c| (c.extra.vacancy.is_unsettled, c.unreadable) = (false, Some(Proof::Members))).settle();
    assert!(case.is_held());
    assert_eq!(case.with(|c| c.unreadable = None).settle().endings(), [EndReason::Recovered]);
}

#[test]
fn no_machine_returns_on_the_word_of_a_cache() {
    let full = ordered(repaired().with(|c| c.extra.vacancy.has_spare = true), Order::MakeRoom);
    assert!(ordered(full.with(|c| c.unreadable = Some(Proof::Members)), Order::Return).is_detached());

    let start = repaired().hold().start.to_string();
    let case = repaired().with_room().annotate(On::Node, Order::Return.key(), &start).stall_cache();
    let case = case.report("Ready", Some(false)).settle();
    assert_eq!((state(&case), case.is_detached()), (Some(Return::Refused(Obstacle::Unhealthy)), true));
}

#[test]
fn a_machine_that_its_set_wants_after_all_leaves_again_and_does_not_go_back_and_forth() {
    let case = awaiting_place().afresh().wanted().settle().after("1h");
    assert_eq!((state(&case), case.events()), (Some(Return::Refused(Obstacle::Lapsed)), vec!["Detached"]));
    assert!(case.is_held());
}

#[test]
fn a_health_check_has_its_say_and_a_new_order_asks_it_again() {
    let case = Case::of(Style::HealthChecked).ask("now").fail().settle().with_room().report("Ready", Some(true));
    let case = ordered(case, Order::Return);
    assert_eq!(state(&case), Some(Return::UnderWay));
    let case = case.after("1m");
    assert_eq!((state(&case), case.is_held()), (Some(Return::Refused(Obstacle::Rejected)), true));

    let case = ordered(case.remove(On::Node, Order::Return.key()).settle(), Order::Return);
    assert_eq!(state(&case.with(|c| c.machine.status = Status::Running).settle()), Some(Return::Done));
}
