//! Queues the machines that a change can affect. A standby queues nothing.

use super::{index::Index, queue::Key};
use crate::{
    api::Name,
    hold::{Status, Stored},
    provider::Machine,
};

impl Index {
    pub(super) fn wake_all(&self) {
        if !self.leading {
            return;
        }
        // Those that can lose something by waiting go first.
        let is_urgent =
            |machine: &&Machine| machine.record != Stored::Nothing || matches!(machine.status, Status::Failed { .. });
        self.wake(self.fleet.machines().filter(is_urgent).map(|machine| &machine.meta.name));
        self.wake(self.fleet.machines().map(|machine| &machine.meta.name));
        self.fleet.nodes.keys().for_each(|name| self.wake_node(name));
        self.pools_changed.notify_one();
    }

    pub(super) fn wake<'a>(&self, machines: impl Iterator<Item = &'a Name>) {
        if self.leading {
            machines.for_each(|name| self.queue.add(Key::Machine(name.clone())));
        }
    }

    pub(super) fn wake_node(&self, name: &str) {
        if self.leading {
            let machine = self.fleet.machine_of(name).map(|machine| Key::Machine(machine.meta.name.clone()));
            self.queue.add(machine.unwrap_or_else(|| Key::Node(name.into())));
        }
    }

    pub(super) fn wake_followers(&self, pool: &str) {
        self.wake(self.pools.get(pool).into_iter().flat_map(|pool| &pool.followers));
    }

    pub(super) fn wake_set(&self, set: Option<&str>) {
        if let Some(set) = set.filter(|set| self.fleet.surplus(set).is_some()) {
            self.wake(self.fleet.concerned(set));
        }
    }
}
