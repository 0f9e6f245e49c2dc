//! Notes, and the names in a timeline: what the API server refuses, and what is said where it would not.

use futures::future::join_all;
use sandbox::{Identity, Kind, Object, Options, Pool, Provider, World};
use serde_json::{Map, Value, json};

use crate::CONTROLLER;
use crate::support::{User, traces};

const NAMESPACE: &str = "machine-preserver";

async fn case_file(world: &World) -> Value {
    let ours = format!("labelSelector=machine-preserver.io/namespace={}", world.namespace());
    world.target().in_namespace(NAMESPACE).list(Kind::CONFIG_MAP, &ours).await.unwrap().remove(0)
}

#[tokio::test]
async fn notes_are_only_ever_added_under_their_writers_name_and_a_full_file_loses_none() {
    let world = Options::new(Provider::Nodes).dedicated().start().await;
    let machine = world.create_pool(Pool::new("web", 1)).await.remove(0);
    let node = &machine.node;
    let _controller = world.start_controller(CONTROLLER).await;
    let ann = User::named_in_chart(&world, "ann").await;
    ann.run(&format!("note {node} early")).await.fails_with(&["has no case file"]);
    ann.run(&format!("hold {node}")).await.says(&["held"]);
    let lines: Vec<_> = (0..5).map(|number| format!("note {node} 'finding {number}\n\x1b[2J'")).collect();
    for said in join_all(lines.iter().map(|line| ann.run(line))).await {
        said.says(&["added"]);
    }
    ann.run(&format!("describe {node}")).await.says(&["HoldStarted vouched: ann", "finding 0 \\u{1b}[2J", "finding 4"]);

    let (file, maps) = (case_file(&world).await, world.target().in_namespace(NAMESPACE));
    let first = file["data"].as_object().unwrap().keys().find(|key| key.starts_with("note.")).unwrap();
    maps.create(Kind::CONFIG_MAP, json!({"metadata": {"name": "other"}})).await.unwrap();
    let ben = Identity::user("ben").in_group("on-call");
    for (name, patch, refusal) in [
        (file.name(), json!({"data": {"note.x": "ann\nit was me"}}), "name of the user"),
        (file.name(), json!({"data": {first: "ben\nrewritten"}}), "only add notes"),
        (file.name(), json!({"data": {first: null}}), "only add notes"),
        (file.name(), json!({"data": {"case.json": "{}"}}), "only add notes"),
        (file.name(), json!({"immutable": true}), "only add notes"),
        (file.name(), json!({"metadata": {"labels": null}}), "only add notes"),
        ("other", json!({"data": {"note.x": "ben\nhello"}}), "only add notes"),
    ] {
        let error = maps.acting_as(&ben).patch(Kind::CONFIG_MAP, name, patch.clone()).await.unwrap_err();
        assert!(error.to_string().contains(refusal), "{patch}: {error}");
    }
    let as_ann = format!("{} ann", "0".repeat(32));
    let signature = [("machine-preserver.io/signed", Some(as_ann.as_str()))];
    let error = world.target().acting_as(&ben).annotate(Kind::NODE, node, &signature).await.unwrap_err();
    assert!(error.to_string().contains("no name but your own"), "{error}");

    let long = json!(format!("ben\n{}", "x".repeat(4096)));
    let filling: Map<_, _> = (5..100).map(|number| (format!("note.{number}"), long.clone())).collect();
    maps.acting_as(&ben).patch(Kind::CONFIG_MAP, file.name(), json!({"data": filling})).await.unwrap();
    ann.run(&format!("note {node} 'one more'")).await.fails_with(&["was not added", "it is full, with 100 notes"]);
    ann.run(&format!("release {node}")).await.says(&["released"]);
    let closed = async || {
        Some(ann.run(&format!("history {node} -o json")).await.json()).filter(|it| it["items"][0]["end"].is_object())
    };
    let report = world.eventually("the controller has written to the full file", closed).await;
    assert_eq!(report.items("/items/0/notes").len(), 100);
    assert_eq!(report["items"][0]["people"][1]["by"], json!({"known": "vouched", "name": "ann"}));
    assert_eq!(traces(&world, &machine).await, [""; 0]);

    // Without the two policies, the same commands leave names that nobody vouches for.
    for policy in ["node-requests", "notes"] {
        let binding = format!("machine-preserver.{}.{policy}", world.namespace());
        world.target().delete(Kind::ADMISSION_BINDING, &binding).await.unwrap();
    }
    let as_ben = maps.acting_as(&ben);
    let is_unguarded = async || as_ben.patch(Kind::CONFIG_MAP, "other", json!({"data": {"a": "b"}})).await.is_ok();
    world.eventually("the policies are out of force", is_unguarded).await;
    let started = report.text("/items/0/start").parse::<jiff::Timestamp>().unwrap();
    world
        .eventually("a new hold gets a new file", async || jiff::Timestamp::now().as_second() > started.as_second())
        .await;
    ann.run(&format!("hold {node}")).await.says(&["held"]);
    ann.run(&format!("note {node} unchecked")).await.says(&["note 1 added"]);
    ann.run(&format!("describe {node}")).await.says(&["HoldStarted typed: ann", "Note typed: ann unchecked"]);
}
