//! Karpenter: provisioning, repair, expiry, consolidation, drift and garbage collection of NodeClaims.
//!
//! Modelled:
//! - Repair in each of its [ways](super::Repair), with its limit of 20%.
//! - Expiry whatever the health, with repair going on beside an expiry that is refused.
//! - Consolidation and drift, with their taint, `do-not-disrupt` and the default disruption budget.
//! - A claim whose VM is gone, the copy of a claim's marks to its Node, and static pools.
//!
//! Left out: instance types, draining, the growing pause after a refused repair, and the collection
//! of a claim whose Node alone is gone.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    Actor, Scene, in_parallel,
    karpenter_repair::is_in_repair,
    store::{Shared, Store},
    timing::Timers,
};
use crate::{Act, Api, ApiResult, Kind, Object, Pool, object::now};

const FINALIZER: &str = "karpenter.sh/termination";
const NODE_POOL: &str = "karpenter.sh/nodepool";
pub(super) const DISRUPTED: &str = "karpenter.sh/disrupted";
/// The conditions that a node is repaired for, which are up to the cloud provider.
const REPAIRED_FOR: [(&str, &str); 4] =
    [("Ready", "False"), ("Ready", "Unknown"), ("AcceleratedHardwareReady", "False"), ("StorageReady", "False")];
/// How long such a condition must have stood, by its own transition time, before a node is repaired.
pub(crate) const REPAIR_TOLERATION: SignedDuration = SignedDuration::from_mins(10);
const RETRY: Duration = Duration::from_millis(333);

pub(crate) fn node_pool(pool: &Pool) -> Value {
    let template =
        json!({"metadata": {"labels": {"sandbox.test/template": pool.template_name()}}, "spec": claim_spec(pool)});
    let disruption = json!({"consolidateAfter": "1s", "budgets": [{"nodes": "100%"}]});
    json!({"metadata": {"name": pool.name}, "spec": {"template": template, "disruption": disruption}})
}

