//! What counts as the end of a request, and what goes with it.

use sandbox::{Identity, Kind, Machine, Object};
use serde_json::{Value, json};

use super::gardener;
use crate::support::{DRAIN, FOR, OWNER, PRESERVE, REASON, Recorded, Site, UNTIL, in_seconds};

#[tokio::test]
async fn the_terms_of_a_released_request_go_with_it_and_the_next_hold_has_the_pools() {
    let site = Site::start(gardener()).await;
    let machines = site.singles(["held", "armed", "on-machine"]).await;
    let [held, armed, on_machine] = &machines;
    site.set_policy("all", json!({"timeout": "5h"})).await;
    let until = in_seconds(3600).to_string();
    let terms = [(FOR, "2h"), (UNTIL, &until), (OWNER, "ann"), (REASON, "slow disk"), (DRAIN, "never")];
    site.annotate_node(held, &terms).await;
    site.hold(held).await;
    site.annotate_node(armed, &terms).await;
    site.arm(armed).await;
    site.annotate_machine(on_machine, &[&terms[..], &[(PRESERVE, "now")]].concat()).await;
    site.until_held(on_machine).await;

    site.release(held).await;
    site.release(armed).await;
    site.unannotate_machine(on_machine, &[PRESERVE]).await;

    for machine in &machines {
        site.until_unmarked(machine).await;
        let node = site.fail_held(machine).await;
        assert_eq!(node.length().as_hours(), 5, "{machine}");
        for object in [node, site.machine(machine).await] {
            assert!(terms.iter().all(|(key, _)| object.annotation(key).is_none()), "{}", object["metadata"]);
        }
        site.until_event(machine, "Drained").await;
    }
}

#[tokio::test]
async fn a_cordon_hold_outlasts_its_node_registering_anew_without_the_cordon() {
    let (site, [machine]) = Site::gardener().await;
    site.set_policy("all", json!({"cordonedMax": 1})).await;
    site.cordon(&machine).await;
    let before = site.until_held(&machine).await;
    site.pause_manager().await;

    site.vanish(Kind::NODE, &machine.node).await;
    site.reboot(&machine).await;

    site.until_node(&machine, "has registered anew", |node| !node.is_null() && !node.is_cordoned()).await;
    site.stay_held(&[&machine]).await;
    assert_eq!(site.until_held(&machine).await.expires_at(), before.expires_at());
}

#[tokio::test]
async fn a_now_on_a_node_without_a_machine_is_marked_as_refused_and_blocks_no_autoscaler() {
    let site = Site::start(gardener()).await;
    let check = async |name: &str, mut labels: Value| {
        let name = format!("{}-{name}", site.namespace());
        labels["sandbox.test/world"] = site.namespace().into();
        let node = json!({"metadata": {"name": name, "labels": labels}});
        site.target().acting_as(&Identity::kubelet(&name)).create(Kind::NODE, node).await.unwrap();
        let stranger = Machine { name: name.clone(), node: name, pool: String::new(), zone: 1 };

        site.request(&stranger, "now").await;
        site.eventually("the autoscaler may go on", async || site.autoscaler_may_taint(&stranger).await).await;
        assert_eq!(site.node(&stranger).await.state(), "refused");

        site.release(&stranger).await;
        site.until_node(&stranger, "has lost the mark", |node| !node.is_null() && node.state().is_empty()).await;
    };
    tokio::join!(check("stranger", json!({})), check("lookalike", json!({"worker.gardener.cloud/pool": "web"})));
}
