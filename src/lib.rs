//! Holds failed or suspicious machines for debugging while their pool keeps working.
//!
//! This library serves only the package's two programs and its fuzzer. `docs/architecture.md` describes its parts.

#![expect(clippy::missing_errors_doc, clippy::missing_panics_doc, reason = "no other crate depends on this one")]

mod api;
mod base;
mod capture;
mod case;
mod command_line;
mod controller;
mod extension;
mod guard;
mod heartbeat;
mod hold;
mod index;
mod install;
mod installation;
mod model;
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
        base::{Length, Resources, parse_deadline, printable},
        case::{CaseFile, Pod},
        hold::{Record, Request, Stored, events_between, keys},
        installation::{Installation, Kind, McmPreservation},
        model::{Node, Set},
        plugin::Clock,
        policy::Policy,
        provider::Related,
    };
}
