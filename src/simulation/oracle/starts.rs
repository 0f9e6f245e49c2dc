//! What a hold may take when it starts or leaves its set, and when a failed machine may be let go.

use super::{Write, asks, recorded_time, settings::Settings};
use crate::simulation::object::{EXPIRES_AT, GPU, GUARD_UNTIL, Kind, Object, TEMPLATE_HASH, World};

pub(super) fn gpus_of(machine: &Object) -> u64 {
    machine.record()["size"][GPU].as_u64().unwrap_or(0)
}

/// How many machines a set has too many.
pub(super) fn surplus(world: &World, set: &str) -> usize {
    world.get(Kind::Set, set).map_or(0, |it| world.members(set).count().saturating_sub(it.replicas()))
}

impl Write<'_> {
    /// The settings that the controller's cache may have.
    pub(super) fn known_settings(&self) -> impl Iterator<Item = &Settings> {
        self.oracle.settings.since(self.knowledge.policies).iter()
    }

    pub(super) fn check_admission(&self) {
        let trigger = &self.after.record()["trigger"];
        let held = || self.others().filter(|other| other.is_held());
        // A failed machine may take the slot of one that has recovered, or that is on notice.
        let yields = |other: &Object| {
            let mut versions = self.visit.iter().filter_map(|change| change.world.get(other.kind, &other.name));
            let has_recovered = |it: &Object| {
                it.record()["condition"]["is"] == "recovered" || it.record()["condition"]["healthySince"].is_string()
            };
            *trigger == "automatic"
                && (self.oracle.pasts[&other.name].has_had_cut || versions.any(|it| has_recovered(it)))
        };
        let alike = held().filter(|other| other.record()["trigger"] == *trigger && !yields(other)).count();
        let (own, taken) = (gpus_of(self.after), held().map(|other| gpus_of(other)).sum::<u64>());
        let has_slot = |it: &Settings| it.count(trigger).is_none_or(|count| alike < count.value && !it.is_paused);
        assert!(self.known_settings().any(has_slot), "promise 2: a hold is admitted past its count");
        let fits = |settings: &Settings| own == 0 || own + taken <= settings.gpu_budget;
        assert!(self.known_settings().any(fits), "promise 2: a hold is admitted past the budget");
        assert!(trigger != "cordon" || self.past.was_cordoned_by_a_person, "a program's cordon takes a person's slot");
        assert!(!self.knowledge.is_cleanup, "a hold starts during a cleanup");

        // It may be on notice from the start, if its pool needs its place.
        let (start, deadline) = (recorded_time(self.after, "start"), self.after.time(GUARD_UNTIL).unwrap());
        let deadline =
            if self.after.record()["overtime"].is_null() { deadline } else { self.after.time(EXPIRES_AT).unwrap() };
        let length = deadline - start;
        assert!(self.known_settings().any(|settings| length <= settings.max_timeout), "a hold is longer than allowed");
        let is_named = self.past.lengths.contains(&length)
            || self.past.deadlines.contains(&deadline)
            || self.known_settings().any(|settings| [settings.timeout, settings.max_timeout].contains(&length));
        assert!(is_named, "promise 3: a hold has a deadline that nobody named");
    }

    pub(super) fn check_placement(&self) {
        if !self.manager.has_sets() {
            return;
        }
        let is_selected = self.after.label(TEMPLATE_HASH).is_some();
        let is_whole = if self.after.is_detached() { !is_selected && self.after.set().is_none() } else { is_selected };
        assert!(is_whole || self.after.is_deleting(), "promise 2: a machine is half detached");
        if self.before.is_detached() && !self.after.is_detached() && !self.after.is_deleting() {
            let set = self.before.record()["placement"]["from"]["set"].as_str().unwrap();
            let is_in_use = |world: &World| world.get(Kind::Set, set).is_some_and(|set| set.replicas() > 0);
            assert!(self.ever(is_in_use), "promise 7: a machine is handed back to a set that wants none");
        }
        // A machine that no set has adopted since its return is not replaced a second time.
        if self.before.set().is_none() || !self.after.is_detached() {
            return;
        }
        let detached = self.others().filter(|other| other.is_detached()).count();
        assert!(
            self.known_settings().any(|it| it.replacements.is_none_or(|limit| detached < limit)),
            "promise 2: too many replacements"
        );
        // The end of its hold will now destroy it.
        let is_needed = self.after.record()["condition"]["is"] == "failed"
            || !self.past.has_had_node
            || self.before.set().is_some_and(|set| self.ever(|world| surplus(world, set) > 0));
        assert!(is_needed, "promise 7: a healthy machine is detached from a set that is not over its size");
    }

    pub(super) fn check_verdict(&self) {
        let is_unasked =
            |machine: &Object| machine.state() == Some("let-go") && machine.record()["verdict"].is_string();
        if is_unasked(self.after) && !is_unasked(self.before) && !self.is_pool_going() {
            let has_no_request = !asks(self.machine(), true) && self.node_ever(|node| !asks(node, true));
            assert!(has_no_request, "promise 1: a request lost the race");
        }
    }
}
