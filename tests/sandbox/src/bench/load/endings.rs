//! Many holds that are due in the same second.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::Setup;
use crate::Kind;
use crate::bench::fleet::phase;
use crate::bench::table::Line;
use crate::bench::watch::{Seen, Sightings};
use crate::bench::{HELD, VERDICT, floor, measure};

const OVERTAKEN_HOLDS: u32 = 150;
/// For how many endings a verdict may wait.
const MOST_ENDINGS: usize = 32;

/// Taking the record off the Machine is the last write of an ending.
fn is_over(machine: &Seen) -> bool {
    !machine.has("machine-preserver.io/record")
}

/// A machine fails as the first hold ends.
pub(super) async fn overtake(setup: &mut Setup<'_>) -> Result<Line> {
    let (held, failing) = (setup.fleet.add(OVERTAKEN_HOLDS).await?, setup.fleet.add(1).await?.remove(0));
    let (api, _controller) = (setup.world.control(), setup.start_controller().await?);
    measure::hold_until_due(api, &held, OVERTAKEN_HOLDS).await?;
    let failure = failing.clone();
    let is_failure = move |machine: &Seen| machine.name() == failure;
    let mut ending = Sightings::start(api, Kind::GARDENER_MACHINE, |machine| !machine.has(HELD)).await?;
    let mut ended = Sightings::start(api, Kind::GARDENER_MACHINE, is_over).await?;
    let mut failed = Sightings::start(api, Kind::GARDENER_MACHINE, is_failure).await?;
    let mut judged = Sightings::start(api, Kind::GARDENER_MACHINE, |machine| machine.has(VERDICT)).await?;

    ending.until_any().await?;
    api.patch_status(Kind::GARDENER_MACHINE, &failing, phase("Failed")).await?;

    // The versions of one resource give the order in which the API server stored the writes.
    let (failure, verdict) = (failed.version_of(&failing).await?, judged.version_of(&failing).await?);
    let (mut pending, mut waited_for) = (0, 0);
    for name in &held {
        let end = ended.version_of(name).await?;
        pending += usize::from(end > failure);
        waited_for += usize::from((failure..verdict).contains(&end));
    }
    ensure!(pending > MOST_ENDINGS, "only {pending} holds had yet to end when the machine failed");
    Ok(Line::overtake(OVERTAKEN_HOLDS, pending, waited_for, MOST_ENDINGS))
}

pub(super) async fn mass_expiry(setup: &mut Setup<'_>, holds: u32) -> Result<Line> {
    let (held, api) = (setup.fleet.add(holds).await?, setup.world.control());
    let floor = floor::endings(&setup.world, &held).await?;

    let _controller = setup.start_controller().await?;
    let due = measure::hold_until_due(api, &held, holds).await?;
    let mut ended = Sightings::start(api, Kind::GARDENER_MACHINE, is_over).await?;
    let mut took = Duration::ZERO;
    for (name, due) in held.iter().zip(due) {
        took = took.max(measure::lateness(name, due, ended.time_of(name).await?)?);
    }
    Ok(Line::mass_expiry(holds, took, floor))
}
