//! What each part of the archive is fetched with.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::output::Progress;
use crate::{
    api::{Api, Error},
    case::{Case, CaseFile},
    plugin::session::Session,
};

/// How long a kubelet may be silent before it counts as dead.
pub const SILENCE: Duration = Duration::from_secs(5);
pub const TIME_IS_UP: &str = "the time was up (--timeout)";

pub struct Source<'a> {
    pub session: &'a Session,
    pub file: Option<CaseFile>,
    pub lines: u32,
    pub with_volumes: bool,
    pub deadline: Instant,
    pub progress: Progress,
}

impl Source<'_> {
    pub fn api(&self) -> &Api {
        &self.session.scope.api
    }

    pub fn case(&self) -> Option<&Case> {
        self.file.as_ref()?.case.as_ref().ok()
    }

    pub fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// The answer to a call, or why there is none.
    pub async fn in_time<T>(&self, call: impl Future<Output = Result<T, Error>>) -> Result<T, String> {
        timeout_at(self.deadline, call).await.map_err(|_| TIME_IS_UP)?.map_err(|error| error.to_string())
    }
}
