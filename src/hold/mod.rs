//! The rules of a hold, as pure functions: no I/O, no clock and no pool manager.
//!
//! [`decide`] turns the [`Facts`] about one machine into at most one [`Step`]. The controller applies it and asks
//! again, until there is none. All progress is kept in the [`Record`], so a crash between two steps loses nothing.

mod admission;
mod carrier;
mod cause;
mod cut;
mod decide;
mod evidence;
mod facts;
mod fate;
mod health;
pub mod keys;
mod limits;
mod marks;
mod migrate;
mod notice;
mod order;
mod pinned;
mod reason;
mod record;
pub mod request;
mod resources;
mod settings;
pub mod signature;
mod small_map;
mod step;
pub mod term;
mod text;
pub mod time;
mod warning;

#[cfg(test)]
mod tests;

pub use self::{
    admission::Admission,
    carrier::Carrier,
    cause::{Cause, Symptoms},
    cut::{Cut, CutReason, HIBERNATION_DELAY},
    decide::{answer_without_machine, decide},
    evidence::{Absence, CLOCK_TOLERANCE, Evidence, Proof, Read, Reads, evidence_of_absence},
    facts::{
        Cleanup, Cordon, Facts, Lifecycle, MachineFacts, ManagerFacts, NodeCondition, NodeFacts, NodeWatch, Owners,
        Peer, PeerStamp, SetFacts, Status, Vm,
    },
    fate::Fate,
    health::Health,
    limits::{Claim, Usage},
    marks::{Edits, Found, ManagerMarks, Marks, Slot, Undo},
    notice::{DRAIN_DELETES_LOGS, Notice, notices},
    order::{Obstacle, Order, OrderedDrain, Orders, Return, Vacancy},
    pinned::{Pinned, Relief},
    reason::{EndReason, Refusal, Trigger, Verdict},
    record::{
        Changed, Condition, Drain, Ending, Hold, Origin, Placement, Record, Requests, Spent, State, Stored, Terms,
    },
    request::{DrainMode, EffectiveRequest, Mode, Reading, Request},
    resources::Resources,
    settings::{FailureCondition, Layer, Rank, Setting, Settings, Source, Values},
    small_map::SmallMap,
    step::{ConditionEdit, Decision, DrainOrder, OwnersEdit, Preserved, Step},
    text::{printable, truncated},
    time::Length,
    warning::Warning,
};
