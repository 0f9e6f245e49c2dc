//! The pods of a node: those that are there with their logs, and those that its case file remembers.

use std::collections::BTreeMap;

use super::source::{SILENCE, Source};
use crate::{
    capture::{Archive, pods::Pods},
    case::{Bounds, Pod, logs},
};

const FOLDER: &str = "pods";
const BYTES_OF_EACH_LOG: usize = 1024 * 1024;
const BYTES_OF_ALL_LOGS: usize = 64 * 1024 * 1024;

impl Source<'_> {
    /// `node` is the name of the Node, if that is still there. Also returns the pods that are known to be gone.
    pub(super) async fn pods(&self, node: Option<&str>) -> (Archive, Vec<&Pod>) {
        let (mut archive, mut present, mut is_listed) = (Archive::default(), Pods::default(), true);
        if let Some(node) = node
            && let Err(why) = self.in_time(present.list(self.api(), node, "pod.json", &mut archive)).await
        {
            archive.lacks(&[FOLDER], why);
            is_listed = false;
        }
        let snapshots = self.case().into_iter().flat_map(|case| &case.snapshots);
        let mut remembered: BTreeMap<_, _> = snapshots.flat_map(|it| &it.pods).map(|pod| (&pod.uid, pod)).collect();
        remembered.retain(|uid, _| present.all.iter().all(|pod| pod.uid != **uid));
        let remembered: Vec<&Pod> = remembered.into_values().collect();
        for pod in &remembered {
            archive.add_json(&[FOLDER, &pod.namespace, &pod.name, "pod.kept.json"], pod);
        }

        let bounds = Bounds {
            lines: self.lines,
            bytes_of_each: BYTES_OF_EACH_LOG,
            bytes_of_all: BYTES_OF_ALL_LOGS,
            silence: SILENCE,
            time: self.time_left(),
        };
        let progress = |done: usize, count: usize| self.progress.show(&format!("{done} of {count} logs"));
        let events = self.in_time(async {
            present.add_events(self.api(), &remembered, "json", &mut archive).await;
            Ok(())
        });
        let (live, events) = tokio::join!(logs::fetch(self.api(), &present.all, bounds, progress), events);
        archive.add_logs(live, "log");
        events.unwrap_or_else(|why| archive.lacks(&["events", "pods"], why));
        (archive, if is_listed { remembered } else { Vec::new() })
    }
}
