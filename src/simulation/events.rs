//! What people, the cloud and the autoscaler do. None of it takes time, so it can happen between two calls of a visit.

use std::rc::Rc;

use serde_json::{Value, json};

use super::{
    history::History,
    manager::{CLUSTER_NAME, HEALTH_TIMEOUT, WATCHED},
    object::{
        DEADLOCK, DRAIN_NOW, FOR, GPU, HOLD_TAINT, Kind, MAKE_ROOM, NAMESPACE, Object, POOL, PRESERVE, PRESERVED,
        RETURN, UNTIL, stamp,
    },
    server::Actor,
};
use crate::{installation::Kind as Provider, model::Machine};

/// The policy that names the pool, and the one for every pool.
pub const POLICIES: [&str; 2] = ["pool", "general"];

pub type Event = fn(&mut History, &Object);

/// Each with its weight. It is given one of the machines.
const EVENTS: &[(usize, Event)] = &[
    (14, History::ask),
    (2, History::ask_for_every_machine),
    (5, History::release),
    (8, History::edit_terms),
    (3, History::order_return),
    (2, History::toggle_drain_order),
    (1, |history, _| history.restore_policies()),
    (6, History::break_node),
    (2, History::deadlock_node),
    (5, History::heal_node),
    (6, History::toggle_cordon),
    (1, |history, machine| history.toggle_cordon_as(Actor::Cloud, machine)),
    (2, History::toggle_volume),
    (4, History::register_or_grow),
    (2, History::lose_node),
    (2, History::delete),
    (2, History::choose_for_removal),
    (2, History::strip_mark),
    (3, History::toggle_watched),
    (10, |history, _| history.edit_policy()),
    (1, |history, _| history.server.delete(Actor::Person, Kind::Policy, history.dice.pick(&POLICIES))),
    (7, |history, _| history.resize()),
    (2, |history, _| history.manager.roll_out(&mut history.server)),
    (2, |history, _| history.hibernate_or_tear_down()),
];

impl History {
    pub fn something_happens(&mut self) {
        let event = self.dice.weighted(EVENTS);
        self.befall_one(event);
    }

    /// The event most often befalls a machine that has a record, since the others have little to lose.
    pub fn befall_one(&mut self, event: Event) {
        let mut machines: Vec<_> = self.server.world.staying(self.manager.machine_kind()).cloned().collect();
        if machines.iter().any(|machine| machine.state().is_some()) && self.dice.percent(60) {
            machines.retain(|machine| machine.state().is_some());
        }
        if !machines.is_empty() {
            let machine = self.dice.pick(&machines);
            event(self, &machine);
        }
    }

    fn node_of(&self, machine: &Object) -> Option<Rc<Object>> {
        self.server.world.node(&machine.name).cloned()
    }

    /// The machine or its Node, and most often one that has a request.
    fn either(&mut self, machine: &Object) -> Rc<Object> {
        let mut both: Vec<_> = self.server.world.0.iter().filter(|it| it.name == machine.name).cloned().collect();
        if both.iter().any(|object| object.annotation(PRESERVE).is_some()) && self.dice.percent(70) {
            both.retain(|object| object.annotation(PRESERVE).is_some());
        }
        self.dice.pick(&both)
    }

    pub fn ask(&mut self, machine: &Object) {
        let (object, mode) = (self.either(machine), self.dice.weighted(&[(10, "now"), (9, "when-failed"), (1, "nwo")]));
        let mut request = json!({PRESERVE: mode});
        if self.dice.percent(30) {
            request[FOR] = self.dice.pick(&["600s", "7200s"]).into();
        }
        self.server.patch(Actor::Person, object.kind, &object.name, &json!({"metadata": {"annotations": request}}));
    }

    pub fn ask_for_every_machine(&mut self, machine: &Object) {
        for other in self.server.world.clone().staying(machine.kind) {
            self.server.annotate(Actor::Person, other, PRESERVE, Some("now"));
        }
    }

    fn release(&mut self, machine: &Object) {
        let object = self.either(machine);
        self.server.annotate(Actor::Person, &object, PRESERVE, self.dice.pick(&[None, None, Some("false")]));
    }

    fn edit_terms(&mut self, machine: &Object) {
        let object = self.either(machine);
        let (key, value) = if self.dice.percent(50) {
            (FOR, self.dice.pick(&["30s", "600s", "7200s", "360000s"]).to_owned())
        } else {
            (UNTIL, stamp(self.server.now + self.dice.pick(&[-86_400, -90, 0, 45, 1800, 400_000])))
        };
        self.server.annotate(Actor::Person, &object, key, Some(&*value).filter(|_| self.dice.percent(80)));
    }

