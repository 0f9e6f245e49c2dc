//! The rules for a Node that has no machine.

use super::converge::show_on_node;
use crate::hold::{
    ConditionEdit, MarkKey, Marks, NodeFacts, Preserved, Refusal, State, Step, Stored, keys,
    marks::{missing, overlay},
};

/// The next write to a Node that is known to have no machine. Marks left by a vanished machine are removed. A request
/// that `is_refused` is marked so, because the guard keeps the autoscaler off a Node until its request is answered.
pub fn answer_without_machine(node: &NodeFacts, is_refused: bool) -> Option<Step> {
    match &node.copy {
        Stored::Unreadable(_) => None,
        Stored::Record(copy) => {
            let (mut edits, _) = overlay(&node.found, &Marks::new(), &copy.changed.node);
            let own = [MarkKey::label(keys::COLLECTOR)].into_iter();
            let own = own.chain([keys::PROGRAM_CORDON, keys::KEEPING].map(MarkKey::annotation));
            edits.extend(missing(&node.found, own.map(|mark| (mark, None))));
            show_on_node(node, None, edits, false)
        }
        Stored::Nothing => {
            let (mark, refused) =
                (MarkKey::annotation(keys::STATE), State::Refused { reason: Refusal::NoMachine }.name());
            let is_answered = node.found.get(&mark).is_some_and(|state| state == refused);
            if is_answered == is_refused {
                return None;
            }
            let edits = missing(&node.found, [(mark, is_refused.then(|| refused.into()))]);
            let condition = match &node.preserved {
                None if is_refused => Some(ConditionEdit::Set(Preserved::refused(Refusal::NoMachine))),
                Some(preserved) if preserved.is_ours() && !is_refused => Some(ConditionEdit::Remove),
                _ => None,
            };
            Some(Step::Node { edits, condition })
        }
    }
}
