//! Feeds the index from a watch on each collection.

use std::{convert::Infallible, sync::Arc};

use tokio::{sync::oneshot, task::JoinSet};

use super::{Clusters, SharedIndex};
use crate::{
    api::{self, Change, Error, Meta, Resource},
    hold::keys,
    index::Feed,
    installation::Side,
    telemetry::Metrics,
};

#[derive(Clone)]
pub struct Watches {
    pub clusters: Clusters,
    pub index: Arc<SharedIndex>,
    pub metrics: Arc<Metrics>,
}

impl Watches {
    /// Starts every watch, and returns when those on the `awaited` clusters have listed their collection. Nodes that
    /// turn out not to be listable are not waited for.
    pub async fn start(&self, node_selector: Option<&str>, awaited: &[Side], tasks: &mut JoinSet<Infallible>) {
        let feeds = self.index.lock().feeds(node_selector);
        let mut first_lists = Vec::new();
        for feed in feeds {
            let (listed, first_list) = oneshot::channel();
            first_lists.extend(awaited.contains(&feed.side()).then_some(first_list));
            tasks.spawn(self.clone().follow(feed, listed));
        }
        futures::future::join_all(first_lists).await;
        self.index.lock().inherit_holds();
    }

    /// Drops `listed` when there is no more reason to wait for the first list.
    async fn follow(self, feed: Feed, listed: oneshot::Sender<Infallible>) -> Infallible {
        let (side, resource) = (feed.side(), feed.resource.plural);
        let (mut listed, mut was_down) = (Some(listed), false);
        let newest = || self.index.lock().newest(&feed);
        api::watch_for_cache(self.clusters.api(side), &feed.resource, newest, |change| {
            let taken = self.index.lock().take_in(&feed, &change);
            match (change, taken) {
                (Change::Seen(text) | Change::Gone(text), Err(error)) => {
                    let (kind, name) = (feed.resource.kind, Meta::of(text).map(|meta| meta.name).unwrap_or_default());
                    tracing::warn!(kind, name = &*name, %error, "cannot read an object; keeping what was last known of it");
                }
                (Change::Seen(_) | Change::Gone(_), Ok(())) => {}
                (Change::Listed { .. }, _) => listed = None,
                (Change::Rewound, _) => tracing::warn!(resource, "the cluster's storage has gone back; reading it afresh"),
                (Change::Up, _) => {
                    self.metrics.watch_is_up(side, resource, true);
                    if std::mem::replace(&mut was_down, false) {
                        tracing::info!(resource, "a watch is up again");
                    }
                }
                (Change::Down(error), _) => {
                    self.metrics.watch_is_up(side, resource, false);
                    listed.take_if(|_| side == Side::Target);
                    if !std::mem::replace(&mut was_down, true) {
                        tracing::warn!(resource, %error, "a watch is down");
                    }
                }
            }
        })
        .await
    }

    /// Reads the held machines afresh. A new leader's watch may not have brought the old leader's last writes yet, and
    /// counts that miss one would admit a hold too many.
    pub async fn catch_up(&self) -> Result<(), Error> {
        let (held, Clusters { control, target }) = (format!("{}=true", keys::PRESERVED), &self.clusters);
        let machines = self.index.lock().provider().machines();
        let Some(machines) = machines else {
            // Not by our selector: a Node that has lost its label still has its marks to lose.
            let keep = |text: &str| self.index.lock().see_held_node(text);
            return target.list(&Resource::NODES.with_labels(&held), keep).await.map(drop);
        };
        control.list(&machines.with_labels(&held), |text| self.index.lock().see_machine(text)).await.map(drop)
    }
}
