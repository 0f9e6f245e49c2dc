//! Remembers what has gone lately. Replies and watches overtake each other, and an object that came back from a late
//! one would have its hold counted and told again.

use std::collections::{HashMap, VecDeque};

use crate::api::{Meta, Version};

const REMEMBERED: usize = 1024;

#[derive(Default)]
pub struct Tombstones {
    /// By UID, the version by which the object was gone. It can return with a later one if it only left a selector.
    gone_by: HashMap<String, Version>,
    oldest_first: VecDeque<String>,
}

impl Tombstones {
    pub fn add(&mut self, last: &Meta) {
        let gone_by = self.gone_by.get(&last.uid).into_iter().chain([&last.version]).max().cloned().unwrap_or_default();
        if self.gone_by.insert(last.uid.clone(), gone_by).is_none() {
            self.oldest_first.push_back(last.uid.clone());
        }
        if self.oldest_first.len() > REMEMBERED {
            self.oldest_first.pop_front().and_then(|uid| self.gone_by.remove(&uid));
        }
    }

    /// Forgets that an object has gone, unless a read has shown that it went for good. Returns whether it had.
    pub fn revive(&mut self, object: &Meta) -> bool {
        let is_revivable = self.has(object) && self.gone_by.get(&object.uid) != Some(&Version::newest());
        if is_revivable {
            self.gone_by.insert(object.uid.clone(), Version::default());
        }
        is_revivable
    }

    /// Forgets that an object has gone, if it was dropped at just this version.
    pub fn revive_if_last(&mut self, object: &Meta) {
        if self.gone_by.get(&object.uid) == Some(&object.version) {
            self.revive(object);
        }
    }

    /// Whether this is an object as it was before it went.
    pub fn has(&self, object: &Meta) -> bool {
        self.gone_by.get(&object.uid).is_some_and(|gone_by| object.version <= *gone_by)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(uid: &str, version: u32) -> Meta {
        Meta::of(&format!(r#"{{"metadata": {{"uid": "{uid}", "resourceVersion": "{version}"}}}}"#)).unwrap()
    }

    #[test]
    fn only_a_later_version_or_another_object_comes_back() {
        let mut tombstones = Tombstones::default();
        tombstones.add(&object("a", 10));
        assert!(tombstones.has(&object("a", 9)) && tombstones.has(&object("a", 10)));
        assert!(!tombstones.has(&object("a", 11)) && !tombstones.has(&object("b", 9)));
    }

    #[test]
    fn the_oldest_are_forgotten() {
        let mut tombstones = Tombstones::default();
        (0..=REMEMBERED).for_each(|uid| tombstones.add(&object(&uid.to_string(), 5)));
        assert!(!tombstones.has(&object("0", 5)) && tombstones.has(&object("1", 5)));
    }
}
