//! The one gate before destruction.
//!
//! A cache can only raise the suspicion that a hold is over. [`evidence`] then names what must be read from an API
//! server, the caller reads it and decides again from what it read, and only a conclusion that survives this gets an
//! [`Confirmed`]. Nothing else can make one, and no hold ends and no machine is deleted or let go without one.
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

use jiff::Timestamp;

use crate::{
    base::{CLOCK_TOLERANCE, Length},
    hold::{
        CutReason, Facts, Fate, Lifecycle, LiveRead,
        reads::{Unconfirmed, have},
    },
};

/// What the facts suggest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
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
pub struct Confirmed(());

/// Whether there is evidence for what the facts suggest. The Node is asked for last, so that it is the freshest.
pub fn evidence(ground: Check, facts: &Facts, now: Timestamp) -> Result<Confirmed, Unconfirmed> {
    let reads = &facts.reads;
    let node = || reads.require(LiveRead::Node);
    let pool = || reads.require(LiveRead::Pool);
    // Nothing on a Node can save a machine whose pool is going, and that must finish even if the Node's cluster has gone.
    let unless_going = |otherwise: &dyn Fn() -> Result<(), Unconfirmed>| match facts.lifecycle {
        Lifecycle::Hibernating | Lifecycle::Deleting if !facts.machine.deleting => pool(),
        Lifecycle::Running | Lifecycle::Moving if !facts.machine.deleting => otherwise(),
        _ => Ok(()),
    };
    match ground {
        Check::Teardown => pool()?,
        Check::Cleanup(fate) if fate.destroys_vm() && !facts.cleanup.is_some_and(|it| it.may_destroy) => {
            return Err(Unconfirmed::Consent);
        }
        Check::Deletion | Check::Cleanup(_) => {}
        Check::OnNode | Check::Ended => unless_going(&node)?,
        Check::Verdict => unless_going(&|| if facts.pool_in_doubt { pool().and_then(|()| node()) } else { node() })?,
        Check::Surplus => reads.require(LiveRead::Members)?,
        Check::Expiry { deadline, cut, clock_lag } => {
            cut.iter().flat_map(|cut| cut.proofs()).try_for_each(|proof| reads.require(*proof))?;
            node()?;
            let slowest = have(reads.clock, LiveRead::Clock)?.min(clock_lag.after(facts.own_clock)).min(now);
            match Length::between(slowest, deadline) {
                Length::ZERO => {}
                left if left <= CLOCK_TOLERANCE => return Err(Unconfirmed::Until(left.after(now))),
                _ => return Err(Unconfirmed::Unavailable(LiveRead::Clock)),
            }
        }
    }
    Ok(Confirmed(()))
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
pub fn evidence_of_absence(absence: Absence, is_work_left: bool) -> Option<Confirmed> {
    (absence != Absence::Unwatched || !is_work_left).then_some(Confirmed(()))
}
