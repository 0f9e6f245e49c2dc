//! Works out what there is to tell, for the log, the counters, the Events and the case files.

use super::{Index, Line, Report, Subject, people::Witness};
use crate::{
    hold::{self, DRAIN_DELETES_LOGS, HoldEvent, Record, Trigger},
    model::{Machine, Node},
};

impl Index {
    /// What has happened to a machine between two of its stored versions.
    pub(super) fn report_of_change(&self, old: Option<&Machine>, new: &Machine) -> Option<Report> {
        let (before, node) = (old.and_then(|old| old.record.shared()), self.fleet.node_of(new));
        let witness = Witness {
            node: node.map(|node| &node.meta),
            // The write that ends a hold also removes the Machine's signature.
            machine: self.provider.machines().and(old).map(|old| &old.meta),
            before: before.as_deref(),
            after: new.record.record(),
        };
        let events = hold::events_between(witness.before, witness.after);
        let cause = new.hold().and_then(|hold| hold.cause.as_ref()).filter(|_| events.contains(&HoldEvent::Failed));
        let line = |event: HoldEvent| {
            let is_ending = matches!(event, HoldEvent::Ended(_));
            let fate =
                if is_ending { old.map(|old| old.fate(node)) } else { Some(new.fate(node).at_deadline(new.hold())) };
            let is_answer = matches!(
                event,
                HoldEvent::Armed { .. } | HoldEvent::Started { trigger: Trigger::Now | Trigger::Cordon, .. }
            );
            let mut parts = vec![event.text(fate)];
            parts
                .extend((is_answer && witness.after.is_some_and(Record::may_drain)).then(|| DRAIN_DELETES_LOGS.into()));
            if matches!(event, HoldEvent::Started { .. } | HoldEvent::Failed) {
                parts.extend(cause.map(|cause| format!("Cause: {cause}")));
            }
            Line { text: parts.join(". "), by: witness.person_behind(&event), event }
        };
        let lines: Vec<Line> = events.into_iter().map(line).collect();
        (!lines.is_empty()).then(|| Report { before, ..self.about(new, lines) })
    }

    /// Something about a machine that its record does not show.
    pub(super) fn report_of(&self, machine: &Machine, event: HoldEvent) -> Report {
        self.about(machine, vec![event.into()])
    }

    fn about(&self, machine: &Machine, lines: Vec<Line>) -> Report {
        Report {
            at: self.time.now,
            lines,
            pool: self.pool_of(machine),
            machine: self.provider.machines().map(|resource| Subject::new(resource, &machine.meta)),
            node: self.fleet.node_of(machine).map(|node| Subject::node(&node.meta)),
            before: machine.record.shared(),
            after: machine.record.shared(),
        }
    }

    /// Something about a Node without a machine.
    pub(super) fn report_of_node(&self, node: &Node, event: HoldEvent) -> Report {
        let copy = node.record.shared();
        Report {
            at: self.time.now,
            lines: vec![event.into()],
            pool: copy.as_ref().map_or("", |copy| &copy.pool).into(),
            machine: None,
            node: Some(Subject::node(&node.meta)),
            before: copy.clone(),
            after: copy,
        }
    }
}
