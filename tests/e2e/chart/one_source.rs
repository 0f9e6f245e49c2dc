//! The CRD, the guard, the permissions and the pod each have one source. The sandbox runs every controller under
//! `manifests --rbac`, so these tests are what makes that the chart's RBAC.

use std::{collections::BTreeMap, fs, process::Command};

use sandbox::{Object, Program, Provider};
use serde_json::Value;

use super::tools::{CHART, documents, files, only, path, read, render, run, shoot_objects};
use crate::CONTROLLER;

fn manifests(flags: &str) -> Vec<Value> {
    let image = concat!("--image=machine-preserver:", env!("CARGO_PKG_VERSION"));
    documents(&run(Command::new(CONTROLLER).args(["manifests", "--rbac", image]).args(flags.split_whitespace())))
}

/// The objects of the kinds that `manifests` prints, without what tells helm or Gardener to keep one, and
/// without the pull policy, which only the chart has a value for.
fn comparable(objects: Vec<Value>) -> BTreeMap<String, Value> {
    let own = ["Deployment", "Service", "Job", "Secret", "ManagedResource"];
    let mut by_key = BTreeMap::new();
    for mut object in objects.into_iter().filter(|object| !own.contains(&object.text("/kind"))) {
        object["metadata"].as_object_mut().unwrap().remove("annotations");
        if let Some(Value::Object(container)) = object.pointer_mut("/spec/template/spec/containers/0") {
            container.remove("imagePullPolicy");
        }
        if let Some(Value::Array(rules)) = object.get_mut("rules") {
            rules.sort_by_key(Value::to_string);
        }
        let key = format!("{} {}/{}", object.text("/kind"), object.text("/metadata/namespace"), object.name());
        assert!(by_key.insert(key.clone(), object).is_none(), "{key} stands twice");
    }
    by_key
}

fn assert_same(chart: Vec<Value>, flags: &str) {
    let (chart, source) = (comparable(chart), comparable(manifests(flags)));
    assert_eq!(chart.keys().collect::<Vec<_>>(), source.keys().collect::<Vec<_>>(), "{flags}");
    for (key, object) in source {
        assert_eq!(chart[&key], object, "{key} with {flags}");
    }
}

fn base_pod() -> Value {
    documents(&read("charts/machine-preserver/base/deployment.yaml"))[0]["spec"]["template"]["spec"].take()
}

