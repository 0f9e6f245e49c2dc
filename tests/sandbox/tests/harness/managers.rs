//! The control experiment: what the simulated pool managers do without the product.

use std::time::Duration;

use sandbox::{Act, Crds, Kind, Launch, Machine, Object, Options, Pool, Provider, Workload, World};
use serde_json::{Value, json};

const KEEP: &str = "sandbox.test/keep";
const MCM_REQUEST: &str = "node.machine.sapcloud.io/preserve";

/// Installs a policy that refuses the manager's DELETE of this machine for as long as it has the annotation [`KEEP`].
async fn refuse_deletion(world: &World, machine: &Machine) {
    let kind = world.machine_kind();
    let (name, user, plural) = (&machine.name, world.manager().user, kind.plural);
    let policy = format!(
        "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{name: {name}}}
spec:
  matchConstraints:
    resourceRules: [{{apiGroups: ['*'], apiVersions: ['*'], operations: [DELETE], resources: [{plural}], resourceNames: [{name}]}}]
  validations:
  - expression: request.userInfo.username != '{user}' || !oldObject.metadata.?annotations['{KEEP}'].hasValue()
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{name: {name}}}
spec: {{policyName: {name}, validationActions: [Deny]}}
"
    );
    world.apply(&policy).await;
    world.annotate_machine(machine, &[(KEEP, "yes")]).await;
    world.eventually("the policy is in force", async || !world.manager_may_delete(machine).await).await;
}

fn owner(object: &Value) -> Value {
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "name": object.name(), "uid": object.uid()})
}

/// The life of a pool that nobody holds anything in.
async fn machines_come_and_go(world: &World) {
    let first = world.create_pool(Pool { zones: 2, ..Pool::new("web", 3) }).await;
    assert_eq!(first.iter().map(|machine| machine.zone).collect::<Vec<_>>(), [1, 1, 2]);
    world.create_pod(&first[0], "app", Workload::StatefulSet).await;

    world.fail(&first[0]).await;
    world.until_gone(&first[0]).await;
    let second = world.until_replaced(&first[0]).await;
    world.eventually("its pod is gone", async || world.pod("app").await.is_null()).await;

    world.annotate_node(&second[0], &[(world.provider().scale_down_annotation(), "true")]).await;
    world.idle(&second[0]);
    world.until_observed(&second[0], Act::ScaleDownSkipped).await;
    world.unannotate_node(&second[0], &[world.provider().scale_down_annotation()]).await;
    world.until_gone(&second[0]).await;
    assert_eq!(world.until_settled("web").await.len(), 2);

    world.update_pool("web", |pool| (pool.size, pool.generation) = (2, 2)).await;
    let third = world.until_settled("web").await;
    assert!(third.iter().all(|machine| !second.contains(machine)));

    world.delete_cluster().await;
    world.eventually("nothing is left", async || world.vms().is_empty() && world.nodes().await.is_empty()).await;
}

fn brisk(provider: Provider) -> Options {
    Options { unneeded_time: Duration::from_millis(300), ..Options::new(provider) }
}

#[tokio::test]
async fn mcm_deletes_failed_idle_and_outdated_machines() {
    machines_come_and_go(&brisk(Provider::Gardener).start().await).await;
}

#[tokio::test]
async fn cluster_api_deletes_failed_idle_and_outdated_machines() {
    machines_come_and_go(&brisk(Provider::ClusterApi).start().await).await;
}

#[tokio::test]
async fn cluster_api_does_the_same_at_v1beta1_with_a_separate_target() {
    let options = Options { crds: Crds::ClusterApiV1beta1, ..brisk(Provider::ClusterApi) };
    machines_come_and_go(&options.dedicated().separate_target().start().await).await;
}

#[tokio::test]
async fn the_autoscaler_deletes_failed_idle_and_outdated_nodes() {
    machines_come_and_go(&brisk(Provider::Nodes).start().await).await;
}

