//! What a Node alone shows, for the plugin, which does not know the cluster's provider.

use std::collections::BTreeSet;

use super::{all_providers, nodes::HAS_MACHINE};
use crate::{
    api::{Meta, Pairs},
    hold::{MarkKey, Stored},
    policy::Overview,
};

/// The pool of a Node, as the controllers say. If none says anything, each provider's usual labels are tried.
pub fn pool_of_node<'a>(node: &'a Meta, overviews: &[&'a Overview]) -> Option<&'a str> {
    if overviews.is_empty() {
        return all_providers("").flat_map(|provider| provider.pool_labels()).find_map(|key| node.labels.get(&key));
    }
    let machine = HAS_MACHINE.iter().find_map(|key| node.labels.get(key).or(node.annotations.get(key)));
    let by_machine = overviews.iter().find_map(|overview| overview.pool_by_machine(machine?));
    by_machine.or_else(|| overviews.iter().find_map(|overview| overview.pool_by_label(|key| node.labels.get(key))))
}

/// The marks that keep a Node from being scaled down, and that neither a hold nor another program will remove. A hold
/// removes only a mark that it added, so one that was there before it counts too.
pub fn forgotten_marks(annotations: &Pairs, stored: &Stored) -> BTreeSet<&'static str> {
    let may_be_ours = |key| match stored {
        Stored::Nothing => false,
        Stored::Record(record) => record.changed.node.contains_key(&MarkKey::annotation(key)),
        Stored::Unreadable(_) => true,
    };
    let is_forgotten = |(key, sign): &(&'static str, Option<&str>)| {
        annotations.get(key) == Some("true") && !may_be_ours(key) && !sign.is_some_and(|sign| annotations.has(sign))
    };
    all_providers("").map(|provider| provider.keep_mark()).filter(is_forgotten).map(|(key, _)| key).collect()
}

/// Whether a Node's labels say that the cloud may take its VM back at any time.
pub fn is_spot(labels: &Pairs) -> bool {
    const KINDS: [&str; 4] = [
        "karpenter.sh/capacity-type",
        "eks.amazonaws.com/capacityType",
        "kubernetes.azure.com/scalesetpriority",
        "node.kubernetes.io/lifecycle",
    ];
    const FLAGS: [&str; 3] =
        ["cloud.google.com/gke-spot", "cloud.google.com/gke-preemptible", "cluster.x-k8s.io/interruptible"];
    KINDS.iter().any(|key| labels.get(key).is_some_and(|kind| kind.eq_ignore_ascii_case("spot")))
        || FLAGS.iter().any(|key| labels.get(key).is_some_and(|flag| flag != "false"))
}
