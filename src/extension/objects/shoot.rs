//! What Gardener's resource manager does for us in the shoot: it issues a token, and applies the guard, the roles and
//! the collector.

use k8s_openapi::{ByteString, api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde_json::{Value, json};

use super::object::{MANAGED_RESOURCES, NAME, custom, installation, metadata, provider};
use crate::{
    capture::{Switches, collector::USUAL_KUBELET_DIR},
    extension::config::Config,
    guard::collectors::COLLECTOR_NAME,
    install,
    installation::{Place, SYSTEM_NAMESPACE, Side},
};

pub const ACCESS: &str = "-access";
const OBJECTS: &str = "-objects";

pub fn access() -> Secret {
    let labels = [("resources.gardener.cloud/purpose", "token-requestor"), ("resources.gardener.cloud/class", "shoot")];
    let account = [("name", NAME), ("namespace", SYSTEM_NAMESPACE)]
        .map(|(key, value)| (format!("serviceaccount.resources.gardener.cloud/{key}"), value.into()));
    Secret {
        metadata: ObjectMeta { annotations: Some(account.into()), ..metadata(ACCESS, &labels) },
        ..Secret::default()
    }
}

/// What `manifests` prints for the shoot, under our names.
pub fn objects(namespace: &str, image: &str, config: &Config) -> anyhow::Result<Secret> {
    let options = install::Options {
        provider: installation(namespace),
        cluster: Some(Side::Target),
        manager_subject: None,
        rbac: true,
        account_namespace: Some(SYSTEM_NAMESPACE.into()),
        cases: Place { case_namespace: SYSTEM_NAMESPACE.into() },
        evidence: Switches { evidence: true, keep_logs: config.keep_logs, steps: config.evidence.steps.clone() },
        image: Some(image.into()),
        kubelet_dir: USUAL_KUBELET_DIR.into(),
    };
    let mut objects = install::objects(NAME, &options, &*provider(namespace)?);
    let usual = options.provider.cluster_wide_name("");
    for object in &mut objects {
        for pointer in ["/metadata/name", "/roleRef/name", "/spec/policyName"] {
            if let Some(Value::String(name)) = object.pointer_mut(pointer)
                && let Some(part) = name.strip_prefix(&usual)
            {
                *name = format!("{NAME}.{part}");
            }
        }
        if object["kind"] == "DaemonSet" {
            object["metadata"]["name"] = format!("{COLLECTOR_NAME}-gardener").into();
        }
        if crate::guard::removal::outlasts(object) {
            object["metadata"]["annotations"]["resources.gardener.cloud/keep-object"] = "true".into();
        }
    }
    // JSON is YAML, and takes a fraction of the time to write. The resource manager takes data that begins with a brace
    // for a stream of JSON, so the first document has a separator too.
    let documents: Vec<_> = objects.iter().map(|object| format!("---\n{object}\n")).collect();
    let data = [("objects.yaml".into(), ByteString(documents.concat().into_bytes()))];
    Ok(Secret { metadata: metadata(OBJECTS, &[]), data: Some(data.into()), ..Secret::default() })
}

/// By its label, Gardener deletes it with the shoot and keeps its objects through a move.
pub fn managed_resource() -> Value {
    let spec = json!({"secretRefs": [{"name": format!("{NAME}{OBJECTS}")}]});
    custom(&MANAGED_RESOURCES, &metadata("", &[("origin", "gardener")]), &spec)
}
