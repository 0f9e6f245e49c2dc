//! Takes a key from the queue, and applies steps until its machine is as it should be.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use jiff::Timestamp;

use super::{Controller, apply::Call, facts::node_facts, index::Notes, lock, queue::Key};
use crate::{
    api::Error,
    hold::{self, EndReason, Lifecycle, Notice, Refusal, Step},
};

/// A Node that was read longer ago than this no longer counts as fresh.
const FRESH_FOR: Duration = Duration::from_secs(2);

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
            let outcome = match &key {
                Key::Machine(_) => self.settle_machine(&key, &brake).await,
                Key::Node(name) => self.settle_node(name).await.map(|()| None).map_err(Failure::from),
            };
            self.metrics.reconciled(outcome.is_ok(), started.elapsed());
            match outcome {
                Ok(wake_at) => self.queue.done(key, wake_at),
                Err(error) => {
                    tracing::warn!(machine = key.name(), %error, "will try again");
                    // This worker rests too, so that a server under load gets fewer calls in all.
                    if let Failure::Api(error) = error {
                        tokio::time::sleep(error.retry_after().unwrap_or_default()).await;
                    }
                    self.queue.failed(key);
                }
            }
            tokio::task::consume_budget().await;
        }
    }

    /// Returns when to look again.
    async fn settle_machine(self: &Arc<Self>, key: &Key, brake: &Brake) -> Result<Option<Timestamp>, Failure> {
        let name = key.name();
        let mut node_read_at: Option<Instant> = None;
        loop {
            let (decision, call, node) = {
                let mut index = self.index();
                let decision = index.decide(name, node_read_at.is_some_and(|at| at.elapsed() < FRESH_FOR));
                let call = decision.as_ref().and_then(|decision| Call::new(&index, name, decision.step.as_ref()?));
                (decision, call, index.fleet.machine(name).and_then(|machine| machine.node.clone()))
            };
            self.order_drain(name, decision.as_ref().and_then(|decision| decision.drain).zip(node));
            let Some(decision) = decision else { return Ok(None) };
            let Some(call) = call else { return Ok(decision.wake_at) };
            if call.is_write() && !brake.allows(key) {
                return Err(Failure::Fight);
            }
            self.apply(call).await?;
            if decision.step == Some(Step::ReadNode) {
                node_read_at = Some(Instant::now());
            }
        }
    }

    /// Looks after a Node without a machine: removes the marks of a machine that is gone, or says why a request on
    /// it has no effect.
    async fn settle_node(&self, name: &str) -> Result<(), Error> {
        let Some((machines, machine)) = self.provider.machines().zip(self.missing_machine(name)) else { return Ok(()) };
        // The cache may only be behind.
        if self.control.get(&machines.path_of(&machine)).await?.is_some() {
            return Ok(());
        }
        let call = {
            let mut index = self.index();
            let is_news = index.unmarking.insert(name.into());
            let Some(node) = index.fleet.nodes.get(name) else { return Ok(()) };
            if is_news && node.record.record().is_some_and(|copy| copy.hold().is_some()) {
                index.report_node(node, Notice::Ended(EndReason::Lost));
            }
            let Some(Step::Node { edits, condition }) = hold::unmark_orphan(&node_facts(node)) else { return Ok(()) };
            Call::on_node(node, &edits, condition.as_ref())
        };
        // The reply queues the Node again if there is more to do.
        self.apply(call).await?;
        self.queue.add(Key::Node(name.into()));
        Ok(())
    }

    /// The machine that this Node's copy of a record names, if the index does not have it.
    fn missing_machine(&self, name: &str) -> Option<String> {
        let mut index = self.index();
        let node = index.fleet.nodes.get(name).filter(|_| index.fleet.machine_of(name).is_none())?;
        if let Some(copy) = node.record.record().filter(|copy| copy.namespace == self.namespace()) {
            let is_missing = index.fleet.lifecycle != Lifecycle::Moving && index.fleet.machine(&copy.machine).is_none();
            return is_missing.then(|| copy.machine.clone());
        }
        let key = Key::Node(name.into());
        let is_in_vain = node.meta.request().asked().holds(true) && !self.provider.manages(node);
        if is_in_vain && !index.notes.contains_key(&key) {
            let remark = Notice::Refused(Refusal::NoMachine);
            index.report_node(node, remark.clone());
            index.notes.insert(key, Notes { remark: Some(remark), ..Notes::default() });
        } else if !is_in_vain {
            index.notes.remove(&key);
        }
        index.unmarking.remove(name);
        None
    }
}
