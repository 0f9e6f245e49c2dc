//! What happened to one machine at one moment.

use std::sync::Arc;

use jiff::Timestamp;

use crate::{
    api::{Meta, Name, Resource},
    hold::{HoldEvent, Person, Record},
};

/// An object that something is told about.
#[derive(Clone, Debug)]
pub struct Subject {
    pub resource: Resource,
    pub name: Name,
    pub uid: String,
}

impl Subject {
    pub fn new(resource: Resource, meta: &Meta) -> Self {
        Self { resource, name: meta.name.clone(), uid: meta.uid.clone() }
    }

    pub fn node(meta: &Meta) -> Self {
        Self::new(Resource::NODES, meta)
    }
}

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
    /// The record after. For a machine that vanished, it is the last one.
    pub after: Option<Arc<Record>>,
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
