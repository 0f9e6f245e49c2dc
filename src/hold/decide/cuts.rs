//! The reasons that a pool has to end a hold early. Each is worked out afresh in every decision, so a cut is withdrawn as
//! soon as its reason has gone.

use jiff::Timestamp;

use super::{Plan, confirm::Check, running::Suspicion};
use crate::hold::{
    CutReason, EndReason, HIBERNATION_DELAY, Hold, Record, Warning,
    record::{Cut, DEBOUNCE},
};

impl Plan<'_> {
    /// Brings the pool's cuts up to date, and the deadline with them. `was` is the hold as it is stored.
    pub(super) fn follow_cuts(&mut self, hold: &mut Hold, was: &Hold) {
        let mut cuts = Vec::from_iter(hold.reprieve());
        if self.is_frozen() {
            // Nothing ends now. A taken slot could not be told from the facts afterwards, so that cut waits.
            let waiting = Cut { reason: CutReason::SlotTaken, at: Timestamp::MAX, is_notice: false };
            cuts.extend(was.cut(waiting.reason).map(|_| waiting));
        } else {
            let destroys_vm = self.fate(hold).destroys_vm();
            for (reason, from) in self.reasons(hold, was) {
                cuts.push(Demand { reason, from, destroys_vm }.cut(was.cut(reason), hold, self.now));
            }
        }
        hold.cuts = cuts;
        hold.deadline = hold.ends_at();
        if let Some(at) = self.facts.hibernates_at.filter(|at| *at < hold.deadline) {
            hold.cuts.push(Cut { reason: CutReason::Hibernation, at, is_notice: false });
            hold.deadline = at;
            self.wake_at(HIBERNATION_DELAY.after(at));
        }
    }

    /// Each reason that stands, with the time that it calls for.
    fn reasons(&mut self, hold: &Hold, was: &Hold) -> Vec<(CutReason, Timestamp)> {
        let (name, usage, settings) = (&self.facts.machine.name, self.facts.usage, self.facts.settings);
        let lower_limit = settings.max_timeout.written().filter(|limit| *limit < hold.terms.limit);
        let is_unasked = !hold.trigger.is_manual();
        let at_once = |applies: bool| applies.then_some(Timestamp::UNIX_EPOCH);
        [
            (CutReason::MaxTimeout, lower_limit.map(|limit| limit.after(hold.start))),
            (CutReason::Count, at_once(usage.is_over_count(name, hold.trigger, settings))),
            (CutReason::Budget, at_once(is_unasked && usage.is_over_budget(name, settings))),
            (CutReason::SlotTaken, at_once(is_unasked && usage.lacks_slot(name, settings))),
            (CutReason::Displaced, at_once(self.is_in_the_way(hold, was))),
            (CutReason::Volume, at_once(self.must_free_volumes(hold))),
        ]
        .into_iter()
        .filter_map(|(reason, from)| Some((reason, from?)))
        .collect()
    }

    /// Notes what the hold has seen of its pool's limits, and whether the hold whose slot it took has had its notice.
    pub(super) fn follow_limits(&self, hold: &mut Hold) {
        let (usage, settings) = (self.facts.usage, self.facts.settings);
        hold.admission.take_if(|_| hold.trigger.is_manual());
        if let Some(seen) = hold.admission.as_mut().filter(|_| !self.is_frozen()) {
            usage.readmit(seen, hold.trigger, settings);
        }
        hold.takes_slot_of.take_if(|other| !usage.awaits_notice(other, settings));
    }

    /// The endings whose time has come. Any clock raises the question, and the evidence needs all of them.
    pub(super) fn due_endings(&mut self, hold: &Hold) -> Vec<Suspicion> {
        // The pool's order of holds goes by their records, so an extension is stored first.
        let is_stored = self.stored.and_then(Record::hold).is_some_and(|was| was.granted() == hold.granted());
        let can_be_confirmed = |cut: &&Cut| match cut.reason {
            CutReason::Count | CutReason::Budget | CutReason::SlotTaken => is_stored,
            CutReason::Displaced => !self.facts.usage.frees_replacement(),
            // After a restart, what the record says of the volumes stands only until the drain has looked.
            CutReason::Volume => self.facts.pinned.is_some(),
            reason => reason != CutReason::Hibernation && !reason.replaces_deadline(),
        };
        let cuts = hold.cuts.iter().filter(can_be_confirmed).map(|cut| (cut.at, Some(cut.reason)));
        let due = [(hold.own_end(), None)].into_iter().chain(cuts);
        let due = due.filter(|(deadline, _)| *deadline <= self.now.max(self.facts.own_clock));
        let ending = |(deadline, cut): (_, Option<CutReason>)| {
            (
                cut.map_or(EndReason::Expired, CutReason::ending),
                Check::Expiry { deadline, cut, clock_lag: hold.clock_lag },
            )
        };
        let due = due.map(ending).collect();
        // An ending that cannot be confirmed does not put off the next.
        hold.cuts.iter().map(|cut| cut.at).chain([hold.own_end()]).for_each(|at| self.wake_at(at));
        due
    }

    pub(super) fn warn_of_cuts(&mut self, hold: &Hold) {
        let lowered = hold.cut(CutReason::MaxTimeout).zip(self.facts.settings.max_timeout.written());
        let (latest, limit) = lowered.map_or((hold.latest(), hold.terms.limit), |(cut, limit)| (cut.at, limit));
        self.record.warnings.extend((latest < hold.asked_for()).then_some(Warning::Cut { limit }));
        let needs_telling = |cut: &&Cut| match cut.reason {
            // These have a warning of their own.
            CutReason::Volume => false,
            CutReason::MaxTimeout if !cut.is_notice => false,
            reason => reason.replaces_deadline() || cut.at < hold.own_end(),
        };
        let told = hold.cuts.iter().filter(needs_telling);
        self.record.warnings.extend(told.map(|cut| Warning::NoticeGiven { reason: cut.reason, deadline: cut.at }));
    }
}

/// When a reason would end a hold, and what that would cost.
#[derive(Clone, Copy)]
struct Demand {
    reason: CutReason,
    /// The time that the reason calls for, which may be long past.
    from: Timestamp,
    destroys_vm: bool,
}

impl Demand {
    /// The cut that meets it. `before` is the one that stood for the same reason.
    fn cut(self, before: Option<Cut>, hold: &Hold, now: Timestamp) -> Cut {
        let Self { reason, from, destroys_vm } = self;
        if let Some(notice) = before.filter(|before| before.is_notice && from <= before.at) {
            return notice;
        }
        // A machine that comes to have its VM to lose during the debounce gets the whole notice.
        let is_debounce = |before: &Cut| from < before.at && before.at <= DEBOUNCE.after(now);
        let shown = before.filter(|before| !(destroys_vm && is_debounce(before))).map(|before| before.at);
        // A limit's notice leaves no room to extend the hold past that limit.
        let latest = shown.into_iter().chain((reason == CutReason::MaxTimeout).then(|| hold.own_end()));
        let period = if destroys_vm { reason.notice(hold.terms.expiry_warning) } else { DEBOUNCE };
        let at = from.max(latest.fold(period.after(now), Timestamp::min));
        Cut { reason, at, is_notice: destroys_vm && at > from }
    }
}
