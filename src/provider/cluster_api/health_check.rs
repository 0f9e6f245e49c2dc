//! What a `MachineHealthCheck` has seen, and what it would do without us. We read only its marks on the machines.

use super::objects::blamed_conditions;
use crate::{
    base::parse_time,
    hold::{NodeCondition, Status},
    model::{Fleet, Machine},
};

/// Whether the reason for which a detached machine failed its check still stands. The check itself no longer looks.
pub fn would_still_fail(fleet: &Fleet, machine: &Machine) -> bool {
    let (Status::Failed { id }, Some(complaint)) = (&machine.status, &machine.complaint) else { return false };
    let blamed: Vec<_> = blamed_conditions(&complaint.message).collect();
    let is_blamed = |condition: &NodeCondition| {
        let status = condition.status.map_or("Unknown", |status| if status { "True" } else { "False" });
        let is_named = blamed.iter().any(|it| it.is_on_node && *it.kind == *condition.kind && it.status == status);
        // Another version may word its message differently.
        is_named || (blamed.is_empty() && condition.is_known_fault())
    };
    // A node that is not ready counts as unhealthy anyway, and gets `failedAfter` for each relapse.
    let mut conditions = fleet.node_of(machine).into_iter().flat_map(|node| &node.conditions);
    let is_old = |it: &NodeCondition| it.since <= parse_time(Some(id)) || !blamed.is_empty();
    machine.has_standing_fault || conditions.any(|it| &*it.kind != "Ready" && is_blamed(it) && is_old(it))
}

/// Whether a check may be sparing other machines because it counts this one as unhealthy. One check can cover many
/// pools, so the others may be in any.
pub fn is_braking(fleet: &Fleet, machine: &Machine) -> bool {
    let is_spared = |it: &Machine| {
        matches!(it.status, Status::Unhealthy | Status::Failed { .. }) && !it.is_given_up && it.set().is_some()
    };
    let is_bystander = |it: &Machine| it.meta.name != machine.meta.name && !it.is_asked_for() && !it.meta.is_deleting();
    is_spared(machine) && fleet.machines().any(|other| is_spared(other) && is_bystander(other))
}
