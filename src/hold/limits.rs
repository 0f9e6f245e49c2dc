//! Counts a pool's holds, and says what its limits allow.
//!
//! A step reserves its slot under the same lock as its decision, so counts hold under parallel workers. If its write
//! fails, the slot stays reserved until the machine has been read, and no hold gives way for it.
//!
//! A lower count or budget ends a hold only if the written value is below the one that admitted that hold, and a first
//! budget counts as a lower one. A machine whose Node has never been seen counts toward a budget's `machines` only.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Addendum, Hold, Record, Refusal, Resources, Setting, Settings, Trigger, record::is_default};

/// The count and the budget in force at some moment. This is part of a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    count: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    budget: Resources,
}

impl Limits {
    /// Those for a hold with this trigger. A request is subject to none once it is granted.
    pub(super) fn of(trigger: Trigger, settings: &Settings) -> Option<Self> {
        let budget = settings.budget.iter().map(|(name, limit)| (name.clone(), limit.value)).collect();
        Some(Self { count: count_limit(trigger, settings)?.0.value, budget: Resources(budget) })
    }

    /// A lower budget that a pool fits into admits its holds anew. Usage that rises past it later is then no lowering.
    pub(super) fn readmit(&mut self, usage: &Usage, settings: &Settings) {
        let mut budget: BTreeMap<String, u64> = self.budget.0.iter().map(|(name, n)| (name.clone(), *n)).collect();
        for (name, limit) in &settings.budget {
            if self.is_above(name, limit.value) && usage.total_of(name) <= limit.value.into() {
                budget.insert(name.clone(), limit.value);
            }
        }
        self.budget = Resources(budget.into());
    }

    fn is_above(&self, resource: &str, limit: u64) -> bool {
        self.budget.0.get(resource).is_none_or(|admitted| limit < *admitted)
    }
}

/// What one machine takes from its pool's limits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    hold: Option<(Trigger, Timestamp, Resources)>,
    detached: bool,
    /// Whether a write that detaches it, or hands it back, may yet fail.
    is_moving: bool,
    /// Whether its hold is the pool manager's own, which no count of ours has admitted.
    is_inherited: bool,
    /// `None` for a request, and for a hold that an earlier release started.
    admitted_under: Option<Box<Limits>>,
}

impl Claim {
    /// What a machine with this record takes. One that is being deleted no longer counts as detached.
    pub fn of(record: &Record, deleting: bool) -> Self {
        Self {
            hold: record.hold().map(|hold| (hold.trigger, hold.deadline, hold.size.clone())),
            detached: record.placement.is_outside() && !deleting,
            is_moving: false,
            is_inherited: record.hold().is_some_and(|hold| hold.adopted.is_some() && hold.adopted != hold.peer_edit),
            admitted_under: None,
        }
    }

    /// With what the addendum says of the hold's admission.
    #[must_use]
    pub fn with(self, addendum: &Addendum) -> Self {
        Self { admitted_under: addendum.admitted_under.clone().map(Box::new), ..self }
    }

    /// What it reserves for a write that would give it the `next` claim.
    #[must_use]
    pub fn reserve(self, next: Self) -> Self {
        Self { is_moving: self.detached != next.detached, ..self.or(next) }
    }

    /// What it takes while a write is under way, which may or may not land.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        let hold = match (self.hold, other.hold) {
            (Some((trigger, deadline, mut size)), Some((.., other))) => {
                size.0.include(&other.0);
                Some((trigger, deadline, size))
            }
            (one, other) => one.or(other),
        };
        Self {
            hold,
            detached: self.detached || other.detached,
            is_moving: false,
            is_inherited: self.is_inherited || other.is_inherited,
            admitted_under: self.admitted_under.or(other.admitted_under),
        }
    }
}

/// The holds of one pool. Admitting or counting one takes no pass over the others.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    claims: BTreeMap<String, Claim>,
    /// The holds that nobody asked for, in the order in which a lowered limit ends them.
    unasked: BTreeSet<(Timestamp, String)>,
    by_trigger: BTreeMap<Trigger, u32>,
    detached: u32,
    total: BTreeMap<String, u128>,
}

impl Usage {
    /// Replaces what `machine` takes. Returns whether that changed anything.
    pub fn set(&mut self, machine: &str, claim: Claim) -> bool {
        let old = self.claims.remove(machine).unwrap_or_default();
        let changed = old != claim;
        self.detached = self.detached - u32::from(old.detached) + u32::from(claim.detached);
        if let Some((trigger, deadline, size)) = old.hold {
            *self.by_trigger.entry(trigger).or_default() -= 1;
            self.unasked.remove(&(deadline, machine.to_owned()));
            for (name, amount) in size.0.iter() {
                *self.total.entry(name.clone()).or_default() -= u128::from(*amount);
            }
        }
        if let Some((trigger, deadline, size)) = &claim.hold {
            *self.by_trigger.entry(*trigger).or_default() += 1;
            if !trigger.is_manual() && !claim.is_inherited {
                self.unasked.insert((*deadline, machine.to_owned()));
            }
            for (name, amount) in size.0.iter() {
                *self.total.entry(name.clone()).or_default() += u128::from(*amount);
            }
        }
        if claim != Claim::default() {
            self.claims.insert(machine.to_owned(), claim);
        }
        changed
    }

