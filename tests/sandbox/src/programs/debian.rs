//! Takes programs out of the system's Debian or Ubuntu packages, without root and without installing anything.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use super::{Program, run};

pub(super) fn install(search: &[PathBuf], program: Program, destination: &Path) -> Result<()> {
    let find = |name: &str| {
        let found = search.iter().map(|directory| directory.join(name)).find(|path| path.is_file());
        found.with_context(|| format!("there is no {name} to fetch it with"))
    };
    let (apt_get, dpkg_deb) = (find("apt-get")?, find("dpkg-deb")?);
    fs::create_dir_all(destination)?;
    let staging = tempfile::tempdir_in(destination)?;
    let staging = std::path::absolute(staging.path())?;
    // Lists of our own, since the system's may be empty or old, and only root can update them.
    fs::create_dir_all(staging.join("lists/partial"))?;
    let apt = |arguments: &[&str]| {
        let mut command = Command::new(&apt_get);
        command.current_dir(&staging).stdin(Stdio::null()).stdout(std::io::stderr());
        command.arg(format!("-oDir::State::lists={}/lists", staging.display()));
        run(command.arg(format!("-oDir::Cache={}", staging.display())).arg("-qq").args(arguments))
    };

    super::progress(&format!("unpacking {} from the system's packages into {}", program.name(), destination.display()));
    // One broken source fails the update, though the others may have what we need.
    let updated = apt(&["update"]);
    // Newer releases give promtool a package of its own.
    for package in [&program.package(""), program.name()] {
        apt(&["download", package]).with_context(|| match &updated {
            Ok(()) => format!("cannot download {package}"),
            Err(error) => format!("cannot download {package} after a failed update ({error})"),
        })?;
        for entry in fs::read_dir(&staging)? {
            let archive = entry?.path();
            if archive.extension().is_some_and(|extension| extension == "deb") {
                run(Command::new(&dpkg_deb).arg("-x").arg(&archive).arg(&staging))?;
                fs::remove_file(archive)?;
            }
        }
        for entry in fs::read_dir(staging.join("usr/bin"))? {
            let entry = entry?;
            fs::rename(entry.path(), destination.join(entry.file_name()))?;
        }
        if destination.join(program.name()).is_file() {
            break;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use crate::{Program, Programs};

    /// Stand-ins for a release in which each package holds only the program of its name.
    const SYSTEM: &str = r#"
        printf '%s\n' '#!/bin/sh' '[ "$4" = update ] || : > "$5.deb"' > apt-get
        printf '%s\n' '#!/bin/sh' 'mkdir -p "$3/usr/bin"; : > "$3/usr/bin/$(basename "$2" .deb)"' > dpkg-deb
        chmod +x apt-get dpkg-deb"#;

    #[test]
    fn promtool_comes_from_its_own_package_or_else_with_instructions() {
        let home = tempfile::tempdir().unwrap();
        let programs =
            Programs { search: vec![home.path().into()], cache: home.path().join("cache"), ..Programs::from_env() };
        let error = format!("{:#}", programs.get(Program::Promtool).unwrap_err());
        assert!(error.contains("brew install prometheus") && error.contains("no apt-get"), "{error}");

        assert!(Command::new("sh").args(["-ec", SYSTEM]).current_dir(&home).status().unwrap().success());
        assert!(programs.get(Program::Promtool).unwrap().starts_with(&programs.cache));
    }
}
