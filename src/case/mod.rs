//! Case files: what a held node looked like and what happened to it, kept in the target cluster after the node is gone.
//!
//! The controller writes them, and the plugin reads them and adds notes. The controller's [`Heartbeat`] lives in the same namespace.

mod catalog;
mod file;
mod gaps;
mod heartbeat;
pub mod kept_logs;
mod log_keeper;
pub mod logs;
mod note;
mod snapshot;
mod store;
mod update;
mod writer;

#[cfg(test)]
mod tests;

pub use self::{
    file::{Case, End, Entry, Holder},
    gaps::{Gap, Gaps},
    heartbeat::Heartbeat,
    note::Note,
    snapshot::{Container, Event, Pod, Snapshot, events_about},
    store::{CaseFile, name_of},
    writer::{Running, Writer},
};
use crate::{hold::Length, installation::Place};

/// Where case files are kept, and for how long.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    pub place: Place,
    /// How long a case file is kept after its hold has ended. The default always covers the whole of last month
    #[arg(long, value_name = "LENGTH", default_value = "65d")]
    pub case_retention: Length,
    /// How many case files are kept. 0 turns them off
    #[arg(long, value_name = "N", default_value = "1000")]
    pub case_limit: u16,
}
