//! One object that the extension writes: its kind, its name and its labels.

use anyhow::Context;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    api::{CONFIG_MAPS, Meta, Permission, Resource, digest, to_json},
    extension::names::OWN_NAME,
    install,
    installation::{Installation, Kind, Side},
    provider::Provider,
};

/// What each object's name is, or starts with.
pub const NAME: &str = "machine-preserver-gardener";
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// The annotation with a hash of what was written.
const DIGEST: &str = "machine-preserver.io/digest";

const RBAC: &str = "rbac.authorization.k8s.io";
const MONITORING: &str = "monitoring.coreos.com";
pub const DEPLOYMENTS: Resource = Resource::new("apps", "v1", "Deployment", "deployments");
pub const JOBS: Resource = Resource::new("batch", "v1", "Job", "jobs");
pub const MANAGED_RESOURCES: Resource =
    Resource::new("resources.gardener.cloud", "v1alpha1", "ManagedResource", "managedresources");
pub const AUTOSCALERS: Resource =
    Resource::new("autoscaling.k8s.io", "v1", "VerticalPodAutoscaler", "verticalpodautoscalers");
pub const MONITORS: Resource = Resource::new(MONITORING, "v1", "ServiceMonitor", "servicemonitors");
pub const RULES: Resource = Resource::new(MONITORING, "v1", "PrometheusRule", "prometheusrules");
const KINDS: [Resource; 14] = [
    DEPLOYMENTS,
    JOBS,
    MANAGED_RESOURCES,
    AUTOSCALERS,
    MONITORS,
    RULES,
    CONFIG_MAPS,
    Resource::new("", "v1", "Secret", "secrets"),
    Resource::new("", "v1", "Service", "services"),
    Resource::new("", "v1", "ServiceAccount", "serviceaccounts"),
    Resource::new(RBAC, "v1", "Role", "roles"),
    Resource::new(RBAC, "v1", "RoleBinding", "rolebindings"),
    Resource::new(RBAC, "v1", "ClusterRole", "clusterroles"),
    Resource::new(RBAC, "v1", "ClusterRoleBinding", "clusterrolebindings"),
];

pub struct Object {
    pub resource: Resource,
    pub name: String,
    pub body: Value,
}

/// Parses a file of the chart that is built into the program.
pub fn built_in(yaml: &str) -> Value {
    serde_saphyr::from_str(yaml).expect("the chart's files are valid YAML")
}

pub fn installation(namespace: &str) -> Installation {
    Installation::new(Kind::Gardener, namespace)
}

pub fn provider(namespace: &str) -> anyhow::Result<Box<dyn Provider>> {
    installation(namespace).provider()
}

/// What the controller of one shoot may do in the seed.
pub fn controller_permissions(namespace: &str) -> anyhow::Result<Vec<Permission>> {
    let provider = provider(namespace)?;
    Ok(install::needed(&installation(namespace), &*provider, &provider.guard(), Side::Control))
}

/// Of an object in a shoot's namespace, whose name is [`NAME`] and this suffix.
pub fn metadata(suffix: &str, labels: &[(&str, &str)]) -> ObjectMeta {
    let ours = [("app.kubernetes.io/name", "machine-preserver"), ("app.kubernetes.io/instance", NAME)];
    ObjectMeta {
        name: Some(format!("{NAME}{suffix}")),
        labels: Some(ours.iter().chain(labels).map(|&(key, value)| (key.into(), value.into())).collect()),
        ..ObjectMeta::default()
    }
}

pub fn custom(resource: &Resource, metadata: &ObjectMeta, spec: &Value) -> Value {
    json!({"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": metadata, "spec": spec})
}

impl Object {
    /// Whether this is what was last written. Webhooks change what is stored, so only the digest is compared.
    pub fn is_stored_as(&self, stored: &Value) -> bool {
        stored["metadata"]["annotations"][DIGEST] == self.body["metadata"]["annotations"][DIGEST]
    }

    pub fn new(namespace: &Meta, body: &impl Serialize) -> anyhow::Result<Self> {
        let mut body = to_json(body);
        let mut resource = KINDS.into_iter().find(|kind| body["kind"] == kind.kind).context("a kind is unknown")?;
        let mut name = body["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        if resource.kind.starts_with("Cluster") {
            name = format!("{NAME}.{}", namespace.name);
            body.pointer_mut("/roleRef/name").into_iter().for_each(|role| *role = name.as_str().into());
            body["metadata"]["name"] = name.as_str().into();
            // If we never get to remove it, it goes with the namespace.
            body["metadata"]["ownerReferences"] =
                json!([{"apiVersion": "v1", "kind": "Namespace", "name": namespace.name, "uid": namespace.uid}]);
        } else {
            resource = resource.within(&namespace.name);
        }
        body["metadata"]["labels"][MANAGED_BY] = OWN_NAME.into();
        body["metadata"]["annotations"][DIGEST] = format!("{:016x}", digest(&body)).into();
        Ok(Self { resource, name, body })
    }
}
