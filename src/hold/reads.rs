//! What can be read live from an API server, and what has been read for one decision.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Something that is read live before an ending.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LiveRead {
    /// The machine's Node. Its Machine needs no read, since every write names the version that was decided on.
    Node,
    /// The API server's time.
    Clock,
    /// The cluster, deployments, sets and policies, which give the pool's life cycle and settings.
    Pool,
    /// The members of the machine's set and of its siblings, and then [`LiveRead::Pool`].
    Members,
    /// The pool's other held or detached machines.
    Holds,
}

impl fmt::Display for LiveRead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Node => "its Node cannot be read",
            Self::Clock => "the API server's clock does not agree with the controller's",
            Self::Pool => "its pool's objects and policies cannot be read",
            Self::Members => "the machines of its set cannot be read",
            Self::Holds => "the other holds of its pool cannot be read",
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Read<T = ()> {
    #[default]
    NotTried,
    Failed,
    Done(T),
}

/// What has just been read live. The facts show what those reads said, in place of the cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reads {
    pub node: Read,
    /// A time that the API server's clock has passed.
    pub clock: Read<Timestamp>,
    pub pool: Read,
    pub members: Read,
    pub holds: Read,
}

impl Reads {
    pub fn only_failures(self) -> Self {
        fn kept<T: PartialEq>(read: &Read<T>) -> Read<T> {
            if *read == Read::Failed { Read::Failed } else { Read::NotTried }
        }
        Self {
            node: kept(&self.node),
            clock: kept(&self.clock),
            pool: kept(&self.pool),
            members: kept(&self.members),
            holds: kept(&self.holds),
        }
    }

    pub fn require(&self, proof: LiveRead) -> Result<(), Unconfirmed> {
        match proof {
            LiveRead::Node => have(self.node, proof),
            LiveRead::Clock => have(self.clock, proof).map(drop),
            LiveRead::Pool => have(self.pool, proof),
            LiveRead::Members => have(self.members, proof),
            LiveRead::Holds => have(self.holds, proof),
        }
    }

    /// Notes how a read went. [`LiveRead::Clock`] can only fail this way, since it is done when there is a time.
    pub fn set(&mut self, proof: LiveRead, read: Read) {
        match proof {
            LiveRead::Node => self.node = read,
            LiveRead::Clock => self.clock = Read::Failed,
            LiveRead::Pool => self.pool = read,
            LiveRead::Holds => self.holds = read,
            LiveRead::Members => {
                (self.members, self.pool) = (read, if read == Read::Failed { self.pool } else { read })
            }
        }
    }
}

/// Why there is no evidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unconfirmed {
    /// Read this, and ask again.
    Unread(LiveRead),
    /// This cannot be had for now.
    Unavailable(LiveRead),
    /// Ask again then.
    Until(Timestamp),
    /// Nobody has agreed that a cleanup destroys machines.
    Consent,
}

pub fn have<T>(read: Read<T>, proof: LiveRead) -> Result<T, Unconfirmed> {
    match read {
        Read::NotTried => Err(Unconfirmed::Unread(proof)),
        Read::Failed => Err(Unconfirmed::Unavailable(proof)),
        Read::Done(value) => Ok(value),
    }
}
