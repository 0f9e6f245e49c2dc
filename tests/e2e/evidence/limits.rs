//! Only a limit that somebody lowered, and left so, ends a hold.

use std::time::Instant;

use sandbox::{Kind, Launch, Machine, Object, Pool, Provider};
use serde_json::json;

use super::{LIMIT_HAS_STOOD, gardener};
use crate::support::{FOR, PRESERVE, Recorded, Site};

#[tokio::test]
async fn usage_that_grows_past_the_budget_refuses_new_holds_and_ends_none() {
    let site = Site::patient(Provider::Gardener).await;
    let mut pool = Pool::new("web", 2);
    pool.capacity.insert("cpu".into(), "8".into());
    let [automatic, other] = site.create_pool(pool).await.try_into().unwrap();
    site.set_policy("all", json!({"autoPreserveMax": 1, "budget": {"cpu": 8}})).await;
    site.update_pool("web", |pool| pool.launch = Launch::NoNode).await;
    site.fail_held(&automatic).await;
    let is_new = |machine: &Machine| ![&automatic, &other].contains(&machine) && site.vm_exists(machine);
    let late =
        site.eventually("a VM without a Node", async || site.machines("web").await.into_iter().find(is_new)).await;
    site.annotate_machine(&late, &[(PRESERVE, "now")]).await;
    site.until_machine(&late, "is held", Object::is_held).await;

    site.reboot(&late).await;

    site.until_machine(&late, "has its size", |machine| machine.record()["size"]["cpu"] == 8000).await;
    site.stay_held_for(LIMIT_HAS_STOOD, &[&automatic, &late]).await;
    site.request(&other, "now").await;
    site.until_told(&other, "HoldRefused", "OverBudget").await;
}

#[tokio::test]
async fn a_count_that_dips_while_it_moves_between_zones_ends_nothing() {
    let site = Site::start(gardener()).await;
    let pool = Pool { zones: 2, auto_preserve_max: Some(2), ..Pool::new("web", 2) };
    let [first, second] = site.create_pool(pool).await.try_into().unwrap();
    site.annotate_node(&first, &[(FOR, "1h")]).await;
    site.fail_held(&first).await;
    site.fail_held(&second).await;
    let zones = site.deployments("web").await;
    let allow = async |zone: usize, count: usize| {
        let patch = json!({"spec": {"autoPreserveFailedMachineMax": count}});
        site.control().patch(Kind::GARDENER_DEPLOYMENT, zones[zone].name(), patch).await.unwrap();
    };

    allow(0, 0).await;
    site.until_gauge("pool_slots_allowed", &[("slot", "automatic"), ("pool", "web")], |slots| slots < 2.0).await;
    allow(1, 2).await;

    site.stay_held_for(LIMIT_HAS_STOOD, &[&first, &second]).await;
}

#[tokio::test]
async fn a_lower_count_or_budget_warns_and_ends_a_hold_once_it_has_stood() {
    let site = Site::start(gardener()).await;
    let machines = site.singles(["count", "budget"]).await;
    let limit = async |count: usize, cpus: usize| {
        site.set_policy("count", json!({"pools": ["count"], "autoPreserveMax": count})).await;
        site.set_policy("budget", json!({"pools": ["budget"], "autoPreserveMax": 1, "budget": {"cpu": cpus}})).await;
    };
    limit(1, 2).await;
    for machine in &machines {
        site.fail_held(machine).await;
    }

    let lowered = Instant::now();
    limit(0, 1).await;

    site.eventually("one is gone", async || machines.iter().any(|machine| !site.vm_exists(machine))).await;
    assert!(lowered.elapsed().as_secs() >= 9, "a hold ended after {:?}", lowered.elapsed());
    for machine in &machines {
        site.until_warned(machine, "LimitLowered").await;
        site.until_ended(machine, "LimitLowered").await;
        site.until_gone(machine).await;
    }
}

#[tokio::test]
async fn a_lower_count_spares_a_hold_that_a_still_lower_one_admitted() {
    let (site, [first, second, third]) = Site::gardener().await;
    site.set_policy("all", json!({"autoPreserveMax": 1})).await;
    site.annotate_node(&first, &[(FOR, "1h")]).await;
    site.annotate_node(&second, &[(FOR, "2h")]).await;
    site.fail_held(&first).await;
    site.set_policy("all", json!({"autoPreserveMax": 3})).await;
    site.fail_held(&second).await;
    site.fail_held(&third).await;

    site.set_policy("all", json!({"autoPreserveMax": 2})).await;

    site.eventually("one is gone", async || [&first, &second, &third].iter().any(|it| !site.vm_exists(it))).await;
    site.stay_held(&[&first, &third]).await;
    site.until_ended(&second, "LimitLowered").await;
}
