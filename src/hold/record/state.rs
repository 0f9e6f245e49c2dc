//! The record, and the states that a machine goes through.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

use super::{
    drain::Pinned,
    hold::Hold,
    placement::Placement,
    reason::{EndReason, Refusal, Verdict},
};
use crate::{
    base::{Length, is_default},
    hold::{EffectiveRequest, Undo, Warning, marks::MarkKey, request::Requests},
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
    /// Requests and cordons that have had their hold, and that we could not remove.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spent: Spent,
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
    /// A controller leaves alone a record whose version it does not know. So raise this whenever an older controller,
    /// should it lead again, could end a hold too soon.
    pub const VERSION: u64 = 2;

    pub fn blank(namespace: &str, machine: &str, pool: &str) -> Self {
        let [namespace, machine, pool] = [namespace, machine, pool].map(Into::into);
        Self { version: Self::VERSION, namespace, machine, pool, ..Self::default() }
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

    /// Whose hold it is: a request's owner, or else the pool's.
    pub fn owner(&self) -> Option<&str> {
        self.requests.owner().or_else(|| self.hold()?.pool_owner.as_deref())
    }

    /// Whether a policy has named this mark for the Node, or it has yet to be undone there.
    pub fn names_on_node(&self, mark: &MarkKey) -> bool {
        self.changed.node.contains_key(mark) || self.hold().is_some_and(|hold| hold.node_marks.contains_key(mark))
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

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[serde(tag = "state", rename_all = "kebab-case")]
pub enum State {
    #[default]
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
        self.into()
    }
}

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

/// Triggers that we cannot remove, and that must not start their hold again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spent {
    /// A request that the pool keeps on the Machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<EffectiveRequest>,
    /// A request that the pool keeps on the Node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<EffectiveRequest>,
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
