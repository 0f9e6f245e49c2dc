//! Counts a pool's holds, and says what its limits allow.
//!
//! A step reserves its slot under the same lock as its decision, so counts hold under parallel workers. If its write
//! fails, the slot stays reserved until the machine has been read, and no hold gives way for it.
//!
//! A machine whose Node has never been seen counts toward a budget's `machines` only.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{
    admission::Admission,
    settings::{Setting, Settings},
};
use crate::{
    base::Resources,
    hold::{Condition, CutReason, Hold, Record, Refusal, Trigger},
};

/// What one machine takes from its pool's limits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    hold: Option<Box<Held>>,
    detached: bool,
    /// Whether a write that changes the machine's standing with its set may yet fail.
    is_moving: bool,
    /// The set in which it has been given a place.
    returns_to: Option<String>,
    /// Whether a person lets a set shed another machine for this one.
    makes_room: bool,
}

/// What the limits need to know of a running hold.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Held {
    trigger: Trigger,
    /// The deadline before any cut.
    granted: Timestamp,
    size: Resources,
    admission: Option<Admission>,
    cuts: Vec<CutReason>,
    takes_slot_of: Option<String>,
    /// Whether the write that starts it may yet fail.
    is_reserved: bool,
    /// Whether it is well again, if only since a moment.
    is_recovered: bool,
    is_deleting: bool,
}

impl Held {
    /// Whether it is about to end for another reason than a lowered limit, so that no other hold need end in its place.
    fn is_leaving(&self) -> bool {
        use CutReason::{Budget, Count, Hibernation, MaxTimeout};
        self.is_deleting || self.cuts.iter().any(|reason| !matches!(reason, Count | Budget | MaxTimeout | Hibernation))
    }
}

impl Claim {
    /// What a machine with this record takes. One that is being deleted no longer counts as detached.
    pub fn of(record: &Record, is_deleting: bool) -> Self {
        let held = |hold: &Hold| Held {
            trigger: hold.trigger,
            granted: hold.granted(),
            size: hold.size.clone(),
            admission: hold.admission.clone(),
            cuts: hold.cuts.iter().map(|cut| cut.reason).collect(),
            takes_slot_of: hold.takes_slot_of.clone(),
            is_reserved: false,
            is_recovered: hold.condition != Condition::Healthy && !hold.condition.is_down() && !hold.at_risk,
            is_deleting,
        };
        Self {
            hold: record.hold().map(held).map(Box::new),
            detached: record.placement.is_outside() && !is_deleting,
            is_moving: false,
            returns_to: record.placement.destination().filter(|_| !is_deleting).map(|origin| origin.set.clone()),
            makes_room: record.hold().is_some_and(|hold| hold.orders.makes_room),
        }
    }

    /// What to reserve while a write that would give the machine the `next` claim may or may not land. The write
    /// `changes_ranking` if it may change which member the machine's set removes first.
    pub fn reserve(self, next: Self, changes_ranking: bool) -> Self {
        let hold = match (self.hold, next.hold) {
            (Some(mut hold), Some(other)) => {
                hold.size.0.include(&other.size.0);
                hold.is_recovered &= other.is_recovered;
                // A cut that is being withdrawn frees no slot.
                hold.cuts.retain(|reason| other.cuts.contains(reason));
                Some(hold)
            }
            (None, Some(new)) => Some(Box::new(Held { is_reserved: true, ..*new })),
            (old, None) => old,
        };
        Self {
            hold,
            detached: self.detached || next.detached,
            is_moving: changes_ranking || self.detached != next.detached,
            returns_to: self.returns_to.or(next.returns_to),
            makes_room: self.makes_room || next.makes_room,
        }
    }
}

