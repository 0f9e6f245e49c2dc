//! The reasons that a pool has to end a hold early. Each is worked out afresh in every decision, so a cut is withdrawn
//! as soon as its reason has gone.

use jiff::Timestamp;

use super::{
    given::{Given, OrRead},
    placement, workloads,
};
use crate::hold::{
    CutReason, Hold, Record,
    record::{Cut, DEBOUNCE},
};

/// Brings the pool's cuts up to date, and the deadline with them. `was` is the hold as it is stored.
pub fn follow(given: &Given, record: &Record, hold: &mut Hold, was: &Hold) -> OrRead<()> {
    let mut cuts = Vec::from_iter(hold.reprieve());
    if given.is_frozen() {
        // No cut ends a frozen hold. The others are worked out again after the thaw, but the facts will no longer show
        // that the slot was taken, so that cut is kept without a time.
        let waiting = Cut { reason: CutReason::SlotTaken, at: Timestamp::MAX, is_notice: false };
        cuts.extend(was.cut(waiting.reason).map(|_| waiting));
    } else {
        let destroys_vm = given.fate(&record.placement, hold).destroys_vm();
        for due in reasons(given, record, hold, was)? {
            cuts.push(with_notice(due, was.cut(due.0), hold, destroys_vm, given.now));
        }
    }
    hold.cuts = cuts;
    hold.deadline = hold.ends_at();
    if let Some(at) = given.hibernates_at.filter(|at| *at < hold.deadline) {
        hold.cuts.push(Cut { reason: CutReason::Hibernation, at, is_notice: false });
        hold.deadline = at;
    }
    Ok(())
}

/// Each reason that applies now, with the time at which it would end the hold if it gave no notice.
fn reasons(given: &Given, record: &Record, hold: &Hold, was: &Hold) -> OrRead<Vec<(CutReason, Timestamp)>> {
    let (name, usage, settings) = (&given.machine.name, given.usage, given.settings);
    let lower_limit = settings.max_timeout.written().filter(|limit| *limit < hold.terms.limit);
    let is_unasked = !hold.trigger.is_manual();
    let at_once = |applies: bool| applies.then_some(Timestamp::UNIX_EPOCH);
    let reasons = [
        (CutReason::MaxTimeout, lower_limit.map(|limit| limit.after(hold.start))),
        (CutReason::Count, at_once(usage.is_over_count(name, hold.trigger, settings))),
        (CutReason::Budget, at_once(is_unasked && usage.is_over_budget(name, settings))),
        (CutReason::SlotTaken, at_once(is_unasked && usage.lacks_slot(name, settings))),
        (CutReason::Displaced, at_once(placement::is_in_the_way(given, record, hold, was)?)),
        (CutReason::Volume, at_once(workloads::must_free_volumes(given, &record.requests, hold))),
    ];
    Ok(reasons.into_iter().filter_map(|(reason, from)| Some((reason, from?))).collect())
}

/// Stores the pool's present limits in the hold, to tell later whether one was lowered. Also forgets whose slot this
/// hold took, once that other hold has its cut.
pub fn follow_limits(given: &Given, hold: &mut Hold) {
    let (usage, settings) = (given.usage, given.settings);
    hold.admission.take_if(|_| hold.trigger.is_manual());
    if let Some(seen) = hold.admission.as_mut().filter(|_| !given.is_frozen()) {
        usage.readmit(seen, hold.trigger, settings);
    }
    hold.takes_slot_of.take_if(|other| !usage.awaits_notice(other, settings));
}

/// Whether a cut whose time has come may end the hold in this decision.
pub fn may_end(given: &Given, hold: &Hold, reason: CutReason) -> bool {
    match reason {
        // The pool ranks its holds by their stored records, so an extension must be stored first.
        CutReason::Count | CutReason::Budget | CutReason::SlotTaken => {
            given.stored_hold().is_some_and(|was| was.granted() == hold.granted())
        }
        CutReason::Displaced => !given.usage.frees_replacement(),
        // After a restart, wait until the drain has looked at the volumes again.
        CutReason::Volume => workloads::drain_report(given).is_some(),
        CutReason::MaxTimeout => true,
        // The first three end the hold as its own deadline, and a hibernation is only a forecast.
        CutReason::TermEdited | CutReason::RequestWeakened | CutReason::Thaw | CutReason::Hibernation => false,
    }
}

/// The cut for a reason that would end the hold at `from`, which may be long past. `before` is the stored cut with the
/// same reason.
fn with_notice(
    (reason, from): (CutReason, Timestamp),
    before: Option<Cut>,
    hold: &Hold,
    destroys_vm: bool,
    now: Timestamp,
) -> Cut {
    if let Some(notice) = before.filter(|before| before.is_notice && from <= before.at) {
        return notice;
    }
    // If the machine fails during the debounce, the cut would now destroy its VM, so it gets the full notice.
    let is_debounce = |before: &Cut| from < before.at && before.at <= DEBOUNCE.after(now);
    let shown = before.filter(|before| !(destroys_vm && is_debounce(before))).map(|before| before.at);
    // Keep a time that was already shown. Under a lower `maxTimeout`, the notice also never outlasts the hold's own
    // end.
    let latest = shown.into_iter().chain((reason == CutReason::MaxTimeout).then(|| hold.own_end()));
    let period = if destroys_vm { reason.notice(hold.terms.expiry_warning) } else { DEBOUNCE };
    let at = from.max(latest.fold(period.after(now), Timestamp::min));
    Cut { reason, at, is_notice: destroys_vm && at > from }
}
