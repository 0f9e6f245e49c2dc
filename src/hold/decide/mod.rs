//! From facts to the next step. `sequence.rs` lists the rules in the order in which they apply, so start there.
//!
//! A rule is a function. It reads [`given::Given`] and whatever else its arguments name, and changes only what it gets
//! as `&mut`. A rule that must not trust the cache returns the live read that it needs, and is asked again after it.

mod basis;
mod cause;
mod confirm;
mod converge;
mod cuts;
mod deadline;
mod ending;
mod evidence;
mod follow_up;
mod given;
mod marking;
mod orders;
mod orphan;
mod placement;
mod recovery;
mod requests;
mod sequence;
mod timers;
mod waiting;
mod warnings;
mod workloads;

pub use self::{confirm::Confirmed, orphan::answer_without_machine, sequence::decide};
