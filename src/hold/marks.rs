//! Puts marks on an object, and takes off only those that we put there.
//!
//! A mark that somebody else sets during a hold, to the value that we gave it, cannot be told from ours and goes with
//! the hold.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::SmallMap;

/// A place on an object that can carry a mark.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(try_from = "String", into = "String")]
pub enum MarkKey {
    #[strum(to_string = "label:{0}")]
    Label(String),
    #[strum(to_string = "annotation:{0}")]
    Annotation(String),
    /// A `NoSchedule` taint, by key.
    #[strum(to_string = "taint:{0}")]
    Taint(String),
}

impl MarkKey {
    pub fn taint(key: &str) -> Self {
        Self::Taint(key.into())
    }

    pub fn label(key: &str) -> Self {
        Self::Label(key.into())
    }

    pub fn annotation(key: &str) -> Self {
        Self::Annotation(key.into())
    }
}

impl From<MarkKey> for String {
    fn from(mark: MarkKey) -> Self {
        mark.to_string()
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
/// Labels and annotations that a policy names, each with its value.
pub type NodeMarks = SmallMap<MarkKey, String>;
pub type Undo = SmallMap<MarkKey, Change>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Change {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
}

/// A stage in a machine's life. A provider says with these when each of its marks and warnings applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum When {
    /// The machine has a record.
    Recorded,
    /// It is armed, and no rule of a policy can make it count as failed.
    ArmedWithoutRules,
    /// It is armed, and will count as failed unless it gets well.
    AboutToFail,
    Held,
    HeldInSet,
    HeldOutside,
    /// It is in its set, which must remove other machines first: it is held and working, or has just returned.
    Spared,
    /// It is held and unhealthy, so its set should pick it before a machine that works.
    FirstToLeave,
    /// It is held, has failed, and has not been healthy for long enough since.
    Failed,
    /// It is held, has failed, and shows no sign of recovery.
    Down,
    DownInSet,
    /// It is out of its set, even if it is on its way back.
    Outside,
    /// It is out of its set, and not on its way back.
    Detached,
    /// It is held, and failed a moment ago. Such a mark overrides those above.
    JustFailed,
    /// It has failed, and is left to its pool manager.
    LetGo,
    /// It is out of its set, and is about to be deleted because its cluster hibernates.
    Hibernating,
}

/// The marks that steer a pool manager on one object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ManagerMarks(pub BTreeMap<When, Marks>);

impl ManagerMarks {
    pub fn during(&mut self, when: When) -> &mut Marks {
        self.0.entry(when).or_default()
    }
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
pub(super) fn missing(found: &Found, wanted: impl IntoIterator<Item = (MarkKey, Option<String>)>) -> Edits {
    wanted.into_iter().filter(|(mark, value)| found.get(mark) != value.as_ref()).collect()
}
