//! Which requests count.

use std::borrow::Cow;

use super::{Plan, annotation};
use crate::hold::{
    Cordon, Edits, EffectiveRequest, Facts, Found, HoldEvent, MarkKey, Mode, NodeFacts, Record, Request, State, Step,
    Undo, Warning, keys,
    request::{Reading, Requests},
};

/// Reads through the `false` with which we tell a pool manager to keep out, to the request that it covers.
pub(super) fn uncover(facts: &mut Cow<Facts>, stored: Option<&Record>) {
    let Some(changed) = stored.map(|stored| &stored.changed) else { return };
    let covered = |request: &Request, found: &Found, undo: &Undo| {
        let mark = MarkKey::annotation(keys::PRESERVE_SHARED);
        let change = undo.get(&mark).filter(|change| !request.own_key && change.to.as_ref() == found.get(&mark))?;
        let before =
            |key: &str| if key == keys::PRESERVE_SHARED { change.from.as_deref() } else { annotation(found, key) };
        Some(Request::read(before).mode)
    };
    if let Some(mode) = covered(&facts.machine.request, &facts.machine.found, &changed.machine) {
        facts.to_mut().machine.request.mode = mode;
    }
    let same_node = facts.node.as_ref().filter(|node| changed.node_uid.as_ref() == Some(&node.uid));
    if let Some(mode) = same_node.and_then(|node| covered(&node.request, &node.found, &changed.node))
        && let Some(node) = &mut facts.to_mut().node
    {
        node.request.mode = mode;
    }
}

impl Plan<'_> {
    /// A write to a request that must come before the record forgets what that request was.
    pub(super) fn tidy_requests(&mut self) -> Option<Step> {
        let (machine, before) = (&self.facts.machine, &self.stored?.requests);
        let is_erased = self.facts.manager.erases_request
            && before.machine.is_request()
            && !before.machine.own_key
            && machine.request.mode == Reading::Absent;
        let on_machine = if is_erased {
            self.decision.remark = Some(HoldEvent::Warning(Warning::RequestMoved));
            let mode = if before.machine.mode == Some(Mode::Now) { "now" } else { "when-failed" };
            Edits::from([(MarkKey::annotation(keys::PRESERVE), Some(mode.into()))])
        } else {
            leftovers(&machine.request, &machine.pinned, &before.machine)
        };
        if !on_machine.is_empty() && !machine.deleting {
            let record = machine.record.record().cloned().map(Box::new);
            return Some(Step::Machine { edits: on_machine, owners: None, record });
        }
        // The copy is made before the Machine names its Node, but a cache may not show it yet.
        if self.record.awaits_node && self.facts.node.is_some() && !self.has_read_node() {
            return None;
        }
        let edits = Some(self.leftovers_on_node()).filter(|edits| !edits.is_empty())?;
        self.has_read_node().then_some(Step::Node { edits, condition: None })
    }

    fn leftovers_on_node(&self) -> Edits {
        let Some((node, stored)) = self.facts.node.as_ref().zip(self.stored) else { return Edits::new() };
        let before = &stored.requests;
        let registered_anew = before.node_uid.as_ref().is_some_and(|uid| *uid != node.uid);
        if registered_anew || node.deleting {
            Edits::new()
        } else if self.record.awaits_node {
            // Left there, the pool manager's copy of the Machine's request would outlast its release.
            let is_copy =
                |mark: &MarkKey| node.found.get(mark).is_some_and(|it| self.facts.machine.found.get(mark) == Some(it));
            keys::REQUEST.into_iter().map(MarkKey::annotation).filter(is_copy).map(|mark| (mark, None)).collect()
        } else {
            leftovers(&node.request, &node.pinned, &before.node)
        }
    }

    /// Brings the record's requests, spent causes and warnings about their values up to date.
    pub(super) fn read_requests(&mut self) {
        let facts = self.facts;
        let before = std::mem::take(&mut self.record.requests);
        let start = self.record.hold().map(|hold| hold.start);
        let read = |request: &Request, before: &EffectiveRequest| match start {
            Some(start) => request.asked_of_hold(before, start),
            None => request.effective(),
        };
        let healthy = self.health().is_healthy();
        let machine =
            unless_spent(read(&facts.machine.request, &before.machine), &mut self.record.spent.machine, healthy);

        let (node, node_uid) = match &facts.node {
            None => (before.node, before.node_uid),
            // The Node cannot be read, and so its release cannot be tidied up yet.
            Some(_) if !self.leftovers_on_node().is_empty() => (before.node, before.node_uid),
            Some(node) if self.is_withdrawing(node) => (EffectiveRequest::default(), None),
            Some(node) => {
                let asked = unless_spent(read(&node.request, &before.node), &mut self.record.spent.node, healthy);
                let registered_anew = before.node_uid.as_ref().is_some_and(|uid| *uid != node.uid);
                if registered_anew && asked.mode.is_none() {
                    let (length, until) = (asked.length.or(before.node.length), asked.until.or(before.node.until));
                    (EffectiveRequest { length, until, ..before.node }, before.node_uid)
                } else {
                    let uid = asked.is_request().then(|| node.uid.clone());
                    (asked, uid)
                }
            }
        };
        self.record.requests = Requests { machine, node, node_uid };

        if facts.node.as_ref().is_some_and(|node| node.cordon == Cordon::None) {
            self.record.spent.cordon = false;
        }
        let on_node = facts.node.iter().flat_map(|node| node.request.warnings());
        self.record.warnings = facts.machine.request.warnings().chain(on_node).collect();
        self.warn_of_ignored_lengths();
    }

    /// Only a length that is written while a deadline stands. `extend` writes a deadline over a length on purpose.
    fn warn_of_ignored_lengths(&mut self) {
        let start = self.record.hold().map_or(self.now, |hold| hold.start);
        for side in 0..2 {
            let asked = self.record.requests.both()[side];
            let Some((length, until)) = asked.length.zip(asked.until.filter(|until| *until > start)) else { continue };
            let warning = Warning::LengthIgnored { length, until };
            let is_edited = self.stored.is_none_or(|stored| stored.requests.both()[side].length != asked.length);
            if is_edited || self.stored.is_some_and(|stored| stored.warnings.contains(&warning)) {
                self.record.warnings.insert(warning);
                // For a hold that starts after its deadline, the length counts again.
                self.wake_at(until);
            }
        }
    }

    /// Whether the Node still carries the request of a hold that has ended, or its terms alone: MCM removes its key at
    /// the same deadline.
    pub(super) fn is_withdrawing(&self, node: &NodeFacts) -> bool {
        let State::Ending(ending) = &self.record.state else { return false };
        let cleaned = ending.node_marked && !node.shows_hold();
        let asked = node.request.effective();
        let is_left = |ended: &EffectiveRequest| match node.request.mode {
            Reading::Absent => (ended.length, ended.until) == (asked.length, asked.until),
            _ => ended.is_same(&asked),
        };
        !cleaned && ending.withdraw.as_ref().is_some_and(is_left)
    }
}

