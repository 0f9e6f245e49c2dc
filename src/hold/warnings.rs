//! What a person should know about a machine. This is part of a stored format.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{CutReason, LiveRead, Pinned, keys, record::Relief};
use crate::base::{Length, printable};

/// It stands in the record while it is true, and raises one Event.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "kind")]
pub enum Warning {
    Unreadable {
        key: String,
        value: String,
    },
    DeadlineIgnored {
        until: Timestamp,
    },
    Cut {
        limit: Length,
    },
    ReplacementsLimited {
        limit: u32,
    },
    NotReplaced,
    PoolEmpty,
    ExpiresSoon {
        deadline: Timestamp,
    },
    SharedWithManager,
    NoticeGiven {
        reason: CutReason,
        deadline: Timestamp,
    },
    EndingWaits {
        #[serde(rename = "proof")]
        read: LiveRead,
    },
    VerdictWaits {
        #[serde(rename = "proof")]
        read: LiveRead,
    },
    LengthIgnored {
        length: Length,
        until: Timestamp,
    },
    WillBeRefused {
        resource: String,
    },
    RequestMoved,
    DeadlineEdited,
    WriteRefused {
        object: String,
        answer: String,
    },
    VolumesPinned {
        pinned: Pinned,
        relief: Relief,
    },
    OrderIgnored {
        start: Timestamp,
    },
    EvidenceLeft {
        why: String,
    },
    /// One that only its provider knows. A record of version 1 has only the Event's reason.
    FromProvider {
        reason: String,
        message: String,
    },
}

impl Warning {
    pub const WRITE_REFUSED: &str = "WriteRefused";

    pub fn from_provider(reason: &str, message: &str) -> Self {
        Self::FromProvider { reason: reason.into(), message: message.into() }
    }

    /// The reason of its Event.
    pub fn name(&self) -> &str {
        match self {
            Self::Unreadable { .. } => "UnreadableRequest",
            Self::Cut { .. } => "HoldCut",
            Self::ExpiresSoon { .. } => "HoldExpiring",
            Self::NoticeGiven { reason: CutReason::Count | CutReason::Budget, .. } => "LimitLowered",
            Self::NoticeGiven { reason: CutReason::Hibernation, .. } => "HibernationScheduled",
            Self::FromProvider { reason, .. } => reason,
            other => <&str>::from(other),
        }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use keys::{EXPIRES_AT, FOR, PRESERVE, PRESERVE_SHARED, UNTIL};
        match self {
            Self::Unreadable { key, value } => {
                let meaning = match key.as_str() {
                    FOR | UNTIL => "no length given",
                    keys::DRAIN => "never",
                    _ => "when-failed",
                };
                let (key, value, accepted) = (printable(key), printable(value), keys::accepted(key));
                write!(f, "Cannot read {key}=\"{value}\": expected {accepted}. ")?;
                write!(f, "It leaves a running hold as it is, and otherwise counts as {meaning}")
            }
            Self::DeadlineIgnored { until } => write!(
                f,
                "The deadline {until} is ignored, because it is before the start of the hold. Set {UNTIL} to a later time"
            ),
            Self::Cut { limit } => {
                write!(
                    f,
                    "The hold is cut to the pool's limit of {limit} from its start. For more, raise the policy's maxTimeout"
                )
            }
            Self::ReplacementsLimited { limit } => write!(
                f,
                "The pool replaces at most {limit} held machine(s) (maxReplacements). If it needs this machine's place \
                 while those are in use, the hold ends early, with 15 minutes' notice"
            ),
            Self::NotReplaced => f.write_str(
                "The machine is not replaced, because the pool's maxReplacements are in use. If the pool needs its \
                 place, the hold ends with 15 minutes' notice. Raise maxReplacements, or release a replaced machine",
            ),
            Self::PoolEmpty => f.write_str(
                "The pool has no healthy machine while this one is held. Scale the pool up, or release this machine",
            ),
            Self::ExpiresSoon { deadline } => write!(
                f,
                "The hold ends at {deadline}. To keep the machine, run `kubectl preserve extend` or set {UNTIL}"
            ),
            Self::SharedWithManager => write!(
                f,
                "The pool manager acts on this hold too: it drains a failed node whatever the drain mode, \
                 and may lift a cordon. To avoid that, ask with {PRESERVE} instead"
            ),
            Self::NoticeGiven { reason, deadline } => {
                let [what, cure] = reason.explanation();
                write!(f, "{what}, so the hold ends at {deadline}. {cure}")
            }
            Self::EndingWaits { read } => {
                write!(f, "The hold is due to end, but {read}. The machine stays until that changes")
            }
            Self::VerdictWaits { read } => {
                write!(f, "The failed machine is kept from its pool manager for now, because {read}")
            }
            Self::LengthIgnored { length, until } => {
                write!(f, "{FOR}={length} is ignored, because {UNTIL}={until} wins. Change or remove that one")
            }
            Self::WillBeRefused { resource } => write!(
                f,
                "If the machine fails, its hold will be refused (OverBudget): it alone has more {} than the pool's budget",
                printable(resource)
            ),
            Self::RequestMoved => write!(
                f,
                "The pool manager erased the Machine's {PRESERVE_SHARED} because the Node has that key too. \
                 The request now stands under {PRESERVE}; remove that one to release the machine"
            ),
            Self::DeadlineEdited => write!(
                f,
                "{EXPIRES_AT} only shows the deadline, so an edit of it is undone. To move the deadline, set {UNTIL}"
            ),
            Self::VolumesPinned { pinned, relief } => write!(f, "{pinned}. {relief}"),
            Self::WriteRefused { object, answer } => {
                write!(f, "The API server refuses a write to the {object} that the hold needs: {}", printable(answer))
            }
            Self::OrderIgnored { start } => {
                write!(
                    f,
                    "An annotation that orders a drain or a return is ignored, because its value is not the start of this \
                 hold, {start}. `kubectl preserve drain` and `return` write the right one"
                )
            }
            Self::EvidenceLeft { why } => write!(
                f,
                "Kept logs and emptyDir files may be left on the node, because {}. Remove the folder machine-preserver \
                 from /var/log and from the kubelet's directory",
                printable(why)
            ),
            Self::FromProvider { reason, message } => {
                f.write_str(&printable(if message.is_empty() { reason } else { message }))
            }
        }
    }
}
