//! The record: everything that the controller remembers about one machine, in one annotation.
//!
//! All types here are a stored format. Whatever one version of the program wrote, every later one must read.
//!
//! The record stands on the Machine, or on the Node where there are no machine objects. The Node carries a copy, for
//! users who see only its cluster. The copy also replaces a record that somebody removed from a held Machine, and says
//! what to undo on a Node whose Machine has vanished.

mod cause;
mod cut;
mod drain;
mod evidence;
mod hold;
mod migrate;
mod orders;
mod placement;
mod reason;
mod state;
mod stored;
pub mod term;

pub use self::{
    cause::Cause,
    cut::{Cut, CutReason, DEBOUNCE, HIBERNATION_DELAY},
    drain::{Drain, Pinned, Relief},
    evidence::{Evidence, Outcome, Part, Saved, StoredArchive},
    hold::{Condition, Hold, Terms},
    orders::{Obstacle, OrderedDrain, Orders, Return},
    placement::{Origin, Placement},
    reason::{EndReason, Refusal, Trigger, Verdict},
    state::{Changed, Ending, Record, Spent, State},
    stored::Stored,
    term::takes_part,
};
