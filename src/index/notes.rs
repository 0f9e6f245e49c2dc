//! What the workers and the jobs have learnt about each machine, which is stored nowhere else.

use std::{collections::HashMap, mem::discriminant};

use crate::{
    api::Name,
    hold::{Decision, HoldEvent, JobReport, Step, Warning},
};

#[derive(Default, PartialEq)]
struct Note {
    has_failed: bool,
    job_reports: Vec<JobReport>,
    /// What has been said, and need not be said again.
    remark: Option<HoldEvent>,
    refused_write: Option<Warning>,
}

#[derive(Default)]
pub struct Notes(HashMap<Name, Note>);

impl Notes {
    pub fn job_reports(&self, machine: &str) -> &[JobReport] {
        self.0.get(machine).map_or(&[], |note| &note.job_reports)
    }

    pub fn failed_machines(&self) -> impl Iterator<Item = &Name> {
        self.0.iter().filter(|(_, note)| note.has_failed).map(|(name, _)| name)
    }

    pub fn add_job_report(&mut self, machine: &Name, report: JobReport) {
        let reports = &mut self.0.entry(machine.clone()).or_default().job_reports;
        reports.retain(|old| discriminant(old) != discriminant(&report));
        reports.push(report);
    }

    /// Returns whether this is news.
    pub fn add_refused_write(&mut self, machine: &str, warning: &Warning) -> bool {
        self.0.entry(machine.into()).or_default().refused_write.replace(warning.clone()).as_ref() != Some(warning)
    }

    /// Drops what a decision has made obsolete. Returns the decision's remark, if that is news.
    pub fn add_decision(&mut self, machine: &Name, decision: &Decision, has_failed: bool) -> Option<HoldEvent> {
        let mut note = Note { has_failed, ..self.0.remove(machine).unwrap_or_default() };
        let is_news = !matches!(decision.step, Some(Step::Read(_))) && note.remark != decision.remark;
        if is_news {
            note.remark.clone_from(&decision.remark);
        }
        if decision.step.is_none() {
            note.job_reports.retain(|report| decision.jobs.iter().any(|job| report.is_from(job)));
            note.refused_write = None;
        }
        if note != Note::default() {
            self.0.insert(machine.clone(), note);
        }
        decision.remark.clone().filter(|_| is_news)
    }

    pub fn forget(&mut self, machine: &str) {
        self.0.remove(machine);
    }
}
