//! What every job works with.

use std::sync::Arc;

use jiff::Timestamp;

use super::homes::{Homes, running_cases};
use crate::{
    api::{Clusters, Error, Name},
    capture::essence::Essence,
    case::{self, file_of},
    controller::SharedIndex,
    hold::{Evidence, JobReport},
};

pub struct Workplace {
    pub clusters: Clusters,
    pub index: Arc<SharedIndex>,
    pub cases: Arc<case::Writer>,
    pub homes: Arc<Homes>,
    pub machine: Name,
    /// Empty for a machine without one, on which only steps run.
    pub node: Name,
}

impl Workplace {
    /// Hands a report to the next decision about the machine, and has that decision made.
    pub fn report(&self, report: JobReport) {
        self.index.lock().take_job_report(&self.machine, report);
    }

    /// A kubelet that is silent starts no pod, and deletes none either.
    pub fn is_kubelet_silent(&self) -> bool {
        self.index.lock().fleet().nodes.get(&self.node).is_none_or(|node| node.is_silent())
    }

    /// The name of the hold's case file, and what its record says of the capture that began at this time.
    pub fn evidence(&self, since: Timestamp) -> Option<(String, Evidence)> {
        let record = self.index.lock().fleet().machine(&self.machine)?.record.shared()?;
        let evidence = record.hold()?.evidence.as_deref().filter(|evidence| evidence.since == since)?;
        Some((file_of(&record)?, evidence.clone()))
    }

    pub async fn keep_in_cluster(&self, essence: &Essence) -> Result<(), Error> {
        let running = running_cases(&self.index);
        self.homes.shelf.put(essence, |case_file| running.contains(case_file)).await
    }
}
