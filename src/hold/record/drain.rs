//! How far a drain is, and which volumes its node keeps from moving.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    base::{is_default, printable},
    hold::{keys, request::DrainMode},
};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Pinned {
    pub count: u32,
    /// The first few of them and of their pods, as `namespace/name`.
    pub volumes: Vec<String>,
    pub pods: Vec<String>,
    /// Whether only the VM's end frees one of them, and is known to destroy no volume's data.
    pub is_certain: bool,
    /// Whether the data of any volume, pinned or not, is on the VM itself.
    #[serde(skip_serializing_if = "is_default")]
    pub has_local_data: bool,
}

/// What happens about the volumes that a hold pins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Relief {
    /// The hold ends at this time, and the VM goes as it would have without us.
    VmGoes(Timestamp),
    PodsAreDeleted,
    PodsWait,
}

const FORCE_ADVICE: &str =
    "machine-preserver.io/drain=force deletes them. If the VM still runs, two copies of a pod may then run at once";

impl fmt::Display for Relief {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::VmGoes(deadline) => {
                write!(f, "To free them, the hold ends at {deadline} and the VM is destroyed. To keep the VM, ")?;
                write!(f, "set {}=now and let the pods wait. Or {FORCE_ADVICE}", keys::PRESERVE)
            }
            Self::PodsAreDeleted => {
                f.write_str("They are deleted five minutes after the node's failure began, and the VM stays")
            }
            Self::PodsWait => write!(f, "They wait for as long as the hold runs. {FORCE_ADVICE}"),
        }
    }
}

impl fmt::Display for Pinned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (volumes, pods) = (printable(&self.volumes.join(", ")), printable(&self.pods.join(", ")));
        write!(f, "The held node pins {} volume(s): {volumes}. These pods cannot move: {pods}", self.count)?;
        f.write_str(if self.has_local_data {
            ". The data of a local volume is on this VM, and goes with it"
        } else {
            ""
        })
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
        /// What the API server answered to the first eviction that it refused.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        refusal: Option<String>,
    },
    Done,
}

impl Drain {
    /// What becomes of its stuck pods in this mode, and what would free them.
    pub fn advice(&self, mode: DrainMode) -> Option<String> {
        matches!(self, Self::Waiting { stuck: 1.., .. }).then(|| match mode {
            DrainMode::Never | DrainMode::Evict => {
                format!("A StatefulSet cannot move such a pod. {}=auto deletes those that can move safely", keys::DRAIN)
            }
            DrainMode::Auto => format!(
                "Such a pod is deleted after five minutes, unless it has a volume that is on this VM or that the VM \
                 could go on writing to. Then only {FORCE_ADVICE}"
            ),
            DrainMode::Force => "Such a pod is deleted once the node has been not ready, or its disk read-only, for \
                                 five minutes"
                .into(),
        })
    }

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

impl fmt::Display for Drain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Waiting { blocked, stuck, pods, refusal } = self else {
            return f.write_str(if *self == Self::Done { "The node is drained" } else { self.name() });
        };
        let pods = printable(&pods.join(", "));
        match (blocked, stuck) {
            (_, 0) if refusal.is_none() => {
                write!(f, "Cannot evict {blocked} pod(s) yet, because a mark or a drain rule protects them: {pods}")
            }
            (_, 0) => write!(f, "Cannot evict {blocked} pod(s) yet: {pods}"),
            (0, _) => write!(
                f,
                "{stuck} pod(s) stay Terminating, because the node does not confirm that they have stopped: {pods}"
            ),
            _ => write!(f, "{stuck} pod(s) stay Terminating and {blocked} cannot be evicted: {pods}"),
        }?;
        refusal.iter().try_for_each(|text| write!(f, ". The API server answers: \"{}\"", printable(text)))
    }
}
