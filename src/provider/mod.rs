//! One folder for each pool manager: its objects become facts, and it says which marks and guards steer it.

mod autoscaler;
mod cluster_api;
mod fleet;
mod gardener;
mod karpenter;
mod nodes;
mod objects;
mod order;
mod sets;

use std::sync::Arc;

use futures::future::BoxFuture;
use jiff::Timestamp;
use serde_json::Value;

pub(crate) use self::order::Shrinking;
pub use self::{
    fleet::Fleet,
    gardener::McmPreservation,
    objects::{Deployment, Machine, Set},
};
use crate::{
    api::{Api, Node, Owner, Resource},
    hold::{Layer, Lifecycle, MachineFacts, ManagerFacts, NodeFacts, OwnersEdit},
    install::{GuardRules, Permission},
};

/// The pool of a machine that shows no sign of one.
const NO_POOL: &str = "default";

/// The pool managers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    /// Gardener's machine-controller-manager
    Gardener,
    /// Cluster API
    ClusterApi,
    /// Karpenter
    Karpenter,
    /// Plain nodes under the cluster-autoscaler
    Nodes,
}

/// What chooses a provider and says where its objects are.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// The program that manages the machines
    #[arg(long)]
    pub provider: Kind,
    /// The namespace of the policies, the leader's Lease and, if they have one, the machines
    #[arg(long, short, value_name = "NS", value_parser = dns_label)]
    pub namespace: String,
    /// cluster-api: the Cluster whose workers are held [default: the only one in the namespace]
    #[arg(long, value_name = "NAME", value_parser = dns_name)]
    pub cluster_name: Option<String>,
    /// nodes: the node label that names the pool [default: that of EKS, eksctl, GKE, AKS or kOps]
    #[arg(long, value_name = "KEY")]
    pub pool_label: Option<String>,
    /// gardener: whether MCM preserves machines itself, as it does from 0.62 on
    #[arg(long, value_name = "WHETHER", default_value = "auto")]
    pub mcm_preservation: McmPreservation,
}

fn dns_name(text: &str) -> Result<String, &'static str> {
    let edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let valid = text.len() <= 63
        && text.starts_with(edge)
        && text.ends_with(edge)
        && text.chars().all(|c| edge(c) || matches!(c, '-' | '.'));
    valid.then(|| text.into()).ok_or("expected a Kubernetes name: at most 63 lower-case letters, digits and dashes")
}

/// Checks the name of a namespace.
///
/// # Errors
/// If Kubernetes would not take it.
pub fn dns_label(text: &str) -> Result<String, &'static str> {
    if text.contains('.') { Err("the name of a namespace has no dots") } else { dns_name(text) }
}

impl Options {
    /// The provider, knowing nothing of the cluster yet.
    ///
    /// # Errors
    /// If a flag belongs to another provider.
    pub fn provider(&self) -> anyhow::Result<Box<dyn Provider>> {
        Ok(self.manager()?)
    }

    pub(crate) fn manager(&self) -> anyhow::Result<Box<dyn Manager>> {
        for (given, flag, kind) in [
            (self.cluster_name.is_some(), "--cluster-name", Kind::ClusterApi),
            (self.pool_label.is_some(), "--pool-label", Kind::Nodes),
            (self.mcm_preservation != McmPreservation::Auto, "--mcm-preservation", Kind::Gardener),
        ] {
            anyhow::ensure!(!given || kind == self.provider, "{flag} goes only with --provider {}", kind.name());
        }
        Ok(match self.provider {
            Kind::Gardener => Box::new(gardener::Gardener::new(self)),
            Kind::ClusterApi => Box::new(cluster_api::ClusterApi::new(self)),
            Kind::Karpenter => Box::new(karpenter::Karpenter),
            Kind::Nodes => Box::new(nodes::Nodes::new(self)),
        })
    }

