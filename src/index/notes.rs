//! What the workers and the jobs have learnt about each machine, which is stored nowhere else.

use std::{
    collections::{HashMap, HashSet},
    mem::discriminant,
    sync::Arc,
};

use crate::{
    api::Name,
    hold::{Decision, HoldEvent, JobReport, Step, UnheldFailure, Warning},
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
pub struct Notes {
    by_machine: HashMap<Name, Note>,
    /// The machines that have a collector only because they are unhealthy, each with its pool.
    unasked_collectors: HashMap<Name, Arc<str>>,
    /// The machines whose present failure is not held, and has been told.
    unheld: HashSet<Name>,
}

impl Notes {
    pub fn job_reports(&self, machine: &str) -> &[JobReport] {
        self.by_machine.get(machine).map_or(&[], |note| &note.job_reports)
    }

    pub fn failed_machines(&self) -> impl Iterator<Item = &Name> {
        self.by_machine.iter().filter(|(_, note)| note.has_failed).map(|(name, _)| name)
    }

    pub fn unasked_collectors(&self, pool: &str, apart_from: &str) -> u32 {
        let others = self.unasked_collectors.iter().filter(|(name, of)| ***of == *pool && ***name != *apart_from);
        others.count().try_into().unwrap_or(u32::MAX)
    }

    /// Notes what a decision says about evidence. Returns its unheld failure, if that is news.
    pub fn add_evidence(&mut self, machine: &Name, pool: &Arc<str>, decision: &Decision) -> Option<UnheldFailure> {
        if matches!(decision.step, Some(Step::Read(_))) {
            return None;
        }
        self.unasked_collectors.remove(machine);
        self.unasked_collectors.extend(decision.has_unasked_collector.then(|| (machine.clone(), pool.clone())));
        let was_told = self.unheld.remove(machine);
        self.unheld.extend(decision.unheld_failure.as_ref().map(|_| machine.clone()));
        decision.unheld_failure.clone().filter(|_| !was_told)
    }

    pub fn add_job_report(&mut self, machine: &Name, report: JobReport) {
        let reports = &mut self.by_machine.entry(machine.clone()).or_default().job_reports;
        reports.retain(|old| discriminant(old) != discriminant(&report));
        reports.push(report);
    }

    /// Returns whether this is news.
    pub fn add_refused_write(&mut self, machine: &str, warning: &Warning) -> bool {
        self.by_machine.entry(machine.into()).or_default().refused_write.replace(warning.clone()).as_ref()
            != Some(warning)
    }

    /// Drops what a decision has made obsolete. Returns the decision's remark, if that is news.
    pub fn add_decision(&mut self, machine: &Name, decision: &Decision, has_failed: bool) -> Option<HoldEvent> {
        let mut note = Note { has_failed, ..self.by_machine.remove(machine).unwrap_or_default() };
        let is_news = !matches!(decision.step, Some(Step::Read(_))) && note.remark != decision.remark;
        if is_news {
            note.remark.clone_from(&decision.remark);
        }
        if decision.step.is_none() {
            note.job_reports.retain(|report| decision.jobs.iter().any(|job| report.is_from(job)));
            note.refused_write = None;
        }
        if note != Note::default() {
            self.by_machine.insert(machine.clone(), note);
        }
        decision.remark.clone().filter(|_| is_news)
    }

    pub fn forget(&mut self, machine: &str) {
        self.by_machine.remove(machine);
        self.unasked_collectors.remove(machine);
        self.unheld.remove(machine);
    }

    /// Reports and what was told belong to one term as leader.
    pub fn clear(&mut self) {
        self.by_machine.values_mut().for_each(|note| note.job_reports.clear());
        self.unheld.clear();
    }
}
