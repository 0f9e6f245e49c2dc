//! From facts to the next step, in two halves: first work out what the record should say, then find the first write
//! that brings the objects closer to it.
//!
//! | File | Job |
//! |---|---|
//! | `requests` | which requests count |
//! | `waiting` | no hold: arm, start, refuse, give a verdict |
//! | `running` | a hold: failure, recovery, whether it ends |
//! | `deadline` | the deadline that the requests give |
//! | `cuts` | what brings it forward |
//! | `placement` | detach and hand back |
//! | `orders` | a drain or a return that a person has ordered |
//! | `workloads` | the drain, the volumes that it pins, the marks of a failed node |
//! | `ending` | after it: delete, withdraw the request, forget |
//! | `converge` | the writes |
//! | `orphan` | a Node without a machine |

mod cause;
mod confirm;
mod converge;
mod cuts;
mod deadline;
mod ending;
mod orders;
mod orphan;
mod placement;
mod requests;
mod running;
mod waiting;
mod workloads;

use std::borrow::Cow;

use jiff::Timestamp;

use self::confirm::{Check, evidence};
pub use self::{
    confirm::{Absence, Confirmed, evidence_of_absence},
    orphan::answer_without_machine,
};
use super::{
    Decision, EffectiveRequest, EndReason, Facts, Fate, Found, Health, Hold, HoldEvent, Lifecycle, LiveRead,
    MachineFacts, MarkKey, NodeWatch, Placement, Read, Record, Return, State, Status, Step, Stored, Warning, keys,
    reads::Unconfirmed,
};
use crate::base::{Length, Resources, whole_seconds};

/// How soon evidence that could not be had is asked for again.
const ASK_AGAIN: Length = Length::seconds(10);

/// What a node counts for, where its own word is not enough. To find that out takes a pass over the fleet, so it is
/// asked only for a budget or for a hold that starts.
type TrueSize<'a> = &'a dyn Fn() -> Option<Resources>;

pub fn decide(facts: &Facts, true_size: TrueSize, now: Timestamp) -> Decision {
    let health = Health::of(facts, now);
    let mut decision = Decision { step: None, wake_at: None, follows_pool: false, drain: None, remark: None, health };
    if let (Stored::Unreadable(why), _) | (_, Status::Unreadable(why)) = (&facts.machine.record, &facts.machine.status)
    {
        decision.remark = Some(HoldEvent::LeftAlone(why.clone()));
        return decision;
    }

    let stored = recall(facts);
    let mut facts = Cow::Borrowed(facts);
    let mut todo = Todo::default();
    if is_pool_going(facts.lifecycle) && facts.reads.pool == Read::Failed {
        // A teardown that only the cache shows is none.
        let lifecycle = if facts.cleanup.is_some() { Lifecycle::Uninstalling } else { Lifecycle::Running };
        (facts.to_mut().lifecycle, todo.waits_for) = (lifecycle, Some(LiveRead::Pool));
    }
    requests::uncover(&mut facts, stored);
    let facts = &*facts;

    let blank = || Record::blank(facts.namespace, &facts.machine.name, &facts.pool);
    let record = Record { version: Record::VERSION, ..stored.cloned().unwrap_or_else(blank) };
    let mut plan = Plan { facts, true_size, now: whole_seconds(now), stored, record, decision, todo };
    Decision { step: plan.next_step(), ..plan.decision }
}

/// The record to start from. If somebody has removed it from a Machine that still shows a hold, the Node's copy stands
/// in for it.
fn recall<'a>(facts: &'a Facts) -> Option<&'a Record> {
    let machine = &facts.machine;
    let copy = || {
        let copy = facts.node.as_ref()?.copy.record()?;
        let is_ours = copy.machine == machine.name && copy.namespace == facts.namespace;
        (is_ours && copy.hold().is_some() && has_lost_record(machine)).then_some(copy)
    };
    machine.record.record().or_else(copy)
}

