//! The reads that evidence takes. They are made only before an ending.

use serde_json::Value;

use super::{Unfinished, Visit, Visitor};
use crate::{
    api::{Error, Meta, Resource},
    hold::{Lifecycle, LiveRead, Read, keys},
    index::{Call, Live, LivePool},
    installation::Side,
    model::{Fleet, Set},
    policy::{self, Policy},
    provider::Related,
};

/// More machines than this are read by one list.
const MOST_SINGLE_READS: usize = 2;

impl<V: Visitor> Visit<'_, V> {
    pub(super) async fn read(&self, name: &str, proof: LiveRead, live: &mut Live) -> Result<(), Unfinished> {
        let time_of = |side| self.visitor.server_time(side).map_or(Read::Failed, Read::Done);
        match proof {
            LiveRead::Node => {
                let node = self.visitor.index().fleet().machine(name).and_then(|machine| machine.node.clone());
                if let Some(node) = node {
                    self.apply(&Call::read_node(node)).await?;
                    live.reads.clock = time_of(Side::Target);
                }
            }
            LiveRead::Clock => {
                let call = Call::read_machine(&**self.visitor.index().provider(), name.into());
                self.apply(&call).await?;
                live.reads.clock = time_of(Side::Control);
                return Ok(());
            }
            LiveRead::Pool => {
                let members = live.pool.take().map(|pool| pool.fleet);
                live.pool = self.read_pool(name, members.unwrap_or_default()).await?;
            }
            LiveRead::Holds => self.read_holds(name).await?,
            // The members come first. A set that grew between the two reads would otherwise seem to have too many.
            LiveRead::Members => live.pool = self.read_pool(name, self.read_members(name).await?).await?,
        }
        live.reads.set(proof, Read::Done(()));
        Ok(())
    }

    async fn read_members(&self, name: &str) -> Result<Fleet, Error> {
        let mut fleet = Fleet::default();
        let Some(machines) = self.visitor.index().provider().machines() else { return Ok(fleet) };
        let lists: Vec<Resource> = {
            let index = self.visitor.index();
            let Some(machine) = index.fleet().machine(name) else { return Ok(fleet) };
            index.fleet().node_of(machine).into_iter().for_each(|node| fleet.put_node(node.clone()));
            let members_of = |set: &Set| {
                set.selector
                    .iter()
                    .fold(machines.clone(), |all, (key, value)| all.with_labels(&format!("{key}={value}")))
            };
            index.fleet().sets_around(machine).map(members_of).collect()
        };
        for list in lists {
            let keep = |text: &str| {
                let index = self.visitor.index();
                if let Some(machine) = index.read_machine(text) {
                    fleet.put_machine(&machine.meta.name.clone(), Some(machine), index.time().now);
                }
            };
            self.visitor.list(Side::Control, &list, keep).await?;
        }
        Ok(fleet)
    }

    /// By lists, because the controller's roles allow nothing else. A list without a version is as fresh as a read of one
    /// object, and what it leaves out does not exist.
    async fn read_pool(&self, name: &str, mut fleet: Fleet) -> Result<Option<LivePool>, Error> {
        let (now, provider, policies) = {
            let index = self.visitor.index();
            (index.time().now, index.provider().clone(), policy::RESOURCE.within(index.namespace()))
        };
        // A cluster that has moved away is deleted here, and is still not being torn down.
        if self.visitor.index().fleet().lifecycle == Lifecycle::Moving {
            fleet.lifecycle = Lifecycle::Moving;
        }
        for related in provider.surroundings() {
            let keep = |text: &str| match &related {
                Related::Sets(_) => {
                    let Ok(set) = Set::parse(text) else { return };
                    let name = set.meta.name.clone();
                    let since = self.visitor.index().fleet().surplus(&name).map_or(now, |(_, since)| since);
                    fleet.put_set(&name, Some(set), since);
                }
                Related::Deployments(_, read) => {
                    fleet
                        .deployments
                        .extend(read(text).map(|deployment| (deployment.meta.name.to_string(), deployment)));
                }
                Related::Cluster(_, read) => {
                    fleet.lifecycle =
                        serde_json::from_str::<Value>(text).map_or(fleet.lifecycle, |cluster| read(&cluster));
                }
            };
            self.visitor.list(Side::Control, related.resource(), keep).await?;
        }
        let mut read = Vec::new();
        self.visitor.list(Side::Control, &policies, |text| read.extend(Policy::parse_compact(text))).await?;
        Ok(self.visitor.index().live_pool(name, fleet, &read))
    }

    /// Brings the index up to date on the other machines that count toward the pool's limits. One that it does not know
    /// of could only be one more reason to end a hold, so it is not looked for.
    async fn read_holds(&self, name: &str) -> Result<(), Unfinished> {
        let (provider, mut unread) = {
            let index = self.visitor.index();
            (index.provider().clone(), index.others_with_claims(name))
        };
        let read = |name| Call::read_machine(&*provider, name);
        let object = read(name.into()).object;
        if !self.visitor.may_call(object.side()) {
            return Err(Unfinished::OtherCluster);
        }
        if unread.len() > MOST_SINGLE_READS {
            let held = object.resource().clone().with_labels(&format!("{}=true", keys::PRESERVED));
            let take_in = |text: &str| {
                if let Some(name) = Meta::of(text).ok().and_then(|meta| unread.take(&meta.name)) {
                    let _ = self.visitor.index().see_reply(&read(name), text);
                }
            };
            self.visitor.list(object.side(), &held, take_in).await?;
        }
        for name in unread {
            self.apply(&read(name)).await?;
        }
        Ok(())
    }
}
