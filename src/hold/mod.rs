//! The rules of a hold, as pure functions: no I/O, no clock and no pool manager.
//!
//! [`decide`] turns the [`Facts`] about one machine into at most one [`Step`]. The controller applies it and asks
//! again, until there is none. All progress is kept in the [`Record`], so a crash between two steps loses nothing.

mod conditions;
mod decide;
mod events;
mod facts;
mod fate;
mod health;
pub mod keys;
mod marks;
mod pool;
mod preserved;
mod reads;
pub mod record;
pub mod request;
mod step;
mod warnings;

#[cfg(test)]
mod tests;

#[cfg(test)]
pub use self::keys::{OWNER, UNTIL};
pub use self::{
    conditions::{FailureCondition, NodeCondition},
    decide::{Absence, Confirmed, answer_without_machine, decide, evidence_of_absence},
    events::{DRAIN_DELETES_LOGS, HoldEvent, events_between},
    facts::{
        Cleanup, Cordon, Facts, Lifecycle, MachineFacts, ManagerFacts, NodeFacts, NodeWatch, Owners, Peer, PeerStamp,
        SetFacts, Status, Symptoms, Vacancy, Vm,
    },
    fate::Fate,
    health::Health,
    keys::{ARMED, DETACHED, EXPIRES_AT, GUARD_UNTIL, PREFIX, PRESERVE, PRESERVE_SHARED, PRESERVED, STATE, VERDICT},
    marks::{Edits, Found, ManagerMarks, MarkKey, Marks, Undo},
    pool::{Claim, Layer, Rank, Setting, Settings, Source, Usage, Values},
    preserved::Preserved,
    reads::{LiveRead, Read, Reads},
    record::{
        Cause, Condition, CutReason, Drain, EndReason, HIBERNATION_DELAY, Hold, Obstacle, OrderedDrain, Orders, Origin,
        Pinned, Placement, Record, Refusal, Return, State, Stored, Terms, Trigger, Verdict,
    },
    request::{Carrier, DIGITS, DrainMode, EffectiveRequest, KEY, Mode, Order, Person, Request},
    step::{ConditionEdit, Decision, DrainTask, OwnersEdit, Step},
    warnings::Warning,
};
