//! The outcome of the election, as the other tasks see it.

use tokio::{sync::watch, time::Instant};

/// Whether this replica may write.
#[derive(Default)]
pub struct Leadership(watch::Sender<Term>);

#[derive(Clone, Copy, Default)]
enum Term {
    #[default]
    None,
    Until(Instant),
    Unopposed,
}

impl Term {
    fn is_running(self) -> bool {
        match self {
            Self::None => false,
            Self::Until(end) => Instant::now() < end,
            Self::Unopposed => true,
        }
    }
}

impl Leadership {
    /// Asked before each write, so a process that was paused past its term sends nothing when it wakes.
    pub fn is_held(&self) -> bool {
        self.0.borrow().is_running()
    }

    /// Leads without an election.
    pub fn assume(&self) {
        self.0.send_replace(Term::Unopposed);
    }

    pub(super) fn hold_until(&self, end: Instant) {
        self.0.send_replace(Term::Until(end));
    }

    pub(super) fn give_up(&self) {
        self.0.send_replace(Term::None);
    }

    pub async fn gained(&self) {
        let _ = self.0.subscribe().wait_for(|term| term.is_running()).await;
    }

    pub async fn lost(&self) {
        let mut terms = self.0.subscribe();
        loop {
            let term = *terms.borrow_and_update();
            match term {
                _ if !term.is_running() => return,
                Term::Until(end) => drop(tokio::time::timeout_at(end, terms.changed()).await),
                _ => drop(terms.changed().await),
            }
        }
    }
}
