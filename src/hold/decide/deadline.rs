//! When a hold ends.

use jiff::Timestamp;

use super::Plan;
use crate::hold::{Condition, Hold, Length, PeerStamp, Reading, Warning};

/// How far ahead the guard of a frozen, overdue hold is set, and how early that is renewed.
const OVERTIME: Length = Length::hours(1);
const OVERTIME_RENEWAL: Length = Length::minutes(10);

impl Plan<'_> {
    /// The deadline that the requests give: the later one, if both objects ask.
    fn requested(&self, hold: &Hold) -> Timestamp {
        let usual = hold.terms.timeout.after(hold.start);
        let has_failed = hold.condition != Condition::Healthy;
        let named = self.record.requests.both().into_iter().zip(hold.joined_late).filter_map(|(asked, joined)| {
            if asked.holds(has_failed) {
                let until = asked.until.filter(|until| *until > hold.start);
                let length = asked.length.map(|length| length.after(joined.unwrap_or(hold.start)));
                return Some(until.or(length).unwrap_or(usual));
            }
            // A length that stands alone applies to a hold with another cause, but not one that waits for a failure.
            asked.deadline(hold.start).filter(|_| !asked.holds(true))
        });
        named.max().unwrap_or(usual)
    }

    pub(super) fn set_first_deadline(&self, hold: &mut Hold) {
        hold.requested = self.requested(hold);
        let names_length = self.record.requests.both().iter().any(|asked| asked.deadline(hold.start).is_some());
        if self.is_inherited() && !names_length {
            hold.adopted = self.facts.machine.peer.and_then(|peer| peer.deadline);
            if let (Some(adopted), None) = (hold.adopted, self.facts.settings.max_timeout.written()) {
                hold.terms.limit = hold.terms.limit.max(Length::between(hold.start, adopted));
            }
        }
        hold.deadline = asked_for(hold).min(hold.terms.limit.after(hold.start));
    }

    fn note_latecomers(&self, hold: &mut Hold) {
        let Some((stored, was)) = self.facts.machine.record.record().and_then(|r| Some((r, r.hold()?))) else { return };
        let sides = self.record.requests.both().into_iter().zip(stored.requests.both());
        for ((asked, before), joined) in sides.zip(&mut hold.joined_late) {
            if !asked.holds(hold.condition != Condition::Healthy) {
                *joined = None;
            } else if !before.holds(was.condition != Condition::Healthy) {
                *joined = asked.length.filter(|length| length.after(hold.start) <= self.now).map(|_| self.now);
            }
        }
    }

    /// Follows the requests, edits of the pool manager's own deadline, and written limits.
    pub(super) fn move_deadline(&mut self, hold: &mut Hold) {
        let before = asked_for(hold);
        self.note_latecomers(hold);
        let requested = self.requested(hold);
        if requested != hold.requested {
            (hold.requested, hold.adopted) = (requested, None);
        }
        let edit =
            self.facts.machine.peer.filter(|peer| peer.stamp == PeerStamp::Edited).and_then(|peer| peer.deadline);
        // As with a request, a time before the start is more likely a wrong year than a release.
        if edit.is_some_and(|edit| edit > hold.start) && edit != hold.peer_edit {
            (hold.peer_edit, hold.adopted) = (edit, edit);
        }
        if let Some(limit) = self.facts.settings.max_timeout.written() {
            // A limit that merely rises, perhaps because a policy was deleted, moves nothing until somebody asks.
            let asked_anew = asked_for(hold) != before;
            hold.terms.limit = if asked_anew { limit } else { limit.min(hold.terms.limit) };
        }
        let deadline = asked_for(hold).min(hold.terms.limit.after(hold.start));
        if deadline < hold.deadline {
            self.confirm();
        }
        hold.deadline = deadline;
    }

    /// Keeps the guard up for a hold that outlasts its deadline because it is frozen.
    pub(super) fn extend_guard(&mut self, hold: &mut Hold) {
        if !self.is_frozen() {
            hold.overtime = None;
        } else if self.reached(OVERTIME_RENEWAL.before(hold.guarded_until())) {
            hold.overtime = Some(OVERTIME.after(self.now));
        }
    }

    pub(super) fn warn_of_deadline(&mut self, hold: &Hold) {
        if asked_for(hold) > hold.deadline {
            self.record.warnings.insert(Warning::Cut { limit: hold.terms.limit });
        }
        let requests = self.facts.node.iter().map(|node| &node.request).chain([&self.facts.machine.request]);
        for request in requests {
            if let Reading::Read(until) = request.until
                && until <= hold.start
            {
                self.record.warnings.insert(Warning::DeadlineIgnored { until });
            }
        }
        if hold.reminder().is_some_and(|time| self.reached(time)) {
            self.record.warnings.insert(Warning::ExpiresSoon { deadline: hold.deadline });
        }
    }
}

pub(super) fn asked_for(hold: &Hold) -> Timestamp {
    hold.adopted.unwrap_or(hold.requested)
}
