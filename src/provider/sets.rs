//! What is the same wherever deployments own sets and sets own machines.

use jiff::Timestamp;

use crate::{
    api::{Meta, Owner},
    hold::{Lifecycle, MarkKey, Marks, Origin, SetFacts, Status, Warning, When},
    model::{Deployment, Fleet, Machine, Set},
};

/// The other machines of a machine's deployment.
pub fn siblings<'a>(fleet: &'a Fleet, machine: &'a Machine, origin: &'a Origin) -> impl Iterator<Item = &'a Machine> {
    let related = |set: &&Set| {
        *set.meta.name == origin.set
            || (origin.deployment.is_some() && set.deployment() == origin.deployment.as_deref())
    };
    let members = fleet.sets().filter(related).flat_map(|set| fleet.members(&set.meta.name));
    members.filter(|other| other.meta.name != machine.meta.name)
}

/// From when this failed hold keeps a sibling from being replaced. A sibling that would itself be held does not count.
/// Of several such holds only one gives way at a time, since that may be enough.
pub fn blocks_from(fleet: &Fleet, machine: &Machine, origin: &Origin) -> Option<Timestamp> {
    let is_in_the_way = |machine: &Machine| machine.is_held() && matches!(machine.status, Status::Failed { .. });
    let goes_first =
        |other: &Machine| other.is_displaced() || (is_in_the_way(other) && other.meta.name < machine.meta.name);
    if !is_in_the_way(machine) || siblings(fleet, machine, origin).any(goes_first) {
        return None;
    }
    siblings(fleet, machine, origin).filter(|other| !other.is_asked_for()).filter_map(|other| other.gives_up_at).min()
}

/// The cluster's life cycle, unless only this machine's pool is being deleted.
pub fn lifecycle(fleet: &Fleet, machine: &Machine) -> Lifecycle {
    let pool_is_going = fleet.origin_of(machine).is_some_and(|origin| match &origin.deployment {
        Some(name) => fleet.deployments.get(name).is_some_and(|deployment| deployment.meta.is_deleting()),
        None => fleet.set(&origin.set).is_some_and(|set| set.meta.is_deleting()),
    });
    if pool_is_going && fleet.cluster.lifecycle == Lifecycle::Running {
        Lifecycle::Deleting
    } else {
        fleet.cluster.lifecycle
    }
}

/// A machine's standing with its set, as far as that does not depend on the pool manager.
pub fn facts(fleet: &Fleet, machine: &Machine, api_version: &str) -> Option<SetFacts> {
    let origin = fleet.origin_of(machine)?;
    let mut facts = SetFacts { replaces: true, would_keep: true, ..SetFacts::default() };
    if machine.origin().is_some() {
        // The index also checks for a free place, since only it knows which other machines are returning.
        facts.has_room = fleet.is_in_use(&origin) && fleet.node_of(machine).is_some_and(|node| node.is("Ready"));
        facts.has_detached_owners = *machine.meta.owners == *detached_owners(fleet, machine, &origin, api_version);
    }
    let template = fleet.set(&origin.set).map(|set| set.template.as_annotations()).unwrap_or_default();
    Some(SetFacts { origin, template, ..facts })
}

pub fn owner(api_version: &str, kind: &str, meta: &Meta) -> Owner {
    let (api_version, kind, uid) = (api_version.into(), kind.into(), meta.uid.as_str().into());
    Owner { api_version, kind, name: meta.name.clone(), uid, controller: None, block_owner_deletion: None }
}

/// The owners of a machine that are neither a set nor a deployment.
pub fn other_owners(machine: &Machine) -> impl Iterator<Item = Owner> {
    machine.meta.owners.iter().filter(|owner| ![Set::KIND, Deployment::KIND].contains(&&*owner.kind)).cloned()
}

/// The owners of a detached machine, of which none is its controller. The current set comes first, because the
/// autoscaler looks there. The deployment keeps the garbage collector from deleting the machine with an old set, and
/// lets it delete the machine with the pool.
pub fn detached_owners(fleet: &Fleet, machine: &Machine, origin: &Origin, api_version: &str) -> Vec<Owner> {
    let deployment = origin.deployment.as_ref().and_then(|name| fleet.deployments.get(name));
    let mut owners = Vec::new();
    for (kind, meta) in
        [(Set::KIND, fleet.current_set(origin).map(|set| &set.meta)), (Deployment::KIND, deployment.map(|d| &d.meta))]
    {
        // An owner that is not in the cache may still exist, so take the machine's or its set's reference to it.
        let of_set = fleet.set(&origin.set).into_iter().flat_map(|set| set.meta.owners.iter());
        let kept = machine.meta.owners.iter().chain(of_set).find(|owner| &*owner.kind == kind);
        let kept = kept.map(|owner| Owner { controller: None, block_owner_deletion: None, ..owner.clone() });
        owners.extend(meta.map(|meta| owner(api_version, kind, meta)).or(kept));
    }
    owners.extend(other_owners(machine));
    owners
}

/// Keeps off a detached machine the labels that were taken off it, even when the set that named them is gone.
pub fn keep_removed_labels(machine: &Machine, outside: &mut Marks) {
    let changed = machine.record.record().into_iter().flat_map(|record| record.changed.machine.iter());
    let removed = changed.filter(|(mark, change)| matches!(mark, MarkKey::Label(_)) && change.to.is_none());
    outside.extend(removed.map(|(mark, _)| (mark.clone(), None)));
}

pub fn update_not_stopped() -> (When, Warning) {
    let message =
        "The pool is being updated in place, which a hold does not stop: the node may be drained and rebooted";
    (When::HeldInSet, Warning::from_provider("UpdateNotStopped", message))
}

/// The warning for a failed hold that [brakes](SetFacts::is_braking).
pub fn repair_halted() -> (When, Warning) {
    let message = "The machine is not replaced yet. So many machines are unhealthy that the pool manager has halted its \
                   repairs, and taking this one out of its count could make it destroy the others";
    (When::DownInSet, Warning::from_provider("RepairHalted", message))
}
