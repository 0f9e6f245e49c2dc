//! Whom the guard refuses, and for how long.

use futures::StreamExt;
use sandbox::{Act, Identity, Kind, Machine, Object, Options, Provider};
use serde_json::json;

use super::set_phase;
use crate::support::{DRAIN, FOR, FULL_LENGTH, MCM_PRESERVE, PRESERVE, RECORD, Site, UNTIL, in_seconds, refusal};

#[tokio::test]
async fn only_the_pool_manager_is_refused_and_only_for_a_held_machine() {
    let (site, [held, armed, other]) = Site::gardener().await;
    site.hold(&held).await;
    site.arm(&armed).await;
    let delete_as = async |identity: Identity| {
        let dry_run = json!({"dryRun": ["All"]});
        site.control().acting_as(&identity).delete_with(Kind::GARDENER_MACHINE, &held.name, dry_run).await
    };

    assert!(refusal(delete_as(site.manager()).await).contains("this machine is held"));
    delete_as(Identity::user("operator").with_all_rights()).await.unwrap();
    delete_as(Identity::garbage_collector()).await.unwrap();
    assert!(site.manager_may_delete(&armed).await && site.manager_may_delete(&other).await);
}

#[tokio::test]
async fn a_machine_labelled_force_deletion_is_never_refused() {
    let (site, [machine]) = Site::gardener().await;
    site.hold(&machine).await;

    for (value, allowed) in [("False", false), ("True", true)] {
        site.patch_machine(&machine, json!({"metadata": {"labels": {"force-deletion": value}}})).await;
        assert_eq!(site.manager_may_delete(&machine).await, allowed);
    }
}

#[tokio::test]
async fn an_unreadable_request_is_refused_with_what_would_be_accepted() {
    let (site, [machine]) = Site::gardener().await;
    let essay = "x".repeat(1025);
    for (key, value, accepted) in [
        (PRESERVE, "yes", "now, when-failed or false"),
        (MCM_PRESERVE, "when-faild", "now, when-failed or false"),
        (FOR, "3", "such as 90m"),
        (FOR, "0s", "above zero"),
        (FOR, "-1h", "above zero"),
        (UNTIL, "tomorrow", "RFC 3339"),
        (UNTIL, "2031-01-01T09:00:00", "with its zone"),
        (DRAIN, "maybe", "evict, force or never"),
        ("machine-preserver.io/reason", &essay, "at most 1 KiB"),
    ] {
        for (kind, name) in [(Kind::NODE, &machine.node), (Kind::GARDENER_MACHINE, &machine.name)] {
            let message = refusal(site.control().annotate(kind, name, &[(key, Some(value))]).await);
            assert!(message.contains(key) && message.contains(accepted), "{message}");
        }
    }
}

#[tokio::test]
async fn a_kubelet_cannot_release_its_node_but_can_report_on_it() {
    let (site, [machine]) = Site::gardener().await;
    site.cordon(&machine).await;
    site.hold(&machine).await;
    let kubelet = site.target().acting_as(&Identity::kubelet(&machine.node));

    for patch in [
        json!({"metadata": {"annotations": {PRESERVE: null}}}),
        json!({"metadata": {"annotations": {MCM_PRESERVE: "false"}}}),
        json!({"metadata": {"annotations": {FOR: "1s"}}}),
        json!({"metadata": {"annotations": {RECORD: "{}"}}}),
        json!({"metadata": {"labels": {"machine-preserver.io/preserved": null}}}),
    ] {
        assert!(refusal(kubelet.patch(Kind::NODE, &machine.node, patch.clone()).await).contains("kubelet"));
        assert!(refusal(kubelet.patch_status(Kind::NODE, &machine.node, patch).await).contains("kubelet"));
    }
    refusal(kubelet.patch(Kind::NODE, &machine.node, json!({"spec": {"unschedulable": null}})).await);
    refusal(kubelet.set_node_condition(&machine.node, json!({"type": "Preserved", "status": "False"})).await);

    kubelet.annotate(Kind::NODE, &machine.node, &[("csi.volume.kubernetes.io/nodeid", Some("{}"))]).await.unwrap();
    site.set_condition(&machine, "DiskPressure", "True").await;
    site.stay_held(&[&machine]).await;
}

