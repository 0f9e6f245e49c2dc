//! How requests are read, and what they do.

use jiff::SignedDuration;
use sandbox::{Identity, Kind, Launch, Machine, Object, Options, Pool, Provider};
use serde_json::{Value, json};

use super::set_phase;
use crate::support::{FOR, MCM_PRESERVE, PRESERVE, Recorded, Site, UNTIL, in_seconds};

#[tokio::test]
async fn requests_are_read_as_people_type_them_on_either_object() {
    let cases: [(&[_], _); 8] = [
        (&[(PRESERVE, " NOW ")], "held"),
        (&[(MCM_PRESERVE, "True")], "held"),
        (&[(PRESERVE, "When_Failed")], "armed"),
        (&[(MCM_PRESERVE, "when-failed")], "armed"),
        (&[("node.machine.sapcloud.io/preserve-when-failed", "true")], "armed"),
        (&[(PRESERVE, ""), (MCM_PRESERVE, "now")], "held"),
        (&[(PRESERVE, "false"), (MCM_PRESERVE, "now")], ""),
        (&[(PRESERVE, ""), (FOR, "1h")], ""),
    ];
    let (site, machines) = Site::gardener::<16>().await;
    for ((annotations, _), pair) in cases.iter().zip(machines.chunks(2)) {
        site.annotate_node(&pair[0], annotations).await;
        site.annotate_machine(&pair[1], annotations).await;
    }

    for ((_, state), pair) in cases.iter().zip(machines.chunks(2)) {
        for machine in pair {
            site.until_node(machine, &format!("is {state:?}"), |node| node.state() == *state).await;
            assert_eq!(site.machine(machine).await.state(), *state);
        }
    }
    site.until_looked().await;
    assert!(machines[12..].iter().all(|machine| site.writes_to(machine).is_empty()));
}

#[tokio::test]
async fn lengths_are_read_as_people_type_them() {
    let cases = [("", 72 * 60), ("90m", 90), ("72h0m0s", 72 * 60), (" 3D ", 72 * 60), ("1.5h", 90)];
    let (site, machines) = Site::gardener::<5>().await;
    for (machine, (length, minutes)) in machines.iter().zip(cases) {
        site.annotate_node(machine, &[(PRESERVE, "now"), (FOR, length)]).await;
        assert_eq!(site.until_held(machine).await.length(), SignedDuration::from_mins(minutes), "{length:?}");
    }
}

#[tokio::test]
async fn changing_for_or_until_moves_a_running_hold_and_until_wins() {
    let (site, [machine]) = Site::gardener().await;
    let start = site.hold(&machine).await.start();
    let until = in_seconds(7200);
    let in_tokyo = until.display_with_offset(jiff::tz::offset(9)).to_string();
    let hours = SignedDuration::from_hours;

    for (key, value, deadline, event) in [
        (FOR, "100h", start + hours(100), "HoldExtended"),
        (FOR, "1h", start + hours(1), "HoldShortened"),
        (UNTIL, &in_tokyo, until, "HoldExtended"),
    ] {
        site.annotate_node(&machine, &[(key, value)]).await;
        let node = site.until_node(&machine, "has moved", |node| node.expires_at() == Some(deadline)).await;
        assert_eq!(node.start(), start);
        site.until_told(&machine, event, &format!("to {deadline}")).await;
    }
}

#[tokio::test]
async fn the_event_names_the_owner_and_the_reason_without_control_characters() {
    let (site, [machine]) = Site::gardener().await;
    let (owner, reason) = ("machine-preserver.io/owner", "machine-preserver.io/reason");
    site.annotate_machine(&machine, &[(PRESERVE, "now"), (owner, "night shift"), (reason, "disk\u{1b}[2J läuft voll")])
        .await;

    let event = site.until_told(&machine, "HoldStarted", "night shift").await;

    assert!(event.text("/message").contains("läuft voll") && !event.text("/message").contains('\u{1b}'), "{event}");
    site.eventually("the Machine has the Event too", async || !site.events_of(&machine.name).await.is_empty()).await;
}

#[tokio::test]
async fn a_machine_that_never_got_a_node_can_be_held_replaced_and_released() {
    let site = Site::start(Options::new(Provider::Gardener).no_creation_timeout()).await;
    let machine = site.create_pool(Pool { launch: Launch::NoNode, ..Pool::new("web", 1) }).await.remove(0);
    site.until_machine(&machine, "has a VM", |object| object.phase() == "Pending").await;
    site.update_pool("web", |pool| pool.launch = Launch::Normal).await;
    site.annotate_machine(&machine, &[(PRESERVE, "when-failed")]).await;

    set_phase(&site, &machine, "Failed", 0).await;

    site.until_event(&machine, "HoldStarted").await;
    site.until_replaced(&machine).await;
    site.stay_held(&[&machine]).await;
    site.unannotate_machine(&machine, &[PRESERVE]).await;
    site.until_gone(&machine).await;
}

#[tokio::test]
async fn a_request_from_the_node_template_has_one_hold_and_is_then_spent() {
    let site = Site::start(Provider::Gardener).await;
    let machine = site.create_pool(Pool::new("web", 1).annotated(PRESERVE, "now").annotated(FOR, "2s")).await.remove(0);

    site.until_ended(&machine, "Expired").await;

    site.until_quiet(&machine).await;
    let node = site.node(&machine).await;
    assert!(!node.is_held() && node.annotation(PRESERVE) == Some("now"));
    assert_eq!(site.told(&machine, "HoldStarted").await, 1);
}

#[tokio::test]
async fn a_request_goes_on_while_its_node_is_absent_and_when_it_registers_anew() {
    let (site, [machine]) = Site::gardener().await;
    let before = site.hold(&machine).await;
    site.until_quiet(&machine).await;
    site.pause_manager().await;

    site.vanish(Kind::NODE, &machine.node).await;
    site.stay_held(&[&machine]).await;
    site.reboot(&machine).await;

    let after = site.until_held(&machine).await;
    assert_ne!(after.uid(), before.uid());
    assert_eq!(after.expires_at(), before.expires_at());
}

#[tokio::test]
async fn a_now_on_a_node_without_a_machine_is_marked_as_refused_and_blocks_no_autoscaler() {
    let site = Site::start(Provider::Gardener).await;
    let check = async |name: &str, mut labels: Value| {
        let name = format!("{}-{name}", site.namespace());
        labels["sandbox.test/world"] = site.namespace().into();
        let node = json!({"metadata": {"name": name, "labels": labels}});
        site.target().acting_as(&Identity::kubelet(&name)).create(Kind::NODE, node).await.unwrap();
        let stranger = Machine { name: name.clone(), node: name, pool: String::new(), zone: 1 };

        site.request(&stranger, "now").await;
        site.eventually("the autoscaler may go on", async || site.autoscaler_may_taint(&stranger).await).await;
        let node = site.node(&stranger).await;
        assert!(node.state() == "refused" && !node.is_held(), "{node}");
        site.until_told(&stranger, "HoldRefused", "NoMachine").await;

        site.release(&stranger).await;
        site.until_node(&stranger, "has lost the mark", |node| !node.is_null() && node.state().is_empty()).await;
    };
    tokio::join!(check("stranger", json!({})), check("lookalike", json!({"worker.gardener.cloud/pool": "web"})));
}
