//! Child processes and scratch directories that do not outlive their owner, however it dies.
//!
//! Each has a shell beside it that reads from a pipe. The kernel closes that pipe even after SIGKILL, and the shell
//! then cleans up.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result};

struct Watchdog(Child);

impl Watchdog {
    fn start(script: &str) -> Result<Self> {
        let mut shell = Command::new("sh");
        // A process group of its own keeps Ctrl-C away from it.
        shell.args(["-c", script]).process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self(shell.spawn().context("cannot start sh")?))
    }

    fn tell(&mut self, line: impl std::fmt::Display) -> Result<()> {
        Ok(writeln!(self.0.stdin.as_mut().context("the watchdog has no pipe")?, "{line}")?)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A running program, killed on drop.
pub struct Process {
    child: Child,
    watchdog: Option<Watchdog>,
}

impl Process {
    /// Starts `command` and appends its output to `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Result<Self> {
        let mut watchdog = Watchdog::start(r#"read -r pid || exit; read -r _; kill -KILL "$pid""#)?;
        let log = File::options().create(true).append(true).open(log)?;
        command.process_group(0).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let child = command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))?;
        let mut process = Self { child, watchdog: None };
        watchdog.tell(process.id())?;
        process.watchdog = Some(watchdog);
        Ok(process)
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The most memory that it has had resident.
    pub fn peak_kibibytes(&self) -> Result<u32> {
        peak_kibibytes(self.id())
    }

    /// How the program ended, or `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().ok().flatten()?;
        // The process ID is free for reuse from here on.
        self.watchdog = None;
        Some(status)
    }

    /// Sends a signal, named as for `kill`: `TERM`, `STOP`, `CONT`.
    pub fn signal(&mut self, name: &str) {
        if self.exit_status().is_none() {
            let sent = Command::new("sh").arg("-c").arg(format!("kill -{name} {}", self.id())).status();
            assert!(sent.is_ok_and(|status| status.success()), "cannot send SIG{name} to {}", self.id());
        }
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        self.watchdog = None;
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

pub(crate) fn peak_kibibytes(process: u32) -> Result<u32> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).context("this needs Linux's /proc")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    Ok(peak.context("the kernel does not tell the peak")?.parse()?)
}

/// A temporary directory, removed on drop.
pub(crate) struct Scratch {
    directory: tempfile::TempDir,
    _watchdog: Watchdog,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        // The first attempt can race with programs that are still dying.
        let mut watchdog =
            Watchdog::start(r#"read -r path || exit; read -r _; rm -rf "$path" || { sleep 1; rm -rf "$path"; }"#)?;
        let directory = tempfile::Builder::new().prefix("sandbox-").tempdir()?;
        watchdog.tell(directory.path().display())?;
        Ok(Self { directory, _watchdog: watchdog })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }
}

/// A free port on loopback, from below the ephemeral range so that no outgoing connection takes it first.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    const RANGE: u32 = 20_000;
    (0..RANGE)
        .map(|_| {
            12_000 + (std::process::id().wrapping_mul(7_919) % RANGE + TAKEN.fetch_add(1, Ordering::Relaxed)) % RANGE
        })
        .filter_map(|port| u16::try_from(port).ok())
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .expect("a free port on loopback")
}

/// The last lines of a log file.
pub(crate) fn tail(log: &Path, lines: usize) -> String {
    let text = fs::read_to_string(log).unwrap_or_default();
    let all: Vec<_> = text.lines().collect();
    all[all.len().saturating_sub(lines)..].join("\n")
}
