//! What a person can order of a running hold: drain the node now, or return the machine to service.
//!
//! An order is an annotation on the Node or the Machine. Its value is the start of the hold that it is for, so it
//! cannot apply to a later hold.

use jiff::Timestamp;

use crate::base::parse_deadline;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Drain,
    /// Goes with a drain: it is as hard as the mode `force`.
    Force,
    Return,
    /// Goes with a return: a full set may lose another machine to make room for this one.
    MakeRoom,
}

impl Order {
    pub const ALL: [Self; 4] = [Self::Drain, Self::Force, Self::Return, Self::MakeRoom];

    pub fn key(self) -> &'static str {
        match self {
            Self::Drain => "machine-preserver.io/drain-now",
            Self::Force => "machine-preserver.io/drain-by-force",
            Self::Return => "machine-preserver.io/return",
            Self::MakeRoom => "machine-preserver.io/make-room",
        }
    }

    /// Whether an order with this value is for the hold that started then.
    pub fn is_for(value: &str, start: Timestamp) -> bool {
        parse_deadline(value) == Some(start)
    }
}
