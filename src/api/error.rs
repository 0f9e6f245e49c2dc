//! What can go wrong with one call.

use std::time::Duration;

use crate::base::{printable, truncated};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The server said no.
    #[error("{message} (HTTP {code})")]
    Refused { code: u16, message: String, retry_after: Option<Duration> },
    /// There was no answer, so a write may or may not have landed.
    #[error("{0}")]
    Unreachable(String),
    #[error("cannot read the API server's answer: {0}")]
    Malformed(String),
    /// The call was not sent, as for a name that no object can have.
    #[error("{0}")]
    Invalid(String),
    /// The write was not sent.
    #[error("this replica is not the leader")]
    NotLeader,
}

impl Error {
    pub(super) fn refused(code: u16, body: &[u8], retry_after: Option<Duration>) -> Self {
        let status: Option<serde_json::Value> = serde_json::from_slice(body).ok();
        let said = status.as_ref().and_then(|status| status["message"].as_str().map(str::to_owned));
        let message = said.unwrap_or_else(|| String::from_utf8_lossy(body).trim().to_owned());
        Self::Refused { code, message: printable(truncated(&message, 2048)), retry_after }
    }

    pub(super) fn unreachable(error: &(dyn std::error::Error + 'static)) -> Self {
        let mut deepest = error;
        while let Some(deeper) = deepest.source() {
            deepest = deeper;
        }
        Self::Unreachable(deepest.to_string())
    }

    pub fn code(&self) -> Option<u16> {
        if let Self::Refused { code, .. } = self { Some(*code) } else { None }
    }

    /// Whether the object has changed since it was read, or exists already.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// Whether the API server says that the object, or the API group, does not exist.
    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// Whether the same call would get the same answer again.
    pub fn is_lasting(&self) -> bool {
        self.code().is_some_and(|code| code < 500 && !matches!(code, 401 | 409 | 429))
    }

    pub fn retry_after(&self) -> Option<Duration> {
        if let Self::Refused { retry_after, .. } = self { *retry_after } else { None }
    }
}

impl From<kube::core::request::Error> for Error {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Invalid(printable(&error.to_string()))
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(printable(truncated(&error.to_string(), 300)))
    }
}

/// Whether a 404 shows that something is absent. A proxy answers 404 for a lost route, and an API server for a kind
/// that it has not loaded yet. So the answer must be a `Status` that names the object, except for an API group.
pub(super) fn is_word_of_absence(path: &str, body: &[u8]) -> bool {
    let steps: Vec<&str> = path.trim_start_matches('/').split('/').collect();
    if matches!(steps.as_slice(), ["api" | "apis", _] | ["apis", _, _]) {
        return true;
    }
    let status: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    let named = status["details"]["name"].as_str();
    status["kind"] == "Status" && status["reason"] == "NotFound" && named.is_some_and(|name| steps.contains(&name))
}
