//! The instructions that the controller runs for each event, by valgrind's count. Unlike CPU time, that does not depend
//! on what else the computer is doing.
//!
//! The count is callgrind's, over 300 Node heartbeats, and leaves out the kernel's work.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use super::fleet::Fleet;
use super::subject::Subject;
use crate::World;

const EVENTS: u32 = 300;

pub(super) async fn check_for_valgrind() -> Result<()> {
    let found = Command::new("valgrind").arg("--version").output().await;
    found.map(drop).context("the row `cpu` needs valgrind. Install it, or choose other rows with --rows")
}

/// Starts a controller of its own, which runs uncounted, and so much faster, until it is idle.
pub(super) async fn for_each_heartbeat(world: &World, binary: &Path, fleet: &Fleet) -> Result<u32> {
    let directory = tempfile::tempdir()?;
    let output = format!("--callgrind-out-file={}", directory.path().join("count").display());
    let valgrind = ["--quiet", "--tool=callgrind", "--instr-atstart=no", &output];
    let (subject, _) = Subject::start(world.controller(binary).under("valgrind", &valgrind)).await?;
    subject.until_quiet().await?;

    tell_valgrind(&subject, &["instrumentation", "on"]).await?;
    fleet.heartbeats(EVENTS).await?;
    subject.until_at_rest().await?;
    tell_valgrind(&subject, &["dump"]).await?;

    let dump = std::fs::read_to_string(directory.path().join("count.1")).context("valgrind wrote no count")?;
    let total = dump.lines().find_map(|line| line.strip_prefix("totals: ")).context("valgrind wrote no total")?;
    let each = u32::try_from(total.parse::<u64>()? / u64::from(EVENTS))?;
    ensure!(each > 0, "valgrind counted nothing");
    Ok(each)
}

async fn tell_valgrind(subject: &Subject, command: &[&str]) -> Result<()> {
    let pid = format!("--pid={}", subject.controller().pid());
    let output = Command::new("vgdb").arg(pid).args(command).output().await.context("cannot start valgrind's vgdb")?;
    ensure!(output.status.success(), "vgdb failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
