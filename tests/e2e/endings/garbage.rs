//! A garbled mark neither makes the guard refuse for ever nor lifts it early.

use jiff::SignedDuration;
use sandbox::{Identity, Kind, Machine, Object, Options, Provider};
use serde_json::json;

use crate::support::{ARMED, EXPIRES_AT, GUARD_UNTIL, Site, refusal};

/// The second has the shape of a time.
const GARBAGE: [&str; 2] = ["monday", "2030-13-45T99:00:00Z"];

/// Writes to both objects as the pool manager, whom the guard lets write anything.
async fn garble(site: &Site, machine: &Machine, key: &str, value: &str) {
    let in_shoot = Identity::service_account("kube-system", "machine-controller-manager").with_all_rights();
    for (user, kind, name) in
        [(site.manager(), Kind::GARDENER_MACHINE, &machine.name), (in_shoot, Kind::NODE, &machine.node)]
    {
        site.control().acting_as(&user).annotate(kind, name, &[(key, Some(value))]).await.unwrap();
    }
}

#[tokio::test]
async fn garbage_in_a_mark_that_the_guard_reads_is_refused() {
    let (site, [machine]) = Site::gardener().await;
    site.hold(&machine).await;

    for (kind, name) in [(Kind::GARDENER_MACHINE, &machine.name), (Kind::NODE, &machine.node)] {
        for key in [GUARD_UNTIL, EXPIRES_AT, ARMED] {
            for value in GARBAGE {
                let message = refusal(site.control().annotate(kind, name, &[(key, Some(value))]).await);
                assert!(message.contains(key), "{message}");
            }
        }
    }
}

#[tokio::test]
async fn garbage_that_is_there_already_lapses_with_the_hold_or_at_once() {
    let mut site = Site::start(Options::new(Provider::Gardener).no_health_timeout()).await;
    let [running, overdue, overtime, armed] = site.pool("web").await;
    tokio::join!(site.hold(&running), site.hold(&overdue), site.hold(&overtime), site.arm(&armed));
    site.fail(&armed).await;
    site.until_machine(&armed, "is unhealthy", |machine| machine.phase() == "Unknown").await;
    site.backdate(&[&overdue, &overtime], SignedDuration::from_hours(73)).await;
    assert!(!site.manager_may_delete(&armed).await);

    for value in GARBAGE {
        for (machine, key, has_lapsed) in [
            (&running, EXPIRES_AT, false),
            (&overdue, EXPIRES_AT, true),
            (&overtime, GUARD_UNTIL, true),
            (&armed, ARMED, true),
        ] {
            garble(&site, machine, key, value).await;
            assert_eq!(site.manager_may_delete(machine).await, has_lapsed, "DELETE with {key}={value}");
            assert_eq!(site.autoscaler_may_taint(machine).await, has_lapsed, "taint with {key}={value}");
        }
    }
}

#[tokio::test]
async fn removing_only_the_label_or_only_expires_at_does_not_lift_the_guard() {
    let mut site = Site::start(Provider::Gardener).await;
    let [no_label, no_deadline] = site.pool("web").await;
    tokio::join!(site.hold(&no_label), site.hold(&no_deadline));
    site.controller.kill();
    let manager = site.control().acting_as(&site.manager());

    for (machine, metadata) in [
        (&no_label, json!({"labels": {"machine-preserver.io/preserved": null}})),
        (&no_deadline, json!({"annotations": {EXPIRES_AT: null}})),
    ] {
        manager.patch(Kind::GARDENER_MACHINE, &machine.name, json!({"metadata": metadata})).await.unwrap();
        assert!(!site.manager_may_delete(machine).await, "{metadata}");
    }
}
