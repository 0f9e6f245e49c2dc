//! The guard: admission policies that the API server enforces by itself, whether or not the controller runs.
//!
//! CEL has no clock. The policies that must lapse take the API servers' identity Leases as their parameter, and read
//! the time at which each was last renewed.

mod admission;
pub mod cel;
pub mod collectors;
mod deletion_warning;
mod manager;
pub mod notes;
pub mod own_objects;
pub mod policies;
pub mod probe;
pub mod removal;
mod rules;
pub mod shared;
pub mod signatures;
pub mod steps;
mod values;

pub use self::{
    manager::{DeletionRules, GROUP, GuardRules},
    notes::NOT_YOURS,
    policies::Guard,
    shared::GUARDED,
};
