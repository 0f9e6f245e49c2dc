//! In-place updates, which drain and reboot a machine without a DELETE. Only one that leaves its set escapes.

use super::{objects::UNRANKED, settings};
use crate::{
    hold::{MarkKey, Marks, Status},
    model::{Fleet, Machine},
};

/// On every node that an update has yet to reach.
pub const CANDIDATE: &str = "node.machine.sapcloud.io/candidate-for-update";
/// On a node that MCM is about to cordon and drain.
pub const SELECTED: &str = "node.machine.sapcloud.io/selected-for-update";

fn has_label(fleet: &Fleet, machine: &Machine, key: &str) -> bool {
    fleet.node_of(machine).is_some_and(|node| node.meta.labels.has(key))
}

pub fn is_candidate(fleet: &Fleet, machine: &Machine) -> bool {
    has_label(fleet, machine, CANDIDATE) || has_label(fleet, machine, SELECTED)
}

/// Whether the update is running or done, so that MCM will move the machine to the next set.
pub fn is_under_way(fleet: &Fleet, machine: &Machine) -> bool {
    let is_in_update_phase = machine.removal_rank == UNRANKED && machine.status == Status::Running;
    machine.is_changing_sets || (has_label(fleet, machine, SELECTED) && is_in_update_phase)
}

/// Whether an update is coming for the machine, and leaving the set would still avert it.
pub fn can_be_averted(fleet: &Fleet, machine: &Machine) -> bool {
    let is_outdated = fleet.origin_of(machine).is_some_and(|origin| fleet.is_outdated(&origin));
    // Where a person selects the nodes, a candidate may wait for weeks.
    let is_manual = settings::of(fleet, machine, settings::ORCHESTRATION) == Some("Manual");
    let is_selected = has_label(fleet, machine, SELECTED);
    let is_drained = fleet.node_of(machine).is_some_and(|node| node.unschedulable);
    let has_begun = is_selected && (is_drained || machine.removal_rank == UNRANKED);
    is_outdated && !has_begun && if is_manual { is_selected } else { is_candidate(fleet, machine) }
}

/// For a detached Node. MCM goes by these labels whichever set the machine is in.
pub fn labels_off() -> Marks {
    [CANDIDATE, SELECTED].map(|key| (MarkKey::label(key), None)).into()
}
