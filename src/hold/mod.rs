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
mod job;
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

pub use self::{
    conditions::{FailureCondition, NodeCondition},
    decide::{answer_without_machine, decide},
    events::{HoldEvent, events_between},
    facts::{
        Capturing, Cleanup, Cordon, Facts, Lifecycle, MachineFacts, NodeFacts, NodeWatch, Peer, PeerStamp, SetFacts,
        Status, Vacancy, Vm,
    },
    fate::Fate,
    health::Health,
    job::{DrainReport, DrainTask, Job, JobReport, Wish},
    marks::{Edits, Found, ManagerMarks, MarkKey, Marks, NodeMarks, Undo, When},
    pool::{Claim, Layer, Rank, Setting, Settings, Source, Usage, Values},
    preserved::Preserved,
    reads::{LiveRead, Reads},
    record::{
        Cause, Condition, CutReason, Drain, EndReason, Evidence, HIBERNATION_DELAY, Hold, Obstacle, OrderedDrain,
        Origin, Outcome, Part, Pinned, Placement, Record, Refusal, Return, State, Stored, StoredArchive, Terms,
        Trigger, Verdict,
    },
    request::{Carrier, DrainMode, EffectiveRequest, Mode, Order, Person, Request},
    step::{ConditionEdit, Decision, OwnersEdit, Step, UnheldFailure},
    warnings::Warning,
};
