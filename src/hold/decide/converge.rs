//! Finds the next write that brings the Machine and the Node in line with the record.
//!
//! The Machine comes first, because its record says how to undo what is then done to the Node. At the very end the
//! order is reversed, so that the record outlives the marks.
//!
//! | Change | Writes, in order |
//! |---|---|
//! | A healthy hold starts | Machine (record, label, priority); Node status, which carries its metadata too |
//! | A verdict on a machine that nobody asked about | Machine |
//! | A failed machine is held | Machine (record and detach in one); Node taint; Node status; then the drain |
//! | A hold ends | Machine (state `ending`, which makes it final); DELETE if detached; Node; Machine (record removed) |

use super::{
    follow_up::FollowUp,
    given::{Given, OrRead, annotation},
    marking::{from_policy, is_let_go, mark_machine, mark_node, verdict},
    waiting::armed_for_slot,
};
use crate::hold::{
    ConditionEdit, Edits, Found, Health, MarkKey, Marks, Mode, NodeFacts, NodeWatch, OwnersEdit, Preserved, Record,
    Request, State, Step, Stored, Trigger, Undo, keys, marks::missing, record::Changed, request::signature,
};

/// `for_collector` are marks on the Node under keys of our own, which need no note of how to undo them.
pub fn next_write(
    given: &Given,
    mut record: Record,
    follow_up: FollowUp,
    for_collector: Marks,
) -> OrRead<Option<Step>> {
    if let FollowUp::Delete(confirmed) = follow_up {
        return Ok(Some(Step::Delete(confirmed)));
    }
    let from_policy = from_policy(given, &record)?;
    let machine_edits = mark_machine(given, &mut record, follow_up);
    let node_edits = given.node.as_ref().map(|node| {
        let mut edits = mark_node(given, &mut record, node, follow_up, from_policy);
        edits.extend(missing(&node.found, for_collector));
        edits
    });
    let forgetting = matches!(follow_up, FollowUp::Forget { .. });
    // A cordon hold stores its Node's UID even with nothing to undo, to tell an uncordon from a new Node.
    let rests_on_cordon = record.hold().is_some_and(|hold| hold.trigger == Trigger::Cordon);
    if forgetting || (record.changed.node.is_empty() && !rests_on_cordon) {
        (record.changed.node, record.changed.node_uid) = (Undo::default(), None);
    }
    let machine = machine_step(given, &record, machine_edits);
    let node = given.node.as_ref().zip(node_edits).and_then(|(node, edits)| node_step(given, &record, node, edits));
    let peer = peer_step(given, &record);
    if given.is_frozen() && is_only_repair(given, &record, node.as_ref()) && !machine.as_ref().is_some_and(cannot_wait)
    {
        return Ok(peer);
    }
    // What is written to the Machine must not wait for a Node that cannot be written to.
    Ok(if forgetting { node.or(machine).or(peer) } else { machine.or(peer).or(node) })
}

/// Whether the next write would leave a failed machine to its pool manager, other than by ending its hold.
pub fn lets_go(given: &Given, record: &Record) -> bool {
    let is_new_verdict =
        verdict(given, record).is_some_and(|id| annotation(&given.machine.found, keys::VERDICT) != Some(id));
    let is_new_refusal = matches!(record.state, State::LetGo { .. })
        && !given.stored.is_some_and(|stored| matches!(stored.state, State::LetGo { .. } | State::Ending(_)));
    (is_new_verdict || is_new_refusal) && given.stored_hold().is_none()
}

/// Since when an armed machine's Node has not been ready, for a guard that cannot see that itself.
fn unhealthy_since(given: &Given, is_armed: bool) -> Option<String> {
    let shown = annotation(&given.machine.found, keys::UNHEALTHY_SINCE);
    let shown = shown.and_then(|text| text.parse().ok()).filter(|since| *since <= given.now);
    let is_needed = given.machine.hides_readiness && is_armed;
    let since = match &given.node {
        None => shown.filter(|_| given.nodes == NodeWatch::NeverListed),
        Some(_) => matches!(given.health, Health::Unhealthy { .. }).then(|| shown.unwrap_or(given.now)),
    };
    since.filter(|_| is_needed).map(|since| since.to_string())
}

