//! What a record means, in words.

use super::{
    action::Answer,
    clock::{Clock, brief},
    seen::Seen,
    session::Session,
};
use crate::{
    base::Length,
    heartbeat::Heartbeat,
    hold::{Cause, DrainMode, Hold, Record, Warning},
};
use jiff::Timestamp;

/// ", owner NAME", if there is one.
pub fn owned(record: &Record) -> String {
    record.owner().map(|owner| format!(", owner {owner}")).unwrap_or_default()
}

/// The warnings of a record, without the reminder that the time left gives anyway.
pub fn warnings(seen: &Seen) -> impl Iterator<Item = String> {
    seen.warnings().filter(|warning| !matches!(warning, Warning::ExpiresSoon { .. })).map(Warning::to_string)
}

/// A warning that the object had before the command would only bury what has changed, unless it gives notice.
pub fn news(before: &Seen, seen: &Seen) -> Vec<String> {
    let is_news = |warning: &&Warning| match warning {
        Warning::ExpiresSoon { .. } => false,
        Warning::NoticeGiven { .. } => true,
        _ => before.warnings().all(|known| known != *warning),
    };
    seen.warnings().filter(is_news).map(Warning::to_string).collect()
}

pub fn held(clock: &Clock, before: &Seen, seen: &Seen, record: &Record, hold: &Hold) -> Answer {
    let mut notes = Vec::new();
    if let Some((old, was)) = before.record().zip(before.hold()) {
        notes.extend((was.deadline != hold.deadline).then(|| format!("Its deadline was {}", clock.show(was.deadline))));
        let (from, to) = (was.drain_mode(&old.requests), hold.drain_mode(&record.requests));
        notes.extend((from != to).then(|| format!("Its drain mode changed from {} to {}", from.name(), to.name())));
    }
    let fate = seen.fate_at_deadline();
    notes.extend(fate.destroys_vm().then(|| format!("At the end {fate}")));
    notes.extend(news(before, seen));
    Answer { notes, ..Answer::new("held", &format!(" until {}{}", clock.countdown(hold.deadline), owned(record))) }
}

/// What is wrong with a node that is in service all the same.
pub fn uncounted_faults(seen: &Seen) -> Option<String> {
    let is_in_service = seen.not_ready_since.is_none() && seen.hold().is_none_or(|hold| !hold.condition.is_failed());
    let faults = seen.faults.iter().map(Cause::brief).collect::<Vec<_>>().join(", ");
    (is_in_service && !faults.is_empty()).then(|| {
        let advice = if seen.is_cordoned { "" } else { ". To keep new pods off it, cordon it" };
        format!("It reports {faults}, but does not count as failed, so it keeps its pods{advice}")
    })
}

/// Says that a hold ends before the time that the user has named, if it does.
pub fn cut_short(clock: &Clock, hold: &Hold, wanted: Timestamp) -> Option<String> {
    let [given, asked] = [hold.deadline, wanted].map(|time| clock.show(time));
    let why = hold.cut_by().map(|cut| format!(" (cut by: {})", cut.label())).unwrap_or_default();
    (hold.deadline < wanted).then(|| format!("it is held only until {given}, and not until {asked} as you asked{why}"))
}

pub fn armed(clock: &Clock, before: &Seen, seen: &Seen, record: &Record, length: Length) -> Answer {
    let request = record.requests.on(seen.carrier);
    let term = match request.until {
        Some(until) => format!("until {}, or for {} if it fails after that", clock.show(until), brief(length)),
        None => format!("for {}", brief(length)),
    };
    let mut answer = Answer::new("armed", &format!(": if it fails, it is held {term}{}", owned(record)));
    answer.notes = news(before, seen);
    if let Some(wanted) = request.length.filter(|wanted| *wanted > length) {
        answer.notes.push(Warning::Cut { limit: length }.to_string());
        answer.shortfalls.push(format!(
            "it would be held for only {}, and not for {} as you asked",
            brief(length),
            brief(wanted)
        ));
    }
    answer
}

impl Session {
    /// When a node that is not ready will count as failed.
    pub async fn coming_failure(&self, seen: &Seen) -> Option<String> {
        let (since, pool) = (seen.failing_since()?, &seen.record()?.pool);
        let heartbeats = Heartbeat::all(&self.scope.api, &self.found_case_namespace().await).await.unwrap_or_default();
        let when = heartbeats.iter().filter_map(|heartbeat| heartbeat.overview.as_ref()).find_map(|overview| {
            let settings = overview.settings_of(overview.pools.iter().find(|it| it.name == *pool)?);
            let after: Length = settings.iter().find(|it| it.key == "failedAfter")?.value.parse().ok()?;
            let at = || format!("at {} (failedAfter)", self.clock.exact(after.after(since)));
            Some(overview.failure_rule.as_ref().map_or_else(at, |rule| format!("when {rule}")))
        });
        let when = when.unwrap_or_else(|| "if that lasts".into());
        let mode = seen.record().zip(seen.hold()).map(|(record, hold)| hold.drain_mode(&record.requests));
        let drain = if mode > Some(DrainMode::Never) {
            ". It is then drained, unless you hold it with --drain never"
        } else {
            ""
        };
        Some(format!("It has not been ready since {}, and counts as failed {when}{drain}", self.clock.exact(since)))
    }
}
