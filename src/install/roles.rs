//! Turns permissions into RBAC objects.

use std::collections::BTreeMap;

use k8s_openapi::{
    Resource,
    api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde_json::Value;

use crate::{
    api::{Permission, strings, to_json},
    installation::metadata,
};

/// A `Role` if its metadata has a namespace, and otherwise a `ClusterRole`.
pub struct AnyRole {
    metadata: ObjectMeta,
    rules: Vec<PolicyRule>,
}

/// A role for each namespace that the permissions name, and one for the whole cluster.
pub fn roles(name: &str, component: &str, permissions: Vec<Permission>) -> impl Iterator<Item = AnyRole> {
    let mut scopes = BTreeMap::<Option<String>, Vec<PolicyRule>>::new();
    for permission in permissions {
        scopes.entry(permission.resource.namespace.clone()).or_default().push(rule(permission));
    }
    scopes
        .into_iter()
        .map(move |(namespace, rules)| AnyRole { metadata: metadata(name, namespace.as_deref(), component), rules })
}

fn rule(Permission { resource, subresource, name, verbs, .. }: Permission) -> PolicyRule {
    let plural = resource.plural;
    PolicyRule {
        api_groups: Some(vec![resource.group.into()]),
        resources: Some(vec![subresource.map_or_else(|| plural.into(), |sub| format!("{plural}/{sub}"))]),
        resource_names: name.map(|name| vec![name]),
        verbs: strings(verbs),
        non_resource_urls: None,
    }
}

impl AnyRole {
    pub fn object(&self) -> Value {
        let (metadata, rules) = (self.metadata.clone(), Some(self.rules.clone()));
        if metadata.namespace.is_some() {
            to_json(&Role { metadata, rules })
        } else {
            to_json(&ClusterRole { metadata, rules, aggregation_rule: None })
        }
    }

    pub fn binding(&self, subject: &Subject) -> Value {
        let (metadata, subjects) = (self.metadata.clone(), Some(vec![subject.clone()]));
        if metadata.namespace.is_some() {
            to_json(&RoleBinding { metadata, role_ref: self.reference::<Role>(), subjects })
        } else {
            to_json(&ClusterRoleBinding { metadata, role_ref: self.reference::<ClusterRole>(), subjects })
        }
    }

    fn reference<R: Resource>(&self) -> RoleRef {
        let name = self.metadata.name.clone().unwrap_or_default();
        RoleRef { api_group: R::GROUP.into(), kind: R::KIND.into(), name }
    }
}
