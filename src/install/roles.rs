//! Turns permissions into RBAC objects.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::rbac::v1::{PolicyRule, Subject},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde_json::{Value, json};

use crate::{
    api::{Permission, strings},
    installation::metadata,
};

const RBAC: &str = "rbac.authorization.k8s.io";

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
    fn kind(&self) -> &'static str {
        if self.metadata.namespace.is_some() { "Role" } else { "ClusterRole" }
    }

    pub fn object(&self) -> Value {
        json!({"apiVersion": format!("{RBAC}/v1"), "kind": self.kind(), "metadata": self.metadata, "rules": self.rules})
    }

    pub fn binding(&self, subject: &Subject) -> Value {
        json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": format!("{}Binding", self.kind()),
            "metadata": self.metadata,
            "roleRef": {"apiGroup": RBAC, "kind": self.kind(), "name": self.metadata.name},
            "subjects": [subject],
        })
    }
}
