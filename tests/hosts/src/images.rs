//! The images that every worker has: the product's, and a shell.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::{env, fs};

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use crate::{command::output, footprint::Footprint, host::Host, source};

pub const PRODUCT_REPOSITORY: &str = "localhost/machine-preserver";
pub const TAG: &str = "test";
/// busybox. It sleeps unless it is given a command.
pub const SHELL_IMAGE: &str = "localhost/shell:test";
const BUSYBOX: &str = "/bin/busybox";

/// The file that `HOSTS_BINARY` names, or else the controller, built and linked statically.
pub fn static_binary() -> Result<&'static Path> {
    static BINARY: OnceLock<Result<PathBuf>> = OnceLock::new();
    let binary = BINARY.get_or_init(|| env::var_os("HOSTS_BINARY").map_or_else(compile, |path| Ok(path.into())));
    binary.as_deref().map_err(|error| anyhow!("{error:#}"))
}

fn compile() -> Result<PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // Unlike RUSTFLAGS, this does not compile every dependency again.
    cargo.current_dir(source("../..")).args(["rustc", "--locked", "--bin=machine-preserver"]);
    cargo.args(["--message-format=json-render-diagnostics", "--", "-Ctarget-feature=+crt-static"]);
    // These describe the calling package, and a change of them reruns build scripts.
    let describes_caller = |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(describes_caller) {
        cargo.env_remove(name);
    }
    let messages = output(cargo.stderr(Stdio::inherit())).context("the static binary did not build")?;
    let executable = |line| serde_json::from_str::<Value>(line).ok()?["executable"].as_str().map(PathBuf::from);
    messages.lines().find_map(executable).context("cargo built no controller")
}

/// Builds both on a host, where buildah's storage and caches end with the cluster.
pub fn build(footprint: &Footprint, host: &Host) -> Result<()> {
    let product = footprint.shared("images/product");
    output(Command::new(source("../../config/stage-image.sh")).arg(product).arg(static_binary()?))?;
    stage_shell(&footprint.shared("images/shell"))?;
    host.run(&format!(
        r#"mkdir /etc/containers
           echo '{{"default": [{{"type": "insecureAcceptAnything"}}]}}' >/etc/containers/policy.json
           build() {{
             buildah --storage-driver vfs build --isolation chroot --pull-never --tag "$2" "/shared/images/$1"
             buildah --storage-driver vfs push "$2" "docker-archive:/shared/images/$1.tar:$2"
           }}
           build product {PRODUCT_REPOSITORY}:{TAG}
           build shell {SHELL_IMAGE}"#
    ))?;
    Ok(())
}

/// Gives both to a host's containerd.
pub fn import(host: &Host) -> Result<()> {
    host.run(r#"for image in /shared/images/*.tar; do ctr --namespace k8s.io images import "$image"; done"#).map(drop)
}

fn stage_shell(context: &Path) -> Result<()> {
    let bin = context.join("bin");
    fs::create_dir_all(&bin)?;
    fs::copy(source("config/shell.Dockerfile"), context.join("Dockerfile"))?;
    fs::copy(BUSYBOX, bin.join("busybox"))?;
    for applet in output(Command::new(BUSYBOX).arg("--list"))?.lines().filter(|applet| *applet != "busybox") {
        symlink("busybox", bin.join(applet))?;
    }
    Ok(())
}
