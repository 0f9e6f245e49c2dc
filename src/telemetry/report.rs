//! What happened to one machine at one moment.

use std::sync::Arc;

use jiff::Timestamp;

use crate::{
    api::{Meta, Name, Resource},
    hold::{Notice, Record},
};

/// An object that something is told about.
#[derive(Clone, Debug)]
pub struct Subject {
    /// Its kind and namespace.
    pub resource: Resource,
    /// Its name.
    pub name: Name,
    /// Its UID.
    pub uid: String,
}

impl Subject {
    /// An object of this resource.
    pub fn new(resource: Resource, meta: &Meta) -> Self {
        Self { resource, name: meta.name.clone(), uid: meta.uid.clone() }
    }

    /// A Node.
    pub fn node(meta: &Meta) -> Self {
        Self::new(Resource::NODES, meta)
    }
}

/// What happened to one machine at one moment.
#[derive(Clone, Debug)]
pub struct Report {
    /// When it was seen.
    pub at: Timestamp,
    /// What happened, in order.
    pub notices: Vec<Notice>,
    /// The machine's pool.
    pub pool: Arc<str>,
    /// The Machine, if there is such an object.
    pub machine: Option<Subject>,
    /// Its Node, if it has one.
    pub node: Option<Subject>,
    /// The record before.
    pub before: Option<Arc<Record>>,
    /// The record after. For a machine that vanished, it is the last one.
    pub after: Option<Arc<Record>>,
}

impl Report {
    /// Writes one log line for each notice.
    pub fn log(&self) {
        let node = self.node.as_ref().map(|node| &*node.name);
        let machine = self.machine.as_ref().map(|machine| &*machine.name).or(node);
        let pool = &*self.pool;
        for notice in &self.notices {
            let reason = notice.name();
            if notice.is_warning() {
                tracing::warn!(pool, machine, node, reason, "{notice}");
            } else {
                tracing::info!(pool, machine, node, reason, "{notice}");
            }
        }
    }
}
