//! One test host: a PID 1 in namespaces and cgroups of its own.
//!
//! | Part | On a host |
//! |---|---|
//! | Processes | One PID 1 in new PID, mount, network, UTS, IPC and cgroup namespaces. Its end is a power cut. |
//! | Files | A root in memory, with the machine's `/usr` read-only. All hosts have one `/shared`. |
//! | Cgroups | One in each hierarchy, below the caller's. With cgroup v2, below the nearest that delegates controllers. |
//! | Kernel settings | Read-only, except for its own network's. The six that a kubelet insists on are plain files bound over the real ones. |
//!
//! A host lives for as long as a pipe from its owner is open, so it ends even after SIGKILL. A janitor process then
//! removes the cluster's cgroups and its directory. If the janitor is killed too, the next cluster does that.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::command::{output, until};
use crate::{footprint::Footprint, requirements::PATH, source};

/// It runs for as long as the pipe to its PID 1 is open, so it ends on drop, or when this process dies.
pub struct Host {
    pub name: String,
    /// The parent of its PID 1, which shares all its namespaces but those for PIDs and cgroups.
    unshare: Child,
}

impl Host {
    pub async fn power_on(footprint: &Footprint, name: &str) -> Result<Self> {
        let log = footprint.shared(&format!("logs/{name}-init.log"));
        let file = File::create(&log)?;
        let mut command = Command::new(source("scripts/power-on.sh"));
        command.arg(footprint.directory()).arg(name).process_group(0);
        // Memory is cheaper than the share of two cores that Go's collector takes.
        command.env_clear().envs([("PATH", PATH), ("GOGC", "300")]);
        let unshare = command.stdin(Stdio::piped()).stdout(file.try_clone()?).stderr(file).spawn()?;
        let mut host = Self { name: name.into(), unshare };

        let is_up = || fs::read_to_string(&log).is_ok_and(|text| text.contains("the host is up"));
        until(&format!("{name} is up"), async || Ok(is_up() || host.unshare.try_wait()?.is_some())).await?;
        ensure!(is_up(), "the host {name} cannot start on this machine:\n{}", fs::read_to_string(&log)?);
        Ok(host)
    }

    /// A process of the machine that is in the host's network namespace.
    pub fn process_id(&self) -> u32 {
        self.unshare.id()
    }

    /// Starts a program that goes on running. No argument can have a space.
    pub fn start(&self, program: &str, arguments: &[&str]) -> Result<()> {
        let mut init = self.unshare.stdin.as_ref().with_context(|| format!("{} is off", self.name))?;
        Ok(writeln!(init, "{program} {}", arguments.join(" "))?)
    }

    /// Sends SIGKILL to a program that [`Host::start`] started.
    pub fn kill(&self, program: &str) -> Result<()> {
        self.run(&format!("kill -KILL $(cat /run/{program}.pid)")).map(drop)
    }

    /// Runs a shell script on the host, and returns its output.
    pub fn run(&self, script: &str) -> Result<String> {
        // Once it is off, the ID may be that of any other process.
        ensure!(self.unshare.stdin.is_some(), "{} is off", self.name);
        let mut nsenter = Command::new("nsenter");
        nsenter.args(self.nsenter_arguments().split(' ')).args(["sh", "-ec", script]);
        output(nsenter.env_clear().env("PATH", PATH))
    }

    pub fn nsenter_arguments(&self) -> String {
        format!("--target={id} --ipc --mount --net --uts --pid=/proc/{id}/ns/pid_for_children", id = self.process_id())
    }

    /// Ends every process at once, and without a word to anybody.
    pub fn power_off(&mut self) {
        // This closes the pipe first.
        let _ = self.unshare.wait();
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.power_off();
    }
}
