//! The stored format. The files in `golden/` stand for records in real clusters: add to them, and never change one.

use proptest::prelude::*;
use serde_json::Value;

use super::{
    fixture::{Case, On, START, at, budget, length},
    objects::{PRIORITY, Style},
    parsers::{near, seeded},
};
use crate::hold::{
    Drain, Mode, Peer, PeerStamp, Record, Stored, keys,
    time::{DEADLINE_PATTERN, LENGTH_PATTERN},
};

macro_rules! golden {
    ($($name:literal => $case:expr,)*) => {
        vec![$(($name, include_str!(concat!("golden/v1-", $name, ".json")), $case)),*]
    };
}

/// Each file, with a machine whose record it is.
fn golden() -> Vec<(&'static str, &'static str, Case)> {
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
    let edited = Some(Peer { deadline: Some(at("100h")), stamp: PeerStamp::Edited });
    let stuck = Some((START, Drain::Waiting { blocked: 1, stuck: 1, pods: vec!["db/pg-0".into(), "web/a".into()] }));
    let unreplaced = Case::held().without_replacements().with(|c| c.pool_is_empty = true).fail().settle();
    let checked = Case::of(Style::HealthChecked).ask("now").fail().settle();
    let returning = checked.with_room().report("Ready", Some(true)).settle().after("10m");
    let pinned = Case::cordoned().pin(On::Machine, keys::PRESERVE, "now").pin(On::Node, keys::PRESERVE_SHARED, "now");
    let over_budget = Case::new().policy(|v| v.budget = budget("cpu", 1)).ask("now");
    golden! {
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

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn every_golden_record_opens_whole() {
    for (name, text, _) in golden() {
        let stored = Stored::parse(Some(text));
        let Some(record) = stored.record() else { panic!("{name}: {stored:?}") };
        assert_eq!(json(&record.to_json()), json(text), "{name}");
        assert_eq!(json(text)["state"], record.state.name());
        assert_eq!(stored.shared().as_deref(), Some(record));
    }
}

#[test]
fn this_release_writes_the_golden_records() {
    for (name, text, case) in golden() {
        assert_eq!(json(&case.record().unwrap().to_json()), json(text), "{name}");
    }
}

#[test]
fn starting_over_a_settled_record_writes_nothing_and_moves_no_deadline() {
    for (name, text, case) in golden().into_iter().filter(|(name, ..)| *name != "ending") {
        let mut case = case.annotate(On::Machine, keys::RECORD, text).afresh();
        if case.get(On::Node, keys::RECORD).is_some() {
            case = case.annotate(On::Node, keys::RECORD, text);
        }
        if case.is_held() {
            case = case.policy(|v| (v.timeout, v.recovery_grace) = (Some(length("1s")), Some(length("1s"))));
        }
        let case = case.after("30s");
        assert_eq!((case.get(On::Machine, keys::RECORD), &case.writes), (Some(text), &vec![]), "{name}");
    }
}

#[test]
fn a_record_that_cannot_be_read_says_why_in_a_few_words() {
    let huge = format!(r#"{{"version":1,"namespace":"","machine":"","pool":"","state":"{}"}}"#, "x".repeat(256 * 1024));
    for (text, why) in [
        (r#"{"version":2,"state":"idle"}"#, "version 2"),
        (r#"{"version":1}"#, "damaged"),
        (r#"{"version":"1"}"#, "damaged"),
        ("", "damaged"),
        (&huge, "damaged"),
        (&"[".repeat(256 * 1024), "damaged"),
    ] {
        let Stored::Unreadable(said) = Stored::parse(Some(text)) else { panic!("it was read") };
        assert!(said.contains(why) && said.len() < 300, "{said}");
    }
    assert_eq!(Stored::parse(None), Stored::Nothing);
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
        prop_assert!(Stored::parse(Some(&text)).record().is_some() || case.writes.is_empty());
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
        let written = Stored::parse(text).record().map(Record::to_json);
        prop_assert_eq!(written.as_deref(), text);
        prop_assert!(case.is_held() != case.is_let_go());
    }
}
