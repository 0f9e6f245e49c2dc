//! Which operation gardenlet waits for, and how its progress is reported. There is no I/O here.

use std::time::Duration;

use jiff::Timestamp;

use super::gardener::{
    Extension, LastError, LastOperation, OPERATION, OperationState, OperationType, Status, TIMESTAMP,
};
use crate::base::{parse_time, printable, truncated, whole_seconds};

/// gardenlet gives up 30 s into its wait if there is a `lastError`, and otherwise waits 3 minutes. So an error that may
/// pass by itself is not called one before this.
const ERROR_GRACE: Duration = Duration::from_secs(90);

/// What an `Extension` calls for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Due {
    Operation(OperationType),
    /// Nobody waits. What is missing is put back, and health is reported.
    Upkeep,
    /// The shoot has moved to another seed. Only our finalizer and the annotation may be left to remove.
    Moved,
    Nothing,
}

pub fn due(extension: &Extension) -> Due {
    use OperationType::{Create, Delete, Migrate, Reconcile, Restore};
    let asked = extension.annotation(OPERATION);
    let last = extension.status.last_operation.as_ref();
    let unfinished = last.filter(|last| last.state != OperationState::Succeeded).map(|last| last.kind);
    let is_deleting = extension.metadata.common.is_deleting();
    let has_moved = last.is_some_and(|last| last.kind == Migrate) && unfinished.is_none();
    let is_called_back = matches!(asked, Some("restore" | "reconcile")) && !is_deleting;
    let is_edited = extension.status.observed_generation != Some(extension.metadata.generation);
    Due::Operation(match asked {
        Some("migrate") => Migrate,
        _ if has_moved && !is_called_back => return Due::Moved,
        _ if unfinished == Some(Migrate) => Migrate,
        _ if is_deleting && extension.has_finalizer() => Delete,
        _ if is_deleting => return Due::Nothing,
        Some("wait-for-state") => return Due::Nothing,
        Some("restore") => Restore,
        _ if unfinished == Some(Restore) => Restore,
        _ if last.is_none() || unfinished == Some(Create) => Create,
        Some("reconcile") => Reconcile,
        _ if unfinished.is_some() || is_edited || !extension.has_finalizer() => Reconcile,
        _ => return Due::Upkeep,
    })
}

#[derive(Debug)]
pub enum Progress {
    Waiting(String),
    Failing(String),
    Done(String),
}

/// The status with which an operation begins. One that is under way keeps the time of its start.
pub fn begun(extension: &Extension, kind: OperationType, now: Timestamp) -> Status {
    let is_asked_anew = extension.annotation(OPERATION) == Some("reconcile") && kind != OperationType::Delete;
    let is_under_way = |last: &LastOperation| last.kind == kind && last.state != OperationState::Succeeded;
    if extension.status.last_operation.as_ref().is_some_and(is_under_way) && !is_asked_anew {
        return extension.status.clone();
    }
    let last_operation = Some(LastOperation {
        kind,
        state: OperationState::Processing,
        description: "Begun".into(),
        progress: 1,
        last_update_time: whole_seconds(now),
    });
    Status { last_operation, last_error: None, ..extension.status.clone() }
}

pub fn age(status: &Status, now: Timestamp) -> Duration {
    let since = status.last_operation.as_ref().map_or(now, |last| last.last_update_time);
    now.duration_since(since).try_into().unwrap_or_default()
}

/// Whether the last look ended with [`Progress::Waiting`].
pub fn is_waiting(status: &Status) -> bool {
    status.last_operation.as_ref().is_some_and(|last| last.state == OperationState::Processing && last.progress > 1)
}