    /// How many holds have this trigger.
    pub fn count(&self, trigger: Trigger) -> u32 {
        self.by_trigger.get(&trigger).copied().unwrap_or(0)
    }

    /// How many holds there are.
    pub fn holds(&self) -> u32 {
        self.by_trigger.values().sum()
    }

    /// How many machines are out of their set.
    pub fn detached(&self) -> u32 {
        self.detached
    }

    /// The size of all holds together.
    pub fn total(&self) -> Resources {
        Resources(self.total.iter().map(|(name, n)| (name.clone(), u64::try_from(*n).unwrap_or(u64::MAX))).collect())
    }

    pub fn claim(&self, machine: &str) -> Option<&Claim> {
        self.claims.get(machine)
    }

    fn hold_of(&self, machine: &str) -> Option<&(Trigger, Timestamp, Resources)> {
        self.claims.get(machine)?.hold.as_ref()
    }

    fn total_of(&self, resource: &str) -> u128 {
        self.total.get(resource).copied().unwrap_or(0)
    }

    /// Why the limits do not allow a new hold on `machine`. Whatever it has reserved already does not count against it.
    pub(super) fn refuses(
        &self,
        machine: &str,
        trigger: Trigger,
        size: impl Fn() -> Resources,
        settings: &Settings,
    ) -> Option<Refusal> {
        let own = self.hold_of(machine);
        if let Some((limit, refusal)) = count_limit(trigger, settings) {
            let others = self.count(trigger) - u32::from(own.is_some_and(|(own, ..)| *own == trigger));
            if others >= limit.value {
                return Some(refusal);
            }
        }
        let over = settings.budget.iter().any(|(name, limit)| {
            let others = self.total_of(name) - own.map_or(0, |(_, _, size)| u128::from(size.get(name)));
            let share = size().get(name);
            share > 0 && others + u128::from(share) > u128::from(limit.value)
        });
        over.then_some(Refusal::OverBudget)
    }

    /// Whether `machine` may leave its set.
    pub(super) fn may_detach(&self, machine: &str, settings: &Settings) -> bool {
        let own = self.claims.get(machine).is_some_and(|claim| claim.detached);
        self.detached - u32::from(own) < settings.max_replacements.value
    }

    /// Whether a replacement may be free in a moment: its machine is about to go, or has only reserved it.
    pub(super) fn frees_replacement(&self) -> bool {
        self.claims.values().any(|claim| claim.is_moving || (claim.detached && claim.hold.is_none()))
    }

    /// Whether a lowered count or budget has no room for this hold. Of the holds that a higher value admitted, those
    /// with the earliest deadlines go first.
    pub(super) fn ends(&self, machine: &str, hold: &Hold, settings: &Settings) -> bool {
        let Some((limit, _)) = count_limit(hold.trigger, settings) else { return false };
        let Some(own @ Claim { hold: Some((trigger, deadline, _)), is_inherited: false, .. }) =
            self.claims.get(machine)
        else {
            return false;
        };
        // `share` is what a claim takes of a limit, and nothing if that limit was not lowered for it.
        let must_go = |excess: u128, share: &dyn Fn(&Claim) -> u128| {
            let earlier = || self.unasked.range(..(*deadline, machine.to_owned()));
            excess > 0
                && share(own) > 0
                && earlier().filter_map(|(_, name)| self.claims.get(name)).map(share).sum::<u128>() < excess
        };
        let of_count = |claim: &Claim| {
            let is_alike = claim.hold.as_ref().is_some_and(|(other, ..)| other == trigger);
            u128::from(is_alike && claim.admitted_under.as_ref().is_none_or(|admitted| limit.value < admitted.count))
        };
        let over_count = settings.problems.is_empty()
            && was_lowered(limit, hold)
            && must_go(self.count(*trigger).saturating_sub(limit.value).into(), &of_count);
        let over_budget = settings.budget.iter().any(|(name, limit)| {
            let of_budget = |claim: &Claim| match (&claim.hold, &claim.admitted_under) {
                (Some((.., size)), Some(admitted)) if admitted.is_above(name, limit.value) => size.get(name).into(),
                _ => 0,
            };
            must_go(self.total_of(name).saturating_sub(limit.value.into()), &of_budget)
        });
        *trigger == hold.trigger && (over_count || over_budget)
    }
}

fn count_limit(trigger: Trigger, settings: &Settings) -> Option<(&Setting<u32>, Refusal)> {
    match trigger {
        Trigger::Automatic => Some((&settings.auto_preserve_max, Refusal::CountFull)),
        Trigger::Cordon => Some((&settings.cordoned_max, Refusal::CordonCountFull)),
        Trigger::Now | Trigger::WhenFailed => None,
    }
}

/// Whether somebody chose this count for this hold. A weaker source that merely shows again, because the one that
/// admitted the hold was deleted, lowers nothing.
fn was_lowered(limit: &Setting<u32>, hold: &Hold) -> bool {
    limit.source.as_ref().is_some_and(|source| {
        hold.terms.admitted_by.as_ref().is_none_or(|admitted_by| source <= admitted_by)
            || source.created.is_some_and(|created| created > hold.start)
    })
}
