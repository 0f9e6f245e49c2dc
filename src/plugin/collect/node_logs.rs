//! The node's own logs, through the kubelet's view of `/var/log`.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::timeout;

use super::source::SILENCE;
use crate::{
    api::{Api, Resource},
    capture::{Archive, archive::plain_path, collector::LOG_FILES},
};

const FOLDER: &str = "node-logs";
const MAX_BYTES: usize = 4 * 1024 * 1024;
/// A Windows node has each service's logs in a folder of its own.
const FOLDERS: [&str; 4] = ["containerd/", "csi-proxy/", "kube-proxy/", "kubelet/"];
/// The containers' logs, which come by other ways.
const ELSEWHERE: [&str; 3] = ["containers/", "machine-preserver/", "pods/"];
const MOST_FILES: usize = 32;
/// A kubelet reads these from the journal, if it has `enableSystemLogQuery`.
const SERVICES: [&str; 2] = ["containerd", "kubelet"];

pub async fn gather(api: &Api, node: Option<&str>, lines: u32, time: Duration) -> Archive {
    let mut archive = Archive::default();
    let Some(node) = node else {
        archive.lacks(&[FOLDER], "there is no Node to ask");
        return archive;
    };
    let request = |rest: &str| Resource::NODES.requests().get_subresource(&format!("proxy/logs/{rest}"), node);
    let fetch =
        async |rest: &str, time_limit| match timeout(time_limit, api.tail(request(rest), MAX_BYTES, || {})).await {
            Ok(answer) => answer.map_err(|error| error.to_string()),
            Err(_) => Err("the kubelet did not answer in time".into()),
        };
    let listing = match fetch("", SILENCE.min(time)).await {
        Ok(listing) => listing,
        Err(why) => {
            archive.lacks(&[FOLDER], why);
            return archive;
        }
    };
    let mut files = Vec::new();
    for name in entries(&listing).filter(|name| !ELSEWHERE.contains(name)) {
        if LOG_FILES.contains(&name) {
            files.push(name.to_owned());
        } else if FOLDERS.contains(&name) {
            match fetch(name, SILENCE.min(time)).await {
                Ok(listing) => files.extend(entries(&listing).map(|file| format!("{name}{file}"))),
                Err(why) => archive.lacks(&path_of(name), why),
            }
        } else {
            archive.lacks(&path_of(name), "it is not taken, since such a log can hold the node's credentials");
        }
    }
    let is_plain = |path: &String| plain_path(path) == *path;
    let (mut files, mut left): (Vec<_>, Vec<_>) = files.into_iter().partition(is_plain);
    left.extend(files.drain(MOST_FILES.min(files.len())..));
    for file in left {
        archive.lacks(&path_of(&file), format!("only {MOST_FILES} files with plain names are taken"));
    }
    let files = files.into_iter().map(|file| (file.clone(), file));
    let services = SERVICES.map(|name| (format!("journal-{name}.log"), format!("?query={name}&tailLines={lines}")));
    let wanted: Vec<_> = files.chain(services).collect();
    let answers = join_all(wanted.iter().map(|(_, rest)| fetch(rest, time))).await;
    for ((name, _), answer) in wanted.iter().zip(answers) {
        match answer {
            // A kubelet that takes no queries answers one with its list of files.
            Ok(text) if text.starts_with("<pre>") || text.starts_with("<!doctype html>") => {
                archive.lacks(&path_of(name), "the kubelet does not offer its journal (enableSystemLogQuery)");
            }
            Ok(text) => archive.add(&path_of(name), text),
            Err(why) => archive.lacks(&path_of(name), why),
        }
    }
    archive
}

fn path_of(name: &str) -> Vec<&str> {
    [FOLDER].into_iter().chain(name.split_terminator('/')).collect()
}

/// The names in a kubelet's list of a folder. That of a folder ends with a slash.
fn entries(listing: &str) -> impl Iterator<Item = &str> {
    listing.split("href=\"").skip(1).filter_map(|rest| Some(rest.split_once('"')?.0)).take(1000)
}
