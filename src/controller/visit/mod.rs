//! One visit to a key: decide, make one call, take in the reply, and decide again until nothing is left to do. Every
//! write to a Machine or a Node is made here.
//!
//! Every patch names the `resourceVersion` that was decided on, and every delete also a UID. No write sends back a
//! whole object.

mod reads;
mod visitor;

use jiff::Timestamp;

pub use self::visitor::{Unfinished, Visitor};
use self::{reads::read_live, visitor::make_call};
use crate::{
    api::Error,
    base::Length,
    hold::{Decision, Step, Warning},
    index::{Call, Key, Live, Next, missing_machine},
    installation::Side,
};

/// A read that fails is tried this often before the core hears of it, so that a stray error is not told to anybody.
const READ_ATTEMPTS: u32 = 3;
/// How often the objects of a hold are read once they have left their watch.
const POLL: Length = Length::seconds(5);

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
        // A write whose reply was lost may have landed, so read the machine before its reservation can be given up.
        if self.visitor.index().has_reservation(name) {
            let read = Call::read(self.visitor.index().cache().provider().machines(), name);
            make_call(self.visitor, self.key, &read).await?;
        }
        let (mut live, mut unread) = (Live::default(), self.read_unwatched(name).await);
        loop {
            let (decision, call, node) = {
                let mut index = self.visitor.index();
                live.age(index.now());
                let decision = index.decide(name, &live);
                let call = decision
                    .as_ref()
                    .and_then(|decision| Call::new(index.cache(), name, decision.step.as_ref()?, index.now()));
                (decision, call, index.fleet().machine(name).and_then(|machine| machine.node.clone()))
            };
            let Decision { step, jobs, wake_at, .. } = decision.unwrap_or_default();
            self.wake_at = wake_at;
            if let Some(Step::Read(read)) = step {
                match read_live(self.visitor, self.key, read, &mut live).await {
                    Ok(()) => {}
                    Err(Unfinished::Api(error)) if self.failures + 1 >= READ_ATTEMPTS => {
                        live.reads.set(read, false);
                        unread = Err(error.into());
                    }
                    Err(other) => return Err(other),
                }
                live.last_read = Some(self.visitor.index().now());
                continue;
            }
            self.visitor.set_jobs(name, node, &jobs);
            let Some(call) = call else { break };
            make_call(self.visitor, self.key, &call).await.inspect_err(|unfinished| {
                if let Unfinished::Api(Error::Refused { code: 400 | 403 | 413 | 422, message, .. }) = unfinished {
                    let (object, answer) = (call.target().1.kind.into(), message.clone());
                    self.visitor.index().note_refused_write(name, Warning::WriteRefused { object, answer });
                }
            })?;
        }
        let mut index = self.visitor.index();
        if index.drop_unwatched(name) {
            self.wake_at = self.wake_at.into_iter().chain([POLL.after(index.now())]).min();
        }
        unread
    }

    async fn read_unwatched(&self, name: &str) -> Result<(), Unfinished> {
        let reads = self.visitor.index().unwatched_reads(name);
        for read in &reads {
            make_call(self.visitor, self.key, read).await?;
        }
        Ok(())
    }

    async fn settle_node(&mut self, name: &str) -> Result<(), Unfinished> {
        loop {
            match self.next_for_node(name).await? {
                Next::Call(call) => make_call(self.visitor, self.key, &call).await?,
                Next::Wait(until) => {
                    self.wake_at = until;
                    return Ok(());
                }
            }
        }
    }

    async fn next_for_node(&self, name: &str) -> Result<Next, Error> {
        let Some(machines) = self.visitor.index().cache().provider().machines() else { return Ok(Next::Wait(None)) };
        let missing = {
            let index = self.visitor.index();
            missing_machine(index.cache(), &index.circumstances, name)
        };
        // The cache may only be behind.
        if let Some(machine) = &missing
            && self.visitor.get(Side::Control, &machines, machine).await?.is_some()
        {
            return Ok(Next::Wait(None));
        }
        Ok(self.visitor.index().next_for_node(name, missing.as_deref()))
    }
}
