//! What `manifests` prints.

use k8s_openapi::api::core::v1::Namespace;
use serde_json::Value;

use super::{options::Options, permissions};
use crate::{
    api::to_json,
    guard,
    installation::{Side, metadata},
    provider::Provider,
};

/// The objects to apply, in order, with this name for the service account.
pub fn objects(account: &str, options: &Options, provider: &dyn Provider) -> Vec<Value> {
    let sides = options.cluster.map_or_else(|| vec![Side::Control, Side::Target], |side| vec![side]);
    let mut rules = provider.guard();
    if let (Some(deletion), Some(subject)) = (&mut rules.deletion, &options.manager_subject) {
        deletion.subject.clone_from(subject);
    }
    let mut objects = Vec::new();
    objects.extend(sides.contains(&Side::Control).then(crate::policy::crd));
    objects.extend(guard::policies::objects(&options.provider, &rules, &sides));
    if sides.contains(&Side::Target) && !options.cases.is_system() {
        let cases = metadata(&options.cases.case_namespace, None, "case-file");
        objects.push(to_json(&Namespace { metadata: cases, ..Namespace::default() }));
    }
    if options.rbac {
        objects.extend(permissions::objects(account, options, provider, &rules, &sides));
    }
    objects
}

pub fn manifests(options: &Options) -> anyhow::Result<String> {
    let provider = options.provider.provider()?;
    anyhow::ensure!(
        options.manager_subject.is_none() || provider.machines().is_some(),
        "--manager-subject has no use with --provider {}, which has no machines to delete",
        options.provider.provider.name()
    );
    to_yaml(&objects("machine-preserver", options, &*provider))
}

pub fn to_yaml(objects: &[Value]) -> anyhow::Result<String> {
    let mut yaml = String::new();
    for object in objects {
        yaml.push_str("---\n");
        yaml.push_str(&serde_saphyr::to_string(object)?);
    }
    Ok(yaml)
}
