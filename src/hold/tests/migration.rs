//! Holds that the releases a05aa13 and b360a8b stored, in `golden/v1-*.json` and `golden/b360a8b/`.

use std::fs;

use jiff::Timestamp;
use serde_json::Value;

use super::{
    fixture::{Case, On, START, at, budget, layer},
    records::{GOLDEN, json, of_first_release, of_second_release},
};
use crate::hold::{MarkKey, Pinned, Rank, keys};

/// A machine as an earlier release left it.
struct Old {
    name: &'static str,
    record: Value,
    addendum: Value,
    case: Case,
}

fn all() -> Vec<Old> {
    let read = |path: String| json(&fs::read_to_string(format!("{GOLDEN}/{path}.json")).unwrap());
    let first =
        of_first_release().into_iter().map(|(name, case)| (name, read(format!("v1-{name}")), Value::Null, case));
    let second = of_second_release().into_iter().map(|(name, case)| {
        let mut both = read(format!("b360a8b/{name}"));
        (name, both["record"].take(), both["addendum"].take(), case)
    });
    let old = |(name, record, addendum, case): (_, Value, Value, _)| {
        let case = stored(case, &record.to_string(), addendum.is_object().then(|| addendum.to_string()).as_deref());
        Old { name, record, addendum, case }
    };
    first.chain(second).map(old).collect()
}

fn named(name: &str) -> Old {
    all().into_iter().find(|old| old.name == name).unwrap()
}

/// Puts these annotations in place of today's, on each object that has a record.
fn stored(case: Case, record: &str, addendum: Option<&str>) -> Case {
    case.afresh().with(|case| {
        let both = [&mut case.machine.meta].into_iter().chain(case.node.iter_mut().map(|node| &mut node.meta));
        for meta in both.filter(|meta| meta.annotation(keys::RECORD).is_some()) {
            meta.found.remove(&MarkKey::annotation(keys::PROGRAM_CORDON));
            meta.annotate(keys::GUARD_UNTIL, json(record)["overtime"].as_str());
            meta.annotate(keys::EXPIRES_AT, json(record)["deadline"].as_str());
            meta.annotate(keys::RECORD, Some(record));
            meta.annotate(keys::ADDENDUM, addendum);
        }
    })
}

/// Whether all that `part` says is in `whole`.
fn is_within(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Object(fields), _) => fields.iter().all(|(key, value)| is_within(value, &whole[key])),
        (Value::Array(some), Value::Array(all)) => some.iter().all(|it| all.iter().any(|other| is_within(it, other))),
        _ => part == whole,
    }
}

#[test]
fn an_old_record_opens_whole() {
    for Old { name, mut record, addendum, case } in all() {
        let new = json(&case.record().unwrap_or_else(|| panic!("{name} cannot be read")).to_json());
        record["version"] = 2.into();
        if let Some(source) = record.get_mut("terms").and_then(|terms| terms.as_object_mut()?.remove("admittedBy")) {
            assert_eq!(new["admission"]["counts"][0]["rank"], source["rank"], "{name}");
        }
        if let Some(limit) = addendum.get("formerLimit") {
            record["terms"]["limit"] = limit.clone();
        }
        for key in ["cause", "orders", "atRisk", "cordonLost", "clockLag", "awaitsNode"] {
            record[key] = addendum[key].clone();
        }
        assert!(is_within(&record, &new), "{name}: {new:#}");
        assert_eq!(new["admission"]["budget"], addendum["admittedUnder"]["budget"], "{name}");
        let told = ["cautions", "sideEffects"].iter().filter_map(|key| addendum[key].as_array()).flatten();
        let told =
            told.filter(|it| it["kind"] != "LimitLowered").chain(record["warnings"].as_array().into_iter().flatten());
        assert_eq!(case.warnings().len(), told.count(), "{name}");
    }
}

