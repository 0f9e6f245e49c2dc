//! One line for people, as it goes into an Event, the log and a case file.

use super::{Caution, EndReason, Fate, Notice, Warning};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub reason: &'static str,
    pub text: String,
    pub is_warning: bool,
}

impl Message {
    /// What whoever asks for a hold is told, unless it is never drained.
    pub const DRAIN_DELETES_LOGS: &str = "Draining a failed node deletes its containers' logs. \
        To keep them, set machine-preserver.io/drain=never";

    /// Whatever names a deadline or an ending also says what that does to the VM, where the `fate` is known.
    pub fn of(notice: &Notice, fate: Option<Fate>) -> Self {
        use EndReason::{Cleanup, Displaced, Expired, LimitLowered, Released, Uncordoned};
        let sequel = match (notice, fate) {
            (
                Notice::Started { .. } | Notice::Moved { .. } | Notice::Warning(Warning::ExpiresSoon { .. }),
                Some(fate),
            ) => {
                format!(". At the end {fate}")
            }
            (Notice::Ended(Expired | Released | Uncordoned | LimitLowered | Cleanup), Some(fate)) => {
                format!(". Now {fate}")
            }
            (Notice::Ended(Displaced), Some(_)) => format!(". Now {}", Fate::LetGo),
            _ => String::new(),
        };
        Self { reason: notice.name(), text: format!("{notice}{sequel}"), is_warning: notice.is_warning() }
    }
}

impl From<&Caution> for Message {
    fn from(caution: &Caution) -> Self {
        Self { reason: caution.name(), text: caution.to_string(), is_warning: true }
    }
}
