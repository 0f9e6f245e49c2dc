//! Takes a held machine out of its set, and gives it back.

use super::Plan;
use crate::hold::{Condition, EndReason, Hold, Length, Placement, Warning};

/// How long a pool manager gets to see that a returning machine is healthy.
const RETURN_PATIENCE: Length = Length::minutes(1);

impl Plan<'_> {
    /// Whether the machine's set wants to remove it.
    pub(super) fn is_wanted(&mut self) -> bool {
        self.facts.machine.set.as_ref().and_then(|set| set.wanted_from).is_some_and(|from| self.reached(from))
    }

    /// Detaches or hands back as the pool needs. Returns an ending if the pool needs a place that it cannot get so.
    pub(super) fn place(&mut self, hold: &Hold) -> Option<EndReason> {
        let facts = self.facts;
        let set = facts.machine.set.as_ref()?;
        if self.record.placement.is_outside() {
            self.hand_back(hold.condition == Condition::Recovered && !self.is_frozen());
            return None;
        }
        let wanted = self.is_wanted();
        if !wanted && !hold.condition.is_down() {
            return None;
        }
        if !set.replaces || facts.usage.may_detach(&facts.machine.name, facts.settings) {
            self.record.placement = Placement::Detached { from: set.origin.clone(), rejected: false };
            return None;
        }
        self.decision.follows_pool = true;
        self.record.warnings.insert(Warning::NotReplaced);
        let needed = wanted || set.blocks_from.is_some_and(|from| self.reached(from));
        (needed && !self.is_frozen()).then_some(EndReason::Displaced)
    }

    /// Moves a detached machine toward its set if it `may` go there and the set can use it, and away from it if not.
    pub(super) fn hand_back(&mut self, may: bool) {
        let (from, waiting_since) = match self.record.placement.clone() {
            Placement::Member | Placement::Detached { rejected: true, .. } => return,
            Placement::Detached { from, .. } => (from, self.now),
            Placement::Returning { from, since } => (from, since),
        };
        let welcome = self.facts.machine.set.as_ref().filter(|set| may && set.has_room && self.health().is_healthy());
        self.record.placement = match welcome {
            None => Placement::Detached { from, rejected: false },
            Some(set) if set.would_keep => Placement::Member,
            Some(_) if self.reached(RETURN_PATIENCE.after(waiting_since)) => {
                Placement::Detached { from, rejected: true }
            }
            Some(_) => Placement::Returning { from, since: waiting_since },
        };
    }
}
