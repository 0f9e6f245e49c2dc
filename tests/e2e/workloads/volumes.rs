//! What gives when a failed held node keeps a volume from moving.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use sandbox::{Kind, Machine, Object};
use serde_json::{Value, json};

use crate::support::{DRAIN, Recorded, SHORT_NOTICE, Site, TAINT};

const CLAIM: Kind = Kind::namespaced("v1", "PersistentVolumeClaim", "persistentvolumeclaims");
const VOLUME: Kind = Kind::cluster_wide("v1", "PersistentVolume", "persistentvolumes");
const SHUTDOWN: &str = "node.cloudprovider.kubernetes.io/shutdown";
const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

fn by_driver(driver: &str) -> Value {
    json!({"csi": {"driver": driver, "volumeHandle": "data"}})
}

/// A disk that only the end of its VM makes safe to attach elsewhere.
pub fn unfenced_disk() -> Value {
    by_driver("rbd.csi.ceph.com")
}

/// A machine in a pool with automatic holds. It runs the pod `db-0`, whose claim `data` is bound to this volume.
async fn database(volume: Value, drain: Option<&str>) -> (Site, Machine) {
    let (site, [machine]) = Site::gardener().await;
    let spec = drain.map_or(json!({"autoPreserveMax": 1}), |drain| json!({"autoPreserveMax": 1, "drain": drain}));
    site.set_policy("all", spec).await;
    run_database(&site, &machine, volume).await;
    (site, machine)
}

pub async fn run_database(site: &Site, machine: &Machine, mut volume: Value) {
    (volume["accessModes"], volume["capacity"]) = (json!(["ReadWriteOnce"]), json!({"storage": "1Gi"}));
    site.target().create(VOLUME, json!({"metadata": {"name": site.namespace()}, "spec": volume})).await.unwrap();
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "volumeName": site.namespace()});
    site.target().create(CLAIM, json!({"metadata": {"name": "data"}, "spec": spec})).await.unwrap();
    let spec = json!({
        "nodeName": machine.node,
        "terminationGracePeriodSeconds": 1,
        "containers": [{"name": "main", "image": "sandbox.test/pause"}],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
    });
    site.target().create(Kind::POD, json!({"metadata": {"name": "db-0"}, "spec": spec})).await.unwrap();
    site.eventually("the pod runs", async || site.pod("db-0").await.phase() == "Running").await;
}

/// The node dies, and its automatic hold gives notice.
async fn on_notice() -> (Site, Machine) {
    let (site, machine) = database(unfenced_disk(), None).await;
    site.unreachable(&machine).await;
    site.until_node(&machine, "is on notice", |node| node.is_held() && node.length().as_hours() == 0).await;
    (site, machine)
}

async fn until_full_length(site: &Site, machine: &Machine) {
    site.until_node(machine, "has its full length", |node| node.is_held() && node.length().as_hours() == 72).await;
    site.stay_held(&[machine]).await;
}

#[tokio::test]
async fn an_automatic_hold_that_pins_a_volume_says_so_and_gives_way_after_fifteen_minutes() {
    let (mut site, machine) = on_notice().await;

    let deadline = site.node(&machine).await.expires_at().unwrap();
    assert_eq!(deadline.duration_since(Timestamp::now() - SignedDuration::from_mins(1)).as_mins(), 15);
    let event = site.until_warned(&machine, "VolumesPinned").await;
    let described = site.plugin(&format!("describe {}", machine.node)).await.unwrap();
    for part in ["/data", "/db-0", "the VM is destroyed", "preserve=now", "drain=force"] {
        assert!(event.text("/message").contains(part) && described.contains(part), "{part}: {event} {described}");
    }
    site.until_gauge("hold_pinned_volumes", &[("node", &machine.node)], |volumes| volumes > 0.0).await;
    site.controller.restart().await;
    site.stays_on_notice(&machine).await;
    assert_eq!(site.node(&machine).await.expires_at(), Some(deadline), "a restart moves nothing");

    site.age(&[&machine], SHORT_NOTICE).await;

    site.until_ended(&machine, "VolumesPinned").await;
    site.until_gone(&machine).await;
    site.eventually("the pod is free to start elsewhere", async || site.pod("db-0").await.is_null()).await;
}

#[tokio::test]
async fn the_notice_is_withdrawn_when_the_volumes_are_free() {
    let (site, machine) = on_notice().await;

    site.target().delete_with(Kind::POD, "db-0", json!({"gracePeriodSeconds": 0})).await.unwrap();

    until_full_length(&site, &machine).await;
    site.until_gauge("hold_pinned_volumes", &[("node", &machine.node)], |volumes| volumes < 1.0).await;
}

