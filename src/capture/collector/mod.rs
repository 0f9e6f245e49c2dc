//! `machine-preserver collector`: runs on a node that is held, armed or unhealthy, and keeps what a drain would delete.
//!
//! It has no credential and calls no API server. It does what it is told, and one thing by itself: when the kubelet
//! stops, it keeps the pods' files, since the kubelet deletes those of evicted pods as soon as it is back.

mod disk;
mod host;
mod keeper;
mod kubelet;
mod link;
mod pack;
mod server;
mod tails;
mod upload;

#[cfg(test)]
mod tests;

use std::{path::PathBuf, sync::Arc};

use self::{disk::Disk, keeper::Keeper};
pub use self::{
    host::{LOG_FILES, OnHost, run_on_host},
    tails::{BYTES_OF_ALL_LOGS, BYTES_OF_EACH_LOG},
};
use crate::telemetry;

pub const USUAL_KUBELET_DIR: &str = "/var/lib/kubelet";

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// The name of this node
    #[arg(long, value_name = "NAME")]
    node: String,
    /// Where the host's files are mounted
    #[arg(long, value_name = "DIR", default_value = "/host")]
    root: PathBuf,
    /// The kubelet's root directory on the host
    #[arg(long, value_name = "DIR", default_value = USUAL_KUBELET_DIR, value_parser = absolute_path)]
    kubelet_dir: String,
    /// The folder with the public keys of those who may call it
    #[arg(long, value_name = "DIR", default_value = "/keys")]
    keys: PathBuf,
    /// Below this share of free space, the largest kept files are given up
    #[arg(long, value_name = "PERCENT", default_value = "20", value_parser = clap::value_parser!(u8).range(..=100))]
    min_free: u8,
    /// Where to serve, as HOST:PORT or :PORT
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,
}

pub fn absolute_path(text: &str) -> Result<String, &'static str> {
    let path = text.trim().trim_end_matches('/');
    let is_plain = path.starts_with('/') && path.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.".contains(c));
    (is_plain && !path.contains("..")).then(|| path.into()).ok_or("expected a path such as /var/lib/kubelet")
}

/// Serves until `stop`. Stopping removes nothing: only the controller knows whether the files are still needed.
pub async fn run(options: Options, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
    let Options { node, root, kubelet_dir, keys, min_free, listen } = options;
    let listener = telemetry::listen(&listen).await?;
    let keeper = Arc::new(Keeper::new(Disk { root, kubelet_dir, min_free }));
    let watching = keeper.clone();
    std::thread::spawn(move || watching.watch());
    tracing::info!(node, "ready");
    tokio::select! {
        served = axum::serve(listener, server::routes(keeper, &node, &keys)).into_future() => served?,
        () = stop => tracing::info!("stopping"),
    }
    // The runtime would wait for a thread that hangs on a sick disk.
    std::process::exit(0)
}
