//! The extension's names.

/// The extension's type. gardenlet names each `Extension` after it.
pub const TYPE: &str = "machine-preserver";

/// The name of its own service account and Lease, and its label on what it writes.
pub const OWN_NAME: &str = "machine-preserver-extension";

/// gardenlet believes our health conditions only while this Lease is renewed.
pub const HEARTBEAT: &str = "gardener-extension-heartbeat";
/// The Deployment of a shoot's pool manager.
pub const MANAGER: &str = "machine-controller-manager";
/// The Deployment of a shoot's own release of the chart.
pub const CHARTS_CONTROLLER: &str = "machine-preserver";
