//! What runs the parts below: start-up, leadership, the self-test and `cleanup`.

mod cleanup;
mod cleanup_plan;
mod connect;
mod election;
mod heartbeat;
mod leader;
mod replica;
mod run;
mod self_test;
mod stop;
mod subject;

use std::path::PathBuf;

pub use self::{
    cleanup::{CleanupOptions, cleanup},
    election::{Candidate, Leadership},
    run::{RunOptions, run},
    stop::stop_signal,
};
use crate::{case, installation::Installation};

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
