//! What a record means, in words.

use super::{
    change::News,
    clock::{Clock, brief},
    scope::Seen,
};
use crate::hold::{Hold, Length, Record, Warning};

/// What the end of its hold does to a machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Survives,
    /// It has failed, or is about to, and its pool manager is free to act on that.
    LetGo,
    DeletedUnlessNeeded,
    Deleted,
}

impl Fate {
    pub fn of(seen: &Seen) -> Self {
        let is_down = seen.is_unready || seen.hold().is_some_and(|hold| hold.condition.is_down());
        match (seen.record().is_some_and(|record| record.placement.is_outside()), is_down) {
            (true, true) => Self::Deleted,
            (true, false) => Self::DeletedUnlessNeeded,
            (false, true) => Self::LetGo,
            (false, false) => Self::Survives,
        }
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::Survives => "the node stays in its pool, and the hold's marks are removed",
            Self::LetGo => "the node is unhealthy, so its pool manager or the autoscaler deletes the VM",
            Self::DeletedUnlessNeeded => "the VM is deleted, unless its set is short of machines and takes it back",
            Self::Deleted => "the VM is deleted",
        }
    }
}

/// ", owner NAME", if there is one.
pub fn owned(record: &Record) -> String {
    record.requests.owner().map(|owner| format!(", owner {owner}")).unwrap_or_default()
}

/// The warnings of a record, without the reminder that the time left gives anyway.
pub fn warnings(record: &Record) -> impl Iterator<Item = String> {
    record.warnings.iter().filter(|warning| !matches!(warning, Warning::ExpiresSoon { .. })).map(Warning::to_string)
}

/// A running hold.
pub fn held(clock: &Clock, seen: &Seen, record: &Record, hold: &Hold) -> News {
    let mut notes: Vec<String> = warnings(record).collect();
    let fate = Fate::of(seen);
    notes.extend((fate != Fate::Survives).then(|| format!("At the end {}", fate.words())));
    News { word: "held", rest: format!(" until {}{}", clock.countdown(hold.deadline), owned(record)), notes }
}

/// A request that waits for a failure.
pub fn armed(clock: &Clock, seen: &Seen, record: &Record, length: Length) -> News {
    let (asked, mut notes): (_, Vec<String>) = (seen.carrier.asked(record), warnings(record).collect());
    if asked.length.is_some_and(|asked| asked > length) {
        notes.push(Warning::Cut { limit: length }.to_string());
    }
    let term = match asked.until {
        Some(until) => format!("until {}, or for {} if it fails after that", clock.show(until), brief(length)),
        None => format!("for {}", brief(length)),
    };
    News { word: "armed", rest: format!(": if it fails, it is held {term}{}", owned(record)), notes }
}
