//! Shares the index between tasks. It tells the index the time, and carries out its effects.

use std::{
    ops::{Deref, DerefMut},
    sync::{Arc, Mutex, MutexGuard},
};

use tokio::sync::{Notify, mpsc};

use super::Queue;
use crate::{
    api::ServerClock,
    base::lock,
    index::{Effects, Index, Report, Time},
};

pub struct SharedIndex {
    index: Mutex<Index>,
    clock: ServerClock,
    queue: Arc<Queue>,
    reports: mpsc::UnboundedSender<Report>,
    pools_changed: Notify,
    overview_changed: Notify,
}

impl SharedIndex {
    /// The receiver gets what there is to tell.
    pub fn new(index: Index, clock: ServerClock, queue: Arc<Queue>) -> (Arc<Self>, mpsc::UnboundedReceiver<Report>) {
        let (reports, inbox) = mpsc::unbounded_channel();
        let (pools_changed, overview_changed) = Default::default();
        (Arc::new(Self { index: Mutex::new(index), clock, queue, reports, pools_changed, overview_changed }), inbox)
    }

    pub fn lock(&self) -> Locked<'_> {
        let mut index = lock(&self.index);
        index.circumstances.time = Time { now: self.clock.now(), skew: self.clock.skew() };
        Locked { index, shared: self }
    }

    pub(super) fn pools_changed(&self) -> &Notify {
        &self.pools_changed
    }

    pub fn overview_changed(&self) -> &Notify {
        &self.overview_changed
    }
}

/// The index, whose effects are carried out when this is dropped.
pub struct Locked<'a> {
    index: MutexGuard<'a, Index>,
    shared: &'a SharedIndex,
}

impl Deref for Locked<'_> {
    type Target = Index;

    fn deref(&self) -> &Index {
        &self.index
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut Index {
        &mut self.index
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        let Effects { wake, reports, pools_changed } = self.index.take_effects();
        for (key, lane) in wake {
            self.shared.queue.add(key, lane);
        }
        for report in reports {
            // The receiver goes only when the process does.
            let _ = self.shared.reports.send(report);
        }
        if pools_changed {
            self.shared.pools_changed.notify_one();
            self.shared.overview_changed.notify_one();
        }
    }
}
