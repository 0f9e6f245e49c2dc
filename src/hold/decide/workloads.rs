//! What a hold does to the pods on its node, and how it keeps from harming them.

use super::Plan;
use crate::{
    base::Length,
    hold::{
        Condition, Cordon, CutReason, Drain, DrainMode, DrainTask, Hold, MarkKey, Marks, NodeFacts, NodeWatch, Pinned,
        Trigger, Warning, keys,
        record::{Relief, term},
    },
};

/// How long a node must have been not ready before `force` deletes its pods.
const FORCE_AFTER: Length = Length::minutes(5);

fn taint(key: &str) -> MarkKey {
    MarkKey::Taint(key.into())
}

pub(super) fn is_ready(node: &NodeFacts) -> bool {
    node.condition("Ready").is_some_and(|ready| ready.status == Some(true))
}

impl Plan<'_> {
    fn drain_mode(&self, hold: &Hold) -> DrainMode {
        hold.drain_mode(&self.record.requests)
    }

    /// Whether the node is drained if it fails.
    pub(super) fn evicts(&self, hold: &Hold) -> bool {
        let is_asked_for = self.record.requests.drain().is_some() || hold.orders.drain.is_some();
        self.drain_mode(hold) != DrainMode::Never && (is_asked_for || !self.facts.manager.spares_drain)
    }

    /// Orders the drain, and says what the hold keeps from moving.
    pub(super) fn mind_workloads(&mut self, hold: &Hold) {
        self.decision.drain = self.drain_order(hold);
        let relief = match hold.cut(CutReason::Volume) {
            Some(_) => Relief::VmGoes(hold.ends_at()),
            None if self.decision.drain.is_some_and(|order| order.force_from.is_some()) => Relief::PodsAreDeleted,
            None => Relief::PodsWait,
        };
        self.record.warnings.extend(self.pinned(hold).map(|pinned| Warning::VolumesPinned { pinned, relief }));
        if self.facts.manager.never_replaces && hold.condition.is_down() {
            self.record.warnings.insert(Warning::NeverReplaced);
        }
    }

    /// Whether a program has cordoned the held Node, and may lift that again.
    pub(super) fn has_programs_cordon(&self, node: &NodeFacts) -> bool {
        let is_held = self.record.hold().is_some_and(|hold| hold.trigger != Trigger::Cordon);
        is_held && node.cordon == Cordon::ByProgram && !self.has_cordoned()
    }

    fn drain_order(&self, hold: &Hold) -> Option<DrainTask> {
        let node = self.facts.node.as_ref()?;
        let (since, drain) = match (&hold.condition, &hold.orders.drain) {
            (Condition::Failed { since, drain, healthy_since: None }, _) => (since, drain),
            (_, ordered) => ordered.as_ref().map(|ordered| (&ordered.since, &ordered.progress))?,
        };
        let not_ready = node.condition("Ready").filter(|ready| ready.status != Some(true));
        let evicts = match drain {
            Drain::Pending | Drain::Waiting { .. } => true,
            Drain::Skipped if not_ready.is_some() => false,
            Drain::Skipped | Drain::Done => return None,
        };
        // Without the taint, an evicted pod could come straight back.
        if self.is_frozen() || !node.found.contains_key(&taint(keys::TAINT)) {
            return None;
        }
        let forced = not_ready.filter(|_| evicts && self.drain_mode(hold) == DrainMode::Force);
        Some(DrainTask {
            failure: *since,
            force_from: forced.map(|ready| FORCE_AFTER.after(ready.since.unwrap_or(*since))),
            unreachable: not_ready.is_some_and(|ready| ready.status.is_none()),
            evicts,
        })
    }

    /// Until a drain has had its first look, as after a restart, what was stored stands.
    fn pinned(&self, hold: &Hold) -> Option<Pinned> {
        let Condition::Failed { since, drain, healthy_since: None } = &hold.condition else { return None };
        let may_pin = match &self.facts.node {
            None => self.facts.nodes == NodeWatch::NeverListed,
            Some(node) => *drain != Drain::Done && !(*drain == Drain::Skipped && is_ready(node)),
        };
        let seen = self.facts.pinned.as_ref().filter(|(failure, _)| failure == since).map(|(_, pinned)| pinned);
        seen.or(self.stored.and_then(|stored| stored.pinned())).filter(|pinned| may_pin && pinned.count > 0).cloned()
    }

    /// Whether the hold must end so that its volumes move, as they would have without us. That is so only while no person
    /// has chosen otherwise.
    pub(super) fn must_free_volumes(&self, hold: &Hold) -> bool {
        let is_extended = hold.adopted.is_some() || hold.requested != term::usual(hold);
        hold.trigger == Trigger::Automatic
            && !is_extended
            && hold.orders.drain.is_none()
            && self.drain_mode(hold) == DrainMode::Evict
            && self.pinned(hold).is_some_and(|pinned| pinned.is_certain)
    }

    fn has_cordoned(&self) -> bool {
        self.record.changed.node.contains_key(&taint(keys::CORDON))
    }

    /// The marks of a held Node that has failed, or is drained by order.
    pub(super) fn failure_marks(&self, node: &NodeFacts) -> Marks {
        let is_drained = |hold: &&Hold| hold.condition.is_failed() || hold.orders.drain.is_some();
        let Some(hold) = self.record.hold().filter(is_drained) else { return Marks::new() };
        // An autoscaler takes no cordoned node for a template, so its new nodes do not seem to come with our taint. A
        // pool manager that shares the hold would lift the cordon again.
        let could_be_copied = self.facts.manager.node_may_be_copied && (is_ready(node) || self.has_cordoned());
        let cordons = could_be_copied && hold.trigger != Trigger::Cordon && self.facts.machine.peer.is_none();
        let is_off = !is_ready(node) && node.found.contains_key(&taint(keys::SHUTDOWN));
        [
            (keys::TAINT, true),
            (keys::CORDON, cordons),
            (keys::OUT_OF_SERVICE, is_off && self.evicts(hold)),
            (keys::OUTGOING, hold.condition.is_failed() && self.facts.manager.is_under_gardener),
        ]
        .into_iter()
        .filter(|(_, applies)| *applies)
        .map(|(key, _)| (taint(key), Some(String::new())))
        .collect()
    }
}
