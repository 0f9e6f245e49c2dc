//! The stored format. The files in `golden/` stand for records in real clusters: add to them, and never change one.

use std::fs;

use proptest::prelude::*;
use serde_json::Value;

use super::{
    fixture::{Case, On, START, at, budget, length},
    objects::{Node, PRIORITY, Style},
    parsers::{near, seeded},
};
use crate::{
    base::{DEADLINE_PATTERN, LENGTH_PATTERN},
    hold::{Cordon, Drain, Mode, Order, Peer, PeerStamp, Pinned, Record, Status, Stored, Warning, When, keys},
};

pub const GOLDEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/hold/tests/golden");

macro_rules! named {
    ($($name:literal => $case:expr,)*) => { vec![$(($name, $case)),*] };
}

/// Each file, with a machine whose record it is.
fn golden() -> Vec<(&'static str, String, Case)> {
    let read = |name| fs::read_to_string(format!("{GOLDEN}/v2-{name}.json")).unwrap();
    let mut all = of_first_release();
    all.extend(of_second_release());
    all.extend(new_in_version_2());
    all.into_iter().map(|(name, case)| (name, read(name), case)).collect()
}

/// The machines whose records `golden/v1-NAME.json` are.
pub fn of_first_release() -> Vec<(&'static str, Case)> {
    let detailed = Case::new()
        .annotate(On::Machine, PRIORITY, "1")
        .annotate(On::Machine, keys::PRESERVE_SHARED, "now")
        .annotate(On::Machine, keys::UNTIL, "2029-01-01T00:00:00Z")
        .annotate(On::Machine, keys::DRAIN, "froce")
        .annotate(On::Node, keys::OWNER, "ann")
        .annotate(On::Node, keys::REASON, "disk \"sdb\" hangs")
        .ask("now")
        .lasting("30d");
    let shared = Case::of(Style::SharedKey).annotate(On::Node, keys::PRESERVE_SHARED, "now").settle();
    let edited = Some(Peer { deadline: at("100h"), stamp: PeerStamp::Edited, is_ours: false });
    let stuck = Some((
        START,
        Drain::Waiting { blocked: 1, stuck: 1, pods: vec!["db/pg-0".into(), "web/a".into()], refusal: None },
    ));
    let unreplaced = Case::held().without_replacements().with(|c| c.pool_is_empty = true).fail().settle();
    let checked = Case::of(Style::HealthChecked).ask("now").fail().settle();
    let returning = checked.with_room().report("Ready", Some(true)).settle().after("10m");
    let pinned = Case::cordoned().give_by_template(On::Machine, keys::PRESERVE, "now").give_by_template(
        On::Node,
        keys::PRESERVE_SHARED,
        "now",
    );
    let over_budget = Case::new().policy(|v| v.budget = budget("cpu", 1)).ask("now");
    named! {
        "idle-spent" => pinned.settle().after("72h"),
        "armed" => Case::new().ask("when-failed").lasting("90m").annotate(On::Node, keys::DRAIN, "force").settle(),
        "refused" => over_budget.clone().settle(),
        "held-now" => detailed.settle(),
        "held-cordon" => Case::cordoned(),
        "held-automatic-stuck" => Case::automatic().with(|c| c.drain = stuck).settle(),
        "held-when-failed-recovering" => Case::new().ask("when-failed").fail().settle().sleep("1h").heal().settle(),
        "held-not-replaced" => unreplaced.clone().with(|c| c.drain = Some((START, Drain::Done))).settle(),
        "held-returning" => returning.clone(),
        "held-rejected" => returning.after("1m"),
        "held-shared" => shared.with(|c| c.machine.peer = edited).settle(),
        "held-frozen" => Case::held().frozen(true).after("80h"),
        "ending" => Case::new().ask("now").lasting("1h").fail().settle().sleep("1h").step(),
        "let-go-not-asked" => Case::of(Style::SharedKey).fail().settle(),
        "let-go-refused" => over_budget.fail().settle(),
        "let-go-ended" => unreplaced.after("72h"),
    }
}