    /// What tells this installation from others in its namespace.
    pub fn instance(&self) -> String {
        self.cluster_name
            .as_ref()
            .map_or_else(|| "machine-preserver".into(), |name| format!("machine-preserver-{name}"))
    }
}

impl Kind {
    /// As in `--provider`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gardener => "gardener",
            Self::ClusterApi => "cluster-api",
            Self::Karpenter => "karpenter",
            Self::Nodes => "nodes",
        }
    }
}

/// A collection around the machines that a provider needs watched, with the way to read its objects.
#[derive(Clone)]
pub enum Surroundings {
    /// The sets that keep machines at a count.
    Sets(Resource),
    /// The deployments that own the sets.
    Deployments(Resource, fn(&str) -> serde_json::Result<Deployment>),
    /// The one object that says what is happening to the whole cluster.
    Cluster(Resource, fn(&Value) -> Lifecycle),
}

impl Surroundings {
    pub(crate) fn resource(&self) -> &Resource {
        let (Self::Sets(resource) | Self::Deployments(resource, _) | Self::Cluster(resource, _)) = self;
        resource
    }
}

/// What the controller needs to know about one pool manager.
pub trait Provider: Send + Sync {
    /// Learns what depends on the cluster, such as the API version that it serves.
    fn discover<'a>(&'a mut self, _control: &'a Api) -> BoxFuture<'a, anyhow::Result<()>> {
        Box::pin(async { Ok(()) })
    }

    /// The objects that stand for machines. With `None`, each Node stands for itself.
    fn machines(&self) -> Option<Resource>;

    /// What else to watch in the control cluster.
    fn surroundings(&self) -> Vec<Surroundings> {
        Vec::new()
    }

    /// Reads one of [`Provider::machines`].
    ///
    /// # Errors
    /// If the object makes no sense.
    fn read_machine(&self, text: &str) -> serde_json::Result<Machine>;

    /// Whether the provider reads or marks this annotation of a Machine, or this label or annotation of a Node.
    /// The others are not kept in memory.
    fn uses(&self, key: &str) -> bool;

    /// Whether this Node has a machine, or soon will.
    fn manages(&self, node: &Node) -> bool;

    /// The name of a machine's pool.
    fn pool(&self, fleet: &Fleet, machine: &Machine) -> Arc<str>;

    /// The settings that a pool carries in the pool manager's own objects.
    fn own_settings(&self, _fleet: &Fleet, _pool: &str) -> Vec<Layer> {
        Vec::new()
    }

    /// What is happening to a machine's pool.
    fn lifecycle(&self, fleet: &Fleet, _machine: &Machine) -> Lifecycle {
        fleet.lifecycle
    }

    /// Adds what only this provider knows to the facts that are the same everywhere.
    fn describe(
        &self,
        fleet: &Fleet,
        machine: &Machine,
        facts: &mut MachineFacts,
        node: Option<(&Node, &mut NodeFacts)>,
    );

    /// The owners that a machine has after this edit, if the provider changes owners at all.
    fn owners(&self, _fleet: &Fleet, _machine: &Machine, _edit: &OwnersEdit) -> Option<Vec<Owner>> {
        None
    }

    /// The patch to a machine's status that sets the deadline of the pool manager's own hold.
    fn peer_deadline(&self, _deadline: Timestamp) -> Option<Value> {
        None
    }

    /// What the guard must know about this pool manager.
    fn guard(&self) -> GuardRules;

    /// What the controller must be allowed in the control cluster, besides what it needs of the machines.
    fn permissions(&self) -> Vec<Permission> {
        Vec::new()
    }
}

/// The companion of [`Provider`], for what its public methods have no room for.
pub(crate) trait Manager: Provider {
    /// What the pool manager is up to with a machine, beyond what [`Provider::describe`] says.
    fn intentions(&self, _fleet: &Fleet, _machine: &Machine) -> ManagerFacts {
        ManagerFacts::default()
    }
}
