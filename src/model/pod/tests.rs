//! Which pods a drain spares.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{DRAIN_LABEL, DrainRules, Pod, Treatment};

/// The treatment of a pod from before the drain, under a pool manager whose rules say `by_rules`.
fn treatment(mut metadata: Value, tolerations: &Value, by_rules: Treatment) -> Treatment {
    metadata["namespace"] = "shop".into();
    metadata["creationTimestamp"] = "2020-01-01T00:00:00Z".into();
    let pod = Pod::read(&json!({"metadata": metadata, "spec": {"tolerations": tolerations}}).to_string()).unwrap();
    let rules: DrainRules = Box::new(move |_| by_rules);
    pod.treatment(&rules, Timestamp::MAX)
}

#[test]
fn a_shell_on_the_node_is_ignored_and_a_workload_that_tolerates_as_much_is_not() {
    let owners =
        json!([{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "1", "controller": true}]);
    for (metadata, tolerations, is_ignored) in [
        (json!({"name": "labelled", "labels": {"app.kubernetes.io/managed-by": "kubectl-debug"}}), json!([]), true),
        (json!({"name": "node-debugger-x"}), json!([]), true),
        (json!({"name": "k9s-shell"}), json!([{"operator": "Exists"}]), true),
        (json!({"name": "nsenter"}), json!([{"operator": "Exists", "effect": "NoExecute"}]), true),
        (json!({"name": "gpu-job"}), json!([{"key": "gpu", "operator": "Exists"}]), false),
        (json!({"name": "db-0", "ownerReferences": owners}), json!([{"operator": "Exists"}]), false),
    ] {
        let expected = if is_ignored { Treatment::Ignore } else { Treatment::USUAL };
        assert_eq!(treatment(metadata.clone(), &tolerations, Treatment::USUAL), expected, "{metadata}");
    }
}

#[test]
fn a_drain_label_counts_in_any_case_and_wins_over_the_rules_unless_it_means_nothing() {
    let waits = Treatment::WaitUntil(Timestamp::MAX);
    for (label, by_rules, expected) in [
        ("skip", Treatment::USUAL, Treatment::Skip),
        ("Skip", Treatment::USUAL, Treatment::Skip),
        ("wait-completed", Treatment::USUAL, waits),
        ("WaitCompleted", Treatment::Skip, waits),
        ("true", Treatment::USUAL, Treatment::USUAL),
        ("true", Treatment::Skip, Treatment::Skip),
    ] {
        let metadata = json!({"name": "db-0", "labels": {DRAIN_LABEL: label}});
        assert_eq!(treatment(metadata, &json!([]), by_rules), expected, "{label} beside {by_rules:?}");
    }
}
