//! What a user must be allowed to do with a resource.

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
    /// These verbs on all objects of a resource.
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

    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }
}
