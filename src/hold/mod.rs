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
pub(crate) mod request;
mod resources;
mod settings;
mod side_effect;
pub(crate) mod signature;
mod small_map;
mod step;
pub(crate) mod term;
mod text;
pub mod time;

#[cfg(test)]
mod tests;

pub use decide::{decide, unmark_orphan};
pub use facts::{
    Cordon, Facts, Lifecycle, MachineFacts, NodeCondition, NodeFacts, Owners, Peer, PeerStamp, SetFacts, Status, Vm,
};
pub use health::Health;
pub use limits::{Claim, Usage};
pub use marks::{Change, Edits, Found, ManagerMarks, Marks, Slot, Undo};
pub use notice::{Notice, notices};
pub use reason::{EndReason, Refusal, Trigger, Verdict, Warning};
pub use record::{
    Changed, Condition, Drain, Ending, Hold, Origin, Placement, Record, Requests, Spent, State, Stored, Terms,
};
pub use request::{DrainMode, Mode, Reading, Request};
pub use resources::Resources;
pub use settings::{FailureCondition, Layer, Rank, Setting, Settings, Source, Values};
pub use small_map::SmallMap;
pub use step::{ConditionEdit, Decision, DrainOrder, OwnersEdit, Preserved, Step};
pub use text::{printable, truncated};
pub use time::Length;

pub(crate) use self::{
    addendum::Addendum,
    carrier::Carrier,
    cause::{Cause, Symptoms},
    caution::Caution,
    decide::{answer_without_machine, plan},
    evidence::{Absence, CLOCK_TOLERANCE, Evidence, Proof, Read, Reads, evidence_of_absence},
    facts::{ExtraFacts, ManagerFacts, NodeWatch},
    fate::Fate,
    limits::Limits,
    message::Message,
    order::{Obstacle, Order, OrderedDrain, Orders, Return, Vacancy},
    pinned::{Pinned, Relief},
    request::EffectiveRequest,
    side_effect::SideEffect,
    step::{Action, Outcome, PodOrder},
};
pub use crate::released::hold::*;
