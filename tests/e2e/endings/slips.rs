//! A slip is refused where it is typed, with the right spelling.

use sandbox::{ApiResult, Kind, Object, Options, Pool, Provider, World};
use serde_json::{Value, json};

use crate::CONTROLLER;
use crate::support::{EXPIRES_AT, FOR, Recorded, Site, UNTIL, in_seconds, refusal};

async fn try_policy(world: &World, spec: Value) -> ApiResult {
    world.control().apply(Kind::PRESERVATION_POLICY, json!({"metadata": {"name": "tried"}, "spec": spec})).await
}

#[track_caller]
fn assert_spells_both(message: &str) {
    assert!(message.contains("1m") && message.contains("30d"), "{message}");
}

#[tokio::test]
async fn a_length_that_could_be_months_is_refused_by_the_guard_the_crd_and_the_plugin() {
    let (site, [machine]) = Site::gardener().await;

    for (kind, name) in [(Kind::NODE, &machine.node), (Kind::GARDENER_MACHINE, &machine.name)] {
        for length in ["1M", "6M", " 12M "] {
            assert_spells_both(&refusal(site.control().annotate(kind, name, &[(FOR, Some(length))]).await));
        }
        for length in [Some("1m"), Some("90M"), Some("1H5M"), None] {
            site.control().annotate(kind, name, &[(FOR, length)]).await.unwrap();
        }
    }
    let specs = |length: &str| {
        let lengths = ["timeout", "maxTimeout", "recoveryGrace", "expiryWarning", "failedAfter"];
        let rule = json!({"failureConditions": [{"type": "KernelDeadlock", "for": length}]});
        [&lengths.map(|key| json!({key: length}))[..], &[rule]].concat()
    };
    for (slip, minutes) in specs("1M").into_iter().zip(specs("90M")) {
        assert_spells_both(&try_policy(&site, slip).await.unwrap_err().message);
        try_policy(&site, minutes).await.unwrap();
    }
    for command in ["hold --for", "extend --by"] {
        assert_spells_both(&site.plugin(&format!("{command} 1M {}", machine.node)).await.unwrap_err());
    }
}

#[tokio::test]
async fn a_failure_rule_that_every_healthy_node_matches_is_refused() {
    let world = World::start(Provider::Gardener).await;
    world.install(CONTROLLER).await;
    let try_rule = async |rule: Value| try_policy(&world, json!({"failureConditions": [rule]})).await;

    let message = try_rule(json!({"type": "Ready"})).await.unwrap_err().message;
    assert!(message.contains("healthy"), "{message}");
    let pressures = ["MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"];
    for (kind, healthy, sick) in
        pressures.map(|kind| (kind, "False", "True")).into_iter().chain([("Ready", "True", "False")])
    {
        try_rule(json!({"type": kind, "status": healthy})).await.unwrap_err();
        try_rule(json!({"type": kind, "status": sick})).await.unwrap();
    }
}

#[tokio::test]
async fn a_policy_stored_with_slips_still_opens_can_be_edited_and_holds_no_healthy_node() {
    let world = Options::new(Provider::Gardener).dedicated().start().await;
    world.install(CONTROLLER).await;
    let name = "preservationpolicies.machine-preserver.io";
    let strict = world.control().get(Kind::CRD, name).await.unwrap().unwrap()["spec"]["versions"].take();
    let mut lax = strict.clone();
    lax[0]["schema"]["openAPIV3Schema"] = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let serve =
        async |versions: Value| world.control().patch(Kind::CRD, name, json!({"spec": {"versions": versions}})).await;
    serve(lax).await.unwrap();
    let rules = json!([{"type": "Ready", "status": "True"}, {"type": "MemoryPressure", "status": "False"}]);
    let old = json!({"metadata": {"name": "old"}, "spec": {"recoveryGrace": "1M", "failureConditions": rules}});
    let is_stored = async || world.control().create(Kind::PRESERVATION_POLICY, old.clone()).await.is_ok();
    world.eventually("the policy is stored", is_stored).await;
    serve(strict).await.unwrap();
    let edit = async |name: &str, spec: Value| {
        world.control().patch(Kind::PRESERVATION_POLICY, name, json!({"spec": spec})).await
    };
    let checks_again = async || edit("old?dryRun=All", json!({"drain": "gently"})).await.is_err();
    world.eventually("the CRD checks again", checks_again).await;
    let [asked, healthy] = world.create_pool(Pool::new("web", 2)).await.try_into().unwrap();
    world.set_condition(&healthy, "MemoryPressure", "False").await;

    edit("old", json!({"timeout": "5h"})).await.unwrap();
    let site = Site::on(world, &[]).await;

    site.until_policy("old", "is read", |it| it["status"]["observedGeneration"] == it["metadata"]["generation"]).await;
    site.stays_unheld(&healthy).await;
    let node = site.hold(&asked).await;
    assert_eq!((node.length().as_hours(), node.record().text("/condition/is")), (5, "healthy"));
}

#[tokio::test]
async fn a_hand_edit_of_expires_at_is_refused_with_a_pointer_to_until() {
    let (site, [machine]) = Site::gardener().await;
    site.hold(&machine).await;

    for (kind, name) in [(Kind::NODE, &machine.node), (Kind::GARDENER_MACHINE, &machine.name)] {
        for time in [in_seconds(400_000), in_seconds(-60)] {
            let message = refusal(site.control().annotate(kind, name, &[(EXPIRES_AT, Some(&time.to_string()))]).await);
            assert!(message.contains(UNTIL), "{message}");
        }
    }
}
