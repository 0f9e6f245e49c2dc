//! Living beside the preservation that MCM has had of its own since 0.62.
//!
//! A seed's CRDs can be newer than a shoot's MCM. So the CRD decides only what is harmless if it misleads: the default
//! length, and our `false` on a failed machine. A hold counts as shared once MCM has stamped it.

use std::sync::atomic::{AtomicBool, Ordering};

use super::{
    objects::{MACHINES, STAMP},
    settings, shoot,
};
use crate::{
    api::{Api, Meta, Resource},
    base::Length,
    hold::{MachineFacts, MarkKey, NodeFacts, Peer, PeerStamp, Record, Status, Undo, When, keys},
    installation::McmPreservation,
    model::{Fleet, Machine, Node},
};

pub const CRDS: Resource =
    Resource::new("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions");
/// MCM's copy, on the Machine, of the Node's request.
pub const LAST_APPLIED: &str = "node.machine.sapcloud.io/last-applied-node-preserve-value";
/// From 0.63, MCM drains a failed machine that it preserves, unless the condition's message has the quoted sentence.
pub const NO_DRAIN_BY_MCM: &str = ". Its drain is ours, so this tells MCM: \"Preserved node drained successfully.\"";
const MCM_DEFAULT_TIMEOUT: Length = Length::hours(96);

pub struct Detector {
    flag: McmPreservation,
    seen: AtomicBool,
}

impl Detector {
    pub fn new(flag: McmPreservation) -> Self {
        Self { flag, seen: AtomicBool::new(flag == McmPreservation::On) }
    }

    pub async fn discover(&self, control: &Api) {
        if self.flag != McmPreservation::Auto {
            return;
        }
        match control.get(&CRDS, &MACHINES.full_name()).await {
            Ok(crd) => {
                self.seen.store(crd.is_some_and(|crd| crd.contains(&format!("\"{STAMP}\":"))), Ordering::Relaxed);
            }
            Err(error) => tracing::warn!(%error, "cannot tell from the CRD whether MCM preserves machines itself"),
        }
        tracing::info!(mcm_preservation = self.is_active(), "looked for MCM's own preservation");
    }

    /// MCM can be upgraded while we run.
    pub fn learn_from(&self, machine: &Machine) {
        if machine.peer_deadline.is_some() {
            self.seen.store(true, Ordering::Relaxed);
        }
    }

    fn is_active(&self) -> bool {
        self.flag != McmPreservation::Off && self.seen.load(Ordering::Relaxed)
    }

    pub fn describe(&self, fleet: &Fleet, machine: &Machine, node: Option<&Node>, facts: &mut MachineFacts) {
        if !self.is_active() {
            return;
        }
        facts.peer = machine.peer_deadline.map(|(deadline, edited)| Peer {
            deadline,
            is_ours: !is_asked_on_machine(machine) && !is_asked_on_node(machine, node),
            stamp: match (fleet.inherited.contains(&machine.meta.name), edited) {
                (true, _) => PeerStamp::Inherited,
                (false, true) => PeerStamp::Edited,
                (false, false) => PeerStamp::Routine,
            },
        });

        let on_node = node.and_then(|node| node.meta.annotations.get(keys::PRESERVE_SHARED));
        let node_rules = on_node.is_some() || has_node_spoken(machine);
        let seen_by_mcm = if node_rules { on_node } else { machine.meta.annotations.get(keys::PRESERVE_SHARED) };
        if mcm_picks(fleet, machine) || is_request(seen_by_mcm) {
            facts.fallback_timeout = Some(MCM_DEFAULT_TIMEOUT);
        }
        // Write `false` on a machine that we let go, or MCM would preserve it itself. If the Node has a request, MCM
        // follows that one and erases the Machine's.
        if !node_rules {
            facts.marks.during(When::LetGo).extend([keep_out()]);
            let covers = must_go_first(machine, is_request(seen_by_mcm), |record| &record.changed.machine);
            if !is_shown_to_mcm(fleet, machine) {
                facts.marks.during(When::Held).extend(covers.then(keep_out));
            } else if !is_asked_on_machine(machine) {
                facts
                    .marks
                    .during(When::Held)
                    .insert(MarkKey::annotation(keys::PRESERVE_SHARED), Some("when-failed".into()));
            }
        }
    }

