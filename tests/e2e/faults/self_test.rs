//! Each way in which the guard can be out of force shows in a metric and in the log.

use sandbox::{Controller, Kind, Provider, World};
use serde_json::{Value, json};

use crate::CONTROLLER;

struct Guard {
    controller: Controller,
    world: World,
}

impl Guard {
    async fn in_force() -> Self {
        let world = World::start(Provider::Gardener).await;
        Self { controller: world.controller(CONTROLLER).args(&["--self-test-interval", "1s"]).start().await, world }
    }

    fn name(&self, part: &str) -> String {
        format!("machine-preserver.{}.{part}", self.world.namespace())
    }

    /// Waits until just these parts are out of force, and the log gives this problem for the first.
    async fn until_broken(&self, parts: &[&str], problem: &str) {
        let is_shown = async || {
            let metrics = self.controller.metrics().await;
            let broken = metrics.series("guard_in_force", &[]).into_iter().filter(|sample| sample.value < 1.0);
            let broken: Vec<_> = broken.map(|sample| sample.labels["guard"].as_str()).collect();
            broken.len() == parts.len() && parts.iter().all(|part| broken.contains(part))
        };
        self.world.eventually(&format!("{parts:?} are out of force"), is_shown).await;
        let tells = |line: &str| {
            let line: Value = serde_json::from_str(line).unwrap_or_default();
            let says = line["problem"].as_str().is_some_and(|said| said.contains(problem));
            line["level"] == "ERROR" && line["guard"] == parts[0] && says
        };
        self.world
            .eventually(&format!("the log says {problem:?}"), async || self.controller.logs().lines().any(tells))
            .await;
    }

    /// The real clock is every world's, so this one's deletion policy is pointed at other Leases.
    async fn use_clock(&self, identity: &str) {
        let selector = json!({"matchLabels": {"apiserver.kubernetes.io/identity": identity}});
        let patch = json!({"spec": {"paramRef": {"selector": selector}}});
        self.world.control().patch(Kind::ADMISSION_BINDING, &self.name("deletion"), patch).await.unwrap();
    }
}

#[tokio::test]
async fn a_missing_policy_or_binding_is_reported() {
    let guard = Guard::in_force().await;
    guard.world.control().delete(Kind::ADMISSION_POLICY, &guard.name("node-requests")).await.unwrap();
    guard.until_broken(&["node-requests"], "policy or binding is missing").await;

    guard.world.control().delete(Kind::ADMISSION_BINDING, &guard.name("machine-requests")).await.unwrap();
    guard.until_broken(&["machine-requests", "node-requests"], "policy or binding is missing").await;
}

#[tokio::test]
async fn a_stopped_or_missing_clock_is_reported_until_it_ticks_again() {
    let mut guard = Guard::in_force().await;
    let name = format!("stopped-{}", guard.world.namespace());
    let lease = json!({
        "metadata": {"name": name, "labels": {"apiserver.kubernetes.io/identity": name}},
        "spec": {"renewTime": "2020-01-01T00:00:00.000000Z"},
    });
    guard.world.control().in_namespace("kube-system").create(Kind::LEASE, lease).await.unwrap();
    guard.use_clock(&name).await;
    guard.until_broken(&["clock"], "behind the time there").await;

    guard.use_clock("nobody").await;
    guard.until_broken(&["deletion", "clock", "subject"], "no API server identity Lease").await;

    guard.use_clock("kube-apiserver").await;
    guard.controller.until_guarding().await;
}

#[tokio::test]
async fn a_subject_that_does_not_exist_is_reported() {
    let guard = Guard::in_force().await;
    guard.world.control().delete(Kind::SERVICE_ACCOUNT, "machine-controller-manager").await.unwrap();
    guard.until_broken(&["subject"], "machine-controller-manager does not exist").await;
}

#[tokio::test]
async fn a_subject_that_may_not_delete_machines_is_reported() {
    for subject in ["system:serviceaccount:kube-system:bystander", "mcm-typo", "group:nobody"] {
        let guard = Guard::in_force().await;
        let (control, name) = (guard.world.control(), guard.name("deletion"));
        let bystander = json!({"metadata": {"name": "bystander"}});
        control.in_namespace("kube-system").apply(Kind::SERVICE_ACCOUNT, bystander).await.unwrap();
        let spec = control.get(Kind::ADMISSION_POLICY, &name).await.unwrap().unwrap()["spec"].to_string();
        let spec: Value = serde_json::from_str(&spec.replace(&guard.world.manager().user, subject)).unwrap();

        control.patch(Kind::ADMISSION_POLICY, &name, json!({"spec": spec})).await.unwrap();

        guard.until_broken(&["subject"], &format!("{subject} may not delete machines")).await;
    }
}
