//! One history: a pool is set up, things happen to it and to the controller, and then everything comes to rest.

use std::rc::Rc;

use serde_json::json;

use super::{
    PROVIDERS,
    controller::{Controller, Faults},
    dice::Dice,
    events::{Event, POLICIES},
    manager::{HEALTH_TIMEOUT, Manager},
    object::{DRAIN_NOW, EXPIRES_AT, FOR, GPU, Kind, MAKE_ROOM, Object, PRESERVE, PRIORITY, RETURN, Seconds, UNTIL},
    oracle::{self, Oracle},
    server::{Actor, Server},
};
use crate::{index::Key, installation::Kind as Provider};

/// Longer than any pause before a retry, any poll, and the time that a lower limit must stand.
const SHORT_WAIT: Seconds = 12;
/// Longer than any pool manager waits before it removes a broken machine.
const LONG_WAIT: Seconds = 3600;
const MOST_ROUNDS: usize = 60;

type Turn = fn(&mut History);

/// Each with its weight.
const TURNS: &[(usize, Turn)] = &[
    (56, History::something_happens),
    (8, History::fail_machine),
    (6, History::recover_machine),
    (2, |history| history.befall_one(History::ask_too_late)),
    (2, History::hold_and_grow),
    (5, History::replace_and_return),
    (1, History::fail_in_turn),
    (1, |history| history.befall_one(History::hold_all_and_roll_out)),
    (1, |history| history.befall_one(History::hold_all_and_shrink)),
    (8, |history| history.server.now += history.dice.pick(&[1, 4, 11, 40, 100, 700, 4000, 7300])),
    (4, |history| history.server.now = history.server.now.max(history.controller.next_timer().unwrap_or(0))),
    (2, |history| history.controller.is_dead = true),
    (1, |history| history.restart(true)),
    (2, |history| history.faults.is_target_down ^= history.manager.has_sets()),
    (2, |history| {
        let skew = history.dice.pick(&[7200, 7200, -7200, 30, 3, -3]);
        history.set_faults(Faults { skew, ..history.faults });
    }),
    (4, History::disturb_watch),
    (3, History::rest_and_go_on),
];

pub struct History {
    pub dice: Dice,
    pub server: Server,
    pub manager: Manager,
    pub controller: Controller,
    pub faults: Faults,
    pub oracle: Oracle,
}

impl History {
    /// Panics if a promise is broken.
    pub fn play(seed: u64, tracing: bool) -> Self {
        let mut history = Self::set_up(seed, tracing);
        let diligence = history.dice.pick(&[50, 90, 100]);
        for _ in 0..4 + history.dice.below(12) {
            history.dice.weighted(TURNS)(&mut history);
            history.react(diligence);
        }
        history.wind_up();
        history
    }

    fn set_up(seed: u64, tracing: bool) -> Self {
        let (mut dice, server) = (Dice(seed), Server::new(tracing));
        let manager = Manager::new(dice.pick(&PROVIDERS), dice.pick(&[1, 2, 2, 3]), dice.pick(&[0, 0, 30]));
        let faults = Faults { errors: dice.pick(&[0, 5, 20]), races: dice.pick(&[0, 5, 20]), ..Faults::default() };
        server.trace(format_args!("seed {seed}: {:?}, {faults:?}", manager.provider));
        let controller = Controller::start(&manager, &server, faults, false);
        let mut new = Self { dice, server, manager, controller, faults, oracle: Oracle::default() };

        let spec = json!({
            "autoPreserveMax": new.dice.below(3),
            "cordonedMax": new.dice.below(2),
            "maxReplacements": new.dice.pick(&[None, None, Some(0), Some(1)]),
            "budget": new.dice.percent(30).then(|| json!({GPU: new.dice.pick(&["4", "8"])})),
            "timeout": new.dice.pick(&["5400s", "90000s"]),
            "failedAfter": format!("{HEALTH_TIMEOUT}s"),
            "recoveryGrace": "30s",
        });
        new.write_policy(POLICIES[0], spec);
        new.manager.deletion_order = new.dice.pick(&["Random", "Oldest", "Newest"]);
        new.manager.create_pool(&mut new.server, &mut new.dice);
        if new.dice.percent(30) {
            new.befall_one(Self::hide_gpus);
        }
        if new.dice.percent(20) {
            new.befall_one(Self::mark_as_somebody_else);
        }
        if new.dice.percent(20) {
            new.befall_one(Self::toggle_volume);
        }
        if new.dice.percent(30) {
            new.disturb_watch();
        }
        let first = new.dice.pick(&[Self::ask, Self::ask, Self::toggle_cordon, Self::break_node]);
        new.befall_one(first);
        new.react(90);
        if new.dice.percent(30) {
            new.fail_machine();
            new.react(90);
        }
        new
    }