/// The machines whose records and addenda `golden/b360a8b/NAME.json` are.
pub fn of_second_release() -> Vec<(&'static str, Case)> {
    let repaired = Case::new().ask("when-failed").fail().settle().heal().settle().after("1h");
    let full = repaired.clone().with(|c| (c.extra.vacancy.has_spare, c.extra.vacancy.has_surplus) = (true, true));
    let pinned = Pinned {
        count: 1,
        volumes: vec!["db/data".into()],
        pods: vec!["db/pg-0".into()],
        is_certain: true,
        has_local_data: false,
    };
    let limit = |case: Case, limit| case.policy(|v| v.max_timeout = Some(length(limit))).settle();
    let until_nine = |case: Case| case.annotate(On::Node, keys::UNTIL, "2030-01-01T09:00:00Z").settle();
    let starting = Case::of(Style::Claims).with(|c| (c.node, c.machine.status) = (None, Status::Starting));
    let starting = starting.where_facts(|facts, _| facts.machine.is_copied_to_node = true);
    let on_gardener = Case::new().where_facts(|facts, _| {
        let names = ["ShootUnhealthy", "CountedByAutoscaler", "NotReplaced"];
        facts.machine.warnings = names.map(|name| (When::Down, Warning::from_provider(name, ""))).into();
    });
    named! {
        "admitted" => Case::new().policy(|v| (v.auto_preserve_max, v.budget) = (Some(2), budget("cpu", 8))).fail().settle(),
        "over-limit" => Case::automatic().policy(|v| v.auto_preserve_max = Some(0)).settle(),
        "notice-max-timeout" => limit(Case::automatic().after("10h"), "2s"),
        "cut-max-timeout" => limit(Case::automatic(), "5h"),
        "notice-until" => until_nine(Case::held().fail().settle().after("10h")),
        "notice-weakened" => Case::held().wanted().settle().after("10h").ask("when-failed").settle(),
        "length-from-edit" => Case::held().after("10h").lasting("1h").settle(),
        "length-ignored" => until_nine(Case::held()).lasting("20h").settle(),
        "cordon-lost" => Case::cordoned().fail().settle().with(|c| c.node = Some(Node::ready("uid-2", c.now))).settle(),
        "at-risk" => Case::held().sicken().settle(),
        "clock-lag" => Case::new().with(|c| c.skew = -7200).ask("now").settle(),
        "volume" => Case::automatic().with(|c| c.extra.pinned = Some((START, pinned))).settle(),
        "program-cordon" => Case::held().cordon(Cordon::ByProgram).settle(),
        "awaits-node" => starting.annotate(On::Machine, keys::PRESERVE, "when-failed").settle(),
        "drain-ordered" => Case::held().after("1h").order(Order::Drain),
        "awaits-place" => full.order(Order::MakeRoom).order(Order::Return),
        "return-refused" => repaired.order(Order::Return),
        "side-effects" => on_gardener.ask("now").fail().settle(),
        "ending-waits" => Case::automatic().with(|c| c.node_can_be_read = false).after("72h"),
    }
}

fn new_in_version_2() -> Vec<(&'static str, Case)> {
    let recovered = Case::automatic().recover();
    let taker = Case::new().policy(|v| v.auto_preserve_max = Some(1)).beside("other", &recovered).fail().settle();
    named! {
        "takes-slot" => taker,
        "evidence" => super::evidence::captured(),
        "displaced" => Case::held().without_replacements().wanted().settle(),
        "thawed" => Case::automatic().frozen(true).after("80h").frozen(false).settle(),
        "hibernates" => Case::held().with(|c| c.extra.hibernates_at = Some(at("19h"))).settle(),
        "drain-forced" => Case::held().annotate(On::Node, keys::DRAIN, "never").settle().order(Order::Force).order(Order::Drain),
    }
}

