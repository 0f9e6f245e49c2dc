//! When a machine needs another decision although none of its own objects has changed.

use jiff::Timestamp;

use super::{
    basis,
    confirm::Unconfirmed,
    deadline,
    follow_up::FollowUp,
    given::Given,
    marking,
    placement::{self, RETURN_TIMEOUT},
    waiting,
};
use crate::{
    base::Length,
    hold::{Condition, CutReason, HIBERNATION_DELAY, Health, Mode, Placement, Record, State, record::Cut},
};

/// How soon a live read that has failed is tried again.
const READ_AGAIN: Length = Length::seconds(10);

/// The next time at which the clock alone can change the outcome.
pub fn next_wake(given: &Given, record: &Record, unconfirmed: Option<Unconfirmed>) -> Option<Timestamp> {
    let set = given.own_set(&record.placement);
    let mut times = vec![match unconfirmed {
        Some(Unconfirmed::ReadFailed(_)) => Some(READ_AGAIN.after(given.now)),
        Some(Unconfirmed::Until(time)) => Some(time),
        _ => None,
    }];
    if let Health::Unhealthy { fails_at } = given.health {
        times.extend([fails_at, set.and_then(|set| set.wanted_from).filter(|_| record.requests.any(Mode::WhenFailed))]);
    }
    if let Placement::Returning { since, .. } | Placement::Arriving { since, .. } = record.placement {
        times.push(Some(RETURN_TIMEOUT.after(since)));
    }
    // Once an `until` has passed, the length that it overrode counts again.
    times.extend(record.requests.both().map(|asked| asked.length.and(asked.until)));
    if let Some(hold) = record.hold() {
        times.extend(set.into_iter().flat_map(|set| [set.wanted_from, set.blocks_from, set.unsafe_from]));
        times.extend([given.vacancy.changes_at, marking::just_failed_until(hold)]);
        times.extend([hold.reminder(), given.machine.retires_from, deadline::guard_renewal(given, hold, unconfirmed)]);
        let due =
            |cut: &Cut| if cut.reason == CutReason::Hibernation { HIBERNATION_DELAY.after(cut.at) } else { cut.at };
        times.extend(hold.cuts.iter().map(due).chain((!given.is_frozen()).then(|| hold.own_end())).map(Some));
        match (&hold.condition, given.health) {
            (Condition::Failed { healthy_since, .. }, Health::Healthy { since }) => {
                times.extend([since, healthy_since.map(|from| hold.terms.recovery_grace.after(from))]);
            }
            (Condition::Recovered, _) => times.push(basis::end_of_grace(given, hold)),
            _ => {}
        }
    }
    times.into_iter().flatten().filter(|time| *time > given.now).min()
}

/// Whether a change to another machine of the pool can change the outcome.
pub fn follows_pool(given: &Given, record: &Record, follow_up: FollowUp) -> bool {
    let Some(hold) = record.hold() else {
        let is_request_refused = record.refusal().is_some() && record.requests.trigger_if_failed().is_some();
        let may_be_blocked = matches!((&record.state, given.health), (State::Armed { .. }, Health::Unhealthy { .. }));
        return is_request_refused
            || may_be_blocked
            || waiting::may_need_slot(given, record)
            || record.placement != Placement::Member
            || matches!(follow_up, FollowUp::CordonRefused(_));
    };
    !hold.trigger.is_manual()
        || hold.condition != Condition::Healthy
        || !given.health.is_healthy()
        || hold.orders.back.is_some()
        || record.placement != Placement::Member
        || given.machine.set.as_ref().is_some_and(|set| set.unsafe_from.is_some())
        || !placement::may_detach(given, &record.requests, hold)
}