    /// Sets the marks that a hold would set too.
    fn mark_as_somebody_else(&mut self, machine: &Object) {
        if self.manager.provider == Provider::Gardener {
            self.server.annotate(Actor::Person, machine, PRIORITY, Some("4"));
        }
        if let Some(node) = self.server.world.node(&machine.name).cloned() {
            self.server.annotate(Actor::Person, &node, self.manager.protection(), Some("true"));
        }
    }

    pub fn controller_time(&self) -> Seconds {
        self.faults.time(self.server.now).now.as_second()
    }

    /// The controller and the pool manager each get their turn with this chance.
    pub fn react(&mut self, diligence: usize) {
        self.server.trace(format_args!("{:?}", self.faults));
        if self.controller.is_dead && self.dice.percent(60) {
            self.restart(false);
        }
        for _ in 0..2 {
            if self.dice.percent(diligence) {
                self.deliver_some();
                self.work();
            }
            if self.dice.percent(40) {
                self.manager.reconcile(&mut self.server, &mut self.dice);
            }
        }
    }

    fn work(&mut self) {
        for _ in 0..500 {
            if !self.visit_next() {
                return;
            }
        }
        panic!("the controller keeps waking itself");
    }

    pub fn deliver_some(&mut self) {
        let (dice, end) = (&mut self.dice, self.server.log.len());
        self.controller.advance_watches(&self.server, self.faults, |watch| {
            let to = if dice.percent(85) { end } else { watch.position + dice.below(end - watch.position + 1) };
            (to, 1 + usize::from(dice.percent(5)))
        });
        if self.dice.percent(30) {
            self.controller.drains.report(&mut self.controller.index, &self.server.world);
        }
    }

    fn disturb_watch(&mut self) {
        let which = self.dice.below(self.controller.watches.len());
        let watch = &mut self.controller.watches[which];
        watch.is_stalled = !watch.is_stalled;
        watch.must_list |= self.dice.percent(40);
        self.server.trace(format_args!("the watch on each {:?} is stalled: {}", watch.kind, watch.is_stalled));
    }

    fn fail_machine(&mut self) {
        let failure = self.dice.weighted(&[(5, Self::break_node as Event), (1, Self::deadlock_node)]);
        self.befall_one(failure);
        self.manager.reconcile(&mut self.server, &mut self.dice);
        self.react(30);
        self.server.now += HEALTH_TIMEOUT;
        self.manager.reconcile(&mut self.server, &mut self.dice);
    }

    fn recover_machine(&mut self) {
        let broken: Vec<_> = self.server.world.staying(Kind::Node).filter(|node| !node.is_well()).cloned().collect();
        if broken.is_empty() {
            return self.fail_machine();
        }
        let node = self.dice.pick(&broken);
        self.heal_node(&node);
        self.manager.reconcile(&mut self.server, &mut self.dice);
        self.react(90);
        self.server.now += 40;
    }

    /// The Node is chosen for removal after the controller has heard of the request, and before it has acted.
    fn ask_too_late(&mut self, machine: &Object) {
        self.server.annotate(Actor::Person, machine, PRESERVE, Some("now"));
        self.deliver_some();
        self.choose_for_removal(machine);
        self.work();
    }

    /// A machine is held while it shows no GPUs, and then takes more of the budget than it was admitted with.
    fn hold_and_grow(&mut self) {
        let world = self.server.world.clone();
        let Some(node) = world.staying(Kind::Node).find(|node| node.is_well() && node.state().is_none()) else {
            return;
        };
        self.hide_gpus(node);
        self.server.annotate(Actor::Person, node, PRESERVE, Some("now"));
        self.react(90);
        self.show_gpus(node);
    }

