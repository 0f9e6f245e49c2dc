//! The record: everything the controller remembers about one machine, in one annotation.
//!
//! This is a stored format. Whatever one release wrote, every later release must read.
//!
//! It stands on the Machine, or on the Node where there are no machine objects. The Node carries a copy, for those who
//! see only its cluster. The copy also stands in for a record that somebody removed from a held Machine, and says what
//! to undo on a Node whose Machine has vanished.
//!
//! A record of a later version, or a damaged one, is never written over and ends no hold. Its machine stays guarded until
//! its deadline, and a detached one is kept until a person deletes it or its pool goes.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

use super::{
    Admission, Cause, Cut, CutReason, DrainMode, EffectiveRequest, EndReason, Length, Mode, Orders, Pinned, Refusal,
    Resources, Trigger, Undo, Verdict, Warning, keys, migrate, term,
};

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What an object's record annotation holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Stored {
    #[default]
    Nothing,
    Record(Arc<Record>),
    /// A record from a later release, or a damaged one, with what is wrong. It is never written over.
    Unreadable(String),
}

impl Stored {
    /// Reads the record of an object, given a way to look up its annotations.
    pub fn read<'a>(annotation: impl Fn(&str) -> Option<&'a str>) -> Self {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let Some(text) = annotation(keys::RECORD) else { return Self::Nothing };
        let record = match serde_json::from_str(text) {
            Ok(Versioned { version: Record::VERSION }) => serde_json::from_str(text),
            Ok(Versioned { version: 1 }) => migrate::from_version_1(text, annotation(keys::ADDENDUM)).map(Arc::new),
            Ok(Versioned { version }) => {
                return Self::Unreadable(format!("its record has version {version}, which needs a later release"));
            }
            Err(error) => Err(error),
        };
        record.map_or_else(
            |error| Self::Unreadable(format!("its record is damaged: {}", super::truncated(&error.to_string(), 200))),
            Self::Record,
        )
    }

    /// Reads the text of a record that stands alone.
    pub fn parse(text: &str) -> Self {
        Self::read(|key| (key == keys::RECORD).then_some(text))
    }

    pub fn shared(&self) -> Option<Arc<Record>> {
        if let Self::Record(record) = self { Some(record.clone()) } else { None }
    }

    pub fn record(&self) -> Option<&Record> {
        if let Self::Record(record) = self { Some(record) } else { None }
    }
}

/// What the controller remembers about one machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// The version that it was stored in. It is always written in today's.
    #[serde(serialize_with = "todays_version")]
    pub version: u64,
    /// The controller's namespace.
    pub namespace: String,
    pub machine: String,
    pub pool: String,
    #[serde(flatten)]
    pub state: State,
    #[serde(default, skip_serializing_if = "is_default")]
    pub placement: Placement,
    /// The requests as last seen, for the times when one cannot be seen or read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requests: Requests,
    /// Causes that have had their hold and could not be removed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spent: Spent,
    /// What we changed, and what was there before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changed: Changed,
    #[serde(default, skip_serializing_if = "is_default")]
    pub warnings: BTreeSet<Warning>,
    /// Whether the pool manager has yet to copy the machine's request to its Node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub awaits_node: bool,
}

fn todays_version<S: Serializer>(_: impl Sized, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_u64(Record::VERSION)
}

impl Record {
    /// A controller leaves alone a record whose version it does not know. So raise this whenever an earlier release,
    /// should it lead again, could end a hold too soon.
    pub const VERSION: u64 = 2;

    pub fn blank(namespace: &str, machine: &str, pool: &str) -> Self {
        Self {
            version: Self::VERSION,
            namespace: namespace.into(),
            machine: machine.into(),
            pool: pool.into(),
            state: State::Idle,
            placement: Placement::Member,
            requests: Requests::default(),
            spent: Spent::default(),
            changed: Changed::default(),
            warnings: BTreeSet::new(),
            awaits_node: false,
        }
    }

