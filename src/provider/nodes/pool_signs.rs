//! What a Node alone shows of its pool, for somebody who cannot see its machine.

use super::{HAS_MACHINE, POOL_LABELS};
use crate::{
    api::Meta,
    installation::{Installation, Kind},
    policy::Overview,
    provider::{gardener, interface::NO_POOL, karpenter},
};

impl Installation {
    /// An overview that has no pools yet, and knows the labels that name one.
    pub fn blank_overview(&self) -> Overview {
        let labels = match (self.provider, &self.pool_label) {
            (Kind::Gardener, _) => vec![gardener::POOL],
            (Kind::ClusterApi, _) => Vec::new(),
            (Kind::Karpenter, _) => vec![karpenter::POOL],
            (Kind::Nodes, Some(label)) => vec![label.as_str()],
            (Kind::Nodes, None) => POOL_LABELS.into(),
        };
        let unlabelled = (self.provider == Kind::Nodes).then(|| NO_POOL.into());
        Overview::new(labels.into_iter().map(Into::into).collect(), unlabelled)
    }
}

impl Overview {
    /// The pool of a Node, as the controllers say. If none says anything, the usual labels must do.
    pub fn pool_of_node<'a>(node: &'a Meta, overviews: &[&'a Overview]) -> Option<&'a str> {
        if overviews.is_empty() {
            let mut usual = [gardener::POOL, karpenter::POOL].into_iter().chain(POOL_LABELS);
            return usual.find_map(|key| node.labels.get(key));
        }
        let machine = HAS_MACHINE.iter().find_map(|key| node.labels.get(key).or(node.annotations.get(key)));
        let by_machine = overviews.iter().find_map(|overview| overview.pool_by_machine(machine?));
        by_machine.or_else(|| overviews.iter().find_map(|overview| overview.pool_by_label(|key| node.labels.get(key))))
    }
}