fn has_lost_record(machine: &MachineFacts) -> bool {
    machine.record == Stored::Nothing && machine.found.contains_key(&MarkKey::label(keys::PRESERVED))
}

fn is_pool_going(lifecycle: Lifecycle) -> bool {
    matches!(lifecycle, Lifecycle::Hibernating | Lifecycle::Deleting)
}

fn annotation<'a>(found: &'a Found, key: &str) -> Option<&'a str> {
    found.get(&MarkKey::annotation(key)).map(String::as_str)
}

struct Plan<'a> {
    facts: &'a Facts<'a>,
    true_size: TrueSize<'a>,
    now: Timestamp,
    /// What the record says.
    stored: Option<&'a Record>,
    /// What it should say.
    record: Record,
    decision: Decision,
    todo: Todo,
}

/// What must happen besides storing the record.
#[derive(Default)]
struct Todo {
    /// Read this before anything is written.
    read: Option<LiveRead>,
    /// An ending is due, and lacks this.
    waits_for: Option<LiveRead>,
    /// Remove the Machine's request, in the write that ends the hold.
    withdraw_from_machine: bool,
    /// The last acts of an ending.
    last: Option<Last>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Last {
    Delete(Confirmed),
    /// Clean the Node, and only then forget the hold.
    Forget {
        withdraw_from_node: bool,
    },
}

impl Plan<'_> {
    fn next_step(&mut self) -> Option<Step> {
        let step = self.next_write();
        if step.is_some() && is_pool_going(self.facts.lifecycle) {
            // Even where no hold ends, a teardown refuses and disarms.
            self.prove(Check::Teardown);
        }
        self.todo.read.map(Step::Read).or(step)
    }

    fn next_write(&mut self) -> Option<Step> {
        let machine = &self.facts.machine;
        // A cache may not have the copy that stands in for a removed record, and even a teardown needs it to delete.
        if has_lost_record(machine) && !machine.deleting && !self.has_read_node() {
            return None;
        }
        if let Health::Unhealthy { fails_at: Some(time) } = self.health() {
            self.wake_at(time);
        }
        if let Some(first) = self.tidy_requests() {
            return Some(first);
        }
        self.read_requests();
        match self.record.state.clone() {
            State::Held(hold) => self.run(*hold),
            State::Ending(ending) => self.finish(&ending),
            _ => self.wait(),
        }
        if self.lets_go() && self.prove(Check::Verdict).is_none() {
            self.decision.remark = self.todo.waits_for.map(|proof| HoldEvent::Warning(Warning::VerdictWaits { proof }));
            return None;
        }
        if matches!(self.record.state, State::Held(_) | State::Ending(_)) {
            self.record.warnings.extend(self.todo.waits_for.map(|proof| Warning::EndingWaits { proof }));
        }
        self.note_manager();
        self.converge()
    }

    /// Notes what the pool manager, or a program in its place, will do about a request.
    fn note_manager(&mut self) {
        let (manager, requests) = (&self.facts.manager, &self.record.requests);
        self.record.awaits_node = manager.copies_to_node
            && requests.machine != EffectiveRequest::default()
            && self.facts.node.is_none()
            && (self.facts.machine.status == Status::Starting || self.record.awaits_node);
        if let Some(name) = manager.other_manager.filter(|_| !self.record.is_blank()) {
            self.record.warnings.insert(Warning::OtherManager { name: name.into() });
        }
        self.record.warnings.extend(self.side_effects());
    }

    fn side_effects(&self) -> impl Iterator<Item = Warning> + use<> {
        let (manager, hold, has_node) = (&self.facts.manager, self.record.hold(), self.facts.node.is_some());
        let (is_down, is_detached) =
            (hold.is_some_and(|it| it.condition.is_down()), self.record.placement.is_outside());
        let is_unready = self.facts.node.as_ref().is_some_and(|node| !workloads::is_ready(node));
        let waits_for_manager =
            matches!(self.record.state, State::Armed { .. }) && self.facts.settings.failure_conditions.value.is_empty();
        [
            (Warning::ShootUnhealthy, manager.has_shoot_health && is_down && is_unready),
            (Warning::CountedByAutoscaler, manager.counts_detached && hold.is_some() && is_detached && has_node),
            (Warning::ReconcileBlocked, manager.blocks_reconcile && is_down && !is_detached),
            (Warning::NeverFails, manager.never_gives_up && waits_for_manager),
        ]
        .into_iter()
        .filter_map(|(effect, applies)| applies.then_some(effect))
    }

