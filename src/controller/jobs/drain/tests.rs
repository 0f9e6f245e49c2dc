//! What a drain does with a pod that does not leave, by its mode, its node and the pod's volumes.

use jiff::Timestamp;
use serde_json::json;

use super::{
    entry::{Answer, Removal},
    pods::Pods,
};
use crate::{
    api::Change,
    hold::{
        Drain,
        DrainMode::{self, Auto, Evict, Force, Never},
        DrainTask,
    },
    model::{
        Storage::{self, CloudDisk, Exclusive, Local, Shared, Unknown},
        Treatment,
    },
    provider::fixture::minute,
};

/// A drain with one pod for each list of volumes. Each was evicted, and should have been `gone_by` then.
fn drain(task: DrainTask, gone_by: Option<Timestamp>, volumes: &[&[Storage]]) -> Pods {
    let mut pods = Pods::new(task, "own".into(), Box::new(|_| Treatment::USUAL));
    for (name, kinds) in volumes.iter().enumerate() {
        let claims: Vec<_> =
            kinds.iter().map(|it| json!({"persistentVolumeClaim": {"claimName": format!("{it:?}")}})).collect();
        let metadata =
            json!({"namespace": "db", "name": name.to_string(), "uid": name.to_string(), "deletionTimestamp": gone_by});
        pods.take_in(&Change::Seen(&json!({"metadata": metadata, "spec": {"volumes": claims}}).to_string()));
        for kind in *kinds {
            pods.note_storage(("db".into(), format!("{kind:?}")), *kind);
        }
    }
    pods
}

fn on_dead_node(mode: DrainMode) -> DrainTask {
    DrainTask { mode, dead_from: Some(minute(5)), unreachable: true, ..DrainTask::default() }
}

/// The first minute in which a pod is deleted.
fn deleted_in(pods: &Pods) -> Option<i64> {
    (0..60).find(|count| pods.due(minute(*count)).any(|(_, removal)| removal == Removal::Delete))
}

#[test]
fn on_a_dead_node_a_pod_is_deleted_where_that_is_safe_and_the_vm_goes_only_where_nothing_else_is() {
    let cases: [(_, &[&[Storage]], _, _); 14] = [
        (Auto, &[&[]], Some(5), false),
        (Auto, &[&[CloudDisk]], Some(5), false),
        (Auto, &[&[Local]], None, false),
        (Auto, &[&[Shared]], None, false),
        (Auto, &[&[Unknown]], None, false),
        (Auto, &[&[CloudDisk, Shared]], None, false),
        (Auto, &[&[Exclusive]], None, true),
        (Auto, &[&[Exclusive], &[CloudDisk]], Some(5), true),
        (Auto, &[&[Exclusive], &[Local]], None, false),
        (Auto, &[&[Exclusive], &[Unknown]], None, false),
        (Evict, &[&[]], None, false),
        (Evict, &[&[CloudDisk]], None, true),
        (Evict, &[&[CloudDisk], &[Local]], None, false),
        (Force, &[&[Shared]], Some(5), false),
    ];
    for (mode, volumes, deleted, needs_vm_gone) in cases {
        let pods = drain(on_dead_node(mode), Some(minute(1)), volumes);
        let outcome = (deleted_in(&pods), pods.report(minute(2)).pinned.is_certain);
        assert_eq!(outcome, (deleted, needs_vm_gone), "{mode:?} with {volumes:?}");
    }
}

#[test]
fn on_a_ready_node_only_force_overrides_a_disruption_budget_and_only_on_a_read_only_disk() {
    let (evicted, refused, read_only) = (Some(minute(7)), None, Some(minute(5)));
    for (mode, read_only_from, gone_by, volume, deleted) in [
        (Auto, None, refused, CloudDisk, None),
        (Auto, read_only, refused, CloudDisk, None),
        (Auto, None, evicted, CloudDisk, Some(12)),
        (Auto, read_only, evicted, CloudDisk, Some(8)),
        (Auto, read_only, evicted, Exclusive, None),
        (Evict, read_only, evicted, CloudDisk, None),
        (Force, None, refused, CloudDisk, None),
        (Force, None, evicted, Exclusive, None),
        (Force, read_only, refused, Exclusive, Some(5)),
    ] {
        let pods = drain(DrainTask { mode, read_only_from, ..DrainTask::default() }, gone_by, &[&[volume]]);
        assert_eq!(deleted_in(&pods), deleted, "{mode:?} {read_only_from:?} {gone_by:?} {volume:?}");
    }
}

#[test]
fn never_moves_nothing_and_names_the_pods_that_kubernetes_has_evicted() {
    let [running, evicted] = [None, Some(minute(6))].map(|gone_by| drain(on_dead_node(Never), gone_by, &[&[]]));
    assert_eq!(running.due(minute(9)).count() + evicted.due(minute(9)).count(), 0);
    assert_eq!(running.report(minute(9)).progress, Drain::Skipped);
    assert_eq!(
        evicted.report(minute(9)).progress,
        Drain::Waiting { blocked: 0, stuck: 1, pods: vec!["db/0".into()], refusal: None }
    );
}

#[test]
fn a_pod_with_a_finalizer_is_deleted_once() {
    let mut pods = drain(on_dead_node(Auto), Some(minute(1)), &[&[]]);
    pods.note("0", Removal::Evict, Answer::Accepted);
    assert!(pods.has_newly_due(minute(5)));
    pods.note("0", Removal::Delete, Answer::Accepted);
    assert_eq!(deleted_in(&pods), None);
}
