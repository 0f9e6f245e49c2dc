//! One visit to a key: decide, make one call, take in the reply, and decide again until nothing is left to do. Every
//! write to a Machine or a Node is made here.
//!
//! Every patch names the `resourceVersion` that was decided on, and every delete also a UID. No write sends back a
//! whole object.

mod reads;

use std::ops::DerefMut;

use jiff::Timestamp;

use crate::{
    api::{Error, Name, Resource},
    base::Length,
    hold::{DrainTask, Read, Step, Warning},
    index::{Call, Index, Key, Live, Next, Write},
    installation::Side,
};

/// A read that fails is tried this often before the core hears of it, so that a stray error is not told to anybody.
const READ_ATTEMPTS: u32 = 3;
/// How often the objects of a hold are read once they have left their watch.
const POLL: Length = Length::seconds(5);

/// What a visit works through: a worker in the controller, and a model of the clusters in the simulation.
pub trait Visitor {
    fn index(&self) -> impl DerefMut<Target = Index>;

    /// Whether it may wait for this cluster.
    fn may_call(&self, side: Side) -> bool;

    /// Counts a write for this key, and says whether it may be made.
    fn may_write(&self, key: &Key) -> bool;

    /// A time that this cluster's clock has passed.
    fn server_time(&self, side: Side) -> Option<Timestamp>;

    /// Starts, changes or stops the drain of a machine's node.
    fn order_drain(&self, machine: &str, order: Option<(DrainTask, Name)>);

    /// Reads one object, or `None` if the API server says that there is none.
    async fn get(&self, side: Side, resource: &Resource, name: &str) -> Result<Option<String>, Error>;

    async fn list(&self, side: Side, resource: &Resource, each: impl FnMut(&str)) -> Result<(), Error>;

    /// Returns the API server's reply.
    async fn write(&self, side: Side, resource: &Resource, name: &str, write: &Write) -> Result<String, Error>;
}

#[derive(Debug, thiserror::Error)]
pub enum Unfinished {
    #[error(transparent)]
    Api(#[from] Error),
    #[error("something keeps undoing our writes")]
    Fight,
    #[error("the next call is to a cluster that this worker does not wait for")]
    OtherCluster,
}

pub struct Visit<'a, V> {
    visitor: &'a V,
    key: &'a Key,
    /// How many visits to this key have failed in a row.
    failures: u32,
    wake_at: Option<Timestamp>,
}

impl<'a, V: Visitor> Visit<'a, V> {
    pub fn new(visitor: &'a V, key: &'a Key, failures: u32) -> Self {
        Self { visitor, key, failures, wake_at: None }
    }

    /// When to visit again, as far as the visit got.
    pub fn wake_at(&self) -> Option<Timestamp> {
        self.wake_at
    }

    pub async fn run(&mut self) -> Result<(), Unfinished> {
        match self.key {
            Key::Machine(name) => self.settle_machine(name).await,
            Key::Node(name) => self.settle_node(name).await,
        }
    }

    async fn settle_machine(&mut self, name: &str) -> Result<(), Unfinished> {
        // A write whose reply was lost may have landed. Its reservation must not be given up on the cache's word.
        let read = self.visitor.index().reservation_read(name);
        if let Some(read) = read {
            self.apply(&read).await?;
        }
        let (mut live, mut unread) = (Live::default(), self.read_unwatched(name).await);
        loop {
            let (decision, call, node) = {
                let mut index = self.visitor.index();
                live.age(index.time().now);
                let decision = index.decide(name, &live);
                let call = decision.as_ref().and_then(|decision| Call::new(&index, name, decision.step.as_ref()?));
                (decision, call, index.fleet().machine(name).and_then(|machine| machine.node.clone()))
            };
            let (step, drain, wake_at) = decision.map(|it| (it.step, it.drain, it.wake_at)).unwrap_or_default();
            self.wake_at = wake_at;
            if let Some(Step::Read(proof)) = step {
                match self.read(name, proof, &mut live).await {
                    Ok(()) => {}
                    Err(Unfinished::Api(error)) if self.failures + 1 >= READ_ATTEMPTS => {
                        live.reads.set(proof, Read::Failed);
                        unread = Err(error.into());
                    }
                    Err(other) => return Err(other),
                }
                live.last_read = Some(self.visitor.index().time().now);
                continue;
            }
            self.visitor.order_drain(name, drain.zip(node));
            let Some(call) = call else { break };
            self.apply(&call).await.inspect_err(|unfinished| {
                if let Unfinished::Api(Error::Refused { code: 400 | 403 | 413 | 422, message, .. }) = unfinished {
                    let (object, answer) = (call.object.resource().kind.into(), message.clone());
                    self.visitor.index().note_refused_write(name, Warning::WriteRefused { object, answer });
                }
            })?;
        }
        let mut index = self.visitor.index();
        if index.drop_unwatched(name) {
            self.wake_at = self.wake_at.into_iter().chain([POLL.after(index.time().now)]).min();
        }
        unread
    }

    async fn read_unwatched(&self, name: &str) -> Result<(), Unfinished> {
        let reads = self.visitor.index().unwatched_reads(name);
        for read in &reads {
            self.apply(read).await?;
        }
        Ok(())
    }

    async fn settle_node(&mut self, name: &str) -> Result<(), Unfinished> {
        loop {
            match self.next_for_node(name).await? {
                Next::Call(call) => self.apply(&call).await?,
                Next::Wait(until) => {
                    self.wake_at = until;
                    return Ok(());
                }
            }
        }
    }

    async fn next_for_node(&self, name: &str) -> Result<Next, Error> {
        let Some(machines) = self.visitor.index().provider().machines() else { return Ok(Next::Wait(None)) };
        let missing = self.visitor.index().missing_machine(name);
        let Some(machine) = missing else { return Ok(self.visitor.index().answer_request(name)) };
        // The cache may only be behind.
        if self.visitor.get(Side::Control, &machines, &machine).await?.is_some() {
            return Ok(Next::Wait(None));
        }
        Ok(self.visitor.index().unmark_orphan(name, &machine))
    }

    /// Makes the call. If its object has changed or gone, that is read instead, so that the next decision knows.
    async fn apply(&self, call: &Call) -> Result<(), Unfinished> {
        let (side, resource) = (call.object.side(), call.object.resource());
        if !self.visitor.may_call(side) {
            return Err(Unfinished::OtherCluster);
        }
        let uid = self.visitor.index().uid_of(call);
        let mut reply = None;
        if let Some(write) = &call.write {
            if !self.visitor.may_write(self.key) {
                return Err(Unfinished::Fight);
            }
            match self.visitor.write(side, resource, &call.name, write).await {
                // The reply to a delete does not say whether finalizers keep the object.
                Ok(text) => reply = matches!(write, Write::Patch { .. }).then_some(text),
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                Err(error) => return Err(error.into()),
            }
        }
        if reply.is_none() {
            reply = self.visitor.get(side, resource, &call.name).await?;
        }
        match (reply, uid) {
            (Some(text), _) => self.visitor.index().see_reply(call, &text).map_err(Error::from)?,
            (None, Some(uid)) => self.visitor.index().see_not_found(call, uid),
            (None, None) => {}
        }
        Ok(())
    }
}
