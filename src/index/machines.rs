//! Takes in a machine: an old version is dropped, the counts follow, and whoever is affected is woken.

use std::collections::BTreeSet;

use super::{Call, Index, Key};
use crate::{
    api::{Meta, Name, Version},
    base::truncated,
    hold::{
        Absence, Claim, Confirmed, EndReason, HoldEvent, Lifecycle, State, Status, Stored, evidence_of_absence, keys,
    },
    model::Machine,
    provider::complaint,
};

/// Whether `new` says anything that `old` does not. It may be only a later version of the same.
pub(super) fn differs<T: PartialEq>(
    old: &T,
    new: &mut T,
    version: impl Fn(&mut T) -> &mut Version,
    old_version: &Version,
) -> bool {
    let new_version = std::mem::replace(version(new), old_version.clone());
    let differs = old != new;
    *version(new) = new_version;
    differs
}

impl Index {
    pub fn read_machine(&self, text: &str) -> Option<Machine> {
        let read = self.provider.read_machine(text).or_else(|error| {
            let why = format!("the object is malformed: {}", truncated(&error.to_string(), 200));
            Meta::of(text).map(|meta| Machine { status: Status::Unreadable(why), ..Machine::new(meta) })
        });
        let mut machine = read.inspect_err(|error| tracing::warn!(%error, "cannot read a machine's metadata")).ok()?;
        machine.meta.annotations.keep(|key| self.is_used(key));
        Some(machine)
    }

    pub fn see_machine(&mut self, text: &str) {
        if let Some(machine) = self.read_machine(text) {
            self.take_machine(machine, text);
        }
    }

    pub(super) fn take_machine(&mut self, machine: Machine, text: &str) {
        let Machine { meta, status, .. } = &machine;
        if self.tombstones.has(meta) {
            return;
        }
        if self.fleet.machine(&meta.name).is_none_or(|old| old.meta.version < meta.version) {
            let is_unwell = matches!(status, Status::Unhealthy | Status::Failed { .. });
            self.symptoms.put_machine(&meta.name, is_unwell.then(|| complaint(text)).flatten());
        }
        self.put_machine(machine);
    }

    /// Whether to forget a machine, or its Node, would leave marks or a VM behind. A standby leaves that to the leader.
    pub(super) fn has_work_left(&self, machine: Option<&Machine>) -> bool {
        let is_running = |machine: &Machine| match &machine.record {
            Stored::Record(record) => matches!(record.state, State::Held(_) | State::Ending(_)),
            _ => machine.meta.labels.has(keys::PRESERVED),
        };
        self.leading && machine.is_some_and(is_running)
    }

    /// The reads that stand in for the watch, for those of a machine's objects that have left it.
    pub fn unwatched_reads(&self, name: &str) -> Vec<Call> {
        let node = self.fleet.machine(name).and_then(|machine| machine.node.clone());
        let node = node.filter(|node| self.unwatched.contains(&Key::Node(node.clone())));
        let machine = self.unwatched.contains(&Key::Machine(name.into()));
        let machine = machine.then(|| Call::read_machine(&*self.provider, name.into()));
        machine.into_iter().chain(node.map(Call::read_node)).collect()
    }

    /// The read that tells whether a write has landed, if one has failed and its reservation still stands.
    pub fn reservation_read(&self, name: &str) -> Option<Call> {
        let is_unsettled = *self.pools.claim_by(name)? != claim_of(self.fleet.machine(name)?);
        is_unsettled.then(|| Call::read_machine(&*self.provider, name.into()))
    }

    /// The other machines that take anything from the limits of this one's pool.
    pub fn others_with_claims(&self, name: &str) -> BTreeSet<Name> {
        let pool = self.fleet.machine(name).and_then(|machine| self.pools.get(&self.pool_of(machine)));
        pool.iter().flat_map(|pool| pool.usage.machines()).filter(|other| *other != name).map(Into::into).collect()
    }

    /// Forgets a machine's objects that have left their watch, if there is no more to do to them. Returns whether there is.
    pub fn drop_unwatched(&mut self, name: &str) -> bool {
        let Some(machine) = self.fleet.machine(name) else { return false };
        let left = |key: Key, meta: &Meta| self.unwatched.contains(&key).then(|| meta.clone());
        let node = self.fleet.node_of(machine).and_then(|node| left(Key::Node(node.meta.name.clone()), &node.meta));
        let left = [left(Key::Machine(name.into()), &machine.meta), node];
        if self.has_work_left(Some(machine)) {
            return left != [None, None];
        }
        let [machine, node] = left;
        if let Some(last) = node {
            self.node_gone(&last, Absence::Unwatched);
        }
        if let Some(last) = machine {
            self.machine_gone(&last, Absence::Unwatched);
        }
        false
    }

