//! Why holds start, end and are refused. These names stand in records, Events and metric labels.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a hold rests on.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::IntoStaticStr,
)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum Trigger {
    #[default]
    Now,
    WhenFailed,
    /// A failure that nobody asked about.
    Automatic,
    Cordon,
}

impl Trigger {
    pub const ALL: [Self; 4] = [Self::Now, Self::WhenFailed, Self::Automatic, Self::Cordon];

    pub fn name(self) -> &'static str {
        self.into()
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
            pub const ALL: &[Self] = &[$(Self::$variant),*];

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
        SlotTaken => "the machine had recovered, and a failed one took its slot",
        VolumesPinned => "its node kept a volume from moving",
        Hibernation => "the cluster is hibernating",
        Teardown => "the pool or the cluster is being deleted",
        Cleanup => "machine-preserver is being uninstalled",
        Deleted => "somebody deleted the machine or its node",
        TooLate => "the node had already been chosen for removal",
        Lost => "the machine vanished",
    }
}

impl EndReason {
    /// Whether the hold's end leaves the machine to its [fate](super::Fate), and nothing else has decided about it.
    pub fn is_orderly(self) -> bool {
        use EndReason::{Deleted, Hibernation, Lost, Recovered, Teardown, TooLate};
        !matches!(self, Recovered | Hibernation | Teardown | Deleted | TooLate | Lost)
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

impl Refusal {
    /// What can be done about it, if anything.
    pub fn advice(self) -> Option<&'static str> {
        match self {
            Self::CountFull | Self::CordonCountFull => {
                Some("Raise that limit or release a hold. `kubectl preserve hold` needs no free slot")
            }
            Self::OverBudget => {
                Some("Release a hold or raise the budget. `kubectl preserve policy` shows what is used")
            }
            Self::Paused => Some("Remove `paused` from its policy. `kubectl preserve hold` works meanwhile"),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    NotAsked,
    Refused(Refusal),
    Ended(EndReason),
}
