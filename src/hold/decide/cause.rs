//! Works out why a machine has failed.

use jiff::Timestamp;

use super::given::Given;
use crate::{
    base::parse_time,
    hold::{Cause, Facts, Health, NodeCondition, Record, Refusal, State, Status, UnheldFailure, Verdict, Vm},
};

pub fn cause_of_failure(facts: &Facts, now: Timestamp) -> Cause {
    let Some(condition) = condition_at_fault(facts, now) else {
        return facts.machine.complaint.as_deref().cloned().unwrap_or_else(|| Cause::of_manager("GivenUp", ""));
    };
    let bare = Cause::of_condition(condition, "", "");
    let mut reported = facts.node.iter().flat_map(|node| node.symptoms.iter());
    reported.find(|it| it.condition == bare.condition).cloned().unwrap_or(bare)
}

/// The machine's failure, if its pool has a policy and the stored record shows that no hold starts for it.
pub fn unheld_failure(given: &Given, record: &Record) -> Option<UnheldFailure> {
    let has_failed = given.health == Health::Failed && given.machine.vm != Vm::Parked;
    // A pool manager deletes a machine at once after its verdict, and then no longer calls it failed.
    let refusal = match (given.stored.map(|stored| &stored.state), &record.state) {
        (Some(State::LetGo { verdict: Verdict::NotAsked }), State::LetGo { .. }) => None,
        (Some(State::LetGo { verdict: Verdict::Refused(reason) }), State::LetGo { .. })
            if has_failed || *reason != Refusal::TooLate =>
        {
            Some(*reason)
        }
        (None | Some(State::Idle), State::Idle) if has_failed && !given.machine.deleting => None,
        _ => return None,
    };
    if !given.settings.has_policy {
        return None;
    }
    let given_up = if let Status::Failed { id } = &given.machine.status { parse_time(Some(id)) } else { None };
    let since = condition_at_fault(given, given.now).and_then(|condition| condition.since).or(given_up);
    Some(UnheldFailure { since: since.unwrap_or(given.now), cause: cause_of_failure(given, given.now), refusal })
}

/// The condition that best explains a failure. In a tie, the one that turned bad first.
fn condition_at_fault<'a>(facts: &'a Facts, now: Timestamp) -> Option<&'a NodeCondition> {
    let node = facts.node.as_ref()?;
    let ready_since = node.condition("Ready").filter(|ready| ready.status == Some(true)).and_then(|ready| ready.since);
    let fails_at = |condition| facts.settings.fails_at(condition);
    let rank = |condition: &'a NodeCondition| {
        let is_past_its_time = fails_at(condition).is_some_and(|time| time <= now);
        // When a kubelet goes silent, all of its conditions turn unknown, and `Ready` says why.
        let is_not_ready = &*condition.kind == "Ready" && !condition.is_usual();
        let is_named_by_policy = fails_at(condition).is_some();
        // A condition of unknown type that the node had before it became ready describes the node, and is no fault.
        let has_turned_bad = !condition.is_usual() && condition.since >= ready_since;
        [is_past_its_time, is_not_ready, is_named_by_policy, condition.is_known_fault(), has_turned_bad]
            .iter()
            .position(|applies| *applies)
    };
    let ranked = node.conditions.iter().filter_map(|condition| Some(((rank(condition)?, condition.since), condition)));
    ranked.min_by_key(|(place, _)| *place).map(|(_, condition)| condition)
}
