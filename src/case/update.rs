//! What is yet to be written to one case file. Applying it twice changes nothing, so a write can always be repeated.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    Case, End, Entry, Gap, Snapshot,
    file::{Act, Failure, Holder, thin},
    name_of,
};
use crate::{
    base::whole_seconds,
    hold::{Condition, Hold, HoldEvent, Person, Record, State, UnheldFailure, events_between},
    index::Report,
};

/// A snapshot that a file should have.
#[derive(Clone, Debug)]
pub(super) enum PendingSnapshot {
    /// Still to be taken, for this failure or for a healthy start.
    Wanted(Option<Timestamp>),
    /// With the pods alone.
    Begun(Snapshot),
    Taken(Snapshot),
}

impl PendingSnapshot {
    pub fn of(hold: &Hold) -> Self {
        Self::Wanted(if let Condition::Failed { since, .. } = hold.condition { Some(since) } else { None })
    }

    /// Whether the file would gain by it. Of two snapshots for one failure the earlier wins, since a drain may have
    /// come between them.
    pub fn improves(&self, case: &Case) -> bool {
        let (failure, at) = match self {
            Self::Wanted(failure) => (*failure, Timestamp::MAX),
            Self::Begun(snapshot) | Self::Taken(snapshot) => (snapshot.failure, snapshot.at),
        };
        !case.snapshots.iter().any(|stored| stored.failure == failure && stored.at <= at && !stored.lacks_pods())
    }
}

#[derive(Debug, Default)]
pub(super) struct Update {
    /// The latest record that shows the hold.
    pub record: Option<Arc<Record>>,
    pub node: Option<String>,
    pub holders: Vec<Holder>,
    pub entries: Vec<Entry>,
    pub end: Option<End>,
    pub snapshots: Vec<PendingSnapshot>,
    pub causes: Vec<Failure>,
    /// The entries that a person caused, each with that person.
    pub people: Vec<(Entry, Person)>,
    pub healthy_drains: Vec<Timestamp>,
    /// The whole file of a failure that is not held, but for its snapshot.
    pub unheld: Option<Box<Case>>,
}

/// The name of the case file of the hold that a record shows, running or ending.
pub fn file_of(record: &Record) -> Option<String> {
    let start = match &record.state {
        State::Held(hold) => hold.start,
        State::Ending(ending) => ending.start,
        _ => return None,
    };
    Some(name_of(&record.namespace, &record.machine, start))
}

impl Update {
    /// A hold as it stands in a record.
    pub fn of(record: &Arc<Record>, node: Option<String>, at: Timestamp) -> Self {
        if record.hold().is_none() {
            return Self::default();
        }
        let (owner, reason) = (record.owner().map(Into::into), record.requests.reason().map(Into::into));
        let holders = vec![Holder { since: whole_seconds(at), owner, reason }];
        Self { record: Some(record.clone()), node, holders, ..Self::default() }
    }

    /// The updates in a report, each with its file. One report can end a hold and start the next.
    pub fn from_report(report: &Report) -> impl Iterator<Item = (String, Self)> {
        report.lines.iter().filter_map(|line| {
            let running = report.after.as_ref().filter(|after| after.hold().is_some());
            let record = running.filter(|_| !matches!(line.event, HoldEvent::Ended(_))).or(report.before.as_ref())?;
            let mut update = Self::of(record, report.node.as_ref().map(|node| node.name.to_string()), report.at);
            let entry = Entry::new(report.at, line);
            update.people.extend(line.by.clone().map(|person| (entry.clone(), person)));
            let cause = record.hold().and_then(|hold| hold.cause.clone()).filter(|_| line.event == HoldEvent::Failed);
            update.causes.extend(cause.map(|cause| Failure { at: entry.at, cause }));
            update.entries.push(entry);
            match line.event {
                HoldEvent::Started { .. } | HoldEvent::Failed => {
                    update.snapshots.extend(record.hold().map(PendingSnapshot::of));
                }
                HoldEvent::Ended(reason) => {
                    update.end = Some(End { at: whole_seconds(report.at), reason: reason.name().into() });
                }
                HoldEvent::Armed { .. } | HoldEvent::Refused(_) => return None,
                _ => {}
            }
            Some((file_of(record)?, update))
        })
    }

    /// The file of the failure in a report that starts no hold. `namespace` is the controller's.
    pub fn of_unheld(report: &Report, namespace: &str) -> Option<(String, Self)> {
        let UnheldFailure { since, cause, refusal } = report.unheld.clone()?;
        let (at, node) = (whole_seconds(since), report.node.as_ref().map(|node| node.name.to_string()));
        let machine = report.machine.as_ref().or(report.node.as_ref())?.name.to_string();
        let why = refusal.map_or("Not held: nothing asked for that".into(), |it| HoldEvent::Refused(it).to_string());
        let message = format!("The machine has failed. {why}. Cause: {cause}");
        let case = Case {
            version: Case::VERSION,
            namespace: namespace.into(),
            machine,
            pool: report.pool.to_string(),
            trigger: "none".into(),
            start: at,
            deadline: at,
            end: Some(End { at, reason: End::NOT_HELD.into() }),
            timeline: vec![Entry { at: whole_seconds(report.at), reason: End::NOT_HELD.into(), message }],
            causes: vec![Failure { at, cause }],
            ..Case::default()
        };
        // A hold can start in the very second of the failure, once a slot is free, and needs a name of its own.
        let name = format!("{}.not-held", name_of(namespace, &case.machine, at));
        let snapshots = vec![PendingSnapshot::Wanted(Some(at))];
        Some((name, Self { node, snapshots, unheld: Some(Box::new(case)), ..Self::default() }))
    }

