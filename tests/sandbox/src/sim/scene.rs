//! What the actors of one world share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};

use serde_json::Value;
use tokio::sync::watch;

use super::cloud::Cloud;
use super::store::{Shared, Store};
use super::timing::Wake;
use crate::{Api, Kind, Object, Options, Pool, Provider};

/// The label that tells one world's Nodes from another's.
pub(crate) const WORLD_LABEL: &str = "sandbox.test/world";
/// In a shared control plane, only the guards of the worlds in its group judge a Node.
pub(crate) const GUARD_GROUP_LABEL: &str = "sandbox.test/guard-group";
pub(crate) const GUARD_GROUPS: usize = 16;
/// The label of a Node that is only there for the controller to answer. No simulator sees it.
pub(crate) const WITNESS_LABEL: &str = "sandbox.test/witness";

/// Something that a simulator did about a machine and that leaves no trace on the objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Act {
    /// The pool manager's DELETE went through, or the autoscaler removed the machine.
    Deleted,
    /// An admission policy refused the pool manager's DELETE.
    DeleteRefused,
    /// It was due for scale-down, consolidation or drift, and passed over for its annotation.
    ScaleDownSkipped,
    /// Its pool is short, but the autoscaler expects new nodes to be like this one, which takes no pods.
    ScaleUpBlocked,
    /// An admission policy refused the autoscaler's taint.
    TaintRefused,
    /// Gardener's autoscaler found no MachineSet as the first owner.
    OwnerMissing,
    /// It is broken, but a sibling or the limit on unhealthy machines keeps the manager from replacing it.
    RepairBlocked,
    /// Karpenter has rebooted it.
    Rebooted,
    /// Karpenter would consolidate it, but nodes that are not ready use up its pool's disruption budget.
    BudgetUsedUp,
    /// Cluster API's MachineSet took a detached machine back.
    DetachUndone,
    /// An admission policy kept it from doing so.
    ReadoptionRefused,
}

#[derive(Default)]
pub(crate) struct Switches {
    pub manager_paused: bool,
    pub deletes_delayed: bool,
    pub autoscaler_started: bool,
    /// Machines that the autoscaler or Karpenter finds underused.
    pub idle: BTreeSet<String>,
    /// For each pool, the last node that the autoscaler took for a good example. Only a restart clears it.
    pub example_nodes: BTreeMap<String, Shared>,
}

pub(crate) struct Scene {
    pub namespace: String,
    pub options: Options,
    pub wake: Wake,
    pub cloud: Cloud,
    pub target: Api,
    pub nodes: Store,
    pub pods: Store,
    /// Read-locked by each actor for the length of a pass.
    pub passes: tokio::sync::RwLock<()>,
    roll_call: AtomicU64,
    /// For each actor, the latest roll call since which it has made a whole pass.
    answers: Mutex<Vec<watch::Receiver<u64>>>,
    stores: Mutex<Vec<Store>>,
    pools: Mutex<BTreeMap<String, Pool>>,
    switches: Mutex<Switches>,
    journal: Mutex<BTreeMap<(String, Act), usize>>,
}

impl Scene {
    pub fn new(namespace: &str, options: Options, target: &Api) -> Self {
        let wake = Wake::default();
        let own_nodes = format!("labelSelector={WORLD_LABEL}={namespace},!{WITNESS_LABEL}");
        let nodes = Store::watch(target, Kind::NODE, &own_nodes, &wake);
        let pods = Store::watch(target, Kind::POD, "", &wake);
        Self {
            namespace: namespace.into(),
            options,
            cloud: Cloud::new(&wake),
            wake,
            target: target.clone(),
            stores: Mutex::new(vec![nodes.clone(), pods.clone()]),
            nodes,
            pods,
            passes: tokio::sync::RwLock::default(),
            roll_call: AtomicU64::default(),
            answers: Mutex::default(),
            pools: Mutex::default(),
            switches: Mutex::default(),
            journal: Mutex::default(),
        }
    }

    pub fn provider(&self) -> Provider {
        self.options.provider
    }

