//! Plays the same outages and resizes with and without us, side by side. With us no more machines may be destroyed,
//! and the pool must end with as many working ones.
//!
//! These differences are meant:
//! - A held machine goes later, or not at all. It may be deleted although it has recovered.
//! - A set that shrinks takes another machine in place of one that is held or armed. That is a working one only if the
//!   spared one works too, or a sick one has recovered meanwhile.
//! - A set that shrinks takes a sick held machine before a working one, and may then go on to repair the others.
//! - A held machine may be replaced although its manager would have waited. That replacement is one machine more, so
//!   one more may go when the pool shrinks or the held one comes back.
//! - Once it is replaced, Cluster API and Karpenter no longer count it as unhealthy. So if more machines fall sick
//!   after that, they may go on with repairs that they would have halted. Only refusing those could prevent it.
//!
//! The other histories cannot be played twice: most of what happens in them is about holds and the controller's faults.

use std::{collections::BTreeSet, env, panic, rc::Rc};

use serde_json::json;

use super::{
    PROVIDERS,
    controller::{Controller, Faults},
    dice::Dice,
    events::POLICIES,
    history::History,
    manager::{HEALTH_TIMEOUT, Manager},
    object::{HOLD_TAINT, Kind, Object, PRESERVE, Seconds},
    oracle::Oracle,
    server::{Actor, Change, Server},
};
use crate::installation::Kind as Provider;

const USUAL_HISTORIES: u64 = 60;

struct Twins {
    dice: Dice,
    with: History,
    without: History,
    /// The machines that both began with. Later ones need not have the same names.
    originals: Vec<Rc<str>>,
    replaced_early: BTreeSet<Rc<str>>,
    /// The machines that were sick when an outage grew while a sick held one was out of its manager's count.
    sick_later: BTreeSet<Rc<str>>,
    shrinks: usize,
}

impl Twins {
    fn new(seed: u64, tracing: bool) -> Self {
        let mut dice = Dice(seed);
        let (provider, size, slots) = (dice.pick(&PROVIDERS), dice.pick(&[3, 5, 5]), dice.below(3));
        let [with, without] = [true, false].map(|has_us| {
            let (mut server, mut manager) = (Server::new(tracing && has_us), Manager::new(provider, size, 0));
            (server.has_guard, manager.has_brake) = (has_us, true);
            let (faults, oracle) = (Faults::default(), Oracle::default());
            let controller = Controller::start(&manager, &server, faults, false);
            let mut history = History { dice: Dice(seed), server, manager, controller, faults, oracle };
            let failed_after = format!("{}s", HEALTH_TIMEOUT / 2);
            history.write_policy(
                POLICIES[0],
                json!({"autoPreserveMax": slots, "failedAfter": failed_after, "recoveryGrace": "30s"}),
            );
            history.manager.create_pool(&mut history.server, &mut history.dice);
            history
        });
        let originals = with.server.world.all(Kind::Node).map(|node| node.name.clone()).collect();
        Self {
            dice,
            with,
            without,
            originals,
            replaced_early: BTreeSet::new(),
            sick_later: BTreeSet::new(),
            shrinks: 0,
        }
    }

    fn both(&mut self, change: impl Fn(&mut History)) {
        change(&mut self.with);
        change(&mut self.without);
    }

    /// Up to so many of the first Nodes that both still have.
    fn befall(&mut self, count: usize, event: impl Fn(&mut History, &Object)) {
        let is_there = |history: &History, name| history.server.world.node(name).is_some();
        let mut names: Vec<_> = self
            .originals
            .iter()
            .filter(|it| is_there(&self.with, it) && is_there(&self.without, it))
            .cloned()
            .collect();
        names.sort_by_cached_key(|_| self.dice.below(100));
        for name in names.iter().take(count) {
            self.both(|history| event(history, &history.server.world.node(name).unwrap().clone()));
        }
    }

    fn note_who_fell_sick(&mut self) {
        let Server { world, now, .. } = &self.with.server;
        let is_uncounted = |it: &Object| it.is_detached() && world.node(&it.name).is_some_and(|node| !node.is_ready());
        let has_grown = world.all(Kind::Node).any(|node| node.unready_since() == Some(*now));
        let counts_sick = self.with.manager.provider != Provider::Gardener;
        if counts_sick && has_grown && world.all(Kind::Machine).any(|it| is_uncounted(it)) {
            self.sick_later.extend(world.all(Kind::Node).filter(|it| !it.is_ready()).map(|it| it.name.clone()));
        }
    }

