//! The real index, providers and visits against a model of the clusters, through random histories of one pool.
//!
//! `HISTORIES` says how many to run, and `FIRST_SEED` where to begin. The first that fails is played again with
//! a trace, unless `KEEP_GOING` is set.
//!
//! ```text
//! HISTORIES=1000000 cargo test --release --lib simulation::the_promises -- --nocapture
//! ```
//!
//! | File | Job |
//! |---|---|
//! | `history` | the course of one history |
//! | `events` | what people and the cloud do |
//! | `object`, `server` | the objects, and the API server with its log of changes |
//! | `manager/`, `guard` | the pool managers, and what they are refused |
//! | `controller`, `watch`, `worker`, `drains` | what runs the real code, and what goes wrong around it |
//! | `oracle/` | the promises |
//! | `tally` | whether the histories reach every ending |
//! | `twins` | outages and resizes, each played with and without us |

mod controller;
mod dice;
mod drains;
mod events;
mod guard;
mod history;
mod manager;
mod object;
mod oracle;
mod server;
mod tally;
mod twins;
mod watch;
mod worker;

use std::{env, ops::RangeInclusive, panic, time::Instant};

use self::{history::History, tally::Tally};
use crate::installation::Kind as Provider;

const PROVIDERS: [Provider; 4] = [Provider::Gardener, Provider::ClusterApi, Provider::Karpenter, Provider::Nodes];
/// Without `HISTORIES`, a run goes on from the first of these until it has seen every ending, and fails at the last.
const USUAL_HISTORIES: RangeInclusive<u64> = 150..=2000;
/// Enough for the rarest ending of each provider.
const MANY_HISTORIES: u64 = 20_000;
const PROGRESS_EVERY: u64 = 10_000;

#[test]
fn the_promises_hold_in_every_history() {
    let number = |name| env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let (first, count) = (number("FIRST_SEED").unwrap_or(0), number("HISTORIES"));
    let (mut tally, mut failures, started) = (Tally::default(), 0, Instant::now());
    for (done, seed) in (1..=count.unwrap_or(*USUAL_HISTORIES.end())).zip(first..) {
        if let Ok(history) = panic::catch_unwind(|| History::play(seed, false)) {
            tally.add(history);
        } else {
            println!("History {done} failed. To repeat it: FIRST_SEED={seed} HISTORIES=1");
            failures += 1;
            if env::var_os("KEEP_GOING").is_none() {
                History::play(seed, true);
                panic!("seed {seed} does not repeat");
            }
        }
        if done % PROGRESS_EVERY == 0 {
            println!("{done} histories in {:.0?}, of which {failures} failed", started.elapsed());
        }
        if count.is_none() && USUAL_HISTORIES.contains(&done) && tally.has_every_ending() {
            break;
        }
    }
    println!("{tally}");
    assert_eq!(failures, 0, "some histories failed");
    assert!(count.is_some() || tally.has_every_ending(), "some ending was never reached");
    if count >= Some(MANY_HISTORIES) {
        tally.check_all();
    }
}

/// In these a mark of Cluster API's once went on and off without end, while the cache lacked a policy's last edit.
#[test]
fn the_controller_comes_to_rest_while_its_policies_are_stale() {
    for seed in [158_578, 181_897] {
        History::play(seed, false);
    }
}

#[test]
fn a_seed_gives_the_same_history_each_time() {
    let changes = |seed| -> Vec<String> {
        History::play(seed, false).server.log.iter().map(|change| change.object().text().to_owned()).collect()
    };
    for seed in 0..8 {
        assert_eq!(changes(seed), changes(seed));
    }
    assert_ne!(changes(0), changes(4));
}
