//! `machine-preserver extension`: gives each Gardener shoot that asks for it a controller of its own.
//!
//! Watches only say which shoot to look at (`dispatch`). Each look (`pass`) reads what it needs from the API server, so
//! nothing is decided on a cache, and memory does not grow with the size of the shoots.

mod config;
mod constraints;
mod dispatch;
mod evidence;
mod gardener;
mod health;
mod holds;
mod manifests;
mod names;
mod objects;
mod operation;
mod pass;
mod policies;
mod run;
mod seed;
mod teardown;

pub use self::{
    manifests::shared_manifests,
    run::{Options, run},
};
