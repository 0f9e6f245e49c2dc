//! Which marks a record calls for on the Machine and on the Node.

use std::borrow::Cow;

use jiff::Timestamp;

use super::{
    follow_up::FollowUp,
    given::{Given, OrRead},
    orders::spent_orders,
    workloads::{drain_marks, has_programs_cordon},
};
use crate::{
    base::Length,
    hold::{
        Condition, Edits, EndReason, Found, Health, Hold, ManagerMarks, MarkKey, Marks, NodeFacts, Placement, Record,
        State, Status, Undo, When, keys,
        marks::{missing, overlay},
    },
};

/// What only the Machine carries.
const FOR_THE_GUARD: [&str; 4] = [keys::ARMED, keys::UNHEALTHY_SINCE, keys::VERDICT, keys::DETACHED];

/// Whether the machine is at this stage of its life.
pub fn applies(given: &Given, record: &Record, when: When) -> bool {
    let (hold, is_outside) = (record.hold(), record.placement.is_outside());
    let is_down = hold.is_some_and(|hold| hold.condition.is_down());
    match when {
        When::Recorded => !record.is_blank(),
        When::ArmedWithoutRules => {
            matches!(record.state, State::Armed { .. }) && given.settings.failure_conditions.value.is_empty()
        }
        When::AboutToFail => {
            // The write that arms a machine after its hold also forgets what there was to undo.
            let is_armed = |record: &Record| matches!(record.state, State::Armed { .. });
            is_armed(record)
                && given.stored.is_some_and(is_armed)
                && matches!(given.health, Health::Unhealthy { fails_at: Some(_) })
        }
        When::JustFailed => hold.and_then(just_failed_until).is_some_and(|until| given.now < until),
        When::Held => hold.is_some(),
        When::HeldInSet => hold.is_some() && !is_outside,
        When::HeldOutside => hold.is_some() && is_outside,
        When::Spared if hold.is_some() => !is_down && !is_outside,
        // A machine that has just returned must not be the one that its set sheds to make room for the next.
        When::Spared => {
            !is_outside && given.has_just_returned && given.usage.is_making_room() && given.teardown().is_none()
        }
        When::FirstToLeave => {
            hold.is_some() && !is_outside && matches!(given.health, Health::Unhealthy { .. }) && given.node.is_some()
        }
        When::Failed => hold.is_some_and(|hold| hold.condition.is_failed()),
        When::Down => is_down,
        When::DownInSet => is_down && !is_outside,
        When::Outside => is_outside,
        When::Detached => matches!(record.placement, Placement::Detached { .. }),
        When::LetGo => verdict(given, record).is_some(),
        When::Hibernating => {
            is_outside && matches!(&record.state, State::Ending(it) if it.reason == EndReason::Hibernation)
        }
    }
}

/// Until when a machine has [just failed](When::JustFailed).
pub fn just_failed_until(hold: &Hold) -> Option<Timestamp> {
    if let Condition::Failed { since, .. } = hold.condition { Some(Length::minutes(1).after(since)) } else { None }
}

/// The marks that a policy has given to the running hold. The cache keeps a Node's label or annotation only once a
/// stored hold names it, so before one is first set, a live read must show what the Node has there.
pub fn from_policy(given: &Given, record: &Record) -> OrRead<Marks> {
    let (Some(hold), Some(node), Some(_)) = (given.stored_hold(), &given.node, record.hold()) else {
        return Ok(Marks::new());
    };
    let mut marks = Marks::new();
    for (mark, value) in hold.node_marks.iter() {
        if node.found.contains_key(mark) || record.changed.node.contains_key(mark) || given.has_fresh_node()? {
            marks.insert(mark.clone(), Some(value.clone()));
        }
    }
    Ok(marks)
}

fn wanted(given: &Given, record: &Record, marks: &ManagerMarks) -> Marks {
    marks.0.iter().filter(|(when, _)| applies(given, record, **when)).flat_map(|(_, marks)| marks.clone()).collect()
}

pub fn is_let_go(record: &Record) -> bool {
    match &record.state {
        State::LetGo { .. } => true,
        State::Ending(ending) => ending.failed,
        _ => false,
    }
}

/// The ID of the machine's present failure, if we let the machine go. The guard allows the DELETE once it sees this ID.
pub fn verdict<'a>(given: &Given<'a>, record: &Record) -> Option<&'a str> {
    match &given.facts.machine.status {
        Status::Failed { id } if is_let_go(record) => Some(id),
        _ => None,
    }
}

