//! MachineSets, as far as MCM and Cluster API treat them alike.
//!
//! Left out: the counts of ready and available replicas in their status, which the product does not read.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::mcm_in_place::{SCALE_UP_DISABLED, UPDATE_RESULT};
use super::store::{Shared, Store};
use super::{Scene, in_parallel};
use crate::plane::credentials::random_letters;
use crate::{ApiResult, Object};

/// The names in which the two managers differ.
pub(super) struct Dialect {
    pub machine_finalizer: &'static str,
    pub set_finalizer: &'static str,
    pub deployment_finalizer: &'static str,
    /// The prefix of the annotations `revision`, `desired-replicas` and `max-replicas`.
    pub annotation_prefix: &'static str,
    /// The field of a machine or template whose change starts a rollout.
    pub template_identity: &'static str,
    /// The annotation with which the autoscaler names the machine to remove.
    pub removal_mark: (&'static str, &'static str),
    /// The first pause after a refused DELETE, doubled each time. Without one, only a write brings a new attempt.
    pub backoff: Option<Duration>,
    /// Whether a rollout leaves the old set behind, without replicas.
    pub keeps_old_sets: bool,
}

/// The choices in which the two managers differ.
pub(super) trait Rules: Sync {
    fn is_available(&self, machine: &Value) -> bool;
    /// Whether its set deletes it as failed.
    fn must_go(&self, machine: &Value) -> bool;
    /// Puts first the machines that a scale-down takes first.
    fn sort_for_removal(&self, machines: &mut [Shared], set: &Value);
    /// Adds what only this manager reports in a set's status.
    fn report(&self, _status: &mut Value, _set: &Value, _deletes: Deletes) {}
    fn new_names(&self, set: &Value, count: usize) -> Vec<String> {
        names_after(set, count)
    }
    /// Adds what only this manager puts on a new machine.
    fn complete(&self, _machine: &mut Value, _set: &Value) {}
}

/// What became of the DELETEs that a set wants to send.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Deletes {
    NoneRefused,
    SomeRefused,
}

struct Refusal {
    resource_version: String,
    at: Instant,
    count: u32,
}

/// The deployments, sets and machines of one namespace.
#[derive(Clone)]
pub(super) struct Fleet {
    pub scene: Arc<Scene>,
    pub dialect: &'static Dialect,
    pub deployments: Store,
    pub sets: Store,
    pub machines: Store,
    refusals: Arc<Mutex<HashMap<String, Refusal>>>,
}

impl Fleet {
    pub fn new(scene: &Arc<Scene>, dialect: &'static Dialect, [deployments, sets, machines]: [Store; 3]) -> Self {
        Self { scene: scene.clone(), dialect, deployments, sets, machines, refusals: Arc::default() }
    }

    pub async fn reconcile_sets(&self, rules: &impl Rules) {
        for set in self.sets.all() {
            let _ = self.reconcile_set(&set, rules).await;
        }
    }

    /// The machines that a set counts.
    pub fn members(&self, set: &Value) -> Vec<Shared> {
        let mut machines = self.machines.controlled_by(set);
        machines.retain(|machine| !machine.is_deleting());
        machines
    }

    /// Sends a DELETE, unless one was refused and nothing has happened that would bring another.
    pub async fn delete(&self, machine: &Value) {
        if self.scene.switches().deletes_delayed {
            return;
        }
        let earlier = self.refusals.lock().unwrap().get(machine.uid()).map(|refusal| {
            let backoff = self.dialect.backoff.map(|first| first * 2_u32.pow(refusal.count.min(8)));
            let due = backoff.is_some_and(|backoff| refusal.at.elapsed() >= backoff);
            (due || refusal.resource_version != machine.resource_version(), refusal.count + 1)
        });
        let (due, count) = earlier.unwrap_or((true, 0));
        if due && self.scene.delete_machine(&self.machines, machine).await {
            let refusal = Refusal { resource_version: machine.resource_version().into(), at: Instant::now(), count };
            self.refusals.lock().unwrap().insert(machine.uid().into(), refusal);
        } else if due {
            self.refusals.lock().unwrap().remove(machine.uid());
        }
        if self.dialect.backoff.is_some() {
            self.scene.wake.soon();
        }
    }

    /// A machine as its set wants it.
    pub fn desired_machine(&self, name: &str, set: &Value, rules: &impl Rules) -> Value {
        let template = &set["spec"]["template"];
        let mut machine = json!({
            "metadata": {
                "name": name,
                "labels": template["metadata"]["labels"],
                "finalizers": [self.dialect.machine_finalizer],
                "ownerReferences": [self.sets.controller_reference(set)],
            },
            "spec": template["spec"],
        });
        rules.complete(&mut machine, set);
        machine
    }

    async fn reconcile_set(&self, set: &Shared, rules: &impl Rules) -> ApiResult<()> {
        if set.is_deleting() {
            in_parallel(self.members(set).iter().map(|machine| self.delete(machine)).collect()).await;
            if self.machines.controlled_by(set).is_empty() {
                self.sets.set_finalizer(set, self.dialect.set_finalizer, false).await?;
            }
            return Ok(());
        }
        self.claim(set).await?;

        let (mut members, replicas) = (self.members(set), set.count("/spec/replicas"));
        let may_grow = set.label(SCALE_UP_DISABLED).is_none();
        let names = rules.new_names(set, if may_grow { replicas.saturating_sub(members.len()) } else { 0 });
        let missing = names.iter().map(|name| self.desired_machine(name, set, rules));
        in_parallel(missing.map(|machine| self.machines.create(machine)).collect()).await;

        members.retain(|machine| machine.label(UPDATE_RESULT).is_none());
        let surplus = members.len().saturating_sub(replicas);
        if surplus > 0 {
            rules.sort_for_removal(&mut members, set);
        }
        let leaving = members.iter().enumerate().filter(|(place, machine)| *place < surplus || rules.must_go(machine));
        let leaving: Vec<_> = leaving.map(|(_, machine)| machine).collect();
        in_parallel(leaving.iter().map(|machine| self.delete(machine)).collect()).await;
        let is_refused = leaving.iter().any(|machine| self.refusals.lock().unwrap().contains_key(machine.uid()));

        let has = self.machines.controlled_by(set).len();
        let mut status = json!({"observedGeneration": set["metadata"]["generation"], "replicas": has});
        rules.report(&mut status, set, if is_refused { Deletes::SomeRefused } else { Deletes::NoneRefused });
        self.sets.patch_status(set, status).await.map(drop)
    }

    /// Adopts machines that match the selector and have no controller, and releases those that no longer match.
    async fn claim(&self, set: &Value) -> ApiResult<()> {
        let selector = set["spec"]["selector"]["matchLabels"].as_object().cloned().unwrap_or_default();
        for machine in self.machines.all().iter().filter(|machine| !machine.is_deleting()) {
            let matches = selector.iter().all(|(key, value)| machine.label(key) == value.as_str());
            match machine.controller() {
                None if matches => drop(self.machines.add_owner(machine, self.sets.controller_reference(set)).await?),
                Some(owner) if owner["uid"] == set.uid() && !matches => {
                    let others: Vec<_> = machine.owners().iter().filter(|other| *other != owner).collect();
                    self.machines.patch(machine, json!({"metadata": {"ownerReferences": others}})).await?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Names for new machines of a set.
pub(super) fn names_after(set: &Value, count: usize) -> Vec<String> {
    (0..count).map(|_| format!("{}-{}", set.name(), random_letters(5))).collect()
}
