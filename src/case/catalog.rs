//! Which case files there are, and which must go.

use std::collections::HashMap;

use jiff::Timestamp;

use super::{CaseFile, Gap};
use crate::base::Length;

struct Entry {
    uid: String,
    start: Timestamp,
    ended: Option<Timestamp>,
}

/// The readable files of one installation. Only the leader writes them, so it lists them once.
pub(super) struct Catalog {
    files: HashMap<String, Entry>,
    retention: Length,
    limit: usize,
}

impl Catalog {
    pub fn new(retention: Length, limit: usize) -> Self {
        Self { files: HashMap::new(), retention, limit }
    }

    pub fn put(&mut self, file: &CaseFile) {
        let Ok(case) = &file.case else { return self.remove(&file.meta.name) };
        let entry = Entry { uid: file.meta.uid.clone(), start: case.start, ended: case.end.as_ref().map(|end| end.at) };
        self.files.insert(file.meta.name.to_string(), entry);
    }

    pub fn remove(&mut self, name: &str) {
        self.files.remove(name);
    }

    pub fn has(&self, name: &str) -> bool {
        self.files.contains_key(name)
    }

    /// The files whose hold has not been seen to end.
    pub fn open(&self) -> impl Iterator<Item = &String> {
        self.files.iter().filter(|(_, entry)| entry.ended.is_none()).map(|(name, _)| name)
    }

    /// When the hold of a closed file ran.
    pub fn time_of(&self, name: &str) -> Option<Gap> {
        let entry = self.files.get(name)?;
        Some(Gap { from: entry.start, until: entry.ended? })
    }

    pub fn room(&self) -> usize {
        self.limit.saturating_sub(self.files.len())
    }

    /// The names and UIDs of the files that are past their time, or must make room for `arriving` new ones. The file of
    /// a running hold is never among them.
    pub fn due(&self, now: Timestamp, arriving: usize) -> Vec<(String, String)> {
        let mut closed: Vec<_> =
            self.files.iter().filter_map(|(name, entry)| Some((entry.ended?, name, &entry.uid))).collect();
        closed.sort();
        let expired = closed.partition_point(|(ended, ..)| self.retention.after(*ended) <= now);
        let extra = (self.files.len() + arriving).saturating_sub(self.limit);
        closed.into_iter().take(expired.max(extra)).map(|(_, name, uid)| (name.clone(), uid.clone())).collect()
    }

    /// When time alone makes the next file due.
    pub fn next_expiry(&self) -> Option<Timestamp> {
        self.files.values().filter_map(|entry| entry.ended).min().map(|ended| self.retention.after(ended))
    }
}
