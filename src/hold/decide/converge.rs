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

use super::{Last, Plan, annotation};
use crate::hold::{
    Condition, ConditionEdit, Edits, EndReason, Found, Health, HoldEvent, ManagerMarks, MarkKey, Marks, Mode,
    NodeFacts, NodeWatch, Owners, OwnersEdit, Placement, Preserved, Record, Request, State, Status, Step, Stored,
    Trigger, Undo, Warning, keys,
    marks::{missing, overlay},
    record::Changed,
    request::signature,
};

/// What only the Machine carries.
const FOR_THE_GUARD: [&str; 4] = [keys::ARMED, keys::UNHEALTHY_SINCE, keys::VERDICT, keys::DETACHED];

impl Plan<'_> {
    pub(super) fn converge(&mut self) -> Option<Step> {
        if let Some(Last::Delete(evidence)) = self.todo.last {
            return Some(Step::Delete(evidence));
        }
        if self.is_deadline_edited() {
            self.decision.remark = Some(HoldEvent::Warning(Warning::DeadlineEdited));
        }
        let machine_edits = self.mark_machine();
        let node_edits = self.facts.node.as_ref().map(|node| self.mark_node(node));
        let forgetting = matches!(self.todo.last, Some(Last::Forget { .. }));
        // A cordon hold must know its Node even with nothing to undo, to tell an uncordon from a Node that is new.
        let rests_on_cordon = self.record.hold().is_some_and(|hold| hold.trigger == Trigger::Cordon);
        if forgetting || (self.record.changed.node.is_empty() && !rests_on_cordon) {
            (self.record.changed.node, self.record.changed.node_uid) = (Undo::default(), None);
        }
        let record = Some(&self.record).filter(|record| !record.is_blank());
        let machine = self.machine_step(record, machine_edits);
        let node =
            self.facts.node.as_ref().zip(node_edits).and_then(|(node, edits)| self.node_step(node, record, edits));
        if self.is_frozen() && self.is_only_repair(node.as_ref()) {
            return self.peer_step();
        }
        // What is written to the Machine must not wait for a Node that cannot be written to.
        if forgetting { node.or(machine).or(self.peer_step()) } else { machine.or(self.peer_step()).or(node) }
    }

    /// Whether an object shows another deadline than the record that was written with it.
    fn is_deadline_edited(&self) -> bool {
        let differs = |found: &Found, stored: &Stored| {
            let both = annotation(found, keys::EXPIRES_AT).zip(stored.record().and_then(Record::hold));
            both.is_some_and(|(shown, hold)| shown != hold.deadline.to_string())
        };
        let machine = &self.facts.machine;
        differs(&machine.found, &machine.record) || self.facts.node.iter().any(|node| differs(&node.found, &node.copy))
    }

    fn is_let_go(&self) -> bool {
        match &self.record.state {
            State::LetGo { .. } => true,
            State::Ending(ending) => ending.failed,
            _ => false,
        }
    }

    /// The failure that the record lets go, if the pool manager is waiting for a verdict on it.
    fn verdict(&self) -> Option<&str> {
        match &self.facts.machine.status {
            Status::Failed { id } if self.is_let_go() => Some(id),
            _ => None,
        }
    }

    /// Whether the next write would leave a failed machine to its pool manager, other than by ending its hold.
    pub(super) fn lets_go(&self) -> bool {
        let is_new_verdict =
            self.verdict().is_some_and(|id| annotation(&self.facts.machine.found, keys::VERDICT) != Some(id));
        let is_new_refusal = matches!(self.record.state, State::LetGo { .. })
            && !self.stored.is_some_and(|stored| matches!(stored.state, State::LetGo { .. } | State::Ending(_)));
        (is_new_verdict || is_new_refusal) && self.stored.and_then(Record::hold).is_none()
    }

    /// Since when an armed machine's Node has not been ready, for a guard that cannot see that itself.
    fn unhealthy_since(&self) -> Option<String> {
        let shown = annotation(&self.facts.machine.found, keys::UNHEALTHY_SINCE);
        let shown = shown.and_then(|text| text.parse().ok()).filter(|since| *since <= self.now);
        let is_needed = self.facts.manager.ignores_readiness && matches!(self.record.state, State::Armed { .. });
        let since = match &self.facts.node {
            None => shown.filter(|_| self.facts.nodes == NodeWatch::NeverListed),
            Some(_) => matches!(self.health(), Health::Unhealthy { .. }).then(|| shown.unwrap_or(self.now)),
        };
        since.filter(|_| is_needed).map(|since| since.to_string())
    }

    /// A machine that has just returned must not be the one that its set sheds to make room for the next.
    fn is_spared_for_returning(&self) -> bool {
        self.facts.has_just_returned && self.facts.usage.is_making_room() && self.teardown().is_none()
    }

    /// Those of the pool manager's marks that the record calls for.
    fn wanted(&self, marks: &ManagerMarks) -> Marks {
        let hold = self.record.hold();
        let placement = &self.record.placement;
        let is_spared = hold.map_or_else(|| self.is_spared_for_returning(), |hold| !hold.condition.is_down());
        [
            (hold.is_some(), &marks.held),
            (is_spared && !placement.is_outside(), &marks.healthy),
            (placement.is_outside(), &marks.outside),
            (matches!(placement, Placement::Detached { .. }), &marks.detached),
            (self.verdict().is_some(), &marks.let_go),
        ]
        .into_iter()
        .filter(|(applies, _)| *applies)
        .flat_map(|(_, marks)| marks.clone())
        .collect()
    }

    /// At hibernation Gardener stops MCM once the sets are empty. A detached machine that is still draining would stay.
    fn must_go_quickly(&self) -> bool {
        let hibernates = matches!(&self.record.state, State::Ending(ending) if ending.reason == EndReason::Hibernation);
        hibernates && self.facts.manager.is_under_gardener && self.record.placement.is_outside()
    }

    fn mark_machine(&mut self) -> Edits {
        let machine = &self.facts.machine;
        if machine.deleting {
            return Edits::new();
        }
        let mut removed = self.spent_orders(&machine.found);
        if self.todo.withdraw_from_machine {
            removed.extend(withdrawal(&machine.found, &machine.pinned));
            // A request that a mark of ours covers goes too.
            self.record.changed.machine.retain(|mark, _| !removed.contains_key(mark));
        }
        let is_well = match &self.record.state {
            State::Held(hold) => hold.condition == Condition::Recovered,
            // The guard would take the trace for a failure, and keep an armed machine for its whole length.
            State::Ending(_) | State::Armed { .. } => true,
            _ => false,
        };
        if is_well && self.health().is_healthy() {
            removed
                .extend(missing(&machine.found, machine.marks.stale.iter().map(|mark| (mark.clone(), None)).collect()));
        }
        let mut found = machine.found.clone();
        found.retain(|mark, _| !removed.contains_key(mark));
        let mut wanted = self.wanted(&machine.marks);
        wanted.extend(self.must_go_quickly().then(|| (MarkKey::label(keys::FORCE_DELETION), Some("True".into()))));
        let (edits, undo) = overlay(&found, &wanted, &self.record.changed.machine);
        self.record.changed.machine = undo;
        removed.extend(edits);
        removed
    }

    fn mark_node(&mut self, node: &NodeFacts) -> Edits {
        let mut wanted = self.wanted(&node.marks);
        wanted.extend(self.failure_marks(node));
        let changed = &mut self.record.changed;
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
        if self.facts.cordon_is_anothers {
            changed.node.retain(|mark, _| !matches!(mark, MarkKey::Taint(key) if key == keys::CORDON));
        }
        let (mut edits, mut undo) = overlay(&node.found, &wanted, &changed.node);
        // A change stays in the record until the Node shows it undone. The taint is written ahead of the copy, so
        // its absence shows nothing until the copy names it. The record of a deleted Machine is not written again just
        // to drop it, and would put it back into the copy for ever.
        let is_copied = |mark: &MarkKey| node.copy.record().is_some_and(|copy| copy.changed.node.contains_key(mark));
        let may_be_ahead =
            |mark: &MarkKey| matches!(mark, MarkKey::Taint(_)) && !is_copied(mark) && !self.facts.machine.deleting;
        changed.node.retain(|mark, _| edits.contains_key(mark) || may_be_ahead(mark));
        undo.include(&changed.node);
        changed.node = undo;
        if self.facts.manager.copies_to_node {
            edits.extend(missing(&node.found, FOR_THE_GUARD.map(|key| (MarkKey::annotation(key), None)).into()));
        }
        let program_cordon = self.has_programs_cordon(node).then(|| "true".to_owned());
        edits.extend(missing(&node.found, [(MarkKey::annotation(keys::PROGRAM_CORDON), program_cordon)].into()));
        edits.extend(self.spent_orders(&node.found));
        if self.todo.last == Some(Last::Forget { withdraw_from_node: true }) {
            edits.extend(withdrawal(&node.found, &node.pinned));
        }
        edits
    }

    /// Whether both objects have had the latest news of a running hold. Where they are one object, only the condition
    /// shows that the write to the Node was made.
    fn is_only_repair(&self, node_step: Option<&Step>) -> bool {
        let is_current = |stored: &Stored| says_the_same(stored.record(), Some(&self.record));
        let has_news = matches!(node_step, Some(Step::Node { edits, condition })
            if condition.is_some() || edits.contains_key(&MarkKey::annotation(keys::PROGRAM_CORDON)));
        self.record.hold().is_some()
            && is_current(&self.facts.machine.record)
            && self.facts.node.as_ref().is_none_or(|node| is_current(&node.copy))
            && !has_news
    }

    fn machine_step(&self, record: Option<&Record>, mut edits: Edits) -> Option<Step> {
        let machine = &self.facts.machine;
        let stored = machine.record.record();
        if machine.deleting && says_the_same(stored, record) {
            return None;
        }
        let armed = if let State::Armed { length } = self.record.state { Some(length.to_string()) } else { None };
        let mut own = shown(record);
        own.extend([
            (MarkKey::annotation(keys::ARMED), armed),
            (MarkKey::annotation(keys::UNHEALTHY_SINCE), self.unhealthy_since()),
            (MarkKey::annotation(keys::VERDICT), self.verdict().map(str::to_owned)),
            (MarkKey::annotation(keys::DETACHED), self.record.placement.is_outside().then(|| "true".to_owned())),
        ]);
        // A new leader finds a Node outside its selector by the label, which must therefore be the last mark to go.
        if self.facts.manager.has_only_nodes && matches!(self.record.state, State::Ending(_)) {
            own.remove(&MarkKey::label(keys::PRESERVED));
        }
        edits.extend(missing(&machine.found, own));
        if stored != record {
            edits.insert(MarkKey::annotation(keys::RECORD), record.map(Record::to_json));
        }
        let as_detached = machine.set.as_ref().is_none_or(|set| set.owners == Owners::AsDetached);
        let owners = match (self.stored.and_then(|before| before.placement.origin()), self.record.placement.origin()) {
            _ if machine.deleting => None,
            (_, Some(origin)) => (!as_detached).then(|| OwnersEdit::Detach(origin.clone())),
            (left, None) => left.map(|origin| OwnersEdit::HandBack(origin.clone())),
        };
        if !edits.is_empty() && !self.facts.manager.has_only_nodes {
            self.remove_spent_signature(&machine.name, &machine.found, &mut edits);
        }
        (!edits.is_empty() || owners.is_some()).then(|| Step::Machine {
            edits,
            owners,
            record: record.cloned().map(Box::new),
        })
    }

    fn node_step(&self, node: &NodeFacts, record: Option<&Record>, edits: Edits) -> Option<Step> {
        // A mere verdict is not copied: the Node of a machine that nobody asked about is not written to.
        let asked = self.record.requests.any(Mode::Now) || self.record.requests.any(Mode::WhenFailed);
        let copy = record.filter(|record| record.hold().is_some() || asked || node.copy != Stored::Nothing);
        let mut step = show_on_node(node, copy, edits, self.facts.machine.peer.is_some())?;
        if let Step::Node { edits, .. } = &mut step {
            self.remove_spent_signature(&node.uid, &node.found, edits);
        }
        Some(step)
    }

    /// Left behind, a signature would count again if somebody else wrote the same request. It goes only along with other
    /// edits, so that one which a pool keeps putting back costs no write.
    fn remove_spent_signature(&self, object: &str, found: &Found, edits: &mut Edits) {
        let edited = |key: &str| edits.get(&MarkKey::annotation(key)).map_or(annotation(found, key), Option::as_deref);
        let is_of_use = signature::signer(object, edited).is_some()
            && (self.record.hold().is_some() || Request::read(edited).effective().is_request());
        if !is_of_use {
            edits.extend(missing(found, [(MarkKey::annotation(signature::KEY), None)].into()));
        }
    }

    /// Keeps the pool manager's own deadline equal to ours, and ends its hold on a machine that we let go.
    fn peer_step(&self) -> Option<Step> {
        let theirs = self.facts.machine.peer?.deadline.filter(|_| !self.facts.machine.deleting)?;
        match self.record.hold() {
            Some(hold) => {
                let ours = if hold.overtime.is_some() { hold.guarded_until() } else { hold.ends_at() };
                (theirs != ours).then_some(Step::PeerDeadline(ours))
            }
            None => (self.is_let_go() && self.health() == Health::Failed && theirs > self.now)
                .then_some(Step::PeerDeadline(self.now)),
        }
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

pub(super) fn show_on_node(node: &NodeFacts, copy: Option<&Record>, mut edits: Edits, shared: bool) -> Option<Step> {
    edits.extend(missing(&node.found, shown(copy)));
    if node.copy.record() != copy {
        edits.insert(MarkKey::annotation(keys::RECORD), copy.map(Record::to_json));
    }
    let wanted = copy.and_then(condition);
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

fn condition(record: &Record) -> Option<Preserved> {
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
    Some(Preserved::ours(true, reason, &format!("{failed}held until {}{fate}", hold.deadline)))
}

/// The edits that remove a request, apart from what the pool would put back.
fn withdrawal(found: &Found, pinned: &Found) -> impl Iterator<Item = (MarkKey, Option<String>)> {
    missing(
        found,
        keys::REQUEST
            .into_iter()
            .map(MarkKey::annotation)
            .map(|mark| (mark.clone(), pinned.get(&mark).cloned()))
            .collect(),
    )
}
