//! What is said between a collector and its callers. Each request has a [ticket](super::tickets).

use serde::{Deserialize, Serialize};

pub const PORT: u16 = 8097;
/// The API server takes `Authorization` for itself.
pub const TICKET_HEADER: &str = "x-machine-preserver-ticket";

/// Links the pods' files aside. It is answered with [`Kept`].
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Keep {
    /// Whether to go on looking for new files. `None` leaves that as it is.
    pub follow: Option<bool>,
    /// Also captures the host under this name, unless that has been done.
    pub capture: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Kept {
    pub pods: usize,
    /// The folders on the host.
    pub places: Vec<String>,
    /// How many lines `missing.txt` has there.
    pub missing: usize,
    /// Why nothing could be kept.
    pub problem: Option<String>,
}

/// Asks for the ends of the logs, which come as an [`Archive`](super::Archive).
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tails {
    pub capture: String,
    pub with_containers: bool,
    /// The containers that get room first, as `namespace_pod/container`. So does any that has restarted.
    pub failing: Vec<String>,
}

/// Sends the whole archive to one signed address. It is answered with [`Uploaded`], and repeated while that is
/// `Running`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Upload {
    pub capture: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub with_containers: bool,
    pub with_volumes: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Uploaded {
    Running,
    Done { bytes: u64, sha256: String },
    Failed(String),
}
