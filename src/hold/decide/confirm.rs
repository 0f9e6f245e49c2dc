//! The one gate before destruction.
//!
//! A cache can only suggest that a hold is over. [`confirm`] names what must be read from an API server, the caller
//! reads it and decides again, and only a conclusion that survives this gets a [`Confirmed`]. No hold ends, and no
//! machine is deleted or let go, without one. A hold that starts or runs needs no read.
//!
//! A read that keeps failing raises the warning `EndingWaits`, and `guard-until` keeps the guard up meanwhile. If the
//! Node first becomes unreadable at the deadline, the pool manager can win that race.

use jiff::Timestamp;

use super::given::{Given, OrRead};
use crate::{
    base::{CLOCK_TOLERANCE, Length},
    hold::{CutReason, Fate, Lifecycle, LiveRead},
};

/// What the cached facts suggest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    /// The deadline has passed: the hold's own, or that of this cut.
    Expiry { deadline: Timestamp, cut: Option<CutReason>, clock_lag: Length },
    /// The Node shows a release, an uncordon, a recovery, an earlier deadline, its own removal, or no new request.
    OnNode,
    /// The Machine has a deletionTimestamp, which cannot be taken back.
    Deletion,
    /// The pool or the cluster is being deleted, or hibernates.
    Teardown,
    /// A person runs `cleanup`, and the machine would have this fate.
    Cleanup(Fate),
    /// The set cannot shrink without this machine, or has room for a machine that returns.
    SetSize,
    /// The machine has failed, and nothing holds it.
    Verdict,
}

/// Only [`confirm`] can make this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Confirmed(());

/// Why a check has not passed. The variants are sorted by importance, and only the first is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unconfirmed {
    ReadFailed(LiveRead),
    /// The slowest clock reaches the deadline then.
    Until(Timestamp),
    /// `cleanup` was run without `--yes`.
    NoConsent,
}

pub fn confirm(given: &Given, check: Check) -> OrRead<Result<Confirmed, Unconfirmed>> {
    for read in reads_for(given, check) {
        if !given.reads.outcome(read).ok_or(read)? {
            return Ok(Err(Unconfirmed::ReadFailed(read)));
        }
    }
    Ok(match check {
        Check::Cleanup(fate) if fate.destroys_vm() && !given.cleanup.is_some_and(|it| it.may_destroy) => {
            Err(Unconfirmed::NoConsent)
        }
        Check::Expiry { deadline, clock_lag, .. } => {
            // Our own clock must agree too, less the lag that it had when the hold started.
            let clocks = [given.reads.server_time.unwrap_or_default(), clock_lag.after(given.own_clock)];
            match Length::between(clocks.into_iter().fold(given.now, Timestamp::min), deadline) {
                Length::ZERO => Ok(Confirmed(())),
                left if left <= CLOCK_TOLERANCE => Err(Unconfirmed::Until(left.after(given.now))),
                _ => Err(Unconfirmed::ReadFailed(LiveRead::Clock)),
            }
        }
        _ => Ok(Confirmed(())),
    })
}

/// [`confirm`], for a step that can be put off without a warning.
pub fn is_confirmed(given: &Given, check: Check) -> OrRead<bool> {
    Ok(confirm(given, check)?.is_ok())
}

/// What a check must read live. The Node is read after the pool, so that it is the freshest.
fn reads_for(given: &Given, check: Check) -> Vec<LiveRead> {
    use LiveRead::{Clock, Holds, Members, Node, Pool};
    match check {
        Check::Deletion | Check::Cleanup(_) => vec![],
        Check::Teardown => vec![Pool],
        Check::SetSize => vec![Members],
        Check::Expiry { cut, .. } => match cut {
            None | Some(CutReason::TermEdited | CutReason::RequestWeakened | CutReason::Thaw) => vec![Node, Clock],
            Some(CutReason::MaxTimeout | CutReason::Volume | CutReason::Hibernation) => vec![Pool, Node, Clock],
            Some(CutReason::Count | CutReason::Budget | CutReason::SlotTaken) => vec![Holds, Pool, Node, Clock],
            Some(CutReason::Displaced) => vec![Holds, Members, Node, Clock],
        },
        _ if given.machine.deleting || given.lifecycle == Lifecycle::Uninstalling => vec![],
        // Nothing on a Node can save a machine whose pool is going, and the Node's cluster may be gone already.
        _ if given.lifecycle.is_going() => vec![Pool],
        Check::Verdict if given.pool_in_doubt => vec![Pool, Node],
        Check::OnNode | Check::Verdict => vec![Node],
    }
}
