//! A policy's `nodeMarks`. One that the API server would refuse on a Node would fail every write of the hold's marks.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::{Value, json};

use crate::hold::{self, MarkKey, keys};

const NAME: &str = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";
const DOMAIN: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*";
const MOST_MARKS: usize = 16;
const LONGEST_ANNOTATION: usize = 256;
const KEY_ADVICE: &str = "a key must look like example.com/name, and may not be one of machine-preserver's own";

type Pairs = BTreeMap<String, String>;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct NodeMarks {
    /// Each label with its value, in quotes.
    #[serde(default, deserialize_with = "labels", skip_serializing_if = "Pairs::is_empty")]
    #[schemars(extend(
        "maxProperties" = MOST_MARKS,
        "x-kubernetes-validations" = key_rules(),
        "additionalProperties" = {"type": "string", "pattern": format!("^({NAME})?$")},
    ))]
    labels: Pairs,
    /// Each annotation with its value, in quotes.
    #[serde(default, deserialize_with = "annotations", skip_serializing_if = "Pairs::is_empty")]
    #[schemars(extend(
        "maxProperties" = MOST_MARKS,
        "x-kubernetes-validations" = key_rules(),
        "additionalProperties" = {"type": "string", "maxLength": LONGEST_ANNOTATION},
    ))]
    annotations: Pairs,
}

impl From<NodeMarks> for hold::NodeMarks {
    fn from(NodeMarks { labels, annotations }: NodeMarks) -> Self {
        let labels = labels.into_iter().map(|(key, value)| (MarkKey::Label(key), value));
        labels.chain(annotations.into_iter().map(|(key, value)| (MarkKey::Annotation(key), value))).collect()
    }
}

fn key_rules() -> Value {
    let (own, shared) = (keys::PREFIX, keys::PRESERVE_SHARED);
    let is_allowed =
        format!("k.matches('^({DOMAIN}/)?{NAME}$') && !k.startsWith('{own}') && !k.startsWith('{shared}')");
    json!([{"rule": format!("self.all(k, {is_allowed})"), "message": KEY_ADVICE}])
}

fn labels<'de, D: Deserializer<'de>>(from: D) -> Result<Pairs, D::Error> {
    checked(from, |value| value.is_empty() || is_name(value))
}

fn annotations<'de, D: Deserializer<'de>>(from: D) -> Result<Pairs, D::Error> {
    checked(from, |value| value.chars().count() <= LONGEST_ANNOTATION)
}

fn checked<'de, D: Deserializer<'de>>(from: D, is_value: fn(&str) -> bool) -> Result<Pairs, D::Error> {
    let pairs = Option::<Pairs>::deserialize(from)?.unwrap_or_default();
    match pairs.iter().find(|(key, value)| !is_key(key) || !is_value(value)) {
        Some((key, _)) if !is_key(key) => Err(Error::custom(format!("{key}: {KEY_ADVICE}"))),
        Some((key, _)) => {
            Err(Error::custom(format!("the value of {key} is too long, or has a character that it may not")))
        }
        None if pairs.len() > MOST_MARKS => Err(Error::custom(format!("there may be at most {MOST_MARKS}"))),
        None => Ok(pairs),
    }
}

fn is_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || "-_.".contains(c))
}

fn is_key(key: &str) -> bool {
    let is_part = |part: &str| is_name(part) && !part.contains(|c: char| c == '_' || c.is_ascii_uppercase());
    let is_valid = key
        .split_once('/')
        .map_or(is_name(key), |(domain, name)| domain.len() <= 253 && domain.split('.').all(is_part) && is_name(name));
    is_valid && !key.starts_with(keys::PREFIX) && !key.starts_with(keys::PRESERVE_SHARED)
}
