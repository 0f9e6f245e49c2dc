//! Pools without replica counts. Their size stands for pending pods: so many nodes must be able to take work.
//!
//! That many up-to-date nodes must be Ready, uncordoned and untainted, and more are started until they are. A rollout
//! starts new nodes, and leaves the old ones to scale-down.

use serde_json::Value;

use super::Scene;
use super::cloud::{Kubelet, Vm};
use super::store::Shared;
use crate::plane::credentials::random_letters;
use crate::{Object, Pool};

#[derive(Default)]
pub(crate) struct Balance {
    /// The machines that meet the demand.
    pub members: Vec<String>,
    /// How many more are needed, beyond those that are starting.
    pub missing: usize,
    /// Usable machines beyond the demand, and outdated ones whose successors are there.
    pub spare: Vec<String>,
}

impl Scene {
    pub fn balance(&self, pool: &Pool, node_of: impl Fn(&str) -> Option<Shared>) -> Balance {
        let (mut usable, mut outdated, mut starting) = (Vec::new(), Vec::new(), 0);
        for vm in self.vms_of(pool) {
            let current = vm.pool.generation == pool.generation;
            match node_of(&vm.node) {
                None if current && matches!(vm.kubelet, Kubelet::Booting | Kubelet::NeverJoins) => starting += 1,
                Some(node) if self.takes_work(&node) && current => usable.push((self.is_protected(&node), vm.machine)),
                Some(node) if self.takes_work(&node) => outdated.push(vm.machine),
                _ => {}
            }
        }
        // Protected nodes stay whatever happens, so they are the first to count.
        usable.sort_by_key(|(protected, _)| !protected);
        let mut members: Vec<_> = usable.into_iter().map(|(_, machine)| machine).collect();
        let mut spare = members.split_off(pool.size.min(members.len()));
        if members.len() == pool.size {
            spare.append(&mut outdated);
        }
        Balance { missing: pool.size.saturating_sub(members.len() + starting), members, spare }
    }

    /// Names for new machines, each in the zone that has the fewest.
    pub fn new_machine_names(&self, pool: &Pool, count: usize) -> Vec<String> {
        let mut zones: Vec<_> = self.vms_of(pool).iter().map(|vm| vm.zone).collect();
        let mut name = |_| {
            let zone =
                (1..=pool.zones).min_by_key(|zone| zones.iter().filter(|used| *used == zone).count()).unwrap_or(1);
            zones.push(zone);
            format!("{}-{}", pool.group(&self.namespace, zone), random_letters(5))
        };
        (0..count).map(&mut name).collect()
    }

    /// Whether a person has cordoned the node or a test has called it idle, and nothing runs on it.
    pub fn is_unused(&self, machine: &str, node: &Value) -> bool {
        (node.is_cordoned() || self.is_idle(machine)) && self.movable_pods(node.name()).is_empty()
    }

    /// An idle machine is on its way out: its pool needs one fewer.
    pub fn lower_demand_if_idle(&self, machine: &str) {
        if self.switches().idle.remove(machine)
            && let Some(name) = self.pool_of(machine).map(|pool| pool.name)
            && let Some(pool) = self.pools().get_mut(&name)
        {
            pool.size = pool.size.saturating_sub(1);
        }
    }

    pub(super) fn vms_of(&self, pool: &Pool) -> Vec<Vm> {
        self.cloud.all().into_iter().filter(|vm| vm.pool.name == pool.name).collect()
    }

    fn takes_work(&self, node: &Value) -> bool {
        let repels = node.items("/spec/taints").iter().any(|taint| taint["effect"] != "PreferNoSchedule");
        let in_pool = node.label(self.provider().pool_label()).is_some();
        in_pool && node.is_ready() && !node.is_cordoned() && !node.is_deleting() && !repels
    }
}
