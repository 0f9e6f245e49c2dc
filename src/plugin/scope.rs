//! Finds the objects that a command is about: Nodes, or with `--machine` the pool manager's own.

use anyhow::{Context, anyhow, bail, ensure};
use clap::ValueEnum;
use futures::{StreamExt, stream};
use serde_json::Value;

use super::{Cluster, Session};
use crate::{
    api::{self, Api, Error, Meta, Node, Resource},
    case::{Event, events_about},
    hold::{Addendum, Carrier, EffectiveRequest, Fate, Hold, Record, Stored, keys, term},
    installation::{Installation, Kind, McmPreservation},
    provider::{Machine, Provider},
};

/// How many objects are worked on at once.
pub const PARALLEL: usize = 16;

/// A Node or a Machine as it was read.
#[derive(Clone, Debug)]
pub struct Seen {
    pub carrier: Carrier,
    pub meta: Meta,
    pub stored: Stored,
    pub is_cordoned: bool,
    /// What the end of its hold would do to it.
    pub fate: Fate,
}

impl Seen {
    pub fn record(&self) -> Option<&Record> {
        self.stored.record()
    }

    pub fn hold(&self) -> Option<&Hold> {
        self.record()?.hold()
    }

    pub fn addendum(&self) -> Addendum {
        Addendum::of(self.record(), self.meta.annotations.get(keys::ADDENDUM))
    }

    /// Whether a controller has refused its request for want of a machine, which leaves no record.
    pub fn has_no_machine(&self) -> bool {
        self.stored == Stored::Nothing && self.meta.annotations.get(keys::STATE) == Some("refused")
    }

    /// The request that it carries now.
    pub fn effective(&self) -> EffectiveRequest {
        self.meta.request().effective()
    }

    /// The request on the machine's other object, if the running hold rests on it.
    pub fn other_request(&self) -> Option<&EffectiveRequest> {
        term::supporting_request(self.record()?, self.carrier.other())
    }

    /// The record, if the controller wrote it after it had seen the present request.
    pub fn answer(&self) -> Option<&Record> {
        self.record().filter(|record| *self.carrier.recorded(record) == self.effective())
    }
}

/// As kubectl names objects: `node/NAME`.
impl std::fmt::Display for Seen {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.carrier.name(), self.meta.name)
    }
}

/// The nodes that a command works on.
#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Choice {
    /// The nodes, by name
    #[arg(value_name = "NODE", value_parser = name)]
    pub names: Vec<String>,
    /// The nodes that match this label selector
    #[arg(long, short = 'l', value_parser = selector)]
    pub selector: Option<String>,
}

/// Reads a name, also as `-o name` prints it.
pub fn name(text: &str) -> anyhow::Result<String> {
    let prefixes = ["node/", "nodes/", "machine/", "configmap/"];
    let name = prefixes.iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(text);
    let is_valid = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    ensure!(is_valid, "expected a name of letters, digits, dashes and dots");
    Ok(name.into())
}

/// An empty selector matches everything, and is more likely an unset shell variable than what the user means.
pub fn selector(text: &str) -> anyhow::Result<String> {
    ensure!(!text.trim().is_empty(), "expected a label selector, such as pool=gpu");
    Ok(text.into())
}

/// " Did you mean …?", if one of `known` is close to `name`.
pub fn suggestion<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let name = name.to_lowercase();
    let distance = |known: &str| if known.contains(&name) { 1 } else { strsim::damerau_levenshtein(&name, known) };
    let mut close: Vec<_> = known.map(|known| (distance(known), known)).filter(|(far, _)| *far <= 3).collect();
    close.sort_unstable();
    close.dedup();
    let best = close.iter().take_while(|(far, _)| *far == close[0].0 && *far < name.len()).take(3);
    let best: Vec<&str> = best.map(|(_, known)| *known).collect();
    if best.is_empty() { String::new() } else { format!(" Did you mean {}?", best.join(" or ")) }
}

pub struct Scope {
    pub api: Api,
    pub resource: Resource,
    pub carrier: Carrier,
    /// What reads the machines, if it is those.
    provider: Option<Box<dyn Provider>>,
}

impl Scope {
    pub async fn connect(cluster: &Cluster) -> anyhow::Result<Self> {
        let api = api::connect(cluster.kubeconfig.as_deref(), cluster.context.as_deref()).await?;
        let nodes = Self { api, resource: Resource::NODES, carrier: Carrier::Node, provider: None };
        if !cluster.machine {
            return Ok(nodes);
        }
        let namespace = cluster.namespace.as_deref().unwrap_or(nodes.api.default_namespace());
        let (resource, provider) = nodes.machines(namespace).await?;
        Ok(Self { resource, carrier: Carrier::Machine, provider: Some(provider), ..nodes })
    }

