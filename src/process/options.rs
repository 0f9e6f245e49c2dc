//! The flags that `run` and `cleanup` share.

use crate::{case, installation::Installation};
use std::path::PathBuf;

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
}