fn claim_spec(pool: &Pool) -> Value {
    json!({
        "expireAfter": pool.expire_after.map_or("Never".into(), |lifetime| format!("{}s", lifetime.as_secs())),
        "nodeClassRef": {"group": "sandbox.test", "kind": "SandboxNodeClass", "name": "default"},
        "requirements": [{"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]}],
    })
}

pub(super) struct Karpenter {
    pub scene: Arc<Scene>,
    pools: Store,
    pub claims: Store,
    pub nodes: Store,
    pub timers: Timers,
    /// The claims whose last DELETE was refused.
    refused: Mutex<HashSet<String>>,
}

impl Actor for Karpenter {
    async fn pass(&self) {
        let spare = self.provision().await;
        let spare = self.disrupt_unhealthy().await.is_ok().then_some(&spare[..]);
        in_parallel(self.claims.all().into_iter().map(|claim| self.reconcile(claim, spare)).collect()).await;
    }
}

impl Karpenter {
    pub fn new(scene: &Arc<Scene>, control: &Api) -> Self {
        Self {
            scene: scene.clone(),
            pools: scene.watch(control, Kind::NODE_POOL),
            claims: scene.watch(control, Kind::NODE_CLAIM),
            nodes: scene.managed_nodes(),
            timers: Timers::new(&scene.wake),
            refused: Mutex::default(),
        }
    }

    /// Creates claims to meet each pool's demand, and returns the machines to spare.
    async fn provision(&self) -> Vec<String> {
        let mut spare = Vec::new();
        for node_pool in self.pools.all() {
            let Some(pool) = self.scene.pools().get(node_pool.name()).cloned() else { continue };
            let mut claims = self.claims.all();
            claims.retain(|claim| claim.label(NODE_POOL) == Some(&pool.name));
            let missing = if is_static(&node_pool) {
                // Every claim is a replica, whatever the state of its Node.
                claims.retain(|claim| !claim.is_deleting());
                node_pool.count("/spec/replicas").saturating_sub(claims.len())
            } else {
                let balance = self.scene.balance(&pool, |node| self.nodes.get(node));
                spare.extend(balance.spare);
                balance.missing.saturating_sub(claims.iter().filter(|claim| self.awaits_vm(claim)).count())
            };
            let mut owner = self.pools.reference(&node_pool);
            owner["blockOwnerDeletion"] = true.into();
            for name in self.scene.new_machine_names(&pool, missing) {
                let metadata = json!({"name": name, "labels": {NODE_POOL: pool.name}, "finalizers": [FINALIZER], "ownerReferences": [owner]});
                let _ = self.claims.create(json!({"metadata": metadata, "spec": claim_spec(&pool)})).await;
            }
        }
        spare
    }

    fn awaits_vm(&self, claim: &Value) -> bool {
        claim.text("/status/providerID").is_empty() && self.scene.cloud.get(claim.name()).is_none()
    }

    /// Without a list of the `spare` machines, none is disrupted.
    async fn reconcile(&self, claim: Shared, spare: Option<&[String]>) -> ApiResult<()> {
        let node_name = self.scene.node_name(claim.name());
        if claim.is_deleting() {
            self.scene.cloud.destroy(claim.name());
            self.nodes.delete_and_finalize(&node_name, FINALIZER).await?;
            return self.claims.set_finalizer(&claim, FINALIZER, false).await.map(drop);
        }
        if claim.text("/status/providerID").is_empty() {
            let Some(vm) = self.scene.launch(claim.name()) else { return Ok(()) };
            let status = json!({"providerID": vm.provider_id(), "capacity": vm.pool.capacity, "conditions": conditions(&["Launched"])});
            return self.claims.patch_status(&claim, status).await.map(drop);
        }
        let node = self.nodes.get(&node_name);
        let vm_is_gone = self.scene.cloud.get(claim.name()).is_none();
        let has_expired = self.has_expired(&claim);
        if vm_is_gone || has_expired || node.as_ref().is_some_and(|node| node.is_deleting()) {
            self.delete(&claim).await;
            // Expiry asks nothing about health, and repair goes on beside an expiry that is refused.
            let was_refused = self.refused.lock().unwrap().contains(claim.uid());
            return match node {
                Some(node) if has_expired && was_refused && is_unhealthy(&node) => self.repair(&claim, &node).await,
                _ => Ok(()),
            };
        }
        match node {
            None => Ok(()),
            Some(node) if claim.text("/status/nodeName").is_empty() => self.register(&claim, &node).await,
            Some(node) if is_unhealthy(&node) => self.repair(&claim, &node).await,
            Some(node) => match spare.filter(|_| !is_in_repair(&claim)) {
                Some(spare) => self.disrupt(&claim, &node, spare).await,
                None => Ok(()),
            },
        }
    }

    /// Copies the claim's labels and annotations over the Node's, this once.
    async fn register(&self, claim: &Shared, node: &Shared) -> ApiResult<()> {
        let mut owner = self.claims.reference(claim);
        owner["blockOwnerDeletion"] = true.into();
        let copy = |field| Value::from(claim["metadata"][field].as_object().cloned().unwrap_or_default());
        let mut metadata = json!({
            "labels": copy("labels"),
            "annotations": copy("annotations"),
            "finalizers": [FINALIZER],
            "ownerReferences": [owner],
        });
        for label in ["karpenter.sh/registered", "karpenter.sh/initialized"] {
            metadata["labels"][label] = "true".into();
        }
        self.nodes.patch(node, json!({"metadata": metadata})).await?;
        let conditions = conditions(&["Launched", "Registered", "Initialized", "Ready"]);
        self.claims.patch_status(claim, json!({"nodeName": node.name(), "conditions": conditions})).await.map(drop)
    }

    fn has_expired(&self, claim: &Value) -> bool {
        let Ok(lifetime) = claim.text("/spec/expireAfter").parse::<SignedDuration>() else { return false };
        self.scene.wake.soon();
        claim.time("/metadata/creationTimestamp").is_some_and(|created| created + lifetime <= Timestamp::now())
    }

    /// The Nodes that have the label of the claim's pool.
    fn nodes_of_pool(&self, claim: &Value) -> Vec<Shared> {
        self.nodes.all().into_iter().filter(|node| node.label(NODE_POOL) == claim.label(NODE_POOL)).collect()
    }

    /// Repair ignores `do-not-disrupt`, but stops while over a fifth of a pool's Nodes are unhealthy.
    pub(super) fn is_due_for_repair(&self, claim: &Value, node: &Value) -> bool {
        let since = faults(node).filter_map(|fault| fault.time("/lastTransitionTime")).min();
        if since.is_none_or(|since| since + REPAIR_TOLERATION > Timestamp::now()) {
            return false;
        }
        let nodes = self.nodes_of_pool(claim);
        let is_halted = nodes.iter().filter(|node| is_unhealthy(node)).count() > nodes.len().div_ceil(5);
        if is_halted {
            self.scene.record(claim.name(), Act::RepairBlocked);
        }
        !is_halted
    }

    /// By default a tenth of a pool may be disrupted, and a node that is not ready counts as that.
    fn has_budget(&self, claim: &Value) -> bool {
        let nodes = self.nodes_of_pool(claim);
        let is_limited = self.scene.pool_of(claim.name()).is_some_and(|pool| pool.has_default_budget);
        !is_limited || nodes.iter().filter(|node| !node.is_ready()).count() < nodes.len().div_ceil(10)
    }

    pub(super) async fn taint(&self, claim: &Value, node: &Shared) -> ApiResult<()> {
        let tainted = self.nodes.add_taint(node, DISRUPTED).await;
        if tainted.as_ref().is_err_and(crate::ApiError::is_refusal) {
            self.timers.reset(claim.name());
            self.scene.record(claim.name(), Act::TaintRefused);
            self.scene.wake.soon();
        }
        tainted.map(drop)
    }

    /// Consolidation and drift. Once the node is tainted, `do-not-disrupt` comes too late.
    async fn disrupt(&self, claim: &Value, node: &Shared, spare: &[String]) -> ApiResult<()> {
        if !node.has_taint(DISRUPTED) {
            let unneeded = spare.iter().any(|name| name == claim.name()) || self.scene.is_unused(claim.name(), node);
            let candidate = unneeded && node.label(NODE_POOL).is_some();
            if !self.timers.held_for(claim.name(), candidate, self.scene.options.unneeded_time) {
                return Ok(());
            }
            if self.scene.is_protected(node) {
                self.timers.reset(claim.name());
                self.scene.record(claim.name(), Act::ScaleDownSkipped);
                self.scene.wake.soon();
                return Ok(());
            }
            if !self.has_budget(claim) {
                self.scene.record(claim.name(), Act::BudgetUsedUp);
                return Ok(());
            }
            self.taint(claim, node).await?;
            self.scene.lower_demand_if_idle(claim.name());
        }
        self.delete(claim).await;
        Ok(())
    }

    /// A refused DELETE is sent again three times a second.
    pub(super) async fn delete(&self, claim: &Value) {
        let was_refused = self.refused.lock().unwrap().contains(claim.uid());
        if was_refused && !self.timers.held_for(claim.uid(), true, RETRY) {
            return;
        }
        if self.scene.delete_machine(&self.claims, claim).await {
            self.refused.lock().unwrap().insert(claim.uid().into());
            self.timers.reset(claim.uid());
            self.scene.wake.soon();
        }
    }
}

fn is_static(node_pool: &Value) -> bool {
    !node_pool["spec"]["replicas"].is_null()
}

/// The Node's conditions that call for a repair.
fn faults(node: &Value) -> impl Iterator<Item = &Value> {
    let is_fault = |condition: &&Value| REPAIRED_FOR.contains(&(condition.text("/type"), condition.text("/status")));
    node.items("/status/conditions").iter().filter(is_fault)
}

fn is_unhealthy(node: &Value) -> bool {
    faults(node).next().is_some()
}

fn conditions(kinds: &[&str]) -> Vec<Value> {
    let condition =
        |kind| json!({"type": kind, "status": "True", "reason": kind, "message": "", "lastTransitionTime": now()});
    kinds.iter().map(condition).collect()
}
