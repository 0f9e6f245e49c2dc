//! What a shoot's Prometheus and Plutono pick up: the metrics, the alerts and the dashboard.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{
    object::{MONITORS, RULES, built_in, custom, metadata},
    workload,
};

const DASHBOARD: &str = include_str!("../../../charts/machine-preserver/generated/dashboard-plutono.json");
static ALERTS: LazyLock<Value> =
    LazyLock::new(|| built_in(include_str!("../../../charts/machine-preserver/base/alerts.yaml")));
static SERVICE: LazyLock<Value> =
    LazyLock::new(|| built_in(include_str!("../../../charts/machine-preserver/base/service.yaml")));

pub fn objects(runbook_url: Option<&str>) -> Vec<Value> {
    let for_prometheus = metadata("", &[("prometheus", "shoot")]);
    let monitor = json!({
        "selector": {"matchLabels": metadata("", &[]).labels},
        // The label `node` names the held node, not the controller's.
        "endpoints": [{"port": "metrics", "honorLabels": true}],
    });
    let dashboard = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": metadata("-dashboard", &[("dashboard.monitoring.gardener.cloud/shoot", "true")]),
        "data": {"machine-preserver.json": DASHBOARD},
    });
    let rules = custom(&RULES, &for_prometheus, &alerts(runbook_url));
    vec![service(), dashboard, custom(&MONITORS, &for_prometheus, &monitor), rules]
}

fn service() -> Value {
    let mut service = SERVICE.clone();
    service["metadata"] = json!(metadata("", &[]));
    service["metadata"]["annotations"] = workload::ON_GARDENER["serviceAnnotations"].clone();
    service["spec"]["selector"] = json!(workload::selector("controller"));
    service
}

fn alerts(runbook_url: Option<&str>) -> Value {
    let mut alerts = ALERTS.clone();
    let Some(url) = runbook_url else { return alerts };
    let groups = alerts["groups"].as_array_mut().into_iter().flatten();
    for rule in groups.filter_map(|group| group["rules"].as_array_mut()).flatten() {
        if let Some(Value::String(link)) = rule.pointer_mut("/annotations/runbook_url") {
            *link = link.replacen("docs/runbooks.md", url, 1);
        }
    }
    alerts
}
