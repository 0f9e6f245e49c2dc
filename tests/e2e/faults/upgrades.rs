//! What one release writes, the next finds. A change to it must show in review, and must move no running hold.

use std::fmt::Write;

use jiff::SignedDuration;
use sandbox::{Exchange, Object, Provider, Workload, World};
use serde_json::Value;

use super::portrait::{Names, unfolded};
use crate::support::{FOR, PREFER_NO_SCHEDULE, PRESERVE, RECORD, Recorded, Site, in_seconds};

/// A write as the golden file shows it.
fn show(write: &Exchange) -> String {
    if write.concerns("events") {
        let [kind, subject, reason, message] =
            ["/type", "/involvedObject/kind", "/reason", "/message"].map(|field| write.body.text(field));
        return format!("{kind} {reason} on the {subject}: {message}");
    }
    let mut body = unfolded(write.body.clone());
    for pointer in ["/metadata/resourceVersion", "/preconditions/resourceVersion"] {
        if let Some(version) = body.pointer_mut(pointer) {
            *version = "$VERSION".into();
        }
    }
    format!("{} {}\n{body:#}", write.method, write.path())
}

/// After a deliberate change, run this with `INSTA_UPDATE=always` and review the difference.
#[tokio::test]
async fn the_writes_of_a_standard_life_cycle_are_those_of_the_golden_file() {
    let (site, proxy) = &Site::behind_proxy(Provider::Gardener).await;
    let [machine] = site.zoned_pool("web").await;
    let names = Names::of(site, &machine).await;
    site.create_pod(&machine, "app", Workload::Bare).await;

    let (owner, reason) = (("machine-preserver.io/owner", "on-call"), ("machine-preserver.io/reason", "disk errors"));
    site.annotate_node(&machine, &[(PRESERVE, "when-failed"), (FOR, "4h"), owner, reason]).await;
    site.until_armed(&machine).await;
    site.fail(&machine).await;
    site.until_detached_and_drained(&machine).await;
    site.until_replaced(&machine).await;
    // The pool manager would race with the last writes.
    site.pause_manager().await;
    site.release(&machine).await;
    site.eventually("the machine is let go", async || site.machine(&machine).await.record()["state"] == "let-go").await;
    site.until_event(&machine, "HoldEnded").await;

    // Each of these has its own order, but they overlap.
    let strands: [(&str, &[&str]); 3] =
        [("Machine and Node", &["machines", "nodes"]), ("Pods", &["pods"]), ("Events", &["events"])];
    let mut golden = String::new();
    for (title, resources) in strands {
        writeln!(golden, "# {title}\n").unwrap();
        for write in proxy.log().iter().filter(|write| write.is_write() && write.code != Some(409)) {
            if resources.iter().any(|resource| write.concerns(resource)) {
                writeln!(golden, "{}\n", names.hide(&show(write))).unwrap();
            }
        }
    }
    insta::with_settings!({snapshot_path => "golden", prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!("life-cycle", golden);
    });
}

/// Records, and the patches that leave a Machine and its Node as the first release did. They are never updated.
const VERSION_1: [&str; 3] = [
    include_str!("golden/v1-armed.json"),
    include_str!("golden/v1-healthy.json"),
    include_str!("golden/v1-detached.json"),
];

#[tokio::test]
async fn a_controller_that_starts_over_version_1_holds_rewrites_their_records_and_moves_no_deadline() {
    let world = World::start(Provider::Gardener).await;
    let [armed, healthy, detached] = world.zoned_pool("web").await;
    let start = in_seconds(-3600);
    let deadline = start + SignedDuration::from_hours(4);
    for (machine, stored) in [&armed, &healthy, &detached].into_iter().zip(VERSION_1) {
        let stored = Names::of(&world, machine).await.fill_in(stored);
        let mut stored: Value = serde_json::from_str(
            &stored.replace("$START", &start.to_string()).replace("$DEADLINE", &deadline.to_string()),
        )
        .unwrap();
        for object in ["machine", "node"] {
            stored[object]["metadata"]["annotations"][RECORD] = stored["record"].to_string().into();
        }
        world.patch_machine(machine, stored["machine"].take()).await;
        world.patch_node(machine, stored["node"].take()).await;
        if stored["condition"].is_object() {
            world.target().set_node_condition(&machine.node, stored["condition"].take()).await.unwrap();
        }
    }
    world.fail(&detached).await;
    world.until_replaced(&detached).await;
    world.eventually("the machine has failed", async || world.machine(&detached).await.phase() == "Failed").await;

    let Site { controller, world } = &Site::on(world, &[]).await;
    for machine in [&armed, &healthy, &detached] {
        let is_rewritten = async || {
            [world.machine(machine).await, world.node(machine).await].iter().all(|it| it.record()["version"] == 2)
        };
        world.eventually("both objects have today's record", is_rewritten).await;
    }
    assert!(world.node(&detached).await.has_taint(PREFER_NO_SCHEDULE));
    assert!(!world.manager_may_delete(&healthy).await);

    world.until_looked().await;
    let metrics = controller.metrics().await;
    for machine in [&healthy, &detached] {
        let expiry = metrics.count("hold_expiry_timestamp_seconds", &[("machine", &machine.name)]);
        assert_eq!(i64::try_from(expiry), Ok(deadline.as_second()));
        assert!(world.node_events(machine).await.is_empty());
    }
    world.release(&detached).await;
    world.until_gone(&detached).await;
}
