//! The ends of a node's logs, for the essence in the cluster.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use super::{disk::Disk, host::end_of_file};
use crate::{
    base::last_lines,
    capture::{Archive, protocol::Tails},
    case::{Container, Content, Pod, logs},
};

pub const BYTES_OF_EACH_LOG: usize = 32 << 10;
pub const BYTES_OF_ALL_LOGS: usize = 512 << 10;
/// For each file of the host.
const BYTES_OF_HOST_FILE: usize = 48 << 10;

/// The part of a capture of the host that goes to the cluster.
pub fn of_host(capture: &str, host: &Archive) -> Archive {
    let mut ends = Archive::default();
    for (name, text) in host.files() {
        ends.add(&["host", capture, name], last_lines(text, BYTES_OF_HOST_FILE).into());
    }
    for (name, why) in host.missing() {
        ends.lacks(&["host", capture, name], why);
    }
    ends
}

/// Each container's log files in order, by `NAMESPACE_POD` and its name. A disk that took no links still has the
/// kubelet's own files.
fn log_files(disk: &Disk) -> BTreeMap<(String, String), Vec<PathBuf>> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let mut runs = BTreeMap::<_, BTreeMap<_, _>>::new();
    for pod in entries(&disk.logs_home().join("pods")).chain(entries(&disk.at("/var/log/pods"))) {
        let folder = pod.file_name().to_string_lossy().into_owned();
        let Some((name, uid)) = folder.rsplit_once('_') else { continue };
        for container in entries(&pod.path()) {
            let key = (name.to_owned(), container.file_name().to_string_lossy().into_owned());
            for file in entries(&container.path()) {
                let run = file.file_name().to_str().and_then(|name| name.strip_suffix(".log")?.parse::<u64>().ok());
                let written = file.metadata().and_then(|metadata| metadata.modified()).ok();
                let known = runs.entry(key.clone()).or_default();
                known.extend(run.map(|run| ((uid.to_owned(), run), (written, run, file.path()))));
            }
        }
    }
    let in_order = |(key, runs): (_, BTreeMap<_, _>)| {
        let mut runs: Vec<(_, u64, PathBuf)> = runs.into_values().collect();
        runs.sort();
        (key, runs.into_iter().map(|(.., path)| path).collect())
    };
    runs.into_iter().map(in_order).collect()
}

pub fn of_containers(disk: &Disk, asked: &Tails) -> Archive {
    let files = log_files(disk);
    let as_pod = |((pod, name), runs): (&(String, String), &Vec<PathBuf>)| {
        let state = asked.failing.contains(&format!("{pod}/{name}")).then(|| "Failing".into());
        let restarts = (runs.len() as u64).checked_sub(1)?;
        let containers = vec![Container { name: name.clone(), restarts, state, ..Container::default() }];
        let (namespace, name) = pod.split_once('_')?;
        Some(Pod { namespace: namespace.into(), name: name.into(), containers, ..Pod::default() })
    };
    let pods: Vec<_> = files.iter().filter_map(as_pod).collect();
    let read = logs::plan(&pods, BYTES_OF_EACH_LOG, BYTES_OF_ALL_LOGS).into_iter().map(|(mut log, bytes)| {
        let runs = files.get(&(format!("{}_{}", log.namespace, log.pod), log.container.clone()));
        if let Some(file) = runs.and_then(|runs| runs.iter().rev().nth(log.previous.into())).filter(|_| bytes > 0) {
            log.content =
                end_of_file(file, bytes).map_or_else(|error| Content::Missing(error.to_string()), Content::Text);
        }
        log
    });
    let mut archive = Archive::default();
    archive.add_logs(read.collect(), "kept.log");
    archive
}
