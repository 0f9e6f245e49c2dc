//! Jobs: work on a held node that takes time, and reports back. A decision asks for them, and the controller runs them.

use jiff::Timestamp;

use super::{Drain, Pinned};

/// A job that differs from the running one in any field is started afresh.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Job {
    Drain(DrainTask),
}

/// How far a job is. The next decision finds the latest report of each kind among its facts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobReport {
    Drain(DrainReport),
}

impl JobReport {
    pub fn is_from(&self, job: &Job) -> bool {
        match job {
            Job::Drain(_) => matches!(self, Self::Drain(_)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DrainTask {
    /// When the node failed, or a person ordered the drain. This tells one drain of a node from the next.
    pub since: Timestamp,
    /// From when the remaining pods are deleted without waiting for the kubelet.
    pub force_from: Option<Timestamp>,
    /// Whether the kubelet is silent, so that no evicted pod will finish terminating.
    pub unreachable: bool,
    /// If not, the job only watches the pods for volumes that cannot move, and its progress is [`Drain::Skipped`].
    pub evicts: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DrainReport {
    pub since: Timestamp,
    pub progress: Drain,
    pub pinned: Pinned,
}
