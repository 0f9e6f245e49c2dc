//! Jobs: work on a machine that takes time, and reports back. A decision asks for them, and the controller runs them.

use jiff::Timestamp;

use super::{Drain, Evidence, Pinned, request::DrainMode};

/// A job that differs from the running one in any field is started afresh.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Job {
    Drain(DrainTask),
    /// Gets a wish through to the node's collector.
    Instruct(Wish),
    /// Keeps the evidence of the failure or the drain that began at this time.
    Capture(Timestamp),
    /// Runs the operator's steps for the failure at this time.
    Steps(Timestamp),
}

/// What a node's collector should do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wish {
    /// Keep the pods' files, and go on looking for new ones, since pods may be deleted at any moment.
    Follow,
    /// Keep the files that are there now.
    Keep,
    /// Remove all that was kept. Unless it `was_told_to_keep`, a collector that does not run is not waited for.
    Clean { was_told_to_keep: bool },
}

/// How far a job is. The next decision finds the latest report of each kind among its facts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobReport {
    Drain(DrainReport),
    /// The collector has carried out the wish, or is no longer waited for because of this problem.
    Instructed(Wish, Option<String>),
    /// The first report comes when a drain need wait no longer.
    Capture(Evidence),
    Steps(Evidence),
}

impl JobReport {
    pub fn is_from(&self, job: &Job) -> bool {
        match job {
            Job::Drain(_) => matches!(self, Self::Drain(_)),
            Job::Instruct(wish) => matches!(self, Self::Instructed(done, _) if done == wish),
            Job::Capture(since) => matches!(self, Self::Capture(evidence) if evidence.since == *since),
            Job::Steps(since) => matches!(self, Self::Steps(evidence) if evidence.since == *since),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DrainTask {
    /// When the node failed, or a person ordered the drain. This tells one drain of a node from the next.
    pub since: Timestamp,
    /// Under `never` the job only watches for pods and volumes that cannot move.
    pub mode: DrainMode,
    /// From when the node has been not ready for so long that its pods are not waited for.
    pub dead_from: Option<Timestamp>,
    /// From when its disk has been read-only for so long. Its kubelet may then be ready, and still stop no pod.
    pub read_only_from: Option<Timestamp>,
    /// Whether the kubelet is silent, so that no evicted pod will finish terminating.
    pub unreachable: bool,
}

impl DrainTask {
    pub fn evicts(self) -> bool {
        self.mode != DrainMode::Never
    }

    /// From when every pod that is left is deleted, whatever its disruption budget and its volumes.
    pub fn forced_from(self) -> Option<Timestamp> {
        self.dead_from.into_iter().chain(self.read_only_from).min().filter(|_| self.mode == DrainMode::Force)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DrainReport {
    pub since: Timestamp,
    /// Whether it comes from a task that evicts.
    pub evicts: bool,
    pub progress: Drain,
    pub pinned: Pinned,
}
