//! The series that are left of pools that are gone.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::Setup;
use crate::bench::fleet::FleetPool;
use crate::bench::subject::Subject;
use crate::bench::table::Line;
use crate::bench::{CONTROLLER, measure};
use crate::{TIMEOUT, poll};

const POOLS: u32 = 20;
/// How long a scrape may take to show that a pool is gone.
const AT_ONCE: Duration = Duration::from_secs(5);
/// How long the controller shows a counter's last increase, so that Prometheus sees it.
const LAST_INCREASE: Duration = Duration::from_mins(2);

/// Half of the pools have a running hold when they are deleted.
pub(super) async fn come_and_go(setup: &mut Setup<'_>) -> Result<Vec<Line>> {
    let subject = &setup.start_controller().await?;
    let (unheld, held) = (setup.fleet.add_pools(POOLS / 2, 1).await?, setup.fleet.add_pools(POOLS / 2, 1).await?);
    let machines: Vec<String> = held.iter().flat_map(|pool| pool.machines.clone()).collect();
    measure::burst(setup.world.target(), &machines, CONTROLLER).await?;
    for pool in unheld.iter().chain(&held) {
        let is_shown = async || series(subject, std::slice::from_ref(pool)).await > 0;
        poll(TIMEOUT, is_shown).await.with_context(|| format!("the pool {} has no series", pool.name))?;
    }

    for pool in unheld.iter().chain(&held) {
        setup.fleet.delete(pool).await?;
    }
    let (deleted, mut lines) = (Instant::now(), Vec::new());
    for (kind, pools, limit) in [("without a hold", unheld, AT_ONCE), ("with a hold", held, LAST_INCREASE + AT_ONCE)] {
        poll(limit, async || series(subject, &pools).await == 0).await;
        let what = format!("{} pools {kind}", pools.len());
        lines.push(Line::pools(&what, POOLS, series(subject, &pools).await, deleted.elapsed(), limit));
    }
    Ok(lines)
}

async fn series(subject: &Subject, pools: &[FleetPool]) -> usize {
    let samples = subject.controller().metrics().await.samples;
    let names = samples.iter().filter_map(|sample| sample.labels.get("pool"));
    names.filter(|name| pools.iter().any(|pool| pool.name == **name)).count()
}
