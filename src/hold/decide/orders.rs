//! Follows a person's orders to drain a held node and to return it to service.
//!
//! Neither ends a hold or destroys its machine. A return only takes the machine to where the end of its hold is harmless.

use super::{Plan, annotation};
use crate::hold::{
    Condition, Drain, Edits, Found, Hold, Length, NodeWatch, Obstacle, Order, OrderedDrain, Placement, Record, Return,
    Slot, State, evidence::Ground,
};

/// Nothing wakes a machine when its set has come down to its size.
const LOOK_AGAIN: Length = Length::seconds(2);

impl Plan<'_> {
    pub(super) fn follow_orders(&mut self, hold: &mut Hold) {
        // An order on a Node that cannot be seen stands.
        if self.facts.nodes == NodeWatch::NeverListed {
            return;
        }
        let is_stray = |value: &str| !value.trim().is_empty() && !Order::is_for(value, hold.start);
        self.addendum.orders.has_stray = Order::ALL.into_iter().any(|order| self.values_of(order).any(is_stray));
        let before = self.addendum.orders.back.take();
        self.addendum.orders.back = self.follow_return(hold, before);
        if matches!(self.addendum.orders.back, Some(Return::UnderWay | Return::AwaitsPlace)) {
            self.wake_at(LOOK_AGAIN.after(self.now));
        }
        let before = self.addendum.orders.drain.take();
        if self.is_ordered(Order::Drain, hold) && !self.addendum.orders.is_returning() {
            self.addendum.orders.drain = Some(self.follow_drain(hold, before));
        }
    }

    fn values_of(&self, order: Order) -> impl Iterator<Item = &str> {
        let both = [&self.facts.machine.found].into_iter().chain(self.facts.node.iter().map(|node| &node.found));
        both.filter_map(move |found| annotation(found, order.key()))
    }

    pub(super) fn is_ordered(&self, order: Order, hold: &Hold) -> bool {
        self.values_of(order).any(|value| Order::is_for(value, hold.start))
    }

    fn follow_drain(&self, hold: &Hold, before: Option<OrderedDrain>) -> OrderedDrain {
        let (since, progress) = before.map_or((self.now, Drain::Pending), |before| (before.since, before.progress));
        let progress = match (progress, &self.facts.drain) {
            (progress, _) if progress == Drain::Done || hold.condition.is_down() => progress,
            _ if self.facts.node.is_none() || !self.evicts(hold) => Drain::Skipped,
            (_, Some((begun, latest))) if *begun == since => latest.clone(),
            (Drain::Skipped, _) => Drain::Pending,
            (progress, _) => progress,
        };
        OrderedDrain { since, progress, is_frozen: self.is_frozen() }
    }

    fn follow_return(&mut self, hold: &mut Hold, before: Option<Return>) -> Option<Return> {
        let is_outside = self.record.placement.is_outside();
        if !self.is_ordered(Order::Return, hold) {
            // To take the order back does not undo the surplus that it has made.
            let has_just_come = matches!(before, Some(Return::UnderWay | Return::AwaitsPlace)) && !is_outside;
            return (has_just_come && !hold.condition.is_failed() && !self.has_its_place())
                .then_some(Return::AwaitsPlace);
        }
        if let (None, Placement::Detached { rejected, .. }) = (before, &mut self.record.placement) {
            *rejected = false;
        }
        let was_in_set = matches!(before, Some(Return::AwaitsPlace | Return::Done));
        let has_lapsed = was_in_set && (is_outside || !self.health().is_healthy());
        if has_lapsed || before == Some(Return::Refused(Obstacle::Lapsed)) {
            return Some(Return::Refused(Obstacle::Lapsed));
        }
        if let Some(obstacle) = self.obstacle_to_return(hold) {
            return Some(Return::Refused(obstacle));
        }
        // The person's word stands in for the grace, and a live Node for the person's view of it.
        if hold.condition.is_failed() && self.look_into(Ground::OnNode).is_ok() {
            hold.condition = Condition::Recovered;
        }
        Some(if is_outside || hold.condition.is_failed() {
            Return::UnderWay
        } else if before == Some(Return::Done) || self.has_its_place() {
            Return::Done
        } else {
            Return::AwaitsPlace
        })
    }

    fn obstacle_to_return(&self, hold: &Hold) -> Option<Obstacle> {
        let (vacancy, set) = (self.facts.vacancy, self.facts.machine.set.as_ref());
        match self.record.placement {
            _ if self.is_frozen() => Some(Obstacle::Frozen),
            _ if !self.health().is_healthy() => Some(Obstacle::Unhealthy),
            _ if self.is_at_risk() => Some(Obstacle::DueForRemoval),
            Placement::Member => None,
            Placement::Detached { rejected: true, .. } => Some(Obstacle::Rejected),
            _ if set.is_some_and(|set| set.has_room) => None,
            _ if set.is_none() || vacancy.is_outdated => Some(Obstacle::SetOutdated),
            _ if !vacancy.has_spare => Some(Obstacle::SetFull),
            _ => (!self.is_ordered(Order::MakeRoom, hold)).then_some(Obstacle::NeedsRoom),
        }
    }

    /// Whether the machine's set has no reason to remove a machine, as a live read shows.
    fn has_its_place(&mut self) -> bool {
        let has_size = self.facts.machine.set.as_ref().is_some_and(|set| set.replaces);
        !has_size || (!self.facts.vacancy.is_unsettled && self.look_into(Ground::Surplus).is_ok())
    }

    /// Whether the machine has come back to a set that would remove it but for the hold.
    pub(super) fn awaits_place(&self) -> bool {
        let is_returning = matches!(self.addendum.orders.back, Some(Return::UnderWay | Return::AwaitsPlace));
        is_returning && !self.record.placement.is_outside()
    }

    /// The edits that remove the orders of a hold that has just ended.
    pub(super) fn spent_orders(&self, found: &Found) -> Edits {
        let ended = |record: &Record| if let State::Ending(ending) = &record.state { Some(ending.start) } else { None };
        let Some(start) = ended(&self.record).or(self.stored.and_then(ended)) else { return Edits::new() };
        let is_spent = |key: &&str| annotation(found, key).is_some_and(|value| Order::is_for(value, start));
        Order::ALL.map(Order::key).into_iter().filter(is_spent).map(|key| (Slot::annotation(key), None)).collect()
    }
}
