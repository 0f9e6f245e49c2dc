//! The reads that evidence takes. They are made only before an ending, and what they show of a pool is kept apart from
//! the index: the same rules are then run on it, and must come to the same conclusion.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{Controller, apply::Call};
use crate::{
    api::{Error, Resource},
    hold::{Lifecycle, Proof, Read, Reads, Settings},
    policy::{self, Policy},
    provider::{Fleet, Set, Shrinking, Surroundings},
};

/// What was read longer ago than this is no longer live.
const FRESH_FOR: Duration = Duration::from_secs(2);

/// A machine's pool as it was just read.
pub struct LivePool {
    pub name: Arc<str>,
    /// The sets and deployments, and with [`Proof::Members`] the machines.
    pub fleet: Fleet,
    pub settings: Arc<Settings>,
}

/// What one look at a machine has read.
#[derive(Default)]
pub struct Live {
    pub reads: Reads,
    pub pool: Option<LivePool>,
    last_read: Option<Instant>,
}

impl Live {
    pub fn note(&mut self, proof: Proof, read: Read) {
        self.reads.set(proof, read);
        self.last_read = Some(Instant::now());
    }

    /// Forgets what was read, if the last read was too long ago. What could not be read is not tried again.
    pub fn age(&mut self) {
        if self.last_read.is_some_and(|at| at.elapsed() > FRESH_FOR) {
            *self = Self { reads: self.reads.only_failures(), ..Self::default() };
        }
    }
}

impl Controller {
    pub(super) async fn read(&self, name: &str, proof: Proof, live: &mut Live) -> Result<(), Error> {
        match proof {
            Proof::Node => {
                let node = self.index().fleet.machine(name).and_then(|machine| machine.node.clone());
                if let Some(node) = node {
                    self.apply(Call::read_node(node)).await?;
                    live.reads.clock = self.target.clock().at_least().map_or(Read::Failed, Read::Done);
                }
            }
            Proof::Clock => {
                self.apply(Call::read_machine(&*self.provider, name.into())).await?;
                live.reads.clock = self.control.clock().at_least().map_or(Read::Failed, Read::Done);
                live.last_read = Some(Instant::now());
                return Ok(());
            }
            Proof::Pool => {
                let members = live.pool.take().map(|pool| pool.fleet);
                live.pool = self.read_pool(name, members.unwrap_or_default()).await?;
            }
            // The members come first. A set that grew between the two reads would otherwise seem to have too many.
            Proof::Members => live.pool = self.read_pool(name, self.read_members(name).await?).await?,
        }
        live.note(proof, Read::Done(()));
        Ok(())
    }

    async fn read_members(&self, name: &str) -> Result<Fleet, Error> {
        let mut fleet = Fleet::default();
        let Some(machines) = self.provider.machines() else { return Ok(fleet) };
        let lists: Vec<Resource> = {
            let index = self.index();
            let Some(machine) = index.fleet.machine(name) else { return Ok(fleet) };
            index.fleet.node_of(machine).into_iter().for_each(|node| fleet.put_node(node.clone()));
            let members_of = |set: &Set| {
                set.selector
                    .iter()
                    .fold(machines.clone(), |all, (key, value)| all.with_labels(&format!("{key}={value}")))
            };
            index.fleet.sets_around(machine).map(members_of).collect()
        };
        for list in lists {
            let keep = |text: &str| {
                if let Some(machine) = self.index().read_machine(text) {
                    fleet.put_machine(&machine.meta.name.clone(), Some(machine), self.control.clock().now());
                }
            };
            self.control.list(&list, keep).await?;
        }
        Ok(fleet)
    }

    /// By lists, because the controller's roles allow nothing else. A list without a version is as fresh as a read of one
    /// object, and what it leaves out does not exist.
    async fn read_pool(&self, name: &str, mut fleet: Fleet) -> Result<Option<LivePool>, Error> {
        let now = self.control.clock().now();
        // A cluster that has moved away is deleted here, and is still not being torn down.
        if self.index().fleet.lifecycle == Lifecycle::Moving {
            fleet.lifecycle = Lifecycle::Moving;
        }
        for around in self.provider.surroundings() {
            let keep = |text: &str| match &around {
                Surroundings::Sets(_) => {
                    let Ok((set, shrinking)) = Shrinking::with_set(text) else { return };
                    let name = set.meta.name.clone();
                    let since = self.index().fleet.surplus(&name).map_or(now, |(_, since)| since);
                    fleet.put_set(&name, Some(set), since);
                    fleet.put_shrinking(&name, shrinking);
                }
                Surroundings::Deployments(_, read) => {
                    fleet
                        .deployments
                        .extend(read(text).map(|deployment| (deployment.meta.name.to_string(), deployment)));
                }
                Surroundings::Cluster(_, read) => {
                    fleet.lifecycle =
                        serde_json::from_str::<Value>(text).map_or(fleet.lifecycle, |cluster| read(&cluster));
                }
            };
            self.control.list(around.resource(), keep).await?;
        }
        let pool = {
            let index = self.index();
            let Some(machine) = index.fleet.machine(name) else { return Ok(None) };
            index.pool_in(&fleet, machine)
        };
        let mut layers = self.provider.own_settings(&fleet, &pool);
        let keep =
            |text: &str| layers.extend(Policy::parse(text).ok().filter(|it| it.covers(&pool)).map(|it| it.layer));
        self.control.list(&policy::RESOURCE.within(self.namespace()), keep).await?;
        Ok(Some(LivePool { name: pool, fleet, settings: Arc::new(Settings::merge(&layers)) }))
    }
}
