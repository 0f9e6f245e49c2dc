//! What the controller knows about itself: the time, and how well its watches work.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};

use crate::api::Change;
use crate::{
    hold::{Capturing, Cleanup, NodeWatch},
    installation::Side,
};

#[derive(Clone, Copy, Default)]
pub struct Time {
    /// The time that holds go by.
    pub now: Timestamp,
    /// How far the controller's own clock is ahead of that.
    pub skew: SignedDuration,
}

#[derive(Default)]
pub struct Circumstances {
    pub namespace: String,
    pub time: Time,
    /// Once this is set, nothing may stay held.
    pub cleanup: Option<Cleanup>,
    pub capturing: Capturing,
    pub nodes: NodeWatch,
    /// The watches on the control cluster that are down.
    pub watches_down: HashSet<&'static str>,
}

impl Circumstances {
    pub fn follow_watch(&mut self, side: Side, resource: &'static str, change: &Change) {
        match (side, change) {
            (Side::Control, Change::Up) => drop(self.watches_down.remove(resource)),
            (Side::Control, Change::Down(_)) => drop(self.watches_down.insert(resource)),
            (Side::Target, Change::Listed { .. }) => self.nodes = NodeWatch::Up,
            (Side::Target, Change::Up) if self.nodes == NodeWatch::Down => self.nodes = NodeWatch::Up,
            (Side::Target, Change::Down(_)) if self.nodes == NodeWatch::Up => self.nodes = NodeWatch::Down,
            _ => {}
        }
    }
}