    /// Writes an order, as the plugin does, on a machine that is held.
    fn order(&mut self, machine: &Object, orders: &[(&str, bool)]) {
        let (object, start) = (self.either(machine), machine.record()["start"].as_str().filter(|_| machine.is_held()));
        let orders: Value = orders.iter().map(|(key, stands)| (*key, json!(start.filter(|_| *stands)))).collect();
        self.server.patch(Actor::Person, object.kind, &object.name, &json!({"metadata": {"annotations": orders}}));
    }

    fn order_return(&mut self, machine: &Object) {
        let (stands, makes_room) = (self.dice.percent(85), self.dice.percent(50));
        self.order(machine, &[(RETURN, stands), (MAKE_ROOM, stands && makes_room)]);
    }

    pub fn order_every_return(&mut self, makes_room: bool) {
        for machine in self.server.world.clone().staying(Kind::Machine).filter(|machine| machine.is_detached()) {
            if self.server.world.get(Kind::Machine, &machine.name).is_some() {
                self.order(machine, &[(RETURN, true), (MAKE_ROOM, makes_room)]);
            }
            // Each may be a command of its own.
            if self.dice.percent(40) {
                self.react(100);
            }
        }
    }

    fn toggle_drain_order(&mut self, machine: &Object) {
        let stands = self.dice.percent(70);
        self.order(machine, &[(DRAIN_NOW, stands)]);
    }

    /// Every policy is deleted and comes back as it was, as in a migration.
    fn restore_policies(&mut self) {
        let policies: Vec<_> = self.server.world.all(Kind::Policy).cloned().collect();
        for policy in &policies {
            self.server.delete(Actor::Person, Kind::Policy, &policy.name);
        }
        for policy in policies.iter().rev() {
            self.server.create(Actor::Person, Kind::Policy, &policy.name, json!({"spec": policy.json["spec"]}));
        }
    }

    pub fn break_node(&mut self, machine: &Object) {
        let Some(node) = self.node_of(machine) else { return };
        self.server.report(Actor::Cloud, &node, "Ready", self.dice.pick(&["False", "Unknown"]));
    }

    pub fn heal_node(&mut self, machine: &Object) {
        let Some(node) = self.node_of(machine) else { return };
        self.server.report(Actor::Cloud, &node, "Ready", "True");
        if node.is_deadlocked() {
            self.server.report(Actor::Cloud, &node, DEADLOCK, "False");
        }
    }

    pub fn deadlock_node(&mut self, machine: &Object) {
        let Some(node) = self.node_of(machine) else { return };
        self.server.report(Actor::Cloud, &node, DEADLOCK, "True");
    }

    pub fn toggle_volume(&mut self, machine: &Object) {
        let Some(node) = self.node_of(machine) else { return };
        let volumes = (!node.has_volume()).then(|| json!([{"name": "data"}]));
        self.server.patch(Actor::Cloud, Kind::Node, &node.name, &json!({"status": {"volumesAttached": volumes}}));
    }

    pub fn toggle_cordon(&mut self, machine: &Object) {
        self.toggle_cordon_as(Actor::Person, machine);
    }

    fn toggle_cordon_as(&mut self, actor: Actor, machine: &Object) {
        let Some(node) = self.node_of(machine) else { return };
        let patch = json!({"spec": {"unschedulable": !node.is_cordoned()}});
        self.server.patch(actor, Kind::Node, &node.name, &patch);
    }

    /// A Node registers, or its device plugin reports its GPUs. Either way a hold may come to take more of its budget.
    fn register_or_grow(&mut self, machine: &Object) {
        if self.manager.unregistered.pop_first().is_none() {
            self.show_gpus(machine);
        }
    }

    pub fn hide_gpus(&mut self, machine: &Object) {
        self.server.patch(Actor::Cloud, Kind::Node, &machine.name, &json!({"status": {"capacity": {GPU: null}}}));
    }

    pub fn show_gpus(&mut self, machine: &Object) {
        self.server.patch(Actor::Cloud, Kind::Node, &machine.name, &json!({"status": {"capacity": {GPU: "4"}}}));
    }

    /// The Node goes without a deletionTimestamp, and its kubelet registers it anew, at once or later.
    fn lose_node(&mut self, machine: &Object) {
        self.server.remove(Actor::Cloud, Kind::Node, &machine.name);
        if self.dice.percent(50) {
            self.manager.register(&mut self.server, &machine.name);
        } else {
            self.manager.unregistered.insert(machine.name.clone());
        }
    }

