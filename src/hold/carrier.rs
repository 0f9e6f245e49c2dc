//! The two objects on which a request can be written.

use jiff::Timestamp;

use super::{EffectiveRequest, Hold, Record};

/// Which of a machine's two objects carries a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carrier {
    Node,
    Machine,
}

impl Carrier {
    pub fn name(self) -> &'static str {
        match self {
            Self::Node => "node",
            Self::Machine => "machine",
        }
    }

    pub fn other(self) -> Self {
        if self == Self::Node { Self::Machine } else { Self::Node }
    }

    /// The request on this object, as the controller last saw it.
    pub fn recorded(self, record: &Record) -> &EffectiveRequest {
        if self == Self::Node { &record.requests.node } else { &record.requests.machine }
    }

    /// Its part of [`Hold::joined_late`].
    pub(super) fn joined_late(self, hold: &Hold) -> Option<Timestamp> {
        let [machine, node] = hold.joined_late;
        if self == Self::Node { node } else { machine }
    }
}
