//! One pod in a drain: what is due for it, and when.

use jiff::{SignedDuration, Timestamp};

use crate::{
    hold::{DrainMode, DrainTask},
    model::{Treatment, Volume},
};

/// A kubelet that works needs a moment after a pod's grace period to remove it.
const KUBELET_DELAY: SignedDuration = SignedDuration::from_secs(10);
/// A kubelet that is ready, and has not removed a pod so long after its grace period, cannot stop it.
const HOPELESS_AFTER: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Removal {
    /// As its disruption budget allows, and the kubelet confirms it.
    Evict,
    /// At once, although it may still run.
    Delete,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Answer {
    None,
    Refused,
    Accepted,
}

/// A pod that is still on the node.
#[derive(Clone)]
pub(super) struct Entry {
    pub uid: String,
    pub namespace: String,
    pub name: String,
    pub is_replica: bool,
    pub treatment: Treatment,
    pub volumes: Vec<Volume>,
    /// When it should be gone, once it has been evicted.
    pub gone_by: Option<Timestamp>,
    /// The latest attempt to move it.
    pub attempt: Option<(Removal, Answer)>,
    /// The first refusal only, so that one which counts its attempts does not raise an Event for each.
    pub refusal: Option<String>,
}

impl Entry {
    /// Whether the drain is unfinished while this pod is there.
    pub fn must_leave(&self) -> bool {
        self.treatment != Treatment::Skip || self.gone_by.is_some()
    }

    pub fn awaited_until(&self) -> Option<Timestamp> {
        if let Treatment::WaitUntil(end) = self.treatment { Some(end) } else { None }
    }

    fn is_awaited(&self, now: Timestamp) -> bool {
        self.awaited_until().is_some_and(|end| now < end)
    }

    fn has_answer(&self, wanted: Answer) -> bool {
        self.attempt.is_some_and(|(_, answer)| answer == wanted)
    }

    /// Whether to evict it now, in this turn.
    pub fn may_be_evicted(&self, turn: i32, now: Timestamp) -> bool {
        self.gone_by.is_none() && !self.has_answer(Answer::Accepted) && !self.is_awaited(now) && self.turn() <= turn
    }

    /// From when it is deleted. That also ends the wait for a pod to complete, which on a dead node never would. It
    /// `is_safe` if no volume of its could then have two writers, or be left behind.
    pub fn deleted_from(&self, task: DrainTask, is_safe: bool) -> Option<Timestamp> {
        let past_grace = |delay| self.gone_by?.checked_add(delay).ok();
        let on_read_only_disk = past_grace(KUBELET_DELAY).zip(task.read_only_from).map(|(stuck, from)| stuck.max(from));
        let hopeless = [task.dead_from, on_read_only_disk, past_grace(HOPELESS_AFTER)].into_iter().flatten();
        hopeless.filter(|_| is_safe && task.mode >= DrainMode::Auto).chain(task.forced_from()).min()
    }

    pub fn turn(&self) -> i32 {
        if let Treatment::Evict { turn } = self.treatment { turn } else { 0 }
    }

    pub fn is_stuck(&self, task: DrainTask, now: Timestamp) -> bool {
        self.stuck_from(task).is_some_and(|from| from <= now)
    }

    pub fn is_blocked(&self, now: Timestamp) -> bool {
        self.must_leave() && self.gone_by.is_none() && (self.has_answer(Answer::Refused) || self.is_awaited(now))
    }

    pub fn stuck_from(&self, task: DrainTask) -> Option<Timestamp> {
        let gone_by = self.gone_by?;
        if task.unreachable { Some(Timestamp::MIN) } else { gone_by.checked_add(KUBELET_DELAY).ok() }
    }
}
