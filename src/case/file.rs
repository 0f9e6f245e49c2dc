//! The content of a case file.
//!
//! This is a stored format. Whatever one version wrote, every later version must read. Triggers and reasons are plain
//! text here, so that a new one needs no new format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Snapshot;
use crate::{
    base::{Length, Resources, truncated, whole_seconds},
    hold::{Cause, Hold, Person, Record, StoredArchive},
    index::Line,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Case {
    pub version: u64,
    /// The controller's namespace.
    pub namespace: String,
    pub machine: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    pub pool: String,
    /// What the hold last rested on.
    pub trigger: String,
    pub start: Timestamp,
    /// Its last deadline.
    pub deadline: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<End>,
    /// Who held the machine and why, in order.
    pub holders: Vec<Holder>,
    pub timeline: Vec<Entry>,
    /// How many entries were dropped from the middle of the timeline to keep the file small.
    #[serde(default)]
    pub entries_dropped: usize,
    /// The node at the start of a healthy hold, and at a failure before its drain.
    pub snapshots: Vec<Snapshot>,
    /// What the machine counted for, in thousandths of each resource. The oldest files lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<Resources>,
    /// Why it failed, for each failure.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Failure>,
    /// Who asked for, changed or released the hold, for each such entry of the timeline.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub people: Vec<Act>,
    /// The `failure` of each snapshot that was taken before the drain of a healthy node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub healthy_drains: Vec<Timestamp>,
    /// The archives that have reached the store, with their checksums.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub archives: Vec<StoredArchive>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub at: Timestamp,
    #[serde(flatten)]
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Act {
    /// The time and the reason of that entry.
    pub at: Timestamp,
    pub reason: String,
    /// How many entries before it have the same two.
    #[serde(default)]
    pub repeat: usize,
    pub by: Person,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    pub at: Timestamp,
    /// The name of an [`EndReason`](crate::hold::EndReason), or [`End::UNSEEN`].
    pub reason: String,
}

impl End {
    /// The hold ended while no controller was there to write that down.
    pub const UNSEEN: &str = "Unknown";
    /// There was no hold, only a failure.
    pub const NOT_HELD: &str = "NotHeld";
}

/// An owner and a reason, from some time on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    pub since: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// One step of a hold, as its Event told it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub at: Timestamp,
    /// The reason of the Event.
    pub reason: String,
    pub message: String,
}

impl Entry {
    pub(super) fn new(at: Timestamp, line: &Line) -> Self {
        Self { at: whole_seconds(at), reason: line.event.name().into(), message: truncated(&line.text, 2560).into() }
    }

    pub(super) fn is_start(&self) -> bool {
        self.reason == "HoldStarted"
    }
}

impl Case {
    pub const VERSION: u64 = 1;
    pub const MAX_BYTES: usize = 128 * 1024;
    pub(super) const MAX_ENTRIES: usize = 100;
    const MAX_HOLDERS: usize = 16;
    const MAX_SNAPSHOTS: usize = 3;
    const MAX_FAILURES: usize = 8;

    /// A file in which nothing has happened yet.
    pub(super) fn open(record: &Record, hold: &Hold) -> Self {
        Self {
            version: Self::VERSION,
            namespace: record.namespace.clone(),
            machine: record.machine.clone(),
            pool: record.pool.clone(),
            trigger: hold.trigger.name().into(),
            start: hold.start,
            deadline: hold.deadline,
            ..Self::default()
        }
    }

    pub fn is_of_hold(&self) -> bool {
        self.end.as_ref().is_none_or(|end| end.reason != End::NOT_HELD)
    }

    pub fn holder(&self) -> Option<&Holder> {
        self.holders.last()
    }

    /// How many entries before this one have its time and its reason.
    pub(super) fn repeat_of(&self, entry: &Entry) -> Option<usize> {
        let mut alike = self.timeline.iter().filter(|other| (other.at, &other.reason) == (entry.at, &entry.reason));
        alike.position(|other| other == entry)
    }

    pub fn person_behind(&self, entry: &Entry) -> Option<&Person> {
        let key = (entry.at, &entry.reason, self.repeat_of(entry)?);
        self.people.iter().find(|act| (act.at, &act.reason, act.repeat) == key).map(|act| &act.by)
    }

    /// How long the hold lasted, or has lasted so far.
    pub fn length(&self, now: Timestamp) -> Length {
        Length::between(self.start, self.end.as_ref().map_or(now, |end| end.at))
    }

    /// Drops what matters least until the file is within its bounds. The first and the latest of everything stay.
    pub(super) fn trim(&mut self) {
        self.entries_dropped += thin(&mut self.timeline, Self::MAX_ENTRIES);
        thin(&mut self.holders, Self::MAX_HOLDERS);
        thin(&mut self.snapshots, Self::MAX_SNAPSHOTS);
        thin(&mut self.causes, Self::MAX_FAILURES);
        thin(&mut self.healthy_drains, Self::MAX_FAILURES);
        thin(&mut self.archives, Self::MAX_FAILURES);
        self.people.retain(|act| self.timeline.iter().any(|entry| (entry.at, &entry.reason) == (act.at, &act.reason)));
        while size(self) > Self::MAX_BYTES {
            let (timeline, holders) = (size(&self.timeline), size(&self.holders));
            let largest = self.snapshots.iter_mut().max_by_key(|snapshot| size(&**snapshot));
            if let Some(snapshot) = largest.filter(|snapshot| size(snapshot) > timeline.max(holders)) {
                snapshot.shrink();
            } else if timeline > holders {
                let most = self.timeline.len() * 3 / 4;
                self.entries_dropped += thin(&mut self.timeline, most);
            } else if self.holders.len() > 1 {
                let most = self.holders.len() - 1;
                thin(&mut self.holders, most);
            } else {
                return;
            }
        }
    }
}

fn size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |bytes| bytes.len())
}

/// Removes from the middle of a list until it has `most` items, and returns how many went.
pub(super) fn thin<T>(items: &mut Vec<T>, most: usize) -> usize {
    let (extra, head) = (items.len().saturating_sub(most), most.div_ceil(2).min(items.len()));
    items.drain(head..head + extra);
    extra
}