    pub(super) fn put_machine(&mut self, mut machine: Machine) {
        let name = machine.meta.name.clone();
        let mut changed = true;
        if let Some(old) = self.fleet.machine(&name) {
            if old.meta.version >= machine.meta.version {
                return;
            }
            if matches!(machine.status, Status::Unreadable(_)) {
                machine.node.clone_from(&old.node);
            }
            changed = differs(old, &mut machine, |machine| &mut machine.meta.version, &old.meta.version);
            if let Some(evidence) =
                evidence_of_absence(Absence::NotFound, true).filter(|_| old.meta.uid != machine.meta.uid)
            {
                self.drop_machine(&name, evidence);
            }
        }
        let (pool, claim) = (self.pool_of(&machine), claim_of(&machine));
        let old = self.fleet.put_machine(&name, Some(machine), self.time.now);
        // With a new version, a write that was under way has either landed or never will.
        self.claim(&name, &pool, claim);
        let Some(machine) = self.fleet.machine(&name).filter(|_| changed && self.leading) else { return };

        let is_only_in_overview =
            self.unseen_record(machine).or(old.as_deref().and_then(|old| self.unseen_record(old))).is_some();
        if old.as_deref().is_none_or(is_comparable) && is_comparable(machine) {
            self.pending.reports.extend(self.report_of_change(old.as_deref(), machine));
        }
        self.pending.wake.push(Key::Machine(name.clone()));
        self.pending.pools_changed |= old.is_none() || is_only_in_overview;
        if old.as_deref().is_none_or(|old| matters_to_others(old, machine)) {
            let set = machine.set().map(str::to_owned);
            self.wake_followers(&pool);
            self.wake_set(set.as_deref());
        }
    }

    /// Takes note that a machine is gone. Another one may have its name already.
    pub(super) fn machine_gone(&mut self, last: &Meta, absence: Absence) {
        let known = self.fleet.machine(&last.name).filter(|known| known.meta.uid == last.uid);
        let (key, is_known) = (Key::Machine(last.name.clone()), known.is_some());
        let Some(evidence) = evidence_of_absence(absence, self.has_work_left(known)) else {
            self.unwatched.insert(key.clone());
            return self.pending.wake.push(key);
        };
        self.tombstones.add(last);
        if is_known {
            self.drop_machine(&last.name, evidence);
        }
    }

    pub(super) fn drop_machine(&mut self, name: &str, _: Confirmed) {
        self.unwatched.remove(&Key::Machine(name.into()));
        let Some(machine) = self.fleet.machine(name) else { return };
        let pool = self.pool_of(machine);
        if machine.is_held() && self.leading {
            let reason = match self.provider.lifecycle(&self.fleet, machine) {
                Lifecycle::Moving => None,
                Lifecycle::Hibernating => Some(EndReason::Hibernation),
                Lifecycle::Deleting => Some(EndReason::Teardown),
                _ if machine.meta.is_deleting() => Some(EndReason::Deleted),
                _ => Some(EndReason::Lost),
            };
            self.pending.reports.extend(reason.map(|reason| self.report_of(machine, HoldEvent::Ended(reason))));
        }
        if machine.record != Stored::Nothing && self.leading {
            self.unmarking.extend(self.fleet.node_of(machine).map(|node| node.meta.name.clone()));
        }
        let old = self.fleet.put_machine(name, None, self.time.now);
        self.claim(name, &pool, Claim::default());
        self.pools.follow(name, None);
        self.symptoms.put_machine(name, None);
        self.notes.remove(&Key::Machine(name.into()));
        if self.leading {
            self.pending.wake.push(Key::Machine(name.into()));
            old.and_then(|old| old.node).into_iter().for_each(|node| self.wake_node(&node));
            self.wake_followers(&pool);
            self.pending.pools_changed = true;
        }
    }
}

/// Whether a machine's record says where it stands. One that somebody removed from a held machine is restored, which
/// neither ends the hold nor starts it.
fn is_comparable(machine: &Machine) -> bool {
    match machine.record {
        Stored::Nothing => !machine.meta.labels.has(keys::PRESERVED),
        Stored::Record(_) => true,
        Stored::Unreadable(_) => false,
    }
}

/// Whether a change to a machine can change what its set wants of the others.
fn matters_to_others(old: &Machine, new: &Machine) -> bool {
    let standing = |it: &Machine| {
        (it.meta.deleted, it.gives_up_at, it.removal_rank, it.is_changing_sets(), it.is_asked_for(), it.is_displaced())
    };
    // The counts say nothing of a hold that begins, if it was reserved.
    old.is_held() != new.is_held()
        || (&old.status, old.set(), &old.node, standing(old)) != (&new.status, new.set(), &new.node, standing(new))
}

pub fn claim_of(machine: &Machine) -> Claim {
    let claim = |record| Claim::of(record, machine.meta.is_deleting());
    machine.record.record().map(claim).unwrap_or_default()
}
