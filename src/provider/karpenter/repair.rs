//! Follows Karpenter's repair of unhealthy nodes. Which conditions it looks at is up to the cloud provider.

use crate::{
    base::parse_time,
    hold::{FailureCondition, NodeCondition, Status},
    model::{Fleet, Machine, Node},
};

/// Repair writes this before its DELETE, which is the only sign of a failure that the guard can see. Left on a
/// machine that recovers, it would make a later deletion ignore disruption budgets.
pub const TERMINATION: &str = "karpenter.sh/nodeclaim-termination-timestamp";

/// Whether the node has got well since repair gave it up: something has turned good, and nothing is bad.
pub fn has_recovered(machine: &Machine, node: &Node) -> bool {
    let given_up = parse_time(machine.meta.annotations.get(TERMINATION));
    let Some(ready) = node.condition("Ready").filter(|ready| ready.status == Some(true)) else { return false };
    // A condition of unknown type that the node had before it became ready describes the node, and is no fault.
    let is_bad = |it: &NodeCondition| it.is_known_fault() || (!it.is_usual() && it.since >= ready.since);
    let has_turned_good = |it: &NodeCondition| it.is_usual() && it.since > given_up;
    (ready.since >= given_up || node.conditions.iter().any(has_turned_good)) && !node.conditions.iter().any(is_bad)
}

/// Whether a node of this machine's pool waits for repair, which stops while over a fifth of the pool is unhealthy.
pub fn is_blocked(fleet: &Fleet, machine: &Machine) -> bool {
    let (mut nodes, mut unhealthy, mut is_anyone_waiting) = (0_usize, 0, false);
    for other in fleet.machines().filter(|other| other.pool == machine.pool) {
        let Some(node) = fleet.node_of(other) else { continue };
        let is_repaired_for =
            |it: &NodeCondition| !it.is_usual() && FailureCondition::TRUE_WHEN_HEALTHY.contains(&&*it.kind);
        let is_given_up = matches!(other.status, Status::Failed { .. }) && !has_recovered(other, node);
        let is_unhealthy = is_given_up || node.conditions.iter().any(is_repaired_for);
        nodes += 1;
        unhealthy += usize::from(is_unhealthy);
        is_anyone_waiting |=
            is_unhealthy && !other.is_held() && !other.meta.is_deleting() && other.status != Status::Starting;
    }
    is_anyone_waiting && unhealthy > nodes.div_ceil(5)
}
