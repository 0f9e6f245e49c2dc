//! Hands what happened to the log, the counters, the Events and the case files.

use super::index::Index;
use crate::{
    api::Node,
    hold::{self, Caution, Notice},
    provider::Machine,
    telemetry::{News, Report, Subject},
};

impl Index {
    /// Tells what has happened to a machine between two of its stored versions.
    pub fn report_change(&self, old: Option<&Machine>, new: &Machine) {
        let before = old.and_then(|old| old.record.shared());
        let notices = hold::notices(before.as_deref(), new.record.record());
        let told = old.map(|old| old.addendum().cautions).unwrap_or_default();
        let cautions: Vec<Caution> = new.addendum().cautions.difference(&told).cloned().collect();
        if notices.is_empty() && cautions.is_empty() {
            return;
        }
        let fate = |notice: &Notice| {
            let machine = if matches!(notice, Notice::Ended(_)) { old? } else { new };
            Some(machine.fate(self.fleet.node_of(new)))
        };
        self.send(News::new(Report { before, ..self.about(new, notices) }, fate, &cautions));
    }

    /// Tells something about a machine that its record does not show.
    pub fn report(&self, machine: &Machine, notice: Option<Notice>, caution: Option<Caution>) {
        if notice.is_some() || caution.is_some() {
            self.send(News::new(self.about(machine, notice.into_iter().collect()), |_| None, caution.as_slice()));
        }
    }

    fn about(&self, machine: &Machine, notices: Vec<Notice>) -> Report {
        Report {
            at: self.clock.now(),
            notices,
            pool: self.pool_of(machine),
            machine: self.provider.machines().map(|resource| Subject::new(resource, &machine.meta)),
            node: self.fleet.node_of(machine).map(|node| Subject::node(&node.meta)),
            before: machine.record.shared(),
            after: machine.record.shared(),
        }
    }

    /// Tells something about a Node without a machine.
    pub fn report_node(&self, node: &Node, notice: Notice) {
        let copy = node.record.shared();
        self.send(News::from(Report {
            at: self.clock.now(),
            notices: vec![notice],
            pool: copy.as_ref().map_or("", |copy| &copy.pool).into(),
            machine: None,
            node: Some(Subject::node(&node.meta)),
            before: copy.clone(),
            after: copy,
        }));
    }

    fn send(&self, news: News) {
        // The receiver goes only when the process does.
        let _ = self.reports.send(news);
    }
}
