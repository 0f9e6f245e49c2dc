//! Evidence, and its three homes: the node's own disk, the cluster, and a bucket.
//!
//! | Part | Runs | Job |
//! |---|---|---|
//! | `collector/` | On a node | Links the pods' files aside, captures the host, and serves both |
//! | `client.rs`, `protocol.rs`, `tickets.rs` | In the controller and the plugin | Talk to a collector through the API server |
//! | `essence.rs`, `pods.rs` | The same | What is kept in the cluster |
//! | `store.rs` | The same | Signs addresses in a bucket, and fetches from it |
//! | `step.rs` | In the controller | Makes the Job for one of the operator's steps |
//! | `obstacles.rs` | In the controller | Says why evidence cannot be captured |

pub mod archive;
mod client;
pub mod collector;
pub mod essence;
mod names;
pub mod obstacles;
mod options;
pub mod pods;
pub mod protocol;
pub mod redact;
pub mod step;
mod store;
pub mod tickets;

pub use self::{
    archive::Archive,
    client::{Collector, CollectorPod},
    names::{ESSENCES, KEYS, KEYS_ANNOTATION, Names},
    options::{Options, Switches, step_name},
    store::{Location, Store},
};
