//! What a case file has beyond its [`Case`](super::Case), whose types are public and cannot grow.
//!
//! This is a stored format too, under a key of its own, which an earlier release neither reads nor writes over. Every
//! field is optional.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Case, Entry, file::thin};
use crate::hold::{Cause, Resources, signature::Person};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Supplement {
    /// What the machine counted for, in thousandths of each resource.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<Resources>,
    /// Why it failed, for each failure.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Failure>,
    /// Who is behind the steps of the timeline that somebody is behind.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub people: Vec<Act>,
    /// Those `failure`s of the snapshots that stand for the drain of a healthy node.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub healthy_drains: Vec<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub at: Timestamp,
    #[serde(flatten)]
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Act {
    /// The time and the reason of its entry in the timeline.
    pub at: Timestamp,
    pub reason: String,
    /// How many entries before it have the same two.
    #[serde(default)]
    pub repeat: usize,
    pub by: Person,
}

impl Act {
    /// Of an entry that is in this timeline.
    pub(super) fn new(timeline: &[Entry], entry: &Entry, by: Person) -> Option<Self> {
        let repeat = twins(timeline, entry).position(|twin| twin == entry)?;
        Some(Self { at: entry.at, reason: entry.reason.clone(), repeat, by })
    }
}

fn twins<'a>(timeline: &'a [Entry], entry: &'a Entry) -> impl Iterator<Item = &'a Entry> {
    timeline.iter().filter(|other| (other.at, &other.reason) == (entry.at, &entry.reason))
}

impl Supplement {
    const MAX_FAILURES: usize = 8;

    pub fn person_behind(&self, timeline: &[Entry], entry: &Entry) -> Option<&Person> {
        let repeat = twins(timeline, entry).position(|twin| twin == entry)?;
        let is_about = |act: &&Act| (act.at, &act.reason, act.repeat) == (entry.at, &entry.reason, repeat);
        self.people.iter().find(is_about).map(|act| &act.by)
    }

    /// Keeps it within bounds, and in step with a timeline that has been thinned.
    pub(super) fn trim(&mut self, case: &Case) {
        thin(&mut self.causes, Self::MAX_FAILURES);
        self.people.retain(|act| case.timeline.iter().any(|entry| (entry.at, &entry.reason) == (act.at, &act.reason)));
        thin(&mut self.healthy_drains, Self::MAX_FAILURES);
    }
}
