//! What every job works with.

use std::sync::Arc;

use crate::{
    api::{Clusters, Name},
    case,
    controller::SharedIndex,
    hold::JobReport,
};

pub struct Workplace {
    pub clusters: Clusters,
    pub index: Arc<SharedIndex>,
    pub cases: Arc<case::Writer>,
    pub machine: Name,
    pub node: Name,
}

impl Workplace {
    /// Hands a report to the next decision about the machine, and has that decision made.
    pub fn report(&self, report: JobReport) {
        self.index.lock().take_job_report(&self.machine, report);
    }
}
