//! How the set stands that a machine is to return to.

use super::Live;
use crate::{
    hold::{MachineFacts, Order, Read, Vacancy},
    provider::{Fleet, Machine},
};

/// It takes a pass over the set, so it is worked out only for a machine whose return has been ordered.
pub(super) fn vacancy(cache: &Fleet, live: &Live, machine: &Machine, facts: &MachineFacts) -> Vacancy {
    let metas = [&machine.meta].into_iter().chain(cache.node_of(machine).map(|node| &node.meta));
    let is_ordered = metas.into_iter().any(|meta| meta.annotations.has(Order::Return.key()));
    let is_concerned = || machine.is_held() && (is_ordered || machine.addendum().orders.is_returning());
    let Some(origin) = facts.set.as_ref().filter(|set| set.replaces && is_concerned()).map(|set| &set.origin) else {
        return Vacancy::default();
    };
    let sets = live.pool.as_ref().map_or(cache, |pool| &pool.fleet);
    let members = if live.reads.members == Read::Done(()) { sets } else { cache };
    let has_surplus = [cache, members].iter().any(|fleet| fleet.surplus(&origin.set).is_some());
    let others = || members.members(&origin.set);
    // The marks of a healthy hold are what puts a machine last in its set's order. One that is down has none.
    let is_last = !facts.marks.healthy.is_empty();
    let is_down =
        |other: &Machine| other.record.record().and_then(|it| it.hold()).is_some_and(|it| it.condition.is_down());
    let is_spare = |other: &Machine| !other.is_held() && other.peer_deadline.is_none();
    Vacancy {
        is_outdated: !sets.is_current(origin),
        has_spare: is_last && !has_surplus && others().any(is_spare) && !others().any(is_down),
        is_unsettled: has_surplus || others().all(|other| other.meta.name != machine.meta.name),
    }
}
