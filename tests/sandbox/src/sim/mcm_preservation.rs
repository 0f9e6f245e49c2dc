//! The preservation that MCM has had of its own since 0.62.
//!
//! Modelled: requests, `preserveExpiryTime`, the condition, the drain, the lifted cordon and the automatic count. The
//! Node's request erases the Machine's, preserved machines go last in a scale-down, and an expiry is noticed only on
//! the next write.
//!
//! Left out: the resync that notices an expiry minutes late, and the seconds between MCM's stamp and the clearing of
//! it.

use std::collections::HashMap;
use std::sync::Mutex;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::Fleet;
use super::kubelet::condition;
use super::mcm::scale_down_patch;
use super::store::{Shared, Store};
use crate::object::stamp;
use crate::{Api, ApiResult, Object};

const REQUEST: &str = "node.machine.sapcloud.io/preserve";
const LAST_NODE_REQUEST: &str = "node.machine.sapcloud.io/last-applied-node-preserve-value";
const AUTOMATIC: &str = "auto-preserved";
const DRAINED: &str = "Preserved node drained successfully.";
const EXPIRY: &str = "/status/currentStatus/preserveExpiryTime";
const DEFAULT_TIMEOUT: SignedDuration = SignedDuration::from_hours(96);

pub(super) struct Preservation {
    fleet: Fleet,
    nodes: Store,
    target: Api,
    /// The versions of each Machine and its Node when they were last looked at. The real one has no timer for an
    /// expiry and notices it minutes late, or on the next write.
    seen: Mutex<HashMap<String, String>>,
}

impl Preservation {
    pub fn new(fleet: &Fleet) -> Self {
        let scene = &fleet.scene;
        let target = scene.target.acting_as(&scene.provider().identity(&scene.namespace));
        Self { fleet: fleet.clone(), nodes: scene.managed_nodes(), target, seen: Mutex::default() }
    }

    /// Whether its set spares a failed machine.
    pub fn keeps(&self, machine: &Value) -> bool {
        match machine.time(EXPIRY) {
            Some(expiry) => expiry > Timestamp::now(),
            None => matches!(request(machine, self.node_of(machine).as_deref()), "now" | "when-failed" | AUTOMATIC),
        }
    }

    pub async fn reconcile(&self) {
        for machine in self.fleet.machines.all().iter().filter(|machine| !machine.is_deleting()) {
            let node = self.node_of(machine);
            let versions =
                format!("{} {}", machine.resource_version(), node.as_deref().map_or("", Object::resource_version));
            let is_news = self.seen.lock().unwrap().get(machine.uid()) != Some(&versions);
            if is_news && self.reconcile_machine(machine, node).await.is_ok() {
                self.seen.lock().unwrap().insert(machine.uid().into(), versions);
            }
        }
    }

    /// Each set counts only the machines that are still in it.
    pub async fn fill_automatic_slots(&self) {
        for set in self.fleet.sets.all() {
            let (members, slots) = (self.fleet.members(&set), set.count("/spec/autoPreserveFailedMachineMax"));
            let mut taken: Vec<_> =
                members.iter().filter(|machine| machine.annotation(REQUEST) == Some(AUTOMATIC)).collect();
            taken.sort_by_key(|machine| std::cmp::Reverse(machine.time(EXPIRY)));
            let unasked = |machine: &&Shared| machine.phase() == "Failed" && !is_known(machine.annotation(REQUEST));
            let gaining = members.iter().filter(unasked).take(slots.saturating_sub(taken.len()));
            let mut changes: Vec<_> = gaining.map(|machine| (machine, Some(AUTOMATIC))).collect();
            changes.extend(taken.into_iter().skip(slots).map(|machine| (machine, None)));
            for (machine, value) in changes {
                let _ =
                    self.fleet.machines.patch(machine, json!({"metadata": {"annotations": {REQUEST: value}}})).await;
            }
        }
    }

    fn node_of(&self, machine: &Value) -> Option<Shared> {
        self.nodes.get(machine.label("node")?)
    }

    async fn reconcile_machine(&self, machine: &Shared, node: Option<Shared>) -> ApiResult<()> {
        let on_node = node.as_ref().and_then(|node| node.annotation(REQUEST));
        if on_node.is_some() && !is_known(on_node) {
            return Ok(());
        }
        let failed = machine.phase() == "Failed";
        let expired = machine.time(EXPIRY).is_some_and(|expiry| expiry <= Timestamp::now());
        let machine = match request(machine, node.as_deref()) {
            "now" | "when-failed" | AUTOMATIC if expired => {
                return self.stop(machine, node.as_ref(), true).await.map(drop);
            }
            AUTOMATIC if !failed => return self.stop(machine, node.as_ref(), true).await.map(drop),
            value @ ("now" | "when-failed" | AUTOMATIC) if failed || value == "now" => {
                self.preserve(machine, node.as_ref(), value).await?
            }
            _ => self.stop(machine, node.as_ref(), false).await?,
        };
        // Once the Node has spoken, it alone decides.
        if on_node.is_some() || !machine.annotation(LAST_NODE_REQUEST).unwrap_or_default().is_empty() {
            let annotations = json!({REQUEST: null, LAST_NODE_REQUEST: on_node.unwrap_or_default()});
            self.fleet.machines.patch(&machine, json!({"metadata": {"annotations": annotations}})).await?;
        }
        Ok(())
    }

