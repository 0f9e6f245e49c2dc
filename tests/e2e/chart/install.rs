//! Installing, upgrading and removing, on a real API server.

use std::process::Command;

use http::Method;
use jiff::Timestamp;
use sandbox::{Identity, Kind, Machine, Object, Options, Pool, Program, Provider, World};
use serde_json::{Value, json};

use super::{
    cleanup::{hold_failed, hold_healthy, marks},
    pod::{DEPLOYMENT, Pod, uninstall},
    tools::{CHART, PRESERVE, documents, files, helm, only, outcome, path, run, shoot_objects},
};
use crate::support::{User, finish};

/// `helm install` or `helm upgrade`. Gives the Deployment as the API server has it.
async fn deploy(world: &World, verb: &str, release: &str, values: &[&str]) -> Value {
    run(helm(world, &[verb, release, CHART]).args(values.iter().flat_map(|value| ["--set", value])));
    let query = format!("labelSelector=app.kubernetes.io/instance={release}");
    world.control().list(DEPLOYMENT, &query).await.unwrap().remove(0)
}

/// Runs the program with the arguments that follow `after` in a release's notes.
fn follow_notes(world: &World, release: &str, after: &str) -> String {
    let notes = run(&mut helm(world, &["get", "notes", release]));
    let arguments = notes.split_once(after).unwrap().1.split(['\n', '|']).next().unwrap().split_whitespace();
    run(Command::new(crate::CONTROLLER).args(arguments).env("KUBECONFIG", world.kubeconfig()))
}

/// The names of a world's admission policies and bindings.
async fn policies(world: &World) -> Vec<String> {
    let mut names = Vec::new();
    for kind in [Kind::ADMISSION_POLICY, Kind::ADMISSION_BINDING] {
        names.extend(world.control().list(kind, "").await.unwrap().iter().map(|object| object.name().to_owned()));
    }
    names.retain(|name| name.contains(&format!(".{}.", world.namespace())));
    names
}

async fn assert_restricted(world: &World, workload: &Value) {
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    let namespace = json!({"metadata": {"name": "restricted", "labels": labels}});
    world.control().apply(Kind::NAMESPACE, namespace).await.unwrap();
    let spec = &workload["spec"]["template"]["spec"];
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "probe"}, "spec": spec});
    let pods = "/api/v1/namespaces/restricted/pods?dryRun=All";
    world.control().send(Method::POST, pods, "application/json", &pod).await.unwrap();
    assert_eq!(spec["containers"][0]["securityContext"]["readOnlyRootFilesystem"], true);
}

/// With no controller running, only the guard's clock can let a held machine go.
async fn assert_the_clock_ticks(world: &World, held: &Machine) {
    assert!(!world.manager_may_delete(held).await);
    let now = format!("{:.0}", Timestamp::now());
    // The guard refuses this edit to anybody else.
    let manager = world.control().acting_as(&world.manager());
    let times = ["machine-preserver.io/expires-at", "machine-preserver.io/guard-until"].map(|key| (key, Some(&*now)));
    manager.annotate(world.machine_kind(), &held.name, &times).await.unwrap();
    world.eventually("the refusal lapses", async || world.manager_may_delete(held).await).await;
}

