//! The rows that put the controller under one kind of load. Each has a control plane and a fleet of its own.

mod endings;
mod evidence;
mod history;
mod network;
mod plugin;
mod policies;
mod pools;

use std::path::Path;

use anyhow::Result;

use super::Row;
use super::fleet::Fleet;
use super::subject::Subject;
use super::table::Line;
use crate::{ControllerSetup, Options, Provider, World};

use super::seed;

/// The rows that need the computer for themselves.
pub(super) const TIMED: [Row; 9] = [
    Row::Overtake,
    Row::MassExpiry,
    Row::Hang,
    Row::Plugin,
    Row::Capture,
    Row::Collector,
    Row::MassFailure,
    Row::History,
    Row::Seed,
];
/// The rows that mostly wait, or measure no time, and so can run side by side.
pub(super) const SIDE_BY_SIDE: [Row; 3] = [Row::Silence, Row::Policies, Row::Pools];

/// What a row works with.
pub(super) struct Setup<'a> {
    pub world: World,
    pub fleet: Fleet,
    binary: &'a Path,
}

impl<'a> Setup<'a> {
    /// With the product's manifests, and no machines.
    pub async fn start(binary: &'a Path, captures: bool) -> Result<Self> {
        let world =
            World::try_start(Options { bare: true, captures, ..Options::new(Provider::Gardener).dedicated() }).await?;
        world.install(binary).await;
        Ok(Self { fleet: Fleet::new(&world), world, binary })
    }

    fn controller(&self) -> ControllerSetup<'_> {
        self.world.controller(self.binary)
    }

    pub async fn start_controller(&self) -> Result<Subject> {
        Ok(Subject::start(self.controller()).await?.0)
    }
}

/// `percent` scales the loads that take long to set up.
pub(super) async fn measure(row: Row, binary: &Path, plugin: &Path, percent: u32) -> Result<Vec<Line>> {
    let setup = &mut Setup::start(binary, matches!(row, Row::Capture | Row::Collector | Row::MassFailure)).await?;
    let scaled = |full: u32| full * percent / 100;
    Ok(match row {
        Row::Overtake => vec![endings::overtake(setup).await?],
        Row::MassExpiry => vec![endings::mass_expiry(setup, scaled(1000)).await?],
        Row::Hang => vec![network::hang(setup).await?],
        Row::Silence => vec![network::silence(setup).await?],
        Row::Policies => policies::both_shapes(setup, scaled(1000)).await?,
        Row::Pools => pools::come_and_go(setup).await?,
        Row::Plugin => vec![plugin::hold_many(setup, plugin, scaled(300)).await?],
        Row::Capture => evidence::with_and_without(setup).await?,
        Row::Collector => vec![evidence::collector(setup).await?],
        Row::MassFailure => evidence::mass_failure(setup, scaled(160)).await?,
        Row::History => history::one_node(setup, plugin, scaled(1000)).await?,
        Row::Seed => {
            let used = evidence::outage(&mut Setup::start(binary, true).await?, seed::MACHINES, seed::PODS).await?;
            seed::measure(&setup.world, binary, scaled(250), used).await?
        }
        _ => unreachable!("{row:?} is measured on the growing fleet"),
    })
}
