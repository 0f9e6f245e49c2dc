//! An operator's steps. No Job controller runs here, so the tests say how each Job ends.

use std::process::Command;

use sandbox::{CASE_NAMESPACE, Identity, Kind, Launch, Object, Options, Pool, Provider, World};
use serde_json::{Value, json};

use crate::CONTROLLER;
use crate::chart::tools::{documents, read, run};
use crate::support::{Site, User, refusal};

async fn only_job(world: &World) -> Value {
    let jobs = async || Some(world.cases().list(Kind::JOB, "").await.unwrap()).filter(|jobs| !jobs.is_empty());
    let [job] = &world.eventually("the step has a Job", jobs).await[..] else { panic!("expected one Job") };
    job.clone()
}

#[tokio::test]
async fn a_step_runs_once_for_a_machine_without_a_node_and_the_controller_can_run_nothing_else() {
    let world = Options::new(Provider::Gardener).dedicated().captures().start().await;
    let steps = ["--step=aws", "--step=absent"];
    world.install(CONTROLLER).await;
    let manifests =
        run(Command::new(CONTROLLER).args(["manifests", "--rbac"]).args(steps).args(world.product_arguments()));
    world.target().apply_yaml(&manifests).await.unwrap();
    world.cases().apply_yaml(&read("config/steps/aws.yaml")).await.unwrap();
    world.policy("web", json!({"autoPreserveMax": 1})).await;
    let as_controller = world.cases().acting_as(&Identity::service_account(world.namespace(), "machine-preserver"));
    let create = async |job: &Value| {
        let path = format!("/apis/batch/v1/namespaces/{CASE_NAMESPACE}/jobs?dryRun=All");
        as_controller.send(http::Method::POST, &path, "application/json", job).await
    };
    let template = documents(&read("config/steps/aws.yaml")).remove(1)["template"].take();
    let allowed = json!({
        "metadata": {"name": "mine", "labels": {"machine-preserver.io/step": "aws"}},
        "spec": {"activeDeadlineSeconds": 600, "template": template},
    });
    for (place, value) in [
        ("/spec/template/spec/containers/0/image", json!("evil")),
        ("/spec/template/spec/serviceAccountName", json!("default")),
        ("/spec/template", json!({"metadata": {"labels": {"app": "bank"}}, "spec": template["spec"]})),
        ("/spec/activeDeadlineSeconds", json!(9999)),
        ("/metadata/labels", json!({})),
        ("/metadata/labels/machine-preserver.io~1step", json!("other")),
        ("/metadata/labels/machine-preserver.io~1step", json!("absent")),
    ] {
        let mut job = allowed.clone();
        *job.pointer_mut(place).unwrap() = value;
        let is_refused = async || create(&job).await.is_err_and(|error| error.is_refusal());
        world.eventually(&format!("a change to {place} is refused"), is_refused).await;
    }
    world.eventually("the template itself is allowed", async || create(&allowed).await.is_ok()).await;
    let pod = json!({"metadata": {"name": "mine"}, "spec": template["spec"]});
    assert_eq!(as_controller.create(Kind::POD, pod).await.unwrap_err().code, 403);
    let other_pod = format!("/api/v1/namespaces/{CASE_NAMESPACE}/pods/coredns:80/proxy/");
    let call = as_controller.send(http::Method::POST, &other_pod, "application/json", &json!({})).await;
    assert!(refusal(call).contains("only the collectors"));

    let mut site = Site::on(world, &steps).await;
    site.create_pool(Pool::new("web", 0)).await;
    site.update_pool("web", |pool| (pool.launch, pool.size) = (Launch::NoNode, 1)).await;

    let job = only_job(&site).await;
    let told = |key: &str| job["spec"]["template"].annotation(&format!("step.machine-preserver.io/{key}")).unwrap();
    let machine = site.control().get(Kind::GARDENER_MACHINE, told("machine")).await.unwrap().unwrap();
    assert!(!told("provider-id").is_empty() && told("provider-id") == machine.text("/spec/providerID"));
    assert!(told("case").starts_with(machine.name()) && told("deadline").ends_with('Z'), "{job}");
    site.controller.restart().await;
    let now = crate::support::in_seconds(0);
    let conditions = ["SuccessCriteriaMet", "Complete"].map(|kind| json!({"type": kind, "status": "True"}));
    let status = json!({"status": {"startTime": now, "completionTime": now, "succeeded": 1, "conditions": conditions}});
    site.cases().patch_status(Kind::JOB, job.name(), status).await.unwrap();

    let (ann, history) = (User::admin(&site, "ann"), format!("history {}", machine.name()));
    let has_outcome = async || Some(ann.run(&history).await).filter(|said| said.out.contains("StepSucceeded"));
    let said = site.eventually("the timeline has the outcome", has_outcome).await;
    said.says(&[
        "The step aws has succeeded",
        "The step absent has failed",
        "has no PodTemplate absent",
        "has no Node",
    ]);
    assert_eq!(only_job(&site).await.uid(), job.uid());
}
