//! `cargo cluster --bench`: the one row of the benchmark that needs a kubelet.
//!
//! The node is not armed, so the time includes the start of the collector. It ends when the collector has been through
//! every pod. A bare pod's start runs from its creation until the API server shows it running on the same node.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use sandbox::{Object, poll};
use serde_json::{Value, json};

use crate::{Cluster, NAMESPACE, SHELL_IMAGE};

const NODE: &str = "worker-1";
const PODS: usize = 110;
const LIMIT: Duration = Duration::from_mins(10);
const GOAL: f64 = 3.0;

fn pod(name: &str) -> Value {
    let command = ["sh", "-c", "echo log; echo dump >/scratch/dump; exec sleep 2147483647"];
    let mount = json!({"name": "scratch", "mountPath": "/scratch"});
    let container = json!({"name": "main", "image": SHELL_IMAGE, "command": command, "volumeMounts": [mount]});
    let spec = json!({"nodeName": NODE, "containers": [container], "volumes": [{"name": "scratch", "emptyDir": {}}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

pub async fn run() -> Result<()> {
    let cluster = Cluster::start(2).await?;
    let tools = &cluster.tools;
    tools.install_chart(&["replicas=1", r"nodeSelector.kubernetes\.io/hostname=worker-2"])?;
    let spec = json!({"autoPreserveMax": 1, "failureConditions": [{"type": "Broken", "status": "True", "for": "1s"}]});
    let metadata = json!({"name": "all", "namespace": NAMESPACE});
    let policy = json!({"apiVersion": "machine-preserver.io/v1alpha1", "kind": "PreservationPolicy", "metadata": metadata, "spec": spec});
    let items: Value = (3..PODS).map(|number| pod(&format!("load-{number}"))).chain([policy]).collect();
    tools.apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string())?;
    let all_run = async || {
        let pods = cluster.read("/api/v1/namespaces/default/pods").await.unwrap_or_default();
        pods.items("/items").iter().filter(|pod| pod.is_ready()).count() == PODS - 3
    };
    ensure!(poll(LIMIT, all_run).await.is_some(), "the pods did not start");

    let mut starts = Vec::new();
    for name in ["bare-1", "bare-2", "bare-3"] {
        tools.apply(&pod(name).to_string())?;
        let (created, path) = (Instant::now(), format!("/api/v1/namespaces/default/pods/{name}"));
        while !cluster.read(&path).await?.is_ready() {
            ensure!(created.elapsed() < LIMIT, "{name} did not start");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        starts.push(created.elapsed());
    }
    starts.sort();

    let since = (jiff::Timestamp::now() - Duration::from_secs(2)).strftime("%FT%TZ").to_string();
    let patch = json!({"status": {"conditions": [{"type": "Broken", "status": "True", "lastTransitionTime": since}]}});
    tools.kubectl(&format!("patch node {NODE} --subresource=status --patch={patch}"))?;
    let (failed, host) = (Instant::now(), &cluster.workers()[0]);
    host.run("timeout 90 sh -c 'until test -e /var/log/machine-preserver/order; do sleep 0.02; done'")?;
    let (took, floor) = (failed.elapsed(), starts[1]);
    let dumps = host.run("find /var/lib/kubelet/machine-preserver -name dump")?.lines().count();
    ensure!(dumps == PODS, "only the files of {dumps} pods are kept");

    let ratio = took.div_duration_f64(floor);
    let result = if ratio <= GOAL { "met" } else { "**missed**" };
    println!(
        "| Failure to files kept, with {PODS} pods | {took:.2?} ({ratio:.2} times) | {floor:.2?} | at most {GOAL} times a bare pod's start | {result} |"
    );
    Ok(())
}
