//! The chart without helm's hooks: rendered and applied, and pruned as Argo CD and Flux document it.

use hosts::{NAMESPACE, RELEASE, output, until};
use sandbox::Object;
use serde_json::Value;

use crate::site::{Site, node_of};

/// Each program's annotation, and the words in it that keep an object from being pruned.
const ARGO: (&str, &str) = ("argocd.argoproj.io/sync-options", "Prune=false");
const FLUX: (&str, &str) = ("kustomize.toolkit.fluxcd.io/prune", "disabled");

fn preserve(site: &Site, arguments: &str) -> anyhow::Result<String> {
    output(&mut site.tools.shell(&format!("kubectl preserve {arguments}"))?)
}

async fn until_doctor_is_content(site: &Site) {
    let is_content = async || Ok(preserve(site, "doctor")?.contains("found the guard in force: clock"));
    until("doctor is content", is_content).await.unwrap();
}

fn pruned_by(rendered: &str, (key, words): (&str, &str)) -> Vec<Value> {
    let mut objects: Vec<Value> = serde_saphyr::from_str_multiple(rendered).unwrap();
    objects.retain(|object| !object.is_null() && !object.annotation(key).is_some_and(|value| value.contains(words)));
    objects
}

fn delete(site: &Site, objects: &[Value]) -> Result<(), String> {
    let file = site.directory().join("pruned.json");
    std::fs::write(&file, objects.iter().map(Value::to_string).collect::<String>()).unwrap();
    let outcome = site.tools.kubectl(&format!("delete --wait=false --ignore-not-found --filename={}", file.display()));
    outcome.map(drop).map_err(|error| format!("{error:#}"))
}

#[tokio::test]
#[ignore = "needs root: run `cargo real-nodes`"]
async fn a_rendered_chart_is_applied_changed_pruned_and_applied_again_with_nothing_lost() {
    let site = &Site::bare().await;
    site.kubectl(&format!("create namespace {NAMESPACE}"));
    site.tools.apply(&site.tools.render_chart(&[]).unwrap()).unwrap();
    site.write_policy();
    until_doctor_is_content(site).await;
    site.until_two_replicas("run", |_| true).await;
    let (old, failed) = (site.replicas().await, &site.spare_workers().await[0]);
    let healthy = node_of(&old[0]);
    site.hold(healthy).await;
    site.hold_with_problem(failed).await;
    site.until_told(failed, "EvidenceKept", "in the cluster").await;
    let deadlines = async || [site.node(healthy).await.expires_at(), site.node(failed).await.expires_at()];
    let before = deadlines().await;

    let rendered = site.tools.render_chart(&["logLevel=debug"]).unwrap();
    site.tools.apply(&rendered).unwrap();
    site.until_two_replicas("are new", |pod| old.iter().all(|old| old.uid() != pod.uid())).await;
    until_doctor_is_content(site).await;
    assert_eq!(deadlines().await, before);

    // Argo CD prunes the last wave first, and stops if that fails.
    let mut last_wave = pruned_by(&rendered, ARGO);
    last_wave.retain(|object| object.annotation("argocd.argoproj.io/sync-wave") == Some("1"));
    assert!(delete(site, &last_wave).unwrap_err().contains("machines are still held"));
    until_doctor_is_content(site).await;

    // Flux deletes what it can, and tries again.
    let everything = pruned_by(&rendered, FLUX);
    assert!(delete(site, &everything).unwrap_err().contains("machines are still held"));
    assert_eq!(deadlines().await, before);
    site.set_problem(failed, "False");
    preserve(site, &format!("release {healthy} {failed} --yes")).unwrap();
    until("the prune goes through", async || Ok(delete(site, &everything).is_ok())).await.unwrap();
    until("the controller is gone", async || Ok(site.replicas().await.is_empty())).await.unwrap();
    assert!(site.read(&format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{RELEASE}")).await.is_err());

    site.tools.apply(&rendered).unwrap();
    site.leader().await;
    until_doctor_is_content(site).await;
    site.hold(healthy).await;
    assert!(preserve(site, &format!("history {failed}")).unwrap().contains("KernelDeadlock"));
    assert!(site.kubectl(&format!("get preservationpolicies --namespace={NAMESPACE}")).contains("workers"));
    assert!(!site.kubectl("get evidences.machine-preserver.io --namespace=machine-preserver --output=name").is_empty());
}