/// The edits to the Machine's marks. The record notes how to undo them.
pub fn mark_machine(given: &Given, record: &mut Record, follow_up: FollowUp) -> Edits {
    let machine = &given.machine;
    if machine.deleting {
        return Edits::new();
    }
    let mut removed = spent_orders(given, record, &machine.found);
    if follow_up == (FollowUp::Ended { withdraws_request: true }) {
        removed.extend(withdrawal(&machine.found, &machine.template));
        // We may have written `false` over this request, to hide it from the pool manager. Do not restore it now.
        record.changed.machine.retain(|mark, _| !removed.contains_key(mark));
    }
    let is_well = match &record.state {
        State::Held(hold) => hold.condition == Condition::Recovered,
        // The guard would take the pool manager's old mark for a new failure, and keep an armed machine too long.
        State::Ending(_) | State::Armed { .. } => true,
        _ => false,
    };
    if is_well && given.health.is_healthy() {
        let traces = machine.traces_of_failure.iter().map(|mark| (mark.clone(), None));
        removed.extend(missing(&machine.found, traces));
    }
    let wanted = wanted(given, record, &machine.marks);
    let (edits, undo) = overlay_after(removed, &machine.found, &wanted, &record.changed.machine);
    record.changed.machine = undo;
    edits
}

/// [`overlay`], on an object that first loses the `removed` marks for good.
fn overlay_after(mut removed: Edits, found: &Found, wanted: &Marks, undo: &Undo) -> (Edits, Undo) {
    let mut found = Cow::Borrowed(found);
    for mark in removed.keys() {
        found.to_mut().remove(mark);
    }
    let (edits, undo) = overlay(&found, wanted, undo);
    removed.extend(edits);
    (removed, undo)
}

/// The edits to the Node's marks. The record notes how to undo them.
pub fn mark_node(
    given: &Given,
    record: &mut Record,
    node: &NodeFacts,
    follow_up: FollowUp,
    from_policy: Marks,
) -> Edits {
    let all = [from_policy, wanted(given, record, &node.marks), drain_marks(given, record, node)];
    let wanted = all.into_iter().flatten().collect();
    let changed = &mut record.changed;
    if changed.node_uid.as_ref() != Some(&node.uid) {
        changed.node = Undo::default();
        changed.node_uid = Some(node.uid.clone());
    }
    if !node.shows_hold() {
        // We have not marked this Node yet, or have cleaned it, so a mark that is on it is somebody else's.
        changed
            .node
            .retain(|mark, change| matches!(mark, MarkKey::Taint(_)) || node.found.get(mark) != change.to.as_ref());
    }
    // The copy was written together with the marks, so it knows of those that a stale cache made us forget.
    if let Some(copy) = node.copy.record() {
        changed.node.include(&copy.changed.node);
    }
    // The record names our cordon before it is written, and somebody else's may have got there first.
    if node.cordon_is_anothers {
        changed.node.retain(|mark, _| !matches!(mark, MarkKey::Taint(key) if key == keys::CORDON));
    }
    let stranded = node.stranded_marks.iter().map(|mark| (mark.clone(), None));
    let (mut edits, mut undo) = overlay_after(missing(&node.found, stranded), &node.found, &wanted, &changed.node);
    // A change stays in the record until the Node shows it undone. A taint needs care: it is written one call before
    // the Node's copy of the record, so a stale cache may show neither. Its entry therefore stays until the copy names
    // it. A Machine that is being deleted is exempt, since its record is no longer written and the entry would stay for
    // ever.
    let is_copied = |mark: &MarkKey| node.copy.record().is_some_and(|copy| copy.changed.node.contains_key(mark));
    let may_be_ahead =
        |mark: &MarkKey| matches!(mark, MarkKey::Taint(_)) && !is_copied(mark) && !given.machine.deleting;
    changed.node.retain(|mark, _| edits.contains_key(mark) || may_be_ahead(mark));
    undo.include(&changed.node);
    changed.node = undo;
    if given.machine.is_copied_to_node {
        edits.extend(missing(&node.found, FOR_THE_GUARD.map(|key| (MarkKey::annotation(key), None))));
    }
    let program_cordon = has_programs_cordon(record, node).then(|| "true".to_owned());
    edits.extend(missing(&node.found, [(MarkKey::annotation(keys::PROGRAM_CORDON), program_cordon)]));
    edits.extend(spent_orders(given, record, &node.found));
    if follow_up == (FollowUp::Forget { withdraws_request: true }) {
        edits.extend(withdrawal(&node.found, &node.template));
    }
    edits
}

/// The edits that remove a request, apart from what the pool would put back.
fn withdrawal(found: &Found, template: &Found) -> Edits {
    missing(found, keys::REQUEST.map(MarkKey::annotation).map(|mark| (mark.clone(), template.get(&mark).cloned())))
}
