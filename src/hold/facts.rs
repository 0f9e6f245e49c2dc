//! What is known about one machine, in terms that hold for every pool manager.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    Cause, Found, JobReport, ManagerMarks, MarkKey, NodeCondition, Origin, Preserved, Reads, Refusal, Request,
    Settings, State, Stored, Usage, Warning, When, keys,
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
    pub job_reports: &'a [JobReport],
    /// What has just been read live. A verdict or an ending never relies on the cache alone.
    pub reads: Reads,
    /// The controller's own clock. The time that is passed beside the facts follows the API server's.
    pub own_clock: Timestamp,
    pub nodes: NodeWatch,
    /// Whether the cache may lack something that says how the pool's machines are held.
    pub pool_in_doubt: bool,
    /// Set while `cleanup` runs. During a teardown, `lifecycle` does not show that.
    pub cleanup: Option<Cleanup>,
    /// Known only for a machine that could return to its set, or is doing so.
    pub vacancy: Vacancy,
    /// Whether the machine came back to its set a short while ago.
    pub has_just_returned: bool,
    /// The cluster's next scheduled hibernation, or one that is only just due.
    pub hibernates_at: Option<Timestamp>,
    pub capturing: &'a Capturing,
    /// How many other machines of the pool have a collector only because they are unhealthy.
    pub unasked_collectors: u32,
}

/// How this installation captures evidence.
#[derive(Clone, Debug, Default)]
pub struct Capturing {
    pub is_on: bool,
    /// The value of the label that brings its collector to a Node.
    pub label: String,
    pub has_steps: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Cleanup {
    pub may_destroy: bool,
}

/// How well the Nodes are known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NodeWatch {
    Up,
    /// The watch is down, so the cache shows them as they were before the outage.
    Down,
    /// They have never been listed, so a Node that is missing from the cache may well exist.
    #[default]
    NeverListed,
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

impl Lifecycle {
    /// Whether all of the pool's machines are being removed.
    pub fn is_going(self) -> bool {
        matches!(self, Self::Hibernating | Self::Deleting)
    }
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
    /// It was stopped to save money, which is no failure.
    Parked,
    Gone,
}

/// The object that stands for the VM and carries the record.
#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct MachineFacts {
    pub name: String,
    pub record: Stored,
    pub found: Found,
    pub request: Request,
    /// The request annotations that the pool would put back if they were removed.
    pub template: Found,
    /// What steers the pool manager on this object.
    pub marks: ManagerMarks,
    pub status: Status,
    /// Since when its Node has had a fault that counts like not being ready.
    pub faulty_since: Option<Timestamp>,
    /// From when it counts as failed, because one of our holds keeps its pool manager from saying so.
    pub fails_at: Option<Timestamp>,
    /// The pool manager gave it up, and has forgotten that while the guard delayed its DELETE. So we must delete it.
    pub is_failure_forgotten: bool,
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
    pub warnings: Vec<(When, Warning)>,
    /// Marks that the pool manager left when it gave the machine up. They are removed once the machine is well again.
    pub traces_of_failure: Vec<MarkKey>,
    /// What the pool manager says is wrong with it.
    pub complaint: Option<Arc<Cause>>,
    /// From when the pool manager wants it gone for its age.
    pub retires_from: Option<Timestamp>,
    /// There is no machine object, so the Node stands for itself.
    pub is_node: bool,
    /// The pool manager erases a request under the shared key from this object, so a missing one was not released.
    pub loses_request: bool,
    /// The pool manager copies this object's annotations to the Node when that registers.
    pub is_copied_to_node: bool,
    /// This object does not show that its Node is not ready, so the guard has to be told.
    pub hides_readiness: bool,
    /// Its node is drained only if a person asks for that.
    pub is_spared_from_drain: bool,
}