    /// Whether MCM would preserve the machine if we asked it to, or stopped keeping it from doing so.
    pub fn can_preserve(&self, machine: &Machine, node: Option<&Node>) -> bool {
        let node_rules =
            has_node_spoken(machine) || node.is_some_and(|it| it.meta.annotations.has(keys::PRESERVE_SHARED));
        self.is_active() && (!node_rules || is_asked_on_node(machine, node))
    }

    /// Writes `false` over a request on the Node, with two exceptions. MCM would put back a request from the pool's
    /// template. And where MCM preserves machines unasked, it would pick this one, erase that for the Node's `false`,
    /// and so on without end.
    pub fn cover_on_node(&self, fleet: &Fleet, machine: &Machine, node: &Node, facts: &mut NodeFacts) {
        facts.words_for_manager = (self.is_active() && machine.is_down_in_set()).then_some(NO_DRAIN_BY_MCM);
        let value = node.meta.annotations.get(keys::PRESERVE_SHARED);
        let can_cover = value.is_some()
            && !machine.node_template.has(keys::PRESERVE_SHARED)
            && !mcm_picks(fleet, machine)
            && !is_shown_to_mcm(fleet, machine);
        let covers = must_go_first(machine, self.is_active() && is_request(value), |record| &record.changed.node);
        facts.marks.during(When::Held).extend((can_cover && covers).then(keep_out));
    }
}

fn is_request(value: Option<&str>) -> bool {
    matches!(value, Some("now" | "when-failed" | "auto-preserved"))
}

/// Whether somebody other than us has asked MCM for the machine, whatever we have put over that.
fn is_asked_on_machine(machine: &Machine) -> bool {
    has_request(&machine.meta, machine.record.record().map(|record| &record.changed.machine))
}

fn is_asked_on_node(machine: &Machine, node: Option<&Node>) -> bool {
    node.is_some_and(|node| has_request(&node.meta, machine.record.record().map(|record| &record.changed.node)))
}

fn has_request(object: &Meta, undo: Option<&Undo>) -> bool {
    let value = object.annotations.get(keys::PRESERVE_SHARED);
    let ours = undo.and_then(|undo| undo.get(&keep_out().0)).filter(|change| change.to.as_deref() == value);
    is_request(ours.map_or(value, |change| change.from.as_deref()))
}

/// Whether MCM should also preserve a failed hold that is left in its set, since Gardener's reconcile of the Shoot
/// fails on any other failed machine there. We ask with a request, because MCM erases a stamp that has none. The
/// request stays only during the reconcile, for the reason that [`must_go_first`] gives.
fn is_shown_to_mcm(fleet: &Fleet, machine: &Machine) -> bool {
    // MCM would drain a Node that does not have this condition yet.
    let is_marked =
        |node: &Node| node.preserved.as_ref().is_some_and(|it| it.held && it.message.ends_with(NO_DRAIN_BY_MCM));
    fleet.cluster.is_being_applied
        && machine.is_down_in_set()
        && matches!(machine.status, Status::Failed { .. })
        && fleet.node_of(machine).is_none_or(is_marked)
        && !shoot::set_may_shrink(fleet, machine)
}

/// Whether MCM has taken the Node's request in place of the Machine's, and so erases any on the Machine.
pub fn has_node_spoken(machine: &Machine) -> bool {
    machine.meta.annotations.get(LAST_APPLIED).is_some_and(|value| !value.is_empty())
}

fn keep_out() -> (MarkKey, Option<String>) {
    (MarkKey::annotation(keys::PRESERVE_SHARED), Some("false".into()))
}

/// Whether MCM has a count of failed machines to preserve unasked in this machine's deployment.
fn mcm_picks(fleet: &Fleet, machine: &Machine) -> bool {
    settings::of(fleet, machine, settings::MCM_COUNT).is_some()
}

/// MCM removes a machine that it preserves last of all, whatever its priority, and so would give up a healthy machine
/// for a sick hold that counts as a replica. Such a hold's request is covered with `false`, and the guard alone keeps
/// it. That is done as soon as MCM `will_stamp` it, since MCM can take seconds to clear a stamp again.
fn must_go_first(machine: &Machine, will_stamp: bool, undo: fn(&Record) -> &Undo) -> bool {
    let is_covered = machine.record.record().is_some_and(|record| undo(record).contains_key(&keep_out().0));
    let is_unhealthy_in_set = machine.is_held() && machine.set().is_some() && machine.status == Status::Unhealthy;
    (machine.is_down_in_set() || is_unhealthy_in_set) && (will_stamp || machine.peer_deadline.is_some() || is_covered)
}
