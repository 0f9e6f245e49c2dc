//! The marks that keep a node for as long as they are on it, whoever put them there.

use super::{autoscaler::SCALE_DOWN_DISABLED, karpenter::DO_NOT_DISRUPT};
use crate::{
    api::Pairs,
    hold::{MarkKey, Stored},
};

/// Each with the sign that another program looks after it.
const KEEP_MARKS: [(&str, Option<&str>); 2] = [
    (SCALE_DOWN_DISABLED, Some("cluster-autoscaler.kubernetes.io/scale-down-disabled-by-mcm")),
    (DO_NOT_DISRUPT, None),
];

/// Those on a node that neither a hold nor another program will remove. A hold removes only a mark that it added, so one
/// that was there before it counts too.
pub fn forgotten_marks(annotations: &Pairs, stored: &Stored) -> Vec<&'static str> {
    let may_be_ours = |key| match stored {
        Stored::Nothing => false,
        Stored::Record(record) => record.changed.node.contains_key(&MarkKey::annotation(key)),
        Stored::Unreadable(_) => true,
    };
    let is_forgotten = |(key, sign): &(&'static str, Option<&str>)| {
        annotations.get(key) == Some("true") && !may_be_ours(key) && !sign.is_some_and(|sign| annotations.has(sign))
    };
    KEEP_MARKS.into_iter().filter(is_forgotten).map(|(key, _)| key).collect()
}