/// The edits that remove the terms of a request that has just been released, which would otherwise pass to the next hold.
/// A term that came with the release stays, and so does one that the pool would put back.
fn leftovers(request: &Request, pinned: &Found, before: &EffectiveRequest) -> Edits {
    let is_released = match request.mode {
        Reading::Absent => before.is_request(),
        Reading::Read(Mode::Never) => before.mode != Some(Mode::Never),
        _ => false,
    };
    if !is_released {
        return Edits::new();
    }
    let asked = request.effective();
    [
        (keys::FOR, asked.length.is_some() && asked.length == before.length),
        (keys::UNTIL, asked.until.is_some() && asked.until == before.until),
        (keys::DRAIN, asked.drain.is_some() && asked.drain == before.drain),
        (keys::REASON, asked.reason.is_some() && asked.reason == before.reason),
        (keys::OWNER, asked.owner.is_some() && asked.owner == before.owner),
    ]
    .into_iter()
    .filter(|(key, is_left)| *is_left && annotation(pinned, key).is_none())
    .map(|(key, _)| (MarkKey::annotation(key), None))
    .collect()
}

/// A spent request counts as none. It is spent until it changes or, if it waits for failures, until this one is over.
fn unless_spent(asked: EffectiveRequest, spent: &mut Option<EffectiveRequest>, healthy: bool) -> EffectiveRequest {
    let rearmed = healthy && asked.mode == Some(Mode::WhenFailed);
    if !rearmed && spent.as_ref().is_some_and(|spent| spent.is_same(&asked)) {
        return EffectiveRequest::default();
    }
    *spent = None;
    asked
}
