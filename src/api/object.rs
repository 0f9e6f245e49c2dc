//! Turns k8s-openapi's types into the JSON that calls and manifests take.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;
use serde_json::Value;

/// A field that is `None` is left out, so in a merge patch it changes nothing.
pub fn to_json(object: &impl Serialize) -> Value {
    // Only a map with keys that are not strings could fail, and these types have none.
    serde_json::to_value(object).unwrap_or_default()
}

pub fn named(name: impl Into<String>) -> ObjectMeta {
    ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() }
}

pub fn strings(texts: &[&str]) -> Vec<String> {
    texts.iter().map(ToString::to_string).collect()
}

/// Stands in for a value that is only compared.
pub fn digest(value: &Value) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
