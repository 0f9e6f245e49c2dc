//! What a hold leaves on Karpenter's Nodes, and what Karpenter makes of it.

use std::time::Duration;

use sandbox::{Act, Identity, Kind, Launch, Machine, Object, Pool, Provider};
use serde_json::{Value, json};

use crate::support::{FOR, PRESERVE, Site, TAINT};

const NODE_POOL: &str = "karpenter.sh/nodepool";
const TERMINATION: &str = "karpenter.sh/nodeclaim-termination-timestamp";
const ACCELERATOR: &str = "AcceleratedHardwareReady";
const STORAGE: &str = "StorageReady";

/// The keys of the labels and annotations that a request or a hold puts on an object.
fn traces(object: &Value) -> Vec<&String> {
    let maps = ["labels", "annotations"].into_iter().filter_map(|field| object["metadata"][field].as_object());
    let is_trace = |key: &&String| key.starts_with("machine-preserver.io/") || key.starts_with("karpenter.sh/do-not-");
    maps.flat_map(|map| map.keys()).filter(is_trace).collect()
}

/// Holds a claim by a request on it, and only then lets its Node register.
async fn hold_before_registration(site: &Site) -> Machine {
    let machine = site.create_pool(Pool { launch: Launch::NoNode, ..Pool::new("late", 1) }).await.remove(0);
    site.annotate_machine(&machine, &[(PRESERVE, "now"), (FOR, "8h")]).await;
    site.until_machine(&machine, "is held", Object::is_held).await;
    site.eventually("it has a VM", async || site.vm_exists(&machine)).await;
    site.reboot(&machine).await;
    site.until_held(&machine).await;
    machine
}

#[tokio::test]
async fn a_failed_node_that_is_ready_is_without_its_pool_label_only_while_it_blocks_a_repair() {
    let site = Site::start(Provider::Karpenter).await;
    let [held, unasked, _] = site.pool("web").await;
    site.arm(&held).await;
    site.fail_condition(&held, STORAGE).await;
    site.until_detached_and_drained(&held).await;
    let is_labelled = async || site.node(&held).await.label(NODE_POOL) == Some("web");
    site.stays("the held node keeps its label", is_labelled).await;

    // Two unhealthy nodes of four are over Karpenter's limit. It is paused, so that the label stays off to be seen.
    site.pause_manager().await;
    site.fail(&unasked).await;
    site.until_node(&held, "has lost its label", |node| node.label(NODE_POOL).is_none()).await;
    site.resume_manager();

    site.until_gone(&unasked).await;
    site.eventually("the held node has its label again", is_labelled).await;
    site.stay_held(&[&held]).await;
}

#[tokio::test]
async fn a_release_on_the_claim_also_removes_what_karpenter_copied_to_the_node() {
    let site = Site::start(Provider::Karpenter).await;
    let machine = hold_before_registration(&site).await;

    site.unannotate_machine(&machine, &[PRESERVE]).await;

    site.until_ended(&machine, "Released").await;
    site.until_node(&machine, "has no trace of the hold", |node| traces(node).is_empty()).await;
    site.stays_unheld(&machine).await;
}

#[tokio::test]
async fn a_length_that_karpenter_copied_to_the_node_does_not_outlast_a_shorter_one_on_the_claim() {
    let site = Site::start(Provider::Karpenter).await;
    let machine = hold_before_registration(&site).await;

    site.annotate_machine(&machine, &[(FOR, "1s")]).await;

    site.until_ended(&machine, "Expired").await;
    site.until_node(&machine, "has no trace of the hold", |node| traces(node).is_empty()).await;
    site.stays_unheld(&machine).await;
}

#[tokio::test]
async fn a_ready_node_that_was_given_up_recovers_only_when_no_condition_is_bad() {
    let mut site = Site::start(Provider::Karpenter).await;
    let [machine] = site.pool("gpu").await;
    site.set_policy("quick", json!({"pools": ["gpu"], "recoveryGrace": "0s"})).await;
    site.arm(&machine).await;
    site.controller.kill();
    site.fail_condition(&machine, ACCELERATOR).await;
    site.until_observed(&machine, Act::DeleteRefused).await;
    site.controller.restart().await;
    site.until_node(&machine, "is held and tainted", |node| node.is_held() && node.has_taint(TAINT)).await;
    // Transition times are whole seconds, and a healing counts only if it is later than the giving up.
    let given_up = site.machine(&machine).await.annotation(TERMINATION).unwrap().parse::<jiff::Timestamp>().unwrap();
    site.eventually("a second has passed", async || jiff::Timestamp::now() > given_up + Duration::from_secs(1)).await;

    site.set_condition(&machine, STORAGE, "False").await;
    site.set_condition(&machine, ACCELERATOR, "True").await;

    site.stay_held(&[&machine]).await;
    assert!(site.node(&machine).await.has_taint(TAINT));
    assert_eq!(site.told(&machine, "MachineRecovered").await, 0);

    site.set_condition(&machine, STORAGE, "True").await;
    site.until_ended(&machine, "Recovered").await;
}

#[tokio::test]
async fn a_failed_hold_in_a_static_pool_is_told_that_it_is_not_replaced() {
    let site = Site::start(Provider::Karpenter).await;
    let machines = site.create_static_pool(Pool::new("fixed", 2)).await;
    let held = &machines[0];

    site.hold_failed(held).await;

    site.until_warned(held, "NotReplaced").await;
    site.until_observed(held, Act::DeleteRefused).await;
    site.stay_held(&[held]).await;
    assert_eq!(site.machines("fixed").await, machines);

    site.release(held).await;
    site.until_gone(held).await;
    assert_eq!(site.until_replaced(held).await.len(), 2);
}

#[tokio::test]
async fn the_guard_refuses_karpenter_under_each_of_its_usual_identities() {
    let site = Site::start(Provider::Karpenter).await;
    let [held, unasked] = site.pool("web").await;
    site.hold(&held).await;
    let auto_mode = Identity::user("arn:aws:sts::111122223333:assumed-role/AWSServiceRoleForAmazonEKS/karpenter");

    for identity in [
        Identity::service_account("kube-system", "karpenter-sa"),
        Identity::service_account("karpenter", "karpenter"),
        auto_mode.in_group("eks:managed"),
    ] {
        let karpenter = site.control().acting_as(&identity.clone().with_all_rights());
        let delete = async |name| karpenter.delete_with(Kind::NODE_CLAIM, name, json!({"dryRun": ["All"]})).await;
        assert!(delete(&held.name).await.is_err_and(|error| error.is_refusal()), "{identity:?}");
        assert!(delete(&unasked.name).await.is_ok(), "{identity:?}");
    }
}
