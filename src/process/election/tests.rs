//! The step by itself, and then whole candidates around one Lease, on paused time.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::response::Response;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::{
    Candidate,
    leadership::Leadership,
    view::{Step, StoredLease, View},
};
use crate::api::{
    Resource,
    scripted::{Call, not_found, response, serve},
};

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn lease(version: u32, holder: &str, duration: i64) -> StoredLease {
    let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": duration, "leaseTransitions": 4, "renewTime": "9999-12-31T23:59:59.000000Z"});
    serde_json::from_value(json!({"metadata": {"resourceVersion": version.to_string()}, "spec": spec})).unwrap()
}

fn view_of(lease: Option<StoredLease>, now: Instant) -> View {
    let mut view = View::new("me".into());
    view.see(lease, now);
    view
}

#[test]
fn the_step_follows_from_the_holder_and_from_how_long_the_lease_has_not_changed() {
    let start = Instant::now();
    assert_eq!(view_of(None, start).step(start), Step::Take);
    for (holder, duration, after, step) in [
        ("", 15, 0, Step::Take),
        ("me", 15, 0, Step::Renew),
        ("me", 15, 99, Step::Renew),
        ("other", 15, 14, Step::Wait),
        ("other", 15, 15, Step::Take),
        ("other", i32::MAX.into(), 599, Step::Wait),
        ("other", i32::MAX.into(), 600, Step::Take),
        ("other", -5, 0, Step::Take),
    ] {
        let view = view_of(Some(lease(1, holder, duration)), start);
        assert_eq!(view.step(start + seconds(after)), step, "{holder} for {duration} s, after {after} s");
    }
}

#[test]
fn only_a_new_version_starts_the_wait_again() {
    let start = Instant::now();
    for (version, runs_out) in [(1, 15), (2, 25)] {
        let mut view = view_of(Some(lease(1, "other", 15)), start);
        view.see(Some(lease(version, "other", 15)), start + seconds(10));
        assert_eq!(view.runs_out(), Some(start + seconds(runs_out)));
    }
}

#[test]
fn only_a_change_of_holder_counts_as_a_transition() {
    let claim = |lease| view_of(lease, Instant::now()).claim(Timestamp::UNIX_EPOCH);
    let (first, taken, renewed) = (claim(None), claim(Some(lease(1, "other", 15))), claim(Some(lease(1, "me", 15))));
    assert_eq!([first.lease_transitions, taken.lease_transitions, renewed.lease_transitions], [Some(0), Some(5), None]);
    assert!(taken.acquire_time.is_some() && renewed.acquire_time.is_none() && renewed.renew_time.is_some());
}

/// One Lease, with compare-and-swap.
#[derive(Default)]
struct Server {
    spec: Option<Value>,
    version: u32,
    /// The candidate whose calls hang.
    cut_off: Option<&'static str>,
}

impl Server {
    fn respond(&mut self, call: &Call) -> Response {
        let is_current = call.body["metadata"]["resourceVersion"] == json!(self.version.to_string());
        match (call.method.as_str(), &mut self.spec) {
            ("GET" | "PATCH", None) => return not_found("lease"),
            ("GET", Some(_)) => {}
            ("POST", None) => self.spec = Some(call.body["spec"].clone()),
            ("PATCH", Some(Value::Object(spec))) if is_current => {
                spec.extend(call.body["spec"].as_object().unwrap().clone());
            }
            _ => return response(409, "conflict"),
        }
        self.version += u32::from(call.method != "GET");
        response(
            200,
            &json!({"metadata": {"name": "lease", "resourceVersion": self.version.to_string()}, "spec": self.spec}),
        )
    }
}

#[derive(Default)]
struct Election(Arc<Mutex<Server>>);

impl Election {
    fn candidate(&self, name: &'static str) -> (Candidate, Arc<Leadership>) {
        let (server, leadership) = (self.0.clone(), Arc::new(Leadership::default()));
        let (api, _) = serve(move |call| {
            let mut server = server.lock().unwrap();
            (server.cut_off != Some(name)).then(|| server.respond(call))
        });
        let annotations = Box::new(serde_json::Value::default);
        let (leases, view) = (Resource::LEASES.within("ns"), View::new(name.into()));
        (Candidate { api, leadership: leadership.clone(), leases, name: "lease".into(), view, annotations }, leadership)
    }

    /// Starts a candidate, and gives it a second.
    async fn join(&self, name: &'static str) -> Arc<Leadership> {
        let (mut candidate, leadership) = self.candidate(name);
        tokio::spawn(async move { candidate.campaign().await });
        sleep(seconds(1)).await;
        leadership
    }
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_renews_stays_the_only_one() {
    let election = Election::default();
    let (first, second) = (election.join("a").await, election.join("b").await);
    assert!(timeout(seconds(120), first.lost()).await.is_err());
    assert!(!second.is_held());
    assert_eq!(election.0.lock().unwrap().spec.as_ref().unwrap()["leaseTransitions"], 0);
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_cut_off_stops_well_before_the_next_starts() {
    let election = Election::default();
    let (first, second) = (election.join("a").await, election.join("b").await);
    election.0.lock().unwrap().cut_off = Some("a");
    timeout(seconds(10), first.lost()).await.unwrap();
    assert!(timeout(seconds(4), second.gained()).await.is_err());
    timeout(seconds(4), second.gained()).await.unwrap();

    election.0.lock().unwrap().cut_off = None;
    assert!(timeout(seconds(60), first.gained()).await.is_err());
    assert!(second.is_held());
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_resigns_is_followed_at_the_next_look() {
    let election = Election::default();
    let (mut candidate, first) = election.candidate("a");
    candidate.round().await.unwrap();
    let second = election.join("b").await;
    assert!(first.is_held() && !second.is_held());
    candidate.resign().await;
    assert!(!first.is_held());
    timeout(seconds(2), second.gained()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_standby_that_resigns_leaves_the_lease_alone() {
    let election = Election::default();
    election.join("a").await;
    election.candidate("b").0.resign().await;
    assert_eq!(election.0.lock().unwrap().spec.as_ref().unwrap()["holderIdentity"], "a");
}

#[tokio::test(start_paused = true)]
async fn a_deleted_lease_is_made_again_without_a_break_in_the_term() {
    let election = Election::default();
    let leader = election.join("a").await;
    election.0.lock().unwrap().spec = None;
    assert!(timeout(seconds(30), leader.lost()).await.is_err());
    assert_eq!(election.0.lock().unwrap().spec.as_ref().unwrap()["holderIdentity"], "a");
}

#[tokio::test(start_paused = true)]
async fn a_cleanup_ousts_the_leader_and_only_a_new_replica_follows_it() {
    let election = Election::default();
    let old = election.join("old").await;
    let (mut cleanup, cleaning) = election.candidate("cleanup");
    cleanup.seize().await.unwrap();
    assert!(cleaning.is_held() && !old.is_held());
    cleanup.retire().await;
    assert!(timeout(seconds(590), old.gained()).await.is_err());
    assert!(election.join("new").await.is_held());
}
