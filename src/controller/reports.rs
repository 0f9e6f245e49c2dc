//! Hands what happened to the log, the counters, the Events and the case files.

use jiff::Timestamp;

use super::index::Index;
use crate::{
    api::Node,
    hold::{Notice, Stored},
    provider::Machine,
    telemetry::{Report, Subject},
};

impl Index {
    /// Tells what happened to a machine.
    pub fn report(&self, machine: &Machine, notices: Vec<Notice>, before: &Stored) {
        let resource = self.provider.machines();
        self.send(Report {
            at: Timestamp::now(),
            notices,
            pool: self.pool_of(machine),
            machine: resource.map(|resource| Subject::new(resource, &machine.meta)),
            node: self.fleet.node_of(machine).map(|node| Subject::node(&node.meta)),
            before: before.shared(),
            after: machine.record.shared(),
        });
    }

    /// Tells something about a Node without a machine.
    pub fn report_node(&self, node: &Node, notice: Notice) {
        let copy = node.record.shared();
        self.send(Report {
            at: Timestamp::now(),
            notices: vec![notice],
            pool: copy.as_ref().map_or("", |copy| &copy.pool).into(),
            machine: None,
            node: Some(Subject::node(&node.meta)),
            before: copy.clone(),
            after: copy,
        });
    }

    fn send(&self, report: Report) {
        if !report.notices.is_empty() {
            // The receiver goes only when the process does.
            let _ = self.reports.send(report);
        }
    }
}