    /// The set must lose one of several equal holds, and can replace none.
    fn hold_all_and_shrink(&mut self, machine: &Object) {
        self.write_policy(POLICIES[0], json!({"maxReplacements": 0}));
        self.ask_for_every_machine(machine);
        self.react(90);
        self.resize_to(self.manager.size.saturating_sub(1));
    }

    /// More machines are held than the pool used to replace, and its set is replaced.
    fn hold_all_and_roll_out(&mut self, machine: &Object) {
        if self.manager.has_sets() {
            self.resize_to(5);
            self.manager.reconcile(&mut self.server, &mut self.dice);
            self.ask_for_every_machine(machine);
            self.react(90);
            self.manager.roll_out(&mut self.server);
        }
    }

    /// Machines fail, are replaced and get well again. Then something happens that is, or only looks like, room for
    /// them.
    fn replace_and_return(&mut self) {
        let is_member = |machine: &&Rc<Object>| machine.set().is_some();
        let machines: Vec<_> = self.server.world.staying(Kind::Machine).filter(is_member).take(2).cloned().collect();
        for machine in &machines {
            self.server.annotate(Actor::Person, machine, PRESERVE, Some(self.dice.pick(&["now", "when-failed"])));
            self.break_node(machine);
        }
        for wait in [0, HEALTH_TIMEOUT, 0, 0] {
            self.pass(wait);
        }
        for machine in &machines {
            self.heal_node(machine);
        }
        for wait in [0, self.dice.pick(&[0, 40, 40])] {
            self.pass(wait);
        }
        let sibling = self.server.world.staying(Kind::Machine).find(is_member).cloned();
        if self.dice.percent(50)
            && let Some(sibling) = &sibling
        {
            self.break_node(sibling);
        }
        if self.dice.percent(50) {
            let usual = std::mem::replace(&mut self.manager.slow_starts, 100);
            self.resize_to(self.manager.size + 1);
            self.pass(0);
            self.manager.slow_starts = usual;
        }
        if self.dice.percent(50) {
            let makes_room = self.dice.percent(60);
            self.order_every_return(makes_room);
        }
        self.pass(0);
        self.pass(10);
        if let Some(sibling) = &sibling {
            self.heal_node(sibling);
        }
    }

    /// The only slot goes to a machine that gets well again, and then another one fails.
    fn fail_in_turn(&mut self) {
        self.write_policy(POLICIES[0], json!({"autoPreserveMax": 1, "timeout": "90000s"}));
        for is_first in [true, false] {
            let is_unasked = |machine: &&Rc<Object>| machine.set().is_some() && machine.state().is_none();
            let Some(machine) = self.server.world.staying(Kind::Machine).find(is_unasked).cloned() else { return };
            self.break_node(&machine);
            for wait in [0, HEALTH_TIMEOUT, 0] {
                self.pass(wait);
            }
            if is_first {
                self.heal_node(&machine);
                for wait in [0, 40] {
                    self.pass(wait);
                }
            }
        }
    }

    fn pass(&mut self, time: Seconds) {
        self.server.now += time;
        self.manager.reconcile(&mut self.server, &mut self.dice);
        self.react(100);
    }

    fn restart(&mut self, is_cleanup: bool) {
        self.faults.is_target_down &= !is_cleanup;
        // A Machine that does not name the Cluster is not a new controller's to look after.
        if self.manager.provider == Provider::ClusterApi || is_cleanup {
            self.return_to_watch();
        }
        self.controller = Controller::start(&self.manager, &self.server, self.faults, is_cleanup);
    }

    fn return_to_watch(&mut self) {
        let Some((key, value)) = self.watch_label() else { return };
        for machine in self.server.world.clone().all(self.manager.machine_kind()) {
            self.server.label(Actor::Person, machine, key, Some(value));
        }
    }

    fn rest_and_go_on(&mut self) {
        let faults = self.faults;
        self.rest();
        self.set_faults(faults);
    }

    /// A small skew is corrected by slowing the clock, so the time that holds go by never runs backwards.
    fn set_faults(&mut self, faults: Faults) {
        let before = self.controller_time();
        self.faults = faults;
        self.server.now += (before - self.controller_time()).max(0);
    }

