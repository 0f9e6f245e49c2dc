//! Finds the objects that a command is about: Nodes, or with `--machine` the pool manager's own.

use anyhow::{anyhow, ensure};
use serde_json::Value;

use super::{cluster::Cluster, names::suggestion, seen::Seen};
use crate::{
    api::{Api, Error, Meta, Resource},
    case::{Event, events_about},
    hold::Carrier,
    model::{Machine, Node},
    provider::{Provider, all_providers},
};

/// How many objects are worked on at once.
pub const PARALLEL: usize = 16;

/// An empty selector matches everything, and is more likely an unset shell variable than what the user means.
pub fn selector(text: &str) -> anyhow::Result<String> {
    ensure!(!text.trim().is_empty(), "expected a label selector, such as pool=gpu");
    Ok(text.into())
}

/// Like an empty selector, an empty name is more likely a slip.
pub fn pool(text: &str) -> anyhow::Result<String> {
    ensure!(!text.trim().is_empty(), "expected the name of a pool");
    Ok(text.trim().into())
}

pub struct Scope {
    pub api: Api,
    pub resource: Resource,
    pub carrier: Carrier,
    /// Whether it takes in every namespace, and so can only list.
    pub spans_namespaces: bool,
    /// What reads the machines, if it is those.
    provider: Option<Box<dyn Provider>>,
}

impl Scope {
    /// `machine/NAME` may be typed in the cluster with the Nodes too, which then has to do.
    pub async fn connect(cluster: &Cluster, carrier: Carrier) -> anyhow::Result<Self> {
        let api = Api::connect(cluster.access.clone()).await?;
        let nodes =
            Self { api, resource: Resource::NODES, carrier: Carrier::Node, spans_namespaces: false, provider: None };
        if carrier == Carrier::Node {
            return Ok(nodes);
        }
        let namespace = cluster.namespace.as_deref().unwrap_or(nodes.api.default_namespace());
        let Some((resource, provider)) = nodes.machines(namespace, cluster.all_namespaces).await? else {
            let address = nodes.api.address();
            ensure!(
                !cluster.machine,
                "the cluster at {address} has no machines. With --machine, use the kubeconfig of the pool manager's cluster"
            );
            return Ok(nodes);
        };
        let spans_namespaces = cluster.all_namespaces && provider.machines().is_some_and(|it| it.namespace.is_some());
        Ok(Self { resource, carrier, spans_namespaces, provider: Some(provider), ..nodes })
    }

    /// The kind of machine that this cluster has. Of several, the first that is in use.
    async fn machines(
        &self,
        namespace: &str,
        is_for_all: bool,
    ) -> anyhow::Result<Option<(Resource, Box<dyn Provider>)>> {
        let mut served = Vec::new();
        for provider in all_providers(namespace) {
            let Some(mut machines) = provider.machines() else { continue };
            machines.namespace.take_if(|_| is_for_all);
            let group =
                self.api.discover(&format!("/apis/{}", machines.group)).await.map_err(|error| self.explain(&error))?;
            let version = group["preferredVersion"]["version"].as_str();
            served
                .extend(version.map(|version| (Resource { version: version.to_owned().leak(), ..machines }, provider)));
        }
        for place in (0..served.len()).filter(|_| served.len() > 1) {
            let mut is_used = false;
            if self.api.list(&served[place].0, |_| is_used = true).await.is_ok() && is_used {
                return Ok(Some(served.swap_remove(place)));
            }
        }
        Ok(served.into_iter().next())
    }

    /// Where the machines of a namespace are, if this cluster has any.
    pub async fn machine_kind(&self, namespace: &str) -> anyhow::Result<Option<Resource>> {
        Ok(self.machines(namespace, false).await?.map(|(resource, _)| resource))
    }

    /// A failed call, with what to do about it.
    pub fn explain(&self, error: &Error) -> anyhow::Error {
        match error {
            Error::Unreachable(_) => anyhow!("cannot reach the cluster at {}: {error}", self.api.address()),
            Error::Refused { code: 401, .. } => {
                anyhow!("the cluster at {} rejects your credentials", self.api.address())
            }
            Error::Refused { code: 403, message, .. } => {
                anyhow!("{message}. `kubectl preserve doctor` lists any permissions that you lack")
            }
            _ => anyhow!("{error}"),
        }
    }

    pub fn read(&self, text: &str) -> Result<Seen, Error> {
        let (machine, node) = match &self.provider {
            Some(provider) => (provider.read_machine(text).or_else(|_| Meta::of(text).map(Machine::new))?, None),
            None => Node::parse(text).map(|node| (Machine::of_node(&node), Some(node)))?,
        };
        let object: Option<Value> = self.spans_namespaces.then(|| serde_json::from_str(text)).transpose()?;
        let namespace = object.and_then(|object| Some(object["metadata"]["namespace"].as_str()?.to_owned()));
        Ok(Seen { namespace, ..Seen::of(self.carrier, machine, node.as_ref()) })
    }

    pub async fn get(&self, name: &str) -> anyhow::Result<Option<Seen>> {
        ensure!(!self.spans_namespaces, "a name needs its namespace: use -n in place of -A");
        let text = self.api.get(&self.resource, name).await.map_err(|error| self.explain(&error))?;
        Ok(text.map(|text| self.read(&text)).transpose()?)
    }

    pub async fn events(&self, seen: &Seen) -> Result<Vec<Event>, Error> {
        events_about(&self.api, &self.resource, &seen.meta.name).await
    }

    /// The error for a name that nothing has.
    pub async fn not_found(&self, name: &str) -> anyhow::Error {
        let all = self.list(None).await.unwrap_or_default();
        let hint = suggestion(name, all.iter().map(|seen| &*seen.meta.name));
        let (kind, place) = (self.carrier.name(), self.place());
        anyhow!("there is no {kind} {name}{place}.{hint} For one that is gone, try: kubectl preserve history {name}")
    }

    /// " in the namespace …", if the objects have one.
    pub fn place(&self) -> String {
        self.resource.namespace.as_ref().map(|name| format!(" in the namespace {name}")).unwrap_or_default()
    }

    pub fn selected(&self, selector: Option<&str>) -> Resource {
        selector.into_iter().fold(self.resource.clone(), Resource::with_labels)
    }

    pub async fn list(&self, selector: Option<&str>) -> anyhow::Result<Vec<Seen>> {
        self.list_of(&self.selected(selector)).await
    }

    pub async fn list_of(&self, resource: &Resource) -> anyhow::Result<Vec<Seen>> {
        let mut all = Vec::new();
        let listed = self.api.list(resource, |text| all.extend(self.read(text))).await;
        listed.map_err(|error| self.explain(&error))?;
        Ok(all)
    }
}
