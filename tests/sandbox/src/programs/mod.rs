//! Finds the real Kubernetes and Prometheus programs, and installs those that are missing.
//!
//! It takes the first of:
//! 1. The directory `KUBEBUILDER_ASSETS`, then `PATH`, then the cache.
//! 2. conda-forge, through micromamba, mamba, conda or pixi.
//! 3. The Kubernetes project's envtest archive of the same minor version, fetched with curl and checked against its
//!    SHA-512. It has no controller manager, helm or kustomize, so tests that need garbage collection, a
//!    PodDisruptionBudget or the chart fail.
//!
//! Prometheus and promtool are looked for in the same directories, and else unpacked into the cache from the system's
//! package with `apt-get download`. Without apt, put them on `PATH`. Alertmanager must be installed, because
//! Debian's reads its templates from `/usr/share`.

mod conda;
mod debian;
mod envtest;

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

const DEFAULT_VERSION: &str = "1.34.3";
const ENVTEST_INDEX: &str =
    "https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
    Kubelet,
    Kubectl,
    Helm,
    Kustomize,
    Prometheus,
    Promtool,
    Alertmanager,
    Actionlint,
    Rclone,
}

impl Program {
    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
            Self::Kubelet => "kubelet",
            Self::Kubectl => "kubectl",
            Self::Helm => "helm",
            Self::Kustomize => "kustomize",
            Self::Prometheus => "prometheus",
            Self::Promtool => "promtool",
            Self::Alertmanager => "prometheus-alertmanager",
            Self::Actionlint => "actionlint",
            Self::Rclone => "rclone",
        }
    }

    /// The program's path, after installing it if need be. Panics with instructions if it cannot be had.
    pub fn path(self) -> PathBuf {
        Programs::from_env().get(self).unwrap_or_else(|error| panic!("{error:#}"))
    }

    /// The package that holds the program.
    fn package(self, version: &str) -> String {
        match self {
            Self::Etcd | Self::Kustomize | Self::Alertmanager | Self::Actionlint | Self::Rclone => self.name().into(),
            Self::ApiServer | Self::ControllerManager | Self::Scheduler | Self::Kubelet => {
                format!("kubernetes-server={version}")
            }
            Self::Kubectl => format!("kubernetes-client={DEFAULT_VERSION}"),
            Self::Helm => "kubernetes-helm".into(),
            Self::Prometheus | Self::Promtool => "prometheus".into(),
        }
    }

    fn is_kubernetes_server(self) -> bool {
        matches!(self, Self::ApiServer | Self::ControllerManager | Self::Scheduler | Self::Kubelet)
    }

    /// conda-forge's Prometheus has no promtool.
    fn is_from_debian(self) -> bool {
        matches!(self, Self::Prometheus | Self::Promtool)
    }

    fn is_in_envtest(self) -> bool {
        matches!(self, Self::Etcd | Self::ApiServer | Self::Kubectl)
    }
}

/// Where to look for programs and where to get them.
#[derive(Clone, Debug)]
pub struct Programs {
    /// Directories that are searched for programs and for installers, in order.
    pub search: Vec<PathBuf>,
    pub cache: PathBuf,
    /// The Kubernetes version to install.
    pub version: String,
    /// Whether to pass over Kubernetes' server programs if they are of another version.
    pub exact: bool,
    /// The address of the list of envtest archives and their checksums.
    pub envtest_index: String,
}

impl Programs {
    pub fn from_env() -> Self {
        let path = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let mut search: Vec<_> = path("KUBEBUILDER_ASSETS").into_iter().collect();
        search.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
        let cache = path("SANDBOX_CACHE").unwrap_or_else(|| {
            let home = path("XDG_CACHE_HOME").or_else(|| Some(path("HOME")?.join(".cache")));
            home.unwrap_or_else(env::temp_dir).join("machine-preserver-sandbox")
        });
        let wanted = env::var("SANDBOX_KUBERNETES_VERSION").ok().filter(|version| !version.is_empty());
        let version = wanted.as_deref().unwrap_or(DEFAULT_VERSION).trim_start_matches('v').to_owned();
        Self { search, cache, version, exact: wanted.is_some(), envtest_index: ENVTEST_INDEX.into() }
    }