/// Enters the progress of the operation that has begun.
pub fn report(extension: &Extension, status: &mut Status, progress: &Progress, now: Timestamp) {
    let is_overdue = age(status, now) >= ERROR_GRACE;
    let Some(last) = &mut status.last_operation else { return };
    let (Progress::Waiting(text) | Progress::Failing(text) | Progress::Done(text)) = progress;
    last.description = printable(truncated(text, 2048));
    (last.state, last.progress) = match progress {
        Progress::Waiting(_) => (OperationState::Processing, 50),
        Progress::Failing(_) => (OperationState::Error, 50),
        Progress::Done(_) => (OperationState::Succeeded, 100),
    };
    let is_error = last.state == OperationState::Error && is_overdue;
    status.last_error = is_error.then(|| LastError { description: last.description.clone() });
    if last.state == OperationState::Succeeded {
        // gardenlet's clock may be ahead of ours, and it takes an earlier time for an earlier operation.
        last.last_update_time = whole_seconds(now.max(parse_time(extension.annotation(TIMESTAMP)).unwrap_or(now)));
        status.observed_generation = Some(extension.metadata.generation);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{OperationType::*, *};
    use crate::extension::gardener::FINALIZER;

    fn extension(asked: Option<&str>, last: Option<(&str, &str)>, is_deleting: bool) -> Extension {
        let last = last.map(|(kind, state)| {
            json!({"type": kind, "state": state, "description": "", "progress": 1, "lastUpdateTime": "1970-01-01T00:00:00Z"})
        });
        let mut annotations = json!({TIMESTAMP: "1970-01-01T01:00:00.5Z"});
        asked.inspect(|asked| annotations[OPERATION] = Value::from(*asked));
        let deleted = is_deleting.then_some("1970-01-01T00:00:00Z");
        let object = json!({
            "metadata": {"generation": 1, "annotations": annotations, "finalizers": [FINALIZER], "deletionTimestamp": deleted},
            "spec": {"type": "machine-preserver"},
            "status": {"observedGeneration": 1, "lastOperation": last},
        });
        serde_json::from_str(&object.to_string()).unwrap()
    }

    #[test]
    fn an_operation_is_due_until_it_has_succeeded_and_a_deletion_after_a_move_is_none() {
        let (done, op) = (|kind| Some((kind, "Succeeded")), Due::Operation);
        for (asked, last, is_deleting, expected) in [
            (Some("reconcile"), None, false, op(Create)),
            (Some("reconcile"), done("Create"), false, op(Reconcile)),
            (None, Some(("Reconcile", "Processing")), false, op(Reconcile)),
            (None, Some(("Reconcile", "Aborted")), false, op(Reconcile)),
            (None, done("Reconcile"), false, Due::Upkeep),
            (Some("wait-for-state"), None, false, Due::Nothing),
            (Some("restore"), None, false, op(Restore)),
            (None, Some(("Restore", "Error")), false, op(Restore)),
            (None, done("Reconcile"), true, op(Delete)),
            (Some("migrate"), done("Reconcile"), true, op(Migrate)),
            (None, Some(("Migrate", "Processing")), true, op(Migrate)),
            (None, done("Migrate"), false, Due::Moved),
            (None, done("Migrate"), true, Due::Moved),
            (Some("reconcile"), done("Migrate"), true, Due::Moved),
            (Some("restore"), done("Migrate"), false, op(Restore)),
        ] {
            assert_eq!(due(&extension(asked, last, is_deleting)), expected, "{asked:?} after {last:?}, {is_deleting}");
        }
    }

    #[test]
    fn an_error_reaches_gardenlet_only_when_it_lasts_and_success_is_never_dated_before_the_request() {
        let (asked, at) = (extension(Some("reconcile"), None, false), |second| Timestamp::from_second(second).unwrap());
        let mut status = begun(&asked, Create, at(100));
        report(&asked, &mut status, &Progress::Failing("no".into()), at(189));
        assert_eq!(status.last_error, None);
        report(&asked, &mut status, &Progress::Failing("no".into()), at(190));
        assert_eq!(status.last_error, Some(LastError { description: "no".into() }));
        report(&asked, &mut status, &Progress::Done("yes".into()), at(200));
        assert_eq!((status.last_error, status.last_operation.unwrap().last_update_time), (None, at(3600)));
    }
}
