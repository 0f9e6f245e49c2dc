//! The warnings that the public [`Warning`](super::Warning) has no room for. Those in an addendum are a stored format.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Length, Pinned, Proof, Relief, SideEffect, Warning, keys, printable};

/// Something that a person should know. It raises one Warning Event when it becomes true.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind")]
pub enum Caution {
    NoticeGiven {
        edit: Edit,
        deadline: Timestamp,
    },
    LimitLowered {
        ends: Timestamp,
    },
    EndingWaits {
        proof: Proof,
    },
    VerdictWaits {
        proof: Proof,
    },
    LengthIgnored {
        length: Length,
        until: Timestamp,
    },
    WillBeRefused {
        resource: String,
    },
    UpdateNotStopped,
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
    NeverReplaced,
    OtherManager {
        name: String,
    },
    #[serde(skip)]
    SideEffect(SideEffect),
}

/// An edit that gets notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Edit {
    MaxTimeout,
    Deadline,
    Request,
}

impl Caution {
    pub const WRITE_REFUSED: &str = "WriteRefused";

    /// The reason of its Event.
    pub fn name(&self) -> &'static str {
        match self {
            Self::NoticeGiven { .. } => "NoticeGiven",
            Self::LimitLowered { .. } => "LimitLowered",
            Self::EndingWaits { .. } => "EndingWaits",
            Self::VerdictWaits { .. } => "VerdictWaits",
            Self::LengthIgnored { .. } => "LengthIgnored",
            Self::WillBeRefused { .. } => "WillBeRefused",
            Self::UpdateNotStopped => "UpdateNotStopped",
            Self::RequestMoved => "RequestMoved",
            Self::DeadlineEdited => "DeadlineEdited",
            Self::WriteRefused { .. } => Self::WRITE_REFUSED,
            Self::VolumesPinned { .. } => "VolumesPinned",
            Self::NeverReplaced => Warning::NotReplaced.name(),
            Self::OtherManager { .. } => "OtherManager",
            Self::SideEffect(effect) => effect.name(),
        }
    }

    /// Whether its cause may be that the Node's cluster is away, so that an Event there would reach nobody.
    pub fn is_about_reach(&self) -> bool {
        matches!(self, Self::EndingWaits { .. } | Self::VerdictWaits { .. })
    }
}

impl fmt::Display for Caution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoticeGiven { edit, deadline } => {
                let edit = match edit {
                    Edit::MaxTimeout => "A lower maxTimeout",
                    Edit::Deadline => "A change to the request's for or until",
                    Edit::Request => "The change from now to when-failed",
                };
                write!(
                    f,
                    "{edit} would have destroyed the VM without notice, so it is kept until {deadline}. \
                     Take the edit back to restore the deadline, or release the hold to end it now"
                )
            }
            Self::LimitLowered { ends } => write!(
                f,
                "The pool's lowered count or budget has no room for this hold. \
                 It ends at {ends}, unless the limit is raised or somebody asks for the machine"
            ),
            Self::EndingWaits { proof } => {
                write!(f, "The hold is due to end, but {proof}. The machine stays until that changes")
            }
            Self::VerdictWaits { proof } => write!(f, "The failed machine is not let go yet, because {proof}"),
            Self::LengthIgnored { length, until } => {
                let (ignored, counts) = (keys::FOR, keys::UNTIL);
                write!(f, "{ignored}={length} is ignored: {counts}={until} counts for as long as it stands")
            }
            Self::WillBeRefused { resource } => write!(
                f,
                "If the machine fails, its hold will be refused (OverBudget): it alone has more {} than the pool's budget",
                printable(resource)
            ),
            Self::UpdateNotStopped => f.write_str(
                "The pool is being updated in place, which a hold does not stop: the node may be drained and rebooted",
            ),
            Self::RequestMoved => write!(
                f,
                "The pool manager erased the Machine's {} because the Node has that key too. \
                 The request now stands under {}; remove that one to release the machine",
                keys::PRESERVE_SHARED,
                keys::PRESERVE
            ),
            Self::DeadlineEdited => write!(
                f,
                "{} only shows the deadline, so an edit of it is undone. To move the deadline, set {}",
                keys::EXPIRES_AT,
                keys::UNTIL
            ),
            Self::SideEffect(effect) => effect.fmt(f),
            Self::VolumesPinned { pinned, relief } => write!(f, "{pinned}. {relief}"),
            Self::NeverReplaced => f.write_str(
                "The machine is not replaced, because its pool is static and counts it for as long as it exists. \
                 Raise the pool's replicas by one to make up for it. A scale-down may wait until the hold ends",
            ),
            Self::OtherManager { name } => write!(
                f,
                "The node is run by {}, not by the autoscaler, so --provider nodes cannot hold it",
                printable(name)
            ),
            Self::WriteRefused { object, answer } => {
                write!(f, "The API server refuses a write to the {object} that the hold needs: {}", printable(answer))
            }
        }
    }
}
