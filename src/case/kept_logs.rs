//! The ends of the logs that a drain is about to have deleted. Each drain's are a `ConfigMap` that belongs to the case
//! file, so that listing case files does not load them, and the garbage collector deletes them with it.

use std::{io::Read, time::Duration};

use flate2::{
    Compression,
    read::{GzDecoder, GzEncoder},
};
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::OwnerReference};

use super::{Bounds, Log};
use crate::{
    api::{Api, CONFIG_MAPS, Error, Meta, to_json},
    installation::metadata,
};

pub(super) const BOUNDS: Bounds = Bounds {
    lines: 500,
    bytes_of_each: 32 * 1024,
    bytes_of_all: 512 * 1024,
    silence: Duration::from_secs(3),
    time: Duration::from_secs(5),
};
/// Far more than JSON's escapes can make of [`BOUNDS`].
const MAX_UNPACKED: u64 = 16 * 1024 * 1024;

const COMPONENT: &str = "kept-logs";
const DATA: &str = "logs.json.gz";
const CASE_UID: &str = "machine-preserver.io/case-uid";

/// The name of those that are kept for the drain of this failure.
pub(super) fn name_for_drain(case_file: &str, failure: Timestamp) -> String {
    format!("{case_file}.logs-{}", failure.strftime("%Y%m%d-%H%M%S"))
}

pub(super) async fn create(
    api: &Api,
    namespace: &str,
    name: &str,
    case_file: &Meta,
    logs: &[Log],
) -> Result<(), Error> {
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
    api.create(&CONFIG_MAPS.within(namespace), &to_json(&object)).await.map(drop)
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
