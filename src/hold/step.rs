//! What the core asks the controller to do.

use jiff::Timestamp;

use super::{Cause, Edits, HoldEvent, Job, LiveRead, Origin, Preserved, Record, Refusal, decide::Confirmed};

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
    /// Whether the machine has a collector only because it is unhealthy, which takes one of its pool's free slots.
    pub has_unasked_collector: bool,
    pub unheld_failure: Option<UnheldFailure>,
}

/// A failure that starts no hold, and still gets a case file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnheldFailure {
    /// The same for every leader, since it names the case file.
    pub since: Timestamp,
    pub cause: Cause,
    pub refusal: Option<Refusal>,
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
