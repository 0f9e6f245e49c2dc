//! Talks to an API server, and reads only the fields that we use.

mod access;
mod client;
mod clock;
mod credentials;
mod discovery;
mod error;
mod meta;
mod object;
mod permission;
mod resource;
mod retry;
mod tail;
mod watch;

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
    meta::{Meta, Name, Owner, Pairs, RawCondition, Version, interned},
    object::{named, strings, to_json},
    permission::Permission,
    resource::{CONFIG_MAPS, Resource, escaped},
    retry::pauses,
    watch::{Change, watch, watch_for_cache, watch_since},
};