    fn pass(&mut self, time: Seconds) {
        self.with.server.now += time;
        self.with.rest();
        let without = &mut self.without;
        without.server.now = self.with.server.now;
        let mut changes = 0;
        while std::mem::replace(&mut changes, without.server.log.len()) < changes {
            without.manager.reconcile(&mut without.server, &mut without.dice);
        }
        let tainted = self.with.server.world.all(Kind::Node).filter(|node| node.has_taint(HOLD_TAINT));
        let has_sets = self.with.manager.has_sets();
        let is_replaced = |name: &str| {
            !has_sets || self.with.server.world.get(Kind::Machine, name).is_some_and(|it| it.is_detached())
        };
        let early = tainted
            .filter(|node| is_replaced(&node.name) && (!has_sets || without.server.world.node(&node.name).is_some()));
        self.replaced_early.extend(early.map(|node| node.name.clone()));
    }

    fn play(mut self) {
        let report = |status| {
            move |history: &mut History, node: &Object| history.server.report(Actor::Cloud, node, "Ready", status)
        };
        self.pass(0);
        for _ in 0..2 + self.dice.below(5) {
            match self.dice.below(8) {
                0 | 1 => {
                    let mode = self.dice.pick(&["now", "when-failed"]);
                    self.befall(1, |history, node| history.server.annotate(Actor::Person, node, PRESERVE, Some(mode)));
                }
                2 | 3 => self.befall(1, report("Unknown")),
                4 => {
                    // A zone's outage, in which no new machine joins either.
                    self.both(|history| history.manager.slow_starts = 100);
                    self.befall(3, report("Unknown"));
                }
                5 => self.befall(2, report("True")),
                _ => {
                    self.shrinks += usize::from(self.with.manager.size > 1);
                    self.both(|history| history.resize_to(history.manager.size.max(2) - 1));
                }
            }
            self.note_who_fell_sick();
            self.pass(0);
            for _ in 0..self.dice.below(4) {
                self.pass(40);
            }
        }
        self.both(|history| {
            history.manager.slow_starts = 0;
            history.manager.unregistered.clear();
            history.server.world.clone().all(Kind::Node).for_each(|node| history.heal_node(node));
        });
        self.pass(0);
        self.with.wind_up();
        self.pass(0);
        self.compare();
    }

    fn compare(&self) {
        let ever = |is_so: &dyn Fn(&Object) -> bool| -> BTreeSet<_> {
            self.with.server.log.iter().map(Change::object).filter(|it| is_so(it)).map(|it| it.name.clone()).collect()
        };
        let (held, failed) = (ever(&Object::is_held), ever(&|it| it.has_taint(HOLD_TAINT)));
        let [(sick, well), (sick_without_us, well_without_us)] = [&self.with, &self.without].map(destroyed);
        let is_spared = |name: &&Rc<str>| held.contains(*name) && self.originals.contains(name);
        let spared_sick = sick_without_us.iter().filter(is_spared).count();
        let spared_well = well_without_us.len().saturating_sub(well.difference(&held).count());
        assert!(
            sick.difference(&held).filter(|name| !self.sick_later.contains(*name)).count()
                <= sick_without_us.len() - spared_sick + self.shrinks.min(spared_sick + spared_well),
            "of the sick machines {sick:?} are destroyed, and without us only {sick_without_us:?}"
        );
        let recovered = sick_without_us.difference(&sick).filter(|name| !failed.contains(*name)).count();
        assert!(
            well.difference(&held).count()
                <= well_without_us.len() + self.replaced_early.len() + self.shrinks.min(recovered),
            "of the working machines {well:?} are destroyed, and without us only {well_without_us:?}"
        );
        let working = |history: &History| {
            history.server.world.staying(Kind::Node).filter(|it| it.is_ready() && it.taints().is_empty()).count()
        };
        assert_eq!(
            working(&self.with),
            working(&self.without),
            "the pool ends with another number of working machines"
        );
    }
}

/// The Nodes that were removed while they were not ready, and those that were removed while they were.
fn destroyed(history: &History) -> (BTreeSet<Rc<str>>, BTreeSet<Rc<str>>) {
    let removed = || {
        history.server.log.iter().filter(|it| it.after.is_none()).map(Change::object).filter(|it| it.kind == Kind::Node)
    };
    [false, true]
        .map(|is_ready| removed().filter(|it| it.is_ready() == is_ready).map(|it| it.name.clone()).collect())
        .into()
}

#[test]
fn with_us_no_more_machines_are_destroyed_and_as_many_work_in_the_end() {
    let number = |name| env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let first = number("FIRST_SEED").unwrap_or(0);
    for seed in first..first + number("HISTORIES").unwrap_or(USUAL_HISTORIES) {
        if panic::catch_unwind(|| Twins::new(seed, false).play()).is_err() {
            println!("To repeat it: FIRST_SEED={seed} HISTORIES=1");
            if env::var_os("KEEP_GOING").is_none() {
                Twins::new(seed, true).play();
                panic!("seed {seed} does not repeat");
            }
        }
    }
}
