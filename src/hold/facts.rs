//! What is known about one machine, in terms that hold for every pool manager.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    Cause, Drain, Found, ManagerMarks, MarkKey, NodeCondition, Origin, Pinned, Preserved, Reads, Refusal, Request,
    Settings, State, Stored, Usage, keys,
};
use crate::base::{Length, Resources};

#[derive(Clone, Debug)]
pub struct Facts<'a> {
    /// The controller's namespace.
    pub namespace: &'a str,
    pub machine: MachineFacts,
    /// Its Node, if that is known to exist.
    pub node: Option<NodeFacts>,
    pub pool: String,
    pub settings: &'a Settings,
    /// The pool's holds, those being written included.
    pub usage: &'a Usage,
    pub lifecycle: Lifecycle,
    /// Whether no machine of the pool is healthy.
    pub pool_is_empty: bool,
    /// The latest word from the drain, with the time of the failure that it belongs to.
    pub drain: Option<(Timestamp, Drain)>,
    /// What has just been read live. A cache is too weak a ground for a verdict or an ending.
    pub reads: Reads,
    /// The controller's own clock. The time that is passed beside the facts follows the API server's.
    pub own_clock: Timestamp,
    pub nodes: NodeWatch,
    /// Whether the cache may lack something that says how the pool's machines are held.
    pub pool_in_doubt: bool,
    /// The life cycle does not show a cleanup that runs during a teardown.
    pub cleanup: Option<Cleanup>,
    /// Whether the Node's cordon is known to be somebody else's.
    pub cordon_is_anothers: bool,
    pub manager: ManagerFacts,
    /// Known only for a machine that could return to its set, or is doing so.
    pub vacancy: Vacancy,
    /// Whether the machine came back to its set a short while ago.
    pub has_just_returned: bool,
    /// The cluster's next scheduled hibernation, or one that is only just due.
    pub hibernates_at: Option<Timestamp>,
    pub symptoms: Symptoms,
    /// The drain's latest word on volumes, with the time of the failure that it belongs to.
    pub pinned: Option<(Timestamp, Pinned)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Cleanup {
    pub may_destroy: bool,
}

/// How well the Nodes are known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NodeWatch {
    #[default]
    Up,
    /// They are as they were before an outage.
    Down,
    /// Not at all, so a missing one means nothing.
    NeverListed,
}

/// What a pool manager is up to with one machine, beyond its [`MachineFacts`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct ManagerFacts {
    /// It erases a request under the shared key from this Machine, so one that is gone was not released.
    pub erases_request: bool,
    /// It is about to update the machine where it stands.
    pub updates_in_place: bool,
    /// From when it wants the machine gone however healthy that is.
    pub retires_from: Option<Timestamp>,
    /// Its machine object does not show a Node that is not ready, so the guard has to be told.
    pub ignores_readiness: bool,
    /// The set is stuck, but its own order does not explain why this machine would be the cause. That is enough to
    /// detach it, and not to displace it.
    pub pick_is_a_guess: bool,
    /// It, or the machine's part in the cluster, rules out a drain that nobody has asked for.
    pub spares_drain: bool,
    /// The VM was stopped to save money, which is no failure.
    pub is_parked: bool,
    /// An autoscaler may copy the Node, taints and all, as the template of its group.
    pub node_may_be_copied: bool,
    /// It copies the machine's annotations to the Node when that registers.
    pub copies_to_node: bool,
    /// It counts the machine toward its pool's size even when that is detached.
    pub never_replaces: bool,
    /// It has no machine objects, so the Node stands for itself.
    pub has_only_nodes: bool,
    /// The program that runs this node in place of the pool manager, and that no hold stops.
    pub other_manager: Option<&'static str>,
    /// From when a held machine is safe only outside its set, although the set does not want to remove it.
    pub unsafe_in_set_from: Option<Timestamp>,
    /// Its own hold on the machine, if it has one, is there at our request and nobody else's.
    pub peer_is_ours: bool,
    /// It runs under Gardener, which waits for every Node that lacks [`keys::OUTGOING`], and stops it at hibernation.
    pub is_under_gardener: bool,
    /// A Node that is not ready counts against the health of a Shoot.
    pub has_shoot_health: bool,
    /// An autoscaler counts a detached Node in its group.
    pub counts_detached: bool,
    /// While the failed machine is in its set, its Shoot cannot be reconciled.
    pub blocks_reconcile: bool,
    /// It never gives up an unhealthy machine.
    pub never_gives_up: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lifecycle {
    #[default]
    Running,
    /// Its objects are moving to or from another cluster, so their deletion or absence means nothing.
    Moving,
    Hibernating,
    Deleting,
    Uninstalling,
}

