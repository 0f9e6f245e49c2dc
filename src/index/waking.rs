//! Which machines need another decision, and which of them go first. A standby wakes none.

use super::cache::Cache;
use crate::{
    api::{Meta, Name},
    hold::{EffectiveRequest, State, Status, Stored, keys},
    model::{Fleet, Machine},
    provider::Provider,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    Machine(Name),
    /// A Node without a machine.
    Node(Name),
}

impl Key {
    pub fn name(&self) -> &str {
        let (Self::Machine(name) | Self::Node(name)) = self;
        name
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// Verdicts and requests: a machine may be lost, or a pool kept waiting, until they are done.
    Urgent,
    /// Endings and repairs.
    Routine,
}

#[derive(Default)]
pub struct Waking {
    pub is_leading: bool,
    keys: Vec<Key>,
}

impl Waking {
    pub fn take(&mut self, cache: &Cache) -> Vec<(Key, Lane)> {
        std::mem::take(&mut self.keys).into_iter().map(|key| (key.clone(), lane(cache, &key))).collect()
    }

    pub fn machines<'a>(&mut self, names: impl IntoIterator<Item = &'a Name>) {
        if self.is_leading {
            self.keys.extend(names.into_iter().cloned().map(Key::Machine));
        }
    }

    /// The machine of this Node, or else the Node.
    pub fn node(&mut self, fleet: &Fleet, name: &Name) {
        let machine = fleet.machine_of(name).map(|machine| Key::Machine(machine.meta.name.clone()));
        self.keys.extend(self.is_leading.then(|| machine.unwrap_or_else(|| Key::Node(name.clone()))));
    }

    pub fn holds(&mut self, fleet: &Fleet) {
        self.machines(fleet.machines().filter(|machine| machine.is_held()).map(|machine| &machine.meta.name));
    }

    /// Within a lane, those that can lose something by waiting go first.
    pub fn all(&mut self, fleet: &Fleet) {
        let can_lose = |it: &&Machine| it.record != Stored::Nothing || matches!(it.status, Status::Failed { .. });
        let (first, rest) = (fleet.machines().filter(can_lose), fleet.machines().filter(|it| !can_lose(it)));
        self.machines(first.chain(rest).map(|machine| &machine.meta.name));
        if self.is_leading {
            self.keys
                .extend(fleet.nodes.keys().filter(|name| fleet.machine_of(name).is_none()).cloned().map(Key::Node));
        }
    }
}

/// Whether a change to a machine can change what its set wants of the others.
pub fn matters_to_others(provider: &dyn Provider, old: &Machine, new: &Machine) -> bool {
    // The pool's counts do not change when a reserved hold begins, so `is_held` is compared too.
    let standing = |it: &Machine| {
        (
            it.meta.deleted,
            it.gives_up_at,
            it.returned_at,
            provider.removal_position(it),
            it.is_changing_sets,
            it.is_given_up,
        )
    };
    let ours = |it: &Machine| {
        (it.is_asked_for(), it.is_displaced(), it.is_held(), it.origin().is_some(), it.meta.request().mode)
    };
    (&old.status, old.set(), &old.node, standing(old), ours(old))
        != (&new.status, new.set(), &new.node, standing(new), ours(new))
}

/// The lane follows from the machine's state and not from what woke it, so a timer's key gets its lane the same way.
pub fn lane(cache: &Cache, key: &Key) -> Lane {
    let machine = cache.fleet().machine(key.name()).filter(|_| matches!(key, Key::Machine(_)));
    if machine.is_some_and(|machine| is_urgent(cache, machine)) { Lane::Urgent } else { Lane::Routine }
}

fn is_urgent(cache: &Cache, machine: &Machine) -> bool {
    // A machine without a hold costs no call unless it needs a verdict or has a request, so all of them may go first.
    let Some(record) = machine.record.record() else { return true };
    let node = cache.fleet().node_of(machine);
    let asks_anew = |object: &Meta, known: &EffectiveRequest| {
        let request = object.request().effective();
        request.is_request() && !request.is_same(known)
    };
    let has_new_request = |known_on_node: &EffectiveRequest| {
        (cache.provider().machines().is_some() && asks_anew(&machine.meta, &record.requests.machine))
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
