//! What the controller needs to know about one pool manager.

use std::sync::Arc;

use futures::future::BoxFuture;
use jiff::Timestamp;
use serde_json::Value;

use super::autoscaler;
use crate::{
    api::{Api, Clusters, Error, Owner, Permission, Resource},
    guard::GuardRules,
    hold::{Layer, Lifecycle, MachineFacts, NodeFacts, OwnersEdit},
    installation::Side,
    model::{ClusterState, Deployment, DrainRules, Fleet, Machine, Node, Pod, Taint, Treatment},
};

/// A priority, and then a rank by state.
pub type RemovalPosition = (i64, i16);

pub const NEWCOMER: RemovalPosition = (0, 0);

/// The pool of a machine that shows no sign of one.
pub const NO_POOL: &str = "default";

/// Where Kubernetes has a Node's zone, as a JSON pointer.
pub const ZONE_LABEL: &str = "/metadata/labels/topology.kubernetes.io~1zone";

/// A collection that a provider needs watched besides its machines, with the way to read its objects.
#[derive(Clone, Copy)]
pub enum Related {
    Sets,
    Deployments(fn(&str) -> serde_json::Result<Deployment>),
    /// The one object that says what is happening to the whole cluster.
    Cluster(fn(&Value) -> ClusterState),
}

pub trait Provider: Send + Sync {
    /// Learns what depends on the cluster, such as the API version that it serves.
    fn discover<'a>(&'a mut self, _control: &'a Api) -> BoxFuture<'a, anyhow::Result<()>> {
        Box::pin(async { Ok(()) })
    }

    /// The objects that stand for machines. With `None`, each Node stands for itself.
    fn machines(&self) -> Option<Resource>;

    /// What else to watch in the control cluster.
    fn surroundings(&self) -> Vec<(Resource, Related)> {
        Vec::new()
    }

    /// Takes a restore that has not finished for one that has, since all its machines are there.
    fn assume_restored(&mut self) {}

    /// A policy's field that has no effect with this pool manager, and why.
    fn ignored_setting(&self) -> Option<(&'static str, &'static str)> {
        None
    }

    /// When a node that is not ready counts as failed, in words, if `failedAfter` does not always decide that.
    fn own_failure_rule(&self) -> Option<&'static str> {
        None
    }

    fn read_machine(&self, text: &str) -> serde_json::Result<Machine>;

    /// Whether the provider reads or marks this annotation of a Machine, or this label or annotation of a Node.
    /// The others are not kept in memory.
    fn uses(&self, key: &str) -> bool;

    /// Whether this Node has a machine, or soon will.
    fn manages(&self, node: &Node) -> bool;

    fn pool(&self, fleet: &Fleet, machine: &Machine) -> Arc<str> {
        let of_deployment = fleet.deployment_of(machine).map(|deployment| &deployment.pool);
        of_deployment.or(machine.pool.as_ref()).cloned().unwrap_or_else(|| NO_POOL.into())
    }

    /// The labels that name a Node's pool. The first that a Node has counts.
    fn pool_labels(&self) -> Vec<String> {
        Vec::new()
    }

    /// The settings that a pool carries in the pool manager's own objects.
    fn own_settings(&self, _fleet: &Fleet, _pool: &str) -> Vec<Layer> {
        Vec::new()
    }

    fn lifecycle(&self, fleet: &Fleet, _machine: &Machine) -> Lifecycle {
        fleet.cluster.lifecycle
    }

    /// Adds what only this provider knows to the facts, among it the marks and warnings that a hold should have.
    fn describe(
        &self,
        fleet: &Fleet,
        machine: &Machine,
        facts: &mut MachineFacts,
        node: Option<(&Node, &mut NodeFacts)>,
    );

    /// Where a machine stands among those that its set could remove. The lowest goes first, and a machine that the set
    /// has only just created stands at [`NEWCOMER`].
    fn removal_position(&self, _machine: &Machine) -> RemovalPosition {
        NEWCOMER
    }

    /// The owners that a machine has after this edit, if the provider changes owners at all.
    fn owners(&self, _fleet: &Fleet, _machine: &Machine, _edit: &OwnersEdit) -> Option<Vec<Owner>> {
        None
    }

    /// The patch to a machine's status that sets the deadline of the pool manager's own hold.
    fn peer_deadline(&self, _deadline: Timestamp) -> Option<Value> {
        None
    }

    fn guard(&self) -> GuardRules;

    /// What the controller must be allowed in a cluster, besides what it needs of machines, Nodes and pods.
    fn permissions(&self, _side: Side) -> Vec<Permission> {
        Vec::new()
    }

    /// Whether whatever installs our roles beside the Nodes can put a `Role` into no namespace but `kube-system`.
    fn has_roles_only_in_system_namespace(&self) -> bool {
        false
    }

    /// The patch to a machine's spec that must go with new owners.
    fn restored_spec(&self, _fleet: &Fleet, _machine: &Machine) -> Option<Value> {
        None
    }

    /// How the pool manager's own drain would treat the pods on this machine's node.
    fn drain_rules<'a>(&'a self, _: &'a Clusters, _: &'a Machine) -> BoxFuture<'a, Result<DrainRules, Error>> {
        Box::pin(async { Ok(Box::new(|_: &Pod| Treatment::USUAL) as DrainRules) })
    }

    /// Where a machine's object has its zone, as a JSON pointer.
    fn zone_pointer(&self) -> &'static str {
        ZONE_LABEL
    }

    /// The taint that a mark with this key stands for.
    fn taint(&self, key: &str) -> Taint {
        Taint::no_schedule(key)
    }

    /// The annotation that keeps a Node from being scaled down, and one that shows that another program looks after it.
    fn keep_mark(&self) -> (&'static str, Option<&'static str>) {
        (autoscaler::SCALE_DOWN_DISABLED, Some(autoscaler::DISABLED_BY_MCM))
    }
}
