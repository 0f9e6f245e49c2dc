//! Talks to an API server, and reads only the fields that we use.

mod access;
mod client;
mod clock;
mod credentials;
pub(crate) mod discovery;
mod error;
mod meta;
mod node;
pub(crate) mod object;
pub(crate) mod permission;
pub(crate) mod resource;
mod retry;
mod tail;
mod watch;
mod writers;

#[cfg(test)]
pub(crate) mod scripted;
#[cfg(test)]
mod tests;

pub use client::{Api, Observer, PatchKind, connect};
pub use error::Error;
pub use meta::{Meta, Name, Owner, Pairs, RawCondition, Version, parse_time};
pub use node::{Node, Taint};
pub use resource::Resource;
pub use watch::{Change, watch, watch_for_cache};

pub(crate) use self::{
    access::Access, client::FIELD_MANAGER, clock::ServerClock, discovery::is_served, permission::Permission,
    resource::CONFIG_MAPS, retry::pauses, watch::watch_since,
};
