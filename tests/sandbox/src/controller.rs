//! The product's controller, run as a black box under its own RBAC.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;

use anyhow::Result;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::bench::Relay;
use crate::plane::credentials::{kubeconfig, random_letters};
use crate::process::{Process, free_port, tail};
use crate::wait::{TIMEOUT, poll};
use crate::{ControlPlane, Metrics, Proxy, World};

pub(crate) const SERVICE_ACCOUNT: &str = "machine-preserver";

/// How to start a controller. From [`World::controller`].
#[must_use]
pub struct ControllerSetup<'a> {
    world: &'a World,
    binary: PathBuf,
    arguments: Vec<String>,
    environment: Vec<(String, String)>,
    leader_election: bool,
    install: bool,
    control_proxy: Option<String>,
    target_proxy: Option<String>,
    /// A program that runs the binary, with its own arguments.
    runner: Option<Command>,
}

impl World {
    /// Installs the product's manifests, starts its controller, and waits until it is ready and the guard in force.
    pub async fn start_controller(&self, binary: impl AsRef<Path>) -> Controller {
        self.controller(binary).start().await
    }

    /// Like [`Self::start_controller`], with choices.
    pub fn controller(&self, binary: impl AsRef<Path>) -> ControllerSetup<'_> {
        ControllerSetup {
            world: self,
            binary: binary.as_ref().into(),
            arguments: Vec::new(),
            environment: Vec::new(),
            leader_election: false,
            install: true,
            control_proxy: None,
            target_proxy: None,
            runner: None,
        }
    }
}

impl ControllerSetup<'_> {
    /// Adds arguments to `run`.
    pub fn args(mut self, arguments: &[&str]) -> Self {
        self.arguments.extend(arguments.iter().map(|&argument| argument.to_owned()));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    pub fn envs(self, variables: &[(&str, &str)]) -> Self {
        variables.iter().fold(self, |setup, (name, value)| setup.env(name, value))
    }

    /// Leader election is off unless asked for, so that a restart need not wait for a Lease to run out.
    pub fn leader_election(mut self) -> Self {
        self.leader_election = true;
        self
    }

    /// The test has installed the manifests, the ServiceAccount among them, in its own way.
    pub fn without_install(mut self) -> Self {
        self.install = false;
        self
    }

    /// Reaches the control cluster through `proxy`.
    pub fn through(mut self, proxy: &Proxy) -> Self {
        self.control_proxy = Some(proxy.url());
        self
    }

    /// Reaches the target cluster through `proxy`, even where that is also the control cluster.
    pub fn target_through(mut self, proxy: &Proxy) -> Self {
        self.target_proxy = Some(proxy.url());
        self
    }

    /// Reaches the control cluster through `relay`.
    pub fn through_relay(self, relay: &Relay) -> Self {
        Self { control_proxy: Some(relay.url()), ..self }
    }

    /// Reaches the target cluster through `relay`, even where that is also the control cluster.
    pub fn target_through_relay(self, relay: &Relay) -> Self {
        Self { target_proxy: Some(relay.url()), ..self }
    }

    /// Runs the controller under another program, such as valgrind.
    pub(crate) fn under(self, program: &str, arguments: &[&str]) -> Self {
        let mut runner = Command::new(program);
        runner.args(arguments).arg(&self.binary);
        Self { runner: Some(runner), ..self }
    }

    /// Starts the controller and waits until it is ready and the guard in force.
    pub async fn start(self) -> Controller {
        let mut controller = self.spawn().await;
        controller.until_guarding().await;
        controller
    }

    /// Starts the controller and waits for nothing.
    pub async fn spawn(self) -> Controller {
        let world = self.world;
        if self.install {
            world.install(&self.binary).await;
        }
        let (directory, port) = (world.scratch_path(&format!("controller-{}", random_letters(5))), free_port());
        fs::create_dir(&directory).expect("a writable directory");

        let mut command = self.runner.unwrap_or_else(|| Command::new(&self.binary));
        command.arg("run").args(world.product_arguments()).arg(format!("--listen=127.0.0.1:{port}"));
        if !self.leader_election {
            command.arg("--leader-elect=false");
        }
        if !world.captures() && !self.arguments.iter().any(|argument| argument.starts_with("--evidence")) {
            command.arg("--evidence=false");
        }
        if world.is_shared() && !self.arguments.iter().any(|argument| argument.starts_with("--node-selector")) {
            command.arg("--node-selector").arg(world.node_selector());
        }
        let mut clusters = vec![("kubeconfig", world.control_plane(), self.control_proxy)];
        if world.has_separate_target() || self.target_proxy.is_some() {
            clusters.push(("target-kubeconfig", world.target_plane(), self.target_proxy));
        }
        let mut tokens = Vec::new();
        for (flag, plane, proxy) in clusters {
            let (file, token) = (directory.join(flag), directory.join(format!("{flag}.token")));
            let mut cluster = plane.cluster_entry();
            if let Some(url) = proxy {
                cluster["server"] = url.into();
            }
            fs::write(&file, kubeconfig(&cluster, &json!({"tokenFile": token}), world.namespace()))
                .expect("a kubeconfig");
            command.arg(format!("--{flag}")).arg(file);
            tokens.push((plane.clone(), token));
        }
        command.args(self.arguments).env("NO_COLOR", "1").envs(self.environment);

        let log = directory.join("log");
        world.show_on_failure(&log);
        let tokens = Tokens { namespace: world.namespace().into(), files: tokens };
        tokens.renew().await;
        let process = Process::spawn(&mut command, &log).expect("the product's binary");
        Controller { process, command, log, port, tokens }
    }
}