#[test]
fn an_old_hold_is_stored_anew_and_ends_at_the_deadline_that_it_showed() {
    // The first had 10 s to live and now gets notice. The other two are past their deadline.
    let is_running =
        |old: &Old| old.case.is_held() && !["over-limit", "held-frozen", "ending-waits"].contains(&old.name);
    let running: Vec<_> = all().into_iter().filter(is_running).collect();
    assert_eq!(running.len(), 24);
    for Old { name, record, case, .. } in running {
        let deadline: Timestamp = record["deadline"].as_str().unwrap().parse().unwrap();
        let case = case.settle();
        for on in [On::Machine, On::Node] {
            assert_eq!(json(case.get(on, keys::RECORD).unwrap())["version"], 2, "{name}");
            assert_eq!(
                (case.get(on, keys::EXPIRES_AT), case.get(on, keys::ADDENDUM)),
                (record["deadline"].as_str(), None),
                "{name}"
            );
        }
        assert_eq!(
            case.events().into_iter().filter(|it| *it != "ReplacementsLimited").collect::<Vec<_>>(),
            [""; 0],
            "{name}"
        );
        let case = case.with(|case| case.now = deadline - jiff::SignedDuration::from_secs(1)).settle();
        assert!(case.is_held() && !case.after("1s").is_held(), "{name}");
    }
}

#[test]
fn an_old_hold_that_was_about_to_end_for_a_lower_count_gets_notice() {
    assert_eq!(named("over-limit").case.settle().hold().deadline, at("2h"));
}

#[test]
fn an_old_hold_that_is_overdue_waits_for_what_it_waited_for() {
    assert!(named("held-frozen").case.settle().after("1h").is_held());
    let waiting = named("ending-waits").case.settle();
    assert!(waiting.is_held() && waiting.with(|case| case.node_can_be_read = true).settle().is_deleted());
}

#[test]
fn an_old_notice_can_still_be_taken_back() {
    let limit_gone = named("notice-max-timeout").case.policy(|v| v.max_timeout = None);
    let volumes_free = named("volume").case.with(|c| c.extra.pinned = Some((START, Pinned::default())));
    for undone in [limit_gone, volumes_free, named("notice-weakened").case.ask("now")] {
        assert_eq!(undone.settle().hold().deadline, at("72h"));
    }
}

#[test]
fn a_damaged_addendum_ends_no_hold_sooner() {
    for Old { name, record, case, .. } in all().into_iter().filter(|old| old.case.is_held() && old.name != "over-limit")
    {
        for damaged in ["{", "[]", r#"{"atRisk":7}"#, r#"{"cautions":[{"kind":"Unheard"}]}"#] {
            let case = stored(case.clone(), &record.to_string(), Some(damaged)).settle();
            assert!(
                case.is_held() && case.hold().deadline.to_string().as_str() >= record["deadline"].as_str().unwrap(),
                "{name}"
            );
        }
    }
}

#[test]
fn the_addendum_of_another_hold_says_nothing() {
    let Old { record, case, .. } = named("held-now");
    let other = r#"{"start":"2029-01-01T00:00:00Z","givesWayAt":"2029-01-01T00:15:00Z"}"#;
    assert_eq!(stored(case.clone(), &record.to_string(), Some(other)).record(), case.record());
}

#[test]
fn the_limits_that_an_old_hold_finds_are_no_lowering_but_later_ones_are() {
    let mut weaker = layer(Rank::GeneralPolicy, |v| (v.auto_preserve_max, v.budget) = (Some(0), budget("cpu", 2)));
    weaker.source.name = "another".into();
    let case = named("held-automatic-stuck").case.with(|case| case.layers = vec![weaker]).settle();
    assert_eq!(case.hold().deadline, at("72h"));
    assert_eq!(case.policy(|v| v.budget = budget("cpu", 1)).settle().hold().deadline, at("2h"));
    let lowered_meanwhile = named("held-automatic-stuck").case.policy(|v| v.auto_preserve_max = Some(0));
    assert_eq!(lowered_meanwhile.settle().hold().deadline, at("2h"));
}

#[test]
fn a_hold_of_the_first_release_is_not_cut_for_a_volume() {
    let pinned = Pinned { count: 1, is_certain: true, ..Pinned::default() };
    let case = named("held-automatic-stuck").case.with(|case| case.extra.pinned = Some((START, pinned))).settle();
    assert_eq!((case.hold().deadline, case.count("VolumesPinned")), (at("72h"), 1));
}
