//! What the core asks the controller to do.

use jiff::Timestamp;

use super::{Edits, HoldEvent, Job, LiveRead, Origin, Preserved, Record, decide::Confirmed};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Decision {
    /// The next thing to do. With none, the machine is as it should be.
    pub step: Option<Step>,
    /// When time alone will change the outcome.
    pub wake_at: Option<Timestamp>,
    /// Whether a change to another machine of the pool can change the outcome.
    pub follows_pool: bool,
    /// The jobs that should be running. Any other is stopped.
    pub jobs: Vec<Job>,
    /// Something to say once that no record keeps.
    pub remark: Option<HoldEvent>,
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
