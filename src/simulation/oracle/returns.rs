//! No machine is deleted that would have lived without us, unless a person ordered it.
//!
//! Each machine that we hand back may cost its set one deletion. That must fall on a member that has never had a Node,
//! or with `make-room` on one that has not just returned itself.

use std::{collections::BTreeMap, rc::Rc};

use super::{Oracle, starts::surplus};
use crate::simulation::{
    manager::Manager,
    object::{Kind, MAKE_ROOM, Object, Seconds},
    server::{Actor, Change},
};

/// Well within the hour for which a machine counts as having just returned.
const JUST_RETURNED: Seconds = 3000;

/// A machine that was handed back, and for which its set has not shed another yet.
struct Return {
    machine: Rc<str>,
    set: String,
    /// Where in the log the visit began that handed it back.
    visit: usize,
    makes_room: bool,
    /// Its hold was over, so it was to be deleted anyway.
    was_ended: bool,
}

#[derive(Default)]
pub(super) struct Returns {
    open: Vec<Return>,
    last_at: BTreeMap<Rc<str>, Seconds>,
}

impl Oracle {
    /// Judges the last change of the log.
    pub(super) fn follow_returns(&mut self, log: &[Change], manager: &Manager) {
        let change = log.last().unwrap();
        let Some(before) = change.before.as_ref().filter(|it| it.kind == Kind::Machine && manager.has_sets()) else {
            return;
        };
        let (after, world) = (change.object(), &change.world);
        let is_settled =
            |it: &Return| world.members(&it.set).any(|m| m.name == it.machine) && surplus(world, &it.set) == 0;
        self.returns.open.retain(|it| !is_settled(it));
        match change.actor {
            Actor::Controller(knowledge) if before.is_detached() && !after.is_detached() && !after.is_deleting() => {
                let worlds = log[knowledge.visit..].iter().map(|change| &change.world);
                let mut objects = worlds.flat_map(|world| world.0.iter()).filter(|it| it.name == before.name);
                self.returns.open.push(Return {
                    machine: before.name.clone(),
                    set: before.record()["placement"]["from"]["set"].as_str().unwrap().into(),
                    visit: knowledge.visit,
                    makes_room: objects.any(|it| it.has_order(MAKE_ROOM, before))
                        || before.record()["orders"]["makesRoom"] == true,
                    was_ended: !after.is_held(),
                });
                self.returns.last_at.insert(before.name.clone(), change.at);
            }
            Actor::Controller(_) if after.is_detached() => self.returns.open.retain(|it| it.machine != after.name),
            Actor::Manager if !before.is_deleting() && after.is_deleting() => self.check_shedding(before, log),
            _ => {}
        }
    }

    fn check_shedding(&mut self, victim: &Object, log: &[Change]) {
        let change = log.last().unwrap();
        let Some(set) = victim.set().filter(|set| surplus(&change.world, set) > 0) else { return };
        let is_condemned = change.world.node(&victim.name).is_some_and(|node| node.is_deleting() || node.is_chosen());
        let open: Vec<&Return> = self.returns.open.iter().filter(|it| it.set == set).collect();
        if open.is_empty() || victim.failure().is_some() || is_condemned || !self.pasts[&victim.name].has_had_node {
            return;
        }
        let has_just_returned = self.returns.last_at.get(&victim.name).is_some_and(|at| change.at < at + JUST_RETURNED);
        let is_ordered = open.iter().any(|it| it.makes_room) && !has_just_returned;
        let was_due = open.iter().any(|it| it.was_ended && it.machine == victim.name);
        // No read can foresee what others do between it and the set's next pass.
        let is_overtaken = open.iter().any(|it| log[it.visit..log.len() - 1].iter().any(changes_the_pick));
        assert!(is_ordered || was_due || is_overtaken, "promise 7: a return to its set costs {} its VM", victim.name);
    }
}

/// Whether this can change how many machines a set sheds, or which, and is not the set's own answer to a return.
fn changes_the_pick(change: &Change) -> bool {
    let Some((before, after)) = change.before.as_ref().zip(change.after.as_ref()) else {
        // In this model a new member can have its Node from the start.
        let has_joined = change.before.is_none() && change.world.node(&change.object().name).is_some();
        return (has_joined || !matches!(change.actor, Actor::Manager)) && change.object().kind == Kind::Machine;
    };
    match (change.actor, before.kind) {
        (_, Kind::Set) => before.replicas() != after.replicas(),
        // A request or a release, as the controller carries it out.
        (Actor::Controller(_), Kind::Machine) => {
            before.is_held() != after.is_held() && after.record()["reason"] != "Recovered" && !before.is_detached()
        }
        (Actor::Manager, Kind::Machine) => before.json["status"] != after.json["status"],
        (_, Kind::Machine) => before.is_deleting() != after.is_deleting(),
        _ => false,
    }
}
