//! The extension's calls to the seed.

use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use kube::api::{DeleteParams, PropagationPolicy};
use serde_json::{Value, json};

use super::{
    gardener::{CLUSTERS, Cluster},
    names::MANAGER,
    objects::{DEPLOYMENTS, Object},
};
use crate::{
    api::{Api, Meta, Resource, only_with},
    guard::{self, GUARDED, Guard},
};

pub struct Seed {
    /// It writes only while this replica leads.
    pub api: Api,
    pub image: String,
    pub pull_secrets: Vec<String>,
    pub runbook_url: Option<String>,
    pub hibernation_wait: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Write {
    /// As on each of gardenlet's operations. It undoes edits by hand.
    Always,
    /// If it is missing, or should now be different.
    IfOutdated,
    Never,
}

impl Seed {
    pub fn now(&self) -> Timestamp {
        self.api.clock().now()
    }

    /// `null` if there is none.
    pub async fn read(&self, resource: &Resource, name: &str) -> anyhow::Result<Value> {
        let text =
            self.api.get(resource, name).await.with_context(|| format!("cannot read the {} {name}", resource.kind))?;
        Ok(text.map(|text| serde_json::from_str(&text)).transpose()?.unwrap_or_default())
    }

    /// Returns the object as it is stored.
    pub async fn keep(&self, object: &Object, write: Write) -> anyhow::Result<Value> {
        let Object { resource, name, body } = object;
        if write != Write::Always {
            let stored = self.read(resource, name).await?;
            if write == Write::Never || object.is_stored_as(&stored) {
                return Ok(stored);
            }
        }
        let failed = || format!("cannot write the {} {name}", resource.kind);
        Ok(serde_json::from_str(&self.api.apply(resource, name, body).await.with_context(failed)?)?)
    }

    /// Those whose kind the seed knows.
    pub async fn served(&self, objects: Vec<Object>) -> anyhow::Result<Vec<Object>> {
        let mut served = Vec::new();
        for object in objects {
            if object.resource.group.is_empty() || self.api.serves(&object.resource).await? {
                served.push(object);
            }
        }
        Ok(served)
    }

    /// Begins the deletion of an object, and says whether there was one.
    pub async fn remove(&self, Object { resource, name, .. }: &Object) -> anyhow::Result<bool> {
        let failed = || format!("cannot delete the {} {name}", resource.kind);
        let Some(text) = self.api.get(resource, name).await.with_context(failed)? else { return Ok(false) };
        let meta = Meta::of(&text)?;
        if !meta.is_deleting() {
            // A Job would leave its pods otherwise.
            let options =
                DeleteParams { propagation_policy: Some(PropagationPolicy::Background), ..only_with(&meta.uid) };
            self.api.delete(resource, name, &options).await.with_context(failed)?;
        }
        Ok(true)
    }

    /// Whether Gardener wants a shoot's pool manager to run. `None` if it has not deployed one.
    pub async fn manager_runs(&self, namespace: &str) -> anyhow::Result<Option<bool>> {
        let manager = self.read(&DEPLOYMENTS.within(namespace), MANAGER).await?;
        Ok((!manager.is_null()).then(|| manager["spec"]["replicas"] != 0))
    }

    pub async fn cluster(&self, namespace: &str) -> anyhow::Result<Cluster> {
        let text = self.api.get(&CLUSTERS, namespace).await.context("cannot read the Cluster")?;
        Ok(Cluster::parse(text.as_deref().unwrap_or("{}"))?)
    }

    pub async fn namespace(&self, name: &str) -> anyhow::Result<Meta> {
        let text = self.api.get(&Resource::NAMESPACES, name).await.context("cannot read the namespace")?;
        Ok(Meta::of(&text.context("the namespace is gone")?)?)
    }

    /// Gives a namespace the label of the shared guard, or with `None` removes it.
    pub async fn label(&self, namespace: &Meta, value: Option<&str>) -> anyhow::Result<()> {
        if namespace.labels.get(GUARDED) != value {
            let change = json!({"metadata": {"labels": {GUARDED: value}}});
            self.api.merge(&Resource::NAMESPACES, namespace, change).await.context("cannot label the namespace")?;
        }
        Ok(())
    }

    /// Whether the shared guard refuses its probe in this namespace.
    pub async fn is_guarded(&self, namespace: &str) -> anyhow::Result<bool> {
        let probe = guard::shared::shared_probe(Guard::Deletion, namespace, Timestamp::UNIX_EPOCH);
        Ok(guard::probe::send(&self.api, probe).await.context("cannot test the guard")?.is_some())
    }
}
