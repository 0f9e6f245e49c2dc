//! What happened to one machine at one moment.

use std::sync::Arc;

use jiff::Timestamp;

use crate::{
    api::{Meta, Name, Resource},
    hold::{Cause, Caution, Fate, Message, Notice, Record, Trigger, signature::Person},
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

/// The companion of [`Report`], with all that there is to say.
#[derive(Clone, Debug)]
pub struct News {
    pub report: Report,
    /// One for each of the report's notices, and then one for each caution and each step of an order.
    pub messages: Vec<Message>,
    /// Whether the Node's cluster may be away, so that the Machine should have the Events too.
    pub doubts_node: bool,
    /// Why the machine has failed, if that is among the news.
    pub cause: Option<Cause>,
    /// Who is behind each of the notices, as far as that has been looked into.
    pub people: Vec<Option<Person>>,
}

impl From<Report> for News {
    fn from(report: Report) -> Self {
        Self::new(report, |_| None, &[])
    }
}

impl News {
    pub fn new(report: Report, fate: impl Fn(&Notice) -> Option<Fate>, cautions: &[Caution]) -> Self {
        let is_drained = report.after.as_ref().is_some_and(|record| record.may_drain());
        let notices = report.notices.iter().map(|notice| {
            let mut message = Message::of(notice, fate(notice));
            let is_answer = match notice {
                Notice::Started { trigger, .. } => matches!(trigger, Trigger::Now | Trigger::Cordon),
                other => matches!(other, Notice::Armed { .. }),
            };
            if is_answer && is_drained {
                message.text = format!("{}. {}", message.text, Message::DRAIN_DELETES_LOGS);
            }
            message
        });
        let messages = notices.chain(cautions.iter().map(Message::from)).collect();
        Self {
            report,
            messages,
            doubts_node: cautions.iter().any(Caution::is_about_reach),
            cause: None,
            people: Vec::new(),
        }
    }

    /// Names the cause of a failure that it tells of: there, and in the first Event of a hold that starts with it.
    pub fn with_cause(mut self, cause: Option<Cause>) -> Self {
        self.cause = cause.filter(|_| self.report.notices.contains(&Notice::Failed));
        for (notice, message) in self.report.notices.iter().zip(&mut self.messages) {
            if let (Notice::Started { .. } | Notice::Failed, Some(cause)) = (notice, &self.cause) {
                message.text = format!("{}. Cause: {cause}", message.text);
            }
        }
        self
    }
}
