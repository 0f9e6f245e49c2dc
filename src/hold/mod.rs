//! The rules of a hold, as pure functions: no I/O, no clock and no pool manager.
//!
//! [`decide`] turns the [`Facts`] about one machine into at most one [`Step`]. The controller applies it and asks
//! again, until there is none. All progress is kept in the [`Record`], so a crash between two steps loses nothing.

mod addendum;
mod carrier;
mod cause;
mod caution;
mod decide;
mod evidence;
mod facts;
mod fate;
mod health;
pub mod keys;
mod limits;
mod marks;
mod message;
mod notice;
mod order;
mod pinned;
mod reason;
mod record;
pub mod request;
mod resources;
mod settings;
mod side_effect;
pub mod signature;
mod small_map;
mod step;
pub mod term;
mod text;
pub mod time;

#[cfg(test)]
mod tests;

pub use self::{
    addendum::Addendum,
    carrier::Carrier,
    cause::{Cause, Symptoms},
    caution::Caution,
    decide::{answer_without_machine, decide},
    evidence::{Absence, CLOCK_TOLERANCE, Evidence, Proof, Read, Reads, evidence_of_absence},
    facts::{
        Cleanup, Cordon, Facts, Lifecycle, MachineFacts, ManagerFacts, NodeCondition, NodeFacts, NodeWatch, Owners,
        Peer, PeerStamp, SetFacts, Status, Vm,
    },
    fate::Fate,
    health::Health,
    limits::{Claim, Limits, Usage},
    marks::{Edits, Found, ManagerMarks, Marks, Slot, Undo},
    message::Message,
    notice::{Notice, notices},
    order::{Obstacle, Order, OrderedDrain, Orders, Return, Vacancy},
    pinned::{Pinned, Relief},
    reason::{EndReason, Refusal, Trigger, Verdict, Warning},
    record::{
        Changed, Condition, Drain, Ending, Hold, Origin, Placement, Record, Requests, Spent, State, Stored, Terms,
    },
    request::{DrainMode, EffectiveRequest, Mode, Reading, Request},
    resources::Resources,
    settings::{FailureCondition, Layer, Rank, Setting, Settings, Source, Values},
    side_effect::SideEffect,
    small_map::SmallMap,
    step::{ConditionEdit, Decision, DrainOrder, OwnersEdit, Preserved, Step},
    text::{printable, truncated},
    time::Length,
};
