//! Holds failed or suspicious machines for debugging while their pool keeps working.
//!
//! Data flows one way: the [`controller`] watches a cluster through [`api`], a [`provider`] turns what it sees into
//! facts, [`hold`] decides, and the controller applies the step. This library serves the package's own programs.
#![warn(missing_docs)]

pub mod api;
pub mod case;
mod cluster;
#[doc(hidden)]
pub mod command_line;
mod extension;
mod fleet;
mod guard;
pub mod hold;
pub mod install;
mod installation;
pub mod plugin;
pub mod policy;
mod process;
pub mod provider;
mod released;
pub mod telemetry;

#[cfg(test)]
mod layers;
#[cfg(test)]
mod simulation;

pub use self::released::controller;