/// The holds of one pool. Admitting or counting one takes no pass over the others.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    claims: BTreeMap<String, Claim>,
    /// The holds that count against a limit, earliest deadline first. That is how they give way.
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
        if let Some(hold) = old.hold {
            *self.by_trigger.entry(hold.trigger).or_default() -= 1;
            self.unasked.remove(&(hold.granted, machine.to_owned()));
            for (name, amount) in hold.size.0.iter() {
                *self.total.entry(name.clone()).or_default() -= u128::from(*amount);
            }
        }
        if let Some(hold) = &claim.hold {
            *self.by_trigger.entry(hold.trigger).or_default() += 1;
            self.unasked.extend(hold.admission.as_ref().map(|_| (hold.granted, machine.to_owned())));
            for (name, amount) in hold.size.0.iter() {
                *self.total.entry(name.clone()).or_default() += u128::from(*amount);
            }
        }
        if claim != Claim::default() {
            self.claims.insert(machine.to_owned(), claim);
        }
        changed
    }

    pub fn count(&self, trigger: Trigger) -> u32 {
        self.by_trigger.get(&trigger).copied().unwrap_or(0)
    }

    pub fn holds(&self) -> u32 {
        self.by_trigger.values().sum()
    }

    pub fn detached(&self) -> u32 {
        self.detached
    }

    pub fn total(&self) -> Resources {
        Resources(self.total.iter().map(|(name, n)| (name.clone(), u64::try_from(*n).unwrap_or(u64::MAX))).collect())
    }

    pub fn claim(&self, machine: &str) -> Option<&Claim> {
        self.claims.get(machine)
    }

    /// The machines that take anything from the limits.
    pub fn machines(&self) -> impl Iterator<Item = &str> {
        self.claims.keys().map(String::as_str)
    }

    /// The machines that have been given a place in this set, and have not settled in it yet.
    pub fn returning_to<'a>(&'a self, set: &'a str) -> impl Iterator<Item = &'a str> {
        self.claims.iter().filter(move |(_, it)| it.returns_to.as_deref() == Some(set)).map(|(name, _)| name.as_str())
    }

    /// Whether a set of this pool may be about to shed a machine, for one that a person has ordered back.
    pub fn is_making_room(&self) -> bool {
        self.claims.values().any(|claim| claim.makes_room)
    }

    /// Whether a write is under way that changes another machine's standing with its set.
    pub fn is_another_moving(&self, machine: &str) -> bool {
        self.claims.iter().any(|(name, claim)| claim.is_moving && name != machine)
    }

    fn hold_of(&self, machine: &str) -> Option<&Held> {
        self.claims.get(machine)?.hold.as_deref()
    }

    /// The holds of [`Usage::unasked`], earliest deadline first.
    fn by_deadline(&self) -> impl Iterator<Item = (&str, &Held)> {
        self.unasked.iter().filter_map(|(_, name)| Some((name.as_str(), self.hold_of(name)?)))
    }

    fn total_of(&self, resource: &str) -> u128 {
        self.total.get(resource).copied().unwrap_or(0)
    }

    /// Whether the limits allow a new hold on `machine`, and if so the recovered machine whose slot it takes. Whatever
    /// it has reserved already does not count against it.
    pub fn admit(
        &self,
        machine: &str,
        trigger: Trigger,
        size: impl Fn() -> Resources,
        settings: &Settings,
    ) -> Result<Option<String>, Refusal> {
        let (own, mut takes_slot_of) = (self.hold_of(machine), None);
        if let Some((limit, _)) = count_limit(trigger, settings) {
            let others = self.count(trigger) - u32::from(own.is_some_and(|own| own.trigger == trigger));
            match trigger {
                _ if others < limit.value => {}
                Trigger::Cordon => return Err(Refusal::CordonCountFull),
                _ => takes_slot_of = self.slot_in_full_pool(machine, others, limit.value)?,
            }
        }
        let over = settings.budget.iter().any(|(name, limit)| {
            let others = self.total_of(name) - own.map_or(0, |own| u128::from(own.size.get(name)));
            let share = size().get(name);
            share > 0 && others + u128::from(share) > u128::from(limit.value)
        });
        if over { Err(Refusal::OverBudget) } else { Ok(takes_slot_of) }
    }

    /// A failed machine can have a slot that another hold has already lost, or else the slot of a recovered machine.
    fn slot_in_full_pool(&self, machine: &str, others: u32, limit: u32) -> Result<Option<String>, Refusal> {
        let slotless = self.slotless(|name, _| name != machine);
        let (mut staying, mut recovered) = (others, Vec::new());
        for (name, hold) in self.by_deadline().filter(|(name, it)| *name != machine && it.trigger == Trigger::Automatic)
        {
            if slotless.contains(&name) || hold.cuts.contains(&CutReason::Count) {
                staying -= 1;
            } else if hold.is_recovered {
                recovered.push(name);
            }
        }
        match staying.checked_sub(limit) {
            None => Ok(None),
            Some(excess) if recovered.len() > excess as usize => Ok(recovered.first().map(|name| (*name).to_owned())),
            Some(_) => Err(Refusal::CountFull),
        }
    }

    /// The automatic holds that have lost their slot to a taker that `counts`, earliest deadline first.
    fn slotless(&self, counts: impl Fn(&str, &Held) -> bool) -> Vec<&str> {
        let takers = self.by_deadline().filter(|(name, hold)| counts(name, hold));
        let taken: BTreeSet<&str> = takers.filter_map(|(_, hold)| hold.takes_slot_of.as_deref()).collect();
        let automatic = self.by_deadline().filter(|(_, hold)| hold.trigger == Trigger::Automatic);
        let has_lost = |(name, hold): &(&str, &Held)| taken.contains(name) || hold.cuts.contains(&CutReason::SlotTaken);
        automatic.filter(has_lost).map(|(name, _)| name).collect()
    }

    /// Whether this hold's slot was taken, and no other is free for it. A taker counts only once its hold is stored, or
    /// a write that fails would give notice and take it back.
    pub fn lacks_slot(&self, machine: &str, settings: &Settings) -> bool {
        let excess = self.count(Trigger::Automatic).saturating_sub(settings.auto_preserve_max.value);
        excess > 0
            && self.slotless(|_, taker| !taker.is_reserved).iter().take(excess as usize).any(|name| *name == machine)
    }

    /// Whether it [lacks a slot](Usage::lacks_slot), and does not show that yet.
    pub fn awaits_notice(&self, machine: &str, settings: &Settings) -> bool {
        self.lacks_slot(machine, settings)
            && self.hold_of(machine).is_some_and(|hold| !hold.cuts.contains(&CutReason::SlotTaken))
    }

    /// Whether `machine` may leave its set under this limit.
    pub fn may_detach(&self, machine: &str, limit: u32) -> bool {
        let own = self.claims.get(machine).is_some_and(|claim| claim.detached);
        self.detached - u32::from(own) < limit
    }

    /// Whether a replacement may be free in a moment: its machine is about to go, or has only reserved it.
    pub fn frees_replacement(&self) -> bool {
        self.claims.values().any(|claim| claim.is_moving || (claim.detached && claim.hold.is_none()))
    }

    pub fn is_over_count(&self, machine: &str, trigger: Trigger, settings: &Settings) -> bool {
        let Some((limit, _)) = count_limit(trigger, settings).filter(|_| settings.problems.is_empty()) else {
            return false;
        };
        let excess = self.count(trigger).saturating_sub(limit.value).into();
        self.gives_way(machine, excess, |hold| (hold.trigger == trigger).into(), |seen| seen.is_count_lowered(limit))
    }

    pub fn is_over_budget(&self, machine: &str, settings: &Settings) -> bool {
        settings.budget.iter().any(|(name, limit)| {
            let excess = self.total_of(name).saturating_sub(limit.value.into());
            let is_lowered = |seen: &Admission| seen.is_budget_lowered(name, limit.value);
            self.gives_way(machine, excess, |hold| hold.size.get(name).into(), is_lowered)
        })
    }

    /// Whether this hold must go for a limit to lose its `excess`, of which each hold has its `share`. After those that
    /// are leaving anyway, the earliest deadlines go first, of the holds for which the limit `is_lowered`.
    fn gives_way(
        &self,
        machine: &str,
        excess: u128,
        share: impl Fn(&Held) -> u128,
        is_lowered: impl Fn(&Admission) -> bool,
    ) -> bool {
        let may_go = |it: &Held| share(it) > 0 && !it.is_leaving() && it.admission.as_ref().is_some_and(&is_lowered);
        if excess == 0 || !self.hold_of(machine).is_some_and(may_go) {
            return false;
        }
        let leaving = self.claims.values().filter_map(|claim| claim.hold.as_deref()).filter(|hold| hold.is_leaving());
        let earlier = self.by_deadline().take_while(|(name, _)| *name != machine).map(|(_, hold)| hold);
        leaving.chain(earlier.filter(|hold| may_go(hold))).map(&share).sum::<u128>() < excess
    }

    /// Notes the pool's present limits as seen by a hold, except a lowered limit that the pool still exceeds. So usage
    /// that later grows past a limit does not look like a lowered limit.
    pub fn readmit(&self, seen: &mut Admission, trigger: Trigger, settings: &Settings) {
        let Some((limit, written)) = count_limit(trigger, settings) else { return };
        let keeps_count = self.count(trigger) > limit.value && seen.is_count_lowered(limit);
        let budget = budget_of(settings)
            .filter(|(name, limit)| self.total_of(name) <= u128::from(*limit) || !seen.is_budget_lowered(name, *limit));
        let budget = Resources(budget.collect());
        seen.see(if keeps_count { &[] } else { written }, budget);
    }
}

/// The limits that a new hold with this trigger has seen. A request is subject to none once it is granted.
pub fn admission(trigger: Trigger, settings: &Settings) -> Option<Admission> {
    let mut seen = Admission::default();
    seen.see(count_limit(trigger, settings)?.1, Resources(budget_of(settings).collect()));
    Some(seen)
}

fn budget_of(settings: &Settings) -> impl Iterator<Item = (String, u64)> {
    settings.budget.iter().map(|(name, limit)| (name.clone(), limit.value))
}

/// The count in force for holds with this trigger, and all that are written.
fn count_limit(trigger: Trigger, settings: &Settings) -> Option<(&Setting<u32>, &[Setting<u32>])> {
    match trigger {
        Trigger::Automatic => Some((&settings.auto_preserve_max, &settings.written_auto_preserve_max)),
        Trigger::Cordon => Some((&settings.cordoned_max, &settings.written_cordoned_max)),
        Trigger::Now | Trigger::WhenFailed => None,
    }
}
