//! Follows a person's orders to drain a held node and to return it to service.
//!
//! Neither ends a hold or destroys its machine. A return only takes the machine to where the end of its hold is harmless.

use super::{Plan, annotation, confirm::Check};
use crate::hold::{
    Condition, Drain, Edits, Found, Hold, MarkKey, NodeWatch, Obstacle, Order, OrderedDrain, Placement, Record, Return,
    State, Warning,
};

impl Plan<'_> {
    pub(super) fn follow_orders(&mut self, hold: &mut Hold) {
        // An order on a Node that cannot be seen stands.
        if self.facts.nodes == NodeWatch::NeverListed {
            return;
        }
        let is_stray = |value: &str| !value.trim().is_empty() && !Order::is_for(value, hold.start);
        if Order::ALL.into_iter().any(|order| self.values_of(order).any(is_stray)) {
            self.record.warnings.insert(Warning::OrderIgnored { start: hold.start });
        }
        let before = hold.orders.back.take();
        hold.orders.back = self.follow_return(hold, before);
        // To take the order back does not undo the surplus that it has made.
        hold.orders.makes_room = match self.record.placement {
            Placement::Arriving { .. } => hold.orders.makes_room,
            _ => hold.orders.back == Some(Return::UnderWay) && self.is_ordered(Order::MakeRoom, hold),
        };
        if self.is_ordered(Order::Drain, hold) && !hold.orders.is_returning() {
            self.follow_drain(hold);
        } else {
            hold.orders.drain = None;
        }
    }

    fn values_of(&self, order: Order) -> impl Iterator<Item = &str> {
        let both = [&self.facts.machine.found].into_iter().chain(self.facts.node.iter().map(|node| &node.found));
        both.filter_map(move |found| annotation(found, order.key()))
    }

    pub(super) fn is_ordered(&self, order: Order, hold: &Hold) -> bool {
        self.values_of(order).any(|value| Order::is_for(value, hold.start))
    }

    fn follow_drain(&self, hold: &mut Hold) {
        let (is_frozen, is_forced) = (self.is_frozen(), self.is_ordered(Order::Force, hold));
        let (since, progress) =
            hold.orders.drain.clone().map_or((self.now, Drain::Pending), |it| (it.since, it.progress));
        let unchanged = hold.orders.drain.take().filter(|before| before.is_forced == is_forced);
        let overrides = unchanged.map_or(self.record.requests.drain(), |before| before.overrides);
        let order = OrderedDrain { since, progress: progress.clone(), is_frozen, is_forced, overrides };
        hold.orders.drain = Some(order.clone());
        let progress = match (progress, &self.facts.drain) {
            (progress, _) if progress == Drain::Done || hold.condition.is_down() => progress,
            _ if self.facts.node.is_none() || !self.evicts(hold) => Drain::Skipped,
            (_, Some((begun, latest))) if *begun == since => latest.clone(),
            (Drain::Skipped, _) => Drain::Pending,
            (progress, _) => progress,
        };
        hold.orders.drain = Some(OrderedDrain { progress, ..order });
    }

    fn follow_return(&mut self, hold: &mut Hold, before: Option<Return>) -> Option<Return> {
        let is_outside = self.record.placement.is_outside();
        if !self.is_ordered(Order::Return, hold) {
            return None;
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
        // A return order skips `recoveryGrace`. Read the Node first, since it may have failed again.
        if hold.condition.is_failed() && self.look_into(Check::OnNode).is_ok() {
            hold.condition = Condition::Recovered;
        }
        let has_size = self.facts.machine.set.as_ref().is_some_and(|set| set.replaces);
        Some(if is_outside || hold.condition.is_failed() {
            Return::UnderWay
        } else if self.record.placement == Placement::Member
            && (before == Some(Return::Done) || !has_size || self.has_its_place())
        {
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
            _ if self.has_come(self.facts.manager.retires_from) => Some(Obstacle::DueForRemoval),
            Placement::Member | Placement::Arriving { .. } => None,
            Placement::Detached { rejected: true, .. } => Some(Obstacle::Rejected),
            _ if set.is_some_and(|set| set.has_room) => None,
            _ if set.is_none() || vacancy.is_outdated => Some(Obstacle::SetOutdated),
            _ if !vacancy.has_spare => Some(Obstacle::SetFull),
            _ => (!self.is_ordered(Order::MakeRoom, hold)).then_some(Obstacle::NeedsRoom),
        }
    }

    /// The edits that remove the orders of a hold that has just ended.
    pub(super) fn spent_orders(&self, found: &Found) -> Edits {
        let ended = |record: &Record| if let State::Ending(ending) = &record.state { Some(ending.start) } else { None };
        let Some(start) = ended(&self.record).or(self.stored.and_then(ended)) else { return Edits::new() };
        let is_spent = |key: &&str| annotation(found, key).is_some_and(|value| Order::is_for(value, start));
        Order::ALL.map(Order::key).into_iter().filter(is_spent).map(|key| (MarkKey::annotation(key), None)).collect()
    }
}