#[tokio::test]
async fn helm_installs_upgrades_uninstalls_and_reinstalls() {
    // A shared control plane keeps the guard's clock going by itself.
    let world = Options::new(Provider::Gardener).dedicated().start().await;
    let [healthy, failed] = <[Machine; 2]>::try_from(world.create_pool(Pool::new("web", 2)).await).unwrap();
    let deployment = deploy(&world, "install", "first", &[]).await;
    assert_eq!(deployment["spec"]["replicas"], 2);
    assert_restricted(&world, &deployment).await;
    let old = Pod::lead(&world, &deployment).await;
    hold_healthy(&world, &healthy).await;
    hold_failed(&world, &failed).await;
    let deadlines = async || [world.machine(&healthy).await.expires_at(), world.machine(&failed).await.expires_at()];
    let before = deadlines().await;

    let options =
        ["logLevel=debug", "podDisruptionBudget.enabled=true,networkPolicy.enabled=true,dashboard.enabled=true"];
    let deployment = deploy(&world, "upgrade", "first", &options).await;
    old.terminate(&world).await;
    let new = Pod::lead(&world, &deployment).await;
    assert_eq!(deadlines().await, before, "an upgrade ends nothing");

    let refusal = uninstall(&world, "first").await.unwrap_err();
    assert!(refusal.contains(&failed.name) && refusal.contains("--yes"), "{refusal}");
    assert_eq!(deadlines().await, before, "nor does an uninstall that is refused");
    assert!(!world.manager_may_delete(&failed).await);
    assert!(follow_notes(&world, "first", "-- /machine-preserver ").contains(&failed.name));
    run(&mut helm(&world, &["rollback", "first", "2"]));
    assert!(run(&mut helm(&world, &["status", "first"])).contains("STATUS: deployed"));

    world.annotate_node(&failed, &[(PRESERVE, "false")]).await;
    world.until_gone(&failed).await;
    let report = uninstall(&world, "first").await.unwrap();
    assert!(report.contains("ends 1 hold"), "{report}");
    new.terminate(&world).await;
    assert_eq!(marks(&world).await, [""; 0]);
    let kept = ["clock", "keep", "clock", "keep"].map(|part| format!("machine-preserver.{}.{part}", world.namespace()));
    assert_eq!(policies(&world).await, kept);
    let files = "labelSelector=app.kubernetes.io/component=case-file";
    let cases = world.control().in_namespace("machine-preserver").list(Kind::CONFIG_MAP, files).await.unwrap();
    assert_eq!(cases.len(), 2, "the case files outlast the release");
    let namespace = world.control().get(Kind::NAMESPACE, "machine-preserver").await.unwrap().unwrap();
    assert!(!namespace.is_deleting());
    let unreadable = [("machine-preserver.io/for", Some("never"))];
    let is_unguarded = async || world.target().annotate(Kind::NODE, &healthy.node, &unreadable).await.is_ok();
    world.eventually("the API server has dropped the guard", is_unguarded).await;
    world.unannotate_node(&healthy, &[unreadable[0].0]).await;

    let pod = Pod::lead(&world, &deploy(&world, "install", "first", &[]).await).await;
    assert!(run(&mut helm(&world, &["get", "manifest", "first"])).contains(".clock"), "the clock is adopted");
    hold_healthy(&world, &healthy).await;
    drop(pod);
    assert_the_clock_ticks(&world, &healthy).await;
}

#[tokio::test]
async fn releases_in_two_namespaces_share_a_cluster_and_go_one_by_one() {
    let start = async || {
        let world = World::start(Provider::Gardener).await;
        let machines = world.create_pool(Pool::new("web", 2)).await;
        let nodes = format!("nodeLabelSelector={}", world.node_selector());
        let values = [&nodes, "caseFiles.namespace=side-by-side", "cleanup.destroyMachines=true"];
        let pod = Pod::lead(&world, &deploy(&world, "install", "same-name", &values).await).await;
        hold_failed(&world, &machines[0]).await;
        (world, machines, pod)
    };
    let (first, first_machines, _first_pod) = start().await;
    let (second, second_machines, _second_pod) = start().await;

    let clash = outcome(&mut helm(&second, &["install", "another", CHART, "--set=caseFiles.namespace=side-by-side"]));
    assert!(clash.unwrap_err().contains("same-name"), "a second release for the same machines is refused");

    uninstall(&first, "same-name").await.unwrap();
    assert!(!first.vm_exists(&first_machines[0]));
    assert!(second.machine(&second_machines[0]).await.is_held());
    assert!(!second.manager_may_delete(&second_machines[0]).await);
    hold_healthy(&second, &second_machines[1]).await;
    run(&mut helm(&second, &["uninstall", "same-name", "--no-hooks"]));
}

