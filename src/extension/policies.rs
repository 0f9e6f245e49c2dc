//! Keeps a shoot's policies equal to its `providerConfig`, or to the last one that was good.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    config::{Config, NamedSpec, problem},
    names::OWN_NAME,
    objects::MANAGED_BY,
};
use crate::{
    api::{Api, Error, Resource, only_with},
    policy::{self, Policy},
};

pub struct Policies<'a> {
    api: &'a Api,
    resource: Resource,
    stored: BTreeMap<String, Value>,
}

pub struct Outcome {
    pub in_force: Config,
    /// What the shoot's owner must be told.
    pub problem: Option<String>,
}

fn is_ours(policy: &Value) -> bool {
    policy["metadata"]["labels"][MANAGED_BY] == OWN_NAME
}

impl<'a> Policies<'a> {
    pub async fn read(api: &'a Api, namespace: &str) -> Result<Self, Error> {
        let (resource, mut stored) = (policy::RESOURCE.within(namespace), BTreeMap::new());
        let keep = |text: &str| {
            let mut policy: Value = serde_json::from_str(text).unwrap_or_default();
            policy.as_object_mut().map(|fields| fields.remove("status"));
            stored.insert(policy["metadata"]["name"].as_str().unwrap_or_default().to_owned(), policy);
        };
        api.list(&resource, keep).await?;
        Ok(Self { api, resource, stored })
    }

    /// Writes all of `written` or none of it.
    pub async fn follow(&self, written: &Value, last_good: &Value) -> Result<Outcome, Error> {
        let checked = match Config::parse(written) {
            Ok(config) => self.refusal(&config).await?.map_or(Ok(config), Err),
            unreadable => unreadable,
        };
        match checked {
            Ok(config) => {
                self.write(&config).await?;
                Ok(Outcome { problem: self.taken_name(&config), in_force: config })
            }
            Err(why) => {
                let in_force = Config::parse(last_good).unwrap_or_default();
                // Only what is missing, as on a new seed. Whatever is there was good when it was written.
                for policy in in_force.policies.iter().filter(|policy| !self.stored.contains_key(&policy.name)) {
                    self.write_one(self.api, policy).await?;
                }
                Ok(Outcome { in_force, problem: Some(format!("{why}. The last good policies stay in force")) })
            }
        }
    }

    pub async fn remove_ours(&self) -> Result<(), Error> {
        self.write(&Config::default()).await
    }

    /// The first thing that the API server would refuse, or that the controller could not read.
    async fn refusal(&self, config: &Config) -> Result<Option<String>, Error> {
        let dry_run = self.api.dry_run();
        for (index, policy) in config.policies.iter().enumerate().filter(|(_, policy)| self.needs_write(policy)) {
            let why = match self.write_one(&dry_run, policy).await {
                Ok(text) => Policy::parse(&text)?.layer.problems.into_iter().next(),
                Err(Error::Refused { code: 400 | 413 | 422, message, .. }) => Some(message),
                Err(error) => return Err(error),
            };
            if let Some(why) = why {
                return Ok(Some(problem(index, policy, &why)));
            }
        }
        Ok(None)
    }

    fn taken_name(&self, config: &Config) -> Option<String> {
        let is_taken = |policy: &NamedSpec| self.stored.get(&policy.name).is_some_and(|stored| !is_ours(stored));
        let (index, policy) = config.policies.iter().enumerate().find(|(_, policy)| is_taken(policy))?;
        Some(problem(index, policy, "it is left out, since an operator's policy has that name. Choose another"))
    }

    fn needs_write(&self, policy: &NamedSpec) -> bool {
        let differs = |stored: &Value| is_ours(stored) && stored["spec"].as_object() != Some(&policy.spec);
        self.stored.get(&policy.name).is_none_or(differs)
    }

    async fn write(&self, config: &Config) -> Result<(), Error> {
        // Of two policies for one pool the older wins, and within a second the first by name. Writing them by name
        // gives the same winner however long the writes take.
        let wanted: BTreeMap<_, _> = config.policies.iter().map(|policy| (&policy.name, policy)).collect();
        let mut due: Vec<_> = wanted.values().filter(|policy| self.needs_write(policy)).collect();
        // A pool gets its own policy before the one for every pool is lowered, so no hold is cut in between.
        due.sort_by_key(|policy| policy.spec.get("pools").is_none_or(Value::is_null));
        for policy in due {
            self.write_one(self.api, policy).await?;
        }
        // Last, so that a pool whose policy is renamed is never without one.
        for (name, stored) in self.stored.iter().filter(|(name, stored)| is_ours(stored) && !wanted.contains_key(name))
        {
            let uid = stored["metadata"]["uid"].as_str().unwrap_or_default();
            self.api.delete(&self.resource, name, &only_with(uid)).await?;
        }
        Ok(())
    }

    async fn write_one(&self, api: &Api, NamedSpec { name, spec }: &NamedSpec) -> Result<String, Error> {
        let new = json!({"name": name, "labels": {MANAGED_BY: OWN_NAME}});
        let metadata = self.stored.get(name).map_or(&new, |stored| &stored["metadata"]);
        let policy = json!({
            "apiVersion": self.resource.api_version(),
            "kind": self.resource.kind,
            "metadata": metadata,
            "spec": spec,
        });
        api.store_strictly(&self.resource, name, &policy).await
    }
}
