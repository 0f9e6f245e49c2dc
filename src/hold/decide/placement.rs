//! Takes a held machine out of its set, and gives it back.

use jiff::Timestamp;

use super::{Plan, running::Suspicion};
use crate::hold::{Condition, EndReason, Hold, Length, NodeWatch, Placement, SetFacts, Warning, evidence::Ground};

/// How long a pool manager gets to see that a returning machine is healthy.
const RETURN_PATIENCE: Length = Length::minutes(1);

impl Plan<'_> {
    /// Whether the machine's set wants to remove it, as a live read shows.
    pub(super) fn confirm_wanted(&mut self) -> bool {
        let from = self.facts.machine.set.as_ref().and_then(|set| set.wanted_from);
        if let Some(from) = from {
            self.wake_at(from);
        }
        self.has_come(from) && self.look_into(Ground::Surplus).is_ok()
    }

    fn has_come(&self, time: Option<Timestamp>) -> bool {
        time.is_some_and(|time| time <= self.now)
    }

    /// Whether something other than a DELETE is about to reach the machine where it is. That displaces no hold.
    fn is_unsafe_in_set(&mut self) -> bool {
        let Some(from) = self.facts.manager.unsafe_in_set_from else { return false };
        self.wake_at(from);
        self.decision.follows_pool = true;
        from <= self.now && self.facts.nodes != NodeWatch::NeverListed
    }

    /// Detaches or hands back as the pool needs. Returns an ending if the pool needs a place that it cannot get so.
    pub(super) fn place(&mut self, hold: &Hold) -> Option<Suspicion> {
        let facts = self.facts;
        let set = facts.machine.set.as_ref()?;
        if self.record.placement.is_outside() {
            let is_ordered_back = self.addendum.orders.is_returning() && !hold.condition.is_failed();
            self.hand_back(is_ordered_back || (hold.condition == Condition::Recovered && !self.is_frozen()));
            return None;
        }
        let may_detach = || !set.replaces || facts.usage.may_detach(&facts.machine.name, facts.settings);
        let escapes = self.is_unsafe_in_set() && may_detach();
        if !hold.condition.is_down() && !escapes && !self.confirm_wanted() {
            return None;
        }
        if may_detach() {
            self.record.placement = Placement::Detached { from: set.origin.clone(), rejected: false };
            return None;
        }
        self.decision.follows_pool = true;
        self.record.warnings.insert(Warning::NotReplaced);
        [set.wanted_from, set.blocks_from].into_iter().flatten().for_each(|from| self.wake_at(from));
        let is_the_pick = self.has_come(set.wanted_from) && !self.facts.manager.pick_is_a_guess;
        let is_in_the_way = is_the_pick || self.has_come(set.blocks_from);
        let must_give_way = is_in_the_way && !self.is_frozen() && !facts.usage.frees_replacement();
        must_give_way.then_some((EndReason::Displaced, Ground::Displacement))
    }

    /// Moves a detached machine toward its set if it `may` go there and the set can use it, and away from it if not.
    /// Returns whether that could be decided.
    pub(super) fn hand_back(&mut self, may: bool) -> bool {
        let (from, waiting_since) = match self.record.placement.clone() {
            Placement::Member | Placement::Detached { rejected: true, .. } => return true,
            Placement::Detached { from, .. } => (from, self.now),
            Placement::Returning { from, since } => (from, since),
        };
        // A return that is not refused has room, or has leave to make it.
        let has_room = |set: &SetFacts| set.has_room || self.addendum.orders.is_returning();
        let welcome = self.facts.machine.set.as_ref().filter(|set| may && has_room(set) && self.health().is_healthy());
        let ground = if welcome.is_some_and(|set| !set.has_room) { Ground::Surplus } else { Ground::Return };
        // A set that is gone would leave the machine to the garbage collector, or to nobody.
        if welcome.is_some_and(|set| set.replaces) && self.look_into(ground).is_err() {
            return false;
        }
        self.record.placement = match welcome {
            None => Placement::Detached { from, rejected: false },
            Some(set) if set.would_keep => Placement::Member,
            Some(_) if RETURN_PATIENCE.after(waiting_since) <= self.now => Placement::Detached { from, rejected: true },
            Some(_) => {
                self.wake_at(RETURN_PATIENCE.after(waiting_since));
                Placement::Returning { from, since: waiting_since }
            }
        };
        true
    }
}