#[tokio::test]
async fn releases_for_two_clusters_share_a_namespace_and_may_be_renamed() {
    let world = World::start(Provider::ClusterApi).await;
    let install = async |release, cluster| {
        let values = format!("provider=cluster-api,clusterName={cluster},target.kubeconfigSecret={cluster}-kubeconfig");
        deploy(&world, "install", release, &[&values]).await
    };
    let longest = format!("west.{}", "x".repeat(58));
    let (first, second) = (install("a", "east").await, install("b", &longest).await);
    assert_ne!(first.name(), second.name());
    let target = documents(&follow_notes(&world, "a", "  machine-preserver "));
    assert!(
        target.iter().any(|object| object.name() == format!("machine-preserver-east.{}.target", world.namespace()))
    );

    run(&mut helm(&world, &["uninstall", "a", "--no-hooks"]));
    assert!(world.control().get(Kind::SERVICE_ACCOUNT, "machine-preserver").await.unwrap().is_some());
    assert_eq!(install("renamed", "east").await.name(), first.name());
    run(&mut helm(&world, &["uninstall", "renamed", "b", "--no-hooks"]));
    assert!(policies(&world).await.iter().all(|name| matches!(name.rsplit('.').next(), Some("clock" | "keep"))));
}

#[tokio::test]
async fn the_gardener_preset_holds_a_machine_across_seed_and_shoot() {
    let world = Options::new(Provider::Gardener).separate_target().start().await;
    let machine = world.create_pool(Pool::new("web", 1)).await.remove(0);
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({
        "apiVersion": Kind::CRD.api_version,
        "kind": Kind::CRD.name,
        "metadata": {"name": "managedresources.resources.gardener.cloud"},
        "spec": {
            "group": "resources.gardener.cloud",
            "scope": "Namespaced",
            "names": {"kind": "ManagedResource", "plural": "managedresources"},
            "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}],
        },
    });
    world.apply(&crd.to_string()).await;
    let mut scalers = crd;
    let approval = json!({"api-approved.kubernetes.io": "unapproved, a test"});
    scalers["metadata"] = json!({"name": "verticalpodautoscalers.autoscaling.k8s.io", "annotations": approval});
    scalers["spec"]["group"] = "autoscaling.k8s.io".into();
    scalers["spec"]["names"] = json!({"kind": "VerticalPodAutoscaler", "plural": "verticalpodautoscalers"});
    scalers["spec"]["versions"][0]["name"] = "v1".into();
    world.apply(&scalers.to_string()).await;
    let generic = [("generic-token-kubeconfig.secret.gardener.cloud/name", Some("generic-1234"))];
    world.control().annotate(Kind::GARDENER_CLUSTER, world.namespace(), &generic).await.unwrap();

    let class = Kind::cluster_wide("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses");
    world
        .control()
        .apply(class, json!({"metadata": {"name": "gardener-system-300"}, "value": 999_998_300}))
        .await
        .unwrap();

    let deployment = deploy(&world, "install", "preset", &["gardener.enabled=true"]).await;
    assert_eq!(deployment.text("/spec/template/spec/priorityClassName"), "gardener-system-300");
    assert_restricted(&world, &deployment).await;
    let sources = &deployment["spec"]["template"]["spec"]["volumes"][0]["projected"]["sources"];
    assert_eq!(sources.text("/0/secret/name"), "generic-1234");
    let objects = documents(&run(&mut helm(&world, &["get", "manifest", "preset"])));
    let hooks = documents(&run(&mut helm(&world, &["get", "hooks", "preset"])));
    let [hook, replica] = [only(&hooks, "Job"), &deployment].map(|workload| &workload["spec"]["template"]);
    assert_eq!(hook.label("networking.resources.gardener.cloud/to-kube-apiserver-tcp-443"), Some("allowed"));
    assert_ne!(hook["metadata"]["labels"], replica["metadata"]["labels"], "the Service would select it");
    let scaler = &only(&objects, "VerticalPodAutoscaler")["spec"];
    assert_eq!(scaler.text("/targetRef/name"), deployment.name());
    assert_eq!(scaler.text("/resourcePolicy/containerPolicies/0/controlledValues"), "RequestsOnly");
    let access = objects.iter().find(|object| object.name() == sources.text("/1/secret/name")).unwrap();
    assert_eq!(access.label("resources.gardener.cloud/purpose"), Some("token-requestor"));
    assert_eq!(access.annotation("serviceaccount.resources.gardener.cloud/namespace"), Some("kube-system"));

    // What Gardener's resource manager would do.
    let applied = world.target().apply_yaml(&shoot_objects(&objects)).await.unwrap();
    let kept = applied.iter().filter(|object| object.annotation("resources.gardener.cloud/keep-object").is_some());
    let kept: Vec<_> = kept.map(|object| object.text("/kind")).collect();
    let count = |kind: Kind| kept.iter().filter(|it| **it == kind.name).count();
    assert_eq!([Kind::CRD, Kind::ADMISSION_POLICY, Kind::ADMISSION_BINDING].map(count), [2; 3]);
    let reached = |object: &Value| matches!(object.text("/metadata/namespace"), "" | "kube-system");
    assert!(applied.iter().all(reached), "it reaches no other namespace: {applied:#?}");
    let _pod = Pod::lead(&world, &deployment).await;
    hold_failed(&world, &machine).await;

    let controller = world.control().acting_as(&Identity::service_account(world.namespace(), "machine-preserver"));
    assert_eq!(controller.get(Kind::namespaced("v1", "Secret", "secrets"), access.name()).await.unwrap_err().code, 403);
    run(&mut helm(&world, &["uninstall", "preset", "--no-hooks"]));
}

