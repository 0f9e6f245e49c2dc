//! The chart's values.

use std::process::Command;

use sandbox::{Object, Program};
use serde_json::json;

use super::tools::{CHART, documents, only, read, render, run, try_render};

const MONITORING: &str = "serviceMonitor.enabled=true,prometheusRule.enabled=true,dashboard.enabled=true";
const PRESET: &str = "gardener.enabled=true,gardener.genericKubeconfigSecret=generic";

#[test]
fn the_chart_passes_lint_and_has_the_version_of_the_program() {
    for values in ["provider=gardener", MONITORING, PRESET] {
        let mut lint = Command::new(Program::Helm.path());
        run(lint.args(["lint", "--strict", "--kube-version=1.30.0", CHART, "--set", values]));
    }
    let version = env!("CARGO_PKG_VERSION");
    let chart = documents(&read("charts/machine-preserver/Chart.yaml")).remove(0);
    assert_eq!([&chart["version"], &chart["appVersion"]], [version; 2]);
    assert_eq!(documents(&read("config/base/kustomization.yaml"))[0].text("/images/0/newTag"), version);
    assert!(read("config/gardener/extension.yaml").contains(&format!("machine-preserver-extension:{version}\n")));
}

#[test]
fn wrong_values_are_refused_by_name() {
    for (values, cause) in [
        ("replicaCount=3", "replicaCount"),
        ("cleanup.destroyMachine=true", "destroyMachine"),
        ("cleanup.destroyMachines=no", "destroyMachines"),
        ("provider=aws", "provider"),
        ("workers=0", "workers"),
        ("caseFiles.retention=30", "retention"),
        ("cleanup.timeout=0s", "timeout"),
        ("managerSubject=o'brien", "managerSubject"),
        ("provider=cluster-api", "needs clusterName"),
        ("poolLabel=pool", "poolLabel goes only with provider nodes"),
        ("provider=karpenter,gardener.enabled=true", "gardener.enabled goes only with provider gardener"),
        ("provider=nodes,managerSubject=someone", "managerSubject has no use"),
        ("gardener.enabled=true", "set gardener.genericKubeconfigSecret"),
        (&format!("{PRESET},target.kubeconfigSecret=other"), "leave target.kubeconfigSecret empty"),
    ] {
        let error = try_render("pools", &[values]).err().unwrap_or_else(|| panic!("{values} was accepted"));
        assert!(error.contains(cause), "{values}: {error}");
    }
}

#[test]
fn the_controller_gets_its_flags_and_a_rendered_chart_has_no_hook() {
    let digest = format!("sha256:{}", "a".repeat(64));
    let image = format!("image.repository=images.test/preserver,image.digest={digest}");
    let objects = render("pools", &[&image, "mcmPreservation=false,nodeLabelSelector=a in (b),caseFiles.limit=7"]);
    let pod = &only(&objects, "Deployment")["spec"]["template"];
    let container = &pod["spec"]["containers"][0];
    assert_eq!(container["image"], format!("images.test/preserver@{digest}"));
    for flag in ["--mcm-preservation=off", "--node-selector=a in (b)", "--case-limit=7"] {
        assert!(container.items("/args").contains(&flag.into()), "{flag} in {container}");
    }
    assert_eq!(only(&objects, "Service")["spec"]["selector"], pod["metadata"]["labels"]);
    assert!(objects.iter().all(|object| object.annotation("helm.sh/hook").is_none()));
}

#[test]
fn the_gardener_preset_labels_what_gardener_looks_for() {
    let objects = render("shoot--a--b", &[PRESET, MONITORING]);
    for (kind, key, value) in [
        ("ServiceMonitor", "prometheus", "shoot"),
        ("PrometheusRule", "prometheus", "shoot"),
        ("ConfigMap", "dashboard.monitoring.gardener.cloud/shoot", "true"),
        ("ManagedResource", "origin", "gardener"),
    ] {
        assert_eq!(only(&objects, kind).label(key), Some(value), "{kind}");
    }
    let pod = &only(&objects, "Deployment")["spec"]["template"];
    assert_eq!(pod.label("networking.resources.gardener.cloud/to-kube-apiserver-tcp-443"), Some("allowed"));
    assert_eq!(only(&objects, "ServiceMonitor").text("/spec/endpoints/0/relabelings/0/replacement"), "shoot--a--b");
    assert_eq!(
        only(&objects, "ConfigMap")["data"]["machine-preserver.json"],
        read("dashboards/machine-preserver-plutono.json")
    );
    let elsewhere = render("pools", &[MONITORING]);
    assert_eq!(
        only(&elsewhere, "ConfigMap")["data"]["machine-preserver.json"],
        read("dashboards/machine-preserver.json")
    );
}

#[test]
fn the_plugins_roles_are_bound_to_those_who_are_named() {
    let objects = render("pools", &["plugin.users[0].kind=Group,plugin.users[0].name=sre"]);
    let of_plugin = objects.iter().filter(|object| object.label("app.kubernetes.io/component") == Some("plugin"));
    let (bindings, roles): (Vec<_>, Vec<_>) = of_plugin.partition(|object| object.text("/kind").ends_with("Binding"));
    assert_eq!(bindings.len(), roles.iter().filter(|role| role.name() == "machine-preserver.pools.user").count());
    assert!(!bindings.is_empty());
    for binding in bindings {
        assert_eq!(binding.text("/roleRef/name"), "machine-preserver.pools.user");
        assert_eq!(binding["subjects"], json!([{"kind": "Group", "name": "sre"}]));
    }
}
