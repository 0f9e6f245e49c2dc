//! One life of the controller: the real index, with stand-ins for its watches, its queue, its drains and its clock.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::{
    dice::Dice,
    drains::Drains,
    manager::{CLUSTER_NAME, Manager, WATCHED},
    object::{Kind, NAMESPACE, PRESERVED, Seconds},
    server::Server,
    watch::Watch,
};
use crate::{
    base::CLOCK_TOLERANCE,
    hold::Cleanup,
    index::{Index, Key, Time},
    installation::{Installation, Kind as Provider, McmPreservation},
};

const LONGEST_PAUSE: Seconds = 10;

/// What goes wrong around the controller. It outlasts a restart.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    /// How likely a call is to fail, in percent.
    pub errors: usize,
    /// How likely something else is to happen before a call, in percent.
    pub races: usize,
    /// How far the controller's own clock is ahead.
    pub skew: Seconds,
    pub is_target_down: bool,
}

impl Faults {
    /// The time that the controller goes by: its own, unless the server's disagrees.
    pub fn time(self, now: Seconds) -> Time {
        let is_noticed = self.skew.abs() > CLOCK_TOLERANCE.as_seconds().into();
        let (now, skew) = if is_noticed { (now, self.skew) } else { (now + self.skew, 0) };
        Time { now: Timestamp::from_second(now).unwrap(), skew: SignedDuration::from_secs(skew) }
    }
}

pub struct Controller {
    pub index: Index,
    pub watches: Vec<Watch>,
    pub is_dead: bool,
    pub is_cleanup: bool,
    /// The keys that are being visited.
    pub running: Vec<Key>,
    pub drains: Drains,
    /// Sorted, since the order in which the index wakes keys differs from run to run.
    waiting: BTreeSet<Key>,
    timers: BTreeMap<Key, Seconds>,
    failures: BTreeMap<Key, u32>,
}

impl Controller {
    /// Lists everything and takes the lead, as a process does at its start.
    pub fn start(manager: &Manager, server: &Server, faults: Faults, is_cleanup: bool) -> Self {
        server.trace(format_args!("the controller starts; cleanup: {is_cleanup}"));
        let provider = manager.provider;
        let installation = Installation {
            provider,
            namespace: NAMESPACE.into(),
            cluster_name: (provider == Provider::ClusterApi).then(|| CLUSTER_NAME.1.into()),
            pool_label: (provider == Provider::Nodes).then(|| manager.pool_label().into()),
            mcm_preservation: McmPreservation::Auto,
        };
        let index = Index::new(NAMESPACE, installation.provider().unwrap().into(), None);
        let feeds = index.feeds(Some(&format!("{}={}", WATCHED.0, WATCHED.1)));
        let mut new = Self {
            index,
            watches: feeds.into_iter().map(Watch::new).collect(),
            is_dead: false,
            is_cleanup,
            running: Vec::new(),
            drains: Drains::default(),
            waiting: BTreeSet::new(),
            timers: BTreeMap::new(),
            failures: BTreeMap::new(),
        };
        new.advance_watches(server, faults, |_| (server.log.len(), 1));
        new.index.inherit_holds();
        if provider == Provider::Nodes {
            for node in server.world.all(Kind::Node).filter(|node| node.label(PRESERVED).is_some()) {
                new.index.take_held(node.text());
            }
        }
        if is_cleanup {
            new.index.circumstances.cleanup = Some(Cleanup { may_destroy: true });
        }
        new.index.set_leading(true);
        new
    }

    /// `how_far` gives the position that a watch comes to, and how often it brings each change.
    pub fn advance_watches(
        &mut self,
        server: &Server,
        faults: Faults,
        mut how_far: impl FnMut(&Watch) -> (usize, usize),
    ) {
        self.index.circumstances.time = faults.time(server.now);
        for watch in &mut self.watches {
            if watch.kind == Kind::Node && faults.is_target_down {
                watch.go_down(&mut self.index);
            } else if !watch.is_stalled {
                let (to, times) = how_far(watch);
                watch.advance(&mut self.index, server, to, times);
            }
        }
    }

    pub fn next_timer(&self) -> Option<Seconds> {
        self.timers.values().min().copied()
    }

    /// One of the keys that the index or a timer has woken.
    pub fn take_key(&mut self, now: Seconds, dice: &mut Dice) -> Option<Key> {
        self.waiting.extend(self.index.take_effects().wake.into_iter().map(|(key, _)| key));
        self.waiting.extend(self.timers.extract_if(.., |_, time| *time <= now).map(|(key, _)| key));
        let free: Vec<&Key> = self.waiting.iter().filter(|key| !self.running.contains(key)).collect();
        let key = (!free.is_empty() && !self.is_dead).then(|| dice.pick(&free).clone())?;
        self.waiting.take(&key)
    }

    pub fn failures(&self, key: &Key) -> u32 {
        self.failures.get(key).copied().unwrap_or(0)
    }

    pub fn done(&mut self, key: &Key, wake_at: Option<Seconds>) {
        self.failures.remove(key);
        self.timers.remove(key);
        self.timers.extend(wake_at.map(|time| (key.clone(), time)));
    }

    pub fn failed(&mut self, key: &Key, wake_at: Option<Seconds>, now: Seconds) {
        let failures = self.failures(key) + 1;
        self.failures.insert(key.clone(), failures);
        let retry = now + ((1 << failures.min(8)) / 16).min(LONGEST_PAUSE);
        self.timers.insert(key.clone(), wake_at.filter(|time| *time > now).map_or(retry, |time| time.min(retry)));
    }
}
