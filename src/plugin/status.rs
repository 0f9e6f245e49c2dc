//! What a record means, in words.

use super::{
    change::Answer,
    clock::{Clock, brief},
    seen::Seen,
};
use crate::{
    base::Length,
    hold::{Hold, Record, Warning},
};

/// ", owner NAME", if there is one.
pub fn owned(record: &Record) -> String {
    record.requests.owner().map(|owner| format!(", owner {owner}")).unwrap_or_default()
}

/// The warnings of a record, without the reminder that the time left gives anyway.
pub fn warnings(seen: &Seen) -> impl Iterator<Item = String> {
    seen.warnings().filter(|warning| !matches!(warning, Warning::ExpiresSoon { .. })).map(Warning::to_string)
}

pub fn held(clock: &Clock, seen: &Seen, record: &Record, hold: &Hold) -> Answer {
    let mut notes: Vec<String> = warnings(seen).collect();
    let fate = seen.fate_at_deadline();
    notes.extend(fate.destroys_vm().then(|| format!("At the end {fate}")));
    Answer { word: "held", rest: format!(" until {}{}", clock.countdown(hold.deadline), owned(record)), notes }
}

pub fn armed(clock: &Clock, seen: &Seen, record: &Record, length: Length) -> Answer {
    let (request, mut notes): (_, Vec<String>) = (record.requests.on(seen.carrier), warnings(seen).collect());
    if request.length.is_some_and(|wanted| wanted > length) {
        notes.push(Warning::Cut { limit: length }.to_string());
    }
    let term = match request.until {
        Some(until) => format!("until {}, or for {} if it fails after that", clock.show(until), brief(length)),
        None => format!("for {}", brief(length)),
    };
    Answer { word: "armed", rest: format!(": if it fails, it is held {term}{}", owned(record)), notes }
}
