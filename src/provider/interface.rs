//! What the controller needs to know about one pool manager.

use std::sync::Arc;

use futures::future::BoxFuture;
use jiff::Timestamp;
use serde_json::Value;

use super::Related;
use crate::{
    api::{Api, Owner, Permission, Resource},
    guard::GuardRules,
    hold::{Layer, Lifecycle, MachineFacts, ManagerFacts, NodeFacts, OwnersEdit},
    model::{ClusterPlan, Fleet, Machine, Node},
};

/// A priority, and then a rank by state.
pub type RemovalPosition = (i64, i16);

pub const NEWCOMER: RemovalPosition = (0, 0);

/// The pool of a machine that shows no sign of one.
pub const NO_POOL: &str = "default";

/// What the controller needs to know about one pool manager.
pub trait Provider: Send + Sync {
    /// Learns what depends on the cluster, such as the API version that it serves.
    fn discover<'a>(&'a mut self, _control: &'a Api) -> BoxFuture<'a, anyhow::Result<()>> {
        Box::pin(async { Ok(()) })
    }

    /// The objects that stand for machines. With `None`, each Node stands for itself.
    fn machines(&self) -> Option<Resource>;

    /// What else to watch in the control cluster.
    fn surroundings(&self) -> Vec<Related> {
        Vec::new()
    }

    fn read_machine(&self, text: &str) -> serde_json::Result<Machine>;

    /// Whether the provider reads or marks this annotation of a Machine, or this label or annotation of a Node.
    /// The others are not kept in memory.
    fn uses(&self, key: &str) -> bool;

    /// Whether this Node has a machine, or soon will.
    fn manages(&self, node: &Node) -> bool;

    fn pool(&self, fleet: &Fleet, machine: &Machine) -> Arc<str>;

    /// The settings that a pool carries in the pool manager's own objects.
    fn own_settings(&self, _fleet: &Fleet, _pool: &str) -> Vec<Layer> {
        Vec::new()
    }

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

    /// What the controller must be allowed in the control cluster, besides what it needs of the machines.
    fn permissions(&self) -> Vec<Permission> {
        Vec::new()
    }

    /// What the pool manager is up to with a machine, beyond what [`Provider::describe`] says.
    fn intentions(&self, _fleet: &Fleet, _machine: &Machine) -> ManagerFacts {
        ManagerFacts::default()
    }

    /// Reads what the object of [`Related::Cluster`] says beyond the life cycle.
    fn plan(&self, _cluster: &Value) -> ClusterPlan {
        ClusterPlan::default()
    }

    /// The patch to a machine's spec that must go with new owners.
    fn restored_spec(&self, _fleet: &Fleet, _machine: &Machine) -> Option<Value> {
        None
    }

    /// Where the rules of the pool manager's own drain are, if it has such.
    fn drain_rules(&self) -> Option<RuleSources> {
        None
    }
}

pub struct RuleSources {
    pub rules: Resource,
    /// The one cluster, by whose labels a rule can select.
    pub cluster: Resource,
}