/// What the pool manager says of a machine.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Status {
    /// It is coming up, or nothing is known.
    #[default]
    Starting,
    /// It works, as far as the pool manager knows. The manager will say when it has failed.
    Running,
    /// The pool manager does not say, or not in time, so the Node's readiness decides.
    Unwatched,
    /// It does not work, and has not been given up.
    Unhealthy,
    /// It has been given up, and the guard waits for a verdict.
    Failed {
        /// Tells this failure from the next one.
        id: String,
    },
    /// The object makes no sense, for this reason.
    Unreadable(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Vm {
    /// None was ever created.
    Never,
    #[default]
    Exists,
    Gone,
}

/// The object that stands for the VM and carries the record.
#[derive(Clone, Debug, Default)]
pub struct MachineFacts {
    pub name: String,
    pub record: Stored,
    pub found: Found,
    pub request: Request,
    /// The request annotations that the pool would put back if they were removed.
    pub pinned: Found,
    /// What steers the pool manager on this object.
    pub marks: ManagerMarks,
    pub status: Status,
    pub vm: Vm,
    pub deleting: bool,
    /// Why it can never be held.
    pub unsupported: Option<Refusal>,
    /// The set that it is in or has left. Without one it is never detached, and so never deleted by us.
    pub set: Option<SetFacts>,
    /// The pool manager's own hold on it.
    pub peer: Option<Peer>,
    /// The length of a hold if no setting names one, where that is not our default.
    pub fallback_timeout: Option<Length>,
    /// What no hold can stop on this platform.
    pub cannot_stop: Option<&'static str>,
}

/// A machine's standing with its set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SetFacts {
    pub origin: Origin,
    /// From when the set counts as wanting to remove this machine.
    pub wanted_from: Option<Timestamp>,
    /// From when this failed machine keeps a sibling from being replaced.
    pub blocks_from: Option<Timestamp>,
    /// Whether detaching makes the pool pay for one more machine, so that `maxReplacements` applies.
    pub replaces: bool,
    /// Whether the machine could go back without costing the set a member that has ever had a Node.
    pub has_room: bool,
    /// Whether the pool manager would keep the machine if it came back now.
    pub would_keep: bool,
    /// The requests that the set gives to each of its machines.
    pub template: Found,
    /// Whether its owners are those of a detached machine.
    pub owners: Owners,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Owners {
    /// As a detached machine needs them.
    AsDetached,
    #[default]
    Other,
}

/// A pool manager's own hold on a machine. That manager looks after the `Preserved` condition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Peer {
    pub deadline: Option<Timestamp>,
    pub stamp: PeerStamp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PeerStamp {
    /// The pool manager or this controller set it.
    #[default]
    Routine,
    /// It was there before this controller was.
    Inherited,
    /// Somebody else edited it.
    Edited,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cordon {
    #[default]
    None,
    /// A person, since no program has left its sign.
    ByPerson,
    /// An autoscaler, a termination or an update.
    ByProgram,
}

#[derive(Clone, Debug, Default)]
pub struct NodeFacts {
    pub uid: String,
    /// Its copy of the record.
    pub copy: Stored,
    /// Its labels, annotations and `NoSchedule` taints.
    pub found: Found,
    pub request: Request,
    /// The request annotations that the pool would put back if they were removed.
    pub pinned: Found,
    /// What steers the pool manager or the autoscaler on this object.
    pub marks: ManagerMarks,
    /// Its conditions, apart from `Preserved`.
    pub conditions: Vec<NodeCondition>,
    pub preserved: Option<Preserved>,
    pub cordon: Cordon,
    pub deleting: bool,
    /// Whether its removal has begun in a way that no guard can stop.
    pub doomed: bool,
    pub boot_id: Option<String>,
    pub size: Resources,
}

impl NodeFacts {
    pub fn condition(&self, kind: &str) -> Option<&NodeCondition> {
        self.conditions.iter().find(|condition| &*condition.kind == kind)
    }

    /// Whether any sign of a hold is on it.
    pub(super) fn shows_hold(&self) -> bool {
        self.found.contains_key(&MarkKey::label(keys::PRESERVED))
            || self.copy.record().is_some_and(|copy| matches!(copy.state, State::Held(_) | State::Ending(_)))
    }
}

/// How a set stands that a machine is to return to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Vacancy {
    /// A rollout has replaced it.
    pub is_outdated: bool,
    /// With this machine back, it would shed only machines that nobody holds and that have not just returned.
    pub has_spare: bool,
    /// That is so only once a write that is due or under way has landed.
    pub must_wait: bool,
    pub is_member: bool,
    pub has_surplus: bool,
}

/// What is said of a machine, any of which may turn out to be the cause of a failure.
#[derive(Clone, Debug, Default)]
pub struct Symptoms {
    pub conditions: Option<Arc<[Cause]>>,
    pub manager: Option<Arc<Cause>>,
}
