//! The one gate before destruction.
//!
//! A cache can only raise the suspicion that a hold is over. [`evidence`] then names what must be read from an API
//! server, the caller reads it and decides again from what it read, and only a conclusion that survives this gets an
//! [`Evidence`]. Nothing else can make one, and no hold ends and no machine is deleted or let go without one.
//!
//! | Read live | Before |
//! |---|---|
//! | The Node | Every ending but a teardown, a cleanup or the Machine's deletion; a verdict; an earlier deadline |
//! | The API server's clock | An expiry, which needs our clock too, less the lag that ours had when the hold started |
//! | The cluster, deployments, sets and policies | A teardown; an ending by a pool's cut; a verdict while the cache may lack the settings |
//! | Those, and the members of the set and its siblings | A displacement; a hand-back; detaching a machine that has not failed |
//! | The pool's other holds | An ending by a cut that depends on them |
//!
//! A hold that starts or runs needs no read. A read that keeps failing is told as `EndingWaits` and tried again, and
//! `guard-until` keeps the guard up meanwhile. If the Node first becomes unreadable at the deadline, the pool manager
//! can win that race. A 404 that is not the API server's own is an outage.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{CutReason, Facts, Fate, Length, Lifecycle};

/// Clocks that differ by more than this disagree. Below it, an ending just waits for the slower one.
pub const CLOCK_TOLERANCE: Length = Length::seconds(5);

/// Something that is read live before an ending.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Proof {
    /// The machine's Node. Its Machine needs no read, since every write names the version that was decided on.
    Node,
    /// The API server's time.
    Clock,
    /// The cluster, deployments, sets and policies, which give the pool's life cycle and settings.
    Pool,
    /// The members of the machine's set and of its siblings, and then [`Proof::Pool`].
    Members,
    /// The pool's other held or detached machines.
    Holds,
}

impl fmt::Display for Proof {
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

    fn require(&self, proof: Proof) -> Result<(), Lack> {
        match proof {
            Proof::Node => have(self.node, proof),
            Proof::Clock => have(self.clock, proof).map(drop),
            Proof::Pool => have(self.pool, proof),
            Proof::Members => have(self.members, proof),
            Proof::Holds => have(self.holds, proof),
        }
    }

    /// Notes how a read went. [`Proof::Clock`] can only fail this way, since it is done when there is a time.
    pub fn set(&mut self, proof: Proof, read: Read) {
        match proof {
            Proof::Node => self.node = read,
            Proof::Clock => self.clock = Read::Failed,
            Proof::Pool => self.pool = read,
            Proof::Holds => self.holds = read,
            Proof::Members => (self.members, self.pool) = (read, if read == Read::Failed { self.pool } else { read }),
        }
    }
}

/// What the facts suggest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ground {
    /// The deadline has passed: the hold's own, or that of this cut.
    Expiry { deadline: Timestamp, cut: Option<CutReason>, clock_lag: Length },
    /// The Node shows a release, an uncordon, a recovery, an earlier deadline or its own removal, or is not there.
    OnNode,
    /// The Machine has a deletionTimestamp, which cannot be taken back.
    Deletion,
    /// The pool or the cluster is being deleted, or hibernates.
    Teardown,
    /// A person runs `cleanup`, and the machine would have this fate.
    Cleanup(Fate),
    /// The set is over its size, and cannot shrink without this machine. For one that returns: it has room.
    Surplus,
    /// The machine has failed, and nothing holds it.
    Verdict,
    /// The hold is over, and no new request has come since.
    Ended,
}

/// Shows that [`evidence`] has agreed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Evidence(());

/// Why there is no evidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lack {
    /// Read this, and ask again.
    Unread(Proof),
    /// This cannot be had for now.
    Unavailable(Proof),
    /// Ask again then.
    Until(Timestamp),
    /// Nobody has agreed that a cleanup destroys machines.
    Consent,
}

/// Whether there is evidence for what the facts suggest. The Node is asked for last, so that it is the freshest.
pub(super) fn evidence(ground: Ground, facts: &Facts, now: Timestamp) -> Result<Evidence, Lack> {
    let reads = &facts.reads;
    let node = || reads.require(Proof::Node);
    let pool = || reads.require(Proof::Pool);
    // Nothing on a Node can save a machine whose pool is going, and that must finish even if the Node's cluster has gone.
    let unless_going = |otherwise: &dyn Fn() -> Result<(), Lack>| match facts.lifecycle {
        Lifecycle::Hibernating | Lifecycle::Deleting if !facts.machine.deleting => pool(),
        Lifecycle::Running | Lifecycle::Moving if !facts.machine.deleting => otherwise(),
        _ => Ok(()),
    };
    match ground {
        Ground::Teardown => pool()?,
        Ground::Cleanup(fate) if fate.destroys_vm() && !facts.cleanup.is_some_and(|it| it.may_destroy) => {
            return Err(Lack::Consent);
        }
        Ground::Deletion | Ground::Cleanup(_) => {}
        Ground::OnNode | Ground::Ended => unless_going(&node)?,
        Ground::Verdict => unless_going(&|| if facts.pool_in_doubt { pool().and_then(|()| node()) } else { node() })?,
        Ground::Surplus => reads.require(Proof::Members)?,
        Ground::Expiry { deadline, cut, clock_lag } => {
            cut.iter().flat_map(|cut| cut.proofs()).try_for_each(|proof| reads.require(*proof))?;
            node()?;
            let slowest = have(reads.clock, Proof::Clock)?.min(clock_lag.after(facts.own_clock)).min(now);
            match Length::between(slowest, deadline) {
                Length::ZERO => {}
                left if left <= CLOCK_TOLERANCE => return Err(Lack::Until(left.after(now))),
                _ => return Err(Lack::Unavailable(Proof::Clock)),
            }
        }
    }
    Ok(Evidence(()))
}

/// Why an object seems to be gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absence {
    /// A watch has dropped it, or a list has left it out. It may only have lost the label that they select by.
    Unwatched,
    /// The same, and it had a deletionTimestamp.
    Deleted,
    /// The API server has answered a read of it with `NotFound`, or has shown another object under its name.
    NotFound,
}

/// Whether an object may be forgotten. If we have anything left to do to it, that would leak its marks or its VM.
pub fn evidence_of_absence(absence: Absence, is_work_left: bool) -> Option<Evidence> {
    (absence != Absence::Unwatched || !is_work_left).then_some(Evidence(()))
}

fn have<T>(read: Read<T>, proof: Proof) -> Result<T, Lack> {
    match read {
        Read::NotTried => Err(Lack::Unread(proof)),
        Read::Failed => Err(Lack::Unavailable(proof)),
        Read::Done(value) => Ok(value),
    }
}