#[tokio::test]
async fn karpenter_repairs_within_its_limit_expires_collects_and_consolidates() {
    let world = brisk(Provider::Karpenter).start().await;
    let [kept, sibling] = world.create_pool(Pool::new("small", 2)).await.try_into().unwrap();
    refuse_deletion(&world, &kept).await;
    world.fail(&kept).await;
    world.eventually("repair is retried", async || world.observed(&kept, Act::DeleteRefused) > 1).await;
    assert!(world.machine(&kept).await.annotation("karpenter.sh/nodeclaim-termination-timestamp").is_some());
    world.until_replaced(&kept).await;

    world.fail(&sibling).await;
    world.until_observed(&sibling, Act::RepairBlocked).await;
    world.patch_node(&kept, json!({"metadata": {"labels": {"karpenter.sh/nodepool": null}}})).await;
    world.until_gone(&sibling).await;

    let lost = world.until_settled("small").await.remove(0);
    world.update_pool("small", |pool| pool.expire_after = Some(Duration::from_secs(3))).await;
    world.lose_vm(&lost).await;
    world.until_gone(&lost).await;
    let short_lived = async || {
        let claims = world.machine_objects().await;
        claims.into_iter().find(|claim| claim["spec"]["expireAfter"] == "3s").map(|claim| claim.name().to_owned())
    };
    let name = world.eventually("a short-lived claim exists", short_lived).await;
    world.until_observed(&Machine { name, ..lost }, Act::Deleted).await;

    world.delete_pool("small").await;
    world.until_gone(&kept).await;
    machines_come_and_go(&world).await;
}

#[tokio::test]
async fn mcm_stalls_on_a_refused_delete_until_the_machine_is_written_to() {
    let world = World::start(Provider::Gardener).await;
    let [kept, sibling] = world.create_pool(Pool::new("web", 2)).await.try_into().unwrap();
    refuse_deletion(&world, &kept).await;
    world.fail(&kept).await;
    world.until_observed(&kept, Act::DeleteRefused).await;
    world.fail(&sibling).await;
    world.until_observed(&sibling, Act::RepairBlocked).await;
    world.until_simulators_have_looked().await;
    assert_eq!(
        (world.observed(&kept, Act::DeleteRefused), world.vms().len()),
        (1, 2),
        "nothing is retried or replaced"
    );
    assert_eq!(world.machine(&sibling).await.phase(), "Unknown");

    world.unannotate_machine(&kept, &[KEEP]).await;
    world.until_gone(&kept).await;
    world.until_gone(&sibling).await;
}

#[tokio::test]
async fn a_machine_detached_from_mcm_is_replaced_recovers_and_goes_with_its_pool() {
    let world = World::start(Provider::Gardener).await;
    let machine = world.create_pool(Pool::new("web", 1)).await.remove(0);
    world.patch_machine(&machine, json!({"metadata": {"ownerReferences": null}})).await;
    world.eventually("it is adopted again", async || world.machine(&machine).await.controller().is_some()).await;

    let owners = [owner(&world.sets("web").await[0]), owner(&world.deployments("web").await[0])];
    let labels = json!({"name": null, "machine-template-hash": null});
    world.patch_machine(&machine, json!({"metadata": {"labels": labels, "ownerReferences": owners}})).await;
    world.until_replaced(&machine).await;
    world.fail(&machine).await;
    world.eventually("it has failed", async || world.machine(&machine).await.phase() == "Failed").await;
    world.rollout("web").await;
    world.until_settled("web").await;
    world.recover(&machine).await;
    world.eventually("it runs", async || world.machine(&machine).await.phase() == "Running").await;

    world.delete_pool("web").await;
    world.until_gone(&machine).await;
}

#[tokio::test]
async fn mcm_follows_priorities_node_templates_node_deletions_and_hibernation() {
    let world = World::start(Provider::Gardener).await;
    let machines = world.create_pool(Pool::new("web", 3).annotated("team", "a")).await;
    world.annotate_machine(&machines[2], &[("machinepriority.machine.sapcloud.io", "1")]).await;
    world.scale("web", 2).await;
    assert_eq!(world.until_settled("web").await, machines[..2]);

    world.unannotate_node(&machines[0], &["team"]).await;
    world.eventually("it is put back", async || world.node(&machines[0]).await.annotation("team") == Some("a")).await;
    world.update_pool("web", |pool| pool.annotations.clear()).await;
    world.eventually("it is removed", async || world.node(&machines[0]).await.annotation("team").is_none()).await;

    world.delete_node(&machines[0]).await;
    world.until_gone(&machines[0]).await;
    world.hibernate().await;
    assert_eq!(world.vms(), [""; 0]);
}

