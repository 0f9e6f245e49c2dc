//! What a change to the index calls for: whom to look at, and what to tell. A standby wakes nobody.

use super::{Index, Lane, Report};
use crate::{
    api::Name,
    hold::{Status, Stored},
    model::{Fleet, Machine},
};

/// Something to look at.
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

/// What has followed from the changes since this was last taken.
pub struct Effects {
    pub wake: Vec<(Key, Lane)>,
    pub reports: Vec<Report>,
    /// Whether a policy's status may have changed.
    pub pools_changed: bool,
}

/// [`Effects`] in the making. A key gets its lane only when all changes are in.
#[derive(Default)]
pub(super) struct Pending {
    pub wake: Vec<Key>,
    pub reports: Vec<Report>,
    pub pools_changed: bool,
}

impl Index {
    pub fn take_effects(&mut self) -> Effects {
        let Pending { wake, reports, pools_changed } = std::mem::take(&mut self.pending);
        Effects { wake: wake.into_iter().map(|key| (key.clone(), self.lane(&key))).collect(), reports, pools_changed }
    }

    pub(super) fn wake_all(&mut self) {
        if !self.leading {
            return;
        }
        // Within a lane, those that can lose something by waiting go first.
        let can_lose =
            |machine: &&Machine| machine.record != Stored::Nothing || matches!(machine.status, Status::Failed { .. });
        self.wake(|fleet| {
            let (first, rest): (Vec<_>, Vec<_>) = fleet.machines().partition(can_lose);
            first.into_iter().chain(rest).map(|machine| machine.meta.name.clone()).collect()
        });
        let orphans = self.fleet.nodes.keys().filter(|name| self.fleet.machine_of(name).is_none());
        self.pending.wake.extend(orphans.cloned().map(Key::Node));
        self.pending.pools_changed = true;
    }

    pub(super) fn wake(&mut self, machines: impl FnOnce(&Fleet) -> Vec<Name>) {
        if self.leading {
            self.pending.wake.extend(machines(&self.fleet).into_iter().map(Key::Machine));
        }
    }

    pub(super) fn wake_node(&mut self, name: &str) {
        if self.leading {
            let machine = self.fleet.machine_of(name).map(|machine| Key::Machine(machine.meta.name.clone()));
            self.pending.wake.push(machine.unwrap_or_else(|| Key::Node(name.into())));
        }
    }

    pub(super) fn wake_followers(&mut self, pool: &str) {
        if let Some(pool) = self.pools.get(pool).filter(|_| self.leading) {
            self.pending.wake.extend(pool.followers.iter().cloned().map(Key::Machine));
        }
    }

    pub(super) fn wake_set(&mut self, set: Option<&str>) {
        if let Some(set) = set.filter(|set| self.fleet.surplus(set).is_some()) {
            self.wake(|fleet| fleet.concerned(set).cloned().collect());
        }
    }
}
