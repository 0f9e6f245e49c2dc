//! Runs the jobs that decisions ask for, each in a task of its own, so that a slow one delays nothing else.
//!
//! A kind of job is a module with a `run` function. It gets a [`workplace::Workplace`] and its task, reports through the
//! former, and may be stopped at any `await`.

mod capture;
mod collectors;
mod drain;
mod homes;
mod instruct;
mod steps;
mod workplace;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use tokio::task::JoinSet;

pub use self::homes::Homes;
use self::workplace::Workplace;
use super::SharedIndex;
use crate::{
    api::{Clusters, Name},
    base::lock,
    case,
    hold::Job,
};

/// A `JoinSet` stops its task when it is dropped.
type Running = Vec<(Job, JoinSet<()>)>;

pub struct Jobs {
    clusters: Clusters,
    index: Arc<SharedIndex>,
    cases: Arc<case::Writer>,
    homes: Arc<Homes>,
    running: Mutex<HashMap<Name, Running>>,
}

impl Jobs {
    pub fn new(clusters: Clusters, index: Arc<SharedIndex>, cases: Arc<case::Writer>, homes: Arc<Homes>) -> Self {
        Self { clusters, index, cases, homes, running: Mutex::default() }
    }

    pub fn stop_all(&self) {
        lock(&self.running).clear();
    }

    /// Starts those of the `wanted` jobs that do not run for a machine yet, and stops all others.
    pub fn set(&self, machine: &str, node: Option<&Name>, wanted: &[Job]) {
        let mut all = lock(&self.running);
        let mut running = all.remove(machine).unwrap_or_default();
        if wanted.is_empty() {
            return;
        }
        running.retain(|(job, _)| wanted.contains(job));
        for job in wanted {
            if running.iter().all(|(other, _)| other != job) {
                let (clusters, index, cases) = (self.clusters.clone(), self.index.clone(), self.cases.clone());
                let (homes, node) = (self.homes.clone(), node.cloned().unwrap_or_default());
                let place = Workplace { clusters, index, cases, homes, machine: machine.into(), node };
                let mut task = JoinSet::new();
                match *job {
                    Job::Drain(drain) => task.spawn(drain::run(place, drain)),
                    Job::Instruct(wish) => task.spawn(instruct::run(place, wish)),
                    Job::Capture(since) => task.spawn(capture::run(place, since)),
                    Job::Steps(since) => task.spawn(steps::run(place, since)),
                };
                running.push((*job, task));
            }
        }
        all.insert(machine.into(), running);
    }
}