    /// Whether there is nothing to remember, so that the annotation can go.
    pub fn is_blank(&self) -> bool {
        self.state == State::Idle
            && self.placement == Placement::Member
            && is_default(&self.spent)
            && is_default(&self.changed)
    }

    pub fn hold(&self) -> Option<&Hold> {
        if let State::Held(hold) = &self.state { Some(hold) } else { None }
    }

    /// Whether a failure would drain the node, as far as the record says.
    pub fn may_drain(&self) -> bool {
        self.hold().map_or(self.requests.drain(), |hold| Some(term::drain_mode(&self.requests, hold)))
            != Some(DrainMode::Never)
    }

    pub fn pinned(&self) -> Option<&Pinned> {
        self.warnings
            .iter()
            .find_map(|it| if let Warning::VolumesPinned { pinned, .. } = it { Some(pinned) } else { None })
    }

    pub fn refusal(&self) -> Option<Refusal> {
        match self.state {
            State::Refused { reason } | State::LetGo { verdict: Verdict::Refused(reason) } => Some(reason),
            _ => None,
        }
    }

    pub fn to_json(&self) -> String {
        // Only a map with keys that are not strings could fail, and there is none.
        serde_json::to_string(self).unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "kebab-case")]
pub enum State {
    Idle,
    /// A `when-failed` request waits for a failure.
    Armed {
        /// The length of the hold that it would start.
        length: Length,
    },
    /// A request cannot be granted for now.
    Refused {
        reason: Refusal,
    },
    Held(Box<Hold>),
    /// A hold is over, and its marks are being removed.
    Ending(Box<Ending>),
    /// The machine has failed or is going, and we do not keep it.
    LetGo {
        verdict: Verdict,
    },
}

impl State {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Idle => "idle",
            Self::Armed { .. } => "armed",
            Self::Refused { .. } => "refused",
            Self::Held(_) => "held",
            Self::Ending(_) => "ending",
            Self::LetGo { .. } => "let-go",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    /// What it rests on. A request takes over an automatic hold.
    pub trigger: Trigger,
    /// When it started. With the machine's name, this identifies the hold.
    pub start: Timestamp,
    /// The deadline that is shown: the earliest of the one that was asked for and of the cuts.
    pub deadline: Timestamp,
    /// What was settled at its start.
    pub terms: Terms,
    /// The deadline that the requests and terms give, before any limit.
    pub requested: Timestamp,
    /// For the Machine's and the Node's request: when it joined the hold, if its length was used up by then. That
    /// length counts from there, so that asking for a machine never destroys it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub joined_late: [Option<Timestamp>; 2],
    /// A deadline from the pool manager's own field. It stands in for `requested` until that changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adopted: Option<Timestamp>,
    /// The last edit of the pool manager's own field that was adopted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peer_edit: Option<Timestamp>,
    /// At most one for each reason.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cuts: Vec<Cut>,
    /// The limits under which it runs. A request has none, and nor has a hold that the pool manager began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub admission: Option<Admission>,
    /// The recovered machine whose slot it has taken, until that one has been given notice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub takes_slot_of: Option<String>,
    /// Whether its pool was frozen when its deadline came near.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_frozen: bool,
    /// How long the guard stays up for a hold that is frozen, or whose ending cannot be confirmed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overtime: Option<Timestamp>,
    pub condition: Condition,
    /// What the hold takes from the pool's budget.
    pub size: Resources,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub boot_id: Option<String>,
    /// What no hold can stop on this platform.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cannot_stop: Option<String>,
    /// Why the machine last failed. It stays when the machine recovers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// How far a drain or a return is that a person has ordered.
    #[serde(default, skip_serializing_if = "is_default")]
    pub orders: Orders,
    /// Whether the cordon that it rests on went with a Node that registered anew, which is no uncordon.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cordon_lost: bool,
    /// Whether the pool manager may remove the machine when the hold ends, although it has not failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub at_risk: bool,
    /// How far the controller's own clock was behind the API server's at its start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clock_lag: Length,
}

