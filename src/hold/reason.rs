//! Why holds start, end and are refused. These names stand in records, Events and metric labels.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Length, keys, printable};

/// What a hold rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trigger {
    /// A `now` request.
    Now,
    /// A `when-failed` request and a failure.
    WhenFailed,
    /// A failure that nobody asked about.
    Automatic,
    /// A person's cordon.
    Cordon,
}

impl Trigger {
    /// Every trigger.
    pub const ALL: [Self; 4] = [Self::Now, Self::WhenFailed, Self::Automatic, Self::Cordon];

    /// Its name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Now => "now",
            Self::WhenFailed => "when-failed",
            Self::Automatic => "automatic",
            Self::Cordon => "cordon",
        }
    }

    /// Whether somebody asked for the hold.
    pub fn is_manual(self) -> bool {
        matches!(self, Self::Now | Self::WhenFailed)
    }
}

/// Defines an enum of reasons, each with its name and a sentence for people.
macro_rules! reasons {
    ($(#[$doc:meta])* $name:ident { $($variant:ident => $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum $name {
            $(#[doc = $text] $variant,)*
        }

        impl $name {
            /// Every reason.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => stringify!($variant),)* }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$variant => $text,)* })
            }
        }
    };
}

reasons! {
    /// Why a hold ended.
    EndReason {
        Expired => "its deadline came",
        Released => "it was released",
        Uncordoned => "the node was uncordoned",
        Recovered => "the machine recovered",
        LimitLowered => "a limit of the pool was lowered",
        Displaced => "the pool needed the machine's place and has no replacements left",
        Hibernation => "the cluster is hibernating",
        Teardown => "the pool or the cluster is being deleted",
        Cleanup => "machine-preserver is being uninstalled",
        Deleted => "somebody deleted the machine or its node",
        TooLate => "the node had already been chosen for removal",
        Lost => "the machine vanished",
    }
}

reasons! {
    /// Why a hold did not start.
    Refusal {
        TooLate => "too late, the machine is already being removed",
        Teardown => "the pool or the cluster is hibernating or being deleted",
        CountFull => "the pool's automatic holds are all in use (autoPreserveMax)",
        CordonCountFull => "the pool's holds for cordoned nodes are all in use (cordonedMax)",
        OverBudget => "it would exceed the pool's budget",
        Paused => "automatic holds are paused for the pool",
        NoVm => "the machine never got a VM",
        ControlPlane => "control-plane machines cannot be held, since that would endanger quorum",
        NotReplaceable => "the cloud replaces the machines of this kind of pool itself, so no hold could keep one",
        NoMachine => "the node belongs to no machine of this controller's pool manager",
    }
}

/// Why a machine was let go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    /// Nothing asked to hold it.
    NotAsked,
    /// Its hold was refused.
    Refused(Refusal),
    /// Its hold is over.
    Ended(EndReason),
}

/// Something that a person should know. It stands in the record while it is true, and raises one Event.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind")]
pub enum Warning {
    Unreadable { key: String, value: String },
    DeadlineIgnored { until: Timestamp },
    Cut { limit: Length },
    NotReplaced,
    PoolEmpty,
    ExpiresSoon { deadline: Timestamp },
    SharedWithManager,
}

impl Warning {
    /// The reason of its Event.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Unreadable { .. } => "UnreadableRequest",
            Self::DeadlineIgnored { .. } => "DeadlineIgnored",
            Self::Cut { .. } => "HoldCut",
            Self::NotReplaced => "NotReplaced",
            Self::PoolEmpty => "PoolEmpty",
            Self::ExpiresSoon { .. } => "HoldExpiring",
            Self::SharedWithManager => "SharedWithManager",
        }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreadable { key, value } => {
                let meaning = match key.as_str() {
                    keys::FOR | keys::UNTIL => "no length given",
                    keys::DRAIN => "never",
                    _ => "when-failed",
                };
                let (key, value, accepted) = (printable(key), printable(value), keys::accepted(key));
                write!(f, "Cannot read {key}=\"{value}\": expected {accepted}. ")?;
                write!(f, "It leaves a running hold as it is, and otherwise counts as {meaning}")
            }
            Self::DeadlineIgnored { until } => write!(f, "The deadline {until} is ignored: the hold started after it"),
            Self::Cut { limit } => {
                write!(f, "The hold is cut to the pool's limit of {limit} from its start (maxTimeout)")
            }
            Self::NotReplaced => f.write_str(
                "The machine is not replaced, because the pool's maxReplacements are in use. \
                 It counts as a replica, and its hold ends if the pool needs its place",
            ),
            Self::PoolEmpty => f.write_str("The pool has no healthy machine while this one is held"),
            Self::ExpiresSoon { deadline } => {
                write!(f, "The hold ends at {deadline}. Change {} to extend it", keys::UNTIL)
            }
            Self::SharedWithManager => write!(
                f,
                "The pool manager acts on this hold too: it drains a failed node whatever the drain mode, \
                 and may lift a cordon. It does not see requests under {}",
                keys::PRESERVE
            ),
        }
    }
}