struct Tokens {
    namespace: String,
    files: Vec<(Arc<ControlPlane>, PathBuf)>,
}

impl Tokens {
    async fn renew(&self) -> Vec<String> {
        let mut tokens = Vec::new();
        for (plane, file) in &self.files {
            let token = plane.token(&self.namespace, SERVICE_ACCOUNT).await.expect("the controller's ServiceAccount");
            let staged = file.with_extension("new");
            fs::write(&staged, &token).and_then(|()| fs::rename(&staged, file)).expect("a token file");
            tokens.push(token);
        }
        tokens
    }
}

/// A running `machine-preserver run`, killed on drop.
#[must_use = "the controller is killed when this is dropped"]
pub struct Controller {
    process: Process,
    command: Command,
    log: PathBuf,
    port: u16,
    tokens: Tokens,
}

impl Controller {
    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// The most memory that it has had resident.
    pub fn peak_kibibytes(&self) -> Result<u32> {
        self.process.peak_kibibytes()
    }

    /// Where it serves `/metrics`, `/healthz` and `/readyz`.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// The file that its `--kubeconfig` names.
    pub fn kubeconfig(&self) -> PathBuf {
        self.log.with_file_name("kubeconfig")
    }

    /// Its output so far, over all restarts.
    pub fn logs(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// The status code and body of one of its endpoints, or `None` if it does not answer.
    pub async fn get(&self, path: &str) -> Option<(u16, String)> {
        let exchange = async {
            let mut stream = tokio::net::TcpStream::connect(self.address()).await.ok()?;
            stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.ok()?;
            let mut response = String::new();
            stream.read_to_string(&mut response).await.ok()?;
            let (head, body) = response.split_once("\r\n\r\n")?;
            Some((head.split(' ').nth(1)?.parse().ok()?, body.to_owned()))
        };
        tokio::time::timeout(TIMEOUT / 4, exchange).await.ok()?
    }

    pub async fn is_ready(&self) -> bool {
        self.get("/readyz").await.is_some_and(|(code, _)| code == 200)
    }

    /// Waits for an answer, and panics if none comes.
    pub async fn metrics(&self) -> Metrics {
        let metrics = poll(TIMEOUT, async || self.scrape().await).await;
        metrics.unwrap_or_else(|| panic!("the controller does not serve its metrics:\n{}", tail(&self.log, 30)))
    }

    async fn scrape(&self) -> Option<Metrics> {
        self.get("/metrics").await.filter(|(code, _)| *code == 200).map(|(_, text)| Metrics::parse(text))
    }

    pub async fn is_leader(&self) -> bool {
        self.metrics().await.count("leader", &[]) == 1
    }

    pub async fn until_ready(&mut self) {
        self.until("become ready", Self::is_ready).await;
    }

    /// Waits until it is ready and has proven the guard.
    pub async fn until_guarding(&mut self) {
        self.until_ready().await;
        let is_proven = async |controller: &Self| controller.scrape().await.is_some_and(|it| it.guard_in_force());
        self.until("prove its guard", is_proven).await;
    }

    /// SIGKILL.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// SIGTERM, and then waits for the end.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.process.signal("TERM");
        self.until_exit().await
    }

    pub async fn until_exit(&mut self) -> ExitStatus {
        let status = poll(TIMEOUT, async || self.process.exit_status()).await;
        status.unwrap_or_else(|| panic!("the controller did not exit:\n{}", tail(&self.log, 30)))
    }

    pub fn is_running(&mut self) -> bool {
        self.process.exit_status().is_none()
    }

    /// SIGSTOP.
    pub fn pause(&mut self) {
        self.process.signal("STOP");
    }

    /// SIGCONT.
    pub fn resume(&mut self) {
        self.process.signal("CONT");
    }

    /// Kills it if it runs, starts it again, and waits until it is ready.
    pub async fn restart(&mut self) {
        self.respawn();
        self.until_ready().await;
    }

    /// Kills it if it runs, starts it again, and waits for nothing.
    pub fn respawn(&mut self) {
        self.kill();
        self.process = Process::spawn(&mut self.command, &self.log).expect("the product's binary");
    }

    /// Puts new tokens in its token files and returns them, the control cluster's first. The old ones stay valid.
    pub async fn rotate_tokens(&self) -> Vec<String> {
        self.tokens.renew().await
    }

    async fn until(&mut self, goal: &str, check: impl AsyncFn(&Self) -> bool) {
        let reached =
            poll(TIMEOUT, async || if self.is_running() { check(self).await.then_some(true) } else { Some(false) });
        if reached.await != Some(true) {
            let state = self.process.exit_status().map_or("still running".into(), |status| status.to_string());
            panic!("the controller did not {goal} ({state}):\n{}", tail(&self.log, 30));
        }
    }
}
