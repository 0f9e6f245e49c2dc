//! A program's cordon takes no slot that is meant for a person's.

use sandbox::{Api, ApiResult, Identity, Kind, Machine, Object, Options, Provider};
use serde_json::json;

use crate::support::{Recorded, Site};

async fn set_cordon(api: &Api, machine: &Machine, writer: &str, is_cordoned: bool) -> ApiResult {
    let patch = json!({"spec": {"unschedulable": is_cordoned.then_some(true)}});
    api.patch(Kind::NODE, &format!("{}?fieldManager={writer}", machine.node), patch).await
}

#[tokio::test]
async fn a_reboot_daemons_cordon_leaves_the_slot_to_a_person_whatever_tool_they_use() {
    let site = Site::start(Options::new(Provider::Nodes).no_scale_down()).await;
    let [rebooted, by_k9s, by_console] = site.pool("web").await;
    site.set_policy("all", json!({"cordonedMax": 2})).await;

    set_cordon(site.target(), &rebooted, "kured", true).await.unwrap();
    site.stays_unheld(&rebooted).await;

    for (machine, writer) in [(&by_k9s, "k9s"), (&by_console, "Mozilla")] {
        set_cordon(site.target(), machine, writer, true).await.unwrap();
        assert_eq!(site.until_held(machine).await.record()["trigger"], "cordon");
    }
}

#[tokio::test]
async fn a_node_may_lift_its_own_cordon_but_not_a_persons() {
    let site = Site::start(Options::new(Provider::Nodes).no_scale_down()).await;
    let [unheld, held, by_person] = site.pool("web").await;
    site.set_policy("all", json!({"cordonedMax": 1})).await;
    let itself = async |machine: &Machine, is_cordoned| {
        set_cordon(&site.target().acting_as(&Identity::kubelet(&machine.node)), machine, "kubelet", is_cordoned).await
    };

    itself(&unheld, true).await.unwrap();
    site.stays_unheld(&unheld).await;
    itself(&unheld, false).await.unwrap();

    site.hold(&held).await;
    itself(&held, true).await.unwrap();
    let is_noted = |node: &serde_json::Value| node.annotation("machine-preserver.io/program-cordon").is_some();
    site.until_node(&held, "knows whose cordon it has", is_noted).await;
    itself(&held, false).await.unwrap();
    site.stay_held(&[&held]).await;

    set_cordon(site.target(), &by_person, "kubectl", true).await.unwrap();
    site.until_held(&by_person).await;
    assert!(itself(&by_person, false).await.unwrap_err().is_refusal());
}
