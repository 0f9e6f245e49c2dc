//! A real Kubernetes control plane with simulated pool managers, for the tests, the demo and the benchmarks.
//!
//! ```ignore
//! use sandbox::{Provider, World};
//!
//! let world = World::start(Provider::Gardener).await;
//! let [machine, _] = world.pool("web").await;
//! let _controller = world.start_controller(env!("CARGO_BIN_EXE_machine-preserver")).await;
//!
//! world.arm(&machine).await;
//! world.fail(&machine).await;
//! world.until_held(&machine).await;
//! world.until_replaced(&machine).await;
//! world.stay_held(&[&machine]).await;
//! ```
//!
//! A [`World`] is one pool manager in one namespace, with the same methods for every [`Provider`]. They panic when
//! something goes wrong, and objects are `serde_json::Value`s that [`Object`] reads.
//!
//! | To | Use | In `world/` |
//! |---|---|---|
//! | start | [`World::start`], or [`Options`] for a control plane of its own, a separate target cluster, MCM 0.62 | `mod.rs` |
//! | shape pools | `pool`, `singles`, `create_pool`, `update_pool`, `scale`, `rollout`, `delete_pool`, `hibernate`, `delete_cluster` | `pools.rs` |
//! | look at pools | `members`, `machines`, `is_settled`, `until_settled`, `until_replaced` | `pools.rs` |
//! | break machines | `fail`, `fail_since`, `unreachable`, `recover`, `reboot`, `set_condition`, `lose_vm`, `idle` | `machines.rs` |
//! | act as a person | `annotate_node`, `annotate_machine`, `unannotate_node`, `cordon`, `apply`, `policy` | `machines.rs`, `mod.rs` |
//! | look at machines | `node`, `until_node`, `is_kept`, `until_gone`, `until_event`, `observed` (an [`Act`] of the manager) | `machines.rs` |
//! | run pods | `create_pod`, `pod`, `pods_on` | `pods.rs` |
//! | capture evidence | [`Options::captures`], `disk`, `run_collector`, `until_outcome`, and a [`Bucket`] | `evidence.rs` |
//! | hold machines | `set_policy`, `hold`, `arm`, `hold_failed`, `release`, `until_held`, `stay_held` | `holds.rs` |
//! | wait | `eventually`, `within` | `wait.rs` |
//! | show that nothing happens | `stays`, `until_looked`, `until_quiet` | `witness.rs` |
//! | count requests | `controller_requests`, `controller_writes` | `mod.rs` |
//!
//! - Anything else goes through an [`Api`], which returns errors:
//!   `world.target().acting_as(&Identity::kubelet(&machine.node)).annotate(Kind::NODE, ..)`.
//! - [`Controller`] runs the product under its own RBAC, and can kill, pause and restart it and read its metrics.
//! - [`Proxy`] puts a [`Fault`] between the controller and an API server, and a [`bench::Relay`] goes silent.
//! - [`ControlPlane`] writes kubeconfig files and restarts the API server. [`Program`] finds kubectl, helm, kustomize.
//!
//! The worlds of one provider share a control plane for each test binary, but a controller sees only its own Nodes.
//! Ask for [`Options::dedicated`] before listing all Nodes, changing the CRD or stopping the API server.

#![allow(clippy::missing_errors_doc, clippy::missing_panics_doc)]
#![allow(clippy::doc_markdown, reason = "kinds such as MachineSet are words here, not code")]

mod api;
mod background;
pub mod bench;
mod bucket;
mod collected;
mod controller;
pub mod demo;
pub mod gardenlet;
pub mod keys;
mod kind;
mod metrics;
mod object;
mod plane;
mod process;
mod programs;
mod provider;
mod proxy;
mod recorded;
mod sim;
mod wait;
mod world;

pub use api::{Api, ApiError, ApiResult};
pub use bucket::Bucket;
pub use collected::Collected;
pub use controller::{Controller, ControllerSetup};
pub use kind::Kind;
pub use metrics::{Metrics, Sample};
pub use object::Object;
pub use plane::{ControlPlane, Crds, Identity, Request, reference_directory};
pub use process::{Process, free_port};
pub use programs::{Program, Programs};
pub use provider::Provider;
pub use proxy::{Exchange, Fault, Injection, Proxy};
pub use recorded::Recorded;
pub use sim::{Act, Launch, Pool, Repair};
pub use wait::{Outcome, TIMEOUT, poll, until_time};
pub use world::{CASE_NAMESPACE, Disk, Machine, Options, Witness, Workload, World};
