//! The promises, stated over the server's log of what truly happened.
//!
//! Nothing here comes from the product's code: annotations are read as text, and the rules are those of the docs. Where
//! the controller may act on what it has read live, any moment of its visit will do. Where it may act on its cache, any
//! settings that its watch had not yet passed will do.
//!
//! | File | Job |
//! |---|---|
//! | `settings` | what the policies have said |
//! | `starts` | admissions, detaching and verdicts |
//! | `endings` | deadlines, and the reason for each ending |
//! | `returns` | what a return to a set may cost |
//! | `rest` | what must be true once nobody has anything to do |

mod endings;
mod rest;
mod returns;
mod settings;
mod starts;

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

pub use self::rest::check_as_found;
use self::{returns::Returns, settings::Timeline};
use super::{
    manager::Manager,
    object::{FOR, HOLD_TAINT, Kind, Object, PRESERVE, PRIORITY, RETURN, Seconds, UNTIL, World, length_of, time_of},
    server::{Actor, Change, Knowledge, Server},
};

/// What has happened to one machine, by others' doing.
#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
struct Past {
    /// Whether it was ever asked for, cordoned or unhealthy.
    is_of_interest: bool,
    /// Every `for` and `until` that was ever written to it.
    lengths: Vec<Seconds>,
    deadlines: Vec<Seconds>,
    /// Where in the log its request was last changed or removed, and where it was last uncordoned.
    request_changed: Option<usize>,
    uncordoned: Option<usize>,
    was_cordoned_by_a_person: bool,
    has_pinned_volume: bool,
    their_priority: Option<String>,
    has_had_node: bool,
    has_had_return_order: bool,
    /// Whether its hold has ever had a cut, and since when it has had one without a break.
    has_had_cut: bool,
    cut_since: Option<Seconds>,
    /// When it was last seen to be frozen past its deadline.
    frozen_overdue_at: Option<Seconds>,
}

#[derive(Default)]
pub struct Oracle {
    /// The reason of each ending so far.
    pub endings: Vec<String>,
    /// How many changes it has read.
    position: usize,
    settings: Timeline,
    pasts: BTreeMap<Rc<str>, Past>,
    /// For each hold, what the controller knew when it started, and where in the log that was.
    admissions: BTreeMap<Rc<str>, (Knowledge, usize)>,
    ever_detached: BTreeSet<Rc<str>>,
    returns: Returns,
    /// The UIDs of the Nodes that a person has protected from scale-down.
    protected: BTreeSet<String>,
    /// The Nodes whose present cordon is the controller's.
    cordoned: BTreeSet<Rc<str>>,
    /// Those that it takes for such. It cannot notice an uncordon that is undone before its own next write.
    believed_cordoned: BTreeSet<Rc<str>>,
}

/// One write of the controller's to the object that carries a machine's record.
struct Write<'a> {
    oracle: &'a Oracle,
    manager: &'a Manager,
    past: &'a Past,
    knowledge: Knowledge,
    now: Seconds,
    before: &'a Object,
    after: &'a Object,
    /// The changes since the visit began, with this one last.
    visit: &'a [Change],
}

impl Write<'_> {
    /// Whether this was so at some moment of the visit.
    fn ever(&self, test: impl Fn(&World) -> bool) -> bool {
        self.visit.iter().any(|change| test(&change.world))
    }

    fn node_ever(&self, test: impl Fn(Option<&Object>) -> bool) -> bool {
        self.ever(|world| test(world.node(&self.before.name).map(AsRef::as_ref)))
    }

    /// The other machines, as they are now.
    fn others(&self) -> impl Iterator<Item = &Rc<Object>> {
        self.visit.last().unwrap().world.staying(self.before.kind).filter(|other| other.name != self.before.name)
    }

    /// The Machine's own request. A plain Node has only the Node's.
    fn machine(&self) -> Option<&Object> {
        Some(self.before).filter(|before| before.kind == Kind::Machine)
    }

    fn is_pool_going(&self) -> bool {
        self.knowledge.is_cleanup || self.ever(|world| is_pool_going(world, self.manager))
    }
}

fn is_torn_down(world: &World, manager: &Manager) -> bool {
    manager.has_sets() && world.staying(Kind::Deployment).next().is_none()
}

fn is_pool_going(world: &World, manager: &Manager) -> bool {
    world.is_hibernating() || is_torn_down(world, manager)
}

/// Whether the object's request calls for a hold on a machine that has, or has not, failed.
fn asks(object: Option<&Object>, has_failed: bool) -> bool {
    match object.and_then(|object| object.annotation(PRESERVE)) {
        Some("now") => true,
        Some("when-failed") => has_failed,
        _ => false,
    }
}

fn recorded_time(machine: &Object, field: &str) -> Seconds {
    time_of(machine.record()[field].as_str().unwrap())
}

