//! MachineDeployments: scaling and rolling updates with a surge of one and nothing unavailable.
//!
//! Left out: their status, which the product does not read.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::mcm_in_place;
use super::sets::{Fleet, Rules};
use super::store::{Shared, replacement};
use crate::{ApiResult, Object};

const HASH_LABEL: &str = "machine-template-hash";

impl Fleet {
    pub(super) async fn reconcile_deployments(&self, rules: &impl Rules) {
        for deployment in self.deployments.all() {
            let _ = self.reconcile_deployment(&deployment, rules).await;
        }
    }

    /// Whether a set of an earlier template still wants machines.
    pub(super) fn is_rolling(&self, deployment: &Value) -> bool {
        let sets = self.sets.controlled_by(deployment);
        sets.iter().any(|set| !self.is_current(set, deployment) && set.count("/spec/replicas") > 0)
    }

    pub(super) fn machines_of(&self, deployment: &Value) -> Vec<Shared> {
        self.sets.controlled_by(deployment).iter().flat_map(|set| self.machines.controlled_by(set)).collect()
    }

    pub(super) fn is_current(&self, set: &Value, deployment: &Value) -> bool {
        let [set, deployment] = [set, deployment].map(|it| it["spec"]["template"].text(self.dialect.template_identity));
        set == deployment
    }

    fn annotation_key(&self, name: &str) -> String {
        format!("{}/{name}", self.dialect.annotation_prefix)
    }

    async fn reconcile_deployment(&self, deployment: &Shared, rules: &impl Rules) -> ApiResult<()> {
        let sets = self.sets.controlled_by(deployment);
        if deployment.is_deleting() {
            for set in sets.iter().filter(|set| !set.is_deleting()) {
                self.sets.delete(set).await?;
            }
            if sets.is_empty() {
                self.deployments.set_finalizer(deployment, self.dialect.deployment_finalizer, false).await?;
            }
            return Ok(());
        }
        let deployment = &self.deployments.set_finalizer(deployment, self.dialect.deployment_finalizer, true).await?;

        let (current, old): (Vec<_>, Vec<_>) = sets.into_iter().partition(|set| self.is_current(set, deployment));
        let desired = deployment.count("/spec/replicas");
        let old_replicas: usize = old.iter().map(|set| set.count("/spec/replicas")).sum();
        let has = current.first().map_or(0, |set| set.count("/spec/replicas"));
        // Once the new set is full, what a surge has left in the old ones is deleted as in any rollout.
        let moves_machines = mcm_in_place::applies_to(deployment) && old_replicas > 0 && has < desired;
        let missing = |total: usize| total.saturating_sub(old_replicas);
        let least =
            if moves_machines { mcm_in_place::surge(deployment).max(missing(desired)) } else { missing(desired + 1) };
        let replicas = least.max(has).min(desired);

        let revision_key = self.annotation_key("revision");
        let revision_of = |set: &Shared| set.annotation(&revision_key)?.parse::<usize>().ok();
        let next_revision = old.iter().filter_map(revision_of).max().unwrap_or_default() + 1;
        let revision = current.first().and_then(revision_of).unwrap_or_default().max(next_revision).to_string();

        let mut wanted = self.desired_set(deployment, replicas, &revision);
        let current = match current.first() {
            None => self.sets.create(wanted).await?,
            Some(set) => {
                let spec = &mut wanted["spec"];
                spec["template"] = replacement(&set["spec"]["template"], &spec["template"]);
                self.sets.patch(set, wanted).await?
            }
        };
        let annotations = json!({"metadata": {"annotations": {revision_key: revision}}});
        self.deployments.patch(deployment, annotations).await?;
        if !moves_machines {
            self.retire(&old, &current, desired, rules).await?;
        }
        Ok(())
    }

    /// Shrinks the old sets as far as availability allows, and may delete those that are empty.
    async fn retire(&self, old: &[Shared], current: &Value, desired: usize, rules: &impl Rules) -> ApiResult<()> {
        let available = |set: &Value| {
            let running = self.members(set).iter().filter(|machine| rules.is_available(machine)).count();
            running.min(set.count("/spec/replicas"))
        };
        let old_replicas: usize = old.iter().map(|set| set.count("/spec/replicas")).sum();
        let mut spare = (old_replicas + available(current)).saturating_sub(desired);
        // Unavailable replicas go first, since losing them costs nothing.
        let mut sizes: Vec<_> = old.iter().map(|set| set.count("/spec/replicas")).collect();
        for only_unavailable in [true, false] {
            for (set, size) in old.iter().zip(&mut sizes) {
                let cut = spare.min(if only_unavailable { size.saturating_sub(available(set)) } else { *size });
                (*size, spare) = (*size - cut, spare - cut);
            }
        }
        for (set, size) in old.iter().zip(sizes).filter(|(set, _)| !set.is_deleting()) {
            let set = self.sets.patch(set, json!({"spec": {"replicas": size}})).await?;
            if size == 0 && !self.dialect.keeps_old_sets && self.machines.controlled_by(&set).is_empty() {
                self.sets.delete(&set).await?;
            }
        }
        Ok(())
    }

    fn desired_set(&self, deployment: &Value, replicas: usize, revision: &str) -> Value {
        let spec = &deployment["spec"];
        let (mut template, mut selector) = (spec["template"].clone(), spec["selector"].clone());
        let mut hasher = DefaultHasher::new();
        template.text(self.dialect.template_identity).hash(&mut hasher);
        let hash = (hasher.finish() % 90_000 + 10_000).to_string();
        template["metadata"]["labels"][HASH_LABEL] = hash.as_str().into();
        selector["matchLabels"][HASH_LABEL] = hash.as_str().into();
        let desired = deployment.count("/spec/replicas");
        let mut set = json!({
            "metadata": {
                "name": format!("{}-{hash}", deployment.name()),
                "labels": template["metadata"]["labels"],
                "annotations": {
                    self.annotation_key("revision"): revision,
                    self.annotation_key("desired-replicas"): desired.to_string(),
                    self.annotation_key("max-replicas"): (desired + 1).to_string(),
                },
                "finalizers": [self.dialect.set_finalizer],
                "ownerReferences": [self.deployments.controller_reference(deployment)],
            },
            "spec": {"replicas": replicas, "selector": selector, "template": template},
        });
        for inherited in ["clusterName", "deletion", "autoPreserveFailedMachineMax"] {
            if let Some(value) = spec.get(inherited) {
                set["spec"][inherited] = value.clone();
            }
        }
        set
    }
}
