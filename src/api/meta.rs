//! The part of every object's metadata that we use, kept small because there is one for each machine and node.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, HashSet},
    sync::{Arc, LazyLock, Mutex},
};

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};

use crate::base::lock;

/// One shared copy of a text that many objects repeat.
pub fn interned(text: &str) -> Arc<str> {
    const MOST: usize = 1024;
    static KNOWN: LazyLock<Mutex<HashSet<Arc<str>>>> = LazyLock::new(Mutex::default);
    let mut known = lock(&KNOWN);
    if let Some(shared) = known.get(text) {
        return shared.clone();
    }
    if known.len() >= MOST {
        known.clear();
    }
    let shared = Arc::<str>::from(text);
    known.insert(shared.clone());
    shared
}

fn read_interned<'de, D: Deserializer<'de>>(from: D) -> Result<Arc<str>, D::Error> {
    String::deserialize(from).map(|text| interned(&text))
}

/// An object's name. The index has it in several places, which share one copy.
pub type Name = Arc<str>;

/// A `resourceVersion`. The versions of one object are decimal numbers that only grow.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Version(Box<str>);

impl Version {
    /// Older than that of any object, so that a write which names it is refused.
    pub fn oldest() -> Self {
        Self("1".into())
    }

    /// Newer than that of any object.
    pub fn newest() -> Self {
        Self("9".repeat(40).into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.0.len(), &self.0).cmp(&(other.0.len(), &other.0))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pairs(Box<[(Arc<str>, Arc<str>)]>);

impl<'de> Deserialize<'de> for Pairs {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let map = Option::<BTreeMap<String, Arc<str>>>::deserialize(from)?;
        let mut pairs = Vec::with_capacity(map.as_ref().map_or(0, BTreeMap::len));
        pairs.extend(map.into_iter().flatten().map(|(key, value)| (interned(&key), value)));
        Ok(Self(pairs.into()))
    }
}

impl Pairs {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(candidate, _)| *candidate == key).map(|(_, value)| value)
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    pub fn keep(&mut self, wanted: impl Fn(&str) -> bool) {
        let mut kept = Vec::from(std::mem::take(&mut self.0));
        kept.retain(|(key, _)| wanted(key));
        // Many objects have the same short values, such as their pool's name.
        kept.iter_mut().filter(|(_, value)| value.len() <= 63).for_each(|(_, value)| *value = interned(value));
        // Shrinking in place would leave a hole in the heap beside each object.
        self.0 = kept.as_slice().into();
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    #[serde(deserialize_with = "read_interned")]
    pub api_version: Arc<str>,
    #[serde(deserialize_with = "read_interned")]
    pub kind: Arc<str>,
    #[serde(deserialize_with = "read_interned")]
    pub name: Arc<str>,
    #[serde(deserialize_with = "read_interned")]
    pub uid: Arc<str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: Name,
    pub uid: String,
    #[serde(rename = "resourceVersion")]
    pub version: Version,
    #[serde(rename = "creationTimestamp")]
    pub created: Option<Timestamp>,
    #[serde(rename = "deletionTimestamp")]
    pub deleted: Option<Timestamp>,
    pub labels: Pairs,
    pub annotations: Pairs,
    #[serde(rename = "ownerReferences")]
    pub owners: Arc<[Owner]>,
}

impl Meta {
    /// Reads only the metadata of an object, which the API server has checked even where the rest makes no sense.
    pub fn of(object: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Meta,
        }
        serde_json::from_str::<Object>(object).map(|object| object.metadata)
    }

    pub fn is_deleting(&self) -> bool {
        self.deleted.is_some()
    }

    /// The name of its controller, if that is of this kind.
    pub fn controller(&self, kind: &str) -> Option<&str> {
        self.owners
            .iter()
            .find(|owner| owner.controller == Some(true) && &*owner.kind == kind)
            .map(|owner| &*owner.name)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RawCondition {
    #[serde(rename = "type", deserialize_with = "read_interned")]
    pub kind: Arc<str>,
    #[serde(default)]
    pub status: String,
    pub last_transition_time: Option<String>,
    pub reason: Option<String>,
    pub message: Option<String>,
}

impl RawCondition {
    /// `Some(true)` for `True`, `Some(false)` for `False`, and `None` for anything else.
    pub fn truth(&self) -> Option<bool> {
        match self.status.as_str() {
            "True" => Some(true),
            "False" => Some(false),
            _ => None,
        }
    }
}
