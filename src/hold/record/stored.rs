//! Reads the record from an object.
//!
//! A record of a later version, or a damaged one, is never overwritten and ends no hold. Its machine stays guarded
//! until its deadline, and a detached machine is kept until a person deletes it or its pool goes.

use std::sync::Arc;

use serde::Deserialize;

use super::{migrate, state::Record};
use crate::{base::truncated, hold::keys};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Stored {
    #[default]
    Nothing,
    Record(Arc<Record>),
    /// A record from a newer controller, or a damaged one, with what is wrong. It is never written over.
    Unreadable(String),
}

impl Stored {
    /// Reads the record of an object, given a way to look up its annotations.
    pub fn read<'a>(annotation: impl Fn(&str) -> Option<&'a str>) -> Self {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let Some(text) = annotation(keys::RECORD) else { return Self::Nothing };
        let record = match serde_json::from_str(text) {
            Ok(Versioned { version: Record::VERSION }) => serde_json::from_str(text),
            Ok(Versioned { version: 1 }) => migrate::from_version_1(text, annotation(keys::ADDENDUM)).map(Arc::new),
            Ok(Versioned { version }) => {
                return Self::Unreadable(format!(
                    "its record has version {version}, which only a newer machine-preserver can read"
                ));
            }
            Err(error) => Err(error),
        };
        record.map_or_else(
            |error| Self::Unreadable(format!("its record is damaged: {}", truncated(&error.to_string(), 200))),
            Self::Record,
        )
    }

    /// Reads the text of a record that stands alone.
    pub fn parse(text: &str) -> Self {
        Self::read(|key| (key == keys::RECORD).then_some(text))
    }

    pub fn shared(&self) -> Option<Arc<Record>> {
        if let Self::Record(record) = self { Some(record.clone()) } else { None }
    }

    pub fn record(&self) -> Option<&Record> {
        if let Self::Record(record) = self { Some(record) } else { None }
    }
}
