//! MCM and Cluster API: a deployment owns sets, and a set keeps its machines at a count.

use std::rc::Rc;

use serde_json::{Value, json};

use super::{CLUSTER_NAME, FINALIZER, HEALTH_TIMEOUT, Manager, has_had_node, try_to_delete};
use crate::{
    installation::Kind as Provider,
    simulation::{
        dice::Dice,
        object::{Kind, NAMESPACE, Object, POOL, PRIORITY, Seconds, TEMPLATE_HASH, stamp, time_of},
        server::{Actor, Server},
    },
};

const SKIP_REMEDIATION: &str = "cluster.x-k8s.io/skip-remediation";
const REMEDIATED: &str = "OwnerRemediated";
/// A set is not scaled to zero and deleted between two calls of one visit. No read could guard against that.
const SET_LINGERS: Seconds = 20;

fn owner(kind: &str, object: &Object, is_controller: bool) -> Value {
    let mut owner = json!({"apiVersion": "v1", "kind": kind, "name": &*object.name, "uid": object.meta("uid")});
    if is_controller {
        owner["controller"] = true.into();
    }
    owner
}

impl Manager {
    /// The label of a machine that names its deployment.
    pub fn deployment_label(&self) -> &'static str {
        if self.provider == Provider::Gardener { "name" } else { "cluster.x-k8s.io/deployment-name" }
    }

    pub fn current_set(&self) -> String {
        format!("set-{}", self.revision)
    }

    pub(super) fn create_deployment(&mut self, server: &mut Server) {
        server.create(Actor::Person, Kind::Cluster, NAMESPACE, json!({"spec": {}}));
        let deployment = json!({"metadata": {"finalizers": [FINALIZER]}, "spec": {}});
        server.create(Actor::Person, Kind::Deployment, POOL, deployment);
        self.roll_out(server);
    }

    /// Starts a new set, and scales the others to zero.
    pub fn roll_out(&mut self, server: &mut Server) {
        let Some(deployment) = server.world.staying(Kind::Deployment).next().cloned() else { return };
        self.revision += 1;
        let name = self.current_set();
        let set = json!({
            "metadata": {
                "generation": 1,
                "annotations": {"deployment.kubernetes.io/revision": self.revision.to_string()},
                "ownerReferences": [owner("MachineDeployment", &deployment, true)],
            },
            "spec": {"deletion": {"order": self.deletion_order}, "replicas": self.size, "selector": {"matchLabels": {TEMPLATE_HASH: name}}},
        });
        server.create(Actor::Manager, Kind::Set, &name, set);
        self.scale_sets(server);
    }

    pub fn scale_sets(&mut self, server: &mut Server) {
        let world = server.world.clone();
        let is_running = world.staying(Kind::Deployment).next().is_some() && !world.is_hibernating();
        for set in world.all(Kind::Set) {
            let replicas = if is_running && *set.name == self.current_set() { self.size } else { 0 };
            if set.replicas() != replicas {
                if replicas == 0 {
                    self.emptied_at = server.now;
                }
                let generation = set.meta("generation").as_u64().unwrap() + 1;
                let patch = json!({"metadata": {"generation": generation}, "spec": {"replicas": replicas}});
                server.patch(Actor::Manager, Kind::Set, &set.name, &patch);
            }
        }
    }

    pub(super) fn reconcile_sets(&mut self, server: &mut Server, dice: &mut Dice) {
        for machine in server.world.clone().staying(Kind::Machine).filter(|machine| has_had_node(machine)) {
            if self.provider == Provider::Gardener {
                self.set_phase(server, machine);
            } else {
                check_health(server, machine);
            }
        }
        if self.provider == Provider::ClusterApi {
            self.order_remediation(server);
        }
        self.adopt(server);
        // Cluster API remediates one machine at a time, and MCM lets only one fail.
        let world = server.world.clone();
        let failed = world.staying(Kind::Machine).filter(|it| it.set().is_some() && is_given_up(it));
        if let Some(first) = failed.min_by_key(|machine| machine.failure()) {
            try_to_delete(server, first);
        }
        self.scale_sets(server);
        for set in server.world.clone().all(Kind::Set) {
            self.keep_at_size(server, dice, set);
        }
        self.collect_garbage(server);
    }

    fn set_phase(&self, server: &mut Server, machine: &Object) {
        let (phase, since) = machine.phase().unwrap();
        let is_sibling = |other: &Object| other.label(self.deployment_label()).is_some();
        let is_blocked = || {
            let is_being_replaced = |it: &Object| {
                if it.is_deleting() || !has_had_node(it) { self.has_brake } else { it.failure().is_some() }
            };
            is_sibling(machine) && server.world.all(Kind::Machine).any(|it| is_sibling(it) && is_being_replaced(it))
        };
        let next = match phase {
            _ if server.world.node(&machine.name).is_some_and(|node| node.is_ready()) => "Running",
            "Running" => "Unknown",
            "Unknown" if time_of(since) + HEALTH_TIMEOUT <= server.now && !is_blocked() => "Failed",
            same => same,
        };
        if next != phase {
            let patch = json!({"status": {"currentStatus": {"phase": next, "lastUpdateTime": stamp(server.now)}}});
            server.patch(Actor::Manager, Kind::Machine, &machine.name, &patch);
        }
    }

    /// A health check hands its failed machines to their sets, unless over two fifths of those that it counts are unwell.
    fn order_remediation(&self, server: &mut Server) {
        let world = server.world.clone();
        let checked: Vec<_> =
            world.staying(Kind::Machine).filter(|it| it.annotation(SKIP_REMEDIATION).is_none()).collect();
        let unwell = checked.iter().filter(|it| !matches!(it.condition("NodeHealthy"), Some(("True", _)))).count();
        let is_halted = self.has_brake && unwell * 5 > checked.len() * 2;
        for machine in checked {
            if machine.failure().is_none() && machine.condition(REMEDIATED).is_some() {
                let patch = json!({"status": {"conditions": [{"type": REMEDIATED, "$patch": "delete"}]}});
                server.patch_conditions(Actor::Manager, Kind::Machine, &machine.name, patch);
            } else if machine.failure().is_some() && !is_halted {
                server.report(Actor::Manager, machine, REMEDIATED, "False");
            }
        }
    }

    /// A set takes the machines that it selects, and Cluster API makes the Cluster an owner of the others.
    fn adopt(&self, server: &mut Server) {
        let world = server.world.clone();
        for machine in world.staying(Kind::Machine).filter(|machine| machine.set().is_none()) {
            let is_cluster_api = self.provider == Provider::ClusterApi;
            let mut patch = json!({"metadata": {}});
            let new = if let Some(set) = machine.label(TEMPLATE_HASH).and_then(|set| world.get(Kind::Set, set)) {
                if is_cluster_api {
                    patch["metadata"]["labels"][CLUSTER_NAME.0] = CLUSTER_NAME.1.into();
                }
                owner("MachineSet", set, true)
            } else if is_cluster_api && !machine.owners().iter().any(|owner| owner["kind"] == "Cluster") {
                owner("Cluster", world.get(Kind::Cluster, NAMESPACE).unwrap(), false)
            } else {
                continue;
            };
            patch["metadata"]["ownerReferences"] = [machine.owners(), &[new]].concat().into();
            server.patch(Actor::Manager, Kind::Machine, &machine.name, &patch);
        }
    }

    /// What a set does within a moment of getting a machine back, before any other loop of its manager has run.
    pub fn shed(&mut self, server: &mut Server, dice: &mut Dice) {
        self.adopt(server);
        for set in server.world.clone().all(Kind::Set) {
            self.keep_at_size(server, dice, set);
        }
    }

    fn keep_at_size(&mut self, server: &mut Server, dice: &mut Dice, set: &Object) {
        let mut members: Vec<_> = server.world.members(&set.name).cloned().collect();
        for _ in members.len()..set.replicas() {
            let mut machine = json!({
                "metadata": {
                    "labels": {TEMPLATE_HASH: &*set.name, self.deployment_label(): POOL},
                    "ownerReferences": [owner("MachineSet", set, true)],
                },
                "spec": {"providerID": "vm"},
            });
            if self.provider == Provider::Gardener {
                machine["status"]["currentStatus"] = json!({"phase": "Pending", "lastUpdateTime": stamp(server.now)});
                machine["spec"]["healthTimeout"] = format!("{HEALTH_TIMEOUT}s").into();
                machine["spec"]["nodeTemplate"]["metadata"]["labels"][self.pool_label()] = POOL.into();
            } else {
                machine["metadata"]["labels"][CLUSTER_NAME.0] = CLUSTER_NAME.1.into();
            }
            self.create_machine(server, dice, machine);
        }
        if let Some(surplus @ 1..) = members.len().checked_sub(set.replicas()) {
            if self.provider == Provider::Gardener {
                members.sort_by_cached_key(|machine| (mcm_order(machine), dice.below(100)));
            } else {
                members.sort_by_key(|machine| cluster_api_order(machine, set));
            }
            for machine in &members[..surplus] {
                try_to_delete(server, machine);
            }
        }
        let generation = set.meta("generation");
        if self.provider == Provider::ClusterApi && set.json["status"]["observedGeneration"] != *generation {
            server.patch(Actor::Manager, Kind::Set, &set.name, &json!({"status": {"observedGeneration": generation}}));
        }
    }

    fn collect_garbage(&self, server: &mut Server) {
        let world = server.world.clone();
        let is_torn_down = world.staying(Kind::Deployment).next().is_none();
        for set in world.all(Kind::Set).filter(|set| is_torn_down || *set.name != self.current_set()) {
            let is_empty = !world.all(Kind::Machine).any(|machine| machine.set() == Some(&set.name));
            if is_empty && self.emptied_at + SET_LINGERS <= server.now {
                server.remove(Actor::Manager, Kind::Set, &set.name);
            }
        }
        if world.all(Kind::Set).next().is_none() {
            server.remove(Actor::Manager, Kind::Deployment, POOL);
        }
        let exists = |owner: &Value| world.0.iter().any(|object| *object.meta("uid") == owner["uid"]);
        for machine in world.staying(Kind::Machine) {
            if !machine.owners().is_empty() && !machine.owners().iter().any(exists) {
                server.delete(Actor::Manager, Kind::Machine, &machine.name);
            }
        }
    }
}

