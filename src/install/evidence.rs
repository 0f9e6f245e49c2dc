//! What evidence needs in the cluster with the Nodes besides the collector: two CRDs, and the rights to use them.

use serde_json::{Value, json};

use super::review::denied;
use crate::{
    api::{Api, Error, Permission, Resource},
    capture::{ESSENCES, KEYS, Names, Options, Store, obstacles, step::Step, tickets::Scope},
    guard::collectors::reaching,
    installation::metadata,
};

pub fn crds() -> [Value; 2] {
    [
        (ESSENCES, "archive", "What is kept of a failed machine, as a gzipped tar in base64. Read it with `kubectl preserve collect`."),
        (KEYS, "seed", "A private key, in hex, with which a caller proves to a collector that it may ask."),
    ]
    .map(|(resource, field, description)| {
        let schema = json!({"type": "object", "description": description, "properties": {field: {"type": "string"}}});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": metadata(&resource.full_name(), None, "evidence"),
            "spec": {
                "group": resource.group,
                "scope": "Namespaced",
                "names": {"kind": resource.kind, "plural": resource.plural},
                "versions": [{"name": resource.version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
            },
        })
    })
}

fn key(names: &Names, scope: Scope) -> Permission {
    Permission::new(KEYS.within(&names.namespace), &["get"]).named(&scope.key_name(&names.keys()))
}

/// Apart from containers' logs and steps. Holds work without any of it.
pub fn for_controller(names: &Names) -> Vec<Permission> {
    let namespace = &names.namespace;
    let mut all = vec![
        Permission::new(ESSENCES.within(namespace), &["get", "list", "create", "delete"]),
        Permission::new(KEYS.within(namespace), &["create"]),
        Permission::new(Resource::DAEMON_SETS.within(namespace), &["list"]),
        Permission::new(Resource::EVENTS, &["list"]),
    ];
    all.extend(reaching(namespace, &["create"]).into_iter().chain(Scope::ALL.map(|scope| key(names, scope))));
    all
}

pub fn for_step(namespace: &str, step: &str) -> Vec<Permission> {
    vec![
        Permission::new(Resource::POD_TEMPLATES.within(namespace), &["get"]).named(step),
        Permission::new(Resource::JOBS.within(namespace), &["get", "create"]),
    ]
}

/// What `collect` takes for the essence, and for a collector's logs.
pub fn for_log_readers(names: &Names) -> Vec<Permission> {
    let essences = Permission::new(ESSENCES.within(&names.namespace), &["get", "list"]);
    [essences, key(names, Scope::Logs)].into_iter().chain(reaching(&names.namespace, &["get"])).collect()
}

/// What `collect --volumes` takes on top of that.
pub fn for_volume_readers(names: &Names) -> Vec<Permission> {
    vec![key(names, Scope::Volumes)]
}

pub fn pod_logs() -> Permission {
    Permission::new(Resource::PODS, &["get"]).on("log")
}

/// What would keep the evidence of the next failure from one of its homes.
pub async fn evidence_problem(target: &Api, names: &Names, options: &Options) -> Option<String> {
    if !options.switches.evidence {
        return None;
    }
    first_problem(target, names, options).await.unwrap_or_else(|error| Some(format!("the check failed: {error}")))
}

async fn first_problem(target: &Api, names: &Names, options: &Options) -> Result<Option<String>, Error> {
    // One verb of each role is asked for, since this is repeated every minute.
    let namespace = &names.namespace;
    let [proxy, _] = reaching(namespace, &["create"]);
    let rights = [Permission::new(ESSENCES.within(namespace), &["create"]), proxy];
    for right in rights.into_iter().chain(options.switches.keep_logs.then(pod_logs)) {
        if let Some(what) = denied(target, &right).await? {
            return Ok(Some(format!(
                "the controller may not {what}. Apply what `machine-preserver manifests --rbac` prints"
            )));
        }
    }
    for step in &options.switches.steps {
        if let Err(why) = Step::get(target, namespace, step).await? {
            return Ok(Some(format!("the step {step} cannot run: {why}")));
        }
    }
    if let Some(Err(error)) = options.evidence_store.as_ref().map(Store::check_credentials) {
        return Ok(Some(format!("the store cannot be used: {error}")));
    }
    obstacles::of_installation(target, names).await
}
