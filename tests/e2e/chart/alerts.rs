//! The alerts, on made-up series. `scrape.rs` meets them with real ones.

use std::collections::BTreeSet;

use sandbox::Object;

use super::tools::{documents, files, only, path, promtool, read, render, run};

#[test]
fn each_alert_fires_when_it_should_and_only_then() {
    let tests = files(&path("tests/e2e/chart/alerts"));
    let output = run(promtool(&["test", "rules"]).args(&tests));
    assert!(output.contains("SUCCESS"), "{output}");
}

#[test]
fn every_alert_has_a_runbook_entry_and_a_test() {
    let tests = files(&path("tests/e2e/chart/alerts"));
    let tests: String = tests.iter().map(|file| std::fs::read_to_string(file).unwrap()).collect();
    let rules = documents(&read("config/prometheus/alerts.yaml")).remove(0);
    let mut alerts = BTreeSet::new();
    for rule in rules.items("/groups/0/rules").iter().filter(|rule| rule.get("alert").is_some()) {
        let name = rule.text("/alert");
        assert_eq!(rule.text("/annotations/runbook_url"), format!("docs/runbooks.md#{}", name.to_lowercase()));
        assert!(tests.contains(name), "{name} has no test");
        alerts.insert(name);
    }
    let runbooks = read("docs/runbooks.md");
    assert_eq!(runbooks.lines().filter_map(|line| line.strip_prefix("## ")).collect::<BTreeSet<_>>(), alerts);
}

#[test]
fn a_releases_rules_read_only_its_own_series() {
    let objects = render("pools", &["prometheusRule.enabled=true", "prometheusRule.runbookURL=https://wiki.test/a"]);
    let selector = regex::Regex::new(r"(machine_preserver_[\w:]+|\bup\b)(\{[^}]*\})?").unwrap();
    for rule in only(&objects, "PrometheusRule").items("/spec/groups/0/rules") {
        let selectors: Vec<_> = selector.find_iter(rule.text("/expr")).map(|found| found.as_str()).collect();
        let is_own = |selector: &&str| selector.contains(r#"{job="machine-preserver", namespace="pools""#);
        assert!(!selectors.is_empty() && selectors.iter().all(is_own), "{selectors:#?}");
        assert!(
            rule.get("alert").is_none() || rule.text("/annotations/runbook_url").starts_with("https://wiki.test/a#")
        );
    }
}

#[test]
fn the_alerts_say_what_was_reviewed() {
    let rules = documents(&read("config/prometheus/alerts.yaml")).remove(0);
    let alerts = rules.items("/groups/0/rules").iter().filter(|rule| rule.get("alert").is_some());
    let texts = alerts.map(|rule| {
        ["/alert", "/annotations/summary", "/annotations/description"].map(|field| rule.text(field)).join("\n")
    });
    insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
    insta::assert_snapshot!("alerts", texts.map(|text| text.trim_end().to_owned()).collect::<Vec<_>>().join("\n\n"));
    });
}
