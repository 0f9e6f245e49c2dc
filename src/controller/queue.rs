//! What needs looking at, now or at a given time. No key is handed to two workers at once.
//!
//! Keys wait in one line for each cluster's workers, the urgent ones ahead of the others.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    convert::Infallible,
    sync::Mutex,
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::Timestamp;
use tokio::sync::{Notify, watch};

use crate::{
    api::{ServerClock, pauses},
    base::lock,
    index::{Key, Lane},
    installation::Side,
};

/// Deadlines are wall-clock times and sleep is not, so a jump of the clock is noticed after at most this long.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);
const USUAL_DEPTH: usize = 64;
const PAUSES: ExponentialBuilder = pauses(Duration::from_millis(100), Duration::from_secs(10));
/// After this many failures in a row the pauses grow no further.
const MOST_DOUBLINGS: u32 = 10;

/// A key's place in a line: its lane, and then the order of arrival.
type Place = (Lane, u64);

#[derive(Clone, Copy)]
enum Stage {
    Waiting(Side, Place),
    Running {
        place: Place,
        /// Set if something changed while it ran.
        again: Option<Lane>,
    },
}

#[derive(Default)]
struct Inner {
    lines: [BTreeMap<Place, Key>; 2],
    arrivals: u64,
    stages: HashMap<Key, Stage>,
    timers: BTreeSet<(Timestamp, Key)>,
    timer_of: HashMap<Key, Timestamp>,
    failures: HashMap<Key, u32>,
}

#[derive(Default)]
pub struct Queue {
    clock: ServerClock,
    inner: Mutex<Inner>,
    work: [Notify; 2],
    new_timer: Notify,
    busy: watch::Sender<bool>,
}

impl Queue {
    pub fn new(clock: ServerClock) -> Self {
        Self { clock, ..Self::default() }
    }

    pub fn failures(&self, key: &Key) -> u32 {
        lock(&self.inner).failures.get(key).copied().unwrap_or(0)
    }

    /// A key that waits for the target cluster comes back, since there may now be something to do without that.
    pub fn add(&self, key: Key, lane: Lane) {
        let inner = &mut *lock(&self.inner);
        let place = match inner.stages.get_mut(&key) {
            Some(Stage::Running { again, .. }) => return *again = Some(lane),
            Some(Stage::Waiting(Side::Control, (old, _))) if *old <= lane => return,
            Some(Stage::Waiting(side, place)) => {
                inner.lines[*side as usize].remove(place);
                (lane.min(place.0), place.1)
            }
            None => {
                inner.arrivals += 1;
                (lane, inner.arrivals)
            }
        };
        self.line_up(inner, key, Side::Control, place);
    }

    fn line_up(&self, inner: &mut Inner, key: Key, side: Side, place: Place) {
        inner.stages.insert(key.clone(), Stage::Waiting(side, place));
        inner.lines[side as usize].insert(place, key);
        self.busy.send_if_modified(|busy| !std::mem::replace(busy, true));
        self.work[side as usize].notify_one();
    }

    /// Waits for a key for one of this cluster's workers. It is the caller's until it is given back.
    pub async fn next(&self, side: Side) -> Key {
        loop {
            if let Some(key) = self.take(side) {
                return key;
            }
            self.work[side as usize].notified().await;
        }
    }

    fn take(&self, side: Side) -> Option<Key> {
        let mut inner = lock(&self.inner);
        let (place, key) = inner.lines[side as usize].pop_first()?;
        inner.stages.insert(key.clone(), Stage::Running { place, again: None });
        Some(key)
    }

    /// Gives a key back for the target cluster's workers, at the place that it had.
    pub fn pass_on(&self, key: Key, wake_at: Option<Timestamp>) {
        let inner = &mut *lock(&self.inner);
        self.set_timer(inner, &key, wake_at);
        if let Some(Stage::Running { place: (lane, arrival), again }) = inner.stages.get(&key).copied() {
            self.line_up(inner, key, Side::Target, (again.unwrap_or(lane), arrival));
        }
    }

    /// Gives a key back, to be looked at again at `wake_at`.
    pub fn done(&self, key: Key, wake_at: Option<Timestamp>) {
        lock(&self.inner).failures.remove(&key);
        self.give_back(key, wake_at);
    }

    /// Gives a key back, to be tried again after a pause that grows with each failure in a row, or at
    /// `wake_at` if that is sooner.
    pub fn failed(&self, key: Key, wake_at: Option<Timestamp>) {
        let before = self.failures(&key);
        lock(&self.inner).failures.insert(key.clone(), before.saturating_add(1));
        let pause = PAUSES.build().nth(before.min(MOST_DOUBLINGS) as usize).unwrap_or_default();
        let now = self.clock.now();
        self.give_back(key, now.checked_add(pause).into_iter().chain(wake_at.filter(|time| *time > now)).min());
    }

