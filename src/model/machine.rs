//! A pool manager's machine object.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Node, Set};
use crate::{
    api::{Meta, Name, Pairs},
    hold::{Cause, Claim, EndReason, Fate, Hold, Origin, State, Status, Stored, Verdict, Vm},
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Machine {
    pub meta: Meta,
    pub record: Stored,
    pub node: Option<Name>,
    pub status: Status,
    pub vm: Vm,
    /// Its pool, if the object itself says.
    pub pool: Option<Arc<str>>,
    /// The requests that the pool manager keeps on its Node.
    pub node_template: Pairs,
    /// When the pool manager would like to give up this machine, for its health or its age.
    pub gives_up_at: Option<Timestamp>,
    /// Whether the pool manager has decided to replace it. One that has halted its repairs calls machines failed
    /// without that.
    pub is_given_up: bool,
    /// Whether the object itself still shows what the pool manager gave it up for.
    pub has_standing_fault: bool,
    /// A time by which the pool manager had given it up for not joining its cluster. The object may forget that.
    pub failed_to_join_by: Option<Timestamp>,
    /// How soon its set removes it, by its state alone. The lowest goes first.
    pub removal_rank: u8,
    /// The deadline of the pool manager's own hold, and whether a person edited it.
    pub peer_deadline: Option<(Timestamp, bool)>,
    /// When we handed it back to its set, or last wrote to it since. Known only where a return can make room.
    pub returned_at: Option<Timestamp>,
    /// Whether an in-place update is moving it from one set to the next.
    pub is_changing_sets: bool,
    pub complaint: Option<Arc<Cause>>,
}

impl Machine {
    pub fn new(meta: Meta) -> Self {
        Self { record: meta.record(), meta, ..Self::default() }
    }

    /// A Node that stands for itself.
    pub fn of_node(node: &Node) -> Self {
        let (meta, record) = (node.meta.clone(), node.record.clone());
        Self { node: Some(meta.name.clone()), meta, record, status: Status::Unwatched, ..Self::default() }
    }

    /// The set that it counts toward.
    pub fn set(&self) -> Option<&str> {
        self.meta.controller(Set::KIND)
    }

    /// The set that it has left.
    pub fn origin(&self) -> Option<&Origin> {
        self.record.record()?.placement.origin()
    }

    /// Whether the guard keeps it from its pool manager, or would if it failed.
    pub fn is_asked_for(&self) -> bool {
        self.record.record().is_some_and(|record| matches!(record.state, State::Held(_) | State::Armed { .. }))
    }

    /// Whether it is held, has failed, and still counts toward its set because it may not be replaced.
    pub fn is_down_in_set(&self) -> bool {
        self.hold().is_some_and(|hold| hold.condition.is_down()) && self.origin().is_none() && self.set().is_some()
    }

    /// Whether it has just given way to its pool, which has yet to show what that changes.
    pub fn is_displaced(&self) -> bool {
        self.record.record().is_some_and(|record| match &record.state {
            State::Ending(ending) => ending.reason == EndReason::Displaced,
            state => *state == State::LetGo { verdict: Verdict::Ended(EndReason::Displaced) },
        })
    }

    /// What the end of its hold would do to it. Its Node may show trouble that the record does not show yet.
    pub fn fate(&self, node: Option<&Node>) -> Fate {
        let is_unready = node.and_then(|node| node.condition("Ready")).is_some_and(|ready| ready.status != Some(true));
        // A health check that is frozen for a detached machine says nothing of it.
        let is_unwell = self.origin().is_none() && matches!(self.status, Status::Unhealthy | Status::Failed { .. });
        Fate::of(self.record.record(), is_unready || is_unwell)
    }

    pub fn claim(&self) -> Claim {
        self.record.record().map(|record| Claim::of(record, self.meta.is_deleting())).unwrap_or_default()
    }

    pub fn hold(&self) -> Option<&Hold> {
        self.record.record()?.hold()
    }

    pub fn is_held(&self) -> bool {
        self.hold().is_some()
    }
}
