//! The programs that cargo builds only when a cluster needs them.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use crate::{command::output, source};

/// The file that `HOSTS_BINARY` names, or else the controller, built and linked statically.
pub fn static_controller() -> Result<&'static Path> {
    static BINARY: OnceLock<Result<PathBuf>> = OnceLock::new();
    let link = || build_static("static-controller");
    // cargo has changed the working directory, so a relative path counts from the top of the repository.
    let given = env::var_os("HOSTS_BINARY").map(|path| source("../..").join(path));
    let binary = BINARY.get_or_init(|| given.map_or_else(link, Ok));
    binary.as_deref().map_err(|error| anyhow!("{error:#}"))
}

/// `kubectl-preserve`, which cargo builds along with any test target of its package.
pub fn plugin() -> Result<PathBuf> {
    build_static("kubectl-preserve")
}

fn build_static(program: &str) -> Result<PathBuf> {
    // Unlike RUSTFLAGS, these flags leave the dependencies as they are.
    build("static-controller", program, "rustc", &["--", "-Ctarget-feature=+crt-static", "-Cstrip=symbols"])
}

/// The program behind `cargo cluster`.
pub fn cluster_program() -> Result<PathBuf> {
    build("cluster", "cluster", "test", &["--workspace", "--no-run"])
}

/// Builds a test target with a command of cargo, and returns one of the programs that come of it.
fn build(target: &str, program: &str, command: &str, arguments: &[&str]) -> Result<PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(source("../..")).args([command, "--test", target]);
    cargo.args(["--locked", "--message-format=json-render-diagnostics"]).args(arguments);
    // These describe the calling package, and a change of them reruns build scripts.
    let describes_caller = |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(describes_caller) {
        cargo.env_remove(name);
    }
    let printed = output(cargo.stderr(Stdio::inherit())).with_context(|| format!("{target} did not build"))?;
    let messages = printed.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let mut about_program = messages.filter(|message| message["target"]["name"] == program);
    let path = about_program.find_map(|message| message["executable"].as_str().map(PathBuf::from));
    path.with_context(|| format!("cargo built no program {program}"))
}