/// An API server adds defaults, so `found` may have more fields.
fn assert_includes(found: &Value, wanted: &Value, field: &str) {
    match wanted {
        Value::Object(fields) => {
            for (key, value) in fields {
                assert_includes(&found[key], value, &format!("{field}.{key}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(found.as_array().map(Vec::len), Some(items.len()), "{field}");
            for (index, item) in items.iter().enumerate() {
                assert_includes(&found[index], item, &format!("{field}[{index}]"));
            }
        }
        _ => assert_eq!(found, wanted, "{field}"),
    }
}

/// The pod of a Deployment or Job has each field of the base, except those that an installation chooses.
pub fn assert_has_the_base_pod(workload: &Value) {
    let mut base = base_pod();
    base.as_object_mut().unwrap().remove("serviceAccountName");
    let container = base["containers"][0].as_object_mut().unwrap();
    container.retain(|key, _| !["name", "image", "resources"].contains(&key.as_str()));
    if workload["kind"] == "Job" {
        // Null stands for a field that must be absent.
        container.extend(["ports", "readinessProbe", "livenessProbe"].map(|key| (key.to_owned(), Value::Null)));
    }
    assert_includes(&workload["spec"]["template"]["spec"], &base, workload.name());
}

/// `Pod::start` checks the Jobs, and the extension's Deployment, in the same way.
#[test]
fn the_chart_and_kustomize_have_the_same_pod() {
    let kustomize = documents(&run(Command::new(Program::Kustomize.path()).arg("build").arg(path("config/base"))));
    let chart = render("pools", &[]);
    let preset = render("shoot--a--b", &["gardener.enabled=true", "gardener.genericKubeconfigSecret=generic"]);
    let deployments = [&kustomize, &chart, &preset].map(|objects| only(objects, "Deployment"));
    for workload in deployments {
        assert_has_the_base_pod(workload);
        let resources = &workload["spec"]["template"]["spec"]["containers"][0]["resources"];
        assert_eq!(resources, &base_pod()["containers"][0]["resources"]);
    }
}

#[test]
fn every_generated_file_is_up_to_date() {
    let fresh = tempfile::tempdir().unwrap();
    run(Command::new(path("config/generate.sh")).arg(CONTROLLER).arg(fresh.path()));
    for file in files(fresh.path()) {
        let name = file.strip_prefix(&fresh).unwrap().to_str().unwrap();
        let is_same = fs::read(path(name)).ok() == fs::read(&file).ok();
        assert!(is_same, "{name} is out of date: run config/generate.sh");
    }
    let generated = "charts/machine-preserver/generated";
    assert_eq!(files(&path(generated)).len(), files(&fresh.path().join(generated)).len());
}

/// A tool such as `sed -i` turns a link into a copy, which would then go out of date.
#[test]
fn the_other_paths_of_the_charts_files_are_links() {
    for link in [
        "charts/machine-preserver-extension/generated/crd.yaml",
        "config/crd/preservationpolicies.yaml",
        "config/prometheus/alerts.yaml",
        "dashboards/machine-preserver.json",
        "dashboards/machine-preserver-plutono.json",
    ] {
        let chart = fs::canonicalize(CHART).unwrap();
        assert!(fs::canonicalize(path(link)).unwrap().starts_with(chart), "{link} must link into the chart");
    }
}

#[test]
fn the_chart_renders_what_manifests_prints_for_each_provider() {
    assert_same(render("pools", &[]), "--provider gardener -n pools");
    for provider in Provider::ALL {
        let (name, cluster) = (provider.name(), if provider == Provider::ClusterApi { "east" } else { "" });
        let flag = if cluster.is_empty() { String::new() } else { format!("--cluster-name {cluster}") };
        let values = format!("provider={name},clusterName={cluster},caseFiles.namespace=cases");
        // YAML would take this namespace for a number.
        assert_same(render("123", &[&values]), &format!("--provider {name} -n 123 --case-namespace cases {flag}"));
        let chart = render("kube-system", &[&values, "caseFiles.namespace=kube-system"]);
        assert_same(chart, &format!("--provider {name} -n kube-system --case-namespace kube-system {flag}"));
    }
}

#[test]
fn the_chart_renders_what_manifests_prints_for_each_choice_of_evidence() {
    for (values, flags) in [
        ("evidence.enabled=false", "--evidence=false"),
        ("caseFiles.keepLogs=false", "--keep-logs=false"),
        ("evidence.steps={aws,notify},evidence.kubeletDir=/data/k/", "--step aws --step notify --kubelet-dir /data/k"),
    ] {
        assert_same(render("pools", &[values]), &format!("--provider gardener -n pools {flags}"));
    }
}

#[test]
fn the_chart_renders_what_manifests_prints_for_any_subject() {
    for subject in
        ["system:serviceaccount:pools:own", "system:serviceaccount:default:other", "oidc:manager@example.org"]
    {
        let chart = render("pools", &["provider=karpenter", &format!("managerSubject={subject}")]);
        assert_same(chart, &format!("--provider karpenter -n pools --manager-subject {subject}"));
    }
}

#[test]
fn the_chart_renders_what_manifests_prints_for_separate_clusters() {
    let preset = render("shoot--a--b", &["gardener.enabled=true", "gardener.genericKubeconfigSecret=generic"]);
    let flags = "--provider gardener -n shoot--a--b --cluster";
    let places = "--account-namespace kube-system --case-namespace kube-system";
    assert_same(documents(&shoot_objects(&preset)), &format!("{flags} target {places}"));
    assert_same(preset, &format!("{flags} control"));

    let chart = render("pools", &["provider=cluster-api", "clusterName=east", "target.kubeconfigSecret=east"]);
    assert_same(chart, "--provider cluster-api -n pools --cluster-name east --cluster control");
}

#[test]
fn no_role_names_secrets_or_a_wildcard() {
    for provider in Provider::ALL {
        let objects = manifests(&format!("--provider {} -n pools", provider.name()));
        let rules: Vec<_> = objects.iter().flat_map(|object| object.items("/rules")).map(Value::to_string).collect();
        assert!(!rules.is_empty());
        assert!(rules.iter().all(|rule| !rule.contains('*') && !rule.contains("secrets")), "{rules:#?}");
    }
}

/// `src/guard/cel.rs` says how they can crash an API server.
#[test]
fn no_policy_of_the_guard_has_variables() {
    for provider in Provider::ALL {
        let objects = manifests(&format!("--provider {} -n pools", provider.name()));
        let policies: Vec<_> = objects.iter().filter(|object| object["kind"] == "ValidatingAdmissionPolicy").collect();
        assert!(!policies.is_empty());
        assert!(policies.iter().all(|policy| policy["spec"].get("variables").is_none()), "{policies:#?}");
    }
}
