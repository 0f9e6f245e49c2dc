//! Whether a set has a place for a machine that has left it.
//!
//! A set that is over its size sheds machines at once, by its own ranking. So a machine may go back only if the set can
//! spare every machine that it would then shed. It cannot spare a member that is merely not ready.

use jiff::Timestamp;

use super::live::Live;
use crate::{
    base::Length,
    hold::{MachineFacts, Record, Status, Usage, Vacancy, When},
    model::{Fleet, Machine},
    provider::{NEWCOMER, Provider},
};

/// For this long after its return, a machine is not shed to make room for another.
const JUST_RETURNED: Length = Length::hours(1);

pub fn has_just_returned(machine: &Machine, now: Timestamp) -> bool {
    machine.returned_at.is_some_and(|at| now < JUST_RETURNED.after(at))
}

pub struct Surroundings<'a> {
    pub provider: &'a dyn Provider,
    pub cache: &'a Fleet,
    pub live: &'a Live,
    pub usage: &'a Usage,
    pub now: Timestamp,
}

impl Surroundings<'_> {
    /// How the machine's set stands. It also settles whether that `has_room` in the `facts`.
    pub fn vacancy(&self, machine: &Machine, facts: &mut MachineFacts) -> Vacancy {
        let placement = machine.record.record().map(|record: &Record| &record.placement);
        let left = placement.and_then(|it| it.origin().or(it.destination()));
        let Some(name) = left.map(|origin| origin.set.as_str()).or(machine.set()) else { return Vacancy::default() };
        // Only the cache knows of our own latest writes, and only a live read of everybody else's.
        let views = || [self.cache].into_iter().chain(self.live.members());
        let counts_it = |fleet: &Fleet| fleet.machine(&machine.meta.name).and_then(Machine::set) == Some(name);
        let mut vacancy = Vacancy {
            is_outdated: left.is_some_and(|origin| {
                views().any(|fleet| fleet.current_set(origin).is_none_or(|set| *set.meta.name != origin.set))
            }),
            is_member: machine.set() == Some(name),
            has_surplus: views().any(|fleet| fleet.surplus(name).is_some() || !counts_it(fleet)),
            ..Vacancy::default()
        };
        // The rest takes a pass over the set, and matters only to a machine that could go back.
        let Some(set) = facts.set.as_mut().filter(|set| set.replaces && set.has_room) else { return vacancy };
        let is_open = views().all(|fleet| fleet.is_in_use(&set.origin));
        let fits = |role: &dyn Fn(&Machine) -> Role| is_open && views().all(|it| self.fits(it, name, machine, role));

        set.has_room = fits(&|other| if self.has_never_had_node(other) { Role::MayGo } else { Role::MustStay });
        // Room can be made only where a mark can put a held machine last in its set's ranking.
        if !set.has_room && facts.marks.0.contains_key(&When::Spared) {
            let ends = self.cache.members(name).filter_map(|other| Some(JUST_RETURNED.after(other.returned_at?)));
            vacancy.changes_at = ends.filter(|end| *end > self.now).min();
            vacancy.has_spare = fits(&|other| self.role_in_making_room(other, Role::Spared));
            vacancy.must_wait = self.usage.is_another_moving(&machine.meta.name)
                || !fits(&|other| self.role_in_making_room(other, Role::MustStay));
        }
        vacancy
    }

    fn has_never_had_node(&self, machine: &Machine) -> bool {
        let is_coming_up =
            machine.status == Status::Starting || (machine.node.is_none() && machine.status == Status::Unhealthy);
        is_coming_up && self.cache.node_of(machine).is_none() && !is_guarded(machine)
    }

    fn role_in_making_room(&self, machine: &Machine, if_just_returned: Role) -> Role {
        match () {
            () if is_guarded(machine) || machine.peer_deadline.is_some() => Role::MustStay,
            () if has_just_returned(machine, self.now) => if_just_returned,
            () => Role::MayGo,
        }
    }

    /// Whether the set, with `machine` and all others that are on their way there, would shed only members that may go.
    fn fits(&self, fleet: &Fleet, set: &str, machine: &Machine, role: &dyn Fn(&Machine) -> Role) -> bool {
        let is_other = |name: &str| *name != *machine.meta.name;
        let members: Vec<_> = fleet.members(set).filter(|it| is_other(&it.meta.name)).collect();
        let is_uncounted = |name: &&str| is_other(name) && members.iter().all(|it| *it.meta.name != **name);
        // MCM goes on counting a member that somebody has deleted until it has called it Terminating.
        let lingering = fleet.deleted_members(set).filter(|it| it.status != Status::Starting).count();
        let size = members.len() + lingering + self.usage.returning_to(set).filter(is_uncounted).count() + 1;

        let positions_of =
            |wanted| members.iter().filter(move |it| role(it) == wanted).map(|it| self.provider.removal_position(it));
        let first_to_stay = positions_of(Role::MustStay).min();
        let goes_first = |position: &_| first_to_stay.is_none_or(|stays| *position < stays);
        match size.saturating_sub(fleet.set(set).map_or(0, |set| set.replicas)) {
            // The set may be creating the missing member at this very moment.
            0 => goes_first(&NEWCOMER),
            surplus => surplus <= positions_of(Role::MayGo).filter(goes_first).count(),
        }
    }
}

/// What may become of a member when its set sheds machines.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    MayGo,
    MustStay,
    /// It will be put last in the set's ranking in time.
    Spared,
}

/// Whether the guard refuses to let its set delete it, or is about to.
fn is_guarded(machine: &Machine) -> bool {
    machine.is_held()
        || machine.meta.request().effective().is_for_now()
        || matches!(machine.status, Status::Failed { .. })
        || (machine.is_asked_for() && machine.status == Status::Unhealthy)
}
