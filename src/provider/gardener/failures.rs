//! Where our guard and our holds would change which machines MCM gives up.

use jiff::Timestamp;

use crate::{
    hold::{Cause, MachineFacts, MarkKey, Origin, Status, When},
    model::{Fleet, Machine, Node},
    provider::sets,
};

/// The taint with which a Node registers, and that Gardener removes once its critical pods run.
const CRITICAL_COMPONENTS: &str = "node.gardener.cloud/critical-components-not-ready";
const REASON: &str = "CriticalComponentsNotReady";
/// The label by which MCM finds the machines of a deployment, of which it replaces one at a time.
pub const DEPLOYMENT_LABEL: &str = "name";

/// MCM heeds the taint only while a machine is `Pending`. Within seconds of giving the machine up it calls it
/// `Running`, though it takes no pods. Without the guard it would be deleted by then.
pub fn remember_failure_to_join(machine: &Machine, node: &Node, facts: &mut MachineFacts) {
    let held_for_it = machine.hold().filter(|hold| hold.cause.as_ref().is_some_and(|cause| cause.reason == REASON));
    let failed_by = machine.failed_to_join_by.or(held_for_it.map(|hold| hold.start));
    // A Node that has registered anew has the taint for a while, whatever happened to the one before it.
    let Some(failed_by) = failed_by.filter(|by| node.has_taint(CRITICAL_COMPONENTS) && node.meta.created <= Some(*by))
    else {
        return;
    };
    let message = format!("The node has kept the taint {CRITICAL_COMPONENTS}, so it takes no pods");
    facts.complaint = Some(Cause::of_manager(REASON, &message).into());
    if machine.status == Status::Running {
        (facts.status, facts.is_failure_forgotten) = (Status::Failed { id: failed_by.to_string() }, true);
    }
}

/// When MCM would give up a machine that somebody has asked for, if a failed hold in its deployment were not in the way.
pub fn blocked_failure(fleet: &Fleet, machine: &Machine, origin: &Origin) -> Option<Timestamp> {
    let is_in_the_way = |other: &Machine| other.is_held() && matches!(other.status, Status::Failed { .. });
    let is_waiting = machine.is_asked_for() && machine.origin().is_none();
    machine.gives_up_at.filter(|_| is_waiting && sets::siblings(fleet, machine, origin).any(is_in_the_way))
}

/// Between a detach and the creation of the replacement, MCM would see no machine being replaced, and give up the next
/// at once. So while others are unhealthy, the label by which it counts comes off last.
pub fn keep_siblings_waiting(fleet: &Fleet, machine: &Machine, origin: &Origin, facts: &mut MachineFacts) {
    let (Status::Failed { .. }, Some(set), Some(value)) =
        (&machine.status, fleet.set(&origin.set), machine.meta.labels.get(DEPLOYMENT_LABEL))
    else {
        return;
    };
    let would_be_adopted = set.selector.iter().all(|(key, _)| key == DEPLOYMENT_LABEL);
    let is_short = fleet.members(&origin.set).filter(|it| it.meta.name != machine.meta.name).count() < set.replicas;
    if is_short && !would_be_adopted && sets::siblings(fleet, machine, origin).any(|it| it.gives_up_at.is_some()) {
        facts.marks.during(When::JustFailed).insert(MarkKey::label(DEPLOYMENT_LABEL), Some(value.into()));
    }
}
