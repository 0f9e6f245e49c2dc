//! Reading, breaking and annotating single machines.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::wait::until_cached;
use super::{World, done};
use crate::plane::credentials::random_letters;
use crate::sim::WITNESS_LABEL;
use crate::sim::cloud::Kubelet;
use crate::sim::karpenter;
use crate::sim::kubelet::condition;
use crate::sim::store::Store;
use crate::{Act, Identity, Kind, Object, Provider, TIMEOUT};

/// The names of one machine. They stay usable after it has gone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Machine {
    /// The name of its Machine or NodeClaim, and on plain nodes that of its Node.
    pub name: String,
    /// The name that its Node has or would have.
    pub node: String,
    pub pool: String,
    /// Counted from 1.
    pub zone: usize,
}

impl fmt::Display for Machine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.name)
    }
}

impl World {
    /// The kind that carries a hold's record: Machine, NodeClaim, or on plain nodes Node.
    pub fn machine_kind(&self) -> Kind {
        match self.provider() {
            Provider::Gardener => Kind::GARDENER_MACHINE,
            Provider::ClusterApi => self.served(Kind::CAPI_MACHINE),
            Provider::Karpenter => Kind::NODE_CLAIM,
            Provider::Nodes => Kind::NODE,
        }
    }

    /// The machine's object of [`Self::machine_kind`], read afresh. `Null` if it is gone.
    pub async fn machine(&self, machine: &Machine) -> Value {
        done("read a machine", self.control.get(self.machine_kind(), &machine.name).await).unwrap_or_default()
    }

    /// The machine's Node, read afresh. `Null` if it is gone.
    pub async fn node(&self, machine: &Machine) -> Value {
        done("read a node", self.target().get(Kind::NODE, &machine.node).await).unwrap_or_default()
    }

    /// All of this world's objects of [`Self::machine_kind`].
    pub async fn machine_objects(&self) -> Vec<Value> {
        if self.provider() == Provider::Nodes {
            return self.nodes().await;
        }
        done("list machines", self.control.list(self.machine_kind(), "").await)
    }

    /// [`Self::machine_objects`] from a watch, which may be behind. For polling a large pool.
    pub fn watched_machines(&self) -> Vec<Arc<Value>> {
        self.machine_store().all()
    }

    /// All of this world's Nodes.
    pub async fn nodes(&self) -> Vec<Value> {
        let query = format!("labelSelector={},!{WITNESS_LABEL}", self.node_selector());
        done("list nodes", self.target().list(Kind::NODE, &query).await)
    }

    /// Waits until the machine's Node passes `test`, and returns it. One that is gone is `Null`.
    pub async fn until_node(&self, machine: &Machine, goal: &str, test: impl Fn(&Value) -> bool) -> Value {
        until_object(&self.scene.nodes, &machine.node, &format!("the node of {machine} {goal}"), test).await
    }

    /// [`Self::until_node`] for its object of [`Self::machine_kind`].
    pub async fn until_machine(&self, machine: &Machine, goal: &str, test: impl Fn(&Value) -> bool) -> Value {
        until_object(&self.machine_store(), &machine.name, &format!("{machine} {goal}"), test).await
    }

    pub(super) fn machine_store(&self) -> Store {
        self.scene.store(self.machine_kind()).expect("a world with simulators")
    }

    /// Whether the VM is there, and nobody has begun to delete it.
    pub async fn is_kept(&self, machine: &Machine) -> bool {
        let object = self.machine(machine).await;
        !object.is_null() && !object.is_deleting() && self.vm_exists(machine)
    }

    pub fn vm_exists(&self, machine: &Machine) -> bool {
        self.scene.cloud.get(&machine.name).is_some()
    }

    /// The names of all machines that have a VM.
    pub fn vms(&self) -> Vec<String> {
        self.scene.cloud.all().into_iter().map(|vm| vm.machine).collect()
    }

    /// Waits until VM, Node and machine object are all gone.
    pub async fn until_gone(&self, machine: &Machine) {
        let gone = async || {
            !self.vm_exists(machine) && self.machine(machine).await.is_null() && self.node(machine).await.is_null()
        };
        self.eventually(&format!("{machine} is gone"), gone).await;
    }

    /// How often a simulator has done this about the machine.
    pub fn observed(&self, machine: &Machine, act: Act) -> usize {
        self.scene.journal().get(&(machine.name.clone(), act)).copied().unwrap_or_default()
    }

    pub async fn until_observed(&self, machine: &Machine, act: Act) {
        self.eventually(&format!("{machine} sees {act:?}"), async || self.observed(machine, act) > 0).await;
    }

    /// The core/v1 Events about the machine's Node, in any namespace.
    pub async fn node_events(&self, machine: &Machine) -> Vec<Value> {
        let query = format!("fieldSelector=involvedObject.name={}", machine.node);
        done("list events", self.target().list(Kind::EVENT.everywhere(), &query).await)
    }

    /// The core/v1 Events about any object of the control cluster, by its name.
    pub async fn events_of(&self, name: &str) -> Vec<Value> {
        done(
            "list events",
            self.control.list(Kind::EVENT.everywhere(), &format!("fieldSelector=involvedObject.name={name}")).await,
        )
    }

