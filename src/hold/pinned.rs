//! The volumes that a held node keeps from moving. This is part of a stored format.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{keys, printable};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Pinned {
    pub count: u32,
    /// The first few of them and of their pods, as `namespace/name`.
    pub volumes: Vec<String>,
    pub pods: Vec<String>,
    /// Whether any is known to attach to one node only. A claim that cannot be read is named, and costs no VM.
    pub is_certain: bool,
}

/// What gives when a hold pins volumes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Relief {
    /// The hold ends then, and the VM goes as it would have without us.
    VmGoes(Timestamp),
    PodsAreDeleted,
    PodsWait,
}

impl fmt::Display for Pinned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (volumes, pods) = (printable(&self.volumes.join(", ")), printable(&self.pods.join(", ")));
        write!(f, "The held node pins {} volume(s): {volumes}. These pods cannot move: {pods}", self.count)
    }
}

impl fmt::Display for Relief {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (preserve, drain) = (keys::PRESERVE, keys::DRAIN);
        match self {
            Self::VmGoes(deadline) => write!(
                f,
                "To free them, the hold ends at {deadline} and the VM is destroyed. To keep the VM, set {preserve}=now \
                 and let the pods wait, or set {drain}=force, which deletes them at the risk of a twin"
            ),
            Self::PodsAreDeleted => {
                f.write_str("They are deleted once the node has been not ready for five minutes, and the VM stays")
            }
            Self::PodsWait => write!(
                f,
                "They wait for as long as the hold runs. {drain}=force deletes them, at the risk of a twin on a VM that \
                 still runs"
            ),
        }
    }
}
