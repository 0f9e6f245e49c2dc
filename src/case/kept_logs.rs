//! The ends of the logs that a drain is about to have deleted. Each drain's are a `ConfigMap` that belongs to the case
//! file, so that listing case files does not load them, and the garbage collector deletes them with it.

use std::{io::Read, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use flate2::{
    Compression,
    read::{GzDecoder, GzEncoder},
};
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::OwnerReference};
use tokio::time::timeout;

use super::{Bounds, Log, Pod, logs};
use crate::{
    api::{Api, CONFIG_MAPS, Error, Meta, Resource, pauses},
    installation::metadata,
};

const BOUNDS: Bounds = Bounds {
    lines: 500,
    bytes_of_each: 32 * 1024,
    bytes_of_all: 512 * 1024,
    silence: Duration::from_secs(3),
    time: Duration::from_secs(5),
};
/// Far more than JSON's escapes can make of [`BOUNDS`].
const MAX_UNPACKED: u64 = 16 * 1024 * 1024;

/// How long a drain waits for a call that is not to the kubelet.
const CALL_TIMEOUT: Duration = Duration::from_secs(2);
/// About ten minutes in all. The logs are in memory meanwhile.
const PAUSES: ExponentialBuilder = pauses(Duration::from_millis(100), Duration::from_secs(30)).with_max_times(25);
const COMPONENT: &str = "kept-logs";
const DATA: &str = "logs.json.gz";
const CASE_UID: &str = "machine-preserver.io/case-uid";

/// Keeps the logs of these pods for the drain that began at `since`. Returns within nine seconds.
pub async fn keep(api: Api, maps: Resource, case_file: String, since: Timestamp, pods: &[Pod]) {
    let name = format!("{case_file}.logs-{}", since.strftime("%Y%m%d-%H%M%S"));
    // A drain starts over under a new leader, and by then the first logs may be the only ones.
    if pods.is_empty() || matches!(timeout(CALL_TIMEOUT, api.get(&maps, &name)).await, Ok(Ok(Some(_)))) {
        return;
    }
    let logs = logs::fetch(&api, pods, BOUNDS, |_, _| {}).await;
    let store = async move {
        let may_pass =
            |error: &Error| !error.is_lasting() && !error.is_conflict() && !matches!(error, Error::NotLeader);
        let stored = (|| create(&api, &maps, &name, &case_file, &logs)).retry(PAUSES).when(may_pass).await;
        // A conflict means that an earlier attempt has landed.
        if let Some(error) = stored.err().filter(|error| !error.is_conflict()) {
            tracing::warn!(namespace = maps.namespace, name, %error, "cannot keep the logs of a drain");
        }
    };
    let _ = timeout(CALL_TIMEOUT, tokio::spawn(store)).await;
}

async fn create(api: &Api, maps: &Resource, name: &str, case_file: &str, logs: &[Log]) -> Result<(), Error> {
    let case_file =
        api.get(maps, case_file).await?.ok_or_else(|| Error::Unreachable("the hold has no case file".into()))?;
    let case_file = Meta::of(&case_file)?;
    let mut packed = Vec::new();
    GzEncoder::new(&serde_json::to_vec(logs)?[..], Compression::default())
        .read_to_end(&mut packed)
        .map_err(|error| Error::Malformed(error.to_string()))?;
    let mut metadata = metadata(name, None, COMPONENT);
    metadata.labels.get_or_insert_default().insert(CASE_UID.into(), case_file.uid.clone());
    metadata.owner_references = Some(vec![OwnerReference {
        api_version: CONFIG_MAPS.api_version(),
        kind: CONFIG_MAPS.kind.into(),
        name: case_file.name.to_string(),
        uid: case_file.uid.clone(),
        ..OwnerReference::default()
    }]);
    let binary_data = Some([(DATA.into(), ByteString(packed))].into());
    let object = ConfigMap { metadata, binary_data, immutable: Some(true), data: None };
    api.create(maps, &object).await.map(drop)
}

/// What was kept for each of a hold's drains, oldest first, or why it cannot be read.
pub async fn of(api: &Api, namespace: &str, case_file: &Meta) -> Result<Vec<Result<Vec<Log>, String>>, Error> {
    let maps =
        CONFIG_MAPS.within(namespace).of_component(COMPONENT).with_labels(&format!("{CASE_UID}={}", case_file.uid));
    let mut all = Vec::new();
    api.list(&maps, |text| all.push(read(text).map_err(|error| format!("damaged: {error}")))).await?;
    Ok(all)
}

fn read(object: &str) -> serde_json::Result<Vec<Log>> {
    let packed = serde_json::from_str::<ConfigMap>(object)?.binary_data.and_then(|mut data| data.remove(DATA));
    let packed = packed.unwrap_or_default().0;
    serde_json::from_reader(std::io::BufReader::new(GzDecoder::new(&packed[..]).take(MAX_UNPACKED)))
}
