//! What a person can order of a running hold: drain the node now, or return the machine to service.
//!
//! An order is an annotation on the Node or the Machine. Its value is the start of the hold that it is for, so none can
//! pass to a later hold. How far it has got is kept in the addendum, which is a stored format.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Drain, Hold, Message, Notice, record::is_default, time::parse_deadline};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Drain,
    Return,
    /// Goes with a return: a full set may lose another machine to make room for this one.
    MakeRoom,
}

impl Order {
    pub const ALL: [Self; 3] = [Self::Drain, Self::Return, Self::MakeRoom];

    pub fn key(self) -> &'static str {
        match self {
            Self::Drain => "machine-preserver.io/drain-now",
            Self::Return => "machine-preserver.io/return",
            Self::MakeRoom => "machine-preserver.io/make-room",
        }
    }

    /// Whether an order with this value is for the hold that started then.
    pub fn is_for(value: &str, start: Timestamp) -> bool {
        parse_deadline(value) == Some(start)
    }
}

/// How far the orders are that stand on a hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Orders {
    #[serde(skip_serializing_if = "is_default")]
    pub drain: Option<OrderedDrain>,
    #[serde(rename = "return", skip_serializing_if = "is_default")]
    pub back: Option<Return>,
    /// Whether there is one that is not for this hold.
    #[serde(skip_serializing_if = "is_default")]
    pub has_stray: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OrderedDrain {
    pub since: Timestamp,
    /// While the machine is down, it is the drain of that failure that counts.
    pub progress: Drain,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_frozen: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Return {
    /// Nothing stands in its way.
    UnderWay,
    /// The machine is in its set, which has too many. Only the hold keeps the set from removing this one.
    AwaitsPlace,
    /// The machine is in service, and the end of its hold would only unmark it.
    Done,
    /// The hold goes on as if there were no order.
    Refused(Obstacle),
}

/// Why a machine cannot return to service.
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

/// How a set stands that a machine is to return to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Vacancy {
    /// A rollout has replaced it.
    pub is_outdated: bool,
    /// With one machine too many, it would remove one that nobody holds.
    pub has_spare: bool,
    /// It has too many now, or is not known to count this one yet.
    pub is_unsettled: bool,
}

impl Orders {
    /// How far the drain is that was ordered.
    pub fn drain_progress<'a>(&'a self, hold: &'a Hold) -> Option<&'a Drain> {
        let ordered = &self.drain.as_ref()?.progress;
        Some(hold.condition.drain().filter(|_| hold.condition.is_down()).unwrap_or(ordered))
    }

    /// Whether a return is ordered and not refused.
    pub fn is_returning(&self) -> bool {
        !matches!(self.back, None | Some(Return::Refused(_)))
    }

    /// What there is to tell when these follow `before` on a running hold.
    pub fn news(&self, before: &Self, hold: &Hold) -> Vec<Message> {
        let told = |reason, text: &str| Message { reason, text: text.into(), is_warning: false };
        let mut all = Vec::new();
        match (before.drain.as_ref().map(|it| &it.progress), self.drain.as_ref().map(|it| &it.progress)) {
            (None, Some(_)) => {
                all.push(told("DrainOrdered", "The node is tainted and drained, as somebody has ordered"));
            }
            (Some(_), None) => all.push(told("DrainWithdrawn", "The order to drain the node no longer counts")),
            (was, is) if was == is => {}
            (_, Some(Drain::Done)) => all.push(Message::of(&Notice::Drained, None)),
            (_, Some(Drain::Waiting { blocked, stuck, pods })) => {
                all.push(Message::of(
                    &Notice::DrainWaiting { blocked: *blocked, stuck: *stuck, pods: pods.clone() },
                    None,
                ));
            }
            _ => {}
        }
        if self.is_returning() && !before.is_returning() {
            all.push(told("ReturnOrdered", "The machine returns to service, as somebody has ordered"));
        }
        if let Some(Return::Refused(obstacle)) = self.back.filter(|_| self.back != before.back) {
            let text = format!("The machine stays held and cannot return to service: {obstacle}");
            all.push(Message { reason: "ReturnRefused", text, is_warning: true });
        }
        if self.has_stray && !before.has_stray {
            let text = format!("An order counts only if its value is the start of the hold, {}", hold.start);
            all.push(Message { reason: "OrderIgnored", text, is_warning: true });
        }
        all
    }
}

impl fmt::Display for Return {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnderWay => f.write_str("under way"),
            Self::AwaitsPlace => f.write_str("in its set, and held until that has no machine too many"),
            Self::Done => f.write_str("back in service, and held until it is released"),
            Self::Refused(obstacle) => write!(f, "refused: {obstacle}"),
        }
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
