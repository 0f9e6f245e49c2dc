//! What has been kept of a held machine, and where. This is part of a stored format.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::{is_default, printable, truncated};

/// The capture for one failure, or for one ordered drain of a healthy node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Evidence {
    /// When the machine failed, or the drain was ordered.
    pub since: Timestamp,
    /// At most one for each part. A part that is still being worked on has none.
    #[serde(skip_serializing_if = "is_default")]
    pub outcomes: Vec<Outcome>,
    #[serde(skip_serializing_if = "is_default")]
    pub archive: Option<StoredArchive>,
    /// Whether what is in the cluster includes any log.
    #[serde(skip_serializing_if = "is_default")]
    pub has_logs: bool,
    /// Whether nothing is left to try, apart from the steps.
    #[serde(skip_serializing_if = "is_default")]
    pub is_complete: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub has_run_steps: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Part {
    /// The node's own disk.
    Node,
    /// The essence in the cluster.
    Cluster,
    /// The whole archive in a bucket.
    Store,
    /// One of the operator's steps, by name.
    Step(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub part: Part,
    pub has_succeeded: bool,
    /// What was kept, or why nothing was.
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredArchive {
    pub url: String,
    pub bytes: u64,
    pub sha256: String,
}

/// The best place that a hold's evidence has reached. Its name is a label's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub enum Saved {
    #[strum(serialize = "in the store")]
    InStore,
    #[strum(serialize = "in the cluster")]
    InCluster,
    #[strum(serialize = "being saved")]
    UnderWay,
    #[strum(serialize = "only on the node")]
    OnNode,
    #[strum(serialize = "not saved")]
    Nowhere,
}

impl Saved {
    /// What the VM's end would mean for it.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::InStore => "the whole archive is in the store, and outlives the VM",
            Self::InCluster => {
                "the ends of the logs are saved in the cluster. Whole logs and emptyDir files go with the VM"
            }
            Self::UnderWay => "it is still being saved, and what is not saved by then goes with the VM",
            Self::OnNode => "it is only on the node, and goes with the VM",
            Self::Nowhere => "no logs or files have been saved",
        }
    }
}

impl Evidence {
    pub fn begun(since: Timestamp) -> Self {
        Self { since, ..Self::default() }
    }

    pub fn of(&self, part: &Part) -> Option<&Outcome> {
        self.outcomes.iter().find(|outcome| outcome.part == *part)
    }

    pub fn has(&self, part: &Part) -> bool {
        self.of(part).is_some_and(|outcome| outcome.has_succeeded)
    }

    pub fn saved(&self) -> Saved {
        if self.has(&Part::Store) {
            Saved::InStore
        } else if self.has(&Part::Cluster) && self.has_logs {
            Saved::InCluster
        } else if !self.is_complete && self.outcomes.iter().all(|outcome| outcome.has_succeeded) {
            Saved::UnderWay
        } else if self.has(&Part::Node) {
            Saved::OnNode
        } else {
            Saved::Nowhere
        }
    }

    /// A failure whose message differs from the last only in its numbers, such as a port, is no news.
    pub fn note(&mut self, part: Part, result: Result<String, String>) {
        let has_succeeded = result.is_ok();
        let (Ok(text) | Err(text)) = result;
        let new = Outcome { part, has_succeeded, text: truncated(&printable(text.trim()), 512).into() };
        let words = |outcome: &Outcome| outcome.text.replace(|c: char| c.is_ascii_hexdigit(), "");
        if has_succeeded || self.of(&new.part).is_none_or(|old| old.has_succeeded || words(old) != words(&new)) {
            self.set(new);
        }
    }

    fn set(&mut self, new: Outcome) {
        match self.outcomes.iter_mut().find(|old| old.part == new.part) {
            Some(old) => *old = new,
            None => self.outcomes.push(new),
        }
    }

    /// Takes in what a job has reported, if that is about the same failure.
    pub fn include(&mut self, reported: &Self) {
        if reported.since == self.since {
            reported.outcomes.iter().cloned().for_each(|outcome| self.set(outcome));
            self.archive = reported.archive.clone().or(self.archive.take());
            self.is_complete |= reported.is_complete;
            self.has_logs |= reported.has_logs;
            self.has_run_steps |= reported.has_run_steps;
        }
    }
}

impl Outcome {
    /// The reason of its Event.
    pub fn name(&self) -> &'static str {
        match (&self.part, self.has_succeeded) {
            (Part::Step(_), true) => "StepSucceeded",
            (Part::Step(_), false) => "StepFailed",
            (_, true) => "EvidenceKept",
            (_, false) => "EvidenceMissing",
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.part, self.has_succeeded) {
            (Part::Node, true) => f.write_str("Kept on the node"),
            (Part::Node, false) => f.write_str("Nothing is kept on the node"),
            (Part::Cluster, true) => f.write_str("Kept in the cluster"),
            (Part::Cluster, false) => f.write_str("Not yet kept in the cluster"),
            (Part::Store, true) => f.write_str("Kept in the store"),
            (Part::Store, false) => f.write_str("Not yet in the store"),
            (Part::Step(name), true) => write!(f, "The step {name} has succeeded"),
            (Part::Step(name), false) => write!(f, "The step {name} has failed"),
        }?;
        if self.text.is_empty() { Ok(()) } else { write!(f, ": {}", printable(&self.text)) }
    }
}
