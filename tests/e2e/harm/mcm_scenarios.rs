//! The ten cases that MCM's own integration tests have for preservation, in their order and on one pool, so that each
//! finds what the earlier ones have left. They ask through MCM's fields and key, and are judged by our marks.

use sandbox::{Machine, Object, Options, Pool, Provider};
use serde_json::json;

use crate::support::{MCM_PRESERVE, Site};

const POOL: &str = "web";

/// Sets MCM's count, and returns the pool's members once the controller knows it.
async fn with_slots(site: &Site, count: usize) -> Vec<Machine> {
    site.update_pool(POOL, |pool| pool.auto_preserve_max = Some(count)).await;
    let members = site.until_settled(POOL).await;
    site.until_looked().await;
    members
}

async fn fail_and_recover(site: &Site, machine: &Machine) {
    site.fail_held(machine).await;
    site.until_replaced(machine).await;
    site.recover(machine).await;
    site.until_machine(machine, "runs again", |it| it.phase() == "Running").await;
}

async fn opt_out(site: &Site, machine: &Machine) {
    site.annotate_machine(machine, &[(MCM_PRESERVE, "false")]).await;
}

async fn arm(site: &Site, machine: &Machine) {
    site.annotate_machine(machine, &[(MCM_PRESERVE, "when-failed")]).await;
    site.until_armed(machine).await;
}

#[tokio::test]
async fn the_ten_scenarios_of_mcms_own_preservation_pass_in_their_order() {
    let site = Site::start(Options::new(Provider::Gardener)).await;
    site.set_policy("all", json!({"expiryWarning": "1s"})).await;
    site.create_pool(Pool::new(POOL, 3)).await;

    // 1. A failed machine is held unasked, and recovers.
    let recovered = with_slots(&site, 1).await.remove(0);
    fail_and_recover(&site, &recovered).await;

    // 2. Of two that fail, the count holds one.
    let machines = with_slots(&site, 1).await;
    site.fail_held(&machines[0]).await;
    site.until_replaced(&machines[0]).await;
    site.fail(&machines[1]).await;
    site.until_gone(&machines[1]).await;
    site.until_gone(&recovered).await;
    site.stay_held(&[&machines[0]]).await;

    // 3. A lower count ends the hold that is too many.
    let second = with_slots(&site, 2).await.remove(0);
    site.fail_held(&second).await;
    with_slots(&site, 1).await;
    let held = [machines[0].clone(), second];
    let only_one = async || match held.iter().filter(|it| site.vm_exists(it)).collect::<Vec<_>>()[..] {
        [kept] => Some(kept.clone()),
        _ => None,
    };
    let kept = site.eventually("one of the two is gone", only_one).await;
    site.stay_held(&[&kept]).await;

    // 4. `false` ends an automatic hold.
    opt_out(&site, &kept).await;
    site.until_gone(&kept).await;

    // 5. `false` on a running machine keeps it from one.
    let machine = with_slots(&site, 1).await.remove(0);
    opt_out(&site, &machine).await;
    site.fail(&machine).await;
    site.until_gone(&machine).await;
    assert_eq!(site.told(&machine, "HoldStarted").await, 0);

    // 6. A hold ends after `machinePreserveTimeout`.
    site.update_pool(POOL, |pool| pool.preserve_timeout = Some("5s".into())).await;
    let machine = with_slots(&site, 1).await.remove(0);
    site.fail(&machine).await;
    site.until_ended(&machine, "Expired").await;
    site.until_gone(&machine).await;
    site.update_pool(POOL, |pool| pool.preserve_timeout = None).await;

    // 7 and 8. Without a count, a request on the Machine or on its Node holds it.
    let machines = with_slots(&site, 0).await;
    arm(&site, &machines[0]).await;
    fail_and_recover(&site, &machines[0]).await;
    site.annotate_node(&machines[1], &[(MCM_PRESERVE, "when-failed")]).await;
    fail_and_recover(&site, &machines[1]).await;

    // 9. A request holds a machine beside a full count.
    let machines = with_slots(&site, 1).await;
    site.fail_held(&machines[0]).await;
    arm(&site, &machines[1]).await;
    site.fail_held(&machines[1]).await;
    site.stay_held(&[&machines[0], &machines[1]]).await;

    // 10. Removing the request deletes the failed machine.
    site.unannotate_machine(&machines[1], &[MCM_PRESERVE]).await;
    site.until_gone(&machines[1]).await;
    assert_eq!(site.until_settled(POOL).await.len(), 3);
}
