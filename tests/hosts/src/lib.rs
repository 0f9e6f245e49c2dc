//! A small cluster with real kubelets, on test hosts that are namespaces of this machine. It needs root.
//!
//! ```ignore
//! let mut cluster = Cluster::start(3).await?;
//! cluster.tools.install_chart(&[])?;
//! cluster.worker("worker-1")?.kill_kubelet()?;
//! cluster.until("/api/v1/nodes/worker-1", "is not ready", |node| !node.is_ready()).await?;
//! ```
//!
//! | File | Job |
//! |---|---|
//! | `cluster.rs` | Starts the whole, and reads from it |
//! | `tools.rs` | kubectl and helm, as the cluster's admin |
//! | `control_plane.rs`, `worker.rs` | What runs on each kind of host |
//! | `host.rs`, `scripts/power-on.sh`, `scripts/init.sh` | One host |
//! | `network.rs` | The bridge between the hosts, and their addresses |
//! | `binaries.rs`, `images.rs` | The static binary, its image, and a shell's |
//! | `by_hand/` | `cargo cluster` |
//! | `footprint.rs`, `cgroups.rs`, `scripts/janitor.sh` | All that a cluster adds to the machine, and its removal |
//! | `requirements.rs` | Says why a machine cannot run a cluster |

#![allow(clippy::missing_errors_doc, clippy::missing_panics_doc)]

mod binaries;
mod by_hand;
mod cgroups;
mod cluster;
mod command;
mod control_plane;
mod footprint;
mod host;
mod images;
mod network;
mod requirements;
mod tools;
mod worker;

pub use binaries::{cluster_program, plugin, static_controller};
pub use by_hand::run_by_hand;
pub use cluster::Cluster;
pub use command::{output, until};
pub use images::SHELL_IMAGE;
pub use tools::{NAMESPACE, RELEASE, Tools};
pub use worker::Worker;

/// A path in this crate.
fn source(path: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}