    async fn preserve(&self, machine: &Shared, node: Option<&Shared>, value: &str) -> ApiResult<Shared> {
        let timeout = machine.text("/spec/machinePreserveTimeout").parse().unwrap_or(DEFAULT_TIMEOUT);
        let expiry = stamp(machine.time(EXPIRY).unwrap_or_else(|| Timestamp::now() + timeout));
        let machine = self.set_expiry(machine, Some(&expiry)).await?;
        let Some(node) = node else { return Ok(machine) };
        // 0.62 does nothing more once the condition is true, so a node that fails later is not drained.
        let is_drained = node.condition("Preserved").is_some_and(|it| it.text("/message").contains(DRAINED));
        let must_drain =
            self.fleet.scene.options.reads_drain_from_condition && machine.phase() == "Failed" && !is_drained;
        if node.condition_status("Preserved") != "True" || must_drain {
            let node = self.nodes.patch(node, scale_down_patch(node, true)).await?;
            if machine.phase() == "Failed" {
                self.nodes.patch(&node, json!({"spec": {"unschedulable": true}})).await?;
                for pod in self.fleet.scene.movable_pods(node.name()) {
                    let _ = self.target.evict(&pod).await;
                }
            }
            let reason = if value == AUTOMATIC { "Preserved by MCM." } else { "Preserved by user." };
            let mut preserved = condition("Preserved", "True", reason, Timestamp::now());
            preserved["message"] =
                format!("{}Until {expiry}", if machine.phase() == "Failed" { DRAINED } else { "" }).into();
            self.target.set_node_condition(node.name(), preserved).await?;
        } else if machine.phase() == "Running" {
            self.uncordon(node).await?;
        }
        Ok(machine)
    }

    async fn stop(&self, machine: &Shared, node: Option<&Shared>, remove_request: bool) -> ApiResult<Shared> {
        if machine.time(EXPIRY).is_none() {
            return Ok(machine.clone());
        }
        if let Some(node) = node {
            let mut patch = scale_down_patch(node, false);
            if remove_request {
                patch["metadata"]["annotations"][REQUEST] = Value::Null;
            }
            let mut node = self.nodes.patch(node, patch).await?;
            if machine.phase() == "Running" {
                node = self.uncordon(&node).await?;
            }
            if node.condition_status("Preserved") != "False" {
                let stopped = condition("Preserved", "False", "Preservation stopped.", Timestamp::now());
                self.target.set_node_condition(node.name(), stopped).await?;
            }
        }
        let mut machine = machine.clone();
        if remove_request {
            let patch = json!({"metadata": {"annotations": {REQUEST: null, LAST_NODE_REQUEST: ""}}});
            machine = self.fleet.machines.patch(&machine, patch).await?;
        }
        self.set_expiry(&machine, None).await
    }

    /// It cannot tell its own cordon from a person's.
    async fn uncordon(&self, node: &Shared) -> ApiResult<Shared> {
        self.nodes.patch(node, json!({"spec": {"unschedulable": null}})).await
    }

    async fn set_expiry(&self, machine: &Shared, expiry: Option<&str>) -> ApiResult<Shared> {
        if machine.time(EXPIRY).is_some() == expiry.is_some() {
            return Ok(machine.clone());
        }
        let current = json!({"preserveExpiryTime": expiry, "lastUpdateTime": stamp(Timestamp::now())});
        self.fleet.machines.patch_status(machine, json!({"currentStatus": current})).await
    }
}

/// Where a preserved machine stands in a scale-down: automatic ones first, and then the earliest expiry.
pub(super) fn removal_rank(machine: &Value) -> Option<(bool, Timestamp)> {
    let expiry = machine.time(EXPIRY).filter(|expiry| *expiry > Timestamp::now())?;
    Some((machine.annotation(REQUEST) != Some(AUTOMATIC), expiry))
}

fn is_known(value: Option<&str>) -> bool {
    matches!(value, Some("now" | "when-failed" | "false" | AUTOMATIC))
}

/// The Node's request wins, and so does its removal.
fn request<'a>(machine: &'a Value, node: Option<&'a Value>) -> &'a str {
    let on_node = node.map(|node| node.annotation(REQUEST).unwrap_or_default());
    let node_has_spoken = !machine.annotation(LAST_NODE_REQUEST).unwrap_or_default().is_empty();
    on_node.filter(|value| !value.is_empty() || node_has_spoken).or(machine.annotation(REQUEST)).unwrap_or_default()
}
