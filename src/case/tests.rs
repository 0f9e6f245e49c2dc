//! The stored format, its bounds, and retention.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    catalog::Catalog,
    file::Holder,
    store::read,
    update::{PendingSnapshot, Update},
    *,
};
use crate::{
    api::Meta,
    base::Length,
    hold::{EndReason, HoldEvent, Person, Record, State, events_between},
    index::Report,
};

/// Never change this file: it is what the first release wrote.
const GOLDEN: &str = include_str!("golden/v1.json");

fn golden() -> Case {
    read(GOLDEN).unwrap()
}

fn time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

fn held() -> Arc<Record> {
    serde_json::from_str(include_str!("../hold/tests/golden/v1-held-now.json")).unwrap()
}

fn updates(before: Option<Arc<Record>>, after: Arc<Record>) -> Vec<(String, Update)> {
    let (at, events) = (time("2030-01-02T00:00:00Z"), events_between(before.as_deref(), Some(&after)));
    let lines = events.into_iter().map(Into::into).collect();
    let report =
        Report { at, lines, pool: "gpu".into(), machine: None, node: None, before, after: Some(after), unheld: None };
    Update::from_report(&report).collect()
}

#[test]
fn a_version_1_file_opens_whole() {
    assert_eq!(serde_json::to_value(golden()).unwrap(), serde_json::from_str::<Value>(GOLDEN).unwrap());
}

