//! All that a cluster adds to the machine: one directory, and one cgroup in each hierarchy.
//!
//! | In the directory | Holds |
//! |---|---|
//! | `cgroups` | The paths of those cgroups |
//! | `lock` | Locked for as long as the janitor lives |
//! | `root/` | Nothing: each host mounts its own root there |
//! | `bin/` | Links to the programs that hosts have in `/opt/bin` |
//! | `shared/` | What hosts have as `/shared`: configuration, images, logs and volumes |

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use sandbox::{Program, Programs};

use crate::{cgroups, command::output, source};

const PREFIX: &str = "test-hosts-";

/// Removed on drop, or else when this process dies.
pub struct Footprint {
    directory: PathBuf,
    janitor: Child,
}

impl Footprint {
    pub fn new() -> Result<Self> {
        remove_abandoned()?;
        let parents = cgroups::parents()?;
        let only_root = fs::Permissions::from_mode(0o700);
        let scratch = tempfile::Builder::new().prefix(PREFIX).permissions(only_root).tempdir()?;
        let name = scratch.path().file_name().context("a directory without a name")?;
        let lock = File::create(scratch.path().join("lock"))?;
        lock.lock()?;
        let cgroups: Vec<_> = parents.iter().map(|parent| format!("{}\n", parent.join(name).display())).collect();
        fs::write(scratch.path().join("cgroups"), cgroups.concat())?;

        // The janitor inherits the lock as its output. A process group of its own keeps Ctrl-C away from it.
        let janitor = janitor(scratch.path()).stdin(Stdio::piped()).stdout(lock).process_group(0).spawn()?;
        let footprint = Self { directory: scratch.keep(), janitor };
        for directory in ["root", "bin", "shared/logs"] {
            fs::create_dir_all(footprint.directory.join(directory))?;
        }
        Ok(footprint)
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Where the machine has what a host has as `/shared/PATH`.
    pub fn shared(&self, path: &str) -> PathBuf {
        self.directory.join("shared").join(path)
    }

    /// Gives a program to the hosts that start from now on.
    pub fn provide(&self, program: Program) -> Result<()> {
        let path = Programs::from_env().get(program)?.canonicalize()?;
        Ok(symlink(path, self.directory.join("bin").join(program.name()))?)
    }
}

impl Drop for Footprint {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.janitor.wait();
    }
}

fn janitor(directory: &Path) -> Command {
    let mut command = Command::new(source("scripts/janitor.sh"));
    command.arg(directory);
    command
}

/// Does the work of janitors that were killed along with their clusters.
fn remove_abandoned() -> Result<()> {
    for entry in fs::read_dir(std::env::temp_dir())? {
        let entry = entry?;
        // Root acts on the paths in it, so it must be root's own.
        let is_ours = entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.metadata().is_ok_and(|metadata| metadata.is_dir() && metadata.uid() == 0);
        // The list of cgroups is written only once the lock is held.
        if is_ours
            && entry.path().join("cgroups").exists()
            && let Ok(lock) = File::open(entry.path().join("lock"))
            && lock.try_lock().is_ok()
            && entry.path().exists()
        {
            output(&mut janitor(&entry.path())).context("cannot remove what an earlier cluster has left")?;
        }
    }
    Ok(())
}
