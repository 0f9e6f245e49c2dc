//! Counts, budgets and the other limits of a pool.

use std::cell::Cell;

use futures::StreamExt;
use sandbox::{Machine, Object, Pool, Provider};
use serde_json::json;

use crate::support::{Recorded, Site, TO_BE_DELETED};

async fn assert_let_go(site: &Site, machine: &Machine, reason: &str) {
    site.fail(machine).await;
    assert_eq!(site.until_told(machine, "HoldRefused", reason).await["type"], "Warning");
    site.until_gone(machine).await;
}

#[tokio::test]
async fn one_slot_serves_all_zones_and_when_it_is_taken_only_requests_are_held() {
    let site = Site::start(Provider::Gardener).await;
    let pool = Pool { zones: 3, auto_preserve_max: Some(1), ..Pool::new("web", 3) };
    let [unasked, asked, third_zone] = site.create_pool(pool).await.try_into().unwrap();

    assert_eq!(site.fail_held(&third_zone).await.record()["trigger"], "automatic");
    assert_let_go(&site, &unasked, "CountFull").await;
    site.hold_failed(&asked).await;
    site.stay_held(&[&third_zone, &asked]).await;

    site.request(&third_zone, "false").await;
    site.until_gone(&third_zone).await;
    let next = site.until_settled("web").await.remove(0);
    site.fail_held(&next).await;
}

#[tokio::test]
async fn ten_failures_at_once_under_a_count_of_three_give_three_holds_and_ten_more_after_a_restart_none() {
    let mut site = Site::start(Provider::Gardener).await;
    // MCM fails one machine of a zone at a time, so it takes many zones for failures to race.
    let machines = site.create_pool(Pool { zones: 10, ..Pool::new("web", 20) }).await;
    site.set_policy("all", json!({"autoPreserveMax": 3})).await;
    let (first, second): (Vec<_>, Vec<_>) = machines.chunks(2).map(|zone| (&zone[0], &zone[1])).unzip();
    let most = Cell::new(0);
    let mut refusals = 0;

    for (half, gone) in [(first, 7), (second, 17)] {
        site.pause_manager().await;
        futures::stream::iter(half).for_each_concurrent(8, |machine| site.fail(machine)).await;
        site.resume_manager();
        let is_over = async || {
            let held = site.watched_machines().iter().filter(|machine| machine.is_held()).count();
            most.set(most.get().max(held));
            machines.iter().filter(|machine| !site.vm_exists(machine)).count() >= gone
        };
        site.eventually("the failed machines are gone", is_over).await;
        site.until_settled("web").await;
        let metrics = site.controller.metrics().await;
        assert_eq!(metrics.count("holds_started_total", &[]), if gone == 7 { 3 } else { 0 });
        refusals += metrics.count("holds_refused_total", &[("pool", "web"), ("reason", "CountFull")]);
        site.controller.restart().await;
    }

    assert_eq!(site.until_settled("web").await.len(), 20);
    assert_eq!((most.get(), refusals, site.vms().len()), (3, 17, 23));
}

#[tokio::test]
async fn a_persons_cordon_holds_a_node_up_to_the_count_and_an_autoscalers_does_not() {
    let (site, [drained, first, second]) = Site::gardener().await;
    site.set_policy("all", json!({"cordonedMax": 1})).await;
    let by_autoscaler = json!({"unschedulable": true, "taints": [{"key": TO_BE_DELETED, "effect": "NoSchedule"}]});
    site.patch_node(&drained, json!({"spec": by_autoscaler})).await;

    site.cordon(&first).await;
    assert_eq!(site.until_held(&first).await.condition("Preserved").unwrap()["reason"], "Cordoned");
    site.cordon(&second).await;
    site.until_told(&second, "HoldRefused", "CordonCountFull").await;
    assert!(site.writes_to(&second).is_empty());

    site.expire(&first).await;
    site.until_held(&second).await;
    site.uncordon(&second).await;
    site.until_unmarked(&second).await;
    site.stays_unheld(&first).await;
    assert!(site.node(&first).await.is_cordoned() && site.writes_to(&drained).is_empty());

    site.uncordon(&first).await;
    site.until_unmarked(&first).await;
    site.cordon(&first).await;
    site.until_held(&first).await;
}

#[tokio::test]
async fn a_hold_that_counts_as_a_replica_is_displaced_when_the_pool_needs_its_place_a_healthy_one_last() {
    let (mut site, [failed, healthy, _]) = Site::gardener().await;
    site.set_policy("all", json!({"maxReplacements": 0})).await;
    site.hold(&healthy).await;
    site.until_warned(&healthy, "ReplacementsLimited").await;
    site.hold_failed(&failed).await;

    site.scale("web", 1).await;
    site.until_displaced(&failed).await;
    assert_eq!(site.until_settled("web").await, std::slice::from_ref(&healthy));
    site.stay_held(&[&healthy]).await;

    site.rollout("web").await;
    site.until_displaced(&healthy).await;
    site.until_gone(&healthy).await;
}

#[tokio::test]
async fn a_hold_is_displaced_only_once_it_blocks_the_replacement_of_a_sibling() {
    let (mut site, [held, sibling]) = Site::gardener().await;
    site.set_policy("all", json!({"maxReplacements": 0})).await;
    site.hold_failed(&held).await;
    site.fail(&sibling).await;
    site.until_observed(&sibling, sandbox::Act::RepairBlocked).await;
    site.stay_held(&[&held]).await;

    site.patch_machine(&sibling, json!({"spec": {"healthTimeout": "1s"}})).await;

    site.until_displaced(&held).await;
    site.until_gone(&sibling).await;
    assert_eq!(site.until_replaced(&held).await.len(), 2);
}

#[tokio::test]
async fn a_pool_of_one_gets_a_replacement_or_a_warning_that_it_is_empty() {
    let site = Site::start(Provider::Gardener).await;
    let [replaced, alone] = site.singles(["replaced", "alone"]).await;
    site.set_policy("alone", json!({"pools": ["alone"], "maxReplacements": 0})).await;

    site.hold_failed(&replaced).await;
    site.hold_failed(&alone).await;

    assert_eq!(site.until_replaced(&replaced).await.len(), 1);
    assert_eq!(site.until_event(&alone, "PoolEmpty").await["type"], "Warning");
    site.until_looked().await;
    assert_eq!(site.told(&replaced, "PoolEmpty").await, 0);
}
