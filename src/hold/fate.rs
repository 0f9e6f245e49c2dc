//! What the end of a hold does to its machine. Whoever says or does anything about that asks here.

use super::{Hold, Record, State};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Fate {
    /// It is healthy and in its set, and loses only its marks.
    #[strum(to_string = "the node stays in its pool, and the hold's marks are removed")]
    Unmarked,
    /// It is healthy and detached. It is handed back if its set is short of machines then, and deleted otherwise.
    #[strum(to_string = "the VM is deleted, unless its set is short of machines and takes it back")]
    DeletedUnlessNeeded,
    /// It is in its set, and its pool manager is free to act on whatever is wrong with it.
    #[strum(
        to_string = "the protection goes, and since the node is unhealthy or due for removal, its pool manager or the \
                     autoscaler may delete the VM at once"
    )]
    LetGo,
    /// It is detached and not healthy.
    #[strum(to_string = "the VM is deleted")]
    Deleted,
    /// Its cluster is to hibernate before the hold ends.
    #[strum(to_string = "the cluster hibernates, and the VM is deleted")]
    Hibernates,
}

impl Fate {
    /// The fate of a machine with this record. It is `at_risk` if its pool manager has a reason to remove it that the
    /// record does not show yet.
    pub fn of(record: Option<&Record>, at_risk: bool) -> Self {
        let is_unwell = record.is_some_and(|record| match &record.state {
            State::Held(hold) => hold.condition.is_down() || hold.at_risk,
            State::Ending(ending) => ending.failed,
            _ => false,
        });
        Self::by(record.is_some_and(|record| record.placement.is_outside()), is_unwell || at_risk)
    }

    /// What happens at the deadline that is shown, given what a release would do.
    pub fn at_deadline(self, hold: Option<&Hold>) -> Self {
        if hold.is_some_and(|hold| hold.deadline < hold.ends_at()) { Self::Hibernates } else { self }
    }

    pub(super) fn by(is_detached: bool, is_unwell: bool) -> Self {
        match (is_detached, is_unwell) {
            (false, false) => Self::Unmarked,
            (false, true) => Self::LetGo,
            (true, false) => Self::DeletedUnlessNeeded,
            (true, true) => Self::Deleted,
        }
    }

    /// Whether a person must expect to lose the VM. A set is seldom short of machines, so `DeletedUnlessNeeded` counts.
    pub fn destroys_vm(self) -> bool {
        self != Self::Unmarked
    }
}
