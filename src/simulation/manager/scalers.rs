//! Karpenter and the cluster-autoscaler. They have no sets, and start nodes until enough of them can take pods.

use serde_json::json;

use super::{HEALTH_TIMEOUT, Manager, has_had_node, try_to_delete};
use crate::{
    installation::Kind as Provider,
    simulation::{
        dice::Dice,
        object::{Kind, Object, POOL, Seconds, TERMINATION, length_of, stamp, time_of},
        server::{Actor, Server},
    },
};

/// How long the autoscaler leaves a node that is not ready.
const UNREADY_TIMEOUT: Seconds = 1200;

impl Manager {
    pub(super) fn reconcile_scaler(&mut self, server: &mut Server, dice: &mut Dice) {
        let world = server.world.clone();
        if self.provider == Provider::Karpenter {
            let counted: Vec<_> =
                world.all(Kind::Node).filter(|node| node.label(self.pool_label()).is_some()).collect();
            let is_halted =
                self.has_brake && counted.iter().filter(|it| !it.is_ready()).count() > counted.len().div_ceil(5);
            for claim in world.staying(Kind::Machine) {
                repair_or_expire(server, claim, is_halted);
            }
        } else {
            for node in world.staying(Kind::Node) {
                if node.unready_since().is_some_and(|since| since + UNREADY_TIMEOUT <= server.now) {
                    self.try_to_choose(server, node);
                }
            }
        }

        let world = server.world.clone();
        let takes_pods = |node: &Object| node.is_ready() && node.taints().is_empty();
        let working: Vec<_> = world.staying(Kind::Node).filter(|node| takes_pods(node)).collect();
        let starting = world.staying(Kind::Machine).filter(|claim| !has_had_node(claim)).count();
        for _ in working.len() + starting..self.size {
            let lifetime = if self.machines_made < 3 && !self.has_brake && dice.percent(30) { "1h" } else { "Never" };
            let claim = json!({
                "metadata": {"labels": {self.pool_label(): POOL}},
                "spec": {"expireAfter": lifetime},
                "status": {"providerID": "vm"},
            });
            self.create_machine(server, dice, claim);
        }
        let unprotected = working.iter().filter(|node| node.annotation(self.protection()).is_none());
        for node in unprotected.take(working.len().saturating_sub(self.size)) {
            self.try_to_choose(server, node);
        }
    }
}

fn repair_or_expire(server: &mut Server, claim: &Object, is_halted: bool) {
    let (node, now) = (server.world.node(&claim.name).cloned(), server.now);
    let broken =
        node.as_ref().and_then(|node| node.unready_since()).filter(|since| !is_halted && since + HEALTH_TIMEOUT <= now);
    if broken.is_some() && claim.annotation(TERMINATION).is_none() {
        server.annotate(Actor::Manager, claim, TERMINATION, Some(&stamp(now)));
    }
    let lifetime = claim.json["spec"]["expireAfter"].as_str().filter(|text| *text != "Never").map(length_of);
    let is_expired = lifetime.is_some_and(|it| time_of(claim.meta("creationTimestamp").as_str().unwrap()) + it <= now);
    if broken.is_some() || is_expired || (node.is_none() && has_had_node(claim)) {
        try_to_delete(server, claim);
    }
}
