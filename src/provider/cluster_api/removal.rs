//! Whether a set with a surplus is stuck on a machine that the guard keeps. No mark makes a machine its set's last
//! choice here, and a refused DELETE leaves no trace on it, so this repeats the set's own ranking.
//!
//! A held machine that the ranking picks is detached after 3 s. If the set still has a surplus after 30 s, a machine
//! that may be its pick is detached too, but never displaced.

use jiff::Timestamp;

use crate::{
    base::Length,
    hold::Status,
    model::{DeletePolicy, Fleet, Machine, Set},
};

/// A set removes a machine within a second of having one too many.
const REMOVAL_DELAY: Length = Length::seconds(3);
/// Another version of Cluster API may rank differently, and must not stay stuck for that.
const DELAY_BEFORE_A_GUESS: Length = Length::seconds(30);

/// The removal rank of a machine that its set has nothing against.
pub const HEALTHY_RANK: u8 = 3;
/// That of one that is known to be bad, or has no Node yet.
pub const UNHEALTHY_RANK: u8 = 2;

pub struct Pick {
    /// From when the set counts as stuck on the machine.
    pub from: Timestamp,
    pub is_a_guess: bool,
}

fn is_guarded(machine: &Machine) -> bool {
    machine.is_held() || (machine.is_asked_for() && machine.status == Status::Unhealthy)
}

pub fn pick(fleet: &Fleet, machine: &Machine) -> Option<Pick> {
    let set = machine.set().filter(|_| is_guarded(machine) && !machine.is_changing_sets)?;
    let ((surplus, since), Set { delete_policy, has_acted, .. }) = (fleet.surplus(set)?, fleet.set(set)?);
    let members = || fleet.members(set).filter(|member| !member.is_changing_sets);
    let is_ahead = |other: &Machine| {
        // Only healthy machines are ranked by age.
        let by_age = match (delete_policy, machine.removal_rank) {
            (DeletePolicy::Oldest, HEALTHY_RANK) => other.meta.created.cmp(&machine.meta.created),
            (DeletePolicy::Newest, HEALTHY_RANK) => machine.meta.created.cmp(&other.meta.created),
            _ => std::cmp::Ordering::Equal,
        };
        other.removal_rank.cmp(&machine.removal_rank).then(by_age).then(other.meta.name.cmp(&machine.meta.name)).is_lt()
    };
    let has_no_choice = members().filter(|member| !is_guarded(member)).count() < surplus;
    if (*has_acted || has_no_choice) && members().filter(|other| is_ahead(other)).count() < surplus {
        return Some(Pick { from: REMOVAL_DELAY.after(since), is_a_guess: false });
    }
    let is_surely_ahead =
        |other: &&Machine| other.removal_rank < machine.removal_rank || (is_guarded(other) && is_ahead(other));
    (*has_acted && members().filter(is_surely_ahead).count() < surplus)
        .then(|| Pick { from: DELAY_BEFORE_A_GUESS.after(since), is_a_guess: true })
}
