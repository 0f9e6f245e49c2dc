//! What must be true once the faults have stopped and nobody has anything left to do.

use super::{
    Oracle, asks,
    endings::{CLOCK_TOLERANCE, SHORT_NOTICE},
    is_pool_going, recorded_time,
    starts::gpus_of,
};
use crate::simulation::{
    manager::Manager,
    object::{
        DRAIN_NOW, EXPIRES_AT, GPU, GUARD_UNTIL, HOLD_TAINT, Kind, OUR_PREFIX, Object, POOL, PRESERVED, PRIORITY,
        RETURN, VERDICT, World,
    },
    server::Server,
};

impl Oracle {
    /// Notes what the controller must have seen by now.
    pub fn note_rest(&mut self, server: &Server) {
        let is_overdue = |it: &&std::rc::Rc<Object>| it.is_held() && it.time(EXPIRES_AT) <= Some(server.now);
        for object in server.world.0.iter().filter(is_overdue).filter(|_| self.settings.current().is_frozen) {
            self.pasts.get_mut(&object.name).unwrap().frozen_overdue_at = Some(server.now);
        }
    }

    pub fn check_at_rest(&self, server: &Server, manager: &Manager, machine: &Object, is_cleanup: bool) {
        let name = &machine.name;
        let node = server.world.node(name).map(AsRef::as_ref);
        if is_cleanup || is_pool_going(&server.world, manager) {
            return assert!(!machine.is_held() && !machine.is_detached(), "promise 2: {name} outlasts a teardown");
        }
        if machine.is_held() {
            return self.check_hold(server, manager, machine, node);
        }
        assert!(!machine.is_detached(), "promise 3: the VM of {name} has leaked");
        assert_ne!(machine.state(), Some("ending"), "promise 3: the ending of {name} does not finish");
        let shows_hold = |node: &Object| node.label(PRESERVED).is_some() || node.has_taint(HOLD_TAINT);
        assert!(!node.is_some_and(shows_hold), "promise 6: the Node of {name} shows a hold that is over");
        assert!(node.is_none() || !self.cordoned.contains(name), "promise 3: the Node of {name} stays cordoned");

        let is_broken = node.is_some_and(|node| !node.is_ready());
        let failure = machine.failure().filter(|_| is_broken);
        assert!(failure.is_none() || machine.annotation(VERDICT) == failure, "promise 2: {name} gets no verdict");
        let is_asked = |has_failed| asks(Some(machine), has_failed) || asks(node, has_failed);
        assert!(!is_asked(true) || machine.state().is_some(), "promise 6: the request for {name} has no answer");
        let may_be_refused = self.settings.current().gpu_budget < u64::MAX
            || node.is_none_or(|node| node.is_chosen() || node.is_deleting());
        assert!(!is_asked(failure.is_some()) || may_be_refused, "promise 1: {name} is asked for and not held");
    }

    fn check_hold(&self, server: &Server, manager: &Manager, machine: &Object, node: Option<&Object>) {
        let (name, deadline) = (&machine.name, machine.time(EXPIRES_AT));
        if self.settings.current().is_frozen {
            let is_guarded = deadline.max(machine.time(GUARD_UNTIL)) > Some(server.now);
            return assert!(is_guarded, "promise 5: the frozen hold of {name} is not guarded");
        }
        assert!(deadline > Some(server.now), "promise 3: the hold of {name} outlasts its deadline");
        assert!(machine.label(PRESERVED).is_some(), "promise 6: {name} does not show its hold");
        self.check_cut(&server.world, machine);
        let Some(node) = node else { return };
        let has_failed = machine.record()["condition"]["is"] == "failed";
        assert_eq!(node.time(EXPIRES_AT), deadline, "promise 6: the Node of {name} shows another deadline");
        let is_ordered = |order| [machine, node].iter().any(|it| it.has_order(order, machine));
        let may_be_tainted = has_failed || is_ordered(DRAIN_NOW);
        let must_be_tainted = has_failed || (may_be_tainted && !is_ordered(RETURN));
        assert!(
            if node.has_taint(HOLD_TAINT) { may_be_tainted } else { !must_be_tainted },
            "promise 6: the taint of {name} is wrong"
        );
        let is_marked = node.label(PRESERVED).is_some()
            && node.annotation(manager.protection()).is_some()
            && matches!(node.condition("Preserved"), Some(("True", _)));
        assert!(is_marked, "promise 6: the Node of {name} lacks a mark");
        let gpus: u64 = node.json["status"]["capacity"][GPU].as_str().map_or(0, |text| text.parse().unwrap());
        let is_counted = gpus_of(machine) >= gpus * 1000 || !node.is_ready();
        assert!(is_counted, "promise 2: {name} takes less of the budget than its size");

        let past = &self.pasts[name];
        let is_unasked =
            machine.record()["trigger"] == "automatic" && past.lengths.is_empty() && past.deadlines.is_empty();
        let is_stuck = node.pins_volume() && machine.record()["condition"]["drain"]["is"] == "waiting";
        let gives_way = deadline <= Some(server.now + SHORT_NOTICE + CLOCK_TOLERANCE);
        assert!(
            !is_unasked || !is_stuck || gives_way || is_ordered(DRAIN_NOW),
            "promise 8: {name} pins a volume, and nobody chose that"
        );
    }