    fn health(&self) -> Health {
        self.decision.health
    }

    /// Has the machine looked at again at `time`, if that is still to come.
    fn wake_at(&mut self, time: Timestamp) {
        if time > self.now {
            self.decision.wake_at = Some(self.decision.wake_at.map_or(time, |earlier| earlier.min(time)));
        }
    }

    /// Why no machine of this pool may be held any longer.
    fn teardown(&self) -> Option<EndReason> {
        match self.facts.lifecycle {
            Lifecycle::Running | Lifecycle::Moving => None,
            Lifecycle::Hibernating => Some(EndReason::Hibernation),
            Lifecycle::Deleting => Some(EndReason::Teardown),
            Lifecycle::Uninstalling => Some(EndReason::Cleanup),
        }
    }

    fn is_frozen(&self) -> bool {
        self.teardown().is_none() && (self.facts.settings.frozen.value || self.facts.lifecycle == Lifecycle::Moving)
    }

    fn has_come(&self, time: Option<Timestamp>) -> bool {
        time.is_some_and(|time| time <= self.now)
    }

    /// Whether the pool manager has a reason to remove the machine, apart from a failure that the record knows.
    fn is_at_risk(&self) -> bool {
        if self.facts.nodes == NodeWatch::NeverListed && self.facts.machine.status == Status::Running {
            return self.stored.and_then(Record::hold).is_some_and(|hold| hold.at_risk);
        }
        let own_set = self.facts.machine.set.as_ref().filter(|_| !self.record.placement.is_outside());
        !self.health().is_healthy()
            || self.has_come(self.facts.manager.retires_from)
            || self.has_come(own_set.and_then(|set| set.wanted_from))
            || matches!(self.record.placement, Placement::Arriving { .. })
    }

    /// Whether the end of this hold would leave the machine to a pool manager that wants it gone.
    fn is_unwanted(&self, hold: &Hold) -> bool {
        hold.condition.is_down() || hold.orders.back == Some(Return::AwaitsPlace) || self.is_at_risk()
    }

    fn fate(&self, hold: &Hold) -> Fate {
        Fate::by(self.record.placement.is_outside(), self.is_unwanted(hold))
    }

    /// Asks for the evidence of an ending. If there is none, it arranges for what is lacking to be read or told.
    fn prove(&mut self, ground: Check) -> Option<Confirmed> {
        let lack = match self.look_into(ground) {
            Ok(evidence) => return Some(evidence),
            Err(lack) => lack,
        };
        if let Unconfirmed::Unavailable(proof) = lack {
            self.todo.waits_for.get_or_insert(proof);
            self.wake_at(ASK_AGAIN.after(self.now));
        }
        None
    }

    /// [`Plan::prove`] for a step toward an ending, which can wait without anybody being told.
    fn look_into(&mut self, ground: Check) -> Result<Confirmed, Unconfirmed> {
        let outcome = evidence(ground, self.facts, self.now);
        match outcome {
            Err(Unconfirmed::Unread(proof)) => self.todo.read = self.todo.read.or(Some(proof)),
            Err(Unconfirmed::Until(time)) => self.wake_at(time),
            _ => {}
        }
        outcome
    }

    /// Has the Node read if that has not been tried, teardown or not, and says whether it is fresh.
    fn has_read_node(&mut self) -> bool {
        if self.facts.reads.node == Read::NotTried {
            self.todo.read.get_or_insert(LiveRead::Node);
        }
        self.facts.reads.node == Read::Done(())
    }
}
