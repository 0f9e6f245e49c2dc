//! What a sick node says of itself counts only against it.

use std::time::Duration;

use jiff::Timestamp;
use sandbox::{Identity, Kind, Object, Options, Pool, Provider};
use serde_json::json;

use crate::support::{Recorded, Site, in_seconds};

#[tokio::test]
async fn a_node_with_a_slow_or_a_fast_clock_fails_after_failed_after_like_any_other() {
    let site = Site::start(Options::new(Provider::Nodes).no_scale_down()).await;
    let machines = site.pool::<2>("web").await;
    site.set_policy("all", json!({"autoPreserveMax": 2, "failedAfter": "6s"})).await;
    let began = in_seconds(0);

    for (machine, minutes) in machines.iter().zip([-45, 45]) {
        let time = in_seconds(minutes * 60);
        let ready = json!({"type": "Ready", "status": "False", "lastHeartbeatTime": time, "lastTransitionTime": time});
        let kubelet = site.target().acting_as(&Identity::kubelet(&machine.node));
        kubelet.set_node_condition(&machine.node, ready).await.unwrap();
    }

    for machine in &machines {
        let waited = site.until_held(machine).await.start().duration_since(began);
        assert!(waited.as_secs() >= 6, "{machine} failed after {waited}");
    }
}

#[tokio::test]
async fn a_node_that_flaps_between_not_ready_and_unknown_fails() {
    let site = Site::start(Options::new(Provider::Nodes).no_scale_down()).await;
    let [machine] = site.pool("web").await;
    site.set_policy("all", json!({"autoPreserveMax": 1, "failedAfter": "6s"})).await;

    let flap = async || {
        if Timestamp::now().as_second() % 2 == 0 {
            site.fail_since(&machine, Duration::ZERO).await;
        } else {
            site.unreachable_since(&machine, Duration::ZERO).await;
        }
        Some(site.node(&machine).await).filter(Object::is_held)
    };

    assert_eq!(site.eventually("it is held", flap).await.record()["trigger"], "automatic");
}

#[tokio::test]
async fn a_node_that_has_lost_its_gpus_counts_with_them_even_for_a_new_leader() {
    let mut site = Site::start(Options::new(Provider::Nodes).no_scale_down()).await;
    let mut pool = Pool::new("gpu", 3);
    pool.capacity.insert("nvidia.com/gpu".into(), "8".into());
    let [seen, unseen, _healthy] = site.create_pool(pool).await.try_into().unwrap();
    site.set_policy("all", json!({"autoPreserveMax": 2})).await;

    for (machine, is_seen) in [(&seen, true), (&unseen, false)] {
        if !is_seen {
            site.controller.kill();
        }
        let lost = json!({"status": {"capacity": {"nvidia.com/gpu": "0"}}});
        site.target().patch_status(Kind::NODE, &machine.node, lost).await.unwrap();
        site.fail(machine).await;
        if !is_seen {
            site.controller.restart().await;
        }
        assert_eq!(site.until_held(machine).await.record()["size"]["nvidia.com/gpu"], 8000);
    }
}
