//! Puts marks on an object, and takes off only those that we put there.
//!
//! A mark that somebody else sets during a hold, to the value that we gave it, cannot be told from ours and goes with
//! the hold.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::SmallMap;

/// A place on an object that can carry a mark.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum MarkKey {
    Label(String),
    Annotation(String),
    /// A `NoSchedule` taint, by key.
    Taint(String),
}

impl MarkKey {
    pub fn label(key: &str) -> Self {
        Self::Label(key.into())
    }

    pub fn annotation(key: &str) -> Self {
        Self::Annotation(key.into())
    }
}

impl From<MarkKey> for String {
    fn from(mark: MarkKey) -> Self {
        match mark {
            MarkKey::Label(key) => format!("label:{key}"),
            MarkKey::Annotation(key) => format!("annotation:{key}"),
            MarkKey::Taint(key) => format!("taint:{key}"),
        }
    }
}

impl TryFrom<String> for MarkKey {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.split_once(':') {
            Some(("label", key)) => Ok(Self::label(key)),
            Some(("annotation", key)) => Ok(Self::annotation(key)),
            Some(("taint", key)) => Ok(Self::Taint(key.into())),
            _ => Err("not a label, an annotation or a taint"),
        }
    }
}

/// What an object's marks hold.
pub type Found = BTreeMap<MarkKey, String>;
/// What marks should hold; `None` for nothing.
pub type Marks = BTreeMap<MarkKey, Option<String>>;
/// The marks that differ from what was found.
pub type Edits = Marks;
/// The marks that we changed.
pub type Undo = SmallMap<MarkKey, Change>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Change {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
}

/// The marks that steer a pool manager, on one object, by the situation in which they apply.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ManagerMarks {
    /// Throughout a hold.
    pub held: Marks,
    /// While the held machine is healthy and in its set.
    pub healthy: Marks,
    /// While it is detached, and still while it is on its way back.
    pub outside: Marks,
    /// While it is detached, and no longer on its way back.
    pub detached: Marks,
    /// When a failed machine is let go.
    pub let_go: Marks,
    /// Traces of a failure, which go for good when the machine has recovered or its hold ends healthy.
    pub stale: Vec<MarkKey>,
}

/// The edits that bring the `wanted` marks onto an object and take our other marks off it, and what there is to undo
/// afterwards. A mark that somebody else has changed since we marked it is theirs, and is not restored.
pub(super) fn overlay(found: &Found, wanted: &Marks, undo: &Undo) -> (Edits, Undo) {
    let (mut edits, mut kept) = (Edits::new(), BTreeMap::new());
    for (mark, to) in wanted {
        let now = found.get(mark);
        let earlier = undo.get(mark);
        if now == to.as_ref() {
            kept.extend(earlier.map(|change| (mark.clone(), change.clone())));
            continue;
        }
        // A mark that has merely gone missing does not change what was there before it.
        let from = match earlier {
            Some(change) if now.is_none() || now == change.to.as_ref() => change.from.clone(),
            _ => now.cloned(),
        };
        edits.insert(mark.clone(), to.clone());
        kept.insert(mark.clone(), Change { from, to: to.clone() });
    }
    for (mark, change) in undo.iter() {
        if !wanted.contains_key(mark) && found.get(mark) == change.to.as_ref() && change.from != change.to {
            edits.insert(mark.clone(), change.from.clone());
        }
    }
    (edits, kept.into())
}

/// The `wanted` marks that are not there yet.
pub(super) fn missing(found: &Found, wanted: Marks) -> impl Iterator<Item = (MarkKey, Option<String>)> {
    wanted.into_iter().filter(|(mark, value)| found.get(mark) != value.as_ref())
}
