//! The cluster-autoscaler, which may run beside any pool manager.

use crate::{
    hold::{Cordon, MarkKey, NodeFacts, When},
    model::Node,
};

/// The annotation that keeps it from choosing a node.
pub const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
/// Stands beside that annotation where MCM has set it.
pub const DISABLED_BY_MCM: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled-by-mcm";
/// The taint on a node that it has chosen. It does not look at the annotation again after that.
pub const CHOSEN: &str = "ToBeDeletedByClusterAutoscaler";

/// Keeps the autoscaler off a held node, and notes whether it has got there first.
pub fn describe(node: &Node, facts: &mut NodeFacts) {
    facts.marks.during(When::Held).insert(MarkKey::annotation(SCALE_DOWN_DISABLED), Some("true".into()));
    facts.may_be_copied = true;
    facts.doomed = node.has_taint(CHOSEN);
    blame_program(facts, facts.doomed);
}

/// Notes that a cordon is not a person's, if a program has left its sign on the node.
pub fn blame_program(facts: &mut NodeFacts, has_sign: bool) {
    if has_sign && facts.cordon == Cordon::ByPerson {
        facts.cordon = Cordon::ByProgram;
    }
}
