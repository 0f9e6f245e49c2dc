//! An edit that would destroy a VM at once moves its deadline instead, and can be taken back.

use jiff::{SignedDuration, Timestamp};
use sandbox::{Kind, Machine, Object, Provider};
use serde_json::json;

use crate::support::{NOTICE, Site, in_seconds};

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
    site.stays_on_notice(machine).await;

    undo.await;
    site.until_node(machine, "has its old deadline", |node| node.expires_at() == Some(promised)).await;
}

#[tokio::test]
async fn a_lower_max_timeout_gives_a_failed_hold_notice_until_it_is_raised_again_or_deleted() {
    let mut site = Site::start(Provider::Gardener).await;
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