    /// The program's path, after installing it if need be.
    pub fn get(&self, program: Program) -> Result<PathBuf> {
        if let Some(found) = self.find(program) {
            return Ok(found);
        }
        ensure!(
            program != Program::Alertmanager,
            "{} is missing. Install Debian's package of that name, or put Alertmanager 0.22 or later on PATH under it",
            program.name()
        );
        self.install(program).and_then(|()| self.find(program).context("its package does not hold it")).with_context(|| {
            if program.is_from_debian() {
                return format!(
                    "{} is missing. Put prometheus and promtool, 2.34 or later, on PATH: both are in each release \
                     archive of Prometheus, and in `brew install prometheus`",
                    program.name()
                );
            }
            format!(
                "{name} is missing. Put it on PATH or in the directory that KUBEBUILDER_ASSETS names, for example with \
                 `micromamba create -p DIR -c conda-forge {package}` and KUBEBUILDER_ASSETS=DIR/bin",
                name = program.name(),
                package = program.package(&self.version),
            )
        })
    }

    /// The controller manager, or `None` where it is absent and only envtest, which lacks it, is to be had.
    pub fn controller_manager(&self) -> Result<Option<PathBuf>> {
        if self.find(Program::ControllerManager).is_none() && conda::Installer::find(&self.search).is_none() {
            eprintln!(
                "sandbox: no kube-controller-manager, so no garbage collector and no PodDisruptionBudget status. Tests \
                 that delete a pool or use a budget will fail. Install micromamba to get it."
            );
            return Ok(None);
        }
        self.get(Program::ControllerManager).map(Some)
    }

    fn find(&self, program: Program) -> Option<PathBuf> {
        let versioned = self.exact && program.is_kubernetes_server();
        let mut given =
            self.search.iter().map(|directory| directory.join(program.name())).filter(|path| path.is_file());
        given.find(|path| !versioned || has_version(path, &self.version)).or_else(|| {
            let cached = [
                conda::installed(&self.conda_prefix(program)),
                Some(self.envtest_directory()),
                Some(self.debian_directory()),
            ];
            cached.into_iter().flatten().map(|directory| directory.join(program.name())).find(|path| path.is_file())
        })
    }

    fn install(&self, program: Program) -> Result<()> {
        fs::create_dir_all(&self.cache).with_context(|| format!("cannot create {}", self.cache.display()))?;
        let lock = File::create(self.cache.join("lock"))?;
        lock.lock()?;
        if self.find(program).is_some() {
            return Ok(());
        }
        if program.is_from_debian() {
            return debian::install(&self.search, program, &self.debian_directory());
        }
        match conda::Installer::find(&self.search) {
            Some(installer) => installer.install(&program.package(&self.version), &self.conda_prefix(program)),
            None if program.is_in_envtest() => {
                envtest::install(&self.envtest_index, &self.version, &self.envtest_directory())
            }
            None => bail!("none of micromamba, mamba, conda and pixi is there to install it"),
        }
    }

    fn conda_prefix(&self, program: Program) -> PathBuf {
        self.cache.join(program.package(&self.version).replace('=', "-"))
    }

    fn debian_directory(&self) -> PathBuf {
        self.cache.join("debian")
    }

    fn envtest_directory(&self) -> PathBuf {
        self.cache.join(format!("envtest-{}", self.version))
    }
}

fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.status().with_context(|| format!("cannot start {program}"))?;
    ensure!(status.success(), "{program} ended with {status}");
    Ok(())
}

fn has_version(program: &Path, version: &str) -> bool {
    let output = Command::new(program).arg("--version").output();
    output.is_ok_and(|output| String::from_utf8_lossy(&output.stdout).contains(&format!("v{version}")))
}

/// Writes past the test harness's capture, since a silent download looks like a hang.
fn progress(message: &str) {
    use std::io::Write;
    let _ = writeln!(std::io::stderr(), "sandbox: {message}");
}