    /// A deadline that has come forward goes back once no reason for that is left.
    fn check_cut(&self, world: &World, machine: &Object) {
        let (settings, trigger) = (self.settings.current(), &machine.record()["trigger"]);
        let held = || world.all(machine.kind).filter(|it| it.is_held());
        let is_over_count = settings
            .count(trigger)
            .is_some_and(|it| held().filter(|it| it.record()["trigger"] == *trigger).count() > it.value);
        let is_over_budget = held().map(|it| gpus_of(it)).sum::<u64>() > settings.gpu_budget;
        let has_reason = is_over_count
            || (is_over_budget && settings.count(trigger).is_some())
            || recorded_time(machine, "start") + settings.max_timeout <= machine.time(EXPIRES_AT).unwrap()
            || (settings.replacements.is_some() && !machine.is_detached())
            || self.pasts[&machine.name].has_pinned_volume;
        let is_cut = machine.time(EXPIRES_AT) < machine.time(GUARD_UNTIL) && machine.record()["overtime"].is_null();
        assert!(!is_cut || has_reason, "promise 7: the cut of {} outlasts its reason", machine.name);
    }
}

/// Checks a pool whose holds have all ended, and whose requests have all been taken back.
pub fn check_as_found(world: &World, manager: &Manager, oracle: &Oracle) {
    for object in world.all(Kind::Machine).chain(world.all(Kind::Node)) {
        let keys = ["labels", "annotations"].into_iter().filter_map(|field| object.meta(field).as_object()).flatten();
        let ours: Vec<_> = keys.filter(|(key, _)| key.starts_with(OUR_PREFIX)).collect();
        assert!(ours.is_empty(), "promise 3: {:?} {} keeps {ours:?}", object.kind, object.name);
    }
    for node in world.all(Kind::Node) {
        let is_as_found = node.taints().len() == usize::from(node.is_chosen())
            && node.annotation("karpenter.sh/do-not-repair").is_none()
            && node.meta("labels").as_object().is_some_and(|labels| labels.len() == 2)
            && node.condition("Preserved").is_none()
            && node.label(manager.pool_label()) == Some(POOL)
            && node.annotation(manager.protection()).is_some() == oracle.is_protected_by_a_person(node);
        assert!(is_as_found, "promise 3: a Node is not as it was found: {}", node.text());
    }
    if !manager.has_sets() {
        return;
    }
    let size = if is_pool_going(world, manager) { 0 } else { manager.size };
    assert_eq!(world.all(Kind::Machine).count(), size, "promise 2: a VM has leaked, or the pool is short");
    for machine in world.all(Kind::Machine) {
        let is_as_found = machine.set() == Some(&manager.current_set())
            && machine.owners().len() == 1
            && machine.label(manager.deployment_label()).is_some()
            && machine.annotation("cluster.x-k8s.io/skip-remediation").is_none()
            && machine.annotation(PRIORITY) == oracle.pasts[&machine.name].their_priority.as_deref();
        assert!(is_as_found, "promise 3: a Machine is not as it was found: {}", machine.text());
    }
}
