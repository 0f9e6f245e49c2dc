//! A command that changes a hold: what it writes, and what it answers.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::seen::Seen;
use crate::hold::keys;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Edit {
    /// The annotations to set, or with `None` to remove.
    pub annotations: BTreeMap<&'static str, Option<String>>,
    pub cordon: Option<bool>,
    pub notes: Vec<String>,
    /// What the user asked for, and is left out.
    pub shortfalls: Vec<String>,
}

impl Edit {
    /// Removes every annotation of a request.
    pub fn withdrawal() -> Self {
        Self { annotations: keys::REQUEST.into_iter().map(|key| (key, None)).collect(), ..Self::default() }
    }

    pub fn set(&mut self, key: &'static str, value: &(impl ToString + ?Sized)) {
        self.annotations.insert(key, Some(value.to_string()));
    }

    /// Without what the object shows already.
    pub fn against(mut self, seen: &Seen) -> Self {
        self.annotations.retain(|key, value| seen.meta.annotations.get(key) != value.as_deref());
        self.cordon.take_if(|cordon| *cordon == seen.is_cordoned);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.annotations.is_empty() && self.cordon.is_none()
    }

    /// As the arguments of `kubectl annotate` would say it.
    pub fn words(&self) -> String {
        let annotations = self.annotations.iter().map(|(key, value)| match value {
            Some(value) if value.contains(' ') => format!("{key}='{value}'"),
            Some(value) => format!("{key}={value}"),
            None => format!("{key}-"),
        });
        annotations.chain(self.cordon.map(|_| "and a cordon".into())).collect::<Vec<_>>().join(" ")
    }
}

pub struct Written {
    pub before: Seen,
    pub edit: Edit,
    pub after: Seen,
}

/// The outcome for one object.
pub struct Answer {
    /// Such as `held`.
    pub word: &'static str,
    pub rest: String,
    pub notes: Vec<String>,
    /// What the user asked for and did not get. It makes the command fail.
    pub shortfalls: Vec<String>,
}

impl Answer {
    pub fn new(word: &'static str, rest: &str) -> Self {
        Self { word, rest: rest.into(), notes: Vec::new(), shortfalls: Vec::new() }
    }
}

/// One of the commands that change something.
pub trait Action {
    /// What to write. It is asked again if the object changes before the write.
    fn plan(&self, seen: &Seen) -> anyhow::Result<Edit>;

    /// What it would take from whoever holds the object, such as "drain it".
    fn takes(&self, _: &Seen) -> Option<String> {
        None
    }

    fn destroys(&self, _: &Seen) -> bool {
        false
    }

    /// Waits for what comes of it.
    async fn follow(&self, written: &Written, deadline: Instant) -> anyhow::Result<Answer>;
}
