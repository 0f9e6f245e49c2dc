//! What must be in a cluster before the controller runs: the CRD, the guard and the permissions. `manifests` prints
//! them from here, and the controller checks them against the same source.

mod permissions;
mod preflight;
mod roles;

use k8s_openapi::api::core::v1::Namespace;
use serde_json::Value;

pub use self::{
    permissions::{account_with, for_users, keeping_logs, needed},
    preflight::{check_control, check_target, denied, is_outage},
};
use crate::{
    api::object::to_json,
    guard,
    installation::{Installation, Place, Side, dns_label, metadata},
    provider::Provider,
};

/// What `manifests` prints.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    pub provider: Installation,
    /// Print only the objects for one of two separate clusters [default: all, for a single cluster]
    #[arg(long)]
    pub cluster: Option<Side>,
    /// The user, or group:NAME, whose deletions the guard refuses [default: the pool manager's usual service account]
    #[arg(long, value_name = "USER", value_parser = user_name)]
    pub manager_subject: Option<String>,
    /// Also print the service account machine-preserver with its roles, and unbound roles for the users
    /// of `kubectl preserve`
    #[arg(long)]
    pub rbac: bool,
    /// The namespace of the service account, such as kube-system in a Gardener shoot [default: as --namespace]
    #[arg(long, value_name = "NS", value_parser = dns_label, requires = "rbac")]
    pub account_namespace: Option<String>,
    #[command(flatten)]
    pub cases: Place,
}

fn user_name(text: &str) -> Result<String, &'static str> {
    let valid = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || ":@._-/#+=".contains(c));
    valid.then(|| text.into()).ok_or("expected a user name such as system:serviceaccount:NAMESPACE:NAME")
}

/// The objects to apply, in order, with this name for the service account.
pub fn objects(account: &str, options: &Options, provider: &dyn Provider) -> Vec<Value> {
    let sides = options.cluster.map_or_else(|| vec![Side::Control, Side::Target], |side| vec![side]);
    let mut rules = provider.guard();
    if let (Some(deletion), Some(subject)) = (&mut rules.deletion, &options.manager_subject) {
        deletion.subject.clone_from(subject);
    }
    let mut objects = Vec::new();
    objects.extend(sides.contains(&Side::Control).then(crate::policy::crd));
    objects.extend(guard::objects(&options.provider, &rules, &sides));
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
