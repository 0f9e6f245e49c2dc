//! Cuts: whatever, other than a person's deliberate act, brings a hold's deadline forward.
//!
//! A held VM is destroyed only at the deadline that was shown, by a person, or with its pool. Any other reason to end a
//! hold is a cut. It gives notice, and is withdrawn when its reason goes. This is part of a stored format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::reason::EndReason;
use crate::base::{Length, is_default};

/// The least time that a cut gives, even if it destroys nothing. Gardener splits a pool's count over its zones and
/// writes them one by one, so the count can dip for a moment. The extra second makes up for our rounding down.
pub const DEBOUNCE: Length = Length::seconds(11);
/// How long after its scheduled time a hibernation is still expected. Then the forecast moves on to the next.
pub const HIBERNATION_DELAY: Length = Length::seconds(30);
/// The notice of a cut for which a pool or a workload is waiting.
const SHORT_NOTICE: Length = Length::minutes(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cut {
    pub reason: CutReason,
    pub at: Timestamp,
    /// Whether `at` was announced as the end of a notice. Lowering the limit further then does not bring it forward.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_notice: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CutReason {
    /// An edit or a removal of `for` or `until` has left a deadline that is past or close, and that nobody typed.
    TermEdited,
    /// `now` became `when-failed` on a detached machine that has not failed.
    RequestWeakened,
    /// The deadline passed while the pool was frozen.
    Thaw,
    MaxTimeout,
    /// `autoPreserveMax` or `cordonedMax` was lowered.
    Count,
    Budget,
    /// The machine has recovered, and a failed one needed its slot.
    SlotTaken,
    /// The pool needs the machine's place, and may not replace it.
    Displaced,
    /// An automatic hold keeps a volume from moving.
    Volume,
    /// The next scheduled hibernation. This one is only a forecast: it is shown, and ends nothing.
    Hibernation,
}

impl CutReason {
    /// Whether this cut comes later than the deadline that was asked for and replaces it, because that deadline would
    /// have come without notice.
    pub fn replaces_deadline(self) -> bool {
        matches!(self, Self::TermEdited | Self::RequestWeakened | Self::Thaw)
    }

    pub fn ending(self) -> EndReason {
        match self {
            Self::TermEdited | Self::RequestWeakened | Self::Thaw => EndReason::Expired,
            Self::MaxTimeout | Self::Count | Self::Budget => EndReason::LimitLowered,
            Self::SlotTaken => EndReason::SlotTaken,
            Self::Displaced => EndReason::Displaced,
            Self::Volume => EndReason::VolumesPinned,
            Self::Hibernation => EndReason::Hibernation,
        }
    }

    /// In a word or two, for a metric's label.
    pub fn label(self) -> &'static str {
        match self {
            Self::TermEdited => "term edited",
            Self::RequestWeakened => "request weakened",
            Self::Thaw => "pool thawed",
            Self::MaxTimeout => "maxTimeout",
            Self::Count => "count lowered",
            Self::Budget => "budget",
            Self::SlotTaken => "slot taken",
            Self::Displaced => "displaced",
            Self::Volume => "pinned volume",
            Self::Hibernation => "hibernation",
        }
    }

    /// The notice that it gives before a VM is destroyed.
    pub fn notice(self, expiry_warning: Length) -> Length {
        if matches!(self, Self::Displaced | Self::Volume) { SHORT_NOTICE } else { expiry_warning.max(DEBOUNCE) }
    }

    /// What has happened, and how to take it back.
    pub fn explanation(self) -> [&'static str; 2] {
        let ask = "To keep the machine, run `kubectl preserve hold` on it";
        match self {
            Self::TermEdited => ["The request's for or until was changed or removed", "To keep the VM, undo that edit"],
            Self::RequestWeakened => {
                ["The request was changed from now to when-failed", "To keep the VM, set it to now"]
            }
            Self::Thaw => ["The deadline passed while the pool was frozen", "To keep the VM, extend the hold"],
            Self::MaxTimeout => ["The pool's maxTimeout was lowered", "Raising it again restores the deadline"],
            Self::Count => {
                ["The pool's autoPreserveMax or cordonedMax was lowered, and has no room for this hold", ask]
            }
            Self::Budget => ["The pool's budget is new or was lowered, and has no room for this hold", ask],
            Self::SlotTaken => ["The machine recovered, and a failed one has taken its slot (autoPreserveMax)", ask],
            Self::Displaced => [
                "The pool needs the machine's place, and its maxReplacements are in use",
                "To keep the VM, raise maxReplacements or release a replaced machine",
            ],
            Self::Volume => ["The node keeps a volume from moving", ask],
            Self::Hibernation => [
                "The cluster is scheduled to hibernate, which destroys every VM",
                "To keep this one for longer, change the Shoot's hibernation schedule",
            ],
        }
    }
}
