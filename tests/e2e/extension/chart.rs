//! The extension's chart, and the example of its registration.

use std::process::Command;

use sandbox::{ControlPlane, Crds, Kind, Object, gardenlet};
use serde_json::Value;

use super::seed::{HOME, render};
use crate::chart::tools::{documents, only, outcome, read};

fn shared(flags: &str) -> Result<String, String> {
    outcome(Command::new(crate::CONTROLLER).args(["manifests", "--shared", "-n", HOME]).args(flags.split_whitespace()))
}

#[test]
fn the_chart_renders_what_manifests_prints_and_keeps_the_crd_and_the_clock() {
    let (mut chart, mut kept) = (render(&[]).unwrap(), Vec::new());
    assert_eq!(only(&chart, "Deployment")["spec"]["replicas"], 2);
    chart.retain(|object| !["Deployment", "PodDisruptionBudget", "Service"].contains(&object.text("/kind")));
    for object in &mut chart {
        kept.extend(object.annotation("resources.gardener.cloud/keep-object").map(|_| object.name().to_owned()));
        object["metadata"].as_object_mut().unwrap().remove("annotations");
    }
    // Helm prints the CRD's minimum and maximum without their `.0`.
    let mut source = documents(&shared("--provider gardener --rbac").unwrap().replace(".0\n", "\n"));
    for object in &mut source {
        object["metadata"].as_object_mut().unwrap().remove("annotations");
    }
    assert!(chart.len() == source.len() && source.iter().all(|object| chart.contains(object)));
    kept.sort();
    let [clock, keep] = ["machine-preserver.shared-clock", "machine-preserver.shared-keep"];
    assert_eq!(kept, [clock, clock, keep, keep, "preservationpolicies.machine-preserver.io"]);
    let rules = source.iter().flat_map(|object| object.items("/rules")).map(Value::to_string).collect::<String>();
    assert!(["*", "escalate", "\"bind\"", "impersonate"].iter().all(|word| !rules.contains(word)), "{rules}");
}

#[test]
fn the_chart_has_an_autoscaler_where_the_seed_has_one_and_refuses_a_typo() {
    let chart = render(&["gardener.seed.spec.settings.verticalPodAutoscaler.enabled=true"]).unwrap();
    assert_eq!(only(&chart, "VerticalPodAutoscaler")["spec"]["targetRef"]["name"], only(&chart, "Deployment").name());
    assert!(render(&["replica=3"]).unwrap_err().contains("replica"));
}

#[test]
fn flags_that_do_not_go_with_the_shared_guard_are_named() {
    for (flags, cure) in [
        ("--provider nodes", "--provider gardener"),
        ("--provider gardener --cluster target", "leave out --cluster"),
        ("--provider gardener --manager-subject somebody", "leave out --manager-subject"),
    ] {
        let error = shared(flags).unwrap_err();
        assert!(error.contains(cure), "{error}");
    }
}

fn registration() -> Value {
    documents(&read("config/gardener/extension.yaml")).remove(0)
}

#[test]
fn the_registration_gives_the_chart_values_that_it_takes() {
    let (registration, file) = (registration(), tempfile::NamedTempFile::new().unwrap());
    assert_eq!(registration.text("/spec/resources/0/type"), gardenlet::TYPE);
    let values = registration["spec"]["deployment"]["extension"]["values"].to_string();
    std::fs::write(&file, values).unwrap();
    let mut helm = Command::new(sandbox::Program::Helm.path());
    helm.args(["template", "--kube-version=1.30.0", "charts/machine-preserver-extension", "--values"]).arg(file.path());
    assert!(outcome(helm.current_dir(env!("CARGO_MANIFEST_DIR"))).unwrap().contains("--hibernation-wait=9m"));
}

#[tokio::test]
#[ignore = "needs ../shared/reference"]
async fn the_reference_crd_of_gardeners_operator_takes_the_registration_whole() {
    crate::support::reference();
    let plane = ControlPlane::start(Crds::None).await.unwrap();
    let kind = Kind::cluster_wide("operator.gardener.cloud/v1alpha1", "Extension", "extensions");
    plane.api().apply_yaml(&gardenlet::crds(&[kind]).unwrap()).await.unwrap();
    let stored = plane.api().apply(kind, registration()).await.unwrap();
    assert_eq!(stored["spec"]["deployment"], registration()["spec"]["deployment"]);
}