    fn delete(&mut self, machine: &Object) {
        let object = self.either(machine);
        if self.dice.percent(70) {
            self.server.delete(Actor::Person, object.kind, &object.name);
        } else {
            self.server.remove(Actor::Person, machine.kind, &machine.name);
        }
    }

    pub fn choose_for_removal(&mut self, machine: &Object) {
        let Some(node) = self.node_of(machine) else { return };
        self.manager.try_to_choose(&mut self.server, &node);
    }

    fn strip_mark(&mut self, machine: &Object) {
        let object = self.either(machine);
        if self.dice.percent(50) && self.is_watched(machine) {
            self.server.label(Actor::Person, &object, PRESERVED, None);
        } else if object.has_taint(HOLD_TAINT) {
            let others: Vec<&Value> = object.taints().iter().filter(|taint| taint["key"] != HOLD_TAINT).collect();
            self.server.patch(Actor::Person, Kind::Node, &object.name, &json!({"spec": {"taints": others}}));
        }
    }

    /// The label by which the controller's watch selects a machine, if it selects at all.
    pub fn watch_label(&self) -> Option<(&'static str, &'static str)> {
        match self.manager.provider {
            Provider::ClusterApi => Some(CLUSTER_NAME),
            Provider::Nodes => Some(WATCHED),
            Provider::Gardener | Provider::Karpenter => None,
        }
    }

    pub fn is_watched(&self, machine: &Object) -> bool {
        self.watch_label().is_none_or(|(key, _)| machine.label(key).is_some())
    }

    /// A machine that the controller knows to be held leaves its watch, or comes back. A set would put the label back.
    fn toggle_watched(&mut self, machine: &Object) {
        let Some((key, value)) = self.watch_label() else { return };
        let is_known = self.controller.index.fleet().machine(&machine.name).is_some_and(Machine::is_held);
        let may_leave = is_known && machine.is_held() && machine.label(PRESERVED).is_some() && machine.set().is_none();
        let leaves = may_leave && self.is_watched(machine);
        self.server.label(Actor::Person, machine, key, (!leaves).then_some(value));
    }

    pub fn edit_policy(&mut self) {
        let dice = &mut self.dice;
        let (key, value) = match dice.below(13) {
            0..=2 => ("autoPreserveMax", json!(dice.pick(&[0, 0, 1, 2]))),
            3 => ("cordonedMax", json!(dice.below(3))),
            4..=5 => ("maxReplacements", json!(dice.pick(&[0, 0, 1]))),
            6..=7 => ("budget", json!({GPU: dice.pick(&["0", "4", "8", "8"])})),
            8..=9 => ("maxTimeout", json!(dice.pick(&["2s", "900s", "90000s"]))),
            10 => ("timeout", json!(dice.pick(&["600s", "5400s"]))),
            11 => ("paused", json!(dice.percent(50))),
            _ => ("frozen", json!(dice.percent(60))),
        };
        let (policy, value) = (dice.weighted(&[(3, POLICIES[0]), (1, POLICIES[1])]), dice.percent(90).then_some(value));
        self.write_policy(policy, json!({key: value}));
    }

    pub fn write_policy(&mut self, name: &str, mut spec: Value) {
        if self.server.world.get(Kind::Policy, name).is_some() {
            return self.server.patch(Actor::Person, Kind::Policy, name, &json!({"spec": spec}));
        }
        spec.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        spec["failureConditions"] = json!([{"type": DEADLOCK, "status": "True", "for": format!("{HEALTH_TIMEOUT}s")}]);
        if name == POLICIES[0] {
            spec["pools"] = json!([POOL]);
        }
        self.server.create(Actor::Person, Kind::Policy, name, json!({"spec": spec}));
    }

    fn resize(&mut self) {
        let size = self.manager.size;
        let size = if self.dice.percent(60) { size.saturating_sub(1) } else { (size + 1).min(3) };
        self.resize_to(size);
    }

    pub fn resize_to(&mut self, size: usize) {
        self.manager.size = size;
        if self.manager.has_sets() {
            self.manager.scale_sets(&mut self.server);
        }
    }

    fn hibernate_or_tear_down(&mut self) {
        if self.manager.provider == Provider::Gardener && self.dice.percent(60) {
            self.hibernate(!self.server.world.is_hibernating());
        } else {
            self.server.delete(Actor::Person, Kind::Deployment, POOL);
        }
    }

    pub fn hibernate(&mut self, is_enabled: bool) {
        let patch = json!({"spec": {"shoot": {"spec": {"hibernation": {"enabled": is_enabled}}}}});
        self.server.patch(Actor::Person, Kind::Cluster, NAMESPACE, &patch);
    }
}
