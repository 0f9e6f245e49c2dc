//! What the controller remembers beyond the record, in an annotation of its own that is written together with it.
//!
//! The record's types are public and cannot grow, so whatever is new goes here. This is a stored format too. Every
//! field is optional, and a hold that an earlier release started has none.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Cause, Caution, Length, Limits, Orders, Pinned, Record, SideEffect, record::is_default};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Addendum {
    /// The start of the hold that this is about. An earlier release leaves the annotation behind when a hold ends.
    #[serde(skip_serializing_if = "is_default")]
    pub start: Option<Timestamp>,
    /// The count and the budget under which a hold that nobody asked for was admitted.
    #[serde(skip_serializing_if = "is_default")]
    pub admitted_under: Option<Limits>,
    /// Since when a lowered count or budget has had no room for the hold.
    #[serde(skip_serializing_if = "is_default")]
    pub over_limit_since: Option<Timestamp>,
    /// The hold's greatest length before `maxTimeout` was lowered, which comes back if that is undone.
    #[serde(skip_serializing_if = "is_default")]
    pub former_limit: Option<Length>,
    /// For the Machine's and the Node's request: whether its length counts from an edit.
    #[serde(skip_serializing_if = "is_default")]
    pub counts_from_edit: [bool; 2],
    /// Whether `now` was changed to `when-failed` while the machine was detached, which is not meant as a release.
    #[serde(skip_serializing_if = "is_default")]
    pub request_weakened: bool,
    /// Whether the cordon that the hold rests on went with a Node that registered anew, which is no uncordon.
    #[serde(skip_serializing_if = "is_default")]
    pub cordon_lost: bool,
    /// Whether the pool manager may remove the machine when the hold ends, although it has not failed.
    #[serde(skip_serializing_if = "is_default")]
    pub at_risk: bool,
    /// How far the controller's own clock was behind the API server's when the hold started.
    #[serde(skip_serializing_if = "is_default")]
    pub clock_lag: Length,
    /// When an automatic hold ends because it pins volumes.
    #[serde(skip_serializing_if = "is_default")]
    pub gives_way_at: Option<Timestamp>,
    /// Whether a program has cordoned the held Node. The guard then lets the node lift that itself.
    #[serde(skip_serializing_if = "is_default")]
    pub program_cordon: bool,
    /// Whether the pool manager has yet to copy the machine's request to its Node.
    #[serde(skip_serializing_if = "is_default")]
    pub awaits_node: bool,
    /// Why the machine last failed. It stays when the machine recovers.
    #[serde(skip_serializing_if = "is_default")]
    pub cause: Option<Cause>,
    /// How far a drain or a return is that a person has ordered.
    #[serde(skip_serializing_if = "is_default")]
    pub orders: Orders,
    /// What a person should know.
    #[serde(skip_serializing_if = "is_default")]
    pub cautions: BTreeSet<Caution>,
    /// Only in the text. These cautions stand apart there, because an earlier release would read nothing of an addendum
    /// with a caution that it does not know.
    #[serde(skip_serializing_if = "is_default")]
    pub side_effects: Vec<SideEffect>,
}

impl Addendum {
    /// Reads the annotation that stands beside `record`. One that is damaged, or is about another hold, says nothing.
    pub fn of(record: Option<&Record>, text: Option<&str>) -> Self {
        let Some((record, text)) = record.zip(text) else { return Self::default() };
        let read = serde_json::from_str::<Self>(text).ok();
        let mut read = read.filter(|read| read.start == start_of(record)).unwrap_or_default();
        read.cautions.extend(read.side_effects.drain(..).map(Caution::SideEffect));
        read
    }

    pub fn pinned(&self) -> Option<&Pinned> {
        self.cautions
            .iter()
            .find_map(|it| if let Caution::VolumesPinned { pinned, .. } = it { Some(pinned) } else { None })
    }

    /// The text of the annotation beside `record`, if there is anything to say.
    pub fn text(&self, record: &Record) -> Option<String> {
        let undated = Self { start: None, ..self.clone() };
        let mut dated = (undated != Self::default()).then(|| Self { start: start_of(record), ..undated })?;
        for caution in &self.cautions {
            if let Caution::SideEffect(effect) = caution {
                dated.cautions.remove(caution);
                dated.side_effects.push(*effect);
            }
        }
        serde_json::to_string(&dated).ok()
    }
}

fn start_of(record: &Record) -> Option<Timestamp> {
    record.hold().map(|hold| hold.start)
}
