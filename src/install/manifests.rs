//! What `manifests` prints.

use k8s_openapi::api::core::v1::Namespace;
use serde_json::Value;

use super::{collector, evidence, options::Options, permissions};
use crate::{
    api::to_json,
    guard::{self, removal},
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
    objects.extend(removal::keep(&options.provider.cluster_wide_name("keep")));
    if options.rbac && sides.contains(&Side::Control) {
        objects.extend(removal::wait_for_holds(&options.provider));
    }
    let has_nodes = sides.contains(&Side::Target);
    let image = options.image.as_ref().filter(|_| has_nodes && options.evidence.evidence);
    if has_nodes && !options.cases.is_system() {
        let mut cases = metadata(&options.cases.case_namespace, None, "case-file");
        // Pod Security has no lesser level that admits a host path.
        let level = image.map(|_| ("pod-security.kubernetes.io/enforce".into(), "privileged".into()));
        cases.labels.get_or_insert_default().extend(level);
        objects.push(to_json(&Namespace { metadata: cases, ..Namespace::default() }));
    }
    objects.extend(has_nodes.then(evidence::crds).into_iter().flatten());
    if options.rbac {
        objects.extend(permissions::objects(account, options, provider, &rules, &sides));
    }
    objects.extend(
        image.into_iter().flat_map(|it| collector::objects(&options.evidence_names(), it, &options.kubelet_dir)),
    );
    objects.iter_mut().for_each(removal::protect);
    objects
}

pub fn manifests(options: &Options) -> anyhow::Result<String> {
    let provider = options.provider.provider()?;
    anyhow::ensure!(
        options.manager_subject.is_none() || provider.machines().is_some(),
        "--manager-subject has no use with --provider {}, which has no machines to delete",
        options.provider.provider.name()
    );
    anyhow::ensure!(
        options.rbac || options.evidence.steps.is_empty(),
        "--step adds only roles and their limits, so add --rbac"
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
