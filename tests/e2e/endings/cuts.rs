//! A hold that was granted is kept. Whatever else wants its end shows that as a deadline first.

use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use sandbox::{Identity, Kind, Object, Provider};
use serde_json::json;

use crate::support::{EXPIRES_AT, FOR, FULL_LENGTH, GUARD_UNTIL, NOTICE, RECORD, Recorded, Site, TAINT, in_seconds};

#[tokio::test]
async fn a_rollout_keeps_every_hold_that_a_person_asked_for() {
    let check = async |provider| {
        let site = Site::start(provider).await;
        let machines: [_; 5] = site.pool("web").await;
        let nodes = machines.each_ref().map(|machine| machine.node.as_str()).join(" ");
        let said = site.plugin(&format!("hold {nodes} --for 1d")).await.unwrap();
        assert!(said.contains("up to 5 extra VMs"), "{said}");

        site.rollout("web").await;

        join_all(machines.iter().map(|machine| site.until_replaced(machine))).await;
        site.stay_held(&machines.each_ref()).await;
        for machine in &machines {
            let object = site.machine(machine).await;
            assert!(object.is_detached() && object.length().as_hours() == 24, "{object}");
        }
        assert_eq!(site.vms().len(), 10);
    };
    tokio::join!(check(Provider::Gardener), check(Provider::ClusterApi));
}

#[tokio::test]
async fn a_failed_machine_takes_the_slot_of_a_recovered_one_which_gets_notice_until_a_slot_is_free() {
    let check = async |provider| {
        let site = Site::start(provider).await;
        let [recovered] = site.pool("web").await;
        site.set_policy("all", json!({"autoPreserveMax": 1, "recoveryGrace": "0s"})).await;
        site.fail_held(&recovered).await;
        site.until_replaced(&recovered).await;
        // Without a rollout, the second failure would leave room in the first machine's set, and it would go back.
        site.rollout("web").await;
        let failed = site.until_settled("web").await.remove(0);
        site.recover(&recovered).await;
        site.until_node(&recovered, "has recovered", |node| !node.has_taint(TAINT)).await;

        site.fail_held(&failed).await;

        site.until_left(&recovered, NOTICE).await;
        site.until_warned(&recovered, "NoticeGiven").await;
        site.until_replaced(&failed).await;
        site.stays_on_notice(&recovered).await;
        site.stay_held(&[&failed]).await;
        site.request(&failed, "false").await;
        site.until_left(&recovered, FULL_LENGTH).await;
    };
    tokio::join!(check(Provider::Gardener), check(Provider::ClusterApi));
}

#[tokio::test]
async fn no_garbled_annotation_of_ours_ends_a_detached_hold_that_is_on_notice() {
    let site = Site::start(Provider::Gardener).await;
    let [machine] = site.pool("web").await;
    site.hold(&machine).await;
    site.rollout("web").await;
    site.until_replaced(&machine).await;
    site.request(&machine, "when-failed").await;
    site.until_left(&machine, NOTICE).await;
    // The guard lets the pool manager write anything.
    let in_shoot = Identity::service_account("kube-system", "machine-controller-manager").with_all_rights();
    let objects = [(site.manager(), Kind::GARDENER_MACHINE, &machine.name), (in_shoot, Kind::NODE, &machine.node)];

    for key in ["machine-preserver.io/addendum", EXPIRES_AT, GUARD_UNTIL, RECORD] {
        for (user, kind, name) in &objects {
            site.control().acting_as(user).annotate(*kind, name, &[(key, Some("{garbled"))]).await.unwrap();
        }
        site.until_quiet(&machine).await;
        assert!(site.is_kept(&machine).await && !site.manager_may_delete(&machine).await, "{key}");
    }
    assert_eq!(
        site.machine(&machine).await.annotation(RECORD),
        Some("{garbled"),
        "a damaged record is not written over"
    );
}

#[tokio::test]
async fn a_scheduled_hibernation_is_shown_as_the_deadline_and_ends_nothing() {
    let mut site = Site::start(Provider::Gardener).await;
    let [machine] = site.pool("web").await;
    let evening = Timestamp::from_second(in_seconds(5 * 3600).as_second() / 60 * 60).unwrap();
    let start = evening.in_tz("Asia/Kolkata").unwrap().strftime("%M %H * * *").to_string();
    let schedule = async |site: &Site, schedules| {
        let patch = json!({"spec": {"shoot": {"spec": {"hibernation": {"schedules": schedules}}}}});
        site.control().patch(Kind::GARDENER_CLUSTER, site.namespace(), patch).await.unwrap();
    };
    schedule(&site, json!([{"start": start, "location": "Asia/Kolkata"}])).await;
    site.annotate_node(&machine, &[(FOR, "3d")]).await;

    site.hold_detached(&machine).await;

    let node = site.until_node(&machine, "shows the hibernation", |node| node.expires_at() == Some(evening)).await;
    let guarded_until: Timestamp = node.annotation(GUARD_UNTIL).unwrap().parse().unwrap();
    assert_eq!(guarded_until, node.start() + FULL_LENGTH);
    site.until_warned(&machine, "HibernationScheduled").await;
    // As if the time that was shown had passed, and the Shoot had stayed awake.
    site.age(&[&machine], SignedDuration::from_hours(6)).await;
    site.until_node(&machine, "shows the next one", |node| node.expires_at() == Some(evening)).await;
    site.stays_on_notice(&machine).await;
    schedule(&site, json!(null)).await;
    site.until_left(&machine, FULL_LENGTH - SignedDuration::from_hours(6)).await;
}
