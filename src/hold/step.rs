//! What the core asks the controller to do.

use jiff::Timestamp;

use super::{Confirmed, Edits, Health, HoldEvent, LiveRead, Origin, Preserved, Record};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    /// The next thing to do. With none, the machine is as it should be.
    pub step: Option<Step>,
    /// When time alone will change the outcome.
    pub wake_at: Option<Timestamp>,
    /// Whether a change to another machine of the pool can change the outcome.
    pub follows_pool: bool,
    /// The drain that should be running.
    pub drain: Option<DrainTask>,
    /// Something to say once that no record keeps.
    pub remark: Option<HoldEvent>,
    pub health: Health,
}

/// One call to an API server. Each write must fail if its object has changed since the facts were read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Read this live, and decide again.
    Read(LiveRead),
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
    Delete(Confirmed),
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

/// An order to drain a failed held node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DrainTask {
    pub failure: Timestamp,
    /// From when pods that are still there are deleted without waiting for the kubelet.
    pub force_from: Option<Timestamp>,
    /// Whether the kubelet is silent, so that no evicted pod will finish terminating.
    pub unreachable: bool,
    /// A node that is not drained has its pods followed all the same, for their volumes.
    pub evicts: bool,
}