#[test]
fn a_later_or_damaged_file_is_told_apart() {
    assert_eq!(
        read(r#"{"version":2,"timeline":7}"#).unwrap_err(),
        "version 2, which only a newer machine-preserver can read"
    );
    assert!(["", "[]", r#"{"version":1}"#].iter().all(|text| read(text).unwrap_err().starts_with("damaged")));
}

#[test]
fn the_name_of_a_file_never_changes_and_always_fits() {
    let start = time("2030-01-04T17:00:00Z");
    assert_eq!(name_of("shoot", "m", start), "m-20300104-170000-c042");
    assert_ne!(name_of("shoot", "m", start), name_of("other", "m", start));
    let [one, two] = ["a", "b"].map(|end| name_of("shoot", &format!("{}.{end}", "m".repeat(199)), start));
    assert!(one != two && one.len() <= 253 && !one.contains(".-"));
}

#[test]
fn a_file_stays_within_its_size_and_keeps_the_ends_and_the_troubled_pods() {
    let mut case = golden();
    let (first, last, troubled) =
        (case.timeline[0].clone(), case.timeline[1].clone(), case.snapshots[1].pods[0].clone());
    let noise = "\x01".repeat(1024);
    case.timeline.splice(1..1, vec![Entry { message: noise.clone(), ..first.clone() }; 200]);
    case.holders.extend(vec![Holder { since: case.start, owner: Some(noise.clone()), reason: Some(noise) }; 20]);
    let quiet = Pod { name: "q".repeat(250), phase: "Running".into(), ..Pod::default() };
    case.snapshots[1].pods.splice(..0, vec![quiet; 500]);
    case.trim();

    assert!(serde_json::to_string(&case).unwrap().len() <= Case::MAX_BYTES);
    assert_eq!((case.timeline.first(), case.timeline.last()), (Some(&first), Some(&last)));
    assert_eq!(case.timeline.len() + case.entries_dropped, 205);
    let Snapshot { pods, pods_dropped, .. } = &case.snapshots[1];
    assert_eq!((&pods[0], pods.len() + pods_dropped), (&troubled, 503));
}

#[test]
fn an_update_that_is_applied_twice_changes_nothing_more() {
    let mut update = Update::default();
    for (_, one) in updates(None, held()) {
        update.absorb(one);
    }
    let mut case = update.open().unwrap();
    update.apply(&mut case);
    let once = case.clone();
    update.apply(&mut case);
    assert_eq!(case, once);
    assert_eq!((case.timeline.len(), case.holders.len(), case.holders[0].since), (4, 1, case.start));
}

#[test]
fn a_report_that_ends_one_hold_and_starts_the_next_goes_to_two_files() {
    let mut next = (*held()).clone();
    if let State::Held(hold) = &mut next.state {
        hold.start = time("2030-01-02T00:00:00Z");
    }
    let [(old, ended), (new, started)] = &updates(Some(held()), next.into())[..] else {
        panic!("expected two updates")
    };
    assert!(old.contains("20300101") && ended.end.is_some());
    assert!(new.contains("20300102") && started.end.is_none() && started.can_open());
    assert_eq!(ended.entries[0].message, HoldEvent::Ended(EndReason::Released).to_string());
}

#[test]
fn pods_that_are_listed_after_a_drain_do_not_replace_those_from_before() {
    let mut case = golden();
    let before = case.snapshots[1].clone();
    let after = Snapshot { at: time("2030-01-05T04:00:00Z"), pods: Vec::new(), ..before.clone() };
    Update { snapshots: vec![PendingSnapshot::Taken(after)], ..Update::default() }.apply(&mut case);
    assert_eq!(case.snapshots[1], before);
    assert!(!PendingSnapshot::Wanted(before.failure).improves(&case));
    assert!(PendingSnapshot::Wanted(Some(time("2030-01-06T00:00:00Z"))).improves(&case));
}

#[test]
fn a_pod_is_kept_without_anything_that_could_be_secret() {
    let ended = json!({"terminated": {"reason": "OOMKilled", "exitCode": 137, "message": "secret"}});
    let container =
        json!({"name": "main", "image": "db:1", "command": ["secret"], "env": [{"name": "A", "value": "secret"}]});
    let pod = json!({
        "metadata": {"name": "db", "namespace": "ns", "annotations": {"a": "secret"}},
        "spec": {"containers": [container], "volumes": [{"secret": {"secretName": "secret"}}]},
        "status": {"containerStatuses": [{"name": "main", "restartCount": 2, "state": {"running": {}}, "lastState": ended}]},
    });
    let kept = Pod::read(&pod.to_string()).unwrap();
    assert_eq!(kept.containers[0].last_state.as_deref(), Some("OOMKilled (exit 137)"));
    assert!(!format!("{kept:?}").contains("secret"));
}

#[test]
fn ended_files_go_oldest_first_when_their_time_is_up_or_room_is_needed() {
    let mut catalog = Catalog::new(Length::hours(48), 3);
    for (name, ended) in
        [("newer", Some("2030-01-02T00:00:00Z")), ("running", None), ("older", Some("2030-01-01T00:00:00Z"))]
    {
        let end = ended.map(|at| End { at: time(at), reason: "Expired".into() });
        catalog.put(&CaseFile {
            meta: Meta { name: name.into(), ..Meta::default() },
            case: Ok(Case { end, ..golden() }),
            ..stored(&json!({}))
        });
    }
    let due = |now, arriving| catalog.due(time(now), arriving).into_iter().map(|(name, _)| name).collect::<Vec<_>>();
    assert_eq!(due("2030-01-02T23:59:59Z", 0), [""; 0]);
    assert_eq!(due("2030-01-03T00:00:00Z", 0), ["older"]);
    assert_eq!(due("2030-01-02T00:00:00Z", 1), ["older"]);
    assert_eq!(due("2030-01-02T00:00:00Z", 1000), ["older", "newer"]);
    assert_eq!(catalog.next_expiry(), Some(time("2030-01-03T00:00:00Z")));
}

/// Never change this file either: it is the first form of what stands beside `case.json`.
const SUPPLEMENT: &str = include_str!("golden/supplement.json");

fn stored(data: &Value) -> CaseFile {
    CaseFile::parse(&json!({"metadata": {}, "data": data}).to_string()).unwrap()
}

#[test]
fn a_file_opens_whole_with_a_supplement_without_one_and_with_a_damaged_one() {
    let file = stored(&json!({"case.json": GOLDEN, "supplement.json": SUPPLEMENT}));
    let installation = crate::provider::fixture::installation(crate::installation::Kind::Nodes);
    let written = store::object("name", &file.case.unwrap(), &installation, false);
    let json = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    let again = ["case.json", "supplement.json"].map(|key| json(written["data"][key].as_str().unwrap()));
    assert_eq!(again, [GOLDEN, SUPPLEMENT].map(json));
    for data in [json!({"case.json": GOLDEN}), json!({"case.json": GOLDEN, "supplement.json": "{"})] {
        let file = stored(&data);
        assert_eq!(file.case, Ok(golden()));
    }
}

#[test]
fn notes_read_back_in_order_and_none_is_dropped_for_its_form() {
    let note = |at: &str, by| Note { at: time(at), by, text: "one\ntwo".into() };
    let first = note("2030-01-05T03:00:00Z", Person::Typed("ann".into()));
    let second = note("2030-01-05T03:00:00.000000001Z", Person::Vouched("ben".into()));
    assert_eq!(second.entry(), ("note.20300105T030000.000000001Z".into(), "ben\none\ntwo".into()));
    let entries = [second.entry(), first.entry(), ("note.by-hand".into(), "bare".into())];
    let by_hand = Note { at: Timestamp::UNIX_EPOCH, by: Person::Unknown, text: "bare".into() };
    assert_eq!(stored(&entries.into_iter().collect()).notes, [by_hand, first, second]);
}

#[test]
fn two_like_steps_in_one_second_each_keep_their_own_person_however_often_they_are_written() {
    let step = |message: &str| Entry { at: golden().start, reason: "HoldExtended".into(), message: message.into() };
    let (entries, mut case) = (vec![step("by a limit"), step("to Monday"), step("to Friday")], golden());
    let people = [None, Some(Person::Vouched("ann".into())), Some(Person::Unknown)];
    let acts = entries.iter().zip(&people).filter_map(|(entry, by)| Some((entry.clone(), by.clone()?))).collect();
    let update = Update { entries: entries.clone(), people: acts, ..Update::default() };
    update.apply(&mut case);
    assert_eq!(entries.iter().map(|entry| case.person_behind(entry).cloned()).collect::<Vec<_>>(), people);
    let once = case.clone();
    update.apply(&mut case);
    assert_eq!(case, once);
}
