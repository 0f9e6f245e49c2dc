//! The real index, providers and visits against a model of the clusters, through random histories of one pool.
//!
//! `HISTORIES` says how many to run, and `FIRST_SEED` where to begin:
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
//! | `controller`, `watch`, `worker` | what runs the real code, and what goes wrong around it |
//! | `oracle/` | the promises |

mod controller;
mod dice;
mod events;
mod guard;
mod history;
mod manager;
mod object;
mod oracle;
mod server;
mod watch;
mod worker;

use std::{collections::BTreeMap, env, panic, time::Instant};

use self::history::History;
use crate::{hold::EndReason, installation::Kind as Provider};

const PROVIDERS: [Provider; 4] = [Provider::Gardener, Provider::ClusterApi, Provider::Karpenter, Provider::Nodes];
const USUAL_HISTORIES: u64 = 400;
const PROGRESS_EVERY: u64 = 10_000;

#[test]
fn the_promises_hold_in_every_history() {
    let number = |name, default| env::var(name).map_or(default, |text| text.parse::<u64>().expect(name));
    let (first, count) = (number("FIRST_SEED", 0), number("HISTORIES", USUAL_HISTORIES));
    let (mut by_reason, mut by_provider) = (BTreeMap::<String, u64>::new(), BTreeMap::<&str, u64>::new());
    let started = Instant::now();
    for (done, seed) in (1..=count).zip(first..) {
        let Ok(history) = panic::catch_unwind(|| History::play(seed, false)) else {
            println!("History {done} failed. To repeat it: FIRST_SEED={seed} HISTORIES=1");
            if env::var_os("KEEP_GOING").is_some() { continue }
            History::play(seed, true);
            panic!("seed {seed} does not repeat");
        };
        for reason in history.oracle.endings {
            *by_reason.entry(reason).or_default() += 1;
            *by_provider.entry(history.manager.provider.name()).or_default() += 1;
        }
        if done % PROGRESS_EVERY == 0 {
            println!("{done} histories passed in {:.0?}", started.elapsed());
        }
    }
    println!("Endings: {by_reason:?}, {by_provider:?}");
    // A model that never comes to some ending proves nothing about it.
    if count >= USUAL_HISTORIES {
        for reason in EndReason::ALL {
            assert!(by_reason.contains_key(reason.name()), "no hold ended as {reason:?}");
        }
        for provider in PROVIDERS {
            assert!(by_provider.contains_key(provider.name()), "no hold ended on {provider:?}");
        }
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
