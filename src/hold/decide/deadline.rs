//! The deadline that the requests give, and the notice that it gets if it would destroy the VM by surprise.

use jiff::Timestamp;

use super::{Plan, confirm::Check};
use crate::{
    base::Length,
    hold::{
        Condition, CutReason, EffectiveRequest, Hold, Mode, NodeWatch, PeerStamp, Warning,
        record::{Cut, takes_part, term},
        request::Reading,
    },
};

/// How far ahead the guard of an overdue hold is set, and how early that is renewed.
const OVERTIME: Length = Length::hours(1);
const OVERTIME_RENEWAL: Length = Length::minutes(10);
/// A deadline that is set no further back than this means "now". One before that is more likely a wrong day or zone.
const ABOUT_NOW: Length = Length::minutes(1);

impl Plan<'_> {
    /// The deadline that the requests give: the later one, if both objects ask.
    fn requested(&self, hold: &Hold) -> Timestamp {
        if self.is_weakened(hold) {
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

    /// Whether `now` has become `when-failed` on a detached machine that has not failed, which is not meant as a release.
    pub(super) fn is_weakened(&self, hold: &Hold) -> bool {
        // A hold that has no `now` in its record and still runs was weakened earlier.
        let was_weakened =
            self.stored.is_some_and(|stored| !stored.requests.any(Mode::Now)) && hold.trigger.is_manual();
        let is_weakened = |(asked, before): (&EffectiveRequest, &EffectiveRequest)| {
            asked.mode == Some(Mode::WhenFailed) && (before.is_for_now() || was_weakened)
        };
        self.record.placement.is_outside()
            && hold.condition == Condition::Healthy
            && !self.record.requests.any(Mode::Now)
            && self.edits().any(is_weakened)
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
    }

    /// Follows the requests, edits of the pool manager's own deadline, and the pool's cuts.
    pub(super) fn move_deadline(&mut self, hold: &mut Hold) {
        let was = hold.clone();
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
        // A limit that merely rises, perhaps because a policy was deleted, moves nothing until somebody asks.
        if let Some(limit) = self.facts.settings.max_timeout.written().filter(|_| hold.asked_for() != was.asked_for()) {
            hold.terms.limit = hold.terms.limit.max(limit);
        }
        hold.cuts = Vec::from_iter(self.reprieve(hold, &was));
        self.follow_cuts(hold, &was);

        if hold.ends_at() < was.ends_at() && self.look_into(Check::OnNode).is_err() {
            // The edit stays unread, so that it is judged as an edit once the Node can be read.
            *hold = was;
            self.record.requests = self.stored.map(|stored| stored.requests.clone()).unwrap_or_default();
        }
    }

    /// The cut that stands in for a deadline which would destroy the VM without notice.
    fn reprieve(&self, hold: &Hold, was: &Hold) -> Option<Cut> {
        let (granted, destroys_vm) = (hold.granted(), self.fate(hold).destroys_vm());
        let notice = |reason: CutReason, latest: Timestamp| Cut {
            reason,
            at: reason.notice(hold.terms.expiry_warning).after(self.now).min(latest),
            is_notice: true,
        };
        let is_thawed = was.was_frozen && !self.is_frozen() && was.own_end() <= self.now && granted <= self.now;
        let cut = if is_thawed && destroys_vm {
            Some(notice(CutReason::Thaw, Timestamp::MAX))
        } else if granted == was.granted() {
            was.reprieve()
        } else {
            let reason = if self.is_weakened(hold) { CutReason::RequestWeakened } else { CutReason::TermEdited };
            (destroys_vm && !self.is_meant(hold, was)).then(|| notice(reason, was.own_end()))
        };
        cut.filter(|cut| granted < cut.at)
    }

    /// Each request with what it was before.
    fn edits(&self) -> impl Iterator<Item = (&EffectiveRequest, &EffectiveRequest)> {
        self.record.requests.both().into_iter().zip(self.stored.into_iter().flat_map(|stored| stored.requests.both()))
    }

    /// A length that is used up when it joins the hold or is edited counts from then.
    fn follow_lengths(&self, hold: &mut Hold) {
        let Some(was) = self.stored.and_then(|stored| stored.hold()) else { return };
        for (side, (asked, before)) in self.edits().enumerate() {
            let Some(length) = asked.length.filter(|_| sets_terms(asked, hold)) else {
                hold.joined_late[side] = None;
                continue;
            };
            let joins = takes_part(asked, hold) && !takes_part(before, was);
            if joins || asked.length != before.length {
                // An edited length counts from the start again, if that takes nothing from the hold.
                let from = hold.joined_late[side].filter(|_| !joins && length.after(hold.start) < was.own_end());
                let is_used_up = length.after(from.unwrap_or(hold.start)) <= self.now;
                hold.joined_late[side] = if is_used_up { Some(self.now) } else { from };
            }
        }
    }

    /// Whether somebody has just named the new deadline, or released the request that reached beyond it. It is not
    /// meant if it is long past, or if it is only what is left after something else was removed.
    fn is_meant(&self, hold: &Hold, was: &Hold) -> bool {
        let deadline = hold.asked_for();
        let is_plausible = deadline >= ABOUT_NOW.before(self.now);
        let by_request = self.edits().zip(hold.joined_late).any(|((asked, before), from)| {
            let is_released = takes_part(before, was) && matches!(asked.mode, None | Some(Mode::Never));
            let names_time = asked.until != before.until && asked.until == Some(deadline) && is_plausible;
            let by_length = asked.length.map(|length| length.after(from.unwrap_or(hold.start)));
            let is_new = asked.length != before.length || from == Some(self.now);
            is_released || names_time || (is_new && by_length == Some(deadline))
        });
        (by_request && !self.is_weakened(hold)) || (hold.peer_edit != was.peer_edit && is_plausible)
    }

    /// Keeps the guard up for a hold that outlasts its deadline, because it is frozen or its ending lacks evidence.
    pub(super) fn extend_guard(&mut self, hold: &mut Hold) {
        let is_overdue = hold.own_end() <= self.now;
        // Once the deadline has passed it is a race with the pool manager, so an outage counts from before that.
        if self.is_frozen() || self.todo.waits_for.is_some() || self.facts.nodes != NodeWatch::Up {
            let renewal = OVERTIME_RENEWAL.before(hold.guarded_until());
            self.wake_at(renewal);
            if renewal <= self.now {
                hold.overtime = Some(OVERTIME.after(self.now));
            }
        } else if !is_overdue {
            // An ending that waits a second for the slower clock keeps what it has.
            hold.overtime = None;
        }
        hold.was_frozen = hold.overtime.is_some() && (self.is_frozen() || (hold.was_frozen && is_overdue));
    }

    pub(super) fn warn_of_deadline(&mut self, hold: &Hold) {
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
