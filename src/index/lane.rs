//! Which work goes first.

use super::{Index, Key};
use crate::{
    api::Meta,
    hold::{EffectiveRequest, State, Status, keys},
    model::Machine,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// Verdicts and requests: a machine may be lost, or a pool kept waiting, until they are done.
    Urgent,
    /// Endings and repairs.
    Routine,
}

impl Index {
    /// This goes by the state and not by what woke the key, so a timer's key gets its lane the same way.
    pub fn lane(&self, key: &Key) -> Lane {
        let Key::Machine(name) = key else { return Lane::Routine };
        if self.fleet.machine(name).is_some_and(|machine| self.is_urgent(machine)) {
            Lane::Urgent
        } else {
            Lane::Routine
        }
    }

    fn is_urgent(&self, machine: &Machine) -> bool {
        // One without a hold costs no call unless it needs a verdict or has a request, so there is no need to tell.
        let Some(record) = machine.record.record() else { return true };
        let node = self.fleet.node_of(machine);
        let has_new_request = |known_on_node: &EffectiveRequest| {
            let has_own_object = self.provider.machines().is_some();
            (has_own_object && asks_anew(&machine.meta, &record.requests.machine))
                || node.is_some_and(|node| asks_anew(&node.meta, known_on_node))
        };
        match &record.state {
            State::Idle | State::Armed { .. } | State::Refused { .. } => true,
            State::Held(hold) => {
                let has_just_failed = matches!(machine.status, Status::Failed { .. }) && !hold.condition.is_failed();
                let is_unmarked = node.is_some_and(|node| !node.meta.labels.has(keys::PRESERVED));
                has_just_failed || is_unmarked || has_new_request(&record.requests.node)
            }
            State::Ending(ending) => has_new_request(ending.withdraw.as_ref().unwrap_or(&record.requests.node)),
            State::LetGo { .. } => has_new_request(&record.requests.node),
        }
    }
}

fn asks_anew(object: &Meta, known: &EffectiveRequest) -> bool {
    let request = object.request().effective();
    request.is_request() && !request.is_same(known)
}
