//! Which nodes get a collector, what it is told, and what a drain waits for.

use super::fixture::{Case, Change, START, at};
use crate::hold::{
    Capturing, Evidence, Job, JobReport, Lifecycle, Order, Part, StoredArchive, Wish, keys, record::Saved,
};

fn capturing() -> Case {
    Case::new().with(|case| case.extra.capturing = Capturing { is_on: true, label: "ours".into(), has_steps: true })
}

fn has_collector(case: &Case) -> bool {
    case.node().meta.has_label(keys::COLLECTOR)
}

fn reported(case: Case, report: JobReport) -> Case {
    case.with(|case| case.extra.job_reports.push(report)).settle()
}

fn with_slot(case: Case) -> Case {
    case.policy(|v| v.auto_preserve_max = Some(1))
}

/// A failure while the kubelet works.
fn failed() -> Case {
    capturing().ask("when-failed").fail().report("Ready", Some(false)).settle()
}

/// A hold with every part of its evidence.
pub fn captured() -> Case {
    let archive = StoredArchive { url: "s3://logs/m/1.tar".into(), bytes: 2048, sha256: "ab".repeat(32) };
    let mut evidence =
        Evidence { archive: Some(archive), is_complete: true, has_run_steps: true, ..Evidence::begun(START) };
    for part in [Part::Node, Part::Cluster, Part::Store] {
        evidence.note(part, Ok("all".into()));
    }
    evidence.note(Part::Step("aws".into()), Err("no keys".into()));
    reported(failed(), JobReport::Capture(evidence))
}

#[test]
fn only_a_node_that_is_asked_about_or_may_soon_be_held_gets_a_collector() {
    let cases: [(&str, Change, bool); 9] = [
        ("well", with_slot, false),
        ("armed", |case| case.ask("when-failed"), true),
        ("held", |case| case.ask("now"), true),
        ("unhealthy, with a free slot", |case| with_slot(case).sicken(), true),
        ("unhealthy, without one", Case::sicken, false),
        ("the slot is taken", |case| with_slot(case).beside("other", &Case::automatic()).sicken(), false),
        ("the slot is spoken for", |case| with_slot(case).with(|it| it.extra.unasked_collectors = 1).sicken(), false),
        ("paused", |case| with_slot(case).policy(|v| v.paused = Some(true)).sicken(), false),
        ("never to be held", |case| with_slot(case).ask("false").sicken(), false),
    ];
    for (name, change, expected) in cases {
        assert_eq!(has_collector(&change(capturing()).settle()), expected, "{name}");
    }
    assert_eq!(capturing().ask("now").settle().decide().jobs, [], "on a node that is well it keeps nothing");
}

#[test]
fn a_drain_waits_for_the_capture_and_the_collector_but_the_detach_waits_for_neither() {
    let case = failed();
    assert!(case.record().unwrap().placement.is_outside() && case.eviction().is_none());
    let case = reported(case, JobReport::Capture(Evidence::begun(START)));
    assert!(case.eviction().is_none());
    assert!(reported(case, JobReport::Instructed(Wish::Follow, None)).eviction().is_some());

    let silent = capturing().ask("when-failed").fail().settle();
    assert!(reported(silent, JobReport::Capture(Evidence::begun(START))).eviction().is_some());
}

#[test]
fn each_failure_and_each_ordered_drain_is_captured_once_and_only_a_failure_runs_steps() {
    let has = |case: &Case, job| case.decide().jobs.contains(&job);
    assert!(has(&failed(), Job::Capture(START)) && has(&failed(), Job::Steps(START)));
    let done = captured().with(|case| case.extra.job_reports.clear()).settle();
    assert!(!has(&done, Job::Capture(START)) && !has(&done, Job::Steps(START)));
    assert_eq!((done.count("EvidenceKept"), done.count("StepFailed")), (3, 1));

    let again = capturing().ask("now").fail().settle().recover().fail().settle();
    assert!(has(&again, Job::Capture(at("10m"))));
    let drained = capturing().ask("now").settle().order(Order::Drain);
    assert!(has(&drained, Job::Capture(START)) && !has(&drained, Job::Steps(START)) && drained.eviction().is_none());
}

#[test]
fn the_collector_stays_until_it_has_removed_what_it_kept() {
    let clean = Wish::Clean { was_told_to_keep: true };
    let ends: [Change; 2] = [Case::heal, |case| case.during(Lifecycle::Uninstalling)];
    for end in ends {
        let case = end(with_slot(capturing()).sicken().settle()).settle();
        assert!(has_collector(&case) && case.decide().jobs == [Job::Instruct(clean)]);
        let case = reported(case, JobReport::Instructed(clean, None));
        assert!(!has_collector(&case) && case.node().meta.annotation(keys::KEEPING).is_none());
    }
    let case = with_slot(capturing()).sicken().settle().heal().settle();
    let case = reported(case, JobReport::Instructed(clean, Some("no answer".into())));
    assert_eq!((has_collector(&case), case.count("EvidenceLeft")), (false, 1));
}

#[test]
fn evidence_counts_as_saved_in_the_cluster_only_with_a_log() {
    let mut evidence = Evidence::default();
    assert_eq!(evidence.saved(), Saved::UnderWay);
    evidence.note(Part::Node, Err("the kubelet is silent".into()));
    evidence.note(Part::Cluster, Ok("the pods' specs".into()));
    assert_eq!(evidence.saved(), Saved::Nowhere);
    evidence.has_logs = true;
    assert_eq!(evidence.saved(), Saved::InCluster);
}
