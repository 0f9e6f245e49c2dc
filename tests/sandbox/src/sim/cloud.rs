//! The fake cloud: which VMs exist.
//!
//! A VM can start, never start, never join its cluster, or vanish.

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde_json::{Value, json};

use super::timing::Wake;
use super::{GUARD_GROUP_LABEL, Scene, WORLD_LABEL};
use crate::{Launch, Pool};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kubelet {
    /// It has yet to register its Node.
    Booting,
    NeverJoins,
    Running,
    Unreachable,
}

#[derive(Clone)]
pub(crate) struct Vm {
    pub machine: String,
    pub node: String,
    /// The pool as it was when the VM started.
    pub pool: std::sync::Arc<Pool>,
    pub zone: usize,
    pub kubelet: Kubelet,
}

impl Vm {
    pub fn provider_id(&self) -> String {
        format!("sandbox://{}", self.node)
    }

    /// The labels with which its kubelet registers.
    pub fn labels(&self, scene: &Scene) -> Value {
        json!({
            WORLD_LABEL: scene.namespace,
            GUARD_GROUP_LABEL: scene.guard_group(),
            scene.provider().pool_label(): self.pool.name,
            "kubernetes.io/hostname": self.node,
            "kubernetes.io/os": "linux",
            "topology.kubernetes.io/zone": format!("z{}", self.zone),
        })
    }
}

pub(crate) struct Cloud {
    wake: Wake,
    /// By the machine's name.
    vms: Mutex<BTreeMap<String, Vm>>,
}

impl Cloud {
    pub fn new(wake: &Wake) -> Self {
        Self { wake: wake.clone(), vms: Mutex::default() }
    }

    pub fn get(&self, machine: &str) -> Option<Vm> {
        self.vms.lock().unwrap().get(machine).cloned()
    }

    pub fn all(&self) -> Vec<Vm> {
        self.vms.lock().unwrap().values().cloned().collect()
    }

    pub fn set_kubelet(&self, machine: &str, kubelet: Kubelet) {
        if let Some(vm) = self.vms.lock().unwrap().get_mut(machine) {
            vm.kubelet = kubelet;
        }
        self.wake.now();
    }

    pub fn destroy(&self, machine: &str) {
        if self.vms.lock().unwrap().remove(machine).is_some() {
            self.wake.now();
        }
    }
}

impl Scene {
    /// Starts a machine's VM unless it has one. A machine of no known pool gets an ordinary VM.
    pub fn launch(&self, machine: &str) -> Option<Vm> {
        let pool = self.pool_of(machine).unwrap_or_else(|| Pool::new("other", 0));
        let kubelet = match pool.launch {
            Launch::Normal => Kubelet::Booting,
            Launch::NoNode => Kubelet::NeverJoins,
            Launch::NoVm => return self.cloud.get(machine),
        };
        let zone = pool.zone_of(&self.namespace, machine).unwrap_or(1);
        let vm = Vm { machine: machine.into(), node: self.node_name(machine), pool: pool.into(), zone, kubelet };
        let vm = self.cloud.vms.lock().unwrap().entry(machine.into()).or_insert(vm).clone();
        self.wake.now();
        Some(vm)
    }
}
