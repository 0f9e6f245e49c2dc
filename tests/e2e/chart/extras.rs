//! The values `policies` and `extraObjects`, with which one file sets up a cluster.

use std::fs;

use sandbox::{Kind, Object, Options, Provider, World};
use serde_json::json;

use super::tools::{CHART, helm, outcome, try_render};

const VALUES: &str = r#"
policies:
- {name: gpu, pools: [gpu-a], timeout: 48h, paused: false, budget: {nvidia.com/gpu: 8, memory: 1000000000}}
- {name: "123", autoPreserveMax: 0}
extraObjects:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: plain}, data: {text: "{{ $labels.node }}"}}
- |
  apiVersion: v1
  kind: ConfigMap
  metadata: {name: templated}
  data: {text: "{{ .Release.Name }}"}
"#;

fn install(world: &World, values: &str) -> Result<String, String> {
    let file = world.scratch_path("values.yaml");
    fs::write(&file, values).unwrap();
    outcome(helm(world, &["upgrade", "--install", "first", CHART]).arg("--values").arg(file))
}

#[tokio::test]
async fn one_values_file_installs_policies_and_other_objects_and_a_slip_changes_nothing() {
    let world = Options::new(Provider::Gardener).dedicated().start().await;
    let policy = async |name| world.control().get(Kind::PRESERVATION_POLICY, name).await.unwrap();
    install(&world, VALUES).unwrap();

    let budget = json!({"nvidia.com/gpu": 8, "memory": 1_000_000_000});
    let gpu = json!({"pools": ["gpu-a"], "timeout": "48h", "paused": false, "budget": budget});
    assert_eq!(policy("gpu").await.unwrap()["spec"], gpu);
    assert_eq!(policy("123").await.unwrap()["spec"], json!({"autoPreserveMax": 0}));
    for (name, text) in [("plain", "{{ $labels.node }}"), ("templated", "first")] {
        assert_eq!(world.control().get(Kind::CONFIG_MAP, name).await.unwrap().unwrap().text("/data/text"), text);
    }

    for (slip, cause) in [("timout: 48h", "timout"), ("timeout: soon", "spec.timeout")] {
        let error = install(&world, &VALUES.replace("timeout: 48h", slip)).unwrap_err();
        assert!(error.contains(cause), "{error}");
        assert_eq!(policy("gpu").await.unwrap()["spec"], gpu);
    }
    install(&world, "policies: [{name: gpu, paused: true}]").unwrap();
    assert_eq!((policy("gpu").await.unwrap()["spec"].clone(), policy("123").await), (json!({"paused": true}), None));
}

#[test]
fn wrong_entries_are_refused_by_name() {
    for (values, cause) in [
        ("policies[0].timeout=1h", "name"),
        ("policies[0].name=GPU", "name"),
        ("policies[0].name=a", "sets nothing"),
        (
            "policies[0].name=a,policies[0].paused=true,policies[1].name=a,policies[1].paused=true",
            "two entries with the name a",
        ),
        ("policies[0].name=a,policies[0].spec.timeout=1h", "has no field spec"),
        ("extraObjects[0].apiVersion=v1", "kind"),
    ] {
        let error = try_render("pools", &[values]).err().unwrap_or_else(|| panic!("{values} was accepted"));
        assert!(error.contains(cause), "{values}: {error}");
    }
}
