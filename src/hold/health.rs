//! Whether a machine has failed.
//!
//! A condition is dated by the API server's clock if the node's is more than 30 s off. Going between `Ready=False` and
//! `Unknown` does not restart `failedAfter`, though a new process counts from the last such change.

use jiff::Timestamp;

use super::{Facts, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Starting,
    Healthy {
        /// When its node last became ready.
        since: Option<Timestamp>,
    },
    Unhealthy {
        /// When that will count as a failure, if no pool manager decides it.
        fails_at: Option<Timestamp>,
    },
    Failed,
}

impl Health {
    /// Judges by the pool manager's word, the Node's conditions and the pool's settings.
    pub fn of(facts: &Facts, now: Timestamp) -> Self {
        let status = &facts.machine.status;
        if matches!(status, Status::Failed { .. }) {
            return Self::Failed;
        }
        let ready = facts.node.as_ref().and_then(|node| node.condition("Ready"));
        let not_ready = ready.filter(|ready| ready.status != Some(true) && *status == Status::Unwatched);
        let unwell = not_ready.and_then(|ready| ready.since).into_iter().chain(facts.machine.faulty_since);
        let lasting = unwell.map(|since| facts.settings.failed_after.value.after(since));
        let conditions = facts.node.iter().flat_map(|node| &node.conditions);
        let matching = conditions.filter_map(|condition| facts.settings.fails_at(condition));
        match (matching.chain(lasting).chain(facts.machine.fails_at).min(), status, ready) {
            (Some(fails_at), ..) if fails_at <= now => Self::Failed,
            (None, Status::Starting, _) => Self::Starting,
            (None, Status::Running | Status::Unwatched, Some(ready)) if ready.status == Some(true) => {
                Self::Healthy { since: ready.since }
            }
            (fails_at, ..) => Self::Unhealthy { fails_at },
        }
    }

    pub(super) fn is_healthy(self) -> bool {
        matches!(self, Self::Healthy { .. })
    }
}
