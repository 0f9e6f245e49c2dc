//! Reads the ends of logs as version 0.1 kept them: for each drain, one `ConfigMap` that belongs to the case file.

use std::io::{BufReader, Read};

use flate2::read::GzDecoder;
use k8s_openapi::api::core::v1::ConfigMap;

use super::Log;
use crate::api::{Api, CONFIG_MAPS, Error, Meta};

/// Far more than JSON's escapes can make of the 512 KiB that were kept.
const MAX_UNPACKED: u64 = 16 * 1024 * 1024;
const DATA: &str = "logs.json.gz";

/// What was kept for each of a hold's drains, oldest first, or why it cannot be read.
pub async fn of(api: &Api, namespace: &str, case_file: &Meta) -> Result<Vec<Result<Vec<Log>, String>>, Error> {
    let of_case = format!("machine-preserver.io/case-uid={}", case_file.uid);
    let (maps, mut all) = (CONFIG_MAPS.within(namespace).of_component("kept-logs").with_labels(&of_case), Vec::new());
    api.list(&maps, |text| all.push(read(text).map_err(|error| format!("damaged: {error}")))).await?;
    Ok(all)
}

fn read(object: &str) -> serde_json::Result<Vec<Log>> {
    let packed = serde_json::from_str::<ConfigMap>(object)?.binary_data.and_then(|mut data| data.remove(DATA));
    let packed = packed.unwrap_or_default().0;
    serde_json::from_reader(BufReader::new(GzDecoder::new(&packed[..]).take(MAX_UNPACKED)))
}
