//! Feeds the index from a watch on each collection.

use std::{collections::HashSet, convert::Infallible, sync::Arc};

use serde_json::Value;
use tokio::{sync::oneshot, task::JoinSet};

use super::{Controller, graves::Graves, index::Index, queue::Key};
use crate::{
    api::{self, Change, Error, Meta, Name, Node, Resource, Version},
    hold::{Absence, Lifecycle, NodeWatch, Stored, keys},
    install::Side,
    policy::{self, Policy},
    provider::{Shrinking, Surroundings},
};

enum Feed {
    Nodes,
    Machines,
    Policies,
    Around(Surroundings),
}

impl Feed {
    fn seen(&self, index: &mut Index, text: &str) -> serde_json::Result<()> {
        match self {
            Self::Nodes => {
                index.note_watched(Key::Node, text);
                index.see_node(Node::parse(text)?);
            }
            Self::Machines => {
                index.note_watched(Key::Machine, text);
                index.see_machine(text);
            }
            Self::Policies => {
                Policy::parse_compact(text).map(|policy| index.put_policy(&policy.meta.name.clone(), Some(policy)))?;
            }
            Self::Around(Surroundings::Sets(_)) => {
                Shrinking::with_set(text).map(|both| index.put_set(&both.0.meta.name.clone(), Some(both)))?;
            }
            Self::Around(Surroundings::Deployments(_, read)) => {
                read(text).map(|deployment| index.put_deployment(&deployment.meta.name.clone(), Some(deployment)))?;
            }
            Self::Around(Surroundings::Cluster(_, read)) => {
                index.put_lifecycle(read(&serde_json::from_str::<Value>(text)?));
            }
        }
        Ok(())
    }

    fn gone(&self, index: &mut Index, last: &Meta) {
        let absence = if last.is_deleting() { Absence::Deleted } else { Absence::Unwatched };
        match self {
            Self::Nodes => index.node_gone(last, absence),
            Self::Machines => index.machine_gone(last, absence),
            Self::Policies => index.put_policy(&last.name, None),
            Self::Around(Surroundings::Sets(_)) => index.put_set(&last.name, None),
            Self::Around(Surroundings::Deployments(..)) => index.put_deployment(&last.name, None),
            // A cluster that moved away is deleted here, and that is no reason to clean up after it.
            Self::Around(Surroundings::Cluster(..)) if index.fleet.lifecycle == Lifecycle::Moving => {}
            Self::Around(Surroundings::Cluster(..)) => index.put_lifecycle(Lifecycle::Running),
        }
    }

    fn rewound(&self, index: &mut Index) {
        index.graves = Graves::default();
        match self {
            Self::Nodes if index.provider.machines().is_none() => {
                index.fleet.forget_node_versions();
                index.fleet.forget_machine_versions();
            }
            Self::Nodes => index.fleet.forget_node_versions(),
            Self::Machines => index.fleet.forget_machine_versions(),
            Self::Policies => {
                index.pools.policies.values_mut().for_each(|policy| policy.meta.version = Version::oldest());
            }
            Self::Around(_) => {}
        }
    }

    fn known<'a>(&self, index: &'a Index) -> Box<dyn Iterator<Item = &'a Meta> + 'a> {
        let fleet = &index.fleet;
        match self {
            Self::Nodes => Box::new(fleet.nodes.values().map(|node| &node.meta)),
            Self::Machines => Box::new(fleet.machines().map(|machine| &machine.meta)),
            Self::Policies => Box::new(index.pools.policies.values().map(|policy| &policy.meta)),
            Self::Around(Surroundings::Sets(_)) => Box::new(fleet.sets().map(|set| &set.meta)),
            Self::Around(Surroundings::Deployments(..)) => Box::new(fleet.deployments.values().map(|d| &d.meta)),
            Self::Around(Surroundings::Cluster(..)) => Box::new(std::iter::empty()),
        }
    }

    /// Drops what was deleted while the watch was down.
    fn listed(&self, index: &mut Index, uids: &HashSet<String>, version: &Version) {
        if matches!(self, Self::Around(Surroundings::Cluster(..))) && uids.is_empty() {
            return self.gone(index, &Meta::default());
        }
        let gone: Vec<Meta> =
            self.known(index).filter(|meta| !uids.contains(&meta.uid) && meta.version <= *version).cloned().collect();
        for last in gone {
            self.gone(index, &Meta { version: version.clone(), ..last });
        }
    }
}

