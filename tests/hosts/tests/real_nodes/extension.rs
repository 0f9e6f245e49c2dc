//! The Gardener extension's pods, and the pod that it deploys. One cluster is both the seed and the shoot.

use hosts::Cluster;
use sandbox::gardenlet::{self, CONTROLLER, TYPE};
use sandbox::{Kind, Object};
use serde_json::{Value, json};

const SHOOT: &str = "shoot--dev--web";

fn apply(cluster: &Cluster, kind: Kind, mut object: Value) {
    (object["apiVersion"], object["kind"]) = (kind.api_version.into(), kind.name.into());
    if kind.namespaced {
        object["metadata"]["namespace"] = SHOOT.into();
    }
    cluster.tools.apply(&object.to_string()).unwrap();
}

#[tokio::test]
#[ignore = "needs root: run `cargo real-nodes`"]
async fn the_pod_that_the_extension_deploys_runs_restricted_and_proves_its_guard() {
    let cluster = &Cluster::start(1).await.unwrap();
    let kubectl = |arguments: &str| cluster.tools.kubectl(arguments).unwrap();
    let machines = [Kind::GARDENER_MACHINE, Kind::GARDENER_SET, Kind::GARDENER_DEPLOYMENT];
    let kinds = [machines, [Kind::GARDENER_CLUSTER, Kind::EXTENSION, Kind::MANAGED_RESOURCE]].concat();
    cluster.tools.apply(&gardenlet::crds(&kinds).unwrap()).unwrap();
    kubectl("wait --for=condition=Established crd --all");
    for level in [300, 900] {
        kubectl(&format!("create priorityclass gardener-system-{level} --value={level}"));
    }
    kubectl(&format!("create namespace {SHOOT}"));
    kubectl(&format!("label namespace {SHOOT} pod-security.kubernetes.io/enforce=restricted"));
    kubectl(&format!("create serviceaccount machine-controller-manager --namespace={SHOOT}"));
    cluster.tools.install_extension().unwrap();

    apply(cluster, Kind::GARDENER_CLUSTER, gardenlet::cluster(&gardenlet::shoot(SHOOT)));
    let config = gardenlet::config(&json!([{"name": "web", "timeout": "48h"}]));
    apply(cluster, Kind::EXTENSION, gardenlet::extension("reconcile", &config));
    let extension = format!("/apis/{}/namespaces/{SHOOT}/extensions/{TYPE}", Kind::EXTENSION.api_version);
    cluster.until(&extension, "is accepted", gardenlet::is_accepted).await.unwrap();

    play_the_resource_manager(cluster).await;
    let is_healthy = |extension: &Value| extension.condition_status("ControlPlaneHealthy") == "True";
    cluster.until(&extension, "has a controller", is_healthy).await.unwrap();
    let policy = format!("/apis/machine-preserver.io/v1alpha1/namespaces/{SHOOT}/preservationpolicies/web");
    cluster.until(&policy, "is read", |policy| policy["status"]["observedGeneration"] == 1).await.unwrap();
    let logs = async || cluster.tools.kubectl(&format!("logs --namespace={SHOOT} deployment/{CONTROLLER}"));
    let is_proven = async || Ok(logs().await?.matches("the guard is in force").count() >= 6);
    hosts::until("the controller has proven each part of the guard", is_proven).await.unwrap();
}

/// Applies the shoot's objects, and provides the generic kubeconfig with a token for the account that is asked for.
async fn play_the_resource_manager(cluster: &Cluster) {
    let secret =
        async |suffix| cluster.read(&format!("/api/v1/namespaces/{SHOOT}/secrets/{CONTROLLER}{suffix}")).await.unwrap();
    cluster.tools.apply(&gardenlet::managed_objects(&secret("-objects").await).unwrap()).unwrap();

    let access = secret("-access").await;
    let asked = |key| access.annotation(&format!("serviceaccount.resources.gardener.cloud/{key}")).unwrap();
    let token =
        cluster.tools.kubectl(&format!("create token {} --namespace={}", asked("name"), asked("namespace"))).unwrap();
    let server = json!({
        "server": "https://kubernetes.default.svc",
        "certificate-authority": "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt",
    });
    let kubeconfig = json!({
        "current-context": "shoot",
        "contexts": [{"name": "shoot", "context": {"cluster": "shoot", "user": "shoot"}}],
        "clusters": [{"name": "shoot", "cluster": server}],
        "users": [{"name": "shoot", "user": {"tokenFile": "/var/run/secrets/gardener.cloud/shoot/generic-kubeconfig/token"}}],
    });
    for (name, data) in [
        (access.name(), json!({"token": token.trim()})),
        ("generic-1234", json!({"kubeconfig": kubeconfig.to_string()})),
    ] {
        apply(
            cluster,
            Kind::namespaced("v1", "Secret", "secrets"),
            json!({"metadata": {"name": name}, "stringData": data}),
        );
    }
}
