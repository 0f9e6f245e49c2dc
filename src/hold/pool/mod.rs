//! A pool's settings, and the counts of its holds.

mod admission;
mod limits;
mod settings;

pub use self::{
    admission::Admission,
    limits::{Claim, Usage, admission},
    settings::{Layer, Rank, Setting, Settings, Source, Values},
};