impl Controller {
    /// Starts every watch, and returns when each has listed its collection. Nodes that cannot be listed are not waited for.
    pub(super) async fn start_watches(self: &Arc<Self>, tasks: &mut JoinSet<Infallible>) {
        let nodes =
            self.options.node_selector.iter().fold(Resource::NODES, |nodes, selector| nodes.with_labels(selector));
        let mut feeds = vec![(nodes, Feed::Nodes), (policy::RESOURCE.within(self.namespace()), Feed::Policies)];
        feeds.extend(self.provider.machines().map(|machines| (machines, Feed::Machines)));
        feeds.extend(
            self.provider.surroundings().into_iter().map(|around| (around.resource().clone(), Feed::Around(around))),
        );
        let mut first_lists = Vec::new();
        for (resource, feed) in feeds {
            let (listed, first_list) = oneshot::channel();
            first_lists.extend((!matches!(feed, Feed::Nodes) || !self.target_was_away).then_some(first_list));
            tasks.spawn(self.clone().feed(resource, feed, listed));
        }
        futures::future::join_all(first_lists).await;

        let fleet = &mut self.index().fleet;
        let held_by_manager =
            fleet.machines().filter(|machine| machine.peer_deadline.is_some() && machine.record == Stored::Nothing);
        fleet.inherited = held_by_manager.map(|machine| machine.meta.name.clone()).collect();
    }

    async fn feed(self: Arc<Self>, resource: Resource, feed: Feed, listed: oneshot::Sender<()>) -> Infallible {
        let (side, api) =
            if matches!(feed, Feed::Nodes) { (Side::Target, &self.target) } else { (Side::Control, &self.control) };
        let (mut listed, mut was_down) = (Some(listed), false);
        let newest = || feed.known(&self.index()).map(|meta| &meta.version).max().cloned();
        api::watch_for_cache(api, &resource, newest, |change| {
            let read = match change {
                Change::Seen(text) => feed.seen(&mut self.index(), text).map_err(|error| (error, text)),
                Change::Gone(text) => Meta::of(text).map(|last| feed.gone(&mut self.index(), &last)).map_err(|error| (error, text)),
                Change::Listed { uids, version } => {
                    feed.listed(&mut self.index(), uids, version);
                    if side == Side::Target {
                        self.index().put_node_watch(NodeWatch::Up);
                    }
                    listed.take().map(|listed| listed.send(()));
                    Ok(())
                }
                Change::Rewound => {
                    tracing::warn!(resource = resource.plural, "the cluster's storage has gone back; reading it afresh");
                    feed.rewound(&mut self.index());
                    Ok(())
                }
                Change::Up | Change::Down(_) => {
                    let is_down = matches!(change, Change::Down(_));
                    self.metrics.watch_is_up(side, resource.plural, !is_down);
                    let mut index = self.index();
                    match (side, is_down) {
                        (Side::Control, true) => drop(index.watches_down.insert(resource.plural)),
                        (Side::Control, false) => drop(index.watches_down.remove(resource.plural)),
                        (Side::Target, _) if index.nodes == NodeWatch::NeverListed => drop(listed.take()),
                        (Side::Target, _) => index.put_node_watch(if is_down { NodeWatch::Down } else { NodeWatch::Up }),
                    }
                    match (std::mem::replace(&mut was_down, is_down), change) {
                        (false, Change::Down(error)) => tracing::warn!(resource = resource.plural, %error, "a watch is down"),
                        (true, Change::Up) => tracing::info!(resource = resource.plural, "a watch is up again"),
                        _ => {}
                    }
                    Ok(())
                }
            };
            if let Err((error, text)) = read {
                let name = Meta::of(text).map(|meta| meta.name).unwrap_or_default();
                tracing::warn!(kind = resource.kind, name = &*name, %error, "cannot read an object; keeping what was last known of it");
            }
        })
        .await
    }

    /// Reads the held machines afresh. A new leader's watch may not have brought the old leader's last writes yet, and
    /// counts that miss one would admit a hold too many.
    pub(super) async fn catch_up(&self) -> Result<(), Error> {
        let held = format!("{}=true", keys::PRESERVED);
        let Some(machines) = self.provider.machines() else {
            // Not by our selector: a Node that has lost its label still has its marks to lose.
            let keep = |text: &str| self.index().see_held_node(text);
            return self.target.list(&Resource::NODES.with_labels(&held), keep).await.map(drop);
        };
        self.control.list(&machines.with_labels(&held), |text| self.index().see_machine(text)).await.map(drop)
    }
}

impl Index {
    /// An object that a watch brings is in that watch again.
    fn note_watched(&mut self, key: fn(Name) -> Key, text: &str) {
        if let Some(meta) = (!self.unwatched.is_empty()).then(|| Meta::of(text).ok()).flatten() {
            self.unwatched.remove(&key(meta.name));
        }
    }

    fn see_held_node(&mut self, text: &str) {
        let Ok(node) = Node::parse(text) else { return };
        if !self.fleet.nodes.contains_key(&node.meta.name) {
            if node.record.record().is_none_or(|record| record.namespace != self.namespace) {
                return;
            }
            self.graves.revive(&node.meta);
            self.unwatched.insert(Key::Node(node.meta.name.clone()));
        }
        self.see_node(node);
    }
}
