//! Names a collection of objects.

use kube::core::{ApiResource, DynamicObject, GroupVersionKind};

pub const CONFIG_MAPS: Resource = Resource::new("", "v1", "ConfigMap", "configmaps");

/// The objects of one kind, perhaps in one namespace and perhaps filtered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource {
    /// The API group; empty for the core group.
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    /// The name in URLs and in RBAC.
    pub plural: &'static str,
    /// The namespace, unless it is all of them or the kind has none.
    pub namespace: Option<String>,
    pub labels: Option<String>,
    pub fields: Option<String>,
}

impl Resource {
    pub const NODES: Self = Self::new("", "v1", "Node", "nodes");
    pub const PODS: Self = Self::new("", "v1", "Pod", "pods");
    pub const EVENTS: Self = Self::new("", "v1", "Event", "events");
    pub const LEASES: Self = Self::new("coordination.k8s.io", "v1", "Lease", "leases");
    pub const CLAIMS: Self = Self::new("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims");
    pub const VOLUMES: Self = Self::new("", "v1", "PersistentVolume", "persistentvolumes");
    pub const NAMESPACES: Self = Self::new("", "v1", "Namespace", "namespaces");
    pub const DAEMON_SETS: Self = Self::new("apps", "v1", "DaemonSet", "daemonsets");
    pub const JOBS: Self = Self::new("batch", "v1", "Job", "jobs");
    pub const POD_TEMPLATES: Self = Self::new("", "v1", "PodTemplate", "podtemplates");
    pub const REVIEWS: Self = Self::new("authorization.k8s.io", "v1", "SubjectAccessReview", "subjectaccessreviews");

    pub const fn new(group: &'static str, version: &'static str, kind: &'static str, plural: &'static str) -> Self {
        Self { group, version, kind, plural, namespace: None, labels: None, fields: None }
    }

    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    pub fn with_labels(self, selector: &str) -> Self {
        Self {
            labels: Some(self.labels.map_or_else(|| selector.into(), |first| format!("{first},{selector}"))),
            ..self
        }
    }

    /// Only the objects of one of our components, of any installation.
    pub fn of_component(self, component: &str) -> Self {
        self.with_labels(&format!("app.kubernetes.io/name=machine-preserver,app.kubernetes.io/component={component}"))
    }

    pub fn with_fields(self, selector: &str) -> Self {
        Self { fields: Some(selector.into()), ..self }
    }

    /// Where the Events about its objects are. Those about a cluster-wide one are in the default namespace.
    pub fn events(&self) -> Self {
        Self::EVENTS.within(self.namespace.as_deref().unwrap_or("default"))
    }

    pub fn api_version(&self) -> String {
        self.api_resource().api_version
    }

    /// Its name as kubectl takes it, such as `machines.machine.sapcloud.io`.
    pub fn full_name(&self) -> String {
        if self.group.is_empty() { self.plural.into() } else { format!("{}.{}", self.plural, self.group) }
    }

    pub fn api_resource(&self) -> ApiResource {
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(self.group, self.version, self.kind), self.plural)
    }

    pub fn requests(&self) -> kube::core::Request {
        kube::core::Request::new(<DynamicObject as kube::Resource>::url_path(
            &self.api_resource(),
            self.namespace.as_deref(),
        ))
    }

    pub fn pods_on(node: &str) -> Self {
        Self::PODS.with_fields(&format!("spec.nodeName={node}"))
    }

    /// Whether this is [`Self::pods_on`] a node, in all namespaces.
    pub(super) fn is_pods_on_a_node(&self) -> bool {
        self.namespace.is_none() && self.fields.as_ref().is_some_and(|fields| fields.starts_with("spec.nodeName="))
    }

    pub fn named(self, name: &str) -> Self {
        self.with_fields(&format!("metadata.name={name}"))
    }
}
