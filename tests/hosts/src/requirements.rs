//! What a machine needs to run test hosts.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::command::output;

/// Where a host finds programs. Only `/opt/bin` is its own.
pub const PATH: &str = "/opt/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Fails with the cause and the cure.
pub fn check() -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "test hosts need Linux");
    ensure!(output(Command::new("id").arg("-u"))?.trim() == "0", "test hosts need root: see tests/README.md");

    let missing = output(Command::new(crate::source("scripts/missing-packages.sh")).env("PATH", PATH))?;
    ensure!(missing.is_empty(), "programs are missing. On Debian or Ubuntu: apt-get install {}", missing.trim());

    let namespaces = ["--cgroup", "--ipc", "--mount", "--net", "--pid", "--uts", "--fork", "true"];
    output(Command::new("unshare").args(namespaces))
        .context("test hosts need the right to make namespaces, which a container has only if it is privileged")?;
    ensure!(Path::new("/sys/fs/cgroup").is_dir(), "test hosts need cgroups at /sys/fs/cgroup");
    Ok(())
}
