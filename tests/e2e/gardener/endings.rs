//! Each way for a hold to end, for a machine that is healthy, failed in its set, or detached.

use sandbox::{Act, Machine, Object, Provider};
use serde_json::{Value, json};

use crate::support::{DRAIN, FOR, PRESERVE, Recorded, SCALE_DOWN_DISABLED, Site, TAINT};

/// A held machine in each place, and one in another pool that must not be affected.
struct Holds {
    site: Site,
    healthy: Machine,
    failed: Machine,
    detached: Machine,
    bystander: Machine,
    healthy_before: [Value; 2],
}

impl Holds {
    async fn requested() -> Self {
        let site = Site::start(Provider::Gardener).await;
        let [healthy, failed, detached, bystander] = site.singles(["healthy", "failed", "detached", "bystander"]).await;
        site.policy("all", json!({"expiryWarning": "0s"})).await;
        site.set_policy("in-set", json!({"pools": ["failed"], "maxReplacements": 0})).await;
        let healthy_before = site.surfaces(&healthy).await;
        for machine in [&healthy, &failed, &detached, &bystander] {
            site.hold(machine).await;
        }
        for machine in [&failed, &detached, &bystander] {
            site.fail_held(machine).await;
        }
        site.until_replaced(&detached).await;
        assert!(site.machine(&failed).await.controller().is_some());
        Self { site, healthy, failed, detached, bystander, healthy_before }
    }

    fn each(&self) -> [&Machine; 3] {
        [&self.healthy, &self.failed, &self.detached]
    }

    /// The healthy one is as it was, MCM has deleted the failed one, and the controller the detached one.
    async fn assert_ended(&self, reason: &str) {
        let site = &self.site;
        site.assert_restored(&self.healthy, &self.healthy_before).await;
        site.until_gone(&self.failed).await;
        site.until_gone(&self.detached).await;
        for machine in self.each() {
            site.until_ended(machine, reason).await;
        }
        assert_eq!(site.observed(&self.failed, Act::Deleted), 1);
        assert_eq!(self.deleted_by_controller(), std::slice::from_ref(&self.detached.name));
    }

    async fn assert_all_gone(&self) {
        for machine in self.each() {
            self.site.until_gone(machine).await;
        }
        self.site.stay_held(&[&self.bystander]).await;
    }

    fn deleted_by_controller(&self) -> Vec<String> {
        let deletes =
            self.site.controller_writes().into_iter().filter(|call| call.verb == "delete" && call.succeeded());
        deletes.map(|call| call.name).filter(|name| *name != self.bystander.name).collect()
    }
}

#[tokio::test]
async fn expiry_unmarks_the_healthy_lets_the_failed_go_and_deletes_the_detached() {
    let holds = Holds::requested().await;
    for machine in holds.each() {
        holds.site.expire(machine).await;
    }
    holds.assert_ended("Expired").await;
    holds.site.stay_held(&[&holds.bystander]).await;
}

#[tokio::test]
async fn hibernation_unmarks_the_healthy_lets_the_failed_go_and_deletes_the_detached() {
    let holds = Holds::requested().await;
    holds.site.set_hibernation(true).await;
    holds.assert_ended("Hibernation").await;
}

#[tokio::test]
async fn removing_a_pool_takes_its_held_machines_and_no_others() {
    let holds = Holds::requested().await;
    for machine in holds.each() {
        holds.site.delete_pool(&machine.pool).await;
    }
    holds.assert_all_gone().await;
    for machine in holds.each() {
        holds
            .site
            .eventually("the pool is gone", async || holds.site.deployments(&machine.pool).await.is_empty())
            .await;
    }
}

#[tokio::test]
async fn a_person_can_delete_a_held_machine_and_that_is_recorded() {
    let holds = Holds::requested().await;
    for machine in holds.each() {
        holds.site.delete_machine(machine).await;
        holds.site.until_ended(machine, "Deleted").await;
    }
    holds.assert_all_gone().await;
}

#[tokio::test]
async fn deleting_a_held_node_ends_its_hold_and_takes_its_machine() {
    let holds = Holds::requested().await;
    for machine in holds.each() {
        holds.site.delete_node(machine).await;
        holds.site.until_ended(machine, "Deleted").await;
    }
    holds.assert_all_gone().await;
}

#[tokio::test]
async fn expiry_release_and_recovery_leave_identical_nodes_as_they_were() {
    let site = Site::start(Provider::Gardener).await;
    let machines = site.singles(["expired", "released", "recovered"]).await;
    let [expired, released, _] = &machines;
    site.set_policy("all", json!({"autoPreserveMax": 1, "maxReplacements": 0, "recoveryGrace": "1h"})).await;
    site.set_policy("quick", json!({"pools": ["recovered"], "recoveryGrace": "0s"})).await;
    let foreign = json!({
        "metadata": {"labels": {"team": "storage"}, "annotations": {"note": "mine"}},
        "spec": {"taints": [{"key": "dedicated", "value": "storage", "effect": "NoExecute"}]},
    });
    let mut before = Vec::new();
    for machine in &machines {
        site.patch_node(machine, foreign.clone()).await;
        before.push(site.surfaces(machine).await);
    }
    site.annotate_node(expired, &[(PRESERVE, "now"), (FOR, "1h"), (DRAIN, "never")]).await;
    site.hold(released).await;
    for machine in &machines {
        let node = site.fail_held(machine).await;
        assert!(node.has_taint(TAINT) && node.annotation(SCALE_DOWN_DISABLED).is_some());
        site.recover(machine).await;
    }
    for machine in [expired, released] {
        site.until_machine(machine, "is recovering", |it| !it.record()["condition"]["healthySince"].is_null()).await;
    }

    site.expire(expired).await;
    site.release(released).await;

    for (machine, before) in machines.iter().zip(&before) {
        site.assert_restored(machine, before).await;
    }
}
