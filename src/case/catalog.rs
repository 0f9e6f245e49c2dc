//! Which case files there are, and which must go.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::{CaseFile, Gap};
use crate::base::Length;

/// How many files of failures that were not held are kept. They take no room from those of holds.
pub const MOST_UNHELD: usize = 100;

struct Entry {
    is_of_hold: bool,
    uid: String,
    start: Timestamp,
    ended: Option<Timestamp>,
}

/// The readable files of one installation. Only the leader writes them, so it reads them once.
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
        let (uid, ended) = (file.meta.uid.clone(), case.end.as_ref().map(|end| end.at));
        let entry = Entry { is_of_hold: case.is_of_hold(), uid, start: case.start, ended };
        self.files.insert(file.meta.name.to_string(), entry);
    }

    pub fn remove(&mut self, name: &str) {
        self.files.remove(name);
    }

    /// Forgets the files that somebody else has deleted.
    pub fn keep_only(&mut self, uids: &HashSet<String>) {
        self.files.retain(|_, entry| uids.contains(&entry.uid));
    }

    pub fn has(&self, name: &str) -> bool {
        self.files.contains_key(name)
    }

    /// When the hold of a closed file ran.
    pub fn time_of(&self, name: &str) -> Option<Gap> {
        let entry = self.files.get(name).filter(|entry| entry.is_of_hold)?;
        Some(Gap { from: entry.start, until: entry.ended? })
    }

    /// For the files of holds.
    pub fn room(&self) -> usize {
        self.limit.saturating_sub(self.files.values().filter(|entry| entry.is_of_hold).count())
    }

    /// The names and UIDs of the files that are past their time, are too many, or must make room for those of
    /// `arriving` new holds. The file of a running hold is never among them.
    pub fn due(&self, now: Timestamp, arriving: usize) -> Vec<(String, String)> {
        let due_among = |is_of_hold: bool, limit: usize, arriving: usize| {
            let files = || self.files.iter().filter(|(_, entry)| entry.is_of_hold == is_of_hold);
            let mut closed: Vec<_> =
                files().filter_map(|(name, entry)| Some((entry.ended?, name, &entry.uid))).collect();
            closed.sort();
            let expired = closed.partition_point(|(ended, ..)| self.retention.after(*ended) <= now);
            closed.truncate(expired.max((files().count() + arriving).saturating_sub(limit)));
            closed.into_iter().map(|(_, name, uid)| (name.clone(), uid.clone()))
        };
        due_among(true, self.limit, arriving).chain(due_among(false, MOST_UNHELD, 0)).collect()
    }

    /// When time alone makes the next file due.
    pub fn next_expiry(&self) -> Option<Timestamp> {
        self.files.values().filter_map(|entry| entry.ended).min().map(|ended| self.retention.after(ended))
    }
}
