//! The objects that the extension keeps for one shoot. There is no I/O here.
//!
//! None has the name of an object of the chart's Gardener preset, in the seed or in the shoot. So both can run side by
//! side, sharing the leader's Lease, and a release can be uninstalled without taking a guard of ours with it.

mod monitoring;
mod shoot;
mod workload;

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Context;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;
use serde_json::{Value, json};

use self::workload::Workload;
use super::{config::Config, gardener::Cluster, seed::Seed};
use crate::{
    api::{CONFIG_MAPS, Meta, Permission, Resource, object::to_json},
    install,
    installation::{Installation, Kind, McmPreservation, Side},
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
const JOBS: Resource = Resource::new("batch", "v1", "Job", "jobs");
pub const MANAGED_RESOURCES: Resource =
    Resource::new("resources.gardener.cloud", "v1alpha1", "ManagedResource", "managedresources");
const AUTOSCALERS: Resource =
    Resource::new("autoscaling.k8s.io", "v1", "VerticalPodAutoscaler", "verticalpodautoscalers");
const MONITORS: Resource = Resource::new(MONITORING, "v1", "ServiceMonitor", "servicemonitors");
const RULES: Resource = Resource::new(MONITORING, "v1", "PrometheusRule", "prometheusrules");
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

pub struct Objects {
    /// The controller's service account in the seed, with its roles.
    pub roles: Vec<Object>,
    /// That for its token in the shoot, and that with the shoot's objects.
    pub secrets: [Object; 2],
    pub managed_resource: Object,
    pub deployment: Object,
    /// What holds can do without, and a seed may not know.
    pub extras: Vec<Object>,
    /// The Job that ends every hold. It exists only while the extension is being turned off.
    pub cleanup: Object,
}

/// Parses a file of the chart that is built into the program.
fn built_in(yaml: &str) -> Value {
    serde_saphyr::from_str(yaml).expect("the chart's files are valid YAML")
}

fn installation(namespace: &str) -> Installation {
    Installation {
        provider: Kind::Gardener,
        namespace: namespace.into(),
        cluster_name: None,
        pool_label: None,
        mcm_preservation: McmPreservation::Auto,
    }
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
fn metadata(suffix: &str, labels: &[(&str, &str)]) -> ObjectMeta {
    let ours = [("app.kubernetes.io/name", "machine-preserver"), ("app.kubernetes.io/instance", NAME)];
    ObjectMeta {
        name: Some(format!("{NAME}{suffix}")),
        labels: Some(ours.iter().chain(labels).map(|&(key, value)| (key.into(), value.into())).collect()),
        ..ObjectMeta::default()
    }
}

fn custom(resource: &Resource, metadata: &ObjectMeta, spec: &Value) -> Value {
    json!({"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": metadata, "spec": spec})
}

impl Object {
    /// Whether this is what was last written. Webhooks change what is stored, so only the digest is compared.
    pub fn is_stored_as(&self, stored: &Value) -> bool {
        stored["metadata"]["annotations"][DIGEST] == self.body["metadata"]["annotations"][DIGEST]
    }

    fn new(namespace: &Meta, body: &impl Serialize) -> anyhow::Result<Self> {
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
        body["metadata"]["labels"][MANAGED_BY] = super::NAME.into();
        let mut hasher = DefaultHasher::new();
        body.hash(&mut hasher);
        body["metadata"]["annotations"][DIGEST] = format!("{:016x}", hasher.finish()).into();
        Ok(Self { resource, name, body })
    }
}

impl Objects {
    pub fn new(seed: &Seed, namespace: &Meta, cluster: &Cluster, config: &Config) -> anyhow::Result<Self> {
        let workload = Workload { namespace, image: &seed.image, cluster, keep_logs: config.keep_logs };
        Self::with(&workload, seed.runbook_url.as_deref())
    }

    fn with(workload: &Workload, runbook_url: Option<&str>) -> anyhow::Result<Self> {
        let Workload { namespace, keep_logs, .. } = *workload;
        let all = |bodies: &[Value]| -> anyhow::Result<Vec<_>> {
            bodies.iter().map(|body| Object::new(namespace, body)).collect()
        };
        Ok(Self {
            roles: all(&install::account_with(NAME, &namespace.name, controller_permissions(&namespace.name)?))?,
            secrets: [
                Object::new(namespace, &shoot::access())?,
                Object::new(namespace, &shoot::objects(&namespace.name, keep_logs)?)?,
            ],
            managed_resource: Object::new(namespace, &shoot::managed_resource())?,
            deployment: Object::new(namespace, &workload.deployment())?,
            extras: all(&[vec![workload::autoscaler()], monitoring::objects(runbook_url)].concat())?,
            cleanup: Object::new(namespace, &workload.cleanup())?,
        })
    }

    /// Each kind that is written, with its name if that is the same for every shoot.
    pub fn kinds_and_names() -> anyhow::Result<Vec<(Resource, Option<String>)>> {
        let any = Meta { name: "any".into(), ..Meta::default() };
        let workload = Workload { namespace: &any, image: "", cluster: &Cluster::parse("{}")?, keep_logs: false };
        let Self { roles, secrets, managed_resource, deployment, extras, cleanup } = Self::with(&workload, None)?;
        let all = roles.into_iter().chain(secrets).chain([managed_resource, deployment, cleanup]).chain(extras);
        let general = |Object { mut resource, name, .. }| {
            let name = resource.namespace.take().map(|_| name);
            (resource, name)
        };
        Ok(all.map(general).collect())
    }
}
