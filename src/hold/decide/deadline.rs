//! When a hold ends, and the notice that an edit gives if it would destroy the VM at once.

use jiff::Timestamp;

use super::Plan;
pub(super) use crate::hold::term::{latest, takes_part};
use crate::hold::{
    Caution, EffectiveRequest, Hold, Length, Mode, NodeWatch, PeerStamp, Reading, Warning,
    caution::Edit,
    evidence::{Ground, LIMIT_PATIENCE, limit_stands_from},
    term,
};

/// How far ahead the guard of an overdue hold is set, and how early that is renewed.
const OVERTIME: Length = Length::hours(1);
const OVERTIME_RENEWAL: Length = Length::minutes(10);
/// A deadline that is set no further back than this means "now". One before that is more likely a wrong day or zone.
const ABOUT_NOW: Length = Length::minutes(1);

impl Plan<'_> {
    /// The deadline that the requests give: the later one, if both objects ask.
    fn requested(&self, hold: &Hold) -> Timestamp {
        if self.addendum.request_weakened {
            return hold.start;
        }
        let named = self.record.requests.both().into_iter().zip(hold.joined_late).filter_map(|(asked, joined)| {
            if takes_part(asked, hold) {
                Some(term::given_by(asked, joined, hold))
            } else {
                term::named_by(asked, joined, hold).filter(|_| sets_terms(asked, hold))
            }
        });
        named.max().unwrap_or_else(|| term::usual(hold))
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
        hold.deadline = asked_for(hold).min(latest(hold));
    }

    /// Follows the requests, edits of the pool manager's own deadline, and written limits.
    pub(super) fn move_deadline(&mut self, hold: &mut Hold) {
        let (was, addendum) = (hold.clone(), self.addendum.clone());
        self.follow_lengths(hold);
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
        self.follow_limit(hold, asked_for(hold) != asked_for(&was));

        let notice =
            self.fate(hold).destroys_vm().then(|| hold.terms.expiry_warning.max(LIMIT_PATIENCE).after(self.now));
        // A deadline that comes closer stops at `floor`. One that was on notice already stays where it was shown.
        let approach = |new: Timestamp, old: Timestamp, floor: Timestamp| {
            new.max(if new == old { was.deadline } else { was.deadline.min(floor) })
        };
        let floor = notice.filter(|_| !self.is_meant(hold, &was)).unwrap_or(self.now);
        let by_request = approach(asked_for(hold), asked_for(&was), floor);
        let by_limit =
            approach(latest(hold), latest(&was), limit_stands_from(self.now).max(notice.unwrap_or(self.now)));
        hold.deadline = by_request.min(by_limit).min(self.give_way_to_volumes(hold).unwrap_or(Timestamp::MAX));

        if hold.deadline < was.deadline && self.look_into(Ground::OnNode).is_err() {
            // The edit stays unread, so that it is judged as an edit once the Node can be read.
            (*hold, self.addendum) = (was, addendum);
            self.record.requests = self.stored.map(|stored| stored.requests.clone()).unwrap_or_default();
        }
    }

    /// Each request with what it was before.
    fn edits(&self) -> impl Iterator<Item = (&EffectiveRequest, &EffectiveRequest)> {
        self.record.requests.both().into_iter().zip(self.stored.into_iter().flat_map(|stored| stored.requests.both()))
    }

    /// A length that is used up when it joins the hold or is edited counts from then.
    fn follow_lengths(&mut self, hold: &mut Hold) {
        let Some(was) = self.stored.and_then(|stored| stored.hold()) else { return };
        let mut from_edit = self.addendum.counts_from_edit;
        for (side, (asked, before)) in self.edits().enumerate() {
            let (from, is_from_edit) = (hold.joined_late[side], from_edit[side]);
            let Some(length) = asked.length.filter(|_| sets_terms(asked, hold)) else {
                (hold.joined_late[side], from_edit[side]) = (None, false);
                continue;
            };
            let joins = takes_part(asked, hold) && !takes_part(before, was);
            if !joins && asked.length == before.length {
                continue;
            }
            // An edit that is taken back counts from the start again, if that takes nothing from the hold.
            let starts_over = joins || (is_from_edit && length.after(hold.start) >= hold.deadline);
            let from = from.filter(|_| !starts_over);
            (hold.joined_late[side], from_edit[side]) = if length.after(from.unwrap_or(hold.start)) <= self.now {
                (Some(self.now), !joins)
            } else {
                (from, is_from_edit && from.is_some())
            };
        }
        self.addendum.counts_from_edit = from_edit;
    }

    /// A limit that merely rises, perhaps because a policy was deleted, moves nothing until somebody asks. But a cut
    /// that costs a VM, or ends a hold at once, can be taken back.
    fn follow_limit(&mut self, hold: &mut Hold, is_asked_anew: bool) {
        let former = self.addendum.former_limit.unwrap_or(hold.terms.limit);
        hold.terms.limit = match self.facts.settings.max_timeout.written() {
            Some(limit) if is_asked_anew => limit,
            Some(limit) => limit.min(former),
            None => former,
        };
        let can_be_undone = self.addendum.former_limit.is_some()
            || self.fate(hold).destroys_vm()
            || latest(hold) < limit_stands_from(self.now);
        self.addendum.former_limit = (hold.terms.limit < former && can_be_undone).then_some(former);
    }

    /// Whether somebody has just named the new deadline, or released the request that reached beyond it. It is not
    /// meant if it is long past, or if it is only what is left after something else was removed.
    fn is_meant(&self, hold: &Hold, was: &Hold) -> bool {
        let deadline = asked_for(hold);
        let is_plausible = deadline >= ABOUT_NOW.before(self.now);
        let by_request = self.edits().zip(hold.joined_late).any(|((asked, before), from)| {
            let is_released = takes_part(before, was) && matches!(asked.mode, None | Some(Mode::Never));
            let names_time = asked.until != before.until && asked.until == Some(deadline) && is_plausible;
            let by_length = asked.length.map(|length| length.after(from.unwrap_or(hold.start)));
            let is_new = asked.length != before.length || from == Some(self.now);
            is_released || names_time || (is_new && by_length == Some(deadline))
        });
        (by_request && !self.addendum.request_weakened) || (hold.peer_edit != was.peer_edit && is_plausible)
    }

    /// Keeps the guard up for a hold that outlasts its deadline, because it is frozen or its ending lacks evidence.
    pub(super) fn extend_guard(&mut self, hold: &mut Hold) {
        // Once the deadline has passed it is a race with the pool manager, so an outage counts from before that.
        if !self.is_frozen() && self.todo.waits_for.is_none() && self.facts.nodes == NodeWatch::Up {
            // An ending that waits a second for the slower clock keeps what it has.
            hold.overtime = hold.overtime.filter(|_| hold.deadline <= self.now);
            return;
        }
        let renewal = OVERTIME_RENEWAL.before(hold.guarded_until());
        self.wake_at(renewal);
        if renewal <= self.now {
            hold.overtime = Some(OVERTIME.after(self.now));
        }
    }

    pub(super) fn warn_of_deadline(&mut self, hold: &Hold) {
        if asked_for(hold) > hold.deadline && self.addendum.gives_way_at != Some(hold.deadline) {
            self.record.warnings.insert(Warning::Cut { limit: hold.terms.limit });
        }
        let edit = match () {
            () if latest(hold) < hold.deadline => Some(Edit::MaxTimeout),
            () if self.addendum.request_weakened => Some(Edit::Request),
            () => (asked_for(hold) < hold.deadline).then_some(Edit::Deadline),
        };
        if let Some(edit) = edit.filter(|_| self.fate(hold).destroys_vm()) {
            self.addendum.cautions.insert(Caution::NoticeGiven { edit, deadline: hold.deadline });
        }
        let requests = self.facts.node.iter().map(|node| &node.request).chain([&self.facts.machine.request]);
        for request in requests {
            if let Reading::Read(until) = request.until
                && until <= hold.start
            {
                self.record.warnings.insert(Warning::DeadlineIgnored { until });
            }
        }
        if let Some(reminder) = hold.reminder() {
            self.wake_at(reminder);
            self.record
                .warnings
                .extend((reminder <= self.now).then_some(Warning::ExpiresSoon { deadline: hold.deadline }));
        }
    }
}

/// A length that stands alone applies to a hold with another cause, but not one that still waits for a failure.
fn sets_terms(asked: &EffectiveRequest, hold: &Hold) -> bool {
    takes_part(asked, hold) || !asked.is_request()
}

/// The deadline before any limit.
pub(super) fn asked_for(hold: &Hold) -> Timestamp {
    hold.adopted.unwrap_or(hold.requested)
}
