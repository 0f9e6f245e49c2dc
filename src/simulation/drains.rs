//! Stands in for the drains. There are no pods: a drain is done at once, unless its node pins a volume.

use std::collections::BTreeMap;

use super::object::World;
use crate::{
    hold::{Drain, DrainReport, DrainTask, JobReport, Pinned},
    index::Index,
};

struct Running {
    task: DrainTask,
    /// Whether the node pinned a volume when it last reported.
    reported: Option<bool>,
}

#[derive(Default)]
pub struct Drains(BTreeMap<String, Running>);

impl Drains {
    pub fn set(&mut self, machine: &str, task: Option<DrainTask>) {
        if self.0.get(machine).map(|running| running.task) != task {
            self.0.remove(machine);
            self.0.extend(task.map(|task| (machine.to_owned(), Running { task, reported: None })));
        }
    }

    /// Each tells the index what has changed. One that has found its node empty is over.
    pub fn report(&mut self, index: &mut Index, world: &World) {
        for (machine, running) in self.0.iter_mut().filter(|(_, running)| running.reported != Some(false)) {
            let pins = world.node(machine).is_some_and(|node| node.pins_volume());
            if running.reported.replace(pins) != Some(pins) {
                let progress = if pins {
                    Drain::Waiting { blocked: 0, stuck: 1, pods: Vec::new(), refusal: None }
                } else {
                    Drain::Done
                };
                let pinned = Pinned { count: pins.into(), is_certain: pins, ..Pinned::default() };
                let evicts = running.task.evicts();
                let progress = if evicts { progress } else { Drain::Skipped };
                let report = DrainReport { since: running.task.since, evicts, progress, pinned };
                index.take_job_report(&machine.as_str().into(), JobReport::Drain(report));
            }
        }
    }
}
