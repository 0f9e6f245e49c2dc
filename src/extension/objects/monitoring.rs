//! What a shoot's Prometheus and Plutono pick up: the metrics, the alerts and the dashboard.

use std::sync::LazyLock;

use anyhow::anyhow;
use k8s_openapi::{
    api::core::v1::{ConfigMap, Service, ServicePort, ServiceSpec},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde_json::{Value, json};

use super::{
    MONITORS, RULES, custom, metadata,
    workload::{PORT, selector},
};
use crate::api::object::to_json;

const DASHBOARD: &str = include_str!("../../../charts/machine-preserver/generated/dashboard-plutono.json");
static ALERTS: LazyLock<Result<Value, String>> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("../../../charts/machine-preserver/base/alerts.yaml")).map_err(|error| error.to_string())
});

pub fn objects(runbook_url: Option<&str>) -> anyhow::Result<[Value; 4]> {
    let for_prometheus = metadata("", &[("prometheus", "shoot")]);
    let monitor = json!({
        "selector": {"matchLabels": metadata("", &[]).labels},
        // The label `node` names the held node, not the controller's.
        "endpoints": [{"port": "metrics", "honorLabels": true}],
    });
    let dashboard = ConfigMap {
        metadata: metadata("-dashboard", &[("dashboard.monitoring.gardener.cloud/shoot", "true")]),
        data: Some([("machine-preserver.json".into(), DASHBOARD.into())].into()),
        ..ConfigMap::default()
    };
    Ok([
        to_json(&service()),
        to_json(&dashboard),
        custom(&MONITORS, &for_prometheus, &monitor),
        custom(&RULES, &for_prometheus, &alerts(runbook_url)?),
    ])
}

fn service() -> Service {
    let scraping = (
        "networking.resources.gardener.cloud/from-all-scrape-targets-allowed-ports".into(),
        json!([{"protocol": "TCP", "port": PORT}]).to_string(),
    );
    let spec = ServiceSpec {
        // Each replica is scraped by itself, ready or not.
        cluster_ip: Some("None".into()),
        publish_not_ready_addresses: Some(true),
        selector: selector("controller"),
        ports: Some(vec![ServicePort { name: Some("metrics".into()), port: PORT, ..ServicePort::default() }]),
        ..ServiceSpec::default()
    };
    Service {
        metadata: ObjectMeta { annotations: Some([scraping].into()), ..metadata("", &[]) },
        spec: Some(spec),
        status: None,
    }
}

fn alerts(runbook_url: Option<&str>) -> anyhow::Result<Value> {
    let mut alerts = ALERTS.clone().map_err(|error| anyhow!("cannot read the alerts: {error}"))?;
    let Some(url) = runbook_url else { return Ok(alerts) };
    let groups = alerts["groups"].as_array_mut().into_iter().flatten();
    for rule in groups.filter_map(|group| group["rules"].as_array_mut()).flatten() {
        if let Some(Value::String(link)) = rule.pointer_mut("/annotations/runbook_url") {
            *link = link.replacen("docs/runbooks.md", url, 1);
        }
    }
    Ok(alerts)
}
