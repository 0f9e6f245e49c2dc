//! What a list says of one object.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use crate::{
    hold::{Cause, Drain, Refusal, State, Stored, Trigger},
    plugin::{seen::Seen, status},
};

/// One line of the list, and one item of its JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Item {
    /// `node` or `machine`.
    pub kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
    pub machine: Option<String>,
    pub pool: Option<String>,
    pub state: &'static str,
    pub trigger: Option<&'static str>,
    pub condition: Option<&'static str>,
    pub cause: Option<Cause>,
    pub detached: bool,
    pub drain: Option<&'static str>,
    pub start: Option<Timestamp>,
    pub deadline: Option<Timestamp>,
    pub owner: Option<String>,
    pub reason: Option<String>,
    pub refusal: Option<&'static str>,
    pub warnings: Vec<String>,
    /// Whether it is not ready, and has not failed yet.
    #[serde(skip)]
    pub is_failing: bool,
}

impl Item {
    /// An object that is neither held nor asked about.
    pub fn plain(seen: &Seen) -> Self {
        let (kind, namespace, name) = (seen.carrier.name(), seen.namespace.clone(), seen.meta.name.to_string());
        Self { kind, namespace, name, state: "none", is_failing: seen.failing_since().is_some(), ..Self::default() }
    }

    /// `None` for an object that is neither held nor asked about.
    pub fn of(seen: &Seen) -> Option<Self> {
        let (plain, request) = (Self::plain(seen), seen.effective());
        if let Stored::Unreadable(why) = &seen.stored {
            return Some(Self { state: "unreadable", warnings: vec![why.clone()], ..plain });
        }
        let shown = seen.record().filter(|record| match record.state {
            State::Idle => false,
            State::LetGo { .. } => record.refusal().is_some(),
            _ => true,
        });
        let Some(record) = shown else {
            // The pool may keep a request on a node after its hold has ended.
            let trigger = request.trigger().filter(|_| seen.record().is_none());
            let (owner, reason) = (request.owner, request.reason);
            return trigger.map(|trigger| Self {
                state: if seen.has_no_machine() { "refused" } else { "pending" },
                refusal: seen.has_no_machine().then(|| Refusal::NoMachine.name()),
                trigger: Some(trigger.name()),
                owner,
                reason,
                ..plain
            });
        };
        let hold = record.hold();
        Some(Self {
            machine: Some(record.machine.clone()),
            pool: Some(record.pool.clone()),
            state: if record.refusal().is_some() { "refused" } else { record.state.name() },
            trigger: hold.map(|hold| hold.trigger).or(record.requests.trigger_if_failed()).map(Trigger::name),
            condition: hold.map(|hold| hold.condition.name()),
            detached: record.placement.is_outside(),
            drain: hold.and_then(|hold| hold.ordered_drain().or(hold.condition.drain())).map(Drain::name),
            start: hold.map(|hold| hold.start),
            deadline: hold.map(|hold| hold.deadline),
            owner: record.owner().map(Into::into),
            reason: record.requests.reason().map(Into::into),
            refusal: record.refusal().map(Refusal::name),
            warnings: status::warnings(seen).collect(),
            cause: hold.and_then(|hold| hold.cause.clone()),
            ..plain
        })
    }

    /// The state, with what matters most about it.
    pub fn summary(&self) -> String {
        let detail = self.refusal.or(self.condition.filter(|condition| *condition != "healthy"));
        let detail = detail.or(self.is_failing.then_some("not-ready"));
        [self.state].into_iter().chain(detail).collect::<Vec<_>>().join(",")
    }
}

/// What tells one line from the others, and orders them.
pub type Key = (Option<String>, String, &'static str);

pub type Lines = BTreeMap<Key, Item>;

pub fn key(item: &Item) -> Key {
    (item.namespace.clone(), item.name.clone(), item.kind)
}
