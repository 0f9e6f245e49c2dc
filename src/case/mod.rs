//! Case files: what a held node looked like and what happened to it, kept in the target cluster after the node is gone.
//!
//! The controller writes them, and the plugin reads them and adds notes.

mod catalog;
mod file;
mod gaps;
pub mod kept_logs;
pub mod logs;
mod missed;
mod note;
mod options;
mod snapshot;
mod store;
mod update;
mod writer;

#[cfg(test)]
mod tests;

pub use self::{
    file::{Case, End, Entry},
    gaps::{Gap, Gaps},
    logs::{Bounds, Content, Log},
    note::Note,
    options::{Options, USUAL_LIMIT, USUAL_RETENTION},
    snapshot::{Container, Event, NodeState, Pod, Snapshot, events_about},
    store::{CaseFile, name_of},
    update::file_of,
    writer::{Running, Writer},
};