    /// Starts to watch one of the pool manager's kinds.
    pub fn watch(&self, api: &Api, kind: Kind) -> Store {
        let store = Store::watch(api, self.options.crds.served(kind), "", &self.wake);
        self.stores.lock().unwrap().push(store.clone());
        store
    }

    pub fn stores(&self) -> Vec<Store> {
        self.stores.lock().unwrap().clone()
    }

    /// The store of a kind that a simulator watches.
    pub fn store(&self, kind: Kind) -> Option<Store> {
        self.stores.lock().unwrap().iter().find(|store| store.kind == kind).cloned()
    }

    /// The value of [`GUARD_GROUP_LABEL`]. Worlds that start one after the other are in different groups.
    pub fn guard_group(&self) -> String {
        (self.namespace.trim_start_matches('w').parse::<usize>().unwrap_or_default() % GUARD_GROUPS).to_string()
    }

    pub fn join_roll_call(&self) -> watch::Sender<u64> {
        let (answer, receiver) = watch::channel(0);
        self.answers.lock().unwrap().push(receiver);
        answer
    }

    pub fn roll_call(&self) -> u64 {
        self.roll_call.load(Ordering::SeqCst)
    }

    /// Waits until each actor that is not paused has made a whole pass.
    pub async fn call_roll(&self) {
        let roll_call = self.roll_call.fetch_add(1, Ordering::SeqCst) + 1;
        self.wake.now();
        let answers = self.answers.lock().unwrap().clone();
        for mut answer in answers {
            answer.wait_for(|answered| *answered >= roll_call).await.expect("a simulator has panicked");
        }
    }

    /// The Nodes, written to by the pool manager.
    pub fn managed_nodes(&self) -> Store {
        self.nodes.acting_as(&self.provider().identity(&self.namespace))
    }

    /// Where there are machine objects the two names differ, so that nothing passes by mixing them up.
    pub fn node_name(&self, machine: &str) -> String {
        if self.provider() == Provider::Nodes { machine.into() } else { format!("node-{machine}") }
    }

    pub fn pools(&self) -> MutexGuard<'_, BTreeMap<String, Pool>> {
        self.pools.lock().unwrap()
    }

    pub fn pool_of(&self, machine: &str) -> Option<Pool> {
        self.pools().values().find(|pool| pool.zone_of(&self.namespace, machine).is_some()).cloned()
    }

    pub fn switches(&self) -> MutexGuard<'_, Switches> {
        self.switches.lock().unwrap()
    }

    pub fn is_idle(&self, machine: &str) -> bool {
        self.switches().idle.contains(machine)
    }

    /// Whether the node carries the annotation that keeps it from scale-down.
    pub fn is_protected(&self, node: &Value) -> bool {
        node.annotation(self.provider().scale_down_annotation()) == Some("true")
    }

    /// The pods on a node that a drain would evict.
    pub fn movable_pods(&self, node: &str) -> Vec<String> {
        let movable = |pod: &Value| {
            let stays = pod.controller().is_some_and(|owner| owner["kind"] == "DaemonSet" || owner["kind"] == "Node");
            pod.text("/spec/nodeName") == node && !pod.is_deleting() && !stays
        };
        self.pods.all().iter().filter(|pod| movable(pod)).map(|pod| pod.name().into()).collect()
    }

    pub fn record(&self, machine: &str, act: Act) {
        *self.journal.lock().unwrap().entry((machine.into(), act)).or_default() += 1;
    }

    pub fn journal(&self) -> MutexGuard<'_, BTreeMap<(String, Act), usize>> {
        self.journal.lock().unwrap()
    }

    /// Sends the pool manager's DELETE, records the outcome, and returns whether it was refused.
    pub async fn delete_machine(&self, machines: &Store, machine: &Value) -> bool {
        let outcome = machines.delete(machine).await;
        let refused = outcome.as_ref().is_err_and(crate::ApiError::is_refusal);
        if outcome.is_ok() || refused {
            self.record(machine.name(), if refused { Act::DeleteRefused } else { Act::Deleted });
        }
        refused
    }
}
