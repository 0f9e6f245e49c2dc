//! Finds case files by what a user calls them.

use anyhow::anyhow;

use super::{case_namespace, names::suggestion, scope::Scope, seen::Seen, session::Session};
use crate::{
    api::Error,
    case::{Case, CaseFile, name_of},
};

/// Every case file, the oldest hold first.
pub async fn all(scope: &Scope, namespace: &str) -> anyhow::Result<Vec<CaseFile>> {
    found_by(scope, namespace, async |namespace, files| {
        CaseFile::list(&scope.api, namespace, None, |it| files.push(it)).await
    })
    .await
}

/// The files that `search` finds in each namespace that may have some, the oldest hold first.
async fn found_by(
    scope: &Scope,
    namespace: &str,
    search: impl AsyncFn(&str, &mut Vec<CaseFile>) -> Result<(), Error>,
) -> anyhow::Result<Vec<CaseFile>> {
    let mut files = Vec::new();
    search(namespace, &mut files).await.map_err(|error| scope.explain(&error))?;
    if let Some(former) = case_namespace::former(namespace) {
        // Few users may look there, and most clusters have nothing in it.
        let _ = search(former, &mut files).await;
    }
    // A hold that ran during the move has a file in both places, and must not count twice.
    let mut names = std::collections::HashSet::new();
    files.retain(|file| names.insert(file.meta.name.clone()));
    files.sort_by_key(|file| file.case.as_ref().ok().map(|case| case.start).or(file.meta.created));
    Ok(files)
}

/// What a case is listed under.
pub fn subject(case: &Case) -> &str {
    case.node.as_ref().unwrap_or(&case.machine)
}

/// The name of the case file of an object's running hold.
pub fn name_for(seen: &Seen) -> Option<String> {
    let (record, hold) = seen.record().zip(seen.hold())?;
    Some(name_of(&record.namespace, &record.machine, hold.start))
}

impl Session {
    /// The files of a node or a machine, oldest first, or the file of this name. There is at least one.
    pub async fn case_files_of(&self, name: &str) -> anyhow::Result<Vec<CaseFile>> {
        let (api, namespace) = (&self.scope.api, &self.case_namespace);
        let search = async |namespace: &str, files: &mut Vec<_>| {
            CaseFile::search(api, namespace, name, |it| files.push(it)).await
        };
        let mut files = found_by(&self.scope, namespace, search).await?;
        files.retain(|CaseFile { meta, case, .. }| {
            *meta.name == *name
                || match case {
                    Ok(case) => subject(case) == name || case.machine == name,
                    Err(_) => meta.name.starts_with(&format!("{name}-")),
                }
        });
        if !files.is_empty() {
            return Ok(files);
        }
        let mut subjects = Vec::new();
        let _ =
            CaseFile::list(api, namespace, None, |file| subjects.extend(file.case.map(|it| subject(&it).to_owned())))
                .await;
        let hint = suggestion(name, subjects.iter().map(String::as_str));
        Err(anyhow!("the namespace {namespace} has no case file for {name}.{hint}"))
    }

    /// The file of the hold that runs on `seen`, and if there is no such hold, the latest of this name.
    pub async fn current_case_file(&self, name: &str, seen: Option<&Seen>) -> anyhow::Result<CaseFile> {
        let (scope, namespace) = (&self.scope, &self.case_namespace);
        let Some(file) = seen.and_then(name_for) else {
            return self.case_files_of(name).await?.pop().ok_or_else(|| anyhow!("{name} has no case file"));
        };
        CaseFile::get(&scope.api, namespace, &file).await.map_err(|error| scope.explain(&error))?.ok_or_else(|| {
            anyhow!(
                "{name} is held, but the namespace {namespace} has no case file for it. The controller's log says why"
            )
        })
    }
}
