//! How far a drain or a return is that a person has ordered.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::drain::Drain;
use crate::{base::is_default, hold::DrainMode};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Orders {
    #[serde(skip_serializing_if = "is_default")]
    pub drain: Option<OrderedDrain>,
    #[serde(rename = "return", skip_serializing_if = "is_default")]
    pub back: Option<Return>,
    /// Whether the return that is under way may cost another machine.
    #[serde(skip_serializing_if = "is_default")]
    pub makes_room: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OrderedDrain {
    pub since: Timestamp,
    /// Not followed while the machine is down, since the failure's own drain then counts.
    pub progress: Drain,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_frozen: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_forced: bool,
    /// Whether the order stands on the Machine and not on the Node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_on_machine: bool,
    /// The drain mode that the requests named when the order came.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overrides: Option<DrainMode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "camelCase")]
pub enum Return {
    #[strum(to_string = "under way")]
    UnderWay,
    /// The machine is in its set, which has too many. Only the hold keeps the set from removing this one.
    #[strum(to_string = "in its set, and held until that has no machine too many")]
    AwaitsPlace,
    /// The machine is in service, and the end of its hold would only unmark it.
    #[strum(to_string = "back in service, and held until it is released")]
    Done,
    /// The hold goes on as if there were no order.
    #[strum(to_string = "refused: {0}")]
    Refused(Obstacle),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Obstacle {
    Frozen,
    Unhealthy,
    DueForRemoval,
    SetOutdated,
    SetFull,
    NeedsRoom,
    Rejected,
    /// This one stands until the order is removed, so that a machine does not go back and forth.
    Lapsed,
}

impl Orders {
    /// Whether a return is ordered and not refused.
    pub fn is_returning(&self) -> bool {
        !matches!(self.back, None | Some(Return::Refused(_)))
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Frozen => "its pool is frozen, or its cluster is paused",
            Self::Unhealthy => {
                "it is not healthy. Its Node must be Ready, match none of the pool's failureConditions, and count as \
                 running with its pool manager"
            }
            Self::DueForRemoval => "its pool manager would remove it at once, for its age",
            Self::SetOutdated => {
                "a rollout has replaced the set that it left, so its pool manager would remove it at once"
            }
            Self::SetFull => {
                "its set is full, and its pool manager cannot be made to remove another machine in its place. \
                 It can return while the set is short, as just after the pool is scaled up"
            }
            Self::NeedsRoom => {
                "its set is full. With `kubectl preserve return --make-room`, the pool manager drains and deletes \
                 another machine of the set in its place, usually the oldest that is not held"
            }
            Self::Rejected => "its pool manager's health check did not pass it within a minute",
            Self::Lapsed => "it was back in its set, and has fallen ill or been taken out again",
        })
    }
}