    /// Ends the faults, and lets everybody act until nobody has anything to do.
    pub fn rest(&mut self) {
        self.server.trace(format_args!("the faults end"));
        self.set_faults(Faults::default());
        if self.controller.is_dead {
            self.restart(false);
        }
        for watch in &mut self.controller.watches {
            watch.is_stalled = false;
        }
        let mut has_waited = false;
        for _ in 0..MOST_ROUNDS {
            let changes = self.server.log.len();
            self.controller.advance_watches(&self.server, self.faults, |_| (changes, 1));
            self.work();
            self.controller.drains.report(&mut self.controller.index, &self.server.world);
            self.work();
            self.manager.reconcile(&mut self.server, &mut self.dice);
            if self.server.log.len() > changes {
                has_waited = false;
            } else if !has_waited && self.controller.next_timer().is_some_and(|at| at <= self.server.now + SHORT_WAIT) {
                self.server.now += SHORT_WAIT;
                has_waited = true;
            } else {
                return self.check_rest();
            }
        }
        panic!("the pool does not come to rest");
    }

    fn check_rest(&mut self) {
        self.oracle.read(&self.server, &self.manager);
        let (world, changes) = (self.server.world.clone(), self.server.log.len());
        self.oracle.note_rest(&self.server);
        for machine in world.staying(self.manager.machine_kind()) {
            if machine.is_held() || self.is_watched(machine) {
                self.oracle.check_at_rest(&self.server, &self.manager, machine, self.controller.is_cleanup);
            }
            // A visit that nothing has called for must find nothing to do.
            if machine.state().is_some() {
                self.visit(&Key::Machine((*machine.name).into()));
                assert_eq!(self.server.log.len(), changes, "nothing woke {}", machine.name);
            }
        }
    }

    /// Waits for every hold to end, takes back every request, and checks that no trace is left.
    pub fn wind_up(&mut self) {
        self.rest();
        if self.controller.is_cleanup {
            self.restart(false);
        }
        let (world, kind) = (self.server.world.clone(), self.manager.machine_kind());
        for policy in world.all(Kind::Policy).filter(|policy| policy.json["spec"]["frozen"] == true) {
            self.write_policy(&policy.name, json!({"frozen": false}));
        }
        self.manager.slow_starts = 0;
        self.manager.unregistered.clear();
        // The pool manager would keep these for ever.
        for node in world.all(Kind::Node) {
            if self.oracle.is_protected_by_a_person(node) || node.is_deadlocked() {
                self.heal_node(node);
            }
        }
        self.rest();
        for round in 0.. {
            assert!(round < MOST_ROUNDS, "a hold or a broken machine stays for ever");
            let world = &self.server.world;
            let deadline = world.all(kind).filter_map(|machine| machine.time(EXPIRES_AT)).min();
            let is_broken = world.all(Kind::Node).any(|node| !node.is_ready() || node.is_chosen());
            if deadline.is_none() {
                // The guard keeps a Node with a request that no controller sees.
                self.return_to_watch();
            }
            let Some(time) = deadline.or(is_broken.then_some(self.server.now + LONG_WAIT)) else { break };
            self.server.now = self.server.now.max(time);
            self.rest();
        }

        self.return_to_watch();
        self.withdraw_every_request();
        oracle::check_as_found(&self.server.world, &self.manager, &self.oracle);
        let changes = self.server.log.len();
        self.restart(false);
        self.work();
        assert_eq!(self.server.log.len(), changes, "an idle controller writes");
    }

    fn withdraw_every_request(&mut self) {
        let world = self.server.world.clone();
        // Nothing but `false` withdraws a request whose Node has registered anew.
        for machine in world.all(Kind::Machine).filter(|machine| machine.state().is_some()) {
            if let Some(node) = world.node(&machine.name).filter(|node| node.annotation(PRESERVE).is_none()) {
                self.server.annotate(Actor::Person, node, PRESERVE, Some("false"));
                self.rest();
            }
        }
        for object in self.server.world.clone().0.iter() {
            if object.is_cordoned() {
                self.toggle_cordon(object);
            }
            for key in [PRESERVE, FOR, UNTIL, DRAIN_NOW, RETURN, MAKE_ROOM] {
                self.server.annotate(Actor::Person, object, key, None);
            }
        }
        self.rest();
    }
}
