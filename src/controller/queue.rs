//! What needs looking at, now or at a given time. No key is handed to two workers at once.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    convert::Infallible,
    sync::Mutex,
    time::Duration,
};

use jiff::Timestamp;
use tokio::sync::{Notify, watch};

use super::lock;
use crate::api::{Name, ServerClock};

/// Deadlines are wall-clock times and sleep is not, so a jump of the clock is noticed after at most this long.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);
const USUAL_DEPTH: usize = 64;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    Machine(Name),
    /// A Node without a machine.
    Node(Name),
}

impl Key {
    pub fn name(&self) -> &str {
        let (Self::Machine(name) | Self::Node(name)) = self;
        name
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Waiting,
    Running,
    /// Something changed while it ran.
    RunningAgain,
}

#[derive(Default)]
struct Inner {
    ready: VecDeque<Key>,
    stages: HashMap<Key, Stage>,
    timers: BTreeSet<(Timestamp, Key)>,
    timer_of: HashMap<Key, Timestamp>,
    failures: HashMap<Key, u32>,
}

#[derive(Default)]
pub struct Queue {
    clock: ServerClock,
    inner: Mutex<Inner>,
    work: Notify,
    new_timer: Notify,
    busy: watch::Sender<bool>,
}

impl Queue {
    pub fn new(clock: ServerClock) -> Self {
        Self { clock, ..Self::default() }
    }

    /// How often in a row this key has failed.
    pub fn failures(&self, key: &Key) -> u32 {
        lock(&self.inner).failures.get(key).map_or(0, |count| count + 1)
    }

    pub fn add(&self, key: Key) {
        let mut inner = lock(&self.inner);
        match inner.stages.get_mut(&key) {
            Some(Stage::Waiting) => {}
            Some(stage) => *stage = Stage::RunningAgain,
            None => {
                inner.stages.insert(key.clone(), Stage::Waiting);
                inner.ready.push_back(key);
                self.busy.send_if_modified(|busy| !std::mem::replace(busy, true));
                self.work.notify_one();
            }
        }
    }

    /// Waits for a key. It is the caller's until [`Queue::done`] or [`Queue::failed`].
    pub async fn next(&self) -> Key {
        loop {
            if let Some(key) = self.take() {
                return key;
            }
            self.work.notified().await;
        }
    }

    fn take(&self) -> Option<Key> {
        let mut inner = lock(&self.inner);
        let key = inner.ready.pop_front()?;
        inner.stages.insert(key.clone(), Stage::Running);
        Some(key)
    }

    /// Gives a key back, to be looked at again at `wake_at`.
    pub fn done(&self, key: Key, wake_at: Option<Timestamp>) {
        lock(&self.inner).failures.remove(&key);
        self.release(key, wake_at);
    }

    /// Gives a key back, to be tried again after a pause that grows with each failure in a row, or at
    /// `wake_at` if that is sooner.
    pub fn failed(&self, key: Key, wake_at: Option<Timestamp>) {
        let failures = *lock(&self.inner).failures.entry(key.clone()).and_modify(|count| *count += 1).or_default();
        let pause = FIRST_RETRY.saturating_mul(2_u32.saturating_pow(failures)).min(LONGEST_RETRY);
        let now = self.clock.now();
        self.release(key, now.checked_add(pause).into_iter().chain(wake_at.filter(|time| *time > now)).min());
    }

    fn release(&self, key: Key, wake_at: Option<Timestamp>) {
        let mut inner = lock(&self.inner);
        if let Some(old) = inner.timer_of.remove(&key) {
            inner.timers.remove(&(old, key.clone()));
        }
        if let Some(time) = wake_at {
            inner.timer_of.insert(key.clone(), time);
            inner.timers.insert((time, key.clone()));
            self.new_timer.notify_one();
        }
        let again = inner.stages.remove(&key) == Some(Stage::RunningAgain);
        let is_idle = inner.stages.is_empty();
        if is_idle {
            // At the start every machine is queued at once.
            inner.stages.shrink_to(USUAL_DEPTH);
            inner.ready.shrink_to(USUAL_DEPTH);
        }
        drop(inner);
        if again {
            self.add(key);
        } else if is_idle {
            self.busy.send_replace(false);
        }
    }

    /// Adds each key when its time comes.
    pub async fn run_timers(&self) -> Infallible {
        loop {
            let first = lock(&self.inner).timers.first().map(|(time, _)| *time);
            let left =
                first.map_or(Ok(LONGEST_SLEEP), |time| Duration::try_from(self.clock.now().duration_until(time)));
            if let Ok(left) = left {
                let _ = tokio::time::timeout(left.min(LONGEST_SLEEP), self.new_timer.notified()).await;
                continue;
            }
            let mut inner = lock(&self.inner);
            if let Some((_, key)) = inner.timers.pop_first() {
                inner.timer_of.remove(&key);
                drop(inner);
                self.add(key);
            }
        }
    }

    /// Waits until no key is waiting or running, but no longer than `patience`. Work that protects no machine yields
    /// to work that does.
    pub async fn lull(&self, patience: Duration) {
        let _ = tokio::time::timeout(patience, self.busy.subscribe().wait_for(|busy| !busy)).await;
    }

    pub fn depth(&self) -> usize {
        lock(&self.inner).ready.len()
    }

    /// Forgets everything, when the workers have stopped.
    pub fn clear(&self) {
        *lock(&self.inner) = Inner::default();
        self.busy.send_replace(false);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn key(name: &str) -> Key {
        Key::Machine(name.into())
    }

    #[test]
    fn a_key_added_twice_is_handed_out_once() {
        let queue = Queue::default();
        queue.add(key("a"));
        queue.add(key("a"));
        assert_eq!(queue.next().now_or_never(), Some(key("a")));
        assert_eq!(queue.next().now_or_never(), None);
    }

    #[test]
    fn a_key_added_while_it_runs_waits_until_it_is_given_back() {
        let queue = Queue::default();
        queue.add(key("a"));
        let running = queue.next().now_or_never().unwrap();
        queue.add(key("a"));
        assert_eq!(queue.next().now_or_never(), None);
        queue.done(running, None);
        assert_eq!(queue.next().now_or_never(), Some(key("a")));
    }

    #[tokio::test]
    async fn only_the_latest_timer_of_a_key_fires() {
        let queue = Queue::default();
        queue.done(key("moved"), Some(Timestamp::UNIX_EPOCH));
        queue.done(key("moved"), Some(Timestamp::MAX));
        queue.done(key("due"), Some(Timestamp::UNIX_EPOCH));
        assert!(queue.run_timers().now_or_never().is_none());
        assert_eq!(queue.next().now_or_never(), Some(key("due")));
        assert_eq!(queue.next().now_or_never(), None);
    }
}
