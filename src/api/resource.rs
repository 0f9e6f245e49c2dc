//! Names a collection of objects.

use std::fmt::Write;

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
    pub const NAMESPACES: Self = Self::new("", "v1", "Namespace", "namespaces");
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
        if self.group.is_empty() { self.version.into() } else { format!("{}/{}", self.group, self.version) }
    }

    /// Its name as kubectl takes it, such as `machines.machine.sapcloud.io`.
    pub fn full_name(&self) -> String {
        if self.group.is_empty() { self.plural.into() } else { format!("{}.{}", self.plural, self.group) }
    }

    pub fn group_path(&self) -> String {
        format!("/{}/{}", if self.group.is_empty() { "api" } else { "apis" }, self.api_version())
    }

    pub fn path(&self) -> String {
        match &self.namespace {
            Some(namespace) => format!("{}/namespaces/{}/{}", self.group_path(), escaped(namespace), self.plural),
            None => format!("{}/{}", self.group_path(), self.plural),
        }
    }

    pub fn path_of(&self, name: &str) -> String {
        format!("{}/{}", self.path(), escaped(name))
    }

    /// The path of the collection, with its selectors and these parameters.
    pub(super) fn query(&self, parameters: &[(&str, Option<&str>)]) -> String {
        let selectors = [("labelSelector", self.labels.as_deref()), ("fieldSelector", self.fields.as_deref())];
        let given =
            selectors.iter().chain(parameters).filter_map(|(key, value)| Some(format!("{key}={}", escaped((*value)?))));
        format!("{}?{}", self.path(), given.collect::<Vec<_>>().join("&"))
    }
}

pub fn escaped(text: &str) -> String {
    text.bytes().fold(String::with_capacity(text.len()), |mut out, byte| {
        if byte.is_ascii_alphanumeric() || b"-._".contains(&byte) {
            out.push(byte.into());
        } else {
            let _ = write!(out, "%{byte:02X}");
        }
        out
    })
}
