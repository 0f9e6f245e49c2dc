//! The outcome of the election, as the other tasks see it.

use tokio::{sync::watch, time::Instant};

/// Until when this replica may write.
#[derive(Default)]
pub struct Leadership(watch::Sender<Option<Instant>>);

fn is_ahead(end: Option<Instant>) -> bool {
    end.is_some_and(|end| Instant::now() < end)
}

impl Leadership {
    /// Asked before each write, so a process that was paused past its term sends nothing when it wakes.
    pub fn is_held(&self) -> bool {
        is_ahead(*self.0.borrow())
    }

    pub(super) fn hold_until(&self, end: Instant) {
        self.0.send_replace(Some(end));
    }

    pub(super) fn give_up(&self) {
        self.0.send_replace(None);
    }

    pub async fn gained(&self) {
        let _ = self.0.subscribe().wait_for(|end| is_ahead(*end)).await;
    }

    pub async fn lost(&self) {
        let mut terms = self.0.subscribe();
        while let Some(end) = { Some(*terms.borrow_and_update()).filter(|end| is_ahead(*end)).flatten() } {
            let _ = tokio::time::timeout_at(end, terms.changed()).await;
        }
    }
}
