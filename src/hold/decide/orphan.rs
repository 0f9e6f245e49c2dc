//! A Node without a machine, which has no record to speak for it.

use super::converge::show_on_node;
use crate::hold::{
    Action, ConditionEdit, Edits, Marks, NodeFacts, Preserved, Refusal, Slot, State, Step, Stored, keys,
    marks::{missing, overlay},
};

/// The write that cleans a Node whose machine no longer exists. Its request is left, for a machine that may return.
pub fn unmark_orphan(node: &NodeFacts) -> Option<Step> {
    node.copy.record()?;
    answer_without_machine(node, false).map(Action::into_step)
}

/// The next write to a Node that is known to have no machine. It loses the marks of one that is gone, and a request that
/// `is_refused` gets its answer: the guard keeps the autoscaler off a Node for as long as a request has none.
pub(crate) fn answer_without_machine(node: &NodeFacts, is_refused: bool) -> Option<Action> {
    match &node.copy {
        Stored::Unreadable(_) => None,
        Stored::Record(copy) => {
            show_on_node(node, None, overlay(&node.found, &Marks::new(), &copy.changed.node).0, false)
        }
        Stored::Nothing => {
            let (slot, refused) = (Slot::annotation(keys::STATE), State::Refused { reason: Refusal::NoMachine }.name());
            let is_answered = node.found.get(&slot).is_some_and(|state| state == refused);
            if is_answered == is_refused {
                return None;
            }
            let edits: Edits = missing(&node.found, [(slot, is_refused.then(|| refused.into()))].into()).collect();
            let condition = match &node.preserved {
                None if is_refused => Some(ConditionEdit::Set(Preserved::refused(Refusal::NoMachine))),
                Some(preserved) if preserved.is_ours() && !is_refused => Some(ConditionEdit::Remove),
                _ => None,
            };
            Some(Action::Node { edits, condition })
        }
    }
}
