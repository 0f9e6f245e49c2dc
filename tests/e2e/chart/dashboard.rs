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

pub fn panel(title: &str) -> Value {
    panels().into_iter().find(|panel| panel["title"] == title).unwrap_or_else(|| panic!("there is no panel {title}"))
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

/// What Plutono cannot read it leaves blank or ignores, without a message.
#[test]
fn the_plutono_variant_asks_the_same_in_the_forms_that_plutono_reads() {
    let text = read("dashboards/machine-preserver-plutono.json");
    let (grafana, plutono) = (dashboard(), serde_json::from_str::<Value>(&text).unwrap());
    let outline = |dashboard: &Value| -> Vec<_> {
        let panels = dashboard.items("/panels").iter();
        panels.map(|panel| ["title", "type", "gridPos", "targets"].map(|key| panel[key].clone())).collect()
    };
    assert_eq!(outline(&plutono), outline(&grafana));
    assert_eq!(plutono["schemaVersion"], 27);
    for newer in [r#""datasource": {"#, r#""type": "value""#, "cellOptions"] {
        assert!(read("dashboards/machine-preserver.json").contains(newer) && !text.contains(newer), "{newer}");
    }
    assert!(!text.contains("noValue") && !text.contains("stacking"));
}

#[test]
fn the_first_screen_has_the_guard_the_count_and_the_holds() {
    // A window that is 900 pixels high has room for so many rows of the grid.
    const ROWS: u64 = 20;
    for title in ["Guard", "VMs to be destroyed within a day", "Holds"] {
        let place = &panel(title)["gridPos"];
        assert!(place["y"].as_u64().unwrap() + place["h"].as_u64().unwrap() <= ROWS, "{title}: {place}");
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
        let mut schema: Value = serde_json::from_slice(&schema).unwrap();
        // Grafana takes any value in these two places, which the export of its schema has turned into "an object".
        for any in ["DynamicConfigValue/properties/value", "MatcherConfig/properties/options"] {
            if let Some(definition) = schema.pointer_mut(&format!("/definitions/{any}")) {
                *definition = json!({});
            }
        }
        validate(&schema, definition, &items).unwrap_or_else(|error| panic!("{definition}: {error}"));
        assert!(validate(&schema, definition, &[&json!({"unknown": 1})]).is_err(), "{definition} checks nothing");
    }
}
