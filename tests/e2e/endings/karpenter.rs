//! Karpenter deletes for reasons that have nothing to do with health.

use std::time::Duration;

use futures::future::join_all;
use sandbox::{Kind, Object, Pool, Provider};

use crate::support::Site;

const UNHEALTHY_SINCE: &str = "machine-preserver.io/unhealthy-since";

#[tokio::test]
async fn an_armed_claim_that_expires_while_its_node_is_not_ready_is_held_and_a_healthy_one_is_not() {
    let site = Site::start(Provider::Karpenter).await;
    let pool = Pool { expire_after: Some(Duration::from_secs(10)), ..Pool::new("web", 3) };
    let machines: [_; 3] = site.create_pool(pool).await.try_into().unwrap();
    site.pause_manager().await;
    site.update_pool("web", |pool| pool.expire_after = None).await;
    join_all(machines.iter().map(|machine| site.arm(machine))).await;
    let [sick, recovered, healthy] = &machines;

    for machine in [sick, recovered] {
        site.fail_since(machine, Duration::ZERO).await;
        // An interruption is this same DELETE.
        site.eventually("it is guarded", async || !site.manager_may_delete(machine).await).await;
        assert!(site.machine(machine).await.annotation(UNHEALTHY_SINCE).is_some());
    }
    site.recover(recovered).await;
    site.until_machine(recovered, "is healthy again", |claim| claim.annotation(UNHEALTHY_SINCE).is_none()).await;
    site.resume_manager();

    site.until_held(sick).await;
    site.until_gone(healthy).await;
    site.until_gone(recovered).await;
    site.stay_held(&[sick]).await;
}

#[tokio::test]
async fn a_garbled_time_on_a_claim_does_not_keep_karpenter_from_it() {
    let mut site = Site::start(Provider::Karpenter).await;
    let [unasked, armed] = site.pool("web").await;
    site.arm(&armed).await;
    site.controller.kill();
    let karpenter = site.control().acting_as(&site.manager());

    for (machine, key) in [(&unasked, "karpenter.sh/nodeclaim-termination-timestamp"), (&armed, UNHEALTHY_SINCE)] {
        for (value, has_lapsed) in [(&*crate::support::in_seconds(0).to_string(), false), ("monday", true)] {
            karpenter.annotate(Kind::NODE_CLAIM, &machine.name, &[(key, Some(value))]).await.unwrap();
            assert_eq!(site.manager_may_delete(machine).await, has_lapsed, "{key}={value}");
        }
    }
}
