//! The workloads. Each has the label `app` with its name in lower case.

/// A Deployment.
pub const WEB: &str = include_str!("web.yaml");
/// A Deployment whose disruption budget lets no pod go.
pub const QUORUM: &str = include_str!("quorum.yaml");
/// A `DaemonSet`.
pub const AGENT: &str = include_str!("agent.yaml");
/// A `StatefulSet` without a volume.
pub const CACHE: &str = include_str!("cache.yaml");
/// A `StatefulSet` with a volume on the host.
pub const DATABASE: &str = include_str!("database.yaml");
/// A Deployment that crashes over and over, and leaves a dump.
pub const CRASHER: &str = include_str!("crasher.yaml");
/// A Deployment `trainer` and a `DaemonSet` `driver`, which write logs.
pub const TALKERS: &str = include_str!("talkers.yaml");