/// Whether the next write would only repair the marks of a running hold, because both objects have its current record.
/// Where they are one object, only the condition shows that the write to the Node was made.
fn is_only_repair(given: &Given, record: &Record, node_step: Option<&Step>) -> bool {
    let is_current = |stored: &Stored| says_the_same(stored.record(), Some(record));
    let has_news = matches!(node_step, Some(Step::Node { edits, condition })
            if condition.is_some() || edits.contains_key(&MarkKey::annotation(keys::PROGRAM_CORDON)));
    record.hold().is_some()
        && is_current(&given.machine.record)
        && given.node.as_ref().is_none_or(|node| is_current(&node.copy))
        && !has_news
}

/// Whether a repair is due even in a freeze. A move leaves behind a detached machine with outdated owners, and does not
/// finish while the pool manager takes a held machine for an ordinary failed one.
fn cannot_wait(step: &Step) -> bool {
    matches!(step, Step::Machine { edits, owners, .. }
        if owners.is_some() || edits.contains_key(&MarkKey::annotation(keys::PRESERVE_SHARED)))
}

fn machine_step(given: &Given, record: &Record, mut edits: Edits) -> Option<Step> {
    let machine = &given.machine;
    let (stored, kept) = (machine.record.record(), Some(record).filter(|record| !record.is_blank()));
    if machine.deleting && says_the_same(stored, kept) {
        return None;
    }
    let armed = if let State::Armed { length } = record.state { Some(length) } else { armed_for_slot(given, record) };
    let mut own = shown(kept);
    own.extend([
        (MarkKey::annotation(keys::ARMED), armed.map(|length| length.to_string())),
        (MarkKey::annotation(keys::UNHEALTHY_SINCE), unhealthy_since(given, armed.is_some())),
        (MarkKey::annotation(keys::VERDICT), verdict(given, record).map(str::to_owned)),
        (MarkKey::annotation(keys::DETACHED), record.placement.is_outside().then(|| "true".to_owned())),
    ]);
    // A new leader finds a Node outside its selector by the label, which must therefore be the last mark to go.
    if machine.is_node && matches!(record.state, State::Ending(_)) {
        own.remove(&MarkKey::label(keys::PRESERVED));
    }
    edits.extend(missing(&machine.found, own));
    if stored != kept {
        edits.insert(MarkKey::annotation(keys::RECORD), kept.map(Record::to_json));
    }
    let as_detached = machine.set.as_ref().is_none_or(|set| set.has_detached_owners);
    let owners = match (given.stored.and_then(|before| before.placement.origin()), record.placement.origin()) {
        _ if machine.deleting => None,
        (_, Some(origin)) => (!as_detached).then(|| OwnersEdit::Detach(origin.clone())),
        (left, None) => left.map(|origin| OwnersEdit::HandBack(origin.clone())),
    };
    if !edits.is_empty() && !machine.is_node {
        remove_spent_signature(record, &machine.name, &machine.found, &mut edits);
    }
    (!edits.is_empty() || owners.is_some()).then(|| Step::Machine {
        edits,
        owners,
        record: kept.cloned().map(Box::new),
    })
}

fn node_step(given: &Given, record: &Record, node: &NodeFacts, edits: Edits) -> Option<Step> {
    // A record with only a verdict is not copied, so we never write to the Node of a machine that nobody asked about.
    let asked = record.requests.any(Mode::Now) || record.requests.any(Mode::WhenFailed);
    let copy = Some(record)
        .filter(|it| !it.is_blank())
        .filter(|it| it.hold().is_some() || asked || node.copy != Stored::Nothing);
    let mut step = show_on_node(node, copy, edits, given.machine.peer.is_some())?;
    if let Step::Node { edits, .. } = &mut step {
        remove_spent_signature(record, &node.uid, &node.found, edits);
    }
    Some(step)
}

