//! The controller under measurement: its start, its calls, its CPU time, and a standby's takeover.
//!
//! It runs under its own RBAC, with the guard installed and case files on. It has leader election only in the rows
//! `takeover` and `silence`, so that elsewhere every call is for a machine or a policy. A new one starts at each size
//! of the fleet. Its memory is its `VmHWM`, and it is ready when `/readyz` says so.
//!
//! A takeover is timed once for each signal. Its length depends on where the signal falls between the standby's looks
//! at the Lease, which are 2 s apart.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::REQUEST;
use super::fleet::Fleet;
use super::measure::{ask, marked_nodes};
use crate::{Controller, ControllerSetup, TIMEOUT, World, poll};

const LIMIT: Duration = Duration::from_mins(3);
/// Longer than any pause between two calls that belong to one change.
const QUIET: Duration = Duration::from_millis(1500);

/// Calls to the API server, by the controller's own count. Watches are not among them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Calls {
    pub reads: u64,
    pub writes: u64,
}

impl Calls {
    pub fn since(self, earlier: Self) -> Self {
        Self { reads: self.reads - earlier.reads, writes: self.writes - earlier.writes }
    }
}

pub(super) struct Subject(Controller);

impl Subject {
    /// Returns it with its time to ready. It tests its guard only at the start, so that without a Lease every later
    /// call is for a machine.
    pub async fn start(setup: ControllerSetup<'_>) -> Result<(Self, Duration)> {
        let mut controller = setup.args(&["--self-test-interval", "1d"]).spawn().await;
        let spawned = Instant::now();
        while !controller.is_ready().await {
            ensure!(controller.is_running() && spawned.elapsed() < LIMIT, "it did not start:\n{}", controller.logs());
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        let took = spawned.elapsed();
        controller.until_guarding().await;
        // A new leader first lists the held machines. In a large fleet that takes long enough to pass for quiet.
        poll(LIMIT, async || controller.is_leader().await).await.context("it did not come to lead")?;
        Ok((Self(controller), took))
    }

    pub fn controller(&self) -> &Controller {
        &self.0
    }

    /// Waits until it has nothing left to do, and returns its calls so far.
    pub async fn until_quiet(&self) -> Result<Calls> {
        let (started, mut before) = (Instant::now(), None);
        while started.elapsed() < LIMIT {
            let metrics = self.0.metrics().await;
            let [reads, watches] = ["GET", "WATCH"].map(|verb| metrics.count("api_requests_total", &[("verb", verb)]));
            let calls = Calls { reads, writes: metrics.count("api_requests_total", &[]) - reads - watches };
            if before.replace(calls) == Some(calls) && metrics.count("queue_depth", &[]) == 0 {
                return Ok(calls);
            }
            tokio::time::sleep(QUIET).await;
        }
        bail!("the controller was still calling the API server after {LIMIT:?}")
    }

    /// Over all of its threads.
    pub fn cpu_time(&self) -> Result<Duration> {
        let mut nanoseconds = 0;
        for thread in fs::read_dir(format!("/proc/{}/task", self.0.pid())).context("this needs Linux's /proc")? {
            let statistics = fs::read_to_string(thread?.path().join("schedstat"))?;
            nanoseconds += statistics.split(' ').next().unwrap_or_default().parse::<u64>()?;
        }
        Ok(Duration::from_nanos(nanoseconds))
    }

    /// Waits until it uses next to no CPU. Unlike [`Self::until_quiet`], this gives it no scrape to work on.
    pub async fn until_at_rest(&self) -> Result<()> {
        let (started, mut before) = (Instant::now(), None);
        while started.elapsed() < LIMIT {
            let used = self.cpu_time()?;
            if before.replace(used).is_some_and(|before| used.saturating_sub(before) < QUIET / 1000) {
                return Ok(());
            }
            tokio::time::sleep(QUIET).await;
        }
        bail!("the controller was still busy after {LIMIT:?}")
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Signal {
    Terminate,
    Kill,
}

impl Signal {
    pub fn name(self) -> &'static str {
        match self {
            Self::Terminate => "SIGTERM",
            Self::Kill => "SIGKILL",
        }
    }
}

/// The time from a signal to the leader until the standby has answered a request.
pub(super) async fn take_over(world: &World, binary: &Path, fleet: &mut Fleet, signal: Signal) -> Result<Duration> {
    let mut leader = world.controller(binary).leader_election().start().await;
    poll(TIMEOUT, async || leader.is_leader().await).await.context("the first replica did not come to lead")?;
    let mut standby = world.controller(binary).leader_election().start().await;
    let (node, mut marked) = (fleet.take(1)?.remove(0), marked_nodes(world.target()).await?);

    let signalled = Instant::now();
    match signal {
        Signal::Terminate => drop(leader.terminate().await),
        Signal::Kill => leader.kill(),
    }
    ask(world.target(), &node, REQUEST).await?;
    let took = marked.time_of(&node).await? - signalled;
    // This frees the Lease for the next pair.
    standby.terminate().await;
    Ok(took)
}