#[tokio::test]
async fn the_notice_is_withdrawn_when_a_person_asks_for_the_machine() {
    let (site, machine) = on_notice().await;

    site.plugin(&format!("hold {}", machine.node)).await.unwrap();

    until_full_length(&site, &machine).await;
    site.until_told(&machine, "VolumesPinned", "They wait").await;
}

#[tokio::test]
async fn under_force_the_pod_gives_way_and_the_vm_stays() {
    let (site, machine) = database(unfenced_disk(), Some("force")).await;

    site.unreachable_since(&machine, Duration::from_mins(6)).await;

    site.eventually("the pod is gone", async || site.pod("db-0").await.is_null()).await;
    until_full_length(&site, &machine).await;
}

#[tokio::test]
async fn under_never_and_for_a_manual_hold_the_pod_waits_with_a_warning() {
    for (drain, is_manual) in [("never", false), ("auto", true)] {
        let (site, machine) = database(unfenced_disk(), Some(drain)).await;
        if is_manual {
            site.arm(&machine).await;
        }

        site.unreachable(&machine).await;

        site.until_told(&machine, "VolumesPinned", "They wait").await;
        until_full_length(&site, &machine).await;
        assert_eq!(site.pod("db-0").await.is_deleting(), drain == "auto");
    }
}

#[tokio::test]
async fn a_drain_that_is_cancelled_leaves_the_hold_as_it_was() {
    let (site, machine) = database(unfenced_disk(), Some("never")).await;
    site.unreachable(&machine).await;
    site.until_told(&machine, "VolumesPinned", "They wait").await;
    let deadline = site.node(&machine).await.expires_at();

    // The pod of a dead node cannot stop, so the drain does not finish.
    site.plugin(&format!("drain {} --timeout 3s", machine.node)).await.unwrap_err();
    site.plugin(&format!("drain {} --cancel", machine.node)).await.unwrap();

    site.until_quiet(&machine).await;
    let node = site.node(&machine).await;
    assert_eq!((node.expires_at(), node.annotation(DRAIN)), (deadline, None));
}

#[tokio::test]
async fn a_volume_that_many_nodes_can_attach_costs_no_vm() {
    let (site, machine) = database(json!({"nfs": {"server": "files.test", "path": "/"}}), None).await;
    site.unreachable_since(&machine, Duration::from_mins(6)).await;

    site.until_told(&machine, "PodsStuck", "/db-0").await;
    until_full_length(&site, &machine).await;
    assert_eq!(site.told(&machine, "VolumesPinned").await, 0);
}

#[tokio::test]
async fn a_node_is_put_out_of_service_only_while_the_cloud_says_that_it_is_shut_down() {
    let (site, machine) = on_notice().await;
    let is_in_service = async || !site.node(&machine).await.has_taint(OUT_OF_SERVICE);
    site.stays("a VM that may run is in service", is_in_service).await;
    let taint = |key| json!({"key": key, "effect": "NoSchedule"});

    site.patch_node(&machine, json!({"spec": {"taints": [taint(TAINT), taint(SHUTDOWN)]}})).await;
    let node = site.until_node(&machine, "is out of service", |node| node.has_taint(OUT_OF_SERVICE)).await;

    let others: Vec<_> = node.items("/spec/taints").iter().filter(|taint| taint["key"] != SHUTDOWN).collect();
    site.patch_node(&machine, json!({"spec": {"taints": others}})).await;
    site.eventually("a VM that has started again is in service", is_in_service).await;
}

#[tokio::test]
async fn a_pod_with_a_cloud_disk_moves_and_the_vm_stays() {
    let (site, machine) = database(by_driver("ebs.csi.aws.com"), None).await;
    site.unreachable(&machine).await;
    site.until_told(&machine, "PodsStuck", "is deleted after five minutes").await;
    until_full_length(&site, &machine).await;
    site.unreachable_since(&machine, Duration::from_mins(6)).await;
    site.until_event(&machine, "Drained").await;
    assert!(site.pod("db-0").await.is_null());
    assert_eq!(site.told(&machine, "VolumesPinned").await, 0);
}

#[tokio::test]
async fn a_local_volume_costs_its_vm_in_no_mode() {
    for drain in [None, Some("evict")] {
        let (site, machine) = database(json!({"hostPath": {"path": "/data"}}), drain).await;
        site.unreachable_since(&machine, Duration::from_mins(6)).await;
        site.until_told(&machine, "VolumesPinned", "local volume is on this VM").await;
        until_full_length(&site, &machine).await;
        assert!(site.pod("db-0").await.is_deleting());
    }
}
