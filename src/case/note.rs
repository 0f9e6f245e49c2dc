//! What people add to a case file. Each note is a key of its own in the `ConfigMap`, which the controller never writes,
//! so it can neither overwrite one nor drop one to make room.

use jiff::{Timestamp, fmt::strtime};
use serde::Serialize;

use crate::{guard::notes, hold::Person};

const TIME: &str = "%Y%m%dT%H%M%S%.9f";
/// Ends the key of a note whose name no policy has checked.
const UNCHECKED: &str = ".typed";

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Note {
    pub at: Timestamp,
    pub by: Person,
    pub text: String,
}

impl Note {
    pub const MOST: usize = notes::MOST;
    /// Leaves room for the name.
    pub const MAX_TEXT: usize = notes::MAX_BYTES - 1024;

    /// Reads an entry of a `ConfigMap`, if it is a note. One whose key has no time is dated `otherwise`.
    pub(super) fn read(key: &str, value: &str, otherwise: Timestamp) -> Option<Self> {
        let rest = key.strip_prefix(notes::PREFIX)?;
        let time =
            rest.split_once('Z').and_then(|(time, _)| strtime::parse(format!("{TIME}%z"), format!("{time}+0000")).ok());
        let (by, text) = match value.split_once('\n') {
            Some((name, text)) if key.ends_with(UNCHECKED) => (Person::Typed(name.into()), text),
            Some((name, text)) => (Person::Vouched(name.into()), text),
            None => (Person::Unknown, value),
        };
        Some(Self { at: time.and_then(|time| time.to_timestamp().ok()).unwrap_or(otherwise), by, text: text.into() })
    }

    pub fn entry(&self) -> (String, String) {
        let (name, mark) = match &self.by {
            Person::Vouched(name) => (name.as_str(), ""),
            Person::Typed(name) => (name.as_str(), UNCHECKED),
            Person::Unknown => ("", UNCHECKED),
        };
        (format!("{}{}Z{mark}", notes::PREFIX, self.at.strftime(TIME)), format!("{name}\n{}", self.text))
    }
}
