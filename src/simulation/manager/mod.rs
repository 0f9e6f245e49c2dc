//! The pool managers, cut down to what a hold can meet. This file has what they share: VMs, their Nodes, and removal.

mod scalers;
mod sets;

use std::{collections::BTreeSet, rc::Rc};

use serde_json::{Value, json};

use super::{
    dice::Dice,
    guard,
    object::{CHOSEN, DISRUPTED, DO_NOT_DISRUPT, GPU, Kind, NO_SCALE_DOWN, Object, POOL, Seconds, stamp},
    server::{Actor, Server},
};
use crate::installation::Kind as Provider;

/// The label by which the controller selects its Nodes.
pub const WATCHED: (&str, &str) = ("example.com/watched", "true");
/// The label by which it selects Cluster API's Machines.
pub const CLUSTER_NAME: (&str, &str) = ("cluster.x-k8s.io/cluster-name", "shoot");
/// How long a Node is not ready before its machine is declared failed.
pub const HEALTH_TIMEOUT: Seconds = 60;
const FINALIZER: &str = "example.com/vm";

pub struct Manager {
    pub provider: Provider,
    /// How many machines the pool should have.
    pub size: usize,
    /// The machines whose Node does not register for now.
    pub unregistered: BTreeSet<Rc<str>>,
    /// How likely a new machine is to be one of those, in percent.
    pub slow_starts: usize,
    /// The order in which a Cluster API set removes healthy machines.
    pub deletion_order: &'static str,
    /// Whether it slows or halts its repairs in an outage, as the real one does.
    pub has_brake: bool,
    machines_made: usize,
    revision: usize,
    /// When a set was last scaled to zero.
    emptied_at: Seconds,
}

impl Manager {
    pub fn new(provider: Provider, size: usize, slow_starts: usize) -> Self {
        Self {
            provider,
            size,
            unregistered: BTreeSet::new(),
            slow_starts,
            deletion_order: "Random",
            has_brake: false,
            machines_made: 0,
            revision: 0,
            emptied_at: 0,
        }
    }

    pub fn has_sets(&self) -> bool {
        matches!(self.provider, Provider::Gardener | Provider::ClusterApi)
    }

    /// What stands for a machine, and carries its record.
    pub fn machine_kind(&self) -> Kind {
        if self.provider == Provider::Nodes { Kind::Node } else { Kind::Machine }
    }

