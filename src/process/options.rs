//! The flags that several commands share.

use std::path::PathBuf;

use crate::{capture::Names, case, installation::Installation};

/// Which clusters to work on, and with which provider.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    pub provider: Installation,
    /// The cluster with the machines and policies [default: as kubectl finds it, or the pod's own]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The cluster with the nodes and pods [default: the same one]
    #[arg(long, value_name = "FILE")]
    pub target_kubeconfig: Option<PathBuf>,
    /// Look only at the nodes that match this label selector
    #[arg(long, value_name = "SELECTOR")]
    pub node_selector: Option<String>,
    #[command(flatten)]
    pub cases: case::Options,
    /// Only `cleanup` has a flag for this.
    #[arg(skip)]
    pub is_restored: bool,
}

impl Options {
    pub fn evidence_names(&self) -> Names {
        Names { installation: self.provider.clone(), namespace: self.cases.place.case_namespace.clone() }
    }
}

/// The flags that `run` and `extension` share.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Serving {
    /// Where to serve /metrics, /healthz and /readyz, as HOST:PORT or :PORT
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    pub listen: String,
    /// Work only while holding the Lease. Turn it off only if no second replica can ever run
    #[arg(long, value_name = "BOOL", default_value = "true", num_args = 0..=1, default_missing_value = "true", action = clap::ArgAction::Set)]
    pub leader_elect: bool,
}
