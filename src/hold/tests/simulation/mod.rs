//! The core against a model of a cluster, through random histories of one pool.
//!
//! `HISTORIES` says how many to run, and `FIRST_SEED` where to begin:
//!
//! ```text
//! HISTORIES=1000000 cargo test --release --lib hold::tests::simulation
//! ```
//!
//! | File | Job |
//! |---|---|
//! | `cluster` | the objects, the pool manager, the autoscaler and the guard |
//! | `controller` | the cache, the queue and the writer, with their faults |
//! | `events` | what can happen |
//! | `always` | what must be true of every write |
//! | `eventually` | what must be true once nothing more happens |

mod always;
mod cluster;
mod controller;
mod events;
mod eventually;

use std::{collections::BTreeSet, env, fmt, panic};

use self::cluster::Cluster;
use super::objects::Style;
use crate::hold::{EndReason, Usage};

/// `SplitMix64`, so that a seed means the same history whatever the version of any library.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        usize::try_from(mixed >> 33).unwrap() % bound
    }

    fn percent(&mut self, chance: usize) -> bool {
        self.below(100) < chance
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

/// One history in the making.
struct World {
    dice: Dice,
    cluster: Cluster,
    usage: Usage,
    /// How likely each call of the controller is to go wrong, in percent.
    faults: usize,
    writes: usize,
    endings: BTreeSet<&'static str>,
    tracing: bool,
}

impl World {
    fn trace(&self, line: fmt::Arguments) {
        if self.tracing {
            println!("{} {line}", self.cluster.now);
        }
    }
}

/// Plays one history, and returns the reasons for which its holds ended.
fn play(seed: u64, tracing: bool) -> BTreeSet<&'static str> {
    let mut dice = Dice(seed);
    let cluster = Cluster::new(dice.pick(&Style::ALL), 1 + dice.below(3), tracing);
    let (faults, diligence) = (dice.pick(&[0, 10, 30]), dice.pick(&[30, 60, 90]));
    let mut world =
        World { dice, cluster, usage: Usage::default(), faults, writes: 0, endings: BTreeSet::new(), tracing };
    world.trace(format_args!("seed {seed}: {:?}, {} machines", world.cluster.style, world.cluster.replicas));
    for _ in 0..world.dice.below(4) {
        let event = events::setting(&mut world.dice);
        world.happen(event);
    }
    for _ in 0..5 + world.dice.below(30) {
        world.happen_at_random();
        if world.dice.percent(diligence) {
            world.deliver_some();
            world.work();
        }
        if world.dice.percent(50) {
            world.cluster.manage();
        }
    }
    world.come_to_rest();
    world.endings
}

#[test]
fn the_promises_hold_in_every_history() {
    let number = |name, default| env::var(name).map_or(default, |text| text.parse::<u64>().expect(name));
    let (first, count) = (number("FIRST_SEED", 0), number("HISTORIES", 500));
    let mut endings = BTreeSet::new();
    for seed in first..first + count {
        endings.extend(panic::catch_unwind(|| play(seed, false)).unwrap_or_else(|_| {
            println!("To repeat this history: FIRST_SEED={seed} HISTORIES=1");
            play(seed, true);
            panic!("seed {seed} does not repeat");
        }));
    }
    // A model that never comes to some ending proves nothing about it. The rarest needs a longer run.
    for reason in EndReason::ALL.iter().filter(|_| first == 0) {
        let enough = if *reason == EndReason::TooLate { 50_000 } else { 500 };
        assert!(count < enough || endings.contains(reason.name()), "no hold ended as {reason:?}");
    }
}
