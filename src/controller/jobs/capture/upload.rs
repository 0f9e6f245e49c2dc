//! Has a collector send its whole archive to the store.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::gather::{Gatherer, PODS_PART};
use crate::{
    capture::{
        Collector, Location,
        essence::capture_name,
        protocol::{Upload, Uploaded},
    },
    hold::StoredArchive,
};

/// Signing calls nobody, unless the credentials must first be exchanged.
const SIGNING: Duration = Duration::from_secs(30);
/// A collector holds each question for a while, but a sick one might not.
const PAUSE: Duration = Duration::from_millis(250);

pub async fn send(gatherer: &Gatherer<'_>, collector: &Collector, store: &Location) -> Result<StoredArchive, String> {
    let (Gatherer { place, case_file, since }, capture) = (gatherer, capture_name(gatherer.since));
    let (homes, file) = (&place.homes, store.join(&[case_file, &format!("{capture}.tar")]));
    let signed = timeout(SIGNING, homes.store(store)?.sign_upload(&file)).await.map_err(anyhow::Error::from).flatten();
    let signed = signed.map_err(|error| format!("cannot sign an address: {error:#}"))?;
    // Without the pods' specs the archive is still worth having, and the cluster has them too.
    if let Ok(Some(pods)) = homes.shelf.get(case_file, *since, PODS_PART).await {
        let _ = collector.add_pods(&capture, pods).await;
    }
    let (with_containers, with_volumes) = (homes.options.switches.keep_logs, homes.options.evidence_volumes);
    let upload = Upload { capture, with_containers, with_volumes, ..signed };
    loop {
        match collector.upload(&upload).await.map_err(|error| format!("cannot reach the collector: {error}"))? {
            Uploaded::Running => sleep(PAUSE).await,
            Uploaded::Done { bytes, sha256 } if hex::decode(&sha256).is_ok_and(|sum| sum.len() == 32) => {
                return Ok(StoredArchive { url: file.to_string(), bytes, sha256 });
            }
            Uploaded::Done { .. } => return Err("the collector gave no checksum".into()),
            Uploaded::Failed(why) => return Err(why),
        }
    }
}
