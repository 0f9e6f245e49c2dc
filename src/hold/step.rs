//! What the core asks the controller to do.

use jiff::Timestamp;

use super::{Edits, Evidence, Health, Notice, Origin, Proof, Record, Refusal};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    /// The next thing to do. With none, the machine is as it should be.
    pub step: Option<Step>,
    /// When time alone will change the outcome.
    pub wake_at: Option<Timestamp>,
    /// Whether a change to another machine of the pool can change the outcome.
    pub follows_pool: bool,
    /// The drain that should be running.
    pub drain: Option<DrainOrder>,
    /// Something to say once that no record keeps.
    pub remark: Option<Notice>,
    pub health: Health,
}

/// One call to an API server. Each write must fail if its object has changed since the facts were read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Read this live, and decide again.
    Read(Proof),
    Machine {
        /// Its labels and annotations, the record among them.
        edits: Edits,
        owners: Option<OwnersEdit>,
        /// The record that the edits store, so that its claim can be reserved.
        record: Option<Box<Record>>,
    },
    /// Write to the Node. If that takes two calls, the taint goes first.
    Node {
        /// Its labels, annotations and taint.
        edits: Edits,
        condition: Option<ConditionEdit>,
    },
    /// Set the deadline of the pool manager's own hold.
    PeerDeadline(Timestamp),
    Delete(Evidence),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OwnersEdit {
    /// Make them those of a machine that left this set.
    Detach(Origin),
    /// Give the machine back to this set.
    HandBack(Origin),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ConditionEdit {
    Set(Preserved),
    Remove,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Preserved {
    /// Whether its status is `True`.
    pub held: bool,
    pub reason: String,
    pub message: String,
}

impl Preserved {
    const SIGNATURE: &str = "machine-preserver: ";

    pub(super) fn ours(held: bool, reason: &str, message: &str) -> Self {
        Self { held, reason: reason.into(), message: format!("{}{message}", Self::SIGNATURE) }
    }

    pub(super) fn refused(refusal: Refusal) -> Self {
        Self::ours(false, refusal.name(), &format!("not held: {refusal}"))
    }

    pub(super) fn is_ours(&self) -> bool {
        self.message.starts_with(Self::SIGNATURE)
    }
}

/// An order to drain a failed held node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DrainOrder {
    pub failure: Timestamp,
    /// From when pods that are still there are deleted without waiting for the kubelet.
    pub force_from: Option<Timestamp>,
    /// Whether the kubelet is silent, so that no evicted pod will finish terminating.
    pub unreachable: bool,
    /// A node that is not drained has its pods followed all the same, for their volumes.
    pub evicts: bool,
}
