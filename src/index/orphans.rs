//! Looks after a Node without a machine: removes the marks of a machine that is gone, and answers a request on it.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::{cache::Cache, call::Call, circumstances::Circumstances, facts::node_facts, reports::Report};
use crate::{
    api::Name,
    base::Length,
    hold::{EndReason, HoldEvent, Lifecycle, Refusal, Step, Stored, answer_without_machine},
    model::Node,
};

/// How long a Node that looks like one of the pool manager's may wait for its machine to show up.
const MACHINE_TIMEOUT: Length = Length::seconds(10);

pub enum Next {
    Call(Call),
    Wait(Option<Timestamp>),
}

#[derive(Default)]
pub struct Orphans {
    /// The Nodes for which the end of their hold has been told, or their request's refusal.
    told: HashSet<Name>,
    /// Since when each has had a request.
    asked_since: HashMap<Name, Timestamp>,
}

/// A Node that has no machine, unless it is another controller's to look after.
fn orphan<'a>(cache: &'a Cache, circumstances: &Circumstances, name: &str) -> Option<&'a Node> {
    let is_anothers = cache.is_deserted() && circumstances.cleanup.is_none();
    cache
        .fleet()
        .nodes
        .get(name)
        .filter(|_| !is_anothers && cache.fleet().machine_of(name).is_none())
        .map(AsRef::as_ref)
}

/// The machine that a Node's copy of a record names, if the cache does not have it.
pub fn missing_machine(cache: &Cache, circumstances: &Circumstances, node: &str) -> Option<String> {
    let copy =
        orphan(cache, circumstances, node)?.record.record().filter(|it| it.namespace == circumstances.namespace)?;
    let is_missing =
        cache.fleet().cluster.lifecycle != Lifecycle::Moving && cache.fleet().machine(&copy.machine).is_none();
    is_missing.then(|| copy.machine.clone())
}

impl Orphans {
    pub fn note_told(&mut self, node: &Name) {
        self.told.insert(node.clone());
    }

    pub fn forget(&mut self, node: &str) {
        self.told.remove(node);
        self.asked_since.remove(node);
    }

    /// The next step for a Node, and what to tell. `gone` names its machine, if a read has shown that to be gone.
    pub fn next(
        &mut self,
        cache: &Cache,
        circumstances: &Circumstances,
        name: &str,
        gone: Option<&str>,
    ) -> (Next, Option<Report>) {
        let (now, asked_since) = (circumstances.time.now, self.asked_since.remove(name));
        let Some(node) = orphan(cache, circumstances, name) else { return (Next::Wait(None), None) };
        let mut event = None;
        if gone.is_some() && missing_machine(cache, circumstances, name).as_deref() == gone {
            let was_held = node.record.record().is_some_and(|copy| copy.hold().is_some());
            event = was_held.then_some(HoldEvent::Ended(EndReason::Lost));
        } else if node.record != Stored::Nothing {
            return (Next::Wait(None), None);
        } else if node.meta.request().effective().is_request() && circumstances.cleanup.is_none() {
            if asked_since.is_none() {
                self.told.remove(name);
            }
            let is_in_doubt =
                cache.fleet().cluster.lifecycle == Lifecycle::Moving || !circumstances.watches_down.is_empty();
            let asked_since = asked_since.filter(|_| !is_in_doubt).unwrap_or(now);
            self.asked_since.insert(name.into(), asked_since);
            let due = MACHINE_TIMEOUT.after(asked_since);
            if now < due && cache.provider().manages(node) {
                return (Next::Wait(Some(due)), None);
            }
            event = Some(HoldEvent::Refused(Refusal::NoMachine));
        } else {
            self.told.remove(name);
        }
        let (provider, is_refused) = (&**cache.provider(), matches!(event, Some(HoldEvent::Refused(_))));
        let next = match answer_without_machine(&node_facts(provider, node), is_refused) {
            Some(Step::Node { edits, condition }) => {
                Next::Call(Call::on_node(provider, node, &edits, condition.as_ref(), now))
            }
            _ => Next::Wait(None),
        };
        (next, event.filter(|_| self.told.insert(name.into())).map(|event| Report::about_node(node, event, now)))
    }
}
