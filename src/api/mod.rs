//! Talks to an API server, and reads only the fields that we use.

mod client;
mod clock;
mod error;
mod meta;
mod node;
mod resource;
mod watch;

pub use client::{Api, Observer, PatchKind, connect};
pub(crate) use clock::ServerClock;
pub use error::Error;
pub use meta::{Meta, Name, Owner, Pairs, RawCondition, Version, parse_time};
pub use node::{Node, Taint};
pub use resource::Resource;
pub(crate) use watch::watch_since;
pub use watch::{Change, watch, watch_for_cache};
