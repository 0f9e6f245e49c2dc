//! What the rules of a state leave to do, besides storing the record.

use super::confirm::{Confirmed, Unconfirmed};
use crate::hold::Refusal;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FollowUp {
    None,
    /// An ending is due, and cannot be confirmed yet.
    Waits(Unconfirmed),
    /// A cordoned node cannot be held. Nobody asked about it, so only an Event says so.
    CordonRefused(Refusal),
    /// The hold has just ended. The write that stores this may also remove the Machine's request.
    Ended {
        withdraws_request: bool,
    },
    /// Clean the Node, perhaps of its request too, and only then forget the hold.
    Forget {
        withdraws_request: bool,
    },
    Delete(Confirmed),
}
