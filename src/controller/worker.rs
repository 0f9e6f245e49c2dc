//! Takes a key from the queue, and applies steps until its machine is as it should be.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use jiff::Timestamp;

use super::{Controller, apply::Call, live::Live, lock, orphans::Next, queue::Key};
use crate::{
    api::Error,
    hold::{Action, Caution, DrainOrder, Length, Read},
};

/// A read that fails is tried this often before the core hears of it, so that a stray error is not told to anybody.
const READ_ATTEMPTS: u32 = 3;
/// How often the objects of a hold are read once they have left their watch.
const POLL: Length = Length::seconds(5);

/// Slows the writes to one machine when something keeps undoing them, so that a fight does not hurt the API server.
#[derive(Default)]
pub struct Brake(Mutex<HashMap<Key, (Instant, u32)>>);

impl Brake {
    const WINDOW: Duration = Duration::from_secs(10);
    const WRITES: u32 = 60;

    fn allows(&self, key: &Key) -> bool {
        let mut windows = lock(&self.0);
        if windows.len() == windows.capacity() {
            windows.retain(|_, (opened, _)| opened.elapsed() < Self::WINDOW);
        }
        let (opened, writes) = windows.entry(key.clone()).or_insert_with(|| (Instant::now(), 0));
        if opened.elapsed() >= Self::WINDOW {
            (*opened, *writes) = (Instant::now(), 0);
        }
        *writes += 1;
        *writes <= Self::WRITES
    }
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Api(#[from] Error),
    #[error("something keeps undoing our writes")]
    Fight,
}

impl Controller {
    pub(super) async fn work(self: Arc<Self>, brake: Arc<Brake>) -> Infallible {
        loop {
            let key = self.queue.next().await;
            let started = Instant::now();
            let mut wake_at = None;
            let outcome = match &key {
                Key::Machine(_) => self.settle_machine(&key, &brake, &mut wake_at).await,
                Key::Node(_) => self.settle_node(&key, &brake, &mut wake_at).await,
            };
            self.metrics.reconciled(outcome.is_ok(), started.elapsed());
            match outcome {
                Ok(()) => self.queue.done(key, wake_at),
                Err(error) => {
                    tracing::warn!(machine = key.name(), %error, "will try again");
                    // This worker rests too, so that a server under load gets fewer calls in all.
                    if let Failure::Api(error) = error {
                        tokio::time::sleep(error.retry_after().unwrap_or_default()).await;
                    }
                    self.queue.failed(key, wake_at);
                }
            }
            tokio::task::consume_budget().await;
        }
    }

    /// Sets `wake_at` to when to look again, also if it fails.
    async fn settle_machine(
        self: &Arc<Self>,
        key: &Key,
        brake: &Brake,
        wake_at: &mut Option<Timestamp>,
    ) -> Result<(), Failure> {
        let name = key.name();
        let (mut live, mut unread) = (Live::default(), self.read_unwatched(name).await);
        loop {
            live.age();
            let (outcome, call, node) = {
                let mut index = self.index();
                let outcome = index.decide(name, &live);
                let call = outcome.as_ref().and_then(|outcome| Call::new(&index, name, outcome.action.as_ref()?));
                (outcome, call, index.fleet.machine(name).and_then(|machine| machine.node.clone()))
            };
            let (action, decision) = outcome.map(|outcome| (outcome.action, outcome.decision)).unzip();
            *wake_at = decision.as_ref().and_then(|decision| decision.wake_at);
            if let Some(Some(Action::Read(proof))) = action {
                match self.read(name, proof, &mut live).await {
                    Ok(()) => continue,
                    Err(error) if self.queue.failures(key) + 1 < READ_ATTEMPTS => {
                        return Err(error.into());
                    }
                    Err(error) => unread = Err(error),
                }
                live.note(proof, Read::Failed);
                continue;
            }
            // A drain goes by our own clock.
            let skew = self.control.clock().skew();
            let order = decision.and_then(|decision| decision.drain).map(|order| DrainOrder {
                force_from: order.force_from.and_then(|from| from.checked_add(skew).ok()),
                ..order
            });
            self.order_drain(name, order.zip(node));
            let Some(call) = call else { break };
            let object = call.kind().into();
            self.write(key, brake, call).await.inspect_err(|failure| {
                if let Failure::Api(Error::Refused { code: 400 | 403 | 413 | 422, message, .. }) = failure {
                    self.index().note_refused_write(name, Caution::WriteRefused { object, answer: message.clone() });
                }
            })?;
        }
        if self.index().drop_unwatched(name) {
            *wake_at = wake_at.iter().copied().chain([POLL.after(self.control.clock().now())]).min();
        }
        Ok(unread?)
    }

    async fn read_unwatched(&self, name: &str) -> Result<(), Error> {
        let (machine, node) = {
            let index = self.index();
            let node = index.fleet.machine(name).and_then(|machine| machine.node.clone());
            let is_unwatched = |key: Key| index.unwatched.contains(&key);
            (is_unwatched(Key::Machine(name.into())), node.filter(|node| is_unwatched(Key::Node(node.clone()))))
        };
        let reads = machine.then(|| Call::read_machine(&*self.provider, name.into()));
        for read in reads.into_iter().chain(node.map(Call::read_node)) {
            self.apply(read).await?;
        }
        Ok(())
    }

    async fn settle_node(&self, key: &Key, brake: &Brake, wake_at: &mut Option<Timestamp>) -> Result<(), Failure> {
        loop {
            match self.next_for_node(key.name()).await? {
                Next::Call(call) => self.write(key, brake, call).await?,
                Next::Wait(until) => {
                    *wake_at = until;
                    return Ok(());
                }
            }
        }
    }

    async fn write(&self, key: &Key, brake: &Brake, call: Call) -> Result<(), Failure> {
        if !brake.allows(key) {
            return Err(Failure::Fight);
        }
        Ok(self.apply(call).await?)
    }
}
