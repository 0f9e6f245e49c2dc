//! Follows a person's orders to drain a held node and to return it to service.
//!
//! Neither ends a hold or destroys its machine. A return only puts the machine where its hold can end without harm.

use super::{
    confirm::{Check, is_confirmed},
    given::{Given, OrRead, annotation},
    placement::has_its_place,
    workloads,
};
use crate::hold::{
    Condition, Drain, Edits, Found, Hold, MarkKey, NodeWatch, Obstacle, Order, OrderedDrain, Placement, Record, Return,
    State, request::Requests,
};

pub fn follow(given: &Given, requests: &Requests, placement: &mut Placement, hold: &mut Hold) -> OrRead<()> {
    // An order on a Node that cannot be seen stays in force.
    if given.nodes == NodeWatch::NeverListed {
        return Ok(());
    }
    hold.orders.back = follow_return(given, placement, hold)?;
    hold.orders.makes_room = match placement {
        // Withdrawing the order does not remove the surplus that the return has already caused.
        Placement::Arriving { .. } => hold.orders.makes_room,
        _ => hold.orders.back == Some(Return::UnderWay) && is_ordered(given, Order::MakeRoom, hold),
    };
    let before = hold.orders.drain.take();
    if is_ordered(given, Order::Drain, hold) && !hold.orders.is_returning() {
        let is_forced = is_ordered(given, Order::Force, hold);
        let overrides =
            before.as_ref().filter(|it| it.is_forced == is_forced).map_or(requests.drain(), |it| it.overrides);
        let (since, progress) = before.map_or((given.now, Drain::Pending), |it| (it.since, it.progress));
        let is_on_machine = given.node.iter().all(|node| annotation(&node.found, Order::Drain.key()).is_none());
        hold.orders.drain =
            Some(OrderedDrain { since, progress, is_frozen: given.is_frozen(), is_forced, is_on_machine, overrides });
    }
    let evicts = workloads::evicts(given, requests, hold);
    if let Some(drain) = hold.orders.drain.as_mut().filter(|_| !hold.condition.is_down()) {
        drain.progress = workloads::drain_progress(given, &drain.progress, drain.since, evicts);
    }
    Ok(())
}

fn values_of<'a>(given: &Given<'a>, order: Order) -> impl Iterator<Item = &'a str> {
    let both = [&given.facts.machine.found].into_iter().chain(given.facts.node.iter().map(|node| &node.found));
    both.filter_map(move |found| annotation(found, order.key()))
}

fn is_ordered(given: &Given, order: Order, hold: &Hold) -> bool {
    values_of(given, order).any(|value| Order::is_for(value, hold.start))
}

/// Whether an order names another hold than this one.
pub fn has_stray_order(given: &Given, hold: &Hold) -> bool {
    let mut values = Order::ALL.into_iter().flat_map(|order| values_of(given, order));
    values.any(|value| !value.trim().is_empty() && !Order::is_for(value, hold.start))
}

fn follow_return(given: &Given, placement: &mut Placement, hold: &mut Hold) -> OrRead<Option<Return>> {
    let (before, is_outside) = (hold.orders.back, placement.is_outside());
    if !is_ordered(given, Order::Return, hold) {
        return Ok(None);
    }
    if let (None, Placement::Detached { rejected, .. }) = (before, &mut *placement) {
        *rejected = false;
    }
    let was_in_set = matches!(before, Some(Return::AwaitsPlace | Return::Done));
    let has_lapsed =
        (was_in_set && (is_outside || !given.health.is_healthy())) || before == Some(Return::Refused(Obstacle::Lapsed));
    if let Some(obstacle) = has_lapsed.then_some(Obstacle::Lapsed).or(obstacle_to_return(given, placement, hold)) {
        return Ok(Some(Return::Refused(obstacle)));
    }
    // A return order skips `recoveryGrace`. Read the Node first, since it may have failed again.
    if hold.condition.is_failed() && is_confirmed(given, Check::OnNode)? {
        hold.condition = Condition::Recovered;
    }
    let has_size = given.machine.set.as_ref().is_some_and(|set| set.replaces);
    Ok(Some(if is_outside || hold.condition.is_failed() {
        Return::UnderWay
    } else if *placement == Placement::Member && (before == Some(Return::Done) || !has_size || has_its_place(given)?) {
        Return::Done
    } else {
        Return::AwaitsPlace
    }))
}

fn obstacle_to_return(given: &Given, placement: &Placement, hold: &Hold) -> Option<Obstacle> {
    let (vacancy, set) = (given.vacancy, given.machine.set.as_ref());
    match placement {
        _ if given.is_frozen() => Some(Obstacle::Frozen),
        _ if !given.health.is_healthy() => Some(Obstacle::Unhealthy),
        _ if given.has_come(given.machine.retires_from) => Some(Obstacle::DueForRemoval),
        Placement::Member | Placement::Arriving { .. } => None,
        Placement::Detached { rejected: true, .. } => Some(Obstacle::Rejected),
        _ if set.is_some_and(|set| set.has_room) => None,
        _ if set.is_none() || vacancy.is_outdated => Some(Obstacle::SetOutdated),
        _ if !vacancy.has_spare => Some(Obstacle::SetFull),
        _ => (!is_ordered(given, Order::MakeRoom, hold)).then_some(Obstacle::NeedsRoom),
    }
}

/// The edits that remove the orders of a hold that has just ended.
pub fn spent_orders(given: &Given, record: &Record, found: &Found) -> Edits {
    let ended = |record: &Record| if let State::Ending(ending) = &record.state { Some(ending.start) } else { None };
    let Some(start) = ended(record).or(given.stored.and_then(ended)) else { return Edits::new() };
    let is_spent = |key: &&str| annotation(found, key).is_some_and(|value| Order::is_for(value, start));
    Order::ALL.map(Order::key).into_iter().filter(is_spent).map(|key| (MarkKey::annotation(key), None)).collect()
}