/// Removes a signature that no longer signs anything, or it would count again if somebody else wrote the same request.
/// It is removed only along with other edits, so a signature that a pool keeps putting back costs no write.
fn remove_spent_signature(record: &Record, object: &str, found: &Found, edits: &mut Edits) {
    let edited = |key: &str| edits.get(&MarkKey::annotation(key)).map_or(annotation(found, key), Option::as_deref);
    let is_of_use = signature::signer(object, edited).is_some()
        && (record.hold().is_some() || Request::read(edited).effective().is_request());
    let is_of_use_for_orders = record.hold().is_some() && signature::order_signer(object, edited).is_some();
    let spent = [(keys::SIGNED, is_of_use), (keys::ORDER_SIGNED, is_of_use_for_orders)]
        .into_iter()
        .filter(|(_, is_of_use)| !is_of_use);
    edits.extend(missing(found, spent.map(|(key, _)| (MarkKey::annotation(key), None))));
}

/// Keeps the pool manager's own deadline equal to ours, and ends its hold on a machine that we let go.
fn peer_step(given: &Given, record: &Record) -> Option<Step> {
    let theirs = given.machine.peer.filter(|_| !given.machine.deleting)?.deadline;
    match record.hold() {
        Some(hold) => {
            let ours = if hold.overtime.is_some() { hold.guarded_until() } else { hold.ends_at() };
            (theirs != ours).then_some(Step::PeerDeadline(ours))
        }
        None => (is_let_go(record) && given.health == Health::Failed && theirs > given.now)
            .then_some(Step::PeerDeadline(given.now)),
    }
}

/// Whether two records differ in nothing but what there is to undo.
fn says_the_same(one: Option<&Record>, other: Option<&Record>) -> bool {
    let without_undo = |record: &Record| Record { changed: Changed::default(), ..record.clone() };
    one.map(without_undo) == other.map(without_undo)
}

/// What both objects show of a record, besides the record itself.
fn shown(record: Option<&Record>) -> Marks {
    let hold = record.and_then(Record::hold);
    Marks::from([
        (MarkKey::label(keys::PRESERVED), hold.map(|_| "true".to_owned())),
        (MarkKey::annotation(keys::EXPIRES_AT), hold.map(|hold| hold.deadline.to_string())),
        (MarkKey::annotation(keys::STATE), record.map(|record| record.state.name().to_owned())),
        (MarkKey::annotation(keys::GUARD_UNTIL), hold.map(|hold| hold.guarded_until().to_string())),
        (MarkKey::annotation(keys::ADDENDUM), None),
    ])
}

pub fn show_on_node(node: &NodeFacts, copy: Option<&Record>, mut edits: Edits, shared: bool) -> Option<Step> {
    edits.extend(missing(&node.found, shown(copy)));
    if node.copy.record() != copy {
        edits.insert(MarkKey::annotation(keys::RECORD), copy.map(Record::to_json));
    }
    let wanted = copy.and_then(|record| condition(record, node));
    let ours = node.preserved.as_ref().is_some_and(Preserved::is_ours);
    let condition = match wanted {
        _ if wanted == node.preserved => None,
        None => ours.then_some(ConditionEdit::Remove),
        Some(wanted) => {
            (ours || (!shared && (wanted.held || node.preserved.is_none()))).then_some(ConditionEdit::Set(wanted))
        }
    };
    (!edits.is_empty() || condition.is_some()).then_some(Step::Node { edits, condition })
}

fn condition(record: &Record, node: &NodeFacts) -> Option<Preserved> {
    let Some(hold) = record.hold() else {
        return record.refusal().map(Preserved::refused);
    };
    let reason = match hold.trigger {
        Trigger::Now => "Requested",
        Trigger::WhenFailed => "RequestedWhenFailed",
        Trigger::Automatic => "Automatic",
        Trigger::Cordon => "Cordoned",
    };
    let fate = if record.placement.is_outside() { ", and then deleted" } else { "" };
    let failed = if hold.condition.is_failed() { "failed, " } else { "" };
    let words = node.words_for_manager.unwrap_or_default();
    Some(Preserved::ours(true, reason, &format!("{failed}held until {}{fate}{words}", hold.deadline)))
}
