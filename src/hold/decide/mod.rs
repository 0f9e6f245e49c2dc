//! From facts to the next step, in two halves: first work out what the record should say, then find the first write
//! that brings the objects closer to it.
//!
//! | File | Job |
//! |---|---|
//! | `requests` | which requests count |
//! | `waiting` | no hold: arm, start, refuse, give a verdict |
//! | `running` | a hold: failure, recovery, whether it ends |
//! | `deadline` | when it ends |
//! | `placement` | detach and hand back |
//! | `ending` | after it: delete, withdraw the request, forget |
//! | `converge` | the writes |

mod converge;
mod deadline;
mod ending;
mod placement;
mod requests;
mod running;
mod waiting;

use jiff::Timestamp;

pub use self::converge::unmark_orphan;
use super::{
    Decision, EndReason, Facts, Health, Lifecycle, MachineFacts, Notice, Record, Slot, State, Status, Step, Stored,
    keys, time::whole_seconds,
};

/// Decides the next step for one machine.
pub fn decide(facts: &Facts, now: Timestamp) -> Decision {
    let health = Health::of(facts, now);
    let mut decision = Decision { step: None, wake_at: None, follows_pool: false, drain: None, remark: None, health };
    if let (Stored::Unreadable(why), _) | (_, Status::Unreadable(why)) = (&facts.machine.record, &facts.machine.status)
    {
        decision.remark = Some(Notice::LeftAlone(why.clone()));
        return decision;
    }

    let record = recall(facts).cloned();
    let record = record.unwrap_or_else(|| Record::blank(facts.namespace, &facts.machine.name, &facts.pool));
    let mut plan = Plan { facts, now: whole_seconds(now), record, decision, todo: Todo::default() };
    if let Health::Unhealthy { fails_at: Some(time) } = health {
        plan.wake_at(time);
    }
    plan.read_requests();
    match plan.record.state.clone() {
        State::Held(hold) => plan.run(*hold),
        State::Ending(ending) => plan.finish(&ending),
        _ => plan.wait(),
    }
    if plan.gives_verdict() {
        plan.confirm();
    }
    // A cache may not have the copy that stands in for a removed record, and even a teardown needs it to delete.
    plan.todo.confirm |= has_lost_record(&facts.machine) && !facts.machine.deleting;
    plan.decision.step = if plan.todo.confirm && !facts.node_is_fresh { Some(Step::ReadNode) } else { plan.converge() };
    plan.decision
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
    machine.record == Stored::Nothing && machine.found.contains_key(&Slot::label(keys::PRESERVED))
}

/// A decision in the making.
struct Plan<'a> {
    facts: &'a Facts<'a>,
    now: Timestamp,
    /// What the record should say.
    record: Record,
    decision: Decision,
    todo: Todo,
}

/// What must happen besides storing the record.
#[derive(Default)]
struct Todo {
    /// The outcome could cost a machine, so it must not rest on a cached Node.
    confirm: bool,
    /// Remove the Machine's request, in the write that ends the hold.
    withdraw_from_machine: bool,
    /// The last acts of an ending.
    last: Option<Last>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Last {
    Delete,
    /// Clean the Node, and only then forget the hold.
    Forget {
        withdraw_from_node: bool,
    },
}

impl Plan<'_> {
    fn health(&self) -> Health {
        self.decision.health
    }

    fn wake_at(&mut self, time: Timestamp) {
        self.decision.wake_at = Some(self.decision.wake_at.map_or(time, |earlier| earlier.min(time)));
    }

    /// Whether `time` has come. If not, the machine is looked at again when it does.
    fn reached(&mut self, time: Timestamp) -> bool {
        if time > self.now {
            self.wake_at(time);
        }
        time <= self.now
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

    /// Asks for a fresh look at the Node, unless nothing on it could change the outcome. A teardown must finish even
    /// when the Node's cluster is already gone.
    fn confirm(&mut self) {
        self.todo.confirm |= self.teardown().is_none() && !self.facts.machine.deleting;
    }
}