    /// The annotation that keeps a Node from being scaled down.
    pub fn protection(&self) -> &'static str {
        if self.provider == Provider::Karpenter { DO_NOT_DISRUPT } else { NO_SCALE_DOWN }
    }

    /// The label of a Node that names its pool.
    pub fn pool_label(&self) -> &'static str {
        if self.provider == Provider::Karpenter { "karpenter.sh/nodepool" } else { "worker.gardener.cloud/pool" }
    }

    pub fn create_pool(&mut self, server: &mut Server, dice: &mut Dice) {
        if self.has_sets() {
            self.create_deployment(server);
        } else if self.provider == Provider::Karpenter {
            server.create(Actor::Person, Kind::Set, POOL, json!({"spec": {}}));
        }
        self.reconcile(server, dice);
    }

    /// One pass of each of its loops.
    pub fn reconcile(&mut self, server: &mut Server, dice: &mut Dice) {
        self.remove_what_is_going(server);
        if self.has_sets() {
            self.reconcile_sets(server, dice);
        } else {
            self.reconcile_scaler(server, dice);
        }
        let world = server.world.clone();
        for machine in world.staying(Kind::Machine) {
            if world.node(&machine.name).is_none() && !self.unregistered.contains(&machine.name) {
                self.register(server, &machine.name);
            }
        }
    }

    fn remove_what_is_going(&self, server: &mut Server) {
        let world = server.world.clone();
        for machine in world.all(Kind::Machine).filter(|machine| machine.is_deleting()) {
            server.delete(Actor::Manager, Kind::Node, &machine.name);
            server.remove(Actor::Manager, Kind::Node, &machine.name);
            server.remove(Actor::Manager, Kind::Machine, &machine.name);
        }
        for node in world.all(Kind::Node) {
            match world.get(Kind::Machine, &node.name) {
                Some(machine) if node.is_deleting() || node.is_chosen() => try_to_delete(server, machine),
                None if node.is_deleting() || node.is_chosen() || self.provider != Provider::Nodes => {
                    server.remove(Actor::Manager, Kind::Node, &node.name);
                }
                _ => {}
            }
        }
    }

    /// Puts on the taint that begins a node's removal, if the guard allows it.
    pub fn try_to_choose(&self, server: &mut Server, node: &Object) {
        let is_protected = node.annotation(self.protection()).is_some();
        let is_refused = server.has_guard && guard::refuses_removal_taint(node, server.now);
        if !is_protected && !node.is_chosen() && !is_refused {
            let key = if self.provider == Provider::Karpenter { DISRUPTED } else { CHOSEN };
            let taints = [node.taints(), &[json!({"key": key, "effect": "NoSchedule"})]].concat();
            server.patch(Actor::Manager, Kind::Node, &node.name, &json!({"spec": {"taints": taints}}));
        }
    }

    fn create_machine(&mut self, server: &mut Server, dice: &mut Dice, mut machine: Value) {
        let name = format!("m{:02}", self.machines_made);
        self.machines_made += 1;
        if self.provider == Provider::Nodes {
            return self.register(server, &name);
        }
        machine["metadata"]["finalizers"] = json!([FINALIZER]);
        let is_slow = dice.percent(self.slow_starts);
        if is_slow {
            self.unregistered.insert(name.as_str().into());
        } else {
            self.register(server, &name);
            self.link(&mut machine, &name, server.now);
        }
        server.create(Actor::Manager, Kind::Machine, &name, machine);
    }

    /// A kubelet registers its Node, with nothing of what an earlier one carried.
    pub fn register(&self, server: &mut Server, name: &str) {
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": stamp(server.now)});
        let node = json!({
            "metadata": {"labels": {WATCHED.0: WATCHED.1, self.pool_label(): POOL}, "finalizers": [FINALIZER]},
            "status": {"capacity": {GPU: "4"}, "conditions": [ready]},
        });
        server.create(Actor::Cloud, Kind::Node, name, node);
        if server.world.get(Kind::Machine, name).is_some_and(|machine| !has_had_node(machine)) {
            let mut patch = json!({});
            self.link(&mut patch, name, server.now);
            server.patch(Actor::Manager, Kind::Machine, name, &patch);
        }
    }

    /// Makes a machine name its Node, and be running.
    fn link(&self, machine: &mut Value, name: &str, now: Seconds) {
        let holds = |kind: &str| json!({"type": kind, "status": "True", "lastTransitionTime": stamp(now)});
        machine["status"] = match self.provider {
            Provider::Gardener => {
                machine["metadata"]["labels"]["node"] = name.into();
                json!({"currentStatus": {"phase": "Running", "lastUpdateTime": stamp(now)}})
            }
            Provider::ClusterApi => {
                json!({"nodeRef": {"name": name}, "conditions": [holds("NodeHealthy"), holds("HealthCheckSucceeded")]})
            }
            _ => json!({"providerID": "vm", "nodeName": name, "conditions": [holds("Registered")]}),
        };
    }
}

fn has_had_node(machine: &Object) -> bool {
    let status = &machine.json["status"];
    machine.label("node").is_some() || status["nodeRef"].is_object() || status["nodeName"].is_string()
}

/// Hibernation labels every machine `force-deletion`, which the guard lets through.
fn try_to_delete(server: &mut Server, machine: &Object) {
    let Some(machine) = server.world.get(Kind::Machine, &machine.name).cloned() else { return };
    if !server.has_guard || server.world.is_hibernating() || !guard::refuses_deletion(&machine, server.now) {
        server.delete(Actor::Manager, Kind::Machine, &machine.name);
    }
}
