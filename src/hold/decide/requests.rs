//! Which requests count.

use std::borrow::Cow;

use jiff::Timestamp;

use super::given::{Given, OrRead, annotation};
use crate::hold::{
    Carrier, Cordon, Edits, EffectiveRequest, Facts, Found, HoldEvent, MarkKey, Mode, NodeFacts, Record, Request,
    State, Status, Step, Undo, Warning, keys,
    record::Ending,
    request::{Reading, Requests},
};

/// We write `false` over a request to keep a pool manager from acting on it. This puts the covered request back into
/// the facts.
pub fn uncover(facts: &mut Cow<Facts>, stored: Option<&Record>) {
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

/// A write to a request that must come before the record forgets what that request was, and what to say about it.
pub fn tidy(given: &Given) -> OrRead<Option<(Step, Option<HoldEvent>)>> {
    let Some(stored) = given.stored else { return Ok(None) };
    let (machine, before) = (&given.machine, &stored.requests.machine);
    let is_erased =
        machine.loses_request && before.is_request() && !before.own_key && machine.request.mode == Reading::Absent;
    let edits = if is_erased {
        let mode = if before.is_for_now() { "now" } else { "when-failed" };
        Edits::from([(MarkKey::annotation(keys::PRESERVE), Some(mode.into()))])
    } else {
        leftovers(&machine.request, &machine.template, before)
    };
    if !edits.is_empty() && !machine.deleting {
        let step = Step::Machine { edits, owners: None, record: machine.record.record().cloned().map(Box::new) };
        return Ok(Some((step, is_erased.then_some(HoldEvent::Warning(Warning::RequestMoved)))));
    }
    // The pool manager copies the request before the Machine names its Node, but the cache may not show that yet.
    let (edits, may_have_copy) = (leftovers_on_node(given), stored.awaits_node && given.node.is_some());
    let is_due = (may_have_copy || !edits.is_empty()) && given.has_fresh_node()? && !edits.is_empty();
    Ok(is_due.then_some((Step::Node { edits, condition: None }, None)))
}

fn leftovers_on_node(given: &Given) -> Edits {
    let Some((node, stored)) = given.node.as_ref().zip(given.stored) else { return Edits::new() };
    let before = &stored.requests;
    let registered_anew = before.node_uid.as_ref().is_some_and(|uid| *uid != node.uid);
    if registered_anew || node.deleting {
        Edits::new()
    } else if stored.awaits_node {
        // Left there, the pool manager's copy of the Machine's request would outlast its release.
        let is_copy = |mark: &MarkKey| node.found.get(mark).is_some_and(|it| given.machine.found.get(mark) == Some(it));
        keys::REQUEST.into_iter().map(MarkKey::annotation).filter(is_copy).map(|mark| (mark, None)).collect()
    } else {
        leftovers(&node.request, &node.template, &before.node)
    }
}

/// Brings the record's requests, spent triggers and warnings about their values up to date.
pub fn read(given: &Given, record: &mut Record) {
    let before = std::mem::take(&mut record.requests);
    let start = record.hold().map(|hold| hold.start);
    let read = |request: &Request, before: &EffectiveRequest| match start {
        Some(start) => request.asked_of_hold(before, start),
        None => request.effective(),
    };
    let healthy = given.health.is_healthy();
    let machine = unless_spent(read(&given.machine.request, &before.machine), &mut record.spent.machine, healthy);

    let (node, node_uid) = match &given.node {
        None => (before.node, before.node_uid),
        // The released request's terms could not be removed yet, so keep the request until they are.
        Some(_) if !leftovers_on_node(given).is_empty() => (before.node, before.node_uid),
        Some(node) if matches!(&record.state, State::Ending(ending) if has_ended_request(node, ending)) => {
            (EffectiveRequest::default(), None)
        }
        Some(node) => {
            let asked = unless_spent(read(&node.request, &before.node), &mut record.spent.node, healthy);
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
    record.requests = Requests { machine, node, node_uid };

    if given.node.as_ref().is_some_and(|node| node.cordon == Cordon::None) {
        record.spent.cordon = false;
    }
    let on_node = given.node.iter().flat_map(|node| node.request.warnings());
    record.warnings = given.machine.request.warnings().chain(on_node).collect();
    let ignored = ignored_lengths(given, &record.requests, start.unwrap_or(given.now));
    record.warnings.extend(ignored);
    record.awaits_node = given.machine.is_copied_to_node
        && record.requests.machine != EffectiveRequest::default()
        && given.node.is_none()
        && (given.machine.status == Status::Starting || record.awaits_node);
}

/// Warns of a `for` that was written while an `until` stands. The reverse is what `extend` does on purpose.
fn ignored_lengths(given: &Given, requests: &Requests, start: Timestamp) -> Vec<Warning> {
    let ignored = |carrier| {
        let asked = requests.on(carrier);
        let warning = Warning::LengthIgnored { length: asked.length?, until: asked.until.filter(|it| *it > start)? };
        let is_due = |it: &Record| it.requests.on(carrier).length != asked.length || it.warnings.contains(&warning);
        given.stored.is_none_or(is_due).then_some(warning)
    };
    [Carrier::Machine, Carrier::Node].into_iter().filter_map(ignored).collect()
}

/// The request that a pool's template gives to an object.
pub fn request_in(template: &Found) -> EffectiveRequest {
    Request::read(|key| annotation(template, key)).effective()
}

/// Whether the Node still carries the request of a hold that has ended, or only its terms, since a pool manager
/// may remove the shared key at the same deadline.
pub fn has_ended_request(node: &NodeFacts, ending: &Ending) -> bool {
    let cleaned = ending.node_marked && !node.shows_hold();
    let asked = node.request.effective();
    let is_left = |ended: &EffectiveRequest| match node.request.mode {
        Reading::Absent => (ended.length, ended.until) == (asked.length, asked.until),
        _ => ended.is_same(&asked),
    };
    !cleaned && ending.withdraw.as_ref().is_some_and(is_left)
}

/// The edits that remove the terms of a request that has just been released, which would otherwise pass to the next
/// hold. A term that came with the release stays, and so does one that the pool would put back.
fn leftovers(request: &Request, template: &Found, before: &EffectiveRequest) -> Edits {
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
    .filter(|(key, is_left)| *is_left && annotation(template, key).is_none())
    .map(|(key, _)| (MarkKey::annotation(key), None))
    .collect()
}

/// A request that has had its hold counts as none until it changes. A `when-failed` request also counts again once the
/// machine is healthy.
fn unless_spent(asked: EffectiveRequest, spent: &mut Option<EffectiveRequest>, healthy: bool) -> EffectiveRequest {
    let rearmed = healthy && asked.mode == Some(Mode::WhenFailed);
    if !rearmed && spent.as_ref().is_some_and(|spent| spent.is_same(&asked)) {
        return EffectiveRequest::default();
    }
    *spent = None;
    asked
}
