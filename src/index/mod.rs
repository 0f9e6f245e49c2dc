//! The controller's view of both clusters, as a pure value: no I/O, no clock, no lock and no queue.
//!
//! An object goes into the [`Index`], from a watch or as the reply to a call. Out come the [`Effects`]: whom to look at,
//! and what to tell. For one machine, the index gathers the facts, asks `hold`, and turns the answer into a [`Call`].

mod call;
mod effects;
mod facts;
mod feed;
mod index;
mod lane;
mod live;
mod machines;
mod nodes;
mod orphans;
mod overview;
mod people;
mod policy_status;
mod pools;
mod report;
mod reports;
mod sizes;
mod snapshot;
mod symptoms;
mod tombstones;
mod vacancy;

#[cfg(test)]
mod tests;

pub use self::{
    call::{Call, Write},
    effects::{Effects, Key},
    feed::Feed,
    index::{Index, Time},
    lane::Lane,
    live::{Live, LivePool},
    orphans::Next,
    report::{Line, Report, Subject},
    snapshot::{HoldSample, PoolSample, Snapshot},
};
