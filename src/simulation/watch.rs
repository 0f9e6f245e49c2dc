//! A watch, which follows the server's log at its own pace.

use std::collections::HashSet;

use serde_json::json;

use super::{
    object::{Kind, Object},
    server::{Server, version},
};
use crate::{
    api::{Change, Error, Resource},
    index::{Feed, Index},
};

pub fn kind_of(resource: &Resource) -> Kind {
    match resource.kind {
        "Node" => Kind::Node,
        "Machine" | "NodeClaim" => Kind::Machine,
        "MachineSet" | "NodePool" => Kind::Set,
        "MachineDeployment" => Kind::Deployment,
        "Cluster" => Kind::Cluster,
        "PreservationPolicy" => Kind::Policy,
        other => panic!("the simulation has no {other}"),
    }
}

pub struct Watch {
    feed: Feed,
    pub kind: Kind,
    /// How many changes of the log it has passed.
    pub position: usize,
    /// It brings nothing, and does not say so.
    pub is_stalled: bool,
    /// The server has forgotten its position, so it misses the changes since then.
    pub must_list: bool,
    is_down: bool,
}

impl Watch {
    pub fn new(feed: Feed) -> Self {
        Self { kind: kind_of(&feed.resource), feed, position: 0, is_stalled: false, must_list: true, is_down: false }
    }

    fn selects(&self, object: &Object) -> bool {
        object.kind == self.kind && object.matches(self.feed.resource.labels.as_deref())
    }

    pub fn go_down(&mut self, index: &mut Index) {
        if !std::mem::replace(&mut self.is_down, true) {
            index.take_in(&self.feed, &Change::Down(&Error::Unreachable("an outage".into()))).unwrap();
        }
    }

    /// Brings the changes up to a position, each of them `times` times.
    pub fn advance(&mut self, index: &mut Index, server: &Server, to: usize, times: usize) {
        if std::mem::take(&mut self.must_list) {
            self.list(index, server);
        }
        if std::mem::take(&mut self.is_down) {
            index.take_in(&self.feed, &Change::Up).unwrap();
        }
        for (position, change) in server.log.iter().enumerate().take(to).skip(self.position) {
            let [before, after] = [&change.before, &change.after].map(|it| it.as_ref().filter(|it| self.selects(it)));
            // An object that leaves a selector is reported as deleted: as it was before, with the version of the
            // change.
            let last = before.filter(|_| after.is_none()).map(|before| {
                let mut last = before.json.clone();
                last["metadata"]["resourceVersion"] = version(position + 1).into();
                last.to_string()
            });
            let seen = after.map(|after| Change::Seen(after.text()));
            let Some(event) = seen.or(last.as_deref().map(Change::Gone)) else { continue };
            server.trace(format_args!("  the watch brings {:?} {} [{position}]", self.kind, change.object().name));
            for _ in 0..times {
                index.take_in(&self.feed, &event).unwrap();
            }
        }
        self.position = self.position.max(to);
    }

    fn list(&mut self, index: &mut Index, server: &Server) {
        server.trace(format_args!("  the watch lists every {:?}", self.kind));
        let mut uids = HashSet::new();
        for object in server.world.0.iter().filter(|object| self.selects(object)) {
            uids.extend(object.meta("uid").as_str().map(str::to_owned));
            index.take_in(&self.feed, &Change::Seen(object.text())).unwrap();
        }
        self.position = server.log.len();
        let version = serde_json::from_value(json!(version(self.position))).unwrap();
        index.take_in(&self.feed, &Change::Listed { uids: &uids, version: &version }).unwrap();
    }
}
