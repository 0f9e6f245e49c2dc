//! An edit that would destroy a VM at once moves its deadline instead, and can be taken back.

use std::time::Instant;

use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use sandbox::{Kind, Machine, Object};
use serde_json::json;

use super::gardener;
use crate::support::{FOR, NOTICE, PRESERVE, Recorded, Site, UNTIL, in_seconds};

async fn deadline(site: &Site, machine: &Machine) -> Timestamp {
    site.machine(machine).await.expires_at().expect("a running hold")
}

/// Makes an edit, and asserts that the deadline moves to `length` after it.
async fn assert_moves(site: &Site, machine: &Machine, length: SignedDuration, edit: impl Future) {
    let (before, edited) = (deadline(site, machine).await, in_seconds(0));
    edit.await;
    let node = site.until_node(machine, "has another deadline", |node| node.expires_at() != Some(before)).await;
    let moved = node.expires_at().unwrap_or_else(|| panic!("the hold of {machine} has ended"));
    assert!((edited + length..=in_seconds(1) + length).contains(&moved), "edited at {edited}, and due at {moved}");
}

async fn assert_gives_notice(site: &Site, machine: &Machine, edit: impl Future, undo: impl Future) {
    let promised = deadline(site, machine).await;
    assert_moves(site, machine, NOTICE, edit).await;
    site.until_warned(machine, "NoticeGiven").await;
    let describe = async || site.plugin(&format!("describe {}", machine.node)).await.unwrap();
    site.eventually("the timeline shows the notice", async || describe().await.contains("NoticeGiven")).await;
    site.stay_held(&[machine]).await;

    undo.await;
    site.until_node(machine, "has its old deadline", |node| node.expires_at() == Some(promised)).await;
}

#[tokio::test]
async fn a_lower_max_timeout_gives_a_failed_hold_notice_until_it_is_raised_again_or_deleted() {
    let mut site = Site::start(gardener()).await;
    let [detached, in_set] = site.singles(["detached", "in-set"]).await;
    site.set_policy("detached", json!({"pools": ["detached"], "maxTimeout": "100h"})).await;
    site.set_policy("in-set", json!({"pools": ["in-set"], "maxReplacements": 0})).await;
    site.hold_detached(&detached).await;
    site.hold_failed(&in_set).await;
    site.age(&[&detached, &in_set], SignedDuration::from_hours(1)).await;

    let limit = |limit| site.policy("detached", json!({"pools": ["detached"], "maxTimeout": limit}));
    assert_gives_notice(&site, &detached, limit("2s"), limit("100h")).await;

    let add = site.policy("slip", json!({"pools": ["in-set"], "maxTimeout": "2s"}));
    let delete = async { site.control().delete(Kind::PRESERVATION_POLICY, "slip").await.unwrap() };
    assert_gives_notice(&site, &in_set, add, delete).await;
}

#[tokio::test]
async fn a_lower_max_timeout_ends_a_healthy_hold_in_its_set_once_it_has_stood_and_without_notice() {
    let (site, [machine]) = Site::gardener().await;
    site.hold(&machine).await;

    let lowered = Instant::now();
    site.set_policy("all", json!({"maxTimeout": "1s"})).await;

    site.until_unmarked(&machine).await;
    assert!(lowered.elapsed().as_secs() >= 9, "it ended after {:?}", lowered.elapsed());
    site.until_event(&machine, "HoldEnded").await;
    assert!(site.is_kept(&machine).await && site.told(&machine, "NoticeGiven").await == 0);
}

#[tokio::test]
async fn an_until_in_the_past_gives_notice_and_so_does_removing_a_length_whose_fallback_is_past() {
    let mut site = Site::start(gardener()).await;
    let machines = site.singles(["past", "no-for", "no-until"]).await;
    for machine in &machines {
        site.annotate_node(machine, &[(FOR, "200h")]).await;
    }
    join_all(machines.iter().map(|machine| site.hold_detached(machine))).await;
    site.age(&machines.each_ref(), SignedDuration::from_hours(100)).await;
    let [past, no_for, no_until] = &machines;
    let [earlier, later] = [-3600, 36_000].map(in_seconds);
    let set = async |machine, key: &str, value: String| site.annotate_node(machine, &[(key, &value)]).await;
    let remove = async |machine, key: &str| site.unannotate_node(machine, &[key]).await;
    site.patch_node(no_until, json!({"metadata": {"annotations": {FOR: null, UNTIL: later}}})).await;
    site.until_node(no_until, "goes by its until", |node| node.expires_at() == Some(later)).await;

    tokio::join!(
        assert_gives_notice(&site, past, set(past, UNTIL, earlier.to_string()), remove(past, UNTIL)),
        assert_gives_notice(&site, no_for, remove(no_for, FOR), set(no_for, FOR, "200h".into())),
        assert_gives_notice(&site, no_until, remove(no_until, UNTIL), set(no_until, UNTIL, later.to_string())),
    );
}

#[tokio::test]
async fn changing_now_to_when_failed_gives_a_detached_machine_notice() {
    let (site, [machine]) = Site::gardener().await;
    site.hold(&machine).await;
    site.rollout("web").await;
    site.until_replaced(&machine).await;

    assert_gives_notice(&site, &machine, site.request(&machine, "when-failed"), site.request(&machine, "now")).await;
}

#[tokio::test]
async fn a_for_that_is_used_up_counts_from_the_edit_also_on_an_automatic_hold() {
    let mut site = Site::start(gardener()).await;
    let [requested, automatic] = site.singles(["requested", "automatic"]).await;
    site.set_policy("all", json!({"autoPreserveMax": 1})).await;
    site.hold_detached(&requested).await;
    site.fail_held(&automatic).await;
    site.age(&[&requested, &automatic], SignedDuration::from_hours(1)).await;

    let check = async |machine| {
        // The second length counts from the first edit, unless it is used up too.
        let due = in_seconds(4);
        assert_moves(&site, machine, SignedDuration::from_mins(30), site.annotate_node(machine, &[(FOR, "30m")])).await;
        site.annotate_node(machine, &[(FOR, "4s")]).await;
        site.until_gone(machine).await;
        assert!(in_seconds(0) >= due, "{machine} went early");
    };
    tokio::join!(check(&requested), check(&automatic));
}

#[tokio::test]
async fn a_release_and_an_until_of_now_end_a_hold_without_notice() {
    let mut site = Site::start(gardener()).await;
    let machines = site.singles(["released", "due"]).await;
    join_all(machines.iter().map(|machine| site.hold_detached(machine))).await;
    site.age(&machines.each_ref(), SignedDuration::from_hours(1)).await;
    let [released, due] = &machines;
    assert_eq!(site.machine(due).await.length().as_hours(), 72);

    site.unannotate_node(released, &[PRESERVE]).await;
    site.annotate_node(due, &[(UNTIL, &in_seconds(0).to_string())]).await;

    for machine in &machines {
        site.until_gone(machine).await;
        site.until_event(machine, "HoldEnded").await;
        assert_eq!(site.told(machine, "NoticeGiven").await, 0);
    }
}
