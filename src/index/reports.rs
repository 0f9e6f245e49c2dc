//! What there is to tell about a machine, for the log, the counters, the Events and the case files.

use std::sync::Arc;

use jiff::Timestamp;

use super::{cache::Cache, people::Witness};
use crate::{
    api::{Meta, Name, Resource},
    hold::{EndReason, HoldEvent, Lifecycle, Person, Record, Stored, UnheldFailure, events_between, keys},
    model::{Machine, Node},
};

/// What happened to one machine at one moment.
#[derive(Clone, Debug)]
pub struct Report {
    pub at: Timestamp,
    pub lines: Vec<Line>,
    pub pool: Arc<str>,
    /// The Machine, if there is such an object.
    pub machine: Option<Subject>,
    pub node: Option<Subject>,
    pub before: Option<Arc<Record>>,
    /// For a machine that vanished, this is its last record.
    pub after: Option<Arc<Record>>,
    /// Only the case files take this.
    pub unheld: Option<UnheldFailure>,
}

#[derive(Clone, Debug)]
pub struct Subject {
    pub resource: Resource,
    pub name: Name,
    pub uid: String,
}

impl Subject {
    fn new(resource: Resource, meta: &Meta) -> Self {
        Self { resource, name: meta.name.clone(), uid: meta.uid.clone() }
    }
}

/// One thing that happened, as it goes into an Event, the log and a case file.
#[derive(Clone, Debug)]
pub struct Line {
    pub event: HoldEvent,
    pub text: String,
    /// Who is behind it, if anybody is.
    pub by: Option<Person>,
}

impl From<HoldEvent> for Line {
    fn from(event: HoldEvent) -> Self {
        Self { text: event.to_string(), event, by: None }
    }
}

impl Report {
    /// Something about a machine that its record does not show.
    pub fn about(cache: &Cache, machine: &Machine, node: Option<&Node>, lines: Vec<Line>, at: Timestamp) -> Self {
        Self {
            at,
            lines,
            pool: cache.pool_of(machine),
            machine: cache.provider().machines().map(|resource| Subject::new(resource, &machine.meta)),
            node: node.map(|node| Subject::new(Resource::NODES, &node.meta)),
            before: machine.record.shared(),
            after: machine.record.shared(),
            unheld: None,
        }
    }

    pub fn about_node(node: &Node, event: HoldEvent, at: Timestamp) -> Self {
        let (copy, node) = (node.record.shared(), Some(Subject::new(Resource::NODES, &node.meta)));
        let pool = copy.as_ref().map_or("", |copy| &copy.pool).into();
        Self {
            at,
            lines: vec![event.into()],
            pool,
            machine: None,
            node,
            before: copy.clone(),
            after: copy,
            unheld: None,
        }
    }

    /// The end of the hold of a machine that has vanished.
    pub fn of_loss(cache: &Cache, last: &Machine, node: Option<&Node>, at: Timestamp) -> Option<Self> {
        let reason = match cache.provider().lifecycle(cache.fleet(), last) {
            Lifecycle::Moving => return None,
            Lifecycle::Hibernating => EndReason::Hibernation,
            Lifecycle::Deleting => EndReason::Teardown,
            _ if last.meta.is_deleting() => EndReason::Deleted,
            _ => EndReason::Lost,
        };
        last.is_held().then(|| Self::about(cache, last, node, vec![HoldEvent::Ended(reason).into()], at))
    }

    /// What has happened between two stored versions of a machine.
    pub fn of_change(cache: &Cache, old: Option<&Machine>, new: &Machine, at: Timestamp) -> Option<Self> {
        if !old.into_iter().chain([new]).all(is_comparable) {
            return None;
        }
        let (before, node) = (old.and_then(|old| old.record.shared()), cache.fleet().node_of(new));
        let witness = Witness {
            node: node.map(|node| &node.meta),
            // The write that ends a hold also removes the Machine's signature.
            machine: cache.provider().machines().and(old).map(|old| &old.meta),
            before: before.as_deref(),
            after: new.record.record(),
        };
        let events = events_between(witness.before, witness.after);
        let cause = new.hold().and_then(|hold| hold.cause.as_ref()).filter(|_| events.contains(&HoldEvent::Failed));
        let line = |event: HoldEvent| {
            let is_ending = matches!(event, HoldEvent::Ended(_));
            let fate =
                if is_ending { old.map(|old| old.fate(node)) } else { Some(new.fate(node).at_deadline(new.hold())) };
            let mut parts = vec![event.text(fate)];
            if matches!(event, HoldEvent::Started { .. } | HoldEvent::Failed) {
                parts.extend(cause.map(|cause| format!("Cause: {cause}")));
            }
            if let (HoldEvent::Drain(drain), Some((record, hold))) = (&event, witness.after.zip(new.hold())) {
                parts.extend(drain.advice(hold.drain_mode(&record.requests)));
            }
            Line { text: parts.join(". "), by: witness.person_behind(&event), event }
        };
        let lines: Vec<Line> = events.into_iter().map(line).collect();
        (!lines.is_empty()).then(|| Self { before, ..Self::about(cache, new, node, lines, at) })
    }
}

/// Whether comparing this machine's record with another tells what happened. A record that somebody removed from a held
/// machine does not: it is restored, and the hold neither ends nor starts.
fn is_comparable(machine: &Machine) -> bool {
    match machine.record {
        Stored::Nothing => !machine.meta.labels.has(keys::PRESERVED),
        Stored::Record(_) => true,
        Stored::Unreadable(_) => false,
    }
}
