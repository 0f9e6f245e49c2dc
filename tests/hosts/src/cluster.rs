//! A control plane and its workers.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use sandbox::{Object, Program};
use serde_json::Value;

use crate::command::until;
use crate::tools::{NAMESPACE, Tools};
use crate::{
    Worker, binaries, control_plane::ControlPlane, footprint::Footprint, host::Host, images, network, requirements,
};

/// Everything stops and is removed when it is dropped, in the order of these fields.
pub struct Cluster {
    pub tools: Tools,
    workers: Vec<Worker>,
    control_plane: ControlPlane,
    _control_plane_host: Host,
    footprint: Footprint,
}

impl Cluster {
    /// Builds the images, and starts `worker-1` and so on. Returns when pods can run on all.
    pub async fn start(workers: u8) -> Result<Self> {
        requirements::check()?;
        binaries::static_controller()?;
        let footprint = Footprint::new()?;
        for program in
            [Program::Etcd, Program::ApiServer, Program::ControllerManager, Program::Scheduler, Program::Kubelet]
        {
            footprint.provide(program)?;
        }
        let host = Host::power_on(&footprint, "control-plane").await?;
        let with_logs = |error: anyhow::Error| error.context(format!("no cluster\n{}", log_tails(&footprint)));
        let (control_plane, workers) = start_programs(&footprint, &host, workers).await.map_err(with_logs)?;
        let tools = Tools::new(&control_plane.kubeconfig, &footprint.directory().join("home"))?;
        let cluster = Self { tools, workers, control_plane, _control_plane_host: host, footprint };
        cluster.until_usable().await.with_context(|| cluster.report())?;
        Ok(cluster)
    }

    async fn until_usable(&self) -> Result<()> {
        for worker in &self.workers {
            let takes_pods = |node: &Value| node.is_ready() && node.items("/spec/taints").is_empty();
            self.until(&format!("/api/v1/nodes/{}", worker.name()), "takes pods", takes_pods).await?;
        }
        // No pod is admitted before the first, and none starts before the second.
        for object in ["serviceaccounts/default", "configmaps/kube-root-ca.crt"] {
            self.until(&format!("/api/v1/namespaces/default/{object}"), "exists", |_| true).await?;
        }
        Ok(())
    }

    /// The admin's.
    pub fn kubeconfig(&self) -> &Path {
        &self.control_plane.kubeconfig
    }

    /// Has the kubeconfig, and in `shared/logs` the log of each program on each host.
    pub fn directory(&self) -> &Path {
        self.footprint.directory()
    }

    /// The log of a program on a host.
    pub fn log(&self, host: &str, program: &str) -> Result<String> {
        Ok(fs::read_to_string(self.footprint.shared(&format!("logs/{host}-{program}.log")))?)
    }

    pub fn workers(&self) -> &[Worker] {
        &self.workers
    }

    pub fn worker(&mut self, name: &str) -> Result<&mut Worker> {
        self.workers.iter_mut().find(|worker| worker.name() == name).with_context(|| format!("no worker {name:?}"))
    }

    /// The object or the list at a path of the API. One that is missing is an error.
    pub async fn read(&self, path: &str) -> Result<Value> {
        let request = http::Request::get(path).body(Vec::new())?;
        self.control_plane.client.request(request).await.with_context(|| format!("cannot read {path}"))
    }

    /// Waits until what is at a path of the API passes a test, and returns it.
    pub async fn until(&self, path: &str, goal: &str, test: impl Fn(&Value) -> bool) -> Result<Value> {
        until(&format!("{path} {goal}"), async || Ok(Some(self.read(path).await?).filter(&test))).await
    }

    /// What helps to explain a failure: nodes, pods, Events, and the end of each log.
    pub fn report(&self) -> String {
        let commands = [
            "get nodes,pods --all-namespaces --output=wide",
            "get events --all-namespaces --sort-by=.metadata.creationTimestamp",
            &format!(
                "logs --namespace={NAMESPACE} --selector=app.kubernetes.io/name=machine-preserver --prefix --tail=30"
            ),
        ];
        let answers = commands.map(|line| {
            let answer = self.tools.kubectl(&format!("{line} --request-timeout=10s"));
            format!("--- kubectl {line}\n{}\n", answer.unwrap_or_else(|error| format!("{error:#}")))
        });
        log_tails(&self.footprint) + &answers.concat()
    }
}

async fn start_programs(footprint: &Footprint, host: &Host, count: u8) -> Result<(ControlPlane, Vec<Worker>)> {
    network::make_bridge(host)?;
    network::start_name_server(host)?;
    images::build(footprint, host)?;
    let names: Vec<_> = (1..=count).map(Worker::name_of).collect();
    let control_plane = ControlPlane::start(footprint, host, &names).await?;
    let mut workers = Vec::new();
    for number in 1..=count {
        let worker = Worker::power_on(footprint, host, number).await?;
        worker.start_kubelet()?;
        workers.push(worker);
    }
    Ok((control_plane, workers))
}

fn log_tails(footprint: &Footprint) -> String {
    let mut logs: Vec<_> = fs::read_dir(footprint.shared("logs")).into_iter().flatten().flatten().collect();
    logs.sort_by_key(fs::DirEntry::file_name);
    logs.iter().fold(String::new(), |mut report, log| {
        let text = fs::read_to_string(log.path()).unwrap_or_else(|error| error.to_string());
        let mut last: Vec<_> = text.lines().rev().take(8).map(|line| format!("{line:.400}")).collect();
        last.reverse();
        let _ = writeln!(report, "--- {}\n{}", log.file_name().display(), last.join("\n"));
        report
    })
}
