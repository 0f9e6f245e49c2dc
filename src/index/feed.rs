//! Takes in what a watch reports.

use std::collections::HashSet;

use serde_json::Value;

use super::{Index, Key, tombstones::Tombstones};
use crate::{
    api::{Change, Meta, Name, Resource, Version},
    hold::{Absence, NodeWatch},
    installation::Side,
    model::{ClusterPlan, Node, Set},
    policy::{self, Policy},
    provider::Related,
};

pub struct Feed {
    pub resource: Resource,
    content: Content,
}

impl Feed {
    pub fn side(&self) -> Side {
        if matches!(self.content, Content::Nodes) { Side::Target } else { Side::Control }
    }
}

impl Index {
    /// What must be watched. Of the Nodes it is those that match the selector.
    pub fn feeds(&self, node_selector: Option<&str>) -> Vec<Feed> {
        let nodes = node_selector.into_iter().fold(Resource::NODES, Resource::with_labels);
        let mut all = vec![(nodes, Content::Nodes), (policy::RESOURCE.within(&self.namespace), Content::Policies)];
        all.extend(self.provider.machines().map(|machines| (machines, Content::Machines)));
        all.extend(self.provider.surroundings().into_iter().map(|it| (it.resource().clone(), Content::Related(it))));
        all.into_iter().map(|(resource, content)| Feed { resource, content }).collect()
    }

    /// The highest version that the index has of a collection.
    pub fn newest(&self, feed: &Feed) -> Option<Version> {
        feed.content.known(self).map(|meta| &meta.version).max().cloned()
    }

    /// An object that cannot be read is an error, and stays as it was last known.
    pub fn take_in(&mut self, feed: &Feed, change: &Change) -> serde_json::Result<()> {
        let content = &feed.content;
        match (change, feed.side()) {
            (Change::Seen(text), _) => content.seen(self, text)?,
            (Change::Gone(text), _) => content.gone(self, &Meta::of(text)?),
            (Change::Listed { uids, version }, side) => {
                content.listed(self, uids, version);
                if side == Side::Target {
                    self.put_node_watch(NodeWatch::Up);
                }
            }
            (Change::Rewound, _) => content.rewound(self),
            (Change::Up, Side::Control) => drop(self.watches_down.remove(feed.resource.plural)),
            (Change::Down(_), Side::Control) => drop(self.watches_down.insert(feed.resource.plural)),
            (_, Side::Target) if self.nodes == NodeWatch::NeverListed => {}
            (Change::Up, Side::Target) => self.put_node_watch(NodeWatch::Up),
            (Change::Down(_), Side::Target) => self.put_node_watch(NodeWatch::Down),
        }
        Ok(())
    }

    /// An object that a watch brings is in that watch again, even if we had got ahead of the watch and dropped it.
    fn note_watched(&mut self, key: fn(Name) -> Key, object: &Meta) {
        self.unwatched.remove(&key(object.name.clone()));
        self.tombstones.revive_if_last(object);
    }
}

enum Content {
    Nodes,
    Machines,
    Policies,
    Related(Related),
}

impl Content {
    fn seen(&self, index: &mut Index, text: &str) -> serde_json::Result<()> {
        match self {
            Self::Nodes => {
                let (node, symptoms) = Node::parse_with_symptoms(text)?;
                index.note_watched(Key::Node, &node.meta);
                index.put_node(node, symptoms, text);
            }
            Self::Machines => {
                let Some(machine) = index.read_machine(text) else { return Ok(()) };
                index.note_watched(Key::Machine, &machine.meta);
                index.take_machine(machine, text);
            }
            Self::Policies => {
                Policy::parse_compact(text).map(|policy| index.put_policy(&policy.meta.name.clone(), Some(policy)))?;
            }
            Self::Related(Related::Sets(_)) => {
                Set::parse(text).map(|set| index.put_set(&set.meta.name.clone(), Some(set)))?;
            }
            Self::Related(Related::Deployments(_, read)) => {
                read(text).map(|deployment| index.put_deployment(&deployment.meta.name.clone(), Some(deployment)))?;
            }
            Self::Related(Related::Cluster(_, read)) => {
                let cluster: Value = serde_json::from_str(text)?;
                index.put_lifecycle(Some(read(&cluster)));
                index.put_plan(index.provider.plan(&cluster));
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
            Self::Related(Related::Sets(_)) => index.put_set(&last.name, None),
            Self::Related(Related::Deployments(..)) => index.put_deployment(&last.name, None),
            Self::Related(Related::Cluster(..)) => {
                index.put_lifecycle(None);
                index.put_plan(ClusterPlan::default());
            }
        }
    }

    fn rewound(&self, index: &mut Index) {
        index.tombstones = Tombstones::default();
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
            Self::Related(_) => {}
        }
    }

    fn known<'a>(&self, index: &'a Index) -> Box<dyn Iterator<Item = &'a Meta> + 'a> {
        let fleet = &index.fleet;
        match self {
            Self::Nodes => Box::new(fleet.nodes.values().map(|node| &node.meta)),
            Self::Machines => Box::new(fleet.machines().map(|machine| &machine.meta)),
            Self::Policies => Box::new(index.pools.policies.values().map(|policy| &policy.meta)),
            Self::Related(Related::Sets(_)) => Box::new(fleet.sets().map(|set| &set.meta)),
            Self::Related(Related::Deployments(..)) => Box::new(fleet.deployments.values().map(|d| &d.meta)),
            Self::Related(Related::Cluster(..)) => Box::new(std::iter::empty()),
        }
    }

    /// Drops what was deleted while the watch was down.
    fn listed(&self, index: &mut Index, uids: &HashSet<String>, version: &Version) {
        if matches!(self, Self::Related(Related::Cluster(..))) && uids.is_empty() {
            return self.gone(index, &Meta::default());
        }
        let gone: Vec<Meta> =
            self.known(index).filter(|meta| !uids.contains(&meta.uid) && meta.version <= *version).cloned().collect();
        for last in gone {
            self.gone(index, &Meta { version: version.clone(), ..last });
        }
    }
}
