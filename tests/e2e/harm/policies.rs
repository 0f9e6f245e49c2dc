//! A policy's marks for other programs, and rules that would call healthy nodes failed.

use sandbox::{Identity, Kind, Object, Options, Provider};
use serde_json::{Value, json};

use crate::support::{Recorded, Site, in_seconds};

const MEDIK8S: &str = "remediation.medik8s.io/exclude-from-remediation";
const SENTINEL: &str = "nvsentinel.dgxc.nvidia.com/managed";

#[tokio::test]
async fn a_held_node_has_the_marks_of_its_policies_until_the_hold_ends_and_then_what_it_had_before() {
    for provider in [Provider::Gardener, Provider::Nodes] {
        let mut site = Site::start(provider).await;
        let [machine] = site.pool("web").await;
        site.patch_node(&machine, json!({"metadata": {"labels": {SENTINEL: "true", "example.com/same": "1"}}})).await;
        let before = site.surfaces(&machine).await;
        site.set_policy("all", json!({"nodeMarks": {"labels": {SENTINEL: "false", "example.com/same": "1"}}})).await;
        site.hold(&machine).await;
        let marks = json!({"labels": {MEDIK8S: "true"}, "annotations": {"example.com/note": "do not reboot"}});
        site.set_policy("web", json!({"pools": ["web"], "nodeMarks": marks})).await;
        let is_marked = |node: &Value| {
            [node.label(SENTINEL), node.label(MEDIK8S), node.annotation("example.com/note")]
                == ["false", "true", "do not reboot"].map(Some)
        };
        site.until_node(&machine, "has every mark", is_marked).await;

        site.control().delete(Kind::PRESERVATION_POLICY, "all").await.unwrap();
        site.controller.restart().await;
        site.stays("the marks stay", async || is_marked(&site.node(&machine).await)).await;
        site.release(&machine).await;
        site.assert_restored(&machine, &before).await;
    }
}

#[tokio::test]
async fn a_mark_that_no_node_could_have_and_a_rule_that_every_node_matches_are_refused() {
    let site = Site::start(Provider::Nodes).await;
    let rule = |kind: &str, status: &str| json!({"failureConditions": [{"type": kind, "status": status}]});
    for (spec, cause) in [
        (json!({"nodeMarks": {"labels": {"no spaces": "x"}}}), "example.com/name"),
        (json!({"nodeMarks": {"labels": {"a": "no spaces"}}}), "nodeMarks.labels.a"),
        (json!({"nodeMarks": {"labels": {SENTINEL: false}}}), "string"),
        (json!({"nodeMarks": {"annotations": {"machine-preserver.io/for": "1h"}}}), "machine-preserver's own"),
        (rule("EtcdIsVoter", "True"), "every healthy node"),
        (rule("XfsShutdown", "False"), "every healthy node"),
        (rule("VMEventScheduled", "False"), "every healthy node"),
    ] {
        let policy = json!({"metadata": {"name": "all"}, "spec": spec});
        let refusal = site.control().create(Kind::PRESERVATION_POLICY, policy).await.unwrap_err();
        assert!(refusal.message.contains(cause), "{refusal}");
    }
}

#[tokio::test]
async fn a_policy_says_how_many_nodes_each_rule_matches() {
    let site = Site::start(Options::new(Provider::Nodes).no_scale_down()).await;
    let machines = site.pool::<2>("web").await;
    site.set_policy("all", json!({"failureConditions": [{"type": "Tuned", "for": "1h"}]})).await;
    for (count, machine) in (1..).zip(&machines) {
        site.set_condition(machine, "Tuned", "True").await;
        let expected = json!([{"type": "Tuned", "status": "True", "nodes": count}]);
        site.until_policy("all", "counts the node", |it| it["status"]["failureConditions"] == expected).await;
    }
}

#[tokio::test]
async fn a_condition_whose_time_is_missing_or_keeps_moving_counts_from_when_it_is_first_seen() {
    let site = Site::start(Options::new(Provider::Nodes).no_scale_down()).await;
    let machines = site.pool::<3>("web").await;
    let rules = json!([{"type": "GpuXid", "for": "4s"}]);
    site.set_policy("all", json!({"autoPreserveMax": 3, "failureConditions": rules})).await;
    let began = in_seconds(0);
    let all_are_held = async || {
        for (machine, time) in machines.iter().zip([None, Some(in_seconds(0)), Some(in_seconds(86_400))]) {
            let kubelet = site.target().acting_as(&Identity::kubelet(&machine.node));
            let condition = json!({"type": "GpuXid", "status": "True", "lastTransitionTime": time});
            kubelet.set_node_condition(&machine.node, condition).await.unwrap();
        }
        Some(site.nodes().await).filter(|nodes| nodes.iter().filter(|node| node.is_held()).count() == 3)
    };
    for node in site.eventually("all are held", all_are_held).await.iter().filter(|node| node.is_held()) {
        assert!(node.start().duration_since(began).as_secs() >= 4, "{}", node.record());
    }
}
