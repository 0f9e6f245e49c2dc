//! Objects as the real pool managers wrote them, under their real CRDs.

use std::collections::HashMap;
use std::path::Path;

use sandbox::{Crds, Kind, Machine, Object, Options, Provider, World};
use serde_json::{Value, json};

use crate::support::{PRESERVE, Recorded, Site, TAINT, in_seconds, reference};

/// Creates the objects, owners first, in a world whose manager is paused. The last two are a machine and its Node.
async fn restore(world: &World, folder: &Path, files: &[(Kind, &str)]) -> Machine {
    world.pause_manager().await;
    let selector = world.node_selector();
    let (world_label, _) = selector.split_once('=').unwrap();
    let (mut uids, mut names) = (HashMap::new(), Vec::new());
    for &(kind, file) in files {
        let text = std::fs::read_to_string(folder.join(format!("objects/{file}.yaml"))).unwrap();
        let stored: Value = serde_saphyr::from_str(&text).unwrap();
        let owner = |owner: &Value| {
            let mut owner = owner.clone();
            owner["uid"] = Value::clone(uids.get(owner.text("/uid"))?);
            Some(owner)
        };
        let mut metadata = json!({
            "name": stored.name(),
            "labels": stored["metadata"]["labels"],
            "annotations": stored["metadata"]["annotations"],
            "ownerReferences": stored.owners().iter().filter_map(owner).collect::<Vec<_>>(),
        });
        metadata["labels"][world_label] = world.namespace().into();
        if stored.label("cluster.x-k8s.io/cluster-name").is_some() {
            metadata["labels"]["cluster.x-k8s.io/cluster-name"] = world.namespace().into();
        }
        let api = world.control().acting_as(&world.manager());
        let created = api.create(kind, json!({"metadata": metadata, "spec": stored["spec"]})).await.unwrap();
        api.patch_status(kind, stored.name(), json!({"status": stored["status"]})).await.unwrap();
        uids.insert(stored.uid().to_owned(), created["metadata"]["uid"].clone());
        names.push(stored.name().to_owned());
    }
    let (node, name) = (names.pop().unwrap(), names.pop().unwrap());
    Machine { name, node, pool: String::new(), zone: 1 }
}

async fn is_held_detached_and_deleted(options: Options, folder: &str, pool: &str, files: &[(Kind, &str)]) {
    let root = reference();
    let world = options.start().await;
    let machine = restore(&world, &root.join(folder), files).await;
    let before = world.machine(&machine).await;
    world.annotate_node(&machine, &[(PRESERVE, "when-failed")]).await;

    let site = Site::on(world, &[]).await;

    assert!(site.until_held(&machine).await.has_taint(TAINT));
    let held = site.machine(&machine).await;
    assert!(held.is_detached() && held.controller().is_none());
    assert_eq!(held.record()["pool"], pool);
    assert_eq!((&held["spec"], &held["status"]), (&before["spec"], &before["status"]));
    assert!(!site.manager_may_delete(&machine).await);
    site.release(&machine).await;
    site.until_machine(&machine, "is deleted", Value::is_null).await;
}

#[tokio::test]
#[ignore = "needs ../shared/reference"]
async fn a_failed_machine_of_mcm_0_61_is_held_detached_and_deleted() {
    let files = [
        (Kind::GARDENER_DEPLOYMENT, "machinedeployment"),
        (Kind::GARDENER_SET, "machineset"),
        (Kind::GARDENER_MACHINE, "machine-failed"),
        (Kind::NODE, "node-notready"),
    ];
    let options = Options { crds: Crds::Gardener061, ..Options::new(Provider::Gardener) };
    is_held_detached_and_deleted(options, "gardener-v0.61.3", "ghold", &files).await;
}

#[tokio::test]
#[ignore = "needs ../shared/reference"]
async fn a_failed_machine_of_cluster_api_is_held_detached_and_deleted() {
    let files = [
        (Kind::CAPI_DEPLOYMENT, "machinedeployment"),
        (Kind::CAPI_SET, "machineset"),
        (Kind::CAPI_MACHINE, "machine-failed"),
        (Kind::NODE, "node-failed"),
    ];
    is_held_detached_and_deleted(Options::new(Provider::ClusterApi), "cluster-api", "c2", &files).await;
}

#[tokio::test]
#[ignore = "needs ../shared/reference"]
async fn a_failed_claim_of_karpenter_is_held_detached_and_deleted() {
    let files = [(Kind::NODE_CLAIM, "nodeclaim-failed"), (Kind::NODE, "node-failed")];
    is_held_detached_and_deleted(Options::new(Provider::Karpenter), "karpenter", "k2b", &files).await;
}

#[tokio::test]
#[ignore = "needs ../shared/reference"]
async fn a_machine_that_mcm_0_62_preserves_is_adopted_with_its_deadline_and_its_condition() {
    let root = reference();
    let world = World::start(Provider::Gardener).await;
    let files = [(Kind::GARDENER_MACHINE, "machine-failed-native-preserved"), (Kind::NODE, "node-native-preserved")];
    let machine = restore(&world, &root.join("gardener-v0.62.1"), &files).await;
    let deadline = in_seconds(1800);
    let running = json!({"status": {"currentStatus": {"preserveExpiryTime": deadline}}});
    let mcm = world.control().acting_as(&world.manager());
    mcm.patch_status(Kind::GARDENER_MACHINE, &machine.name, running).await.unwrap();
    let before = world.node(&machine).await;

    let site = Site::on(world, &[]).await;

    let node = site.until_held(&machine).await;
    assert_eq!(node.expires_at(), Some(deadline));
    assert_eq!(node.condition("Preserved"), before.condition("Preserved"));
}
