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
    policy::{self, POSITION, Policy},
};

pub struct Policies<'a> {
    api: &'a Api,
    resource: Resource,
    stored: BTreeMap<String, Value>,
}

/// A policy of the Shoot, with its place in the list and the name of its object.
struct Wanted<'a> {
    name: String,
    position: usize,
    written: &'a NamedSpec,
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
    pub async fn follow(&self, written: &Value, last_good: Config) -> Result<Outcome, Error> {
        let checked = match Config::parse(written) {
            Ok(config) => self.refusal(&config).await?.map_or(Ok(config), Err),
            unreadable => unreadable,
        };
        match checked {
            Ok(config) => {
                self.write(&config).await?;
                Ok(Outcome { problem: None, in_force: Config { case_flags: last_good.case_flags, ..config } })
            }
            Err(why) => {
                // Only what is missing, as on a new seed. Whatever is there was good when it was written.
                for policy in self.wanted(&last_good).iter().filter(|policy| !self.stored.contains_key(&policy.name)) {
                    self.write_one(self.api, policy).await?;
                }
                let rest = if last_good.policies.is_empty() {
                    "None of its policies is in force, so failed machines are not held"
                } else {
                    "The last good policies stay in force"
                };
                Ok(Outcome { in_force: last_good, problem: Some(format!("{why}. {rest}")) })
            }
        }
    }

    pub async fn remove_ours(&self) -> Result<(), Error> {
        self.write(&Config::default()).await
    }

    /// The objects for a config. One whose name an operator's policy has gets a longer name, for as long as that lasts.
    fn wanted<'c>(&self, config: &'c Config) -> Vec<Wanted<'c>> {
        let is_anothers = |name: &str| self.stored.get(name).is_some_and(|stored| !is_ours(stored));
        let object = |(position, written): (usize, &'c NamedSpec)| {
            let mut name = written.name.clone();
            while is_anothers(&name) || (name != written.name && config.policies.iter().any(|other| other.name == name))
            {
                name.push_str(".of-shoot");
            }
            Wanted { name, position, written }
        };
        config.policies.iter().enumerate().map(object).collect()
    }

    /// The first thing that the API server would refuse, or that the controller could not read.
    async fn refusal(&self, config: &Config) -> Result<Option<String>, Error> {
        let dry_run = self.api.dry_run();
        for policy in self.wanted(config).iter().filter(|policy| self.needs_write(policy)) {
            let why = match self.write_one(&dry_run, policy).await {
                Ok(text) => Policy::parse(&text)?.layer.problems.into_iter().next(),
                Err(Error::Refused { code: 400 | 413 | 422, message, .. } | Error::Invalid(message)) => Some(message),
                Err(error) => return Err(error),
            };
            if let Some(why) = why {
                return Ok(Some(problem(policy.position, policy.written, &why)));
            }
        }
        Ok(None)
    }

    fn needs_write(&self, policy: &Wanted) -> bool {
        self.stored.get(&policy.name).is_none_or(|stored| {
            stored["spec"].as_object() != Some(&policy.written.spec)
                || stored["metadata"]["annotations"][POSITION].as_str() != Some(&policy.position.to_string())
        })
    }

    async fn write(&self, config: &Config) -> Result<(), Error> {
        let mut wanted = self.wanted(config);
        // A pool gets its own policy before the one for every pool is lowered, so no hold is cut in between.
        wanted.sort_by_key(|policy| !policy.written.spec.contains_key("pools"));
        for policy in wanted.iter().filter(|policy| self.needs_write(policy)) {
            self.write_one(self.api, policy).await?;
        }
        // Last, so that a pool whose policy is renamed is never without one.
        let is_left = |(name, stored): &(&String, &Value)| is_ours(stored) && wanted.iter().all(|it| it.name != **name);
        for (name, stored) in self.stored.iter().filter(is_left) {
            let uid = stored["metadata"]["uid"].as_str().unwrap_or_default();
            self.api.delete(&self.resource, name, &only_with(uid)).await?;
        }
        Ok(())
    }

    async fn write_one(&self, api: &Api, Wanted { name, position, written }: &Wanted<'_>) -> Result<String, Error> {
        let new = json!({"name": name, "labels": {MANAGED_BY: OWN_NAME}});
        let mut metadata = self.stored.get(name).map_or(new, |stored| stored["metadata"].clone());
        metadata["annotations"][POSITION] = position.to_string().into();
        let policy = json!({
            "apiVersion": self.resource.api_version(), "kind": self.resource.kind, "metadata": metadata, "spec": written.spec,
        });
        api.store_strictly(&self.resource, name, &policy).await
    }
}