impl Oracle {
    /// Judges the changes that it has not read yet.
    pub fn read(&mut self, server: &Server, manager: &Manager) {
        while let Some(change) = server.log.get(self.position) {
            match (change.actor, change.object().kind) {
                (Actor::Controller(knowledge), _) => self.judge(&server.log[..=self.position], knowledge, manager),
                (_, Kind::Policy) => self.settings.note(change, self.position),
                (_, Kind::Machine | Kind::Node) => self.note(change, manager),
                _ => {}
            }
            self.follow_returns(&server.log[..=self.position], manager);
            self.position += 1;
        }
    }

    pub fn is_protected_by_a_person(&self, node: &Object) -> bool {
        node.meta("uid").as_str().is_some_and(|uid| self.protected.contains(uid))
    }

    fn note(&mut self, change: &Change, manager: &Manager) {
        let object = change.object();
        let past = self.pasts.entry(object.name.clone()).or_default();
        let is_unwell = object.failure().is_some()
            || object.unready_since().is_some()
            || object.is_deadlocked()
            || change.after.is_none();
        past.is_of_interest |= is_unwell || object.is_cordoned() || object.annotation(PRESERVE).is_some();
        past.has_had_node |= object.kind == Kind::Node;
        past.has_had_return_order |= object.annotation(RETURN).is_some();
        past.has_pinned_volume |= object.pins_volume();
        if object.kind == Kind::Node && !object.is_cordoned() {
            self.cordoned.remove(&object.name);
            if matches!(change.actor, Actor::Controller(_)) || change.before.is_none() {
                self.believed_cordoned.remove(&object.name);
            }
        }
        let Some(before) = &change.before else { return };
        if before.is_cordoned() && !object.is_cordoned() {
            past.uncordoned = Some(self.position);
        }
        match change.actor {
            Actor::Person => {
                let written = |key: &str| object.annotation(key).filter(|new| before.annotation(key) != Some(*new));
                past.lengths.extend(written(FOR).map(length_of));
                past.deadlines.extend(written(UNTIL).map(time_of));
                if before.annotation(PRESERVE) != object.annotation(PRESERVE) {
                    past.request_changed = Some(self.position);
                }
                if [FOR, UNTIL, PRESERVE].iter().any(|key| before.annotation(key) != object.annotation(key)) {
                    past.frozen_overdue_at = None;
                }
                past.was_cordoned_by_a_person |= !before.is_cordoned() && object.is_cordoned();
                if let Some(priority) = written(PRIORITY) {
                    past.their_priority = Some(priority.into());
                }
                let uid = object.meta("uid").as_str().map(str::to_owned);
                self.protected.extend(written(manager.protection()).and(uid));
            }
            Actor::Manager if before.kind == manager.machine_kind() => endings::check_removal(change, manager),
            _ => {}
        }
    }

    fn judge(&mut self, log: &[Change], knowledge: Knowledge, manager: &Manager) {
        let change = log.last().unwrap();
        let (before, after) = (change.before.as_ref().unwrap(), change.object());
        let past = &self.pasts[&before.name];
        assert!(past.is_of_interest, "promise 4: a write to a machine that nobody asked about");
        match (before.is_cordoned(), after.is_cordoned()) {
            (false, true) => {
                assert!(after.has_taint(HOLD_TAINT), "promise 8: a node that has not failed is cordoned");
                self.cordoned.insert(after.name.clone());
                self.believed_cordoned.insert(after.name.clone());
            }
            (true, false) => {
                self.cordoned.remove(&after.name);
                assert!(self.believed_cordoned.remove(&after.name), "promise 3: somebody else's cordon is lifted");
            }
            _ => {}
        }
        assert_eq!(before.is_chosen(), after.is_chosen(), "promise 3: somebody else's taint is lost");
        let keeps_protection =
            !self.is_protected_by_a_person(after) || after.annotation(manager.protection()).is_some();
        assert!(keeps_protection, "promise 3: somebody else's protection is lost");
        if before.kind != manager.machine_kind() {
            return assert_eq!(before.is_deleting(), after.is_deleting(), "a Node is deleted");
        }

        let visit = &log[knowledge.visit..];
        let write = Write { oracle: self, manager, past, knowledge, now: change.at, before, after, visit };
        write.check_deletion();
        write.check_placement();
        write.check_verdict();
        let (name, is_detached) = (before.name.clone(), after.is_detached());
        match (before.is_held(), after.is_held()) {
            (false, true) => {
                write.check_admission();
                self.admissions.insert(name.clone(), (knowledge, self.position));
            }
            (true, true) => write.check_running(),
            (true, false) => {
                let reason = write.check_ending();
                self.endings.push(reason);
            }
            (false, false) => {}
        }
        let past = self.pasts.get_mut(&name).unwrap();
        let is_cut = after.record()["cuts"].is_array();
        past.cut_since = past.cut_since.or(Some(knowledge.visit_at)).filter(|_| is_cut);
        past.has_had_cut |= is_cut;
        self.ever_detached.extend(is_detached.then_some(name));
    }
}
