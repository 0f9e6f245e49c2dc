//! The flags of `manifests`.

use crate::{
    capture::{
        Names, Switches,
        collector::{USUAL_KUBELET_DIR, absolute_path},
    },
    installation::{Installation, Place, Side, dns_label},
};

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
    #[command(flatten)]
    pub evidence: Switches,
    /// Also print the collector, which keeps a node's evidence, with this image of machine-preserver
    #[arg(long, value_parser = image_name)]
    pub image: Option<String>,
    /// The kubelet's root directory on the nodes
    #[arg(long, value_name = "DIR", default_value = USUAL_KUBELET_DIR, value_parser = absolute_path)]
    pub kubelet_dir: String,
}

impl Options {
    pub(super) fn evidence_names(&self) -> Names {
        Names { installation: self.provider.clone(), namespace: self.cases.case_namespace.clone() }
    }
}

fn image_name(text: &str) -> Result<String, &'static str> {
    let is_valid =
        !text.trim().is_empty() && text.trim().chars().all(|c| c.is_ascii_alphanumeric() || ":@._-/".contains(c));
    is_valid.then(|| text.trim().into()).ok_or("expected an image such as registry.example/machine-preserver:0.2.0")
}

fn user_name(text: &str) -> Result<String, &'static str> {
    let valid = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || ":@._-/#+=".contains(c));
    valid.then(|| text.into()).ok_or("expected a user name such as system:serviceaccount:NAMESPACE:NAME")
}