impl Hold {
    /// The deadline that was asked for, before any limit.
    pub fn asked_for(&self) -> Timestamp {
        self.adopted.unwrap_or(self.requested)
    }

    /// The same, within the limit that the hold was granted under.
    pub fn granted(&self) -> Timestamp {
        self.asked_for().min(term::latest(self))
    }

    /// The cut that stands in for [`Hold::granted`], if that would have come without notice.
    pub fn reprieve(&self) -> Option<Cut> {
        self.cuts.iter().copied().find(|cut| cut.reason.replaces_deadline())
    }

    /// When it ends if its pool has no reason to cut it.
    pub fn own_end(&self) -> Timestamp {
        self.reprieve().map_or(self.granted(), |cut| cut.at)
    }

    /// When the controller will end it. That is the deadline, unless a forecast comes first.
    pub fn ends_at(&self) -> Timestamp {
        let cuts = self.cuts.iter().filter(|cut| cut.reason != CutReason::Hibernation);
        cuts.map(|cut| cut.at).fold(self.own_end(), Timestamp::min)
    }

    pub fn cut(&self, reason: CutReason) -> Option<Cut> {
        self.cuts.iter().copied().find(|cut| cut.reason == reason)
    }

    /// When to warn of the deadline. A hold that is shorter than the warning period needs no reminder.
    pub fn reminder(&self) -> Option<Timestamp> {
        Some(self.terms.expiry_warning.before(self.deadline)).filter(|time| self.start < *time && *time < self.deadline)
    }

    /// When the guard lets go by itself. It ignores the pool's cuts, since only a controller can confirm one.
    pub fn guarded_until(&self) -> Timestamp {
        self.overtime.into_iter().fold(self.own_end(), Timestamp::max)
    }
}

/// The settings of a hold, fixed at its start.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    /// Its length, unless a request names one.
    pub timeout: Length,
    /// Its greatest length. A higher `maxTimeout` raises this when somebody asks anew, and a lower one is a cut.
    pub limit: Length,
    /// How it drains, unless a request says.
    pub drain: DrainMode,
    /// How long the machine must be healthy to have recovered.
    pub recovery_grace: Length,
    /// How long before the deadline a warning is given.
    pub expiry_warning: Length,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Condition {
    /// It has not failed during this hold.
    Healthy,
    Failed {
        since: Timestamp,
        drain: Drain,
        /// Since when it has been healthy again, though not for long enough yet.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        healthy_since: Option<Timestamp>,
    },
    /// It has failed, and then been healthy for long enough.
    Recovered,
}

impl Condition {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Healthy => "healthy",
            Self::Failed { healthy_since: None, .. } => "failed",
            Self::Failed { .. } => "recovering",
            Self::Recovered => "recovered",
        }
    }

    /// Whether it has failed and not yet recovered.
    pub fn is_failed(&self) -> bool {
        matches!(self, Self::Failed { .. })
    }

    /// Whether it has failed and shows no sign of recovery.
    pub fn is_down(&self) -> bool {
        matches!(self, Self::Failed { healthy_since: None, .. })
    }

    pub fn drain(&self) -> Option<&Drain> {
        if let Self::Failed { drain, .. } = self { Some(drain) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Drain {
    /// Not begun, or under way.
    Pending,
    /// Nothing is evicted: the drain mode is `never`, or there is no node.
    Skipped,
    /// Some pods do not leave.
    Waiting {
        /// How many cannot be evicted, most often because of a disruption budget.
        blocked: u32,
        /// How many are evicted and stay Terminating.
        stuck: u32,
        /// The first few of them, the stuck ones first, as `namespace/name`.
        pods: Vec<String>,
    },
    /// Every pod that a drain moves is gone.
    Done,
}

impl Drain {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Skipped => "skipped",
            Self::Waiting { stuck: 0, .. } => "blocked",
            Self::Waiting { .. } => "stuck",
            Self::Done => "done",
        }
    }
}

