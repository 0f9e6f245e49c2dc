//! kubectl and helm, as a cluster's admin.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use sandbox::{Program, Programs};

use crate::command::{TIMEOUT, output};
use crate::{images, source, worker::POOL_LABEL};

/// The name of the chart's release, and of its Deployment and its Lease.
pub const RELEASE: &str = "machine-preserver";
/// The release's namespace.
pub const NAMESPACE: &str = "preserver";

pub struct Tools {
    kubectl: PathBuf,
    helm: PathBuf,
    kubeconfig: PathBuf,
    /// Their caches go here, and not into the user's home.
    home: PathBuf,
}

impl Tools {
    pub(crate) fn new(kubeconfig: &Path, home: &Path) -> Result<Self> {
        std::fs::create_dir(home)?;
        let programs = Programs::from_env();
        let (kubectl, helm) = (programs.get(Program::Kubectl)?, programs.get(Program::Helm)?);
        Ok(Self { kubectl, helm, kubeconfig: kubeconfig.into(), home: home.into() })
    }

    /// kubectl with these arguments, which are split at spaces.
    pub fn kubectl_command(&self, arguments: &str) -> Command {
        self.command(&self.kubectl, arguments)
    }

    /// Runs [`Tools::kubectl_command`], and returns its output.
    pub fn kubectl(&self, arguments: &str) -> Result<String> {
        output(&mut self.kubectl_command(arguments))
    }

    /// `kubectl apply` for YAML or JSON.
    pub fn apply(&self, manifests: &str) -> Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.home)?;
        file.write_all(manifests.as_bytes())?;
        output(self.kubectl_command("apply --filename").arg(file.path())).map(drop)
    }

    /// Installs or upgrades the release with the image built here, and waits until it is ready. All other values are
    /// the chart's defaults, or these, as `--set` takes them.
    pub fn install_chart(&self, values: &[&str]) -> Result<()> {
        self.install_chart_in(NAMESPACE, values)
    }

    pub fn install_chart_in(&self, namespace: &str, values: &[&str]) -> Result<()> {
        output(self.chart("upgrade --install --create-namespace --wait", values).args(["--namespace", namespace]))
            .map(drop)
    }

    /// What `helm template` prints for the same release.
    pub fn render_chart(&self, values: &[&str]) -> Result<String> {
        output(&mut self.chart("template --include-crds --kube-version=1.30.0", values))
    }

    fn chart(&self, verb: &str, values: &[&str]) -> Command {
        let (repository, tag) = (images::PRODUCT_REPOSITORY, images::TAG);
        let mut helm = self.helm(&format!("{verb} {RELEASE}"));
        helm.arg(source("../../charts/machine-preserver"));
        helm.arg(format!("--set=provider=nodes,poolLabel={POOL_LABEL},image.repository={repository},image.tag={tag}"));
        helm.args(values.iter().map(|value| format!("--set={value}")));
        helm
    }

    /// A shell that stops at the first failure, with kubectl and the product's programs on its PATH.
    pub fn shell(&self, script: &str) -> Result<Command> {
        let (programs, usual) =
            ([crate::plugin()?, self.kubectl.clone()], std::env::var_os("PATH").unwrap_or_default());
        let folders = programs.iter().filter_map(|program| program.parent().map(Path::to_owned));
        let mut shell = self.command(Path::new("bash"), "-eo pipefail -c");
        shell.arg(script).env("PATH", std::env::join_paths(folders.chain(std::env::split_paths(&usual)))?);
        Ok(shell)
    }

    /// Renders the Gardener extension's chart and applies it, as gardenlet does, and waits until it is ready.
    pub fn install_extension(&self) -> Result<()> {
        let (repository, tag) = (images::PRODUCT_REPOSITORY, images::TAG);
        let mut helm =
            self.helm(&format!("template --kube-version=1.30.0 --set=image.repository={repository},image.tag={tag}"));
        self.kubectl(&format!("create namespace {NAMESPACE}"))?;
        self.apply(&output(helm.arg(source("../../charts/machine-preserver-extension")))?)?;
        let wait = format!("--namespace={NAMESPACE} --timeout={}s", TIMEOUT.as_secs());
        self.kubectl(&format!("rollout status deployment/machine-preserver-extension {wait}")).map(drop)
    }

    pub fn uninstall_chart(&self) -> Result<()> {
        output(&mut self.helm(&format!("uninstall {RELEASE}"))).map(drop)
    }

    fn helm(&self, arguments: &str) -> Command {
        self.command(&self.helm, &format!("{arguments} --namespace={NAMESPACE} --timeout={}s", TIMEOUT.as_secs()))
    }

    fn command(&self, program: &Path, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command
            .args(arguments.split_whitespace())
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("KUBECONFIG", &self.kubeconfig).env("HOME", &self.home);
        command
    }
}
