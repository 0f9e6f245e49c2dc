//! The deadline that the requests give, and the notice that it gets if it would destroy the VM by surprise.

use jiff::Timestamp;

use super::{confirm::Unconfirmed, given::Given};
use crate::{
    base::Length,
    hold::{
        Condition, CutReason, EffectiveRequest, Hold, Mode, NodeWatch, PeerStamp, Record,
        record::{Cut, takes_part, term},
    },
};

/// How far ahead the guard of an overdue hold is set, and how early that is renewed.
const OVERTIME: Length = Length::hours(1);
const OVERTIME_RENEWAL: Length = Length::minutes(10);
/// A deadline that is set at most this far in the past means "now". An earlier one is more likely a wrong day or zone.
const ABOUT_NOW: Length = Length::minutes(1);

/// The deadline that the requests give: the later one, if both objects ask.
fn requested(given: &Given, record: &Record, hold: &Hold) -> Timestamp {
    if is_weakened(given, record, hold) {
        return hold.start;
    }
    let named = record.requests.both().into_iter().zip(hold.joined_late).filter_map(|(asked, joined)| {
        if takes_part(asked, hold) {
            Some(term::given_by(asked, joined, hold))
        } else {
            term::named_by(asked, joined, hold).filter(|_| sets_terms(asked, hold))
        }
    });
    named.max().unwrap_or_else(|| term::usual(hold))
}

/// Whether `now` has become `when-failed` on a detached machine that has not failed, which is not meant as a release.
pub fn is_weakened(given: &Given, record: &Record, hold: &Hold) -> bool {
    // A hold that has no `now` in its record and still runs was weakened earlier.
    let was_weakened = given.stored.is_some_and(|stored| !stored.requests.any(Mode::Now)) && hold.trigger.is_manual();
    let is_weakened = |(asked, before): (&EffectiveRequest, &EffectiveRequest)| {
        asked.mode == Some(Mode::WhenFailed) && (before.is_for_now() || was_weakened)
    };
    record.placement.is_outside()
        && hold.condition == Condition::Healthy
        && !record.requests.any(Mode::Now)
        && edits(given, record).any(is_weakened)
}

pub fn set_first_deadline(given: &Given, record: &Record, hold: &mut Hold) {
    hold.requested = requested(given, record, hold);
    let names_length = record.requests.both().iter().any(|asked| asked.deadline(hold.start).is_some());
    if given.is_inherited() && !names_length {
        hold.adopted = given.machine.peer.map(|peer| peer.deadline);
        if let (Some(adopted), None) = (hold.adopted, given.settings.max_timeout.written()) {
            hold.terms.limit = hold.terms.limit.max(Length::between(hold.start, adopted));
        }
    }
}

/// The hold with the deadline that the requests, or an edit of the pool manager's own deadline, now give.
pub fn follow_requests(given: &Given, record: &Record, was: &Hold) -> Hold {
    let mut hold = was.clone();
    follow_lengths(given, record, &mut hold);
    let requested = requested(given, record, &hold);
    if requested != hold.requested {
        (hold.requested, hold.adopted) = (requested, None);
    }
    let edit = given.machine.peer.filter(|peer| peer.stamp == PeerStamp::Edited).map(|peer| peer.deadline);
    // As with a request, a time before the start is more likely a wrong year than a release.
    if edit.is_some_and(|edit| edit > hold.start) && edit != hold.peer_edit {
        (hold.peer_edit, hold.adopted) = (edit, edit);
    }
    // A limit that merely rises, perhaps because a policy was deleted, moves nothing until somebody asks.
    if let Some(limit) = given.settings.max_timeout.written().filter(|_| hold.asked_for() != was.asked_for()) {
        hold.terms.limit = hold.terms.limit.max(limit);
    }
    hold.cuts = Vec::from_iter(reprieve(given, record, &hold, was));
    hold
}

