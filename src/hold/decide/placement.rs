//! Takes a held machine out of its set, and gives it back.

use super::{Plan, confirm::Check};
use crate::{
    base::Length,
    hold::{Condition, CutReason, EffectiveRequest, Found, Hold, NodeWatch, Placement, Request, Warning},
};

/// How long a pool manager gets to see that a returning machine is healthy, and again to count it in its set.
const RETURN_TIMEOUT: Length = Length::minutes(1);

impl Plan<'_> {
    /// Whether the machine's set wants to remove it, as a live read shows.
    pub(super) fn confirm_wanted(&mut self) -> bool {
        let from = self.facts.machine.set.as_ref().and_then(|set| set.wanted_from);
        if let Some(from) = from {
            self.wake_at(from);
        }
        self.has_come(from) && self.look_into(Check::Surplus).is_ok()
    }

    /// Whether something other than a DELETE is about to reach the machine where it is. That displaces no hold.
    fn is_unsafe_in_set(&mut self) -> bool {
        let Some(from) = self.facts.manager.unsafe_in_set_from else { return false };
        self.wake_at(from);
        self.decision.follows_pool = true;
        from <= self.now && self.facts.nodes != NodeWatch::NeverListed
    }

    /// The `maxReplacements` that applies to this hold. Slots bound the holds that nobody asked for, and a person's
    /// request is deliberate, so the default is only for requests that a template gives to every machine.
    fn replacement_limit(&self, hold: &Hold) -> Option<u32> {
        let (facts, requests) = (self.facts, &self.record.requests);
        let set = facts.machine.set.as_ref().filter(|set| set.replaces)?;
        let is_from = |asked: &EffectiveRequest, template: Option<&Found>| {
            let given = Request::read(|key| super::annotation(template?, key)).effective();
            *asked == EffectiveRequest::default() || *asked == given
        };
        let is_from_template = hold.trigger.is_manual()
            && is_from(&requests.machine, Some(&set.template))
            && is_from(&requests.node, facts.node.as_ref().map(|node| &node.pinned));
        let limit = &facts.settings.max_replacements;
        limit.written().or(is_from_template.then_some(limit.value))
    }

    fn may_detach(&self, hold: &Hold) -> bool {
        self.replacement_limit(hold).is_none_or(|limit| self.facts.usage.may_detach(&self.facts.machine.name, limit))
    }

    /// Whether the pool needs the machine's place, and cannot get it by detaching the machine.
    pub(super) fn is_in_the_way(&mut self, hold: &Hold, was: &Hold) -> bool {
        let facts = self.facts;
        let is_stuck = !self.record.placement.is_outside() && !self.may_detach(hold);
        let Some(set) = facts.machine.set.as_ref().filter(|_| is_stuck) else { return false };
        self.decision.follows_pool = true;
        [set.wanted_from, set.blocks_from].into_iter().flatten().for_each(|from| self.wake_at(from));
        let is_the_pick = self.has_come(set.wanted_from) && !facts.manager.pick_is_a_guess;
        // A cache shows a surplus for a moment at each scale-up, and that must alarm nobody.
        let is_sure = |plan: &mut Self| !facts.usage.frees_replacement() && plan.look_into(Check::Surplus).is_ok();
        (is_the_pick || self.has_come(set.blocks_from)) && (was.cut(CutReason::Displaced).is_some() || is_sure(self))
    }

    /// Detaches or hands back as the pool needs.
    pub(super) fn place(&mut self, hold: &Hold) {
        if self.record.placement.is_outside() {
            let is_ordered_back = hold.orders.is_returning() && !hold.condition.is_failed();
            let may = is_ordered_back || (hold.condition == Condition::Recovered && !self.is_frozen());
            self.hand_back(may, hold.orders.makes_room);
            return;
        }
        if matches!(self.record.placement, Placement::Arriving { .. }) {
            let has_its_place = self.has_its_place();
            self.settle_in(has_its_place);
        }
        let Some(set) = self.facts.machine.set.as_ref().filter(|_| !self.record.placement.is_outside()) else { return };
        let (may_detach, is_unsafe) = (self.may_detach(hold), self.is_unsafe_in_set());
        let must_leave = hold.condition.is_down()
            || (is_unsafe && may_detach)
            || (hold.cut(CutReason::Displaced).is_some() && !may_detach)
            || self.confirm_wanted();
        if must_leave && may_detach {
            self.record.placement = Placement::Detached { from: set.origin.clone(), rejected: false };
        } else if must_leave {
            self.decision.follows_pool = true;
            self.record.warnings.insert(Warning::NotReplaced);
        } else {
            let limit = self.replacement_limit(hold);
            self.record.warnings.extend(limit.map(|limit| Warning::ReplacementsLimited { limit }));
        }
    }

    /// Moves a detached machine toward its set if it `may` go there and the set has room, or may `make_room`, and away
    /// from it if not. Returns whether that could be decided.
    pub(super) fn hand_back(&mut self, may: bool, make_room: bool) -> bool {
        let (from, waiting_since) = match self.record.placement.clone() {
            Placement::Detached { from, rejected: false } => (from, self.now),
            Placement::Returning { from, since } => (from, since),
            _ => return true,
        };
        let vacancy = self.facts.vacancy;
        let welcome = self
            .facts
            .machine
            .set
            .as_ref()
            .filter(|set| may && self.health().is_healthy() && (set.has_room || (make_room && vacancy.has_spare)));
        if let Some(set) = welcome.filter(|set| set.replaces) {
            // Machines that have just returned learn from the record that they must be spared, so that comes first.
            let is_announced = self.stored.and_then(|it| it.hold()).is_some_and(|it| it.orders.makes_room);
            if (!set.has_room && (vacancy.must_wait || !is_announced)) || self.look_into(Check::Surplus).is_err() {
                return false;
            }
        }
        self.record.placement = match welcome {
            None => Placement::Detached { from, rejected: false },
            Some(set) if !set.replaces => Placement::Member,
            Some(set) if set.would_keep => Placement::Arriving { from, since: self.now },
            Some(_) if self.has_timed_out(waiting_since) => Placement::Detached { from, rejected: true },
            Some(_) => Placement::Returning { from, since: waiting_since },
        };
        true
    }

    fn has_timed_out(&mut self, since: jiff::Timestamp) -> bool {
        self.wake_at(RETURN_TIMEOUT.after(since));
        RETURN_TIMEOUT.after(since) <= self.now
    }

    /// Whether the machine's set counts it and has no reason to remove a machine, as a live read shows.
    pub(super) fn has_its_place(&mut self) -> bool {
        let vacancy = self.facts.vacancy;
        self.decision.follows_pool = true;
        vacancy.is_member && !vacancy.has_surplus && self.look_into(Check::Surplus).is_ok()
    }

    /// Makes a machine that was handed back a member if it `has_arrived`. One that no set takes is ours to delete again,
    /// since nobody else would. Returns whether it is still on its way.
    pub(super) fn settle_in(&mut self, has_arrived: bool) -> bool {
        let Placement::Arriving { from, since } = self.record.placement.clone() else { return false };
        self.decision.follows_pool = true;
        if has_arrived {
            self.record.placement = Placement::Member;
        } else if !self.facts.vacancy.is_member && self.has_timed_out(since) && self.look_into(Check::Surplus).is_ok() {
            self.record.placement = Placement::Detached { from, rejected: true };
        }
        // The write that detaches it again must land before anything follows from that.
        !has_arrived
    }
}
