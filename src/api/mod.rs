//! Talks to an API server, and reads only the fields that we use.

mod access;
mod client;
mod clock;
mod clusters;
mod credentials;
mod error;
mod login;
mod meta;
mod object;
mod permission;
mod proxy;
mod resource;
mod retry;
mod tail;
mod verbs;
mod watch;

#[cfg(test)]
pub mod scripted;
#[cfg(test)]
mod tests;

pub use self::{
    access::Access,
    client::{Api, FIELD_MANAGER, Observer},
    clock::ServerClock,
    clusters::Clusters,
    credentials::WATCH_SECONDS,
    error::Error,
    meta::{Meta, Name, Owner, Pairs, RawCondition, Version, interned},
    object::{digest, named, strings, to_json},
    permission::Permission,
    resource::{CONFIG_MAPS, Resource},
    retry::pauses,
    verbs::{Paging, PatchKind, only_with},
    watch::{Change, watch, watch_from},
};
