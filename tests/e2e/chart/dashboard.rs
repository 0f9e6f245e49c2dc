//! The dashboard's form. `scrape.rs` runs its queries.

use std::{fs, process::Command};

use sandbox::{Object, Program};
use serde_json::{Value, json};

use super::tools::{outcome, read};

pub fn dashboard() -> Value {
    serde_json::from_str(&read("dashboards/machine-preserver.json")).unwrap()
}

pub fn panels() -> Vec<Value> {
    dashboard().items("/panels").iter().filter(|panel| panel["type"] != "row").cloned().collect()
}

/// Checks a list against one definition of a JSON Schema, as the values of an empty chart. That spares a library.
fn validate(schema: &Value, definition: &str, items: &[&Value]) -> Result<String, String> {
    let each = json!({"type": "array", "minItems": 1, "items": {"$ref": format!("#/definitions/{definition}")}});
    let schema =
        json!({"$schema": schema["$schema"], "definitions": schema["definitions"], "properties": {"items": each}});
    let chart = tempfile::tempdir().unwrap();
    for (file, content) in [
        ("Chart.yaml", json!({"apiVersion": "v2", "name": "schema", "version": "1.0.0"})),
        ("values.schema.json", schema),
        ("values.yaml", json!({"items": items})),
    ] {
        fs::write(chart.path().join(file), content.to_string()).unwrap();
    }
    outcome(Command::new(Program::Helm.path()).arg("template").arg(chart.path()))
}

#[test]
fn every_panel_is_described() {
    let (dashboard, panels) = (dashboard(), panels());
    let variables: Vec<_> = dashboard.items("/templating/list").iter().map(|variable| variable.text("/name")).collect();
    assert_eq!(variables, ["datasource", "cluster", "pool"]);
    for panel in &panels {
        assert!(
            !panel.text("/description").is_empty() && !panel.text("/fieldConfig/defaults/unit").is_empty(),
            "{panel}"
        );
        assert_eq!(panel.text("/datasource/uid"), "${datasource}");
    }
}

#[test]
#[ignore = "needs ../shared/reference"]
fn the_dashboard_fits_grafanas_reference_schemas() {
    let (dashboard, panels, reference) = (dashboard(), panels(), crate::support::reference());
    let graphs = || panels.iter().filter(|panel| panel["type"] == "timeseries");
    for (file, definition, items) in [
        ("dashboard", "Dashboard", vec![&dashboard]),
        ("prometheus", "Dataquery", panels.iter().flat_map(|panel| panel.items("/targets")).collect()),
        ("timeseries", "Options", graphs().map(|panel| &panel["options"]).collect()),
        ("timeseries", "FieldConfig", graphs().map(|panel| &panel["fieldConfig"]["defaults"]["custom"]).collect()),
    ] {
        let schema = fs::read(reference.join(format!("grafana/{file}.schema.json"))).unwrap();
        let schema = serde_json::from_slice(&schema).unwrap();
        validate(&schema, definition, &items).unwrap_or_else(|error| panic!("{definition}: {error}"));
        assert!(validate(&schema, definition, &[&json!({"unknown": 1})]).is_err(), "{definition} checks nothing");
    }
}
