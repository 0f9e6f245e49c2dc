//! A case file as a `ConfigMap`.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Case, Note};
use crate::{
    api::{Api, CONFIG_MAPS, Error, Meta, to_json},
    base::{printable, truncated},
    installation::Installation,
};

const DATA: &str = "case.json";
const SUPPLEMENT: &str = "supplement.json";
/// The fields of a [`Case`] that are stored under [`SUPPLEMENT`].
const SUPPLEMENT_FIELDS: [&str; 4] = ["size", "causes", "people", "healthyDrains"];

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
        Ok(Self {
            namespace: object["metadata"]["namespace"].as_str().unwrap_or_default().into(),
            meta,
            case: read(data(DATA)).map(|case| with_supplement(case, data(SUPPLEMENT))),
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
        let all = CONFIG_MAPS.within(namespace).of_component("case-file");
        let files = installation.iter().fold(all, |all, it| all.with_labels(&it.selector()));
        api.list(&files, |text| Self::parse(text).into_iter().for_each(&mut each)).await.map(drop)
    }
}

pub(super) fn read(text: &str) -> Result<Case, String> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    let damaged = |error: serde_json::Error| format!("damaged: {}", printable(truncated(&error.to_string(), 200)));
    match serde_json::from_str(text).map_err(damaged)? {
        Versioned { version: Case::VERSION } => serde_json::from_str(text).map_err(damaged),
        Versioned { version } => Err(format!("version {version}, which only a newer machine-preserver can read")),
    }
}

/// A supplement that is missing or damaged adds nothing.
fn with_supplement(case: Case, text: &str) -> Case {
    fn field<T: Default + DeserializeOwned>(value: &Value) -> T {
        T::deserialize(value).unwrap_or_default()
    }
    let supplement: Value = serde_json::from_str(text).unwrap_or_default();
    let [size, causes, people, drains] = SUPPLEMENT_FIELDS.map(|key| &supplement[key]);
    Case { size: field(size), causes: field(causes), people: field(people), healthy_drains: field(drains), ..case }
}

/// The `ConfigMap`, to create or to merge. A merge leaves the notes as they are.
pub(super) fn object(name: &str, case: &Case, installation: &Installation) -> Value {
    let mut main = to_json(case);
    let supplement: Value =
        SUPPLEMENT_FIELDS.iter().filter_map(|key| main.as_object_mut()?.remove_entry(*key)).collect();
    to_json(&ConfigMap {
        metadata: installation.metadata(name, "case-file"),
        data: Some([(DATA.into(), main.to_string()), (SUPPLEMENT.into(), supplement.to_string())].into()),
        ..ConfigMap::default()
    })
}