    /// Adds what came later.
    pub fn absorb(&mut self, later: Self) {
        self.record = later.record.or(self.record.take());
        self.node = later.node.or(self.node.take());
        self.end = later.end.or(self.end.take());
        self.unheld = self.unheld.take().or(later.unheld);
        self.holders.extend(later.holders);
        self.holders.dedup_by(|next, first| is_same_holder(first, next));
        self.entries.extend(later.entries);
        self.causes.extend(later.causes);
        self.people.extend(later.people);
        self.healthy_drains.extend(later.healthy_drains);
        // The pods that a drain has seen go first, so that they are not listed again after it.
        self.snapshots.extend(later.snapshots);
        self.snapshots.sort_by_key(|pending| matches!(pending, PendingSnapshot::Wanted(_)));
        thin(&mut self.holders, Case::MAX_ENTRIES);
        thin(&mut self.entries, 2 * Case::MAX_ENTRIES);
        thin(&mut self.people, 2 * Case::MAX_ENTRIES);
        thin(&mut self.causes, Case::MAX_ENTRIES);
        thin(&mut self.healthy_drains, Case::MAX_ENTRIES);
        self.snapshots.truncate(8);
    }

    /// Drops the steps and the end that the other update tells too.
    pub fn drop_what_is_in(&mut self, other: &Self) {
        self.entries.retain(|entry| other.entries.iter().all(|told| told.reason != entry.reason));
        self.causes.retain(|_| other.causes.is_empty());
        self.holders.retain(|holder| other.holders.iter().all(|told| !is_same_holder(told, holder)));
        self.end.take_if(|_| other.end.is_some() || other.record.is_some());
    }

    /// Whether it is worth a file of its own, if there is none yet.
    pub fn can_open(&self) -> bool {
        self.unheld.is_some()
            || (self.record.is_some() && (self.end.is_none() || self.entries.iter().any(Entry::is_start)))
    }

    /// When its hold runs, as far as can be told.
    pub fn time(&self) -> Option<Gap> {
        let hold = self.record.as_ref()?.hold()?;
        Some(Gap { from: hold.start, until: hold.deadline })
    }

    /// A new file for this hold. If its start was missed, the record stands in.
    pub fn open(&mut self) -> Option<Case> {
        let Some(record) = &self.record else { return self.unheld.as_deref().cloned() };
        let hold = record.hold()?;
        let mut case = Case::open(record, hold);
        if !self.entries.iter().any(Entry::is_start) {
            let started = events_between(None, Some(record)).into_iter().next();
            case.timeline.extend(started.map(|started| Entry::new(hold.start, &started.into())));
            self.snapshots.push(PendingSnapshot::of(hold));
        }
        Some(case)
    }

    pub fn apply(&self, case: &mut Case) {
        if let Some(hold) = self.record.as_deref().and_then(Record::hold) {
            (case.trigger, case.deadline) = (hold.trigger.name().into(), hold.deadline);
            case.size = Some(hold.size.clone());
            add_new(&mut case.archives, hold.evidence.as_ref().map_or(&[], |it| it.archive.as_slice()));
            case.end.take_if(|end| end.reason == End::UNSEEN);
        }
        case.node = self.node.clone().or(case.node.take());
        if let Some(end) = self.end.as_ref().filter(|_| case.end.is_none()) {
            // A hold whose end nobody saw most likely lasted no longer than its deadline.
            let at = if end.reason == End::UNSEEN { end.at.min(case.deadline) } else { end.at };
            case.end = Some(End { at, reason: end.reason.clone() });
        }
        for holder in &self.holders {
            match case.holders.last() {
                None => case.holders.push(Holder { since: case.start, ..holder.clone() }),
                Some(last) if is_same_holder(last, holder) || holder.since < last.since => {}
                Some(_) => case.holders.push(holder.clone()),
            }
        }
        for entry in &self.entries {
            if !case.timeline.iter().any(|known| known == entry || (known.is_start() && entry.is_start())) {
                case.timeline.push(entry.clone());
            }
        }
        for pending in &self.snapshots {
            if let PendingSnapshot::Taken(snapshot) = pending
                && pending.improves(case)
            {
                case.snapshots.retain(|stored| stored.failure != snapshot.failure);
                case.snapshots.push(snapshot.clone());
                case.snapshots.sort_by_key(|snapshot| snapshot.at);
            }
        }
        let acts = self.people.iter().filter_map(|(entry, by)| {
            Some(Act { at: entry.at, reason: entry.reason.clone(), repeat: case.repeat_of(entry)?, by: by.clone() })
        });
        let acts: Vec<_> = acts.collect();
        add_new(&mut case.people, &acts);
        add_new(&mut case.causes, &self.causes);
        add_new(&mut case.healthy_drains, &self.healthy_drains);
        case.trim();
    }
}

fn is_same_holder(one: &Holder, other: &Holder) -> bool {
    (&one.owner, &one.reason) == (&other.owner, &other.reason)
}

fn add_new<T: Clone + PartialEq>(list: &mut Vec<T>, items: &[T]) {
    for item in items {
        if !list.contains(item) {
            list.push(item.clone());
        }
    }
}
