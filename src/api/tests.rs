//! Calls and watches, against a scripted server and on paused time.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::response::Response;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::{
    Api, Change, Error, Meta, PatchKind, Resource, Version, only_with,
    scripted::{Calls, in_pieces, not_found, response, script, serve},
    watch::watch_from,
};

const NODES: &Resource = &Resource::NODES;

fn object(name: &str, version: u32) -> Value {
    json!({"metadata": {"name": name, "uid": name, "resourceVersion": version.to_string()}})
}

fn version(number: u32) -> Version {
    Meta::of(&object("", number).to_string()).unwrap().version
}

fn page(version: u32, items: &[Value], next: &str) -> Response {
    response(200, &json!({"metadata": {"resourceVersion": version.to_string(), "continue": next}, "items": items}))
}

fn line(kind: &str, object: &Value) -> String {
    format!("{}\n", json!({"type": kind, "object": object}))
}

fn busy(retry_after: &str) -> Response {
    let mut response = response(429, "slow down");
    response.headers_mut().insert("retry-after", retry_after.parse().unwrap());
    response
}

#[tokio::test(start_paused = true)]
async fn a_refusal_keeps_its_code_and_message_and_is_not_repeated() {
    let (api, calls) = script([response(409, &json!({"message": "modified"})), response(502, " bad gateway\n")]);
    let conflict = api.get(NODES, "a").await.unwrap_err();
    assert!(conflict.is_conflict());
    assert_eq!(conflict.to_string(), "modified (HTTP 409)");
    assert_eq!(api.get(NODES, "a").await.unwrap_err().to_string(), "bad gateway (HTTP 502)");
    assert_eq!(calls.all().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_message_cannot_flood_or_steer_a_terminal() {
    let (api, _) = script([response(500, &format!("\x1b[2J{}", "é".repeat(5000)))]);
    let text = api.get(NODES, "a").await.unwrap_err().to_string();
    assert!(text.len() < 2100 && !text.contains('\x1b'), "{text}");
}

#[tokio::test(start_paused = true)]
async fn a_server_can_ask_for_a_wait_of_at_most_a_minute() {
    for (header, seconds) in [("7", Some(7)), ("86400", Some(60)), ("-1", None), ("soon", None)] {
        let (api, _) = script([busy(header)]);
        assert_eq!(api.get(NODES, "a").await.unwrap_err().retry_after(), seconds.map(Duration::from_secs), "{header}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_hangs_ends_after_ten_seconds_and_is_reported_without_a_code() {
    let (seen, started) = (Arc::new(Mutex::new(Vec::new())), Instant::now());
    let log = seen.clone();
    let api = script([]).0.observed(Arc::new(move |verb, code, _| log.lock().unwrap().push((verb.to_owned(), code))));
    assert!(matches!(api.get(NODES, "a").await, Err(Error::Unreachable(_))));
    assert_eq!(started.elapsed().as_secs(), 10);
    assert_eq!(*seen.lock().unwrap(), [("GET".to_owned(), None)]);
}

#[tokio::test(start_paused = true)]
async fn only_a_404_that_names_the_object_shows_that_it_is_absent() {
    assert_eq!(script([not_found("a")]).0.get(NODES, "a").await.unwrap(), None);
    let kind_not_loaded = json!({"kind": "Status", "reason": "NotFound", "details": {}});
    for other in
        [response(404, "404 page not found"), response(404, ""), response(404, &kind_not_loaded), not_found("b")]
    {
        let outcome = script([other]).0.get(NODES, "a").await;
        assert!(matches!(outcome, Err(Error::Unreachable(_))), "{outcome:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_kind_is_served_only_if_its_group_lists_it() {
    let group = |plural: &str| response(200, &json!({"resources": [{"name": plural}]}));
    let (api, _) = script([group("leases"), group("others"), response(404, "404 page not found"), response(503, "")]);
    for expected in [Some(true), Some(false), Some(false), None] {
        assert_eq!(api.serves(&Resource::LEASES).await.ok(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn anything_else_in_place_of_an_object_is_an_error() {
    let (api, _) = script([response(200, &object("a", 1)), response(200, &object("b", 1)), response(200, "<html>")]);
    assert_eq!(api.get(&Resource::NODES, "a").await.unwrap(), Some(object("a", 1).to_string()));
    for _ in 0..2 {
        assert!(matches!(api.get(&Resource::NODES, "a").await, Err(Error::Malformed(_))));
    }
}

#[tokio::test(start_paused = true)]
async fn a_patch_names_the_version_and_a_deletion_the_uid() {
    let (api, calls) = serve(|_| Some(response(200, "{}")));
    api.dry_run().patch(NODES, "a", PatchKind::StatusByKey, &version(7), json!({"spec": {}})).await.unwrap();
    api.delete(NODES, "a", &only_with("u").grace_period(0)).await.unwrap();
    let calls = calls.all();
    assert_eq!(calls[0].uri, "/api/v1/nodes/a/status?&dryRun=All&fieldManager=machine-preserver");
    assert_eq!(calls[0].content_type.as_deref(), Some("application/strategic-merge-patch+json"));
    assert_eq!(calls[0].body, json!({"metadata": {"resourceVersion": "7"}, "spec": {}}));
    assert_eq!(calls[1].body, json!({"gracePeriodSeconds": 0, "preconditions": {"uid": "u"}}));
}

#[tokio::test(start_paused = true)]
async fn a_closed_gate_lets_only_reads_through() {
    let (api, calls) = serve(|_| Some(response(200, &object("a", 1))));
    let api = api.gated(|| false);
    assert!(matches!(api.create(NODES, &json!({})).await, Err(Error::NotLeader)));
    assert!(matches!(api.patch(NODES, "a", PatchKind::Main, &version(1), json!({})).await, Err(Error::NotLeader)));
    assert!(matches!(api.delete(NODES, "a", &only_with("u")).await, Err(Error::NotLeader)));
    api.get(NODES, "a").await.unwrap();
    assert_eq!(calls.all().into_iter().map(|call| call.method).collect::<Vec<_>>(), ["GET"]);
}

#[tokio::test(start_paused = true)]
async fn a_list_follows_its_pages_with_the_same_selector() {
    let (api, calls) = script([page(9, &[object("a", 1)], "x/=1"), page(9, &[], "y"), page(9, &[object("b", 2)], "")]);
    let mut names = Vec::new();
    let nodes = Resource::NODES.with_labels("pool=gpu");
    let listed = api.list(&nodes, |text| names.push(Meta::of(text).unwrap().name.to_string())).await;
    assert_eq!(listed.unwrap(), version(9));
    assert_eq!(names, ["a", "b"]);
    assert_eq!(calls.all()[1].uri, "/api/v1/nodes?&labelSelector=pool%3Dgpu&limit=100&continue=x%2F%3D1");
}

#[tokio::test(start_paused = true)]
async fn a_nodes_pods_come_from_the_servers_index_unless_they_are_too_many_for_one_answer() {
    let piled_up = json!({"metadata": {"name": "huge"}, "spec": "x".repeat(9 << 20)});
    let (api, calls) =
        script([page(9, &[object("a", 1)], ""), page(9, &[piled_up], ""), page(9, &[object("b", 2)], "")]);
    let mut names = Vec::new();
    for _ in 0..2 {
        api.list(&Resource::pods_on("n"), |text| names.push(Meta::of(text).unwrap().name.to_string())).await.unwrap();
    }
    assert_eq!(names, ["a", "b"]);
    let asked =
        calls.all().into_iter().map(|call| call.uri.replace("/api/v1/pods?&fieldSelector=spec.nodeName%3Dn", ""));
    let indexed = "&resourceVersion=0&resourceVersionMatch=NotOlderThan";
    assert_eq!(asked.collect::<Vec<_>>(), [indexed, indexed, "&limit=100"]);
}

#[tokio::test(start_paused = true)]
async fn an_answer_without_a_version_is_not_an_empty_list() {
    let (api, _) = script([response(200, &json!({"metadata": {}, "items": []}))]);
    assert!(matches!(api.list(&Resource::NODES, |_| {}).await, Err(Error::Malformed(_))));
}

/// What a watch reports within `seconds`, in words. `newest` is the highest version that its reader knows.
async fn watch_for(seconds: u64, api: &Api, newest: Option<u32>) -> Vec<String> {
    let mut reports = Vec::new();
    let report = |change: Change| {
        reports.push(match change {
            Change::Seen(text) => format!("seen {}", name_of(text)),
            Change::Gone(text) => format!("gone {}", name_of(text)),
            Change::Listed { uids, version } => format!("listed {} at {}", uids.len(), version.as_str()),
            Change::Rewound => "rewound".into(),
            Change::Up => "up".into(),
            Change::Down(_) => "down".into(),
        });
    };
    let nodes = Resource::NODES;
    let _ = timeout(Duration::from_secs(seconds), watch_from(api, &nodes, None, || newest.map(version), report)).await;
    reports
}

fn name_of(text: &str) -> String {
    Meta::of(text).unwrap().name.to_string()
}

/// The calls of a watch, in words.
fn steps(calls: &Calls) -> Vec<String> {
    let step = |uri: &str| match uri.split_once("resourceVersion=") {
        Some((_, version)) => format!("watch from {version}"),
        None if uri.ends_with("limit=1") => "check".into(),
        None => "list".into(),
    };
    calls.all().iter().map(|call| step(&call.uri)).collect()
}

#[tokio::test(start_paused = true)]
async fn lines_are_read_however_they_are_cut_and_the_watch_resumes_from_a_bookmark() {
    let lines = [line("ADDED", &object("b", 6)), line("DELETED", &object("a", 7)), line("BOOKMARK", &object("", 8))];
    let text = lines.concat();
    for cut in 1..text.len() {
        let (api, calls) = script([page(5, &[object("a", 1)], ""), in_pieces(&[&text[..cut], &text[cut..]])]);
        assert_eq!(watch_for(5, &api, None).await, ["seen a", "listed 1 at 5", "up", "seen b", "gone a"]);
        assert_eq!(steps(&calls), ["list", "watch from 5", "watch from 8"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_line_that_is_cut_off_is_asked_for_again() {
    let (whole, next) = (line("ADDED", &object("a", 6)), line("ADDED", &object("b", 7)));
    let (api, calls) = script([page(5, &[], ""), in_pieces(&[&whole, &next[..30]]), in_pieces(&[&next])]);
    assert_eq!(watch_for(5, &api, None).await, ["listed 0 at 5", "up", "seen a", "up", "seen b"]);
    assert_eq!(steps(&calls), ["list", "watch from 5", "watch from 6", "watch from 7"]);
}

#[tokio::test(start_paused = true)]
async fn a_forgotten_position_takes_a_new_list_and_is_no_outage() {
    for expired in [response(410, "too old"), in_pieces(&[&line("ERROR", &json!({"code": 410}))])] {
        let (api, calls) = script([page(5, &[], ""), expired, page(9, &[], ""), page(9, &[object("a", 8)], "")]);
        let mut reports = watch_for(5, &api, None).await;
        reports.retain(|report| report != "up");
        assert_eq!(reports, ["listed 0 at 5", "seen a", "listed 1 at 9"]);
        assert_eq!(steps(&calls), ["list", "watch from 5", "check", "list", "watch from 9"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_garbled_line_takes_a_new_list() {
    let (api, calls) = script([page(5, &[], ""), in_pieces(&["<html>\n"]), page(6, &[], ""), page(6, &[], "")]);
    assert_eq!(watch_for(5, &api, None).await, ["listed 0 at 5", "up", "down", "listed 0 at 6"]);
    assert_eq!(steps(&calls), ["list", "watch from 5", "check", "list", "watch from 6"]);
}

#[tokio::test(start_paused = true)]
async fn a_list_that_breaks_off_is_not_reported_as_complete() {
    let (api, _) = script([page(5, &[object("a", 1)], "more"), response(500, "")]);
    assert_eq!(watch_for(5, &api, None).await, ["seen a", "down"]);
}

#[tokio::test(start_paused = true)]
async fn after_an_outage_the_watch_waits_as_asked_and_resumes_without_a_list() {
    let (api, calls) = script([page(5, &[], ""), busy("3"), page(5, &[], ""), in_pieces(&[])]);
    assert_eq!(watch_for(5, &api, None).await, ["listed 0 at 5", "down", "up"]);
    assert_eq!(steps(&calls), ["list", "watch from 5", "check", "watch from 5", "watch from 5"]);
    assert_eq!((calls.all()[2].at - calls.all()[1].at).as_secs(), 3);
}

#[tokio::test(start_paused = true)]
async fn storage_that_is_behind_the_watch_or_its_reader_has_been_rewound() {
    for (listed, newest) in [(100, None), (50, Some(100))] {
        let (api, calls) = script([page(listed, &[], ""), response(503, ""), page(99, &[], ""), page(99, &[], "")]);
        assert_eq!(watch_for(5, &api, newest).await[1..], ["down", "rewound", "listed 0 at 99"]);
        assert_eq!(steps(&calls)[2..], ["check", "list", "watch from 99"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failing_server_is_called_ever_less_often_but_every_five_seconds() {
    let (api, calls) = serve(|_| Some(response(500, "")));
    watch_for(60, &api, None).await;
    let pauses: Vec<_> = calls.all().windows(2).map(|pair| (pair[1].at - pair[0].at).as_millis()).collect();
    assert!((100..=202).contains(&pauses[0]), "{pauses:?}");
    assert!(pauses.len() > 10 && pauses[5..].iter().all(|pause| (2500..=5002).contains(pause)), "{pauses:?}");
}

#[tokio::test(start_paused = true)]
async fn a_server_that_hangs_up_at_once_is_not_called_in_a_tight_loop() {
    let (api, calls) = serve(|call| Some(if call.uri.contains("watch") { in_pieces(&[]) } else { page(5, &[], "") }));
    watch_for(10, &api, None).await;
    assert!((20..=22).contains(&calls.all().len()), "{}", calls.all().len());
}
