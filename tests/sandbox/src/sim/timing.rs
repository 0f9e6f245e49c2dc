//! What wakes the actors, and their timers.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use crate::background::RUNTIME;

const TICK: Duration = Duration::from_millis(50);

#[derive(Clone, Default)]
pub(crate) struct Wake(Arc<Signals>);

#[derive(Default)]
struct Signals {
    changes: watch::Sender<()>,
    tick_pending: AtomicBool,
    unsynced_watches: AtomicUsize,
}

impl Wake {
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.0.changes.subscribe()
    }

    pub fn now(&self) {
        self.0.changes.send_replace(());
    }

    /// Asks for one more pass shortly. Nothing ticks while nobody asks.
    pub fn soon(&self) {
        if !self.0.tick_pending.swap(true, Ordering::SeqCst) {
            let wake = self.clone();
            RUNTIME.spawn(async move {
                tokio::time::sleep(TICK).await;
                wake.0.tick_pending.store(false, Ordering::SeqCst);
                wake.now();
            });
        }
    }

    fn at(&self, time: Instant) {
        let wake = self.clone();
        RUNTIME.spawn(async move {
            tokio::time::sleep_until(time.into()).await;
            wake.now();
        });
    }

    pub fn watch_started(&self) {
        self.0.unsynced_watches.fetch_add(1, Ordering::SeqCst);
    }

    pub fn watch_synced(&self) {
        self.0.unsynced_watches.fetch_sub(1, Ordering::SeqCst);
        self.now();
    }

    pub fn is_synced(&self) -> bool {
        self.0.unsynced_watches.load(Ordering::SeqCst) == 0
    }
}

/// Timers by name, each started when it is first asked about.
pub(super) struct Timers {
    wake: Wake,
    running: Mutex<HashMap<String, Timer>>,
}

struct Timer {
    started: Instant,
    wakes_at: Option<Instant>,
}

impl Timers {
    pub fn new(wake: &Wake) -> Self {
        Self { wake: wake.clone(), running: Mutex::default() }
    }

    /// Whether `condition` has held for `duration`. The timer starts anew whenever it does not hold.
    pub fn held_for(&self, name: &str, condition: bool, duration: Duration) -> bool {
        if !condition {
            self.reset(name);
            return false;
        }
        let (mut running, now) = (self.running.lock().unwrap(), Instant::now());
        let timer = running.entry(name.into()).or_insert(Timer { started: now, wakes_at: None });
        let due = timer.started + duration;
        if now < due && timer.wakes_at.replace(due) != Some(due) {
            self.wake.at(due);
        }
        due <= now
    }

    pub fn reset(&self, name: &str) {
        self.running.lock().unwrap().remove(name);
    }
}
