//! Plain nodes under the cluster-autoscaler. There are no machine objects and no sets, so nothing is ever detached or
//! deleted: when a hold ends, the marks go and the autoscaler decides.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use super::{NO_POOL, Provider, autoscaler};
use crate::{
    api::{Pairs, Resource},
    guard::GuardRules,
    hold::{MachineFacts, NodeFacts, Refusal, Request, Vm, Warning, When, keys},
    installation::Installation,
    model::{Fleet, Machine, Node},
};

const POOL_LABELS: [&str; 5] = [
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "kops.k8s.io/instancegroup",
];

const CONTROL_PLANE: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
/// A label, its value unless any will do, and the program that it shows.
const OTHER_MANAGERS: [(&str, Option<&str>, &str); 4] = [
    ("karpenter.sh/nodepool", None, "Karpenter (use --provider karpenter)"),
    ("karpenter.sh/registered", None, "Karpenter (use --provider karpenter)"),
    ("eks.amazonaws.com/compute-type", Some("fargate"), "Fargate"),
    ("type", Some("virtual-kubelet"), "a virtual kubelet"),
];
/// What shows that a node has a Machine, whose manager deletes it when it fails.
pub const HAS_MACHINE: [&str; 2] = ["cluster.x-k8s.io/machine", "node.gardener.cloud/machine-name"];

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

/// The program that runs a node and removes it by itself, whatever the autoscaler is told.
fn other_manager(labels: &Pairs) -> Option<&'static str> {
    let has = |(key, value, _): &&(&str, Option<&str>, _)| {
        labels.get(key).is_some_and(|it| value.is_none_or(|value| it == value))
    };
    OTHER_MANAGERS.iter().find(has).map(|(.., name)| *name)
}

impl Provider for Nodes {
    fn machines(&self) -> Option<Resource> {
        None
    }

    fn ignored_setting(&self) -> Option<(&'static str, &'static str)> {
        Some(("maxReplacements", "nodes are added here for pods that wait, whatever is held"))
    }

    fn read_machine(&self, text: &str) -> serde_json::Result<Machine> {
        Node::parse(text).map(|node| Machine::of_node(&node))
    }

    fn uses(&self, key: &str) -> bool {
        key == autoscaler::SCALE_DOWN_DISABLED
            || CONTROL_PLANE.contains(&key)
            || HAS_MACHINE.contains(&key)
            || OTHER_MANAGERS.iter().any(|(label, ..)| *label == key)
            || self.pool_labels.iter().any(|label| label == key)
    }

    fn manages(&self, _: &Node) -> bool {
        true
    }

    fn pool(&self, _: &Fleet, machine: &Machine) -> Arc<str> {
        self.pool_labels.iter().find_map(|key| machine.meta.labels.get(key)).unwrap_or(NO_POOL).into()
    }

    fn pool_labels(&self) -> Vec<String> {
        self.pool_labels.clone()
    }

    fn describe(&self, _: &Fleet, machine: &Machine, facts: &mut MachineFacts, node: Option<(&Node, &mut NodeFacts)>) {
        // The one object's request counts once, as the Node's.
        facts.request = Request::default();
        let meta = &machine.meta;
        if let Some(name) = other_manager(&meta.labels) {
            let message =
                format!("The node is run by {name}, not by the autoscaler, so --provider nodes cannot hold it");
            facts.warnings.push((When::Recorded, Warning::from_provider("OtherManager", &message)));
            facts.unsupported = Some(Refusal::NoMachine);
        }
        if HAS_MACHINE.iter().any(|key| meta.labels.has(key) || meta.annotations.has(key)) {
            let message = "Cluster API or MCM can still replace this node, since --provider nodes holds off only the \
                           autoscaler. Install the controller with the provider cluster-api or gardener";
            facts.warnings.push((When::Recorded, Warning::from_provider("MachineNotGuarded", message)));
        }
        facts.cannot_stop = Some("cloud-side repair, upgrades or rebalancing, or the loss of a spot instance");
        facts.is_spared_from_drain = CONTROL_PLANE.iter().any(|key| meta.labels.has(key));
        facts.is_node = true;
        if let Some((node, node_facts)) = node {
            // AKS can scale down by stopping a VM, and Google's cloud by suspending one. Its Node stays.
            if node.has_taint(keys::SHUTDOWN) || node.is("Suspended") {
                facts.vm = Vm::Parked;
            }
            autoscaler::describe(node, node_facts);
        }
    }

    fn guard(&self) -> GuardRules {
        GuardRules { deletion: None, removal_taints: vec![autoscaler::CHOSEN], ..GuardRules::default() }
    }
}