#[tokio::test]
async fn the_kustomize_base_holds_a_node_under_the_example_policies_and_its_removal_loses_nothing() {
    let options = Options { namespace: Some("machine-preserver".into()), ..Options::new(Provider::Nodes) };
    let world = options.dedicated().start().await;
    let machine = world.create_pool(Pool::new("web", 1)).await.remove(0);
    let build = |folder| run(Command::new(Program::Kustomize.path()).arg("build").arg(path(folder)));
    let crd = world.apply(&build("config/crd")).await;
    let objects = world.apply(&build("config/base")).await;
    assert_eq!(objects.iter().find(|object| object.name() == crd[0].name()).unwrap()["spec"], crd[0]["spec"]);
    assert_restricted(&world, only(&objects, "Deployment")).await;
    for example in files(&path("config/examples")) {
        world.apply(&std::fs::read_to_string(example).unwrap()).await;
    }

    let _pod = Pod::lead(&world, only(&objects, "Deployment")).await;
    let are_valid = async || {
        let policies = world.control().list(Kind::PRESERVATION_POLICY, "").await.unwrap();
        policies.iter().all(|policy| policy.condition_status("Valid") == "True")
    };
    world.eventually("every example is valid", are_valid).await;
    world.fail(&machine).await;
    let deadline = world.eventually("the node is held unasked", async || world.node(&machine).await.expires_at()).await;
    assert!((23..=24).contains(&deadline.duration_since(Timestamp::now()).as_hours()), "{deadline}");

    let admin = User::admin(&world, "admin");
    let delete = async |flag| {
        finish(admin.kubectl().args(["delete", flag, "--ignore-not-found", "-k"]).arg(path("config/base"))).await
    };
    let waits = async || delete("--dry-run=server").await.err.contains("machines are still held");
    world.eventually("a removal would wait", waits).await;
    delete("--wait=false")
        .await
        .fails_with(&["machines are still held", "case files, evidence or policies would be deleted"]);
    admin.run(&format!("release {} --yes", machine.node)).await.says(&["released"]);
    let is_removed = async || !delete("--wait=false").await.err.contains("machines are still held");
    world.eventually("the removal goes through", is_removed).await;
    assert!(world.control().list(DEPLOYMENT, "").await.unwrap().is_empty());
    assert!(!world.control().get(Kind::NAMESPACE, "machine-preserver").await.unwrap().unwrap().is_deleting());
    admin.run("history").await.says(&[&machine.node]);
}
