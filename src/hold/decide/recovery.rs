//! Follows a held machine through failure and recovery.

use super::{
    cause::cause_of_failure,
    confirm::{Check, is_confirmed},
    given::{Given, OrRead},
    workloads,
};
use crate::hold::{Condition, Drain, Health, Hold, NodeWatch, request::Requests};

pub fn observe(given: &Given, requests: &Requests, hold: &mut Hold) -> OrRead<()> {
    if let Some(node) = &given.node {
        hold.boot_id = node.boot_id.clone().or(hold.boot_id.take());
        // A device that drops off a sick node is still paid for.
        hold.size.0.include(&node.size.0);
    }
    if given.health == Health::Failed && !hold.condition.is_failed() {
        note_failure(given, hold);
    }
    if given.nodes == NodeWatch::NeverListed {
        return Ok(());
    }
    let evicts = workloads::evicts(given, requests, hold);
    let Condition::Failed { since, drain, healthy_since } = &mut hold.condition else { return Ok(()) };
    *drain = workloads::drain_progress(given, drain, *since, evicts);
    let Health::Healthy { since: ready_since } = given.health else {
        *healthy_since = None;
        return Ok(());
    };
    // The Node's own time can only delay the recovery: it shows a relapse that we did not see.
    let seen = healthy_since.unwrap_or(given.now);
    let from = *healthy_since.insert(ready_since.filter(|it| *it <= given.now).map_or(seen, |it| it.max(seen)));
    let is_grace_over = hold.terms.recovery_grace.after(from) <= given.now;
    if is_grace_over && !given.is_frozen() && is_confirmed(given, Check::OnNode)? {
        hold.condition = Condition::Recovered;
    }
    Ok(())
}

pub fn note_failure(given: &Given, hold: &mut Hold) {
    hold.cause = Some(cause_of_failure(given, given.now));
    hold.condition = Condition::Failed { since: given.now, drain: Drain::Pending, healthy_since: None };
}