    /// The kind of machine that this cluster has. Of several, the first that is in use.
    async fn machines(&self, namespace: &str) -> anyhow::Result<(Resource, Box<dyn Provider>)> {
        let mut served = Vec::new();
        for &provider in Kind::value_variants() {
            let (namespace, mcm_preservation) = (namespace.into(), McmPreservation::Auto);
            let options = Installation { provider, namespace, cluster_name: None, pool_label: None, mcm_preservation };
            let provider = options.provider()?;
            let Some(machines) = provider.machines() else { continue };
            let group =
                self.api.get(&format!("/apis/{}", machines.group)).await.map_err(|error| self.explain(&error))?;
            let group: Value = serde_json::from_str(group.as_deref().unwrap_or("null"))?;
            let version = group["preferredVersion"]["version"].as_str();
            served
                .extend(version.map(|version| (Resource { version: version.to_owned().leak(), ..machines }, provider)));
        }
        for place in (0..served.len()).filter(|_| served.len() > 1) {
            let mut is_used = false;
            if self.api.list(&served[place].0, |_| is_used = true).await.is_ok() && is_used {
                return Ok(served.swap_remove(place));
            }
        }
        served.into_iter().next().with_context(|| {
            let address = self.api.address();
            format!("the cluster at {address} has no machines. With --machine, use the kubeconfig of the pool manager's cluster")
        })
    }

    /// A failed call, with what to do about it.
    pub fn explain(&self, error: &Error) -> anyhow::Error {
        match error {
            Error::Unreachable(_) => anyhow!("cannot reach the cluster at {}: {error}", self.api.address()),
            Error::Refused { code: 401, .. } => {
                anyhow!("the cluster at {} rejects your credentials", self.api.address())
            }
            Error::Refused { code: 403, message, .. } if message.contains("cannot ") => {
                anyhow!("{message}. `kubectl preserve doctor` lists the permissions that you lack")
            }
            _ => anyhow!("{error}"),
        }
    }

    pub fn read(&self, text: &str) -> Result<Seen, Error> {
        let (machine, node) = match &self.provider {
            Some(provider) => (provider.read_machine(text).or_else(|_| Meta::of(text).map(Machine::new))?, None),
            None => Node::parse(text).map(|node| (Machine::of_node(&node), Some(node)))?,
        };
        Ok(Seen {
            carrier: self.carrier,
            is_cordoned: node.as_ref().is_some_and(|node| node.unschedulable),
            fate: machine.fate(node.as_ref()),
            stored: machine.record,
            meta: machine.meta,
        })
    }

    pub async fn get(&self, name: &str) -> anyhow::Result<Option<Seen>> {
        let text = self.api.get(&self.resource.path_of(name)).await.map_err(|error| self.explain(&error))?;
        Ok(text.map(|text| self.read(&text)).transpose()?)
    }

    pub async fn events(&self, seen: &Seen) -> Result<Vec<Event>, Error> {
        events_about(&self.api, &self.resource, &seen.meta.name).await
    }

    /// An object that the user has named.
    pub async fn find(&self, name: &str) -> anyhow::Result<Seen> {
        if let Some(seen) = self.get(name).await? {
            return Ok(seen);
        }
        let all = self.list(None).await.unwrap_or_default();
        let mut hint = suggestion(name, all.iter().map(|seen| &*seen.meta.name));
        if hint.is_empty() {
            hint = format!(" If it was held and is gone, try: kubectl preserve history {name}");
        }
        bail!("there is no {} {name}{}.{hint}", self.carrier.name(), self.place())
    }

    /// " in the namespace …", if the objects have one.
    pub fn place(&self) -> String {
        self.resource.namespace.as_ref().map(|name| format!(" in the namespace {name}")).unwrap_or_default()
    }

    pub fn selected(&self, selector: Option<&str>) -> Resource {
        selector.into_iter().fold(self.resource.clone(), Resource::with_labels)
    }

    pub async fn list(&self, selector: Option<&str>) -> anyhow::Result<Vec<Seen>> {
        let mut all = Vec::new();
        let listed = self.api.list(&self.selected(selector), |text| all.extend(self.read(text))).await;
        listed.map_err(|error| self.explain(&error))?;
        Ok(all)
    }
}

impl Session {
    /// The chosen objects. A name that is wrong is reported, and does not stop the others.
    pub async fn choose(&self, choice: &Choice) -> anyhow::Result<Vec<Seen>> {
        if let Some(selector) = &choice.selector {
            let all = self.scope.list(Some(selector)).await?;
            ensure!(!all.is_empty(), "no {}{} matches {selector}", self.scope.carrier.name(), self.scope.place());
            return Ok(all);
        }
        let mut unique = std::collections::HashSet::new();
        let names = choice.names.iter().filter(|name| unique.insert(*name));
        let found: Vec<_> = stream::iter(names).map(|name| self.scope.find(name)).buffered(PARALLEL).collect().await;
        Ok(found.into_iter().filter_map(|seen| seen.inspect_err(|error| self.terminal.fail(error)).ok()).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_closest_names_are_suggested() {
        let suggest = |name| suggestion(name, ["gpu-a-x7k2p", "gpu-a-x7k9q", "web-1"].into_iter());
        assert_eq!(suggest("gpu-a-x72kp"), " Did you mean gpu-a-x7k2p?");
        assert_eq!(suggest("x7k"), " Did you mean gpu-a-x7k2p or gpu-a-x7k9q?");
        assert_eq!(suggest("WEB-1"), " Did you mean web-1?");
        assert_eq!(suggest("database"), "");
    }

    #[test]
    fn a_name_cannot_lead_to_another_path() {
        assert_eq!(name("node/web-1").unwrap(), "web-1");
        assert!(["", "..", "node/", "web-1/status", "a?b"].iter().all(|text| name(text).is_err()));
    }
}
