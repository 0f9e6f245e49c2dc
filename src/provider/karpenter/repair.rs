//! Follows Karpenter's repair of unhealthy nodes. Which conditions it looks at is up to the cloud provider.

use jiff::Timestamp;

use crate::{
    base::parse_time,
    hold::{NodeCondition, Status},
    model::{Fleet, Machine, Node},
};

/// Repair writes this before its DELETE. Up to 1.14 that is the only sign of a failure that the guard can see. Left on a
/// machine that recovers, it would make a later deletion ignore disruption budgets.
pub const TERMINATION: &str = "karpenter.sh/nodeclaim-termination-timestamp";

/// From 1.15, the claim's condition that shows a disruption, and its reason if that is a repair.
pub const DISRUPTION: (&str, &str) = ("DisruptionReason", "Unhealthy");
/// From 1.15, the annotation that keeps repair off a Node. Repair could otherwise reboot it past the guard, and a taint
/// that the guard refuses would stop every other disruption in the cluster.
pub const DO_NOT_REPAIR: &str = "karpenter.sh/do-not-repair";

/// The conditions other than `Ready` that AWS's and Google's providers repair a node for.
const REPAIRED_FOR: [&str; 6] = [
    "AcceleratedHardwareReady",
    "ContainerRuntimeReady",
    "KernelReady",
    "NetworkingReady",
    "StorageReady",
    "KernelDeadlock",
];

fn is_repaired_for(condition: &NodeCondition) -> bool {
    condition.status.is_some() && !condition.is_usual() && REPAIRED_FOR.contains(&&*condition.kind)
}

/// Since when a node that somebody has asked for has had a fault that repair would act on, if we did not veto that. The
/// fault that a hold began with counts whatever its name, since Karpenter withdraws its word once its DELETE times out.
pub fn faulty_since(machine: &Machine, node: &Node) -> Option<Timestamp> {
    let cause = machine.hold().filter(|hold| hold.condition.is_failed()).and_then(|hold| hold.cause.as_ref());
    let is_cause =
        |it: &NodeCondition| !it.is_usual() && cause.is_some_and(|cause| cause.condition.as_deref() == Some(&it.kind));
    let faults = node.conditions.iter().filter(|it| machine.is_asked_for() && (is_repaired_for(it) || is_cause(it)));
    faults.filter_map(|it| it.since).min()
}

/// Whether the node has got well since repair gave it up: something has turned good, and nothing is bad.
pub fn has_recovered(machine: &Machine, node: &Node) -> bool {
    let Status::Failed { id } = &machine.status else { return false };
    let given_up = parse_time(Some(id));
    let Some(ready) = node.condition("Ready").filter(|ready| ready.status == Some(true)) else { return false };
    // A condition of unknown type that the node had before it became ready describes the node, and is no fault.
    let is_bad = |it: &NodeCondition| it.is_known_fault() || (!it.is_usual() && it.since >= ready.since);
    let has_turned_good = |it: &NodeCondition| it.is_usual() && it.since > given_up;
    (ready.since >= given_up || node.conditions.iter().any(has_turned_good)) && !node.conditions.iter().any(is_bad)
}

/// Whether repair is halted, as it is while over a fifth of a pool is unhealthy, and a node that nobody has asked for
/// waits for it. Only the machines that are `counted` make up the pool.
fn is_halted(fleet: &Fleet, machine: &Machine, counted: fn(&Machine) -> bool) -> bool {
    let (mut nodes, mut unhealthy, mut is_anyone_waiting) = (0_usize, 0, false);
    for other in fleet.machines().filter(|other| other.pool == machine.pool && counted(other)) {
        let Some(node) = fleet.node_of(other) else { continue };
        let is_given_up = other.is_given_up && !has_recovered(other, node);
        let is_unhealthy = is_given_up || !node.is("Ready") || node.conditions.iter().any(is_repaired_for);
        nodes += 1;
        unhealthy += usize::from(is_unhealthy);
        let is_bystander = other.meta.name != machine.meta.name && !other.is_asked_for() && !other.meta.is_deleting();
        is_anyone_waiting |= is_unhealthy && is_bystander && other.status != Status::Starting;
    }
    is_anyone_waiting && unhealthy > nodes.div_ceil(5)
}

/// Whether the pool's holds, this detached one among them, keep another node from being repaired.
pub fn is_blocked(fleet: &Fleet, machine: &Machine) -> bool {
    is_halted(fleet, machine, |_| true)
}

/// Whether repair is halted as it would be without us, for which this machine counts.
pub fn is_braking(fleet: &Fleet, machine: &Machine) -> bool {
    let is_unwell = |node: &Node| !node.is("Ready") || node.conditions.iter().any(is_repaired_for);
    machine.origin().is_none()
        && !machine.is_given_up
        && fleet.node_of(machine).is_some_and(is_unwell)
        && is_halted(fleet, machine, |other| other.origin().is_none())
}
