//! Holds failed or suspicious machines for debugging while their pool keeps working.
//!
//! This library serves only the package's two programs and its fuzzer. `docs/architecture.md` describes its parts.

mod api;
mod case;
mod cluster;
mod command_line;
mod extension;
mod fleet;
mod guard;
mod hold;
mod install;
mod installation;
mod plugin;
mod policy;
mod process;
mod provider;
mod telemetry;

#[cfg(test)]
mod layers;
#[cfg(test)]
mod simulation;

pub use self::{command_line::main as run_controller, plugin::main as run_plugin};

/// What the fuzzer in `tests/fuzz` feeds.
pub mod parsers {
    pub use crate::{
        api::Node,
        case::{CaseFile, Pod},
        hold::{Length, Record, Request, Resources, Stored, keys, notices, printable, time::parse_deadline},
        installation::{Installation, Kind, McmPreservation},
        plugin::Clock,
        policy::Policy,
        provider::{Related, Set},
    };
}