/// The cut that stands in for a deadline which would destroy the VM without notice.
fn reprieve(given: &Given, record: &Record, hold: &Hold, was: &Hold) -> Option<Cut> {
    let (granted, destroys_vm) = (hold.granted(), given.fate(&record.placement, hold).destroys_vm());
    let notice = |reason: CutReason, latest: Timestamp| Cut {
        reason,
        at: reason.notice(hold.terms.expiry_warning).after(given.now).min(latest),
        is_notice: true,
    };
    let is_thawed = was.was_frozen && !given.is_frozen() && was.own_end() <= given.now && granted <= given.now;
    let cut = if is_thawed && destroys_vm {
        Some(notice(CutReason::Thaw, Timestamp::MAX))
    } else if granted == was.granted() {
        was.reprieve()
    } else {
        let reason = if is_weakened(given, record, hold) { CutReason::RequestWeakened } else { CutReason::TermEdited };
        (destroys_vm && !is_meant(given, record, hold, was)).then(|| notice(reason, was.own_end()))
    };
    cut.filter(|cut| granted < cut.at)
}

/// Each request with what it was before.
fn edits<'a>(
    given: &Given<'a>,
    record: &'a Record,
) -> impl Iterator<Item = (&'a EffectiveRequest, &'a EffectiveRequest)> {
    record.requests.both().into_iter().zip(given.stored.into_iter().flat_map(|stored| stored.requests.both()))
}

/// Sets where each request's length counts from. If the length is already used up when it is written, it counts from
/// now.
fn follow_lengths(given: &Given, record: &Record, hold: &mut Hold) {
    let Some(was) = given.stored_hold() else { return };
    for (side, (asked, before)) in edits(given, record).enumerate() {
        let Some(length) = asked.length.filter(|_| sets_terms(asked, hold)) else {
            hold.joined_late[side] = None;
            continue;
        };
        let joins = takes_part(asked, hold) && !takes_part(before, was);
        if joins || asked.length != before.length {
            // An edited length counts from the start again, if that takes nothing from the hold.
            let from = hold.joined_late[side].filter(|_| !joins && length.after(hold.start) < was.own_end());
            let is_used_up = length.after(from.unwrap_or(hold.start)) <= given.now;
            hold.joined_late[side] = if is_used_up { Some(given.now) } else { from };
        }
    }
}

/// Whether somebody has just named the new deadline, or released the request that reached beyond it. It is not
/// meant if it is long past, or if it is only what is left after something else was removed.
fn is_meant(given: &Given, record: &Record, hold: &Hold, was: &Hold) -> bool {
    let deadline = hold.asked_for();
    let is_plausible = deadline >= ABOUT_NOW.before(given.now);
    let by_request = edits(given, record).zip(hold.joined_late).any(|((asked, before), from)| {
        let is_released = takes_part(before, was) && matches!(asked.mode, None | Some(Mode::Never));
        let names_time = asked.until != before.until && asked.until == Some(deadline) && is_plausible;
        let by_length = asked.length.map(|length| length.after(from.unwrap_or(hold.start)));
        let is_new = asked.length != before.length || from == Some(given.now);
        is_released || names_time || (is_new && by_length == Some(deadline))
    });
    (by_request && !is_weakened(given, record, hold)) || (hold.peer_edit != was.peer_edit && is_plausible)
}

/// Keeps the guard up for a hold that outlasts its deadline, because it is frozen or its ending cannot be confirmed.
pub fn extend_guard(given: &Given, hold: &mut Hold, unconfirmed: Option<Unconfirmed>) {
    let is_overdue = hold.own_end() <= given.now;
    if let Some(renewal) = guard_renewal(given, hold, unconfirmed) {
        if renewal <= given.now {
            hold.overtime = Some(OVERTIME.after(given.now));
        }
    } else if !is_overdue {
        // An overdue hold keeps its overtime while its ending waits for the slower clock.
        hold.overtime = None;
    }
    hold.was_frozen = hold.overtime.is_some() && (given.is_frozen() || (hold.was_frozen && is_overdue));
}

/// When the guard must be extended, if the hold cannot end for now. That is before the deadline, since afterwards it is
/// a race with the pool manager.
pub fn guard_renewal(given: &Given, hold: &Hold, unconfirmed: Option<Unconfirmed>) -> Option<Timestamp> {
    let cannot_read = matches!(unconfirmed, Some(Unconfirmed::ReadFailed(_))) || given.nodes != NodeWatch::Up;
    (cannot_read || given.is_frozen()).then(|| OVERTIME_RENEWAL.before(hold.guarded_until()))
}

/// Whether a request's `for` and `until` apply to this hold. They do even without a mode, but not while the request
/// still waits for a failure.
fn sets_terms(asked: &EffectiveRequest, hold: &Hold) -> bool {
    takes_part(asked, hold) || !asked.is_request()
}