    fn set_timer(&self, inner: &mut Inner, key: &Key, wake_at: Option<Timestamp>) {
        if let Some(old) = inner.timer_of.remove(key) {
            inner.timers.remove(&(old, key.clone()));
        }
        if let Some(time) = wake_at {
            inner.timer_of.insert(key.clone(), time);
            inner.timers.insert((time, key.clone()));
            self.new_timer.notify_one();
        }
    }

    fn give_back(&self, key: Key, wake_at: Option<Timestamp>) {
        let mut inner = lock(&self.inner);
        self.set_timer(&mut inner, &key, wake_at);
        if let Some(Stage::Running { again: Some(lane), .. }) = inner.stages.remove(&key) {
            drop(inner);
            self.add(key, lane);
        } else if inner.stages.is_empty() {
            // At the start every machine is queued at once.
            inner.stages.shrink_to(USUAL_DEPTH);
            self.busy.send_replace(false);
        }
    }

    /// Adds each key when its time comes.
    pub async fn run_timers(&self, lane: impl Fn(&Key) -> Lane) -> Infallible {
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
                self.add(key.clone(), lane(&key));
            }
        }
    }

    /// Waits until no key is waiting or running, but no longer than `time_limit`. Work that protects no machine yields
    /// to work that does.
    pub async fn idle(&self, time_limit: Duration) {
        let _ = tokio::time::timeout(time_limit, self.busy.subscribe().wait_for(|busy| !busy)).await;
    }

    pub fn depth(&self) -> usize {
        lock(&self.inner).lines.iter().map(BTreeMap::len).sum()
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

    /// Takes every key that waits for this cluster's workers.
    fn take_all(queue: &Queue, side: Side) -> Vec<String> {
        std::iter::from_fn(|| queue.next(side).now_or_never()).map(|key| key.name().into()).collect()
    }

    fn queue_of(keys: &[(&str, Lane)]) -> Queue {
        let queue = Queue::default();
        for (name, lane) in keys {
            queue.add(key(name), *lane);
        }
        queue
    }

    #[test]
    fn a_key_added_twice_is_handed_out_once() {
        let queue = queue_of(&[("a", Lane::Routine), ("a", Lane::Routine)]);
        assert_eq!(take_all(&queue, Side::Control), ["a"]);
    }

    #[test]
    fn a_key_added_while_it_runs_waits_until_it_is_given_back() {
        let queue = queue_of(&[("a", Lane::Routine)]);
        assert_eq!(take_all(&queue, Side::Control), ["a"]);
        queue.add(key("a"), Lane::Urgent);
        assert!(take_all(&queue, Side::Control).is_empty());
        queue.done(key("a"), None);
        assert_eq!(take_all(&queue, Side::Control), ["a"]);
    }

    #[test]
    fn urgent_keys_go_first_also_if_they_became_urgent_while_they_waited() {
        let (routine, urgent) = (Lane::Routine, Lane::Urgent);
        let queue = queue_of(&[("a", routine), ("b", routine), ("c", urgent), ("b", urgent), ("c", routine)]);
        assert_eq!(take_all(&queue, Side::Control), ["b", "c", "a"]);
    }

    #[test]
    fn a_key_that_waits_for_the_target_cluster_comes_back_for_a_change_and_keeps_its_place() {
        let queue = queue_of(&[("a", Lane::Urgent), ("b", Lane::Urgent)]);
        for name in take_all(&queue, Side::Control) {
            queue.pass_on(key(&name), None);
        }
        assert!(take_all(&queue, Side::Control).is_empty());

        queue.add(key("a"), Lane::Urgent);

        assert_eq!(take_all(&queue, Side::Control), ["a"]);
        queue.pass_on(key("a"), None);
        assert_eq!(take_all(&queue, Side::Target), ["a", "b"]);
    }

    #[tokio::test]
    async fn only_the_latest_timer_of_a_key_fires() {
        let queue = Queue::default();
        queue.done(key("moved"), Some(Timestamp::UNIX_EPOCH));
        queue.done(key("moved"), Some(Timestamp::MAX));
        queue.done(key("due"), Some(Timestamp::UNIX_EPOCH));
        assert!(queue.run_timers(|_| Lane::Routine).now_or_never().is_none());
        assert_eq!(take_all(&queue, Side::Control), ["due"]);
    }
}
