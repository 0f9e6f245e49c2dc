//! Installs one conda-forge package into a prefix of its own.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

/// Written last, with the directory of the programs in it, so that an interrupted installation is never used.
const COMPLETE: &str = "complete";

pub(super) struct Installer(PathBuf);

impl Installer {
    pub fn find(search: &[PathBuf]) -> Option<Self> {
        let names = ["micromamba", "mamba", "conda", "pixi"].into_iter();
        let mut candidates = names.flat_map(|name| search.iter().map(move |directory| directory.join(name)));
        candidates.find(|path| path.is_file()).map(Self)
    }

    pub fn install(&self, package: &str, prefix: &Path) -> Result<()> {
        super::progress(&format!("installing {package} from conda-forge into {}", prefix.display()));
        if prefix.exists() {
            fs::remove_dir_all(prefix)?;
        }
        let programs = if self.0.ends_with("pixi") {
            let manifest = prefix.join("pixi.toml");
            self.run(&["init", "--channel", "conda-forge"], prefix.as_os_str())?;
            self.run(&["add", package, "--manifest-path"], manifest.as_os_str())?;
            ".pixi/envs/default/bin"
        } else {
            self.run(
                &["create", "--yes", "--override-channels", "-c", "conda-forge", package, "-p"],
                prefix.as_os_str(),
            )?;
            "bin"
        };
        Ok(fs::write(prefix.join(COMPLETE), programs)?)
    }

    fn run(&self, arguments: &[&str], path: &OsStr) -> Result<()> {
        let status =
            Command::new(&self.0).args(arguments).arg(path).stdin(Stdio::null()).stdout(std::io::stderr()).status()?;
        ensure!(status.success(), "`{} {}` ended with {status}", self.0.display(), arguments.join(" "));
        Ok(())
    }
}

/// The directory of the programs in a finished installation.
pub(super) fn installed(prefix: &Path) -> Option<PathBuf> {
    Some(prefix.join(fs::read_to_string(prefix.join(COMPLETE)).ok()?))
}