#[tokio::test]
async fn machines_without_a_vm_or_a_node_fail_in_the_end() {
    for provider in [Provider::Gardener, Provider::ClusterApi] {
        let world = World::start(provider).await;
        let no_vm = world.create_pool(Pool { launch: Launch::NoVm, ..Pool::new("a", 1) }).await.remove(0);
        let no_node = world.create_pool(Pool { launch: Launch::NoNode, ..Pool::new("b", 1) }).await.remove(0);
        world.until_gone(&no_vm).await;
        world.until_gone(&no_node).await;
        assert!(world.nodes().await.is_empty());
    }
}

#[tokio::test]
async fn a_deleted_pod_stays_until_its_kubelet_is_reachable() {
    let world = Options::new(Provider::Gardener).no_health_timeout().start().await;
    let machine = world.create_pool(Pool::new("web", 1)).await.remove(0);
    for (name, workload) in [("app", Workload::Bare), ("agent", Workload::DaemonSet), ("static", Workload::Mirror)] {
        world.create_pod(&machine, name, workload).await;
    }
    world.unreachable(&machine).await;
    world.target().evict("app").await.unwrap();
    world.until_simulators_have_looked().await;
    assert!(world.pod("app").await.is_deleting());
    world.recover(&machine).await;
    world.eventually("only that pod is gone", async || world.pods_on(&machine).await.len() == 2).await;
}

#[tokio::test]
async fn mcm_062_preserves_by_itself_without_replacing() {
    let world = Options::new(Provider::Gardener).native_preservation().start().await;
    let pool = Pool { auto_preserve_max: Some(1), preserve_timeout: Some("1h0m0s".into()), ..Pool::new("web", 2) };
    let [asked, unasked] = world.create_pool(pool).await.try_into().unwrap();
    let preserved = async |machine| world.node(machine).await.condition_status("Preserved") == "True";

    world.cordon(&asked).await;
    world.annotate_node(&asked, &[(MCM_REQUEST, "now")]).await;
    world.eventually("it is preserved", async || preserved(&asked).await).await;
    world.eventually("the cordon is lifted", async || !world.node(&asked).await.is_cordoned()).await;
    let past = json!({"status": {"currentStatus": {"preserveExpiryTime": "2020-01-01T00:00:00Z"}}});
    world.control().patch_status(Kind::GARDENER_MACHINE, &asked.name, past).await.unwrap();
    world
        .eventually("the request is removed", async || world.node(&asked).await.annotation(MCM_REQUEST).is_none())
        .await;

    world.fail(&unasked).await;
    world.eventually("it is preserved", async || preserved(&unasked).await).await;
    assert_eq!(world.machine(&unasked).await.annotation(MCM_REQUEST), Some("auto-preserved"));
    assert_eq!(world.vms().len(), 2);
    world.annotate_machine(&unasked, &[(MCM_REQUEST, "false")]).await;
    world.until_gone(&unasked).await;
}

#[tokio::test]
async fn cluster_api_undoes_a_detach_and_sends_its_delete_late() {
    let world = World::start(Provider::ClusterApi).await;
    let [kept, sibling] =
        world.create_pool(Pool { max_unhealthy: Some(1), ..Pool::new("web", 2) }).await.try_into().unwrap();
    refuse_deletion(&world, &kept).await;
    world.fail(&kept).await;
    world.until_observed(&kept, Act::DeleteRefused).await;
    world.fail(&sibling).await;
    world.until_observed(&sibling, Act::RepairBlocked).await;
    world.annotate_machine(&kept, &[("cluster.x-k8s.io/skip-remediation", "")]).await;
    world.until_gone(&sibling).await;

    let labels = json!({"cluster.x-k8s.io/deployment-name": null, "cluster.x-k8s.io/set-name": null, "machine-template-hash": null});
    for attempt in 1..=10 {
        let refusals = world.observed(&kept, Act::DeleteRefused);
        world.patch_machine(&kept, json!({"metadata": {"labels": labels, "ownerReferences": null}})).await;
        let answered = async || {
            world.observed(&kept, Act::DetachUndone) == attempt.min(9)
                && world.observed(&kept, Act::DeleteRefused) > refusals + 1
                || attempt == 10
        };
        world.eventually("the set has acted on its stale cache", answered).await;
    }
    world.until_replaced(&kept).await;
    world
        .eventually("the Cluster owns it", async || {
            world.machine(&kept).await.text("/metadata/ownerReferences/0/kind") == "Cluster"
        })
        .await;
}

