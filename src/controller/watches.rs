//! Feeds the index from a watch on each collection.

use std::{convert::Infallible, sync::Arc};

use tokio::{sync::oneshot, task::JoinSet};

use super::SharedIndex;
use crate::{
    api::{self, Change, Clusters, Error, Meta},
    hold::keys,
    index::{Call, Feed},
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
    /// Starts every watch, and returns when each has listed its collection. The Nodes are not waited for once they turn
    /// out not to be listable.
    pub async fn start(&self, node_selector: Option<&str>, awaits_nodes: bool, tasks: &mut JoinSet<Infallible>) {
        let feeds = self.index.lock().feeds(node_selector);
        let mut first_lists = Vec::new();
        for feed in feeds {
            let (listed, first_list) = oneshot::channel();
            first_lists.extend((awaits_nodes || feed.side == Side::Control).then_some(first_list));
            tasks.spawn(self.clone().follow(feed, listed));
        }
        futures::future::join_all(first_lists).await;
        self.index.lock().inherit_holds();
    }

    /// Drops `listed` when there is no more reason to wait for the first list.
    async fn follow(self, feed: Feed, listed: oneshot::Sender<Infallible>) -> Infallible {
        let (side, resource) = (feed.side, feed.resource.plural);
        let (mut listed, mut was_down) = (Some(listed), false);
        let newest = || self.index.lock().cache().known(feed.collection).map(|meta| &meta.version).max().cloned();
        api::watch_from(self.clusters.api(side), &feed.resource, None, newest, |change| {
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
        // Nodes are not listed by our selector, since one that has left it still has marks to lose.
        let any = Call::read(self.index.lock().cache().provider().machines(), "");
        let (side, kind, _) = any.target();
        let held = kind.clone().with_labels(keys::HELD_SELECTOR);
        self.clusters.api(side).list(&held, |text| self.index.lock().take_held(text)).await.map(drop)
    }
}
