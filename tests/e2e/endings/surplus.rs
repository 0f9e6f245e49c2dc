//! A hold gives way only to a set that is over its size and has nobody else to remove.

use std::time::Duration;

use futures::future::join_all;
use sandbox::{Act, Crds, Kind, Machine, Object, Options, Provider};
use serde_json::{Value, json};

use crate::support::{Recorded, SHORT_NOTICE, Site};

/// Longer than the controller waits for a set to remove a machine.
const SLOW: Duration = Duration::from_secs(5);

/// Six held machines of which the oldest, at least, were created in the same second.
async fn six_held_twins(site: &Site) -> [Machine; 6] {
    for attempt in 0..10 {
        let machines: [_; 6] = site.pool(&format!("web{attempt}")).await;
        let objects = join_all(machines.iter().map(|machine| site.machine(machine))).await;
        let mut created: Vec<_> = objects.iter().map(|object| object.time("/metadata/creationTimestamp")).collect();
        created.sort();
        if created[0] == created[1] {
            join_all(machines.iter().map(|machine| site.hold(machine))).await;
            return machines;
        }
    }
    panic!("no two machines were ever created in the same second");
}

#[tokio::test]
async fn of_six_equal_holds_one_gives_way_when_the_set_shrinks_by_one() {
    let check = async |replacements: usize| {
        let mut site = Site::start(Provider::Gardener).await;
        site.set_policy("all", json!({"maxReplacements": replacements})).await;
        let machines = six_held_twins(&site).await;

        site.scale(&machines[0].pool, 5).await;

        if replacements == 0 {
            site.eventually("one has notice", async || site.machine_objects().await.iter().any(Value::is_cut)).await;
            site.age(&machines.each_ref(), SHORT_NOTICE).await;
        }
        let members = site.until_settled(&machines[0].pool).await;
        let (stayed, left): (Vec<_>, Vec<_>) = machines.iter().partition(|machine| members.contains(machine));
        assert_eq!(left.len(), 1, "{left:?}");
        site.stay_held(&stayed).await;
        assert_eq!(site.vm_exists(left[0]), replacements > 0);
    };
    tokio::join!(check(0), check(3));
}

async fn assert_stays_in_its_set(site: &Site, machine: &Machine) {
    let is_member = async || Some(site.machine(machine).await).is_some_and(|it| it.is_held() && !it.is_detached());
    site.until_looked().await;
    tokio::time::sleep(SLOW).await;
    site.stays("the hold stays in its set", is_member).await;
}

#[tokio::test]
async fn nothing_moves_while_cluster_api_is_slow_to_remove_a_machine_that_nobody_holds() {
    let site = Site::start(Provider::ClusterApi).await;
    let [_first_by_name, held] = site.pool("web").await;
    site.hold(&held).await;
    site.delay_deletes(true);

    site.scale("web", 1).await;

    let is_shrinking = async || site.sets("web").await[0].condition_status("ScalingDown") == "True";
    site.eventually("the set is scaling down", is_shrinking).await;
    assert_stays_in_its_set(&site, &held).await;
    site.delay_deletes(false);
    assert_eq!(site.until_settled("web").await, [held]);
}

#[tokio::test]
async fn nothing_moves_until_cluster_api_has_acted_on_a_sets_new_size() {
    let site = Site::start(Provider::ClusterApi).await;
    let [held, _] = site.pool("web").await;
    site.hold(&held).await;
    site.pause_manager().await;

    let set = site.sets("web").await.remove(0);
    site.control().patch(Kind::CAPI_SET, set.name(), json!({"spec": {"replicas": 1}})).await.unwrap();

    assert_stays_in_its_set(&site, &held).await;
}

#[tokio::test]
async fn a_cluster_api_set_that_is_stuck_on_a_held_machine_still_shrinks() {
    let check = async |crds| {
        let site = Site::start(Options { crds, ..Options::new(Provider::ClusterApi) }).await;
        let [first_by_name, other] = site.pool("web").await;
        site.hold(&first_by_name).await;

        site.scale("web", 1).await;

        site.until_observed(&first_by_name, Act::DeleteRefused).await;
        assert_eq!(site.until_settled("web").await, [other]);
        site.stay_held(&[&first_by_name]).await;
    };
    tokio::join!(check(Crds::ClusterApi), check(Crds::ClusterApiV1beta1));
}

#[tokio::test]
async fn a_hold_that_a_live_read_of_the_surplus_starts_has_the_controllers_default_drain() {
    let site =
        Site::on(Options::new(Provider::Gardener).no_health_timeout().start().await, &["--default-drain=force"]).await;
    let [armed, _] = site.pool("web").await;
    site.arm(&armed).await;
    site.fail(&armed).await;
    site.until_machine(&armed, "is unhealthy", |machine| machine.phase() == "Unknown").await;

    site.scale("web", 1).await;

    assert_eq!(site.until_held(&armed).await.record().text("/terms/drain"), "force");
}
