//! Talks to an API server, and reads only the fields that we use.

mod access;
mod client;
mod clock;
mod credentials;
pub mod discovery;
mod error;
mod meta;
mod node;
pub mod object;
pub mod permission;
pub mod resource;
mod retry;
mod tail;
mod watch;
mod writers;

#[cfg(test)]
pub mod scripted;
#[cfg(test)]
mod tests;

pub use self::{
    access::Access,
    client::{Api, FIELD_MANAGER, Observer, PatchKind, connect},
    clock::ServerClock,
    discovery::is_served,
    error::Error,
    meta::{Meta, Name, Owner, Pairs, RawCondition, Version, parse_time},
    node::{Node, Taint},
    permission::Permission,
    resource::{CONFIG_MAPS, Resource},
    retry::pauses,
    watch::{Change, watch, watch_for_cache, watch_since},
    writers::Writers,
};
