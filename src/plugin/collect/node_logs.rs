//! The node's own logs, through the kubelet's view of `/var/log`.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::timeout;

use super::{archive::Archive, source::SILENCE};
use crate::api::{Api, Resource};

const FOLDER: &str = "node-logs";
const MAX_BYTES: usize = 4 * 1024 * 1024;
/// Only these, since others such as cloud-init's hold the node's credentials.
const FILES: [&str; 7] = ["containerd.log", "daemon.log", "dmesg", "kern.log", "kubelet.log", "messages", "syslog"];
/// A kubelet reads these from the journal, if it has `enableSystemLogQuery`.
const SERVICES: [&str; 2] = ["containerd", "kubelet"];

pub async fn gather(api: &Api, node: Option<&str>, lines: u32, time: Duration) -> Archive {
    let mut archive = Archive::default();
    let Some(node) = node else {
        archive.lacks(&[FOLDER], "there is no Node to ask");
        return archive;
    };
    let request = |rest: &str| Resource::NODES.requests().get_subresource(&format!("proxy/logs/{rest}"), node);
    let fetch = async |rest: &str, time_limit| match timeout(time_limit, api.tail(request(rest), MAX_BYTES)).await {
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
    let files = FILES.iter().filter(|file| listing.contains(&format!("href=\"{file}\"")));
    let files = files.map(|file| ((*file).to_owned(), (*file).to_owned()));
    let services = SERVICES.map(|name| (format!("journal-{name}.log"), format!("?query={name}&tailLines={lines}")));
    let wanted: Vec<_> = files.chain(services).collect();
    let answers = join_all(wanted.iter().map(|(_, rest)| fetch(rest, time))).await;
    for ((name, _), answer) in wanted.iter().zip(answers) {
        match answer {
            // A kubelet that takes no queries answers one with its list of files.
            Ok(text) if text.starts_with("<pre>") || text.starts_with("<!doctype html>") => {
                archive.lacks(&[FOLDER, name], "the kubelet does not offer its journal (enableSystemLogQuery)");
            }
            Ok(text) => archive.add(&[FOLDER, name], text),
            Err(why) => archive.lacks(&[FOLDER, name], why),
        }
    }
    archive
}