/// The lowest priority goes first, then the worst phase, then the oldest. A tie falls differently each time.
fn mcm_order(machine: &Object) -> (u32, u8, Option<String>) {
    let phase = match machine.phase() {
        Some(("Failed", _)) => 0,
        Some(("Unknown", _)) => 1,
        Some(("Pending", _)) => 2,
        _ => 3,
    };
    let priority = machine.annotation(PRIORITY).map_or(3, |text| text.parse().unwrap());
    (priority, phase, machine.meta("creationTimestamp").as_str().map(str::to_owned))
}

/// A marked one goes first, and then one that is known to be bad, by name. The set's own order, by age, is only among the others.
fn cluster_api_order(machine: &Object, set: &Object) -> (bool, bool, Seconds, Rc<str>) {
    let is_marked = machine.annotation("cluster.x-k8s.io/delete-machine").is_some();
    let created = time_of(machine.meta("creationTimestamp").as_str().unwrap());
    let by_age = match set.json["spec"]["deletion"]["order"].as_str() {
        _ if is_marked || is_known_to_be_bad(machine) => 0,
        Some("Oldest") => created,
        Some("Newest") => -created,
        _ => 0,
    };
    (!is_marked, !is_marked && !is_known_to_be_bad(machine), by_age, machine.name.clone())
}

fn is_given_up(machine: &Object) -> bool {
    machine.failure().is_some() && (machine.phase().is_some() || machine.condition(REMEDIATED).is_some())
}

fn is_known_to_be_bad(machine: &Object) -> bool {
    machine.failure().is_some() || matches!(machine.condition("NodeHealthy"), None | Some(("False", _)))
}

fn check_health(server: &mut Server, machine: &Object) {
    let node = server.world.node(&machine.name).cloned();
    let ready = node.as_ref().and_then(|node| node.condition("Ready"));
    server.report(Actor::Manager, machine, "NodeHealthy", ready.map_or("False", |(status, _)| status));
    if machine.annotation(SKIP_REMEDIATION).is_none() {
        let has_failed = node.is_none_or(|it| it.unready_since().is_some_and(|t| t + HEALTH_TIMEOUT <= server.now));
        server.report(Actor::Manager, machine, "HealthCheckSucceeded", if has_failed { "False" } else { "True" });
    }
}
