//! The Node's `Preserved` condition.

use super::Refusal;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Preserved {
    /// Whether its status is `True`.
    pub held: bool,
    pub reason: String,
    pub message: String,
}

impl Preserved {
    const SIGNATURE: &str = "machine-preserver: ";

    pub(super) fn ours(held: bool, reason: &str, message: &str) -> Self {
        Self { held, reason: reason.into(), message: format!("{}{message}", Self::SIGNATURE) }
    }

    pub(super) fn refused(refusal: Refusal) -> Self {
        Self::ours(false, refusal.name(), &format!("not held: {refusal}"))
    }

    pub(super) fn is_ours(&self) -> bool {
        self.message.starts_with(Self::SIGNATURE)
    }
}
