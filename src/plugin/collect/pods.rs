//! The pods of a node: those that are there, those that its case file remembers, and the logs of both.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use serde_json::Value;

use super::{
    archive::Archive,
    redact,
    source::{SILENCE, Source},
};
use crate::{
    api::Resource,
    case::{Bounds, Content, Log, Pod, kept_logs, logs},
    plugin::scope::PARALLEL,
};

const FOLDER: &str = "pods";
const BYTES_OF_EACH_LOG: usize = 1024 * 1024;
const BYTES_OF_ALL_LOGS: usize = 64 * 1024 * 1024;
/// Far more than a kubelet runs, but finished pods can pile up.
const MOST_PODS: usize = 1000;

impl Source<'_> {
    /// `node` is the name of the Node, if that is still there.
    pub(super) async fn pods(&self, node: Option<&str>) -> Archive {
        let mut archive = Archive::default();
        let (present, is_listed) = match node {
            Some(node) => self.present_pods(node, &mut archive).await,
            None => (Vec::new(), true),
        };
        let snapshots = self.case().into_iter().flat_map(|case| &case.snapshots);
        let mut remembered: BTreeMap<_, _> = snapshots.flat_map(|it| &it.pods).map(|pod| (&pod.uid, pod)).collect();
        remembered.retain(|uid, _| present.iter().all(|pod| pod.uid != **uid));

        let bounds = Bounds {
            lines: self.lines,
            bytes_of_each: BYTES_OF_EACH_LOG,
            bytes_of_all: BYTES_OF_ALL_LOGS,
            silence: SILENCE,
            time: self.time_left(),
        };
        let progress = |done: usize, count: usize| self.progress.show(&format!("{done} of {count} logs"));
        let all = present.iter().chain(remembered.values().copied());
        let (live, kept, events) = tokio::join!(
            logs::fetch(self.api(), &present, bounds, progress),
            self.kept_logs(&mut archive),
            self.pod_events(all.collect())
        );
        for pod in remembered.values() {
            archive.add_json(&[FOLDER, &pod.namespace, &pod.name, "pod.kept.json"], pod);
            if is_listed && !kept.iter().any(|log| (&log.namespace, &log.pod) == (&pod.namespace, &pod.name)) {
                let why = "the pod is gone, and its logs were not kept (caseFiles.keepLogs)";
                archive.lacks(&[FOLDER, &pod.namespace, &pod.name, "logs"], why);
            }
        }
        for (logs, ending) in [(live, "log"), (kept, "kept.log")] {
            for Log { namespace, pod, container, previous, content } in logs {
                let name = format!("{container}.{}{ending}", if previous { "previous." } else { "" });
                let path = [FOLDER, namespace.as_str(), pod.as_str(), name.as_str()];
                match content {
                    Content::Text(text) => archive.add(&path, text),
                    Content::Missing(why) => archive.lacks(&path, why),
                }
            }
        }
        archive.absorb(events);
        archive
    }

    /// Adds their specs. Also returns whether they could be listed.
    async fn present_pods(&self, node: &str, archive: &mut Archive) -> (Vec<Pod>, bool) {
        let (on_node, mut pods, mut left_out) = (Resource::pods_on(node), Vec::new(), 0);
        let listing = self.api().list(&on_node, |text| match Pod::read(text).zip(serde_json::from_str(text).ok()) {
            Some((pod, object)) if pods.len() < MOST_PODS => {
                archive.add_json(&[FOLDER, &pod.namespace, &pod.name, "pod.json"], &redact::pod(object));
                pods.push(pod);
            }
            _ => left_out += 1,
        });
        let listed = self.in_time(listing).await.inspect_err(|why| archive.lacks(&[FOLDER], why));
        if left_out > 0 {
            archive.lacks(&[FOLDER], format!("{left_out} more than the first {MOST_PODS}"));
        }
        (pods, listed.is_ok())
    }

    async fn kept_logs(&self, archive: &mut Archive) -> Vec<Log> {
        let Some(file) = &self.file else { return Vec::new() };
        let drains = self.in_time(kept_logs::of(self.api(), &file.namespace, &file.meta)).await;
        let drains = drains.unwrap_or_else(|why| vec![Err(why)]).into_iter();
        drains.flat_map(|logs| logs.inspect_err(|why| archive.lacks(&["kept-logs"], why)).unwrap_or_default()).collect()
    }

    /// One list for each namespace, since the API server reads all of a namespace's Events whatever is asked for.
    async fn pod_events(&self, pods: Vec<&Pod>) -> Archive {
        let uids: &BTreeSet<&str> = &pods.iter().map(|pod| pod.uid.as_str()).collect();
        let namespaces: BTreeSet<&str> = pods.iter().map(|pod| pod.namespace.as_str()).collect();
        let of_namespace = |namespace: &str| {
            let events = Resource::EVENTS.within(namespace).with_fields("involvedObject.kind=Pod");
            let is_wanted =
                move |event: &Value| event["involvedObject"]["uid"].as_str().is_some_and(|uid| uids.contains(uid));
            self.events(format!("pods-{namespace}.json"), events, is_wanted)
        };
        let mut parts = stream::iter(namespaces).map(of_namespace).buffered(PARALLEL);
        let mut archive = Archive::default();
        while let Some(part) = parts.next().await {
            archive.absorb(part);
        }
        archive
    }
}
