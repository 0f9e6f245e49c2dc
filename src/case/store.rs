//! A case file as a `ConfigMap`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::Deserialize;
use serde_json::Value;

use super::{Case, Note};
use crate::{
    api::{Api, CONFIG_MAPS, Error, Meta, Paging, Resource, to_json},
    base::{label_for, printable, truncated},
    installation::Installation,
};

const DATA: &str = "case.json";
const SUPPLEMENT: &str = "supplement.json";
/// The fields of a [`Case`] that are stored under [`SUPPLEMENT`].
const SUPPLEMENT_FIELDS: [&str; 5] = ["size", "causes", "people", "healthyDrains", "archives"];
/// By these labels the API server finds the files of one machine or node. Files of version 0.1 get them later.
const MACHINE_LABEL: &str = "machine-preserver.io/machine";
const NODE_LABEL: &str = "machine-preserver.io/node";
/// With its notes a file can have 640 KiB.
const PAGE: u32 = 16;

/// The name of a hold's case file. Every replica and every version must arrive at the same name.
pub fn name_of(namespace: &str, machine: &str, start: Timestamp) -> String {
    // FNV-1a tells apart machines whose names are cut, or are the same in two namespaces.
    let identity = namespace.bytes().chain([b'/']).chain(machine.bytes());
    let hash = identity.fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    let stem = truncated(machine, 200).trim_end_matches(['-', '.']);
    format!("{stem}-{}-{:04x}", start.strftime("%Y%m%d-%H%M%S"), hash >> 16)
}

#[derive(Clone, Debug)]
pub struct CaseFile {
    pub namespace: String,
    pub meta: Meta,
    /// Its content, or why it cannot be read. An unreadable file is never changed or deleted.
    pub case: Result<Case, String>,
    /// Why its supplement cannot be read. That is then never changed.
    pub damaged_supplement: Option<String>,
    /// Oldest first.
    pub notes: Vec<Note>,
}

impl CaseFile {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let (object, meta): (Value, _) = (serde_json::from_str(text)?, Meta::of(text)?);
        let data = |key: &str| object["data"][key].as_str().unwrap_or_default();
        let keys = object["data"].as_object().into_iter().flat_map(serde_json::Map::keys);
        let mut notes: Vec<_> =
            keys.filter_map(|key| Note::read(key, data(key), meta.created.unwrap_or_default())).collect();
        notes.sort_by_key(|note| note.at);
        let (case, damaged_supplement) = match read(data(DATA)) {
            Ok(case) => match with_supplement(&case, data(SUPPLEMENT)) {
                Ok(whole) => (Ok(whole), None),
                Err(error) => (Ok(case), Some(damaged(&error))),
            },
            unreadable => (unreadable, None),
        };
        Ok(Self {
            namespace: object["metadata"]["namespace"].as_str().unwrap_or_default().into(),
            meta,
            case,
            damaged_supplement,
            notes,
        })
    }

    pub async fn get(api: &Api, namespace: &str, name: &str) -> Result<Option<Self>, Error> {
        api.get(&CONFIG_MAPS.within(namespace), name).await?.as_deref().map(Self::parse).transpose()
    }

    /// Hands the files of one installation, or of all, to `each`.
    pub async fn list(
        api: &Api,
        namespace: &str,
        installation: Option<&Installation>,
        mut each: impl FnMut(Self),
    ) -> Result<(), Error> {
        let files = files_of(namespace, installation);
        api.list_as(&files, Paging::Of(PAGE), |text| Self::parse(text).into_iter().for_each(&mut each)).await.map(drop)
    }

    /// Hands to `each` the files that may have this name, or be of a machine or a node with it. It reads no other file
    /// that has labels.
    pub async fn search(api: &Api, namespace: &str, name: &str, mut each: impl FnMut(Self)) -> Result<(), Error> {
        let (value, files) = (label_for(name), || files_of(namespace, None));
        let selectors =
            [format!("{MACHINE_LABEL}={value}"), format!("{NODE_LABEL}={value}"), format!("!{MACHINE_LABEL}")];
        let mut found = BTreeSet::new();
        for files in selectors.map(|selector| files().with_labels(&selector)).into_iter().chain([files().named(name)]) {
            let take = |text: &str| found.extend(Meta::of(text).ok().filter(|_| text.contains(name)).map(|it| it.name));
            api.list_as(&files, Paging::CachedOrOf(PAGE), take).await?;
        }
        // The cache may lack a note that was added a moment ago.
        for file in found {
            Self::get(api, namespace, &file).await?.into_iter().for_each(&mut each);
        }
        Ok(())
    }

    /// Whether [`Self::search`] finds it by its labels.
    pub(super) fn is_labelled(&self) -> bool {
        self.meta.labels.has(MACHINE_LABEL)
    }
}

pub(super) fn files_of(namespace: &str, installation: Option<&Installation>) -> Resource {
    let all = CONFIG_MAPS.within(namespace).of_component("case-file");
    installation.iter().fold(all, |all, it| all.with_labels(&it.selector()))
}

fn damaged(error: &serde_json::Error) -> String {
    format!("damaged: {}", printable(truncated(&error.to_string(), 200)))
}

pub(super) fn read(text: &str) -> Result<Case, String> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    let damaged = |error| damaged(&error);
    match serde_json::from_str(text).map_err(damaged)? {
        Versioned { version: Case::VERSION } => serde_json::from_str(text).map_err(damaged),
        Versioned { version } => Err(format!("version {version}, which only a newer machine-preserver can read")),
    }
}

fn with_supplement(case: &Case, text: &str) -> serde_json::Result<Case> {
    if text.is_empty() {
        return Ok(case.clone());
    }
    let mut supplement: serde_json::Map<String, Value> = serde_json::from_str(text)?;
    // Only the supplement's own fields are read, on a case without the rest.
    let mut bare = to_json(&Case::default());
    for (key, value) in SUPPLEMENT_FIELDS.iter().filter_map(|key| supplement.remove_entry(*key)) {
        bare[key] = value;
    }
    let Case { size, causes, people, healthy_drains, archives, .. } = serde_json::from_value(bare)?;
    Ok(Case { size, causes, people, healthy_drains, archives, ..case.clone() })
}

/// The `ConfigMap`, to create or to merge. A merge leaves the notes as they are, and so it does a damaged supplement.
pub(super) fn object(name: &str, case: &Case, installation: &Installation, has_damaged_supplement: bool) -> Value {
    let mut main = to_json(case);
    let supplement: Value =
        SUPPLEMENT_FIELDS.iter().filter_map(|key| main.as_object_mut()?.remove_entry(*key)).collect();
    let supplement = (!has_damaged_supplement).then(|| (SUPPLEMENT.into(), supplement.to_string()));
    let mut metadata = installation.metadata(name, "case-file");
    let subjects = [(MACHINE_LABEL, Some(&case.machine)), (NODE_LABEL, case.node.as_ref())];
    let labels = subjects.into_iter().filter_map(|(key, name)| Some((key.into(), label_for(name?))));
    metadata.labels.get_or_insert_default().extend(labels);
    let data = Some([(DATA.into(), main.to_string())].into_iter().chain(supplement).collect());
    to_json(&ConfigMap { metadata, data, ..ConfigMap::default() })
}