#[tokio::test]
async fn mcm_deletes_within_milliseconds_of_declaring_a_failure() {
    let world = World::start(Provider::Gardener).await;
    let machines = world.create_pool(Pool::new("web", 7)).await;
    for machine in &machines {
        world.fail(machine).await;
    }
    world.until_settled("web").await;

    let requests = world.control_plane().requests_by(&world.manager().user);
    let delay = |machine: &Machine| {
        let own: Vec<_> = requests.iter().filter(|request| request.name == machine.name).collect();
        let deletion = own.iter().position(|request| request.verb == "delete").unwrap();
        own[deletion].received.duration_since(own[deletion - 1].received).as_millis()
    };
    let mut delays: Vec<_> = machines.iter().map(delay).collect();
    delays.sort_unstable();
    // About 10 ms on an idle machine. The bound leaves room for a busy one.
    assert!(delays[delays.len() / 2] < 250, "{delays:?}");
}

#[tokio::test]
async fn mcm_062_scales_down_around_a_machine_that_it_preserves_and_lets_the_node_erase_its_request() {
    let world = Options::new(Provider::Gardener).native_preservation().start().await;
    let [failed, healthy] = world.create_pool(Pool::new("web", 2)).await.try_into().unwrap();
    world.annotate_machine(&failed, &[(MCM_REQUEST, "when-failed")]).await;
    world.fail(&failed).await;
    world
        .eventually("it is preserved", async || world.node(&failed).await.condition_status("Preserved") == "True")
        .await;

    world.scale("web", 1).await;
    world.until_gone(&healthy).await;
    assert!(world.vm_exists(&failed));

    world.annotate_node(&failed, &[(MCM_REQUEST, "now")]).await;
    world.eventually("it is erased", async || world.machine(&failed).await.annotation(MCM_REQUEST).is_none()).await;
}

#[tokio::test]
async fn mcm_updates_in_place_without_a_delete_whatever_the_priority() {
    let world = World::start(Provider::Gardener).await;
    let machines = world.create_pool(Pool { updates_in_place: true, ..Pool::new("web", 2) }).await;
    world.annotate_machine(&machines[0], &[("machinepriority.machine.sapcloud.io", "1000")]).await;
    world.create_pod(&machines[0], "app", Workload::Bare).await;
    let old = world.sets("web").await.remove(0);

    world.rollout("web").await;

    assert_eq!(world.until_settled("web").await, machines);
    assert_ne!(world.machine(&machines[0]).await.text("/metadata/ownerReferences/0/name"), old.name());
    assert!(world.pod("app").await.is_null() && !world.node(&machines[0]).await.is_cordoned());
}

#[tokio::test]
async fn cluster_api_removes_marked_machines_and_then_by_name_and_reports_a_scale_down_that_is_refused() {
    let world = World::start(Provider::ClusterApi).await;
    let [first, second, marked] = world.create_pool(Pool::new("web", 3)).await.try_into().unwrap();
    world.annotate_machine(&marked, &[("cluster.x-k8s.io/delete-machine", "")]).await;
    refuse_deletion(&world, &first).await;
    let reports = async |truth: &str| {
        let set = world.sets("web").await.remove(0);
        let generation = &set["metadata"]["generation"];
        set.condition("ScalingDown").is_some_and(|it| it["status"] == truth && it["observedGeneration"] == *generation)
    };

    world.scale("web", 1).await;

    world.until_gone(&marked).await;
    world.until_observed(&first, Act::DeleteRefused).await;
    world.eventually("it is scaling down", async || reports("True").await).await;
    let set = world.sets("web").await.remove(0);
    assert!(set.count("/status/observedGeneration") < set.count("/metadata/generation"));
    world.unannotate_machine(&first, &[KEEP]).await;
    assert_eq!(world.until_settled("web").await, [second]);
    world.eventually("it is done", async || reports("False").await).await;
}
