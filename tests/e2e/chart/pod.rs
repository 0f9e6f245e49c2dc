//! Stands in for the kubelet: runs a pod template's arguments as its service account.

use std::{fs, path::PathBuf, process::Command};

use jiff::Timestamp;
use sandbox::{Identity, Kind, Metrics, Object, Process, World, free_port};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{one_source::assert_has_the_base_pod, tools::helm};

const JOB: Kind = Kind::namespaced("batch/v1", "Job", "jobs");
pub const DEPLOYMENT: Kind = Kind::namespaced("apps/v1", "Deployment", "deployments");

/// Killed on drop.
pub struct Pod {
    process: Process,
    log: PathBuf,
    port: u16,
}

impl Pod {
    /// Runs the pod of a Deployment or Job. Only its port and the path of the target's kubeconfig are changed.
    pub fn start(world: &World, workload: &Value) -> Self {
        // Only a running extension shows its pods, so they are compared with the base here.
        if workload.text("/spec/template/spec/containers/0/name") != "extension" {
            assert_has_the_base_pod(workload);
        }
        let (spec, port) = (&workload["spec"]["template"]["spec"], free_port());
        let (namespace, account) = (workload.text("/metadata/namespace"), spec.text("/serviceAccountName"));
        let mut command = Command::new(crate::CONTROLLER);
        let identity = Identity::service_account(namespace, account);
        command.env("KUBECONFIG", world.control_plane().kubeconfig_as(&identity, namespace));
        for argument in spec.items("/containers/0/args").iter().filter_map(Value::as_str) {
            match argument.split_once('=') {
                Some(("--listen", address)) => {
                    assert_eq!(address, format!(":{}", spec["containers"][0]["ports"][0]["containerPort"]));
                    command.arg(format!("--listen=127.0.0.1:{port}"))
                }
                Some((flag @ "--target-kubeconfig", file)) => {
                    assert_eq!(file, format!("{}/kubeconfig", spec.text("/containers/0/volumeMounts/0/mountPath")));
                    let identity = Identity::service_account("kube-system", account);
                    command.arg(flag).arg(world.target_plane().kubeconfig_as(&identity, namespace))
                }
                _ => command.arg(argument),
            };
        }
        let log = world.scratch_path(&format!("pod-{port}.log"));
        Self { process: Process::spawn(&mut command, &log).unwrap(), log, port }
    }

    /// Runs a Deployment's pod until it passes its probes, leads, and has proven the guard.
    pub async fn lead(world: &World, deployment: &Value) -> Self {
        let pod = Self::start(world, deployment);
        for probe in ["livenessProbe", "readinessProbe"] {
            let path = deployment["spec"]["template"]["spec"]["containers"][0][probe].text("/httpGet/path");
            world.eventually(&format!("the pod passes its {probe}"), async || get(pod.port, path).await).await;
        }
        pod.until_leading(world).await
    }

    pub async fn until_leading(self, world: &World) -> Self {
        let leads = async || {
            let Some(metrics) = get(self.port, "/metrics").await.map(Metrics::parse) else { return false };
            metrics.guard_in_force() && metrics.count("leader", &[]) == 1
        };
        world.eventually("the pod leads, and has proven the guard", leads).await;
        self
    }

    /// Whether it succeeded.
    pub async fn until_exit(&mut self, world: &World) -> bool {
        world.eventually("the pod exits", async || self.process.exit_status()).await.success()
    }

    pub async fn terminate(mut self, world: &World) {
        self.process.signal("TERM");
        assert!(self.until_exit(world).await);
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- pod\n{}", self.log());
        }
    }
}

/// The body of a successful answer from a port on loopback.
pub async fn get(port: u16, path: &str) -> Option<String> {
    let mut stream = tokio::net::TcpStream::connect(("127.0.0.1", port)).await.ok()?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.ok()?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.ok()?;
    let (head, body) = answer.split_once("\r\n\r\n")?;
    head.starts_with("HTTP/1.0 200").then(|| body.into())
}

/// `helm uninstall`, with its hook's Job played. Gives the Job's log, as an error if the uninstall failed.
pub async fn uninstall(world: &World, release: &str) -> Result<String, String> {
    let (api, name, log) = (world.control(), "machine-preserver-cleanup", world.scratch_path("helm.log"));
    let mut helm = Process::spawn(&mut helm(world, &["uninstall", release]), &log).unwrap();
    let new_job = async || api.get(JOB, name).await.unwrap().filter(|job| job.items("/status/conditions").is_empty());
    let mut pod = Pod::start(world, &world.eventually("helm creates the hook's Job", new_job).await);
    let succeeded = pod.until_exit(world).await;

    let now = format!("{:.0}", Timestamp::now());
    let ended_with = |kinds: &[&str]| {
        let conditions: Vec<_> = kinds.iter().map(|kind| json!({"type": kind, "status": "True"})).collect();
        json!({"status": {"startTime": now, "completionTime": succeeded.then_some(&now), "conditions": conditions}})
    };
    let kinds = if succeeded { ["SuccessCriteriaMet", "Complete"] } else { ["FailureTarget", "Failed"] };
    // Newer API servers demand the first condition, and older ones refuse it.
    if api.patch_status(JOB, name, ended_with(&kinds)).await.is_err() {
        api.patch_status(JOB, name, ended_with(&kinds[1..])).await.unwrap();
    }
    let status = world.eventually("helm exits", async || helm.exit_status()).await;
    assert_eq!(status.success(), succeeded, "helm: {}", fs::read_to_string(log).unwrap());
    if succeeded { Ok(pod.log()) } else { Err(pod.log()) }
}
