//! What a user must be allowed to do with a resource.

use k8s_openapi::api::authorization::v1::ResourceAttributes;

use super::Resource;

/// Some verbs on one resource, in its namespace if it names one.
#[derive(Clone, Debug)]
pub struct Permission {
    pub resource: Resource,
    pub subresource: Option<&'static str>,
    /// The one object that it is limited to.
    pub name: Option<String>,
    pub verbs: &'static [&'static str],
    /// Whether holds work without it.
    pub optional: bool,
}

impl Permission {
    pub fn new(resource: Resource, verbs: &'static [&'static str]) -> Self {
        Self { resource, subresource: None, name: None, verbs, optional: false }
    }

    pub fn watch(resource: Resource) -> Self {
        Self::new(resource, &["list", "watch"])
    }

    pub fn on(self, subresource: &'static str) -> Self {
        Self { subresource: Some(subresource), ..self }
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// One of its verbs, as an access review asks for it.
    pub fn attributes(&self, verb: &str) -> ResourceAttributes {
        ResourceAttributes {
            verb: Some(verb.into()),
            group: Some(self.resource.group.into()),
            resource: Some(self.resource.plural.into()),
            subresource: self.subresource.map(Into::into),
            namespace: self.resource.namespace.clone(),
            name: self.name.clone(),
            ..ResourceAttributes::default()
        }
    }

    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }
}
