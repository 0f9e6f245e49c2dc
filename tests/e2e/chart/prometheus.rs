//! Runs a real Prometheus, and asks it.

use std::{fmt::Write, fs, ops::RangeInclusive, path::Path, process::Command};

use sandbox::{Controller, Object, Process, Program, TIMEOUT, free_port, poll};
use serde_json::{Value, json};

use super::{
    pod::get,
    tools::{only, render},
};

/// One series: some of its labels, as `key=value, key=value`, and where its value lies.
pub type Expected = (String, RangeInclusive<f64>);

pub fn is(labels: &str, value: f64) -> Expected {
    (labels.into(), value..=value)
}

pub fn positive(labels: &str) -> Expected {
    (labels.into(), f64::MIN_POSITIVE..=f64::MAX)
}

pub fn at_most(labels: &str, value: f64) -> Expected {
    (labels.into(), (value - 600.0).max(0.0)..=value + 1.0)
}

/// The spec of the chart's `PrometheusRule`.
pub fn chart_rules(namespace: &str) -> Value {
    let chart = render(namespace, &["prometheusRule.enabled=true"]);
    assert_eq!(only(&chart, "Service").name(), "machine-preserver", "the job is named after the Service");
    only(&chart, "PrometheusRule")["spec"].clone()
}

pub struct Prometheus {
    _process: Process,
    port: u16,
}

impl Prometheus {
    /// With the rules of a `PrometheusRule`'s spec. It scrapes the replicas as the cluster `east`.
    pub fn start(
        directory: &Path,
        rules: &Value,
        replicas: &[&Controller],
        namespace: &str,
        alerts_to: &[u16],
    ) -> Self {
        let [rule_file, file] = ["rules.yaml", "prometheus.yaml"].map(|name| directory.join(name));
        fs::write(&rule_file, rules.to_string()).unwrap();
        let targets: Vec<_> = replicas.iter().map(|replica| replica.address()).collect();
        let targets = json!({"targets": targets, "labels": {"cluster": "east", "namespace": namespace}});
        let alertmanagers: Vec<_> = alerts_to.iter().map(|port| format!("127.0.0.1:{port}")).collect();
        let configuration = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [rule_file],
            "scrape_configs": [{"job_name": "machine-preserver", "static_configs": [targets]}],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": alertmanagers}]}]},
        });
        fs::write(&file, configuration.to_string()).unwrap();
        let (mut command, port) = (Command::new(Program::Prometheus.path()), free_port());
        command.arg("--config.file").arg(file).arg("--storage.tsdb.path").arg(directory.join("tsdb"));
        command.arg(format!("--web.listen-address=127.0.0.1:{port}")).arg("--rules.alert.resend-delay=1s");
        Self { _process: Process::spawn(&mut command, &directory.join("prometheus.log")).unwrap(), port }
    }

    /// `None` if the query fails.
    async fn query(&self, expression: &str) -> Option<Vec<Value>> {
        let encoded = expression.bytes().fold(String::new(), |mut text, byte| {
            write!(text, "%{byte:02x}").unwrap();
            text
        });
        let answer = get(self.port, &format!("/api/v1/query?query={encoded}")).await?;
        Some(serde_json::from_str::<Value>(&answer).ok()?.items("/data/result").to_vec())
    }

    /// Waits until a query gives these series and no others.
    pub async fn expect(&self, expression: &str, expected: &[Expected]) {
        let fits = |series: &Value, (labels, values): &Expected| {
            let mut labels = labels.split(", ").filter_map(|pair| pair.split_once('='));
            labels.all(|(key, value)| series["metric"][key] == value)
                && series.text("/value/1").parse().is_ok_and(|value| values.contains(&value))
        };
        let mut last = None;
        let matches = async || {
            last = self.query(expression).await;
            last.as_ref().is_some_and(|found| {
                found.len() == expected.len() && expected.iter().all(|one| found.iter().any(|series| fits(series, one)))
            })
        };
        let is_met = poll(TIMEOUT, matches).await.is_some();
        assert!(is_met, "{expression}\nshould give {expected:?}\nand gives {}", json!(last));
    }
}