pub fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn every_golden_record_opens_whole() {
    for (name, text, _) in &golden() {
        let stored = Stored::parse(text);
        let Some(record) = stored.record() else { panic!("{name}: {stored:?}") };
        assert_eq!(json(&record.to_json()), json(text), "{name}");
        assert_eq!(json(text)["state"], record.state.name());
        assert_eq!(stored.shared().as_deref(), Some(record));
    }
}

#[test]
fn this_release_writes_the_golden_records() {
    for (name, text, case) in &golden() {
        assert_eq!(json(&case.record().unwrap().to_json()), json(text), "{name}");
    }
}

#[test]
fn starting_over_a_settled_record_writes_nothing_and_moves_no_deadline() {
    for (name, text, case) in golden().into_iter().filter(|(name, ..)| ![&"ending", &"awaits-node"].contains(&name)) {
        let text = text.as_str();
        let mut case = case.annotate(On::Machine, keys::RECORD, text).afresh();
        if case.get(On::Node, keys::RECORD).is_some() {
            case = case.annotate(On::Node, keys::RECORD, text);
        }
        if case.is_held() {
            case = case.policy(|v| (v.timeout, v.recovery_grace) = (Some(length("1s")), Some(length("1s"))));
        }
        let case = case.after("5s");
        assert_eq!((case.get(On::Machine, keys::RECORD), &case.writes), (Some(text), &vec![]), "{name}");
    }
}

#[test]
fn a_record_that_cannot_be_read_says_why_in_a_few_words() {
    let huge = format!(r#"{{"version":1,"namespace":"","machine":"","pool":"","state":"{}"}}"#, "x".repeat(256 * 1024));
    for (text, why) in [
        (r#"{"version":3,"state":"idle"}"#, "version 3"),
        (r#"{"version":1}"#, "damaged"),
        (r#"{"version":2}"#, "damaged"),
        (r#"{"version":"1"}"#, "damaged"),
        ("", "damaged"),
        (&huge, "damaged"),
        (&"[".repeat(256 * 1024), "damaged"),
    ] {
        let Stored::Unreadable(said) = Stored::parse(text) else { panic!("it was read") };
        assert!(said.contains(why) && said.len() < 300, "{said}");
    }
    assert_eq!(Stored::read(|_| None), Stored::Nothing);
}

#[test]
fn the_largest_requests_leave_room_in_the_annotations_for_the_record() {
    let huge = "\u{1}".repeat(256 * 1024);
    let mut case = Case::new();
    for key in keys::REQUEST {
        case = case.annotate(On::Machine, key, &huge).annotate(On::Node, key, &huge);
    }
    let case = case.fail().settle();
    assert!(case.is_held() && case.get(On::Machine, keys::RECORD).unwrap().len() < 32 * 1024);
}

#[test]
fn a_damaged_golden_record_is_read_or_left_alone_and_never_causes_a_panic() {
    let golden = golden();
    let damage = (0..golden.len(), any::<prop::sample::Index>(), 0..4_usize, "[0-9a-z\":,{}-]{0,3}");
    proptest!(seeded(), |((file, index, cut, new) in damage)| {
        let (_, text, case) = &golden[file];
        let mut text = json(text).to_string();
        let start = index.index(text.len() - cut);
        text.replace_range(start..start + cut, &new);
        let case = case.clone().annotate(On::Machine, keys::RECORD, &text).afresh().settle();
        prop_assert!(Stored::parse(&text).record().is_some() || case.writes.is_empty());
    });
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_record_of_any_request_reads_back(
        mode in near(Mode::PATTERN),
        length in near(LENGTH_PATTERN),
        until in near(DEADLINE_PATTERN),
        reason in "(?s).{0,20}",
    ) {
        let case = Case::new().ask(&mode).lasting(&length).annotate(On::Node, keys::UNTIL, &until);
        let case = case.annotate(On::Node, keys::REASON, &reason).settle().fail().settle();
        let text = case.get(On::Machine, keys::RECORD);
        let written = Stored::read(|key| case.get(On::Machine, key)).record().map(Record::to_json);
        prop_assert_eq!(written.as_deref(), text);
        prop_assert!(case.is_held() != case.is_let_go());
    }
}
