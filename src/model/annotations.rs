//! Reads records, requests and marks from an object's metadata.

use crate::{
    api::{Meta, Pairs},
    hold::{Carrier, Found, MarkKey, Request, Stored, keys},
};

impl Pairs {
    pub fn requests(mut self) -> Self {
        self.keep(|key| keys::REQUEST.contains(&key));
        self
    }

    pub fn as_annotations(&self) -> Found {
        self.iter().map(|(key, value)| (MarkKey::annotation(key), value.to_owned())).collect()
    }
}

impl Meta {
    pub fn record(&self) -> Stored {
        Stored::read(|key| self.annotations.get(key))
    }

    pub fn request(&self) -> Request {
        Request::read(|key| self.annotations.get(key))
    }

    /// What a signature of its request names it by.
    pub fn signed_as(&self, carrier: Carrier) -> &str {
        if carrier == Carrier::Node { &self.uid } else { &self.name }
    }

    /// Its labels and annotations, as the core sees them.
    pub fn found(&self) -> Found {
        let mut found = self.annotations.as_annotations();
        found.extend(self.labels.iter().map(|(key, value)| (MarkKey::label(key), value.to_owned())));
        found
    }
}
