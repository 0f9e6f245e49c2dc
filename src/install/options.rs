//! The flags of `manifests`.

use crate::installation::{Installation, Place, Side, dns_label};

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