#[tokio::test]
async fn gardeners_node_agent_cannot_release_its_node_either() {
    let (site, [machine]) = Site::gardener().await;
    site.hold(&machine).await;
    let with_certificate = Identity::user(&format!("gardener.cloud:node-agent:machine:{}", machine.name));
    let with_token = Identity::service_account("kube-system", "gardener-node-agent");

    for agent in [with_certificate.in_group("gardener.cloud:node-agents"), with_token] {
        let agent = site.target().acting_as(&agent.with_all_rights());
        refusal(agent.annotate(Kind::NODE, &machine.node, &[(PRESERVE, None)]).await);
        agent.annotate(Kind::NODE, &machine.node, &[("checksum/cloud-config-data", Some("1"))]).await.unwrap();
    }
}

#[tokio::test]
async fn the_autoscalers_taint_is_refused_on_a_node_that_is_held_or_asks_for_now() {
    let (mut site, [held, asking, armed, other]) = Site::gardener().await;
    site.hold(&held).await;
    site.arm(&armed).await;
    site.controller.kill();
    site.annotate_node(&asking, &[(MCM_PRESERVE, " Now")]).await;

    for (machine, allowed) in [(&held, false), (&asking, false), (&armed, true), (&other, true)] {
        assert_eq!(site.autoscaler_may_taint(machine).await, allowed, "{machine}");
    }
}

#[tokio::test]
async fn without_the_controller_a_failure_is_guarded_for_five_minutes_or_the_length_requested() {
    let (mut site, [unasked, armed]) = Site::gardener().await;
    site.annotate_node(&armed, &[(FOR, "1h")]).await;
    site.arm(&armed).await;
    site.controller.kill();
    site.pause_manager().await;

    for (machine, phase, minutes, allowed) in [
        (&unasked, "Unknown", 0, true),
        (&unasked, "Failed", 3, false),
        (&unasked, "Failed", 6, true),
        (&armed, "Unknown", 0, false),
        (&armed, "CrashLoopBackOff", 0, false),
        (&armed, "Failed", 58, false),
        (&armed, "Failed", 61, true),
    ] {
        set_phase(&site, machine, phase, minutes * 60).await;
        assert_eq!(site.manager_may_delete(machine).await, allowed, "{machine}, {phase} for {minutes} minutes");
    }
}

#[tokio::test]
async fn without_the_controller_the_guard_of_a_hold_lapses_at_its_deadline() {
    let (mut site, [short, long]) = Site::gardener().await;
    site.hold(&long).await;
    site.hold(&short).await;
    site.backdate(&[&short], FULL_LENGTH - jiff::SignedDuration::from_secs(5)).await;
    let deadline = site.machine(&short).await.expires_at().unwrap();

    site.eventually("the guard has lapsed", async || site.manager_may_delete(&short).await).await;

    assert!(in_seconds(0) >= deadline);
    assert!(site.machine(&short).await.is_held() && site.autoscaler_may_taint(&short).await);
    assert!(!site.manager_may_delete(&long).await && !site.autoscaler_may_taint(&long).await);
}

#[tokio::test]
async fn request_failure_and_delete_back_to_back_lose_none_of_thirty() {
    let (site, machines) = Site::gardener::<30>().await;
    site.pause_manager().await;
    let mcm = site.control().acting_as(&site.manager());

    let race = async |machine: &Machine| {
        site.request(machine, "when-failed").await;
        set_phase(&site, machine, "Failed", 0).await;
        refusal(mcm.delete(Kind::GARDENER_MACHINE, &machine.name).await);
        site.until_machine(machine, "is held", Object::is_held).await;
        refusal(mcm.delete(Kind::GARDENER_MACHINE, &machine.name).await);
    };
    futures::stream::iter(&machines).for_each_concurrent(4, race).await;

    let kept = site.machine_objects().await.into_iter().filter(|machine| machine.is_held() && !machine.is_deleting());
    assert_eq!(kept.count(), 30);
}

#[tokio::test]
async fn a_when_failed_request_saves_an_unhealthy_machine_from_scale_down() {
    let site = Site::start(Options::new(Provider::Gardener).no_health_timeout()).await;
    let [sick, _] = site.pool("web").await;
    site.arm(&sick).await;
    site.fail(&sick).await;
    site.until_machine(&sick, "is unhealthy", |machine| machine.phase() == "Unknown").await;
    site.stays_unheld(&sick).await;

    site.scale("web", 1).await;

    site.until_held(&sick).await;
    site.until_replaced(&sick).await;
    assert_eq!(site.observed(&sick, Act::Deleted), 0);
}
