//! A Node or a Machine as the plugin has read it.

use crate::{
    api::Meta,
    hold::{Carrier, Cause, EffectiveRequest, Fate, Hold, Record, State, Stored, Warning, keys},
    model::{Machine, Node},
};
use jiff::Timestamp;

#[derive(Clone, Debug)]
pub struct Seen {
    pub carrier: Carrier,
    pub meta: Meta,
    pub stored: Stored,
    pub is_cordoned: bool,
    /// Whether its kubelet has stopped reporting.
    pub is_silent: bool,
    /// Since when its Node has not been ready.
    pub not_ready_since: Option<Timestamp>,
    /// The well-known conditions, other than `Ready`, that say that something is wrong with its Node.
    pub faults: Vec<Cause>,
    /// What the end of its hold would do to it.
    pub fate: Fate,
    /// The pool that a Machine itself names.
    pub pool: Option<std::sync::Arc<str>>,
    /// Its namespace, where those of several are listed.
    pub namespace: Option<String>,
}

impl Seen {
    pub fn of(carrier: Carrier, machine: Machine, node: Option<&Node>) -> Self {
        let (is_cordoned, fate) = (node.is_some_and(|node| node.unschedulable), machine.fate(node));
        let Machine { record: stored, meta, pool, .. } = machine;
        Self {
            carrier,
            is_cordoned,
            not_ready_since: node.filter(|node| !node.is("Ready")).and_then(|node| node.condition("Ready")?.since),
            faults: node.map(faults).unwrap_or_default(),
            is_silent: node.is_some_and(Node::is_silent),
            fate,
            stored,
            meta,
            pool,
            namespace: None,
        }
    }

    pub fn record(&self) -> Option<&Record> {
        self.stored.record()
    }

    pub fn hold(&self) -> Option<&Hold> {
        self.record()?.hold()
    }

    pub fn is_held_or_requested(&self) -> bool {
        self.hold().is_some() || self.effective().is_request()
    }

    /// Since when it has not been ready, if that does not count as a failure yet.
    pub fn failing_since(&self) -> Option<Timestamp> {
        let is_judged = self.record().is_some_and(|record| match &record.state {
            State::Held(hold) => hold.condition.is_failed(),
            State::Ending(_) | State::LetGo { .. } => true,
            _ => false,
        });
        self.not_ready_since.filter(|_| !is_judged)
    }

    pub fn warnings(&self) -> impl Iterator<Item = &Warning> {
        self.record().into_iter().flat_map(|record| &record.warnings)
    }

    pub fn fate_at_deadline(&self) -> Fate {
        self.fate.at_deadline(self.hold())
    }

    /// Whether a controller has refused its request for want of a machine, which leaves no record.
    pub fn has_no_machine(&self) -> bool {
        self.stored == Stored::Nothing && self.meta.annotations.get(keys::STATE) == Some("refused")
    }

    /// The request that it carries now.
    pub fn effective(&self) -> EffectiveRequest {
        self.meta.request().effective()
    }

    /// The record, if the controller wrote it after it had seen the present request.
    pub fn answer(&self) -> Option<&Record> {
        self.record().filter(|record| *record.requests.on(self.carrier) == self.effective())
    }
}

fn faults(node: &Node) -> Vec<Cause> {
    let is_fault = |kind: &str| {
        kind != "Ready" && node.condition(kind).is_some_and(|it| it.status.is_some() && it.is_known_fault())
    };
    node.symptoms.iter().filter(|symptom| symptom.condition.as_deref().is_some_and(is_fault)).cloned().collect()
}

/// As kubectl names objects: `node/NAME`.
impl std::fmt::Display for Seen {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.carrier.name(), self.meta.name)
    }
}