    /// The Events about the machine's Node, followed by those about its machine object.
    pub async fn events(&self, machine: &Machine) -> Vec<Value> {
        let mut events = self.node_events(machine).await;
        if machine.name != machine.node {
            events.extend(self.events_of(&machine.name).await);
        }
        events
    }

    /// Waits for an Event with this reason among [`Self::events`].
    pub async fn until_event(&self, machine: &Machine, reason: &str) -> Value {
        self.until_told(machine, reason, "").await
    }

    /// Waits for an Event with this reason whose message has this text.
    pub async fn until_told(&self, machine: &Machine, reason: &str, text: &str) -> Value {
        let fits = |event: &Value| event["reason"] == reason && event.text("/message").contains(text);
        let found = async || {
            let on_node = find_event(self.target_plane.events(), &machine.node, fits);
            on_node.or_else(|| find_event(self.control_plane.events(), &machine.name, fits))
        };
        let goal = format!("{machine} has an Event {reason} that says {text:?}");
        until_cached(&self.target_plane.events().wake, TIMEOUT, &goal, found).await
    }

    /// How many Events on the Node have this reason.
    pub async fn told(&self, machine: &Machine, reason: &str) -> usize {
        self.node_events(machine).await.iter().filter(|event| event["reason"] == reason).count()
    }

    /// The kubelet reports NotReady, and the machine counts as failed at once. Where only the condition's age says
    /// so, on Karpenter and plain nodes, it is dated eleven minutes back.
    pub async fn fail(&self, machine: &Machine) {
        self.fail_since(machine, self.failure_age()).await;
    }

    /// The kubelet reports that it has been NotReady for so long.
    pub async fn fail_since(&self, machine: &Machine, age: Duration) {
        self.report(machine, condition("Ready", "False", "KubeletNotReady", Timestamp::now() - age)).await;
    }

    /// Like [`Self::fail`], but the kubelet falls silent: `Ready` is Unknown, and deleted pods stay Terminating.
    pub async fn unreachable(&self, machine: &Machine) {
        self.unreachable_since(machine, self.failure_age()).await;
    }

    pub async fn unreachable_since(&self, machine: &Machine, age: Duration) {
        self.scene.cloud.set_kubelet(&machine.name, Kubelet::Unreachable);
        let node_controller = Identity::service_account("kube-system", "node-controller").with_all_rights();
        let unknown = condition("Ready", "Unknown", "NodeStatusUnknown", Timestamp::now() - age);
        done(
            "mark a node unreachable",
            self.target().acting_as(&node_controller).set_node_condition(&machine.node, unknown).await,
        );
    }

    pub async fn recover(&self, machine: &Machine) {
        self.scene.cloud.set_kubelet(&machine.name, Kubelet::Running);
        self.report(machine, condition("Ready", "True", "KubeletReady", Timestamp::now())).await;
    }

    /// Changes the boot ID and nothing else. If the Node object is gone, the kubelet registers a new one.
    pub async fn reboot(&self, machine: &Machine) {
        let patch = json!({"status": {"nodeInfo": {"bootID": random_letters(16)}}});
        match self
            .target()
            .acting_as(&Identity::kubelet(&machine.node))
            .patch_status(Kind::NODE, &machine.node, patch)
            .await
        {
            Err(error) if error.code == 404 => self.scene.cloud.set_kubelet(&machine.name, Kubelet::Booting),
            outcome => drop(done("reboot", outcome)),
        }
    }

    /// Sets any Node condition, such as node-problem-detector's, to `True`, `False` or `Unknown` as of now.
    pub async fn set_condition(&self, machine: &Machine, kind: &str, status: &str) {
        self.report(machine, condition(kind, status, kind, Timestamp::now())).await;
    }

    /// Sets a condition such as `StorageReady` to `False`, dated back as [`Self::fail`] dates `Ready`.
    pub async fn fail_condition(&self, machine: &Machine, kind: &str) {
        self.report(machine, condition(kind, "False", kind, Timestamp::now() - self.failure_age())).await;
    }

    /// The cloud takes the VM away, as it does a spot instance.
    pub async fn lose_vm(&self, machine: &Machine) {
        self.unreachable_since(machine, Duration::ZERO).await;
        self.scene.cloud.destroy(&machine.name);
    }

    /// Starts the autoscaler and has it, or Karpenter, find this node underused. Its pool shrinks if it goes.
    pub fn idle(&self, machine: &Machine) {
        self.scene.switches().idle.insert(machine.name.clone());
        self.start_autoscaler();
    }

    pub async fn annotate_node(&self, machine: &Machine, annotations: &[(&str, &str)]) {
        done("annotate a node", self.target().annotate(Kind::NODE, &machine.node, &setting(annotations)).await);
    }

    pub async fn unannotate_node(&self, machine: &Machine, keys: &[&str]) {
        done("annotate a node", self.target().annotate(Kind::NODE, &machine.node, &removing(keys)).await);
    }

