//! Finds the namespace of the case files and the heartbeat, for a user who names none.

use super::{scope::Scope, session::Session};
use crate::{
    api::Error,
    heartbeat::Heartbeat,
    installation::{SYSTEM_NAMESPACE, USUAL_CASE_NAMESPACE},
};

/// The namespace that is named. Otherwise, of the two usual namespaces, the one with the latest heartbeat, or the one
/// that the user may read.
pub async fn find(scope: &Scope, named: Option<&str>) -> anyhow::Result<String> {
    if let Some(named) = named {
        return Ok(named.into());
    }
    let last_heard = async |namespace| Heartbeat::all(&scope.api, namespace).await.map(|all| Some(all.first()?.at));
    match tokio::join!(last_heard(USUAL_CASE_NAMESPACE), last_heard(SYSTEM_NAMESPACE)) {
        // A guess could show the wrong namespace, which would look empty.
        (Err(error @ Error::Unreachable(_)), _) | (_, Err(error @ Error::Unreachable(_))) => Err(scope.explain(&error)),
        (usual, system) => Ok(if system.ok() > usual.ok() { SYSTEM_NAMESPACE } else { USUAL_CASE_NAMESPACE }.into()),
    }
}

/// Where version 0.1 kept the case files of an installation that now has them in `namespace`.
pub fn former(namespace: &str) -> Option<&'static str> {
    (namespace == SYSTEM_NAMESPACE).then_some(USUAL_CASE_NAMESPACE)
}

impl Session {
    /// For the rare case in which a command that has skipped the search needs the namespace after all.
    pub async fn found_case_namespace(&self) -> String {
        let named = Some(&*self.case_namespace).filter(|_| !self.is_case_namespace_a_guess);
        find(&self.scope, named).await.unwrap_or_else(|_| self.case_namespace.clone())
    }
}
