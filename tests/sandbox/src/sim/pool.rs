//! The description of a pool, the same for every provider.

use std::collections::BTreeMap;
use std::time::Duration;

/// What becomes of a pool's new machines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Launch {
    #[default]
    Normal,
    /// The VM starts, but no Node ever registers.
    NoNode,
    /// The cloud gives no VM.
    NoVm,
}

/// Set the rarer fields with `Pool { zones: 3, ..Pool::new("web", 6) }`.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is a choice of its own")]
pub struct Pool {
    pub name: String,
    /// The number of machines, spread over the zones.
    pub size: usize,
    pub zones: usize,
    pub launch: Launch,
    /// Each Node's capacity.
    pub capacity: BTreeMap<String, String>,
    /// Goes up with each rollout.
    pub generation: usize,
    /// Gardener: the annotations of the node template.
    pub annotations: BTreeMap<String, String>,
    /// Gardener: `autoPreserveFailedMachineMax`, spread over the zones.
    pub auto_preserve_max: Option<usize>,
    /// Gardener: `machinePreserveTimeout`.
    pub preserve_timeout: Option<String>,
    /// Gardener and Cluster API: a rollout updates the machines where they are.
    pub updates_in_place: bool,
    /// Cluster API: nothing is remediated while more machines than this are unhealthy.
    pub max_unhealthy: Option<usize>,
    /// Cluster API: its deployment and health check select by the labels of a ClusterClass's topology.
    pub from_cluster_class: bool,
    /// Cluster API: its health check leaves a failed machine to another controller, and its set deletes nothing.
    pub remediates_externally: bool,
    /// Karpenter: `expireAfter` of new claims, in whole seconds.
    pub expire_after: Option<Duration>,
    /// Karpenter: it has the default disruption budget, in place of none.
    pub has_default_budget: bool,
    /// Gardener: its Nodes keep the taint that says that their critical pods do not run.
    pub lacks_critical_components: bool,
    /// Plain nodes: the cloud can tell the autoscaler what a new node would be like.
    pub has_cloud_template: bool,
}

impl Pool {
    /// One zone of machines with 2 CPUs and 8 GiB.
    pub fn new(name: &str, size: usize) -> Self {
        let capacity = [("cpu", "2"), ("memory", "8Gi"), ("pods", "110")];
        Self {
            name: name.into(),
            size,
            zones: 1,
            launch: Launch::Normal,
            capacity: capacity.map(|(resource, amount)| (resource.into(), amount.into())).into(),
            generation: 1,
            annotations: BTreeMap::new(),
            auto_preserve_max: None,
            preserve_timeout: None,
            updates_in_place: false,
            max_unhealthy: None,
            from_cluster_class: false,
            remediates_externally: false,
            expire_after: None,
            has_default_budget: false,
            lacks_critical_components: false,
            has_cloud_template: true,
        }
    }

    #[must_use]
    pub fn annotated(mut self, key: &str, value: &str) -> Self {
        self.annotations.insert(key.into(), value.into());
        self
    }

    /// The part of `total` that falls to a zone. Zones are counted from 1.
    pub(crate) fn share(&self, total: usize, zone: usize) -> usize {
        total / self.zones + usize::from(zone <= total % self.zones)
    }

    /// The name of the pool's part in one zone, with which the names of its machines begin.
    pub(crate) fn group(&self, namespace: &str, zone: usize) -> String {
        format!("{namespace}-{}-z{zone}", self.name)
    }

    /// The zone of one of the pool's machines.
    pub(crate) fn zone_of(&self, namespace: &str, machine: &str) -> Option<usize> {
        (1..=self.zones).find(|zone| machine.starts_with(&(self.group(namespace, *zone) + "-")))
    }

    /// The name of what a rollout changes: the machine class, or the bootstrap data.
    pub(crate) fn template_name(&self) -> String {
        format!("{}-{}", self.name, self.generation)
    }
}
