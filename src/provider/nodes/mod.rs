//! Plain nodes under the cluster-autoscaler. There are no machine objects and no sets, so nothing is ever detached or
//! deleted: when a hold ends, the marks go and the autoscaler decides.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use super::{Fleet, Machine, Manager, NO_POOL, Provider, autoscaler};
use crate::{
    api::{Node, Resource},
    guard::GuardRules,
    hold::{MachineFacts, NodeFacts, Request},
    installation::Installation,
};

const POOL_LABELS: [&str; 5] = [
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "kops.k8s.io/instancegroup",
];

pub struct Nodes {
    pool_labels: Vec<String>,
}

impl Nodes {
    pub fn new(options: &Installation) -> Self {
        Self {
            pool_labels: options.pool_label.clone().map_or_else(|| POOL_LABELS.map(Into::into).into(), |key| vec![key]),
        }
    }
}

impl Manager for Nodes {}

impl Provider for Nodes {
    fn machines(&self) -> Option<Resource> {
        None
    }

    fn read_machine(&self, text: &str) -> serde_json::Result<Machine> {
        Node::parse(text).map(|node| Machine::of_node(&node))
    }

    fn uses(&self, key: &str) -> bool {
        key == autoscaler::SCALE_DOWN_DISABLED || self.pool_labels.iter().any(|label| label == key)
    }

    fn manages(&self, _: &Node) -> bool {
        true
    }

    fn pool(&self, _: &Fleet, machine: &Machine) -> Arc<str> {
        self.pool_labels.iter().find_map(|key| machine.meta.labels.get(key)).unwrap_or(NO_POOL).into()
    }

    fn describe(&self, _: &Fleet, _: &Machine, facts: &mut MachineFacts, node: Option<(&Node, &mut NodeFacts)>) {
        // The one object's request counts once, as the Node's.
        facts.request = Request::default();
        facts.cannot_stop = Some("cloud-side repair, upgrades or rebalancing, or the loss of a spot instance");
        if let Some((node, node_facts)) = node {
            autoscaler::describe(node, node_facts);
        }
    }

    fn guard(&self) -> GuardRules {
        GuardRules { deletion: None, removal_taints: vec![autoscaler::CHOSEN], node_writers: Vec::new() }
    }
}
