//! A running hold.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Saved,
    cause::Cause,
    cut::{Cut, CutReason},
    drain::Drain,
    evidence::Evidence,
    orders::Orders,
    reason::Trigger,
};
use crate::{
    base::{Length, Resources, is_default},
    hold::{DrainMode, marks::NodeMarks, pool::Admission, request::Requests},
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    /// A request takes over an automatic hold, which changes this.
    pub trigger: Trigger,
    /// When it started. With the machine's name, this identifies the hold.
    pub start: Timestamp,
    /// The deadline that is shown: the earliest of the one that was asked for and of the cuts.
    pub deadline: Timestamp,
    pub terms: Terms,
    /// The deadline that the requests and terms give, before any limit.
    pub requested: Timestamp,
    /// Where the `for` of the Machine's and of the Node's request counts from, if not from the start. A `for` that is
    /// already used up when it is written counts from then, so that asking for a machine never destroys it.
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
    /// The pool's limits as this hold last saw them. Only holds that nobody asked for are subject to those.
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cannot_stop: Option<String>,
    /// The labels and annotations that its pool's policies have named for its Node. They stay if a policy goes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_marks: NodeMarks,
    /// The owner that its pool's policy named, unless it began with a request to hold it now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool_owner: Option<String>,
    /// Why the machine last failed. It stays when the machine recovers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// What has been kept of the last failure or drain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Box<Evidence>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub orders: Orders,
    /// Whether its Node registered anew and so lost the cordon. That does not count as an uncordon.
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
    /// The drain mode in force. An order overrides the requests as they were when it was given, and no later one.
    pub fn drain_mode(&self, requests: &Requests) -> DrainMode {
        let ordered = self.orders.drain.iter().filter(|order| order.overrides == requests.drain());
        let ordered = ordered.map(|order| if order.is_forced { DrainMode::Force } else { DrainMode::Evict });
        ordered.fold(requests.drain().unwrap_or(self.terms.drain), DrainMode::max)
    }

    /// The latest deadline that its limit allows.
    pub fn latest(&self) -> Timestamp {
        self.terms.limit.after(self.start)
    }

    pub fn ordered_drain(&self) -> Option<&Drain> {
        let ordered = &self.orders.drain.as_ref()?.progress;
        Some(self.condition.drain().filter(|_| self.condition.is_down()).unwrap_or(ordered))
    }

    /// The deadline that was asked for, before any limit.
    pub fn asked_for(&self) -> Timestamp {
        self.adopted.unwrap_or(self.requested)
    }

    /// The same, within the limit that the hold was granted under.
    pub fn granted(&self) -> Timestamp {
        self.asked_for().min(self.latest())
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

    /// Why the deadline that is shown is earlier than the one that was asked for, or stands in for it.
    pub fn cut_by(&self) -> Option<CutReason> {
        let cut = self.cuts.iter().find(|cut| cut.at == self.deadline).map(|cut| cut.reason);
        cut.or((self.latest() < self.asked_for()).then_some(CutReason::MaxTimeout))
    }

    /// What somebody should know before the VM is destroyed: why it failed, and what is saved of it.
    pub fn at_stake(&self) -> Vec<String> {
        let saved = self.evidence.as_ref().map_or(Saved::Nowhere, |evidence| evidence.saved());
        let cause = self.cause.as_ref().map_or("none, since it does not count as failed".into(), Cause::to_string);
        vec![format!("Cause: {cause}"), format!("Evidence: {}", saved.meaning())]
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
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    /// Its length, unless a request names one.
    pub timeout: Length,
    /// Its greatest length. A higher `maxTimeout` raises this when somebody asks anew, and a lower one is a cut.
    pub limit: Length,
    /// How it drains, unless a request says.
    pub drain: DrainMode,
    pub recovery_grace: Length,
    pub expiry_warning: Length,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Condition {
    /// It has not failed during this hold.
    #[default]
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
