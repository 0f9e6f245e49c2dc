//! Each way in which the guard can be out of force shows in a metric and in the log.

use sandbox::{Kind, Provider, World};
use serde_json::{Value, json};

use crate::support::Site;

async fn site() -> Site {
    Site::on(World::start(Provider::Gardener).await, &["--self-test-interval=1s"]).await
}

fn policy_name(site: &Site, part: &str) -> String {
    format!("machine-preserver.{}.{part}", site.namespace())
}

/// Waits until just these parts are out of force, and the log gives this problem for the first.
async fn until_broken(site: &Site, parts: &[&str], problem: &str) {
    let is_shown = async || {
        let metrics = site.controller.metrics().await;
        let broken = metrics.series("guard_in_force", &[]).into_iter().filter(|sample| sample.value < 1.0);
        let broken: Vec<_> = broken.map(|sample| sample.labels["guard"].as_str()).collect();
        broken.len() == parts.len() && parts.iter().all(|part| broken.contains(part))
    };
    site.eventually(&format!("{parts:?} are out of force"), is_shown).await;
    let tells = |line: &str| {
        let line: Value = serde_json::from_str(line).unwrap_or_default();
        let says = line["problem"].as_str().is_some_and(|said| said.contains(problem));
        line["level"] == "ERROR" && line["guard"] == parts[0] && says
    };
    site.eventually(&format!("the log says {problem:?}"), async || site.controller.logs().lines().any(tells)).await;
}

/// The real clock is every world's, so this one's deletion policy is pointed at other Leases.
async fn use_clock(site: &Site, identity: &str) {
    let selector = json!({"matchLabels": {"apiserver.kubernetes.io/identity": identity}});
    let patch = json!({"spec": {"paramRef": {"selector": selector}}});
    site.control().patch(Kind::ADMISSION_BINDING, &policy_name(site, "deletion"), patch).await.unwrap();
}

#[tokio::test]
async fn a_missing_policy_or_binding_is_reported() {
    let site = site().await;
    site.control().delete(Kind::ADMISSION_POLICY, &policy_name(&site, "node-requests")).await.unwrap();
    until_broken(&site, &["node-requests"], "policy or binding is missing").await;

    site.control().delete(Kind::ADMISSION_BINDING, &policy_name(&site, "machine-requests")).await.unwrap();
    until_broken(&site, &["machine-requests", "node-requests"], "policy or binding is missing").await;
}

#[tokio::test]
async fn a_stopped_or_missing_clock_is_reported_until_it_ticks_again() {
    let mut site = site().await;
    let name = format!("stopped-{}", site.namespace());
    let lease = json!({
        "metadata": {"name": name, "labels": {"apiserver.kubernetes.io/identity": name}},
        "spec": {"renewTime": "2020-01-01T00:00:00.000000Z"},
    });
    site.control().in_namespace("kube-system").create(Kind::LEASE, lease).await.unwrap();
    use_clock(&site, &name).await;
    until_broken(&site, &["clock"], "over a minute behind").await;

    use_clock(&site, "nobody").await;
    until_broken(&site, &["deletion", "clock", "subject"], "no API server identity Lease").await;

    use_clock(&site, "kube-apiserver").await;
    site.controller.until_guarding().await;
}

#[tokio::test]
async fn a_subject_that_does_not_exist_is_reported() {
    let site = site().await;
    site.control().delete(Kind::SERVICE_ACCOUNT, "machine-controller-manager").await.unwrap();
    until_broken(&site, &["subject"], "machine-controller-manager does not exist").await;
}

#[tokio::test]
async fn a_subject_that_may_not_delete_machines_is_reported() {
    let site = site().await;
    let (control, name) = (site.control(), policy_name(&site, "deletion"));
    let bystander = json!({"metadata": {"name": "bystander"}});
    control.in_namespace("kube-system").apply(Kind::SERVICE_ACCOUNT, bystander).await.unwrap();
    let spec = control.get(Kind::ADMISSION_POLICY, &name).await.unwrap().unwrap()["spec"].to_string();

    for subject in ["system:serviceaccount:kube-system:bystander", "mcm-typo", "group:nobody"] {
        let spec: Value = serde_json::from_str(&spec.replace(&site.manager().user, subject)).unwrap();
        control.patch(Kind::ADMISSION_POLICY, &name, json!({"spec": spec})).await.unwrap();

        until_broken(&site, &["subject"], &format!("{subject} may not delete machines")).await;
    }
}
