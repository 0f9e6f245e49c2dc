//! Takes a shoot's controller away: after its holds when the extension is turned off, and without them when it moves.

use std::time::Duration;

use anyhow::{Context, bail};
use serde_json::json;
use tokio::sync::watch;

use super::{
    config::Config,
    constraints::Wanted,
    gardener::Cluster,
    holds::Holds,
    objects::{Object, Objects},
    operation::Progress,
    policies::Policies,
    seed::{Seed, Write},
};
use crate::{api::Meta, hold::Lifecycle, provider::MACHINES};

/// How long a deletion waits before it says what is in the way. gardenlet waits 3 minutes for it.
const DELETION_TIMEOUT: Duration = Duration::from_mins(2);

pub struct Teardown<'a> {
    pub seed: &'a Seed,
    pub namespace: &'a str,
    pub cluster: &'a Cluster,
    /// For how long the operation has been under way.
    pub age: Duration,
}

impl Teardown<'_> {
    /// The namespace keeps its label, since MCM may still be running. Gardener deletes it soon.
    pub async fn migrate(&self) -> anyhow::Result<Progress> {
        let objects =
            Objects::new(self.seed, &self.seed.namespace(self.namespace).await?, self.cluster, &Config::default())?;
        // Gardener has done this already, unless the ManagedResource was written in the last moment.
        let Object { resource, name, .. } = &objects.managed_resource;
        if let Some(text) = self.seed.api.get(resource, name).await? {
            self.seed.api.merge(resource, &Meta::of(&text)?, json!({"spec": {"keepObjects": true}})).await?;
        }
        self.remove(objects).await?;
        Ok(Progress::Done("The controller is removed, and the holds move with their machines".into()))
    }

    pub async fn delete(&self, constraints: &watch::Sender<Option<Wanted>>) -> anyhow::Result<Progress> {
        let Cluster { lifecycle, is_arriving, is_force_deleted, is_asleep, .. } = *self.cluster;
        if lifecycle == Lifecycle::Moving && !is_arriving && !is_force_deleted {
            return self.migrate().await;
        }
        let namespace = self.seed.namespace(self.namespace).await?;
        let objects = Objects::new(self.seed, &namespace, self.cluster, &Config::default())?;
        // The API server of a shoot that hibernates may go at any moment, and its Nodes go anyway.
        let can_reach_shoot = !is_force_deleted && !is_asleep && lifecycle != Lifecycle::Hibernating;
        let waiting = match () {
            () if is_force_deleted => None,
            () if !can_reach_shoot => self.delete_detached().await?,
            // Gardener starts MCM once every Machine has arrived.
            () if is_arriving && self.seed.manager_runs(self.namespace).await? != Some(true) => {
                Some("the restore has not brought back the machines yet, and some may be held".into())
            }
            () => self.end_holds(&objects).await?,
        };
        // Giving up would leave marks that nobody removes, or a VM that nobody deletes.
        match waiting {
            Some(what) if self.age < DELETION_TIMEOUT => {
                return Ok(Progress::Waiting(format!("Ending the holds: {what}")));
            }
            Some(what) => bail!("machine-preserver cannot be turned off yet: {what}"),
            None => {}
        }
        let wanted = Some(Wanted { shoot: self.cluster.shoot.clone(), findings: Vec::new() });
        let is_news = constraints.send_if_modified(|old| std::mem::replace(old, wanted.clone()) != wanted);
        let is_in_shoot = self.remove(objects).await?;
        self.seed.label(&namespace, None).await?;
        // Waiting also leaves time to clear the Shoot's constraints, since gardenlet uninstalls us after our last
        // shoot.
        Ok(if can_reach_shoot && (is_in_shoot || is_news) && self.age < DELETION_TIMEOUT {
            Progress::Waiting("Waiting until the shoot's guard and roles are removed".into())
        } else {
            Progress::Done("The controller is removed".into())
        })
    }

    /// Ends the holds without the shoot's API server, and says what it is waiting for.
    async fn delete_detached(&self) -> anyhow::Result<Option<String>> {
        let (api, holds) = (&self.seed.api, Holds::among(&self.seed.api, MACHINES, self.namespace).await?);
        holds.delete_detached(api, self.namespace).await?;
        holds.hurry_detached(api, self.namespace).await?;
        let is_worth_waiting = !self.cluster.is_asleep && self.seed.manager_runs(self.namespace).await? != Some(false);
        Ok(holds.unfinished().filter(|_| is_worth_waiting).map(|left| format!("MCM has not deleted {left}")))
    }

    /// Runs `cleanup` as a Job, and says what it is waiting for.
    async fn end_holds(&self, objects: &Objects) -> anyhow::Result<Option<String>> {
        let (seed, holds) = (self.seed, Holds::among(&self.seed.api, MACHINES, self.namespace).await?);
        let job = seed.keep(&objects.cleanup, Write::Never).await?;
        let ended = |how: &str| {
            let mut conditions = job["status"]["conditions"].as_array().into_iter().flatten();
            conditions.any(|condition| condition["type"] == how && condition["status"] == "True")
        };
        let has_succeeded = ended("Complete") || job["status"]["succeeded"] == 1;
        // Only the Job sees the Nodes. The Deployment is removed right after the Job, so its absence shows that the Job
        // has run.
        let has_controller = !seed.keep(&objects.deployment, Write::Never).await?.is_null();
        let may_have_marks = holds.has_machines && has_controller && !has_succeeded;
        let left = match holds.unfinished() {
            Some(left) => format!("ended the hold of {left}"),
            None if may_have_marks && self.cluster.lifecycle != Lifecycle::Deleting => {
                "removed the marks on the nodes".into()
            }
            None => return Ok(None),
        };
        for object in objects.roles.iter().chain(&objects.secrets).chain([&objects.managed_resource]) {
            seed.keep(object, Write::IfOutdated).await?;
        }
        if job.is_null() {
            seed.keep(&objects.cleanup, Write::Always).await?;
        } else if has_succeeded || ended("Failed") {
            // The next look starts another.
            seed.remove(&objects.cleanup).await?;
        }
        Ok(Some(format!("the Job {} has not {left}. Its pod's status or log says why", objects.cleanup.name)))
    }

    /// Says whether the resource manager may still be at work in the shoot.
    async fn remove(&self, objects: Objects) -> anyhow::Result<bool> {
        // The token's Secret goes before the shoot's objects, or Gardener would make its service account anew.
        for object in [&objects.deployment, &objects.cleanup].into_iter().chain(&objects.secrets[..1]) {
            self.seed.remove(object).await?;
        }
        let is_in_shoot = self.seed.remove(&objects.managed_resource).await?;
        for object in objects.secrets[1..].iter().chain(&objects.roles).chain(&self.seed.served(objects.extras).await?)
        {
            self.seed.remove(object).await?;
        }
        let remove_policies = async { Policies::read(&self.seed.api, self.namespace).await?.remove_ours().await };
        remove_policies.await.context("cannot delete the policies")?;
        Ok(is_in_shoot)
    }
}
