//! What can be read live from an API server, and how those reads went for one decision.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Something that is read from an API server, because the cache may be behind. It displays as what failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "camelCase")]
pub enum LiveRead {
    /// The Machine needs no such read, since every write to it names the version that was decided on.
    #[strum(to_string = "its Node cannot be read")]
    Node,
    #[strum(to_string = "the API server's clock does not agree with the controller's")]
    Clock,
    /// The cluster, deployments, sets and policies, which give the pool's life cycle and settings.
    #[strum(to_string = "its pool's objects and policies cannot be read")]
    Pool,
    /// The members of the machine's set and of its deployment's other sets, and then [`LiveRead::Pool`].
    #[strum(to_string = "the machines of its set cannot be read")]
    Members,
    /// The pool's other held or detached machines.
    #[strum(to_string = "the other holds of its pool cannot be read")]
    Holds,
}

/// Whether each read has succeeded, or `None` if it was not tried. In the facts, a read overrides the cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reads {
    outcomes: [Option<bool>; 5],
    /// A time that the API server's clock has passed.
    pub server_time: Option<Timestamp>,
}

impl Reads {
    pub fn outcome(&self, read: LiveRead) -> Option<bool> {
        self.outcomes[read as usize]
    }

    pub fn has(&self, read: LiveRead) -> bool {
        self.outcome(read) == Some(true)
    }

    pub fn set(&mut self, read: LiveRead, has_succeeded: bool) {
        self.outcomes[read as usize] = Some(has_succeeded);
        if read == LiveRead::Members && has_succeeded {
            self.set(LiveRead::Pool, true);
        }
    }

    pub fn only_failures(self) -> Self {
        Self { outcomes: self.outcomes.map(|it| it.filter(|has_succeeded| !has_succeeded)), server_time: None }
    }
}
