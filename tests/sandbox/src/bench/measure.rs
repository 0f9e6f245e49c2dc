//! The timed measures. Each is taken from outside: from sending a cause until a watch shows its effect.
//!
//! Single requests and failures are sent one at a time, and a burst 16 at a time. A request counts as answered when its
//! Node has `scale-down-disabled`. A failure's time runs from the phase `Failed` to the verdict that lets the machine
//! go, which is all that the guard adds to a replacement.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};

use super::REQUEST;
use super::fleet::{for_each, phase};
use super::watch::{Seen, Sightings};
use crate::{Api, ApiResult, Kind, Provider};

/// How many single requests or failures make a median.
pub(super) const SAMPLES: u32 = 50;
/// Lets the Event of one sample be written before the next.
const BETWEEN_SAMPLES: Duration = Duration::from_millis(30);
/// The time allowed for starting holds before the first of them is due: so much, and so much for each.
const LEAD: (Duration, Duration) = (Duration::from_secs(15), Duration::from_millis(40));

/// Whoever answers, by the annotations that it reads and writes.
#[derive(Clone, Copy)]
pub(super) struct Server {
    pub request: &'static str,
    pub verdict: &'static str,
}

/// At least one duration, in rising order.
pub(super) struct Timings(Vec<Duration>);

impl Timings {
    pub fn new(mut all: Vec<Duration>) -> Result<Self> {
        ensure!(!all.is_empty(), "nothing was measured");
        all.sort();
        Ok(Self(all))
    }

    pub fn joined(all: Vec<Self>) -> Result<Self> {
        Self::new(all.into_iter().flat_map(|timings| timings.0).collect())
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// By nearest rank.
    pub fn percentile(&self, percent: usize) -> Duration {
        self.0[(self.0.len() * percent).div_ceil(100).max(1) - 1]
    }
}

pub(super) async fn marked_nodes(api: &Api) -> Result<Sightings> {
    Sightings::start(api, Kind::NODE, |node| node.has(Provider::Gardener.scale_down_annotation())).await
}

pub(super) async fn ask(api: &Api, node: &str, key: &str) -> ApiResult {
    api.annotate(Kind::NODE, node, &[(key, Some("now"))]).await
}

pub(super) async fn one_by_one(
    mut effects: Sightings,
    names: &[String],
    cause: impl AsyncFn(&str) -> ApiResult,
) -> Result<Timings> {
    let mut all = Vec::new();
    for name in names {
        tokio::time::sleep(BETWEEN_SAMPLES).await;
        let sent = Instant::now();
        cause(name).await?;
        all.push(effects.time_of(name).await? - sent);
    }
    Timings::new(all)
}

pub(super) async fn requests(api: &Api, names: &[String], server: Server) -> Result<Timings> {
    one_by_one(marked_nodes(api).await?, names, async |name| ask(api, name, server.request).await).await
}

/// For each machine, the time from the start of the burst.
pub(super) async fn burst(api: &Api, names: &[String], server: Server) -> Result<Timings> {
    let (mut marked, mut all) = (marked_nodes(api).await?, Vec::new());
    let sent = Instant::now();
    for_each(names, |name| ask(api, name, server.request)).await?;
    for name in names {
        all.push(marked.time_of(name).await? - sent);
    }
    Timings::new(all)
}

pub(super) async fn verdicts(api: &Api, names: &[String], server: Server) -> Result<Timings> {
    let judged = Sightings::start(api, Kind::GARDENER_MACHINE, move |machine| machine.has(server.verdict)).await?;
    let fail = async |name: &str| api.patch_status(Kind::GARDENER_MACHINE, name, phase("Failed")).await;
    one_by_one(judged, names, fail).await
}

/// Starts holds of which so many are due in each second, and returns when each is due.
pub(super) async fn hold_until_due(api: &Api, names: &[String], per_second: u32) -> Result<Vec<Instant>> {
    let mut marked = marked_nodes(api).await?;
    let (instant, time) = (Instant::now(), Timestamp::now());
    let first = Timestamp::from_second((time + LEAD.0 + LEAD.1 * u32::try_from(names.len())?).as_second())?;
    let deadlines = || (0_u32..).map(|place| first + SignedDuration::from_secs((place / per_second).into())).zip(names);
    let ask_until = async |(deadline, name): (Timestamp, &String)| {
        let until = deadline.to_string();
        api.annotate(Kind::NODE, name, &[(REQUEST, Some("now")), ("machine-preserver.io/until", Some(&until))]).await
    };
    let start_all = async {
        for_each(deadlines(), ask_until).await?;
        for name in names {
            marked.time_of(name).await?;
        }
        anyhow::Ok(())
    };
    // The caller needs a moment to start its watches.
    let limit = time.duration_until(first - Duration::from_secs(1)).unsigned_abs();
    let started = tokio::time::timeout(limit, start_all).await;
    started.context("the holds took so long to start that the first was due. Is this computer busy?")??;
    Ok(deadlines().map(|(deadline, _)| instant + time.duration_until(deadline).unsigned_abs()).collect())
}

/// An error if the hold ended early.
pub(super) fn lateness(name: &str, due: Instant, end: Instant) -> Result<Duration> {
    ensure!(end + Duration::from_millis(100) > due, "the hold on {name} ended {:?} early", due - end);
    Ok(end.saturating_duration_since(due))
}

/// For each hold, the time from its deadline until its Node has lost the marks and the request.
pub(super) async fn expiries(api: &Api, names: &[String], per_second: u32) -> Result<Timings> {
    let is_over = |node: &Seen| !node.has(REQUEST) && !node.has(Provider::Gardener.scale_down_annotation());
    let (mut ended, mut all) = (Sightings::start(api, Kind::NODE, is_over).await?, Vec::new());
    for (name, due) in names.iter().zip(hold_until_due(api, names, per_second).await?) {
        all.push(lateness(name, due, ended.time_of(name).await?)?);
    }
    Timings::new(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_the_least_value_that_so_many_do_not_exceed() {
        let timings = Timings::new((1..=1000).rev().map(Duration::from_millis).collect()).unwrap();
        assert_eq!([50, 99, 100].map(|percent| timings.percentile(percent).as_millis()), [500, 990, 1000]);
    }
}