/// A machine's standing with its set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct SetFacts {
    pub origin: Origin,
    /// From when the set counts as wanting to remove this machine.
    pub wanted_from: Option<Timestamp>,
    /// The set cannot shrink, and we only guess that it is stuck on this machine. That is enough to detach the machine,
    /// but not to cut its hold.
    pub is_wish_a_guess: bool,
    /// From when something other than a DELETE threatens a held machine in this set, such as an update in place.
    pub unsafe_from: Option<Timestamp>,
    /// From when this failed machine keeps a sibling from being replaced.
    pub blocks_from: Option<Timestamp>,
    /// The pool manager has halted repairs, for too many unhealthy machines. If this one left its count, it might
    /// destroy the others.
    pub is_braking: bool,
    /// Whether detaching makes the pool pay for one more machine, so that `maxReplacements` applies.
    pub replaces: bool,
    /// Whether the machine could go back without costing the set a member that has ever had a Node.
    pub has_room: bool,
    /// Whether the pool manager would keep the machine if it came back now.
    pub would_keep: bool,
    /// The requests that the set gives to each of its machines.
    pub template: Found,
    pub has_detached_owners: bool,
}

/// A pool manager's own hold on a machine. That manager looks after the `Preserved` condition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Peer {
    pub deadline: Timestamp,
    pub stamp: PeerStamp,
    /// Whether only this controller has asked for it.
    pub is_ours: bool,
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
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct NodeFacts {
    pub uid: String,
    pub copy: Stored,
    /// Its labels, annotations and `NoSchedule` taints.
    pub found: Found,
    pub request: Request,
    /// The request annotations that the pool would put back if they were removed.
    pub template: Found,
    /// What steers the pool manager or the autoscaler on this object.
    pub marks: ManagerMarks,
    /// Its conditions, apart from `Preserved`.
    pub conditions: Vec<NodeCondition>,
    pub preserved: Option<Preserved>,
    /// What the pool manager must find in the message of our `Preserved` condition.
    pub words_for_manager: Option<&'static str>,
    /// Marks that the pool manager has put on it, and would take off again only if it were in its set.
    pub stranded_marks: Vec<MarkKey>,
    /// The reasons and messages of the conditions that could explain a failure.
    pub symptoms: Arc<[Cause]>,
    pub cordon: Cordon,
    /// Whether the API server names somebody other than this controller as the author of the cordon.
    pub cordon_is_anothers: bool,
    /// An autoscaler may copy it, taints and all, as the template for new nodes.
    pub may_be_copied: bool,
    pub deleting: bool,
    /// Whether its removal has begun in a way that no guard can stop.
    pub doomed: bool,
    /// Whether it has not been ready since it registered.
    pub is_joining: bool,
    pub boot_id: Option<String>,
    pub size: Resources,
}

impl NodeFacts {
    pub fn condition(&self, kind: &str) -> Option<&NodeCondition> {
        self.conditions.iter().find(|condition| &*condition.kind == kind)
    }

    pub fn is_ready(&self) -> bool {
        self.condition("Ready").is_some_and(|ready| ready.status == Some(true))
    }

    /// Whether any sign of a hold is on it.
    pub(super) fn shows_hold(&self) -> bool {
        self.found.contains_key(&MarkKey::label(keys::PRESERVED))
            || self.copy.record().is_some_and(|copy| matches!(copy.state, State::Held(_) | State::Ending(_)))
    }
}

/// The state of the set that a machine would return to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Vacancy {
    /// A rollout has replaced it.
    pub is_outdated: bool,
    /// With this machine back, it would shed only machines that nobody holds and that have not just returned.
    pub has_spare: bool,
    /// `has_spare` holds only after a write that is due or under way has landed.
    pub must_wait: bool,
    /// When a member stops counting as just returned, and so may be shed.
    pub changes_at: Option<Timestamp>,
    pub is_member: bool,
    /// Also true until both the cache and a live read count the machine in the set.
    pub has_surplus: bool,
}
