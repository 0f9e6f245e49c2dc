//! When a node is drained, and how.

use super::fixture::{Case, On, START, at};
use crate::hold::{Drain, DrainMode, DrainTask, MarkKey, keys};

fn order(case: &Case) -> Option<DrainTask> {
    case.eviction()
}

fn reported(case: Case, progress: Drain) -> Case {
    case.with(|c| c.drain = Some((START, progress))).settle()
}

#[test]
fn each_failure_of_a_held_machine_taints_and_drains_it() {
    let case = Case::held();
    assert_eq!(order(&case), None);
    let case = case.fail().settle();
    assert_eq!(
        order(&case),
        Some(DrainTask {
            since: START,
            mode: DrainMode::Auto,
            dead_from: Some(at("5m")),
            read_only_from: None,
            unreachable: true
        })
    );
    let case = reported(case, Drain::Done);
    assert_eq!((order(&case), case.count("Drained")), (None, 1));
    let case = case.recover();
    assert_eq!((case.node().is_tainted(), case.count("MachineRecovered")), (false, 1));
    let case = case.fail().settle();
    assert_eq!((order(&case).map(|order| order.since), case.node().is_tainted()), (Some(at("10m")), true));
    assert_eq!(case.count("MachineFailed"), 2);
}

#[test]
fn the_drain_waits_for_the_taint_and_stops_when_the_node_is_ready() {
    assert_eq!(order(&Case::held().fail().step()), None);
    assert_eq!(order(&Case::automatic().heal().settle()), None);
}

#[test]
fn force_begins_five_minutes_after_the_node_stopped_being_ready_or_its_disk_turned_read_only() {
    let case = Case::automatic().annotate(On::Node, keys::DRAIN, "force").after("1m");
    let case = case.report("Ready", Some(false)).after("1m");
    assert_eq!(order(&case).map(|task| (task.forced_from(), task.unreachable)), Some((Some(at("6m")), false)));
    let case = case.report("Ready", Some(true));
    assert_eq!(order(&case).unwrap().forced_from(), None);
    assert_eq!(order(&case.report("ReadonlyFilesystem", Some(true))).unwrap().forced_from(), Some(at("7m")));
}

#[test]
fn a_drained_node_is_cordoned_and_leaves_the_load_balancers_once_it_is_empty() {
    let marks = [
        MarkKey::taint(keys::CORDON),
        MarkKey::label(keys::NOT_COUNTED_AS_UNHEALTHY),
        MarkKey::label(keys::NOT_LOAD_BALANCED),
    ];
    let has = |case: &Case| marks.each_ref().map(|mark| case.node().meta.found.contains_key(mark));
    assert_eq!(
        has(&Case::new().ask("now").annotate(On::Node, keys::DRAIN, "never").fail().settle()),
        [false, true, false]
    );
    let case = Case::held().fail().settle();
    assert_eq!(has(&case), [true, true, false]);
    let case = reported(case, Drain::Done);
    assert_eq!(has(&case), [true; 3]);
    assert_eq!(has(&case.recover()), [false; 3]);
}

#[test]
fn the_gentler_of_two_drain_modes_wins_and_a_request_wins_over_the_pool() {
    let case = Case::new().policy(|v| v.drain = Some(DrainMode::Never)).ask("now").fail().settle();
    assert_eq!(order(&case), None);
    let case = case.annotate(On::Node, keys::DRAIN, "force").annotate(On::Machine, keys::DRAIN, "evict").settle();
    assert_eq!(order(&case).unwrap().mode, DrainMode::Evict);
}

#[test]
fn never_evicts_nothing_and_a_reboot_is_still_recorded() {
    for mode in ["never", "nevr"] {
        let case = Case::new().ask("when-failed").annotate(On::Node, keys::DRAIN, mode).fail().settle();
        assert_eq!((order(&case), case.hold().condition.drain()), (None, Some(&Drain::Skipped)));
        let case = case.with_node(|node| node.boot_id = None).settle();
        assert_eq!(case.count("NodeRebooted"), 0);
        assert_eq!(case.with_node(|node| node.boot_id = Some("second".into())).settle().count("NodeRebooted"), 1);
    }
}

#[test]
fn pods_that_do_not_leave_are_named_once() {
    for (blocked, stuck, event) in [(1, 0, "DrainBlocked"), (0, 1, "PodsStuck")] {
        let waiting = Drain::Waiting { blocked, stuck, pods: vec!["db/postgres-0".into()], refusal: None };
        let case = reported(Case::automatic().afresh(), waiting).with(|c| c.drain = None).lasting("99h").settle();
        assert_eq!(case.events(), [event, "HoldExtended"]);
        assert!(matches!(case.hold().condition.drain(), Some(Drain::Waiting { .. })));
        assert!(case.told[0].to_string().contains("db/postgres-0") && order(&case).is_some());
    }
}

#[test]
fn a_finished_drain_stays_finished() {
    let case = reported(reported(Case::automatic(), Drain::Done), Drain::Pending);
    assert_eq!(case.hold().condition.drain(), Some(&Drain::Done));
}