/// A hold that is over, while its marks are removed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ending {
    pub reason: EndReason,
    pub start: Timestamp,
    pub failed: bool,
    /// The Node's request, which ends with the hold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub withdraw: Option<EffectiveRequest>,
    /// Whether the Node showed the hold. If it did and no longer does, a request on it is a new one.
    pub node_marked: bool,
}

/// The set that a machine left.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub set: String,
    /// The name of the deployment that owns the set, if one does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deployment: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Placement {
    /// Where we found it. The pool manager decides when it goes.
    #[default]
    Member,
    /// Out of its set. We delete it when its hold ends.
    Detached {
        from: Origin,
        /// Whether the pool manager would not take it back.
        #[serde(default, skip_serializing_if = "is_default")]
        rejected: bool,
    },
    /// Out of its set, and waiting for the pool manager to see that it is healthy.
    Returning { from: Origin, since: Timestamp },
    /// Handed back, and waiting for the set to count it and to shed any surplus.
    Arriving { from: Origin, since: Timestamp },
}

impl Placement {
    pub fn origin(&self) -> Option<&Origin> {
        match self {
            Self::Member | Self::Arriving { .. } => None,
            Self::Detached { from, .. } | Self::Returning { from, .. } => Some(from),
        }
    }

    /// The set in which the machine has been given a place that it has not settled in yet.
    pub fn destination(&self) -> Option<&Origin> {
        if let Self::Returning { from, .. } | Self::Arriving { from, .. } = self { Some(from) } else { None }
    }

    pub fn is_outside(&self) -> bool {
        self.origin().is_some()
    }
}

/// The requests on a machine's two objects.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Requests {
    #[serde(skip_serializing_if = "is_default")]
    pub machine: EffectiveRequest,
    #[serde(skip_serializing_if = "is_default")]
    pub node: EffectiveRequest,
    /// The Node that carried the request. Only on that one can it be removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_uid: Option<String>,
}

impl Requests {
    pub fn both(&self) -> [&EffectiveRequest; 2] {
        [&self.machine, &self.node]
    }

    pub fn any(&self, mode: Mode) -> bool {
        self.both().iter().any(|asked| asked.mode == Some(mode))
    }

    /// The trigger that they give for a machine that has not failed.
    pub fn trigger_if_healthy(&self) -> Option<Trigger> {
        self.any(Mode::Now).then_some(Trigger::Now)
    }

    pub fn trigger_if_failed(&self) -> Option<Trigger> {
        self.trigger_if_healthy().or_else(|| self.both().into_iter().find_map(EffectiveRequest::trigger))
    }

    pub fn owner(&self) -> Option<&str> {
        self.node.owner.as_deref().or(self.machine.owner.as_deref())
    }

    pub fn reason(&self) -> Option<&str> {
        self.node.reason.as_deref().or(self.machine.reason.as_deref())
    }

    /// The gentler of the drain modes that they name.
    pub fn drain(&self) -> Option<DrainMode> {
        self.both().iter().filter_map(|asked| asked.drain).min()
    }
}

/// Causes that we cannot remove, and that must not start their hold again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spent {
    /// A request that the pool keeps on the Machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<EffectiveRequest>,
    /// A request that the pool keeps on the Node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<EffectiveRequest>,
    /// The present cordon.
    #[serde(skip_serializing_if = "is_default")]
    pub cordon: bool,
}

/// What we changed. A change to the Node is written here before it is made.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Changed {
    #[serde(skip_serializing_if = "is_default")]
    pub machine: Undo,
    #[serde(skip_serializing_if = "is_default")]
    pub node: Undo,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_uid: Option<String>,
}