    pub async fn annotate_machine(&self, machine: &Machine, annotations: &[(&str, &str)]) {
        done(
            "annotate a machine",
            self.control.annotate(self.machine_kind(), &machine.name, &setting(annotations)).await,
        );
    }

    pub async fn unannotate_machine(&self, machine: &Machine, keys: &[&str]) {
        done("annotate a machine", self.control.annotate(self.machine_kind(), &machine.name, &removing(keys)).await);
    }

    pub async fn cordon(&self, machine: &Machine) {
        self.patch_node(machine, json!({"spec": {"unschedulable": true}})).await;
    }

    pub async fn uncordon(&self, machine: &Machine) {
        self.patch_node(machine, json!({"spec": {"unschedulable": null}})).await;
    }

    /// Sends a JSON merge patch.
    pub async fn patch_node(&self, machine: &Machine, patch: Value) -> Value {
        done("patch a node", self.target().patch(Kind::NODE, &machine.node, patch).await)
    }

    /// Sends a JSON merge patch.
    pub async fn patch_machine(&self, machine: &Machine, patch: Value) -> Value {
        done("patch a machine", self.control.patch(self.machine_kind(), &machine.name, patch).await)
    }

    pub async fn delete_node(&self, machine: &Machine) {
        done("delete a node", self.target().delete(Kind::NODE, &machine.node).await);
    }

    pub async fn delete_machine(&self, machine: &Machine) {
        done("delete a machine", self.control.delete(self.machine_kind(), &machine.name).await);
    }

    /// Whether the pool manager could delete the machine object now, by a dry run.
    pub async fn manager_may_delete(&self, machine: &Machine) -> bool {
        let manager = self.control.acting_as(&self.manager());
        match manager.delete_with(self.machine_kind(), &machine.name, json!({"dryRun": ["All"]})).await {
            Err(error) if error.is_refusal() => false,
            outcome => done("try a DELETE", outcome.map(|_| true)),
        }
    }

    /// Whether the autoscaler could begin to remove the node now, by a dry run.
    pub async fn autoscaler_may_taint(&self, machine: &Machine) -> bool {
        let patch = json!({"spec": {"taints": [{"key": crate::keys::TO_BE_DELETED, "effect": "NoSchedule"}]}});
        let autoscaler = self.target().acting_as(&Identity::autoscaler());
        match autoscaler.patch(Kind::NODE, &format!("{}?dryRun=All", machine.node), patch).await {
            Err(error) if error.is_refusal() => false,
            outcome => done("try a taint", outcome.map(|_| true)),
        }
    }

    /// Removes an object without the deletionTimestamp that its finalizers would bring.
    pub async fn vanish(&self, kind: Kind, name: &str) {
        done("remove finalizers", self.control.patch(kind, name, json!({"metadata": {"finalizers": null}})).await);
        done("delete an object", self.control.delete(kind, name).await);
    }

    /// Whether the manager has tied the Node to its machine and finds the machine healthy.
    pub(super) fn is_running(&self, object: &Value, node: &Value) -> bool {
        node.is_ready()
            && match self.provider() {
                Provider::Gardener => {
                    object.phase() == "Running" && node.label("node.gardener.cloud/machine-name").is_some()
                }
                Provider::ClusterApi => {
                    let is_external = self.scene.pool_of(object.name()).is_some_and(|pool| pool.remediates_externally);
                    let check = object.condition_status("HealthCheckSucceeded");
                    object.is_ready() && (check == "True" || (is_external && check.is_empty()))
                }
                Provider::Karpenter | Provider::Nodes => object.is_ready(),
            }
    }

    pub(crate) fn failure_age(&self) -> Duration {
        if self.provider().has_sets() {
            Duration::ZERO
        } else {
            karpenter::REPAIR_TOLERATION.unsigned_abs() + Duration::from_mins(1)
        }
    }

    async fn report(&self, machine: &Machine, condition: Value) {
        let kubelet = self.target().acting_as(&Identity::kubelet(&machine.node));
        done("set a node condition", kubelet.set_node_condition(&machine.node, condition).await);
    }
}

/// Reads the object once, and then follows the watch.
async fn until_object(store: &Store, name: &str, goal: &str, test: impl Fn(&Value) -> bool) -> Value {
    done("read an object", store.catch_up_on(name).await);
    let passed = async || Some(store.get(name).unwrap_or_default()).filter(|object| test(object));
    Value::clone(&*until_cached(&store.wake, TIMEOUT, goal, passed).await)
}

/// The name of an Event begins with that of its subject.
pub(super) fn find_event(events: &Store, subject: &str, test: impl Fn(&Value) -> bool) -> Option<Value> {
    let mut about =
        events.named_from(subject).into_iter().filter(|event| event.text("/involvedObject/name") == subject);
    about.find(|event| test(event)).map(|event| Value::clone(&event))
}

fn setting<'a>(annotations: &[(&'a str, &'a str)]) -> Vec<(&'a str, Option<&'a str>)> {
    annotations.iter().map(|&(key, value)| (key, Some(value))).collect()
}

fn removing<'a>(keys: &[&'a str]) -> Vec<(&'a str, Option<&'a str>)> {
    keys.iter().map(|&key| (key, None)).collect()
}
