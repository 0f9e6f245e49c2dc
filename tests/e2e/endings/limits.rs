//! Only a limit that somebody lowered, and left so, ends a hold.

use futures::future::join_all;
use sandbox::{Kind, Machine, Object, Pool, Provider};
use serde_json::json;

use super::outlast_the_debounce;
use crate::support::{FOR, FULL_LENGTH, NOTICE, Site};

#[tokio::test]
async fn a_count_that_dips_while_it_moves_between_zones_ends_nothing() {
    let site = Site::start(Provider::Gardener).await;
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

    outlast_the_debounce().await;
    site.stay_held(&[&first, &second]).await;
}

#[tokio::test]
async fn a_lower_count_or_a_first_budget_gives_notice_that_can_be_taken_back() {
    let mut site = Site::start(Provider::Gardener).await;
    let mut machines = Vec::new();
    for name in ["count", "unit", "no-unit"] {
        let mut pool = Pool::new(name, 1);
        pool.capacity.insert("memory".into(), "32Gi".into());
        machines.extend(site.create_pool(pool).await);
    }
    let slips =
        [json!({"autoPreserveMax": 0}), json!({"budget": {"memory": "32G"}}), json!({"budget": {"memory": 512}})];
    let write = async |site: &Site, is_slip: bool| {
        for (machine, slip) in machines.iter().zip(&slips) {
            let mut spec = json!({"pools": [machine.pool], "autoPreserveMax": 1});
            spec.as_object_mut().unwrap().extend(slip.as_object().filter(|_| is_slip).cloned().unwrap_or_default());
            site.set_policy(&machine.pool, spec).await;
        }
    };
    write(&site, false).await;
    for machine in &machines {
        site.fail_held(machine).await;
    }

    for (is_slip, left) in [(true, NOTICE), (false, FULL_LENGTH), (true, NOTICE)] {
        write(&site, is_slip).await;
        for machine in &machines {
            site.until_left(machine, left).await;
            site.until_warned(machine, "LimitLowered").await;
        }
    }
    site.age(&Vec::from_iter(&machines), NOTICE).await;

    for machine in &machines {
        site.until_ended(machine, "LimitLowered").await;
        site.until_gone(machine).await;
    }
}

/// Three automatic holds in the pool `web`. The first has the earliest deadline.
async fn three_holds(site: &Site) -> [Machine; 3] {
    let machines: [_; 3] = site.pool("web").await;
    site.annotate_node(&machines[0], &[(FOR, "9h")]).await;
    for machine in &machines {
        site.fail_held(machine).await;
    }
    machines
}

#[tokio::test]
async fn a_count_that_is_lowered_by_one_cuts_one_hold_also_after_that_one_has_ended() {
    let mut site = Site::start(Provider::Gardener).await;
    site.set_policy("all", json!({"autoPreserveMax": 3})).await;
    let [earliest, second, third] = three_holds(&site).await;

    site.set_policy("all", json!({"autoPreserveMax": 2})).await;

    site.until_left(&earliest, NOTICE).await;
    site.age(&[&earliest], NOTICE).await;
    site.until_gone(&earliest).await;
    site.stay_held(&[&second, &third]).await;
    assert_eq!(site.told(&second, "LimitLowered").await + site.told(&third, "LimitLowered").await, 0);
}

#[tokio::test]
async fn a_policy_that_is_deleted_renamed_or_restored_lowers_nothing() {
    let site = Site::start(Provider::Gardener).await;
    site.set_policy("all", json!({"autoPreserveMax": 1})).await;
    site.set_policy("web", json!({"pools": ["web"], "autoPreserveMax": 3})).await;
    let machines = three_holds(&site).await;
    let delete = async |name| site.control().delete(Kind::PRESERVATION_POLICY, name).await.unwrap();

    delete("web").await;
    for name in ["all", "renamed"] {
        delete("all").await;
        site.until_gauge("pool_slots_allowed", &[("slot", "automatic"), ("pool", "web")], |slots| slots < 1.0).await;
        site.set_policy(name, json!({"autoPreserveMax": 1})).await;
    }

    outlast_the_debounce().await;
    site.stay_held(&machines.each_ref()).await;
    for machine in &machines {
        assert_eq!(site.told(machine, "LimitLowered").await, 0);
    }
}

#[tokio::test]
async fn a_count_that_moves_to_a_policy_of_the_pool_ends_nothing_however_late_the_second_write_is() {
    let site = Site::start(Provider::Gardener).await;
    site.set_policy("all", json!({"autoPreserveMax": 3})).await;
    let machines = three_holds(&site).await;
    let deadlines = async || join_all(machines.iter().map(async |it| site.machine(it).await.expires_at())).await;
    let promised = deadlines().await;

    site.set_policy("all", json!({"autoPreserveMax": 1})).await;
    outlast_the_debounce().await;
    let are_kept = async || machines.iter().all(|machine| site.vm_exists(machine));
    site.stays("every VM is there", are_kept).await;
    site.set_policy("web", json!({"pools": ["web"], "autoPreserveMax": 3})).await;

    site.eventually("every hold has its deadline", async || deadlines().await == promised).await;
}
