//! Where an archive goes, and what the terminal shows meanwhile.

use std::{
    fs::File,
    io::{self, BufWriter, IsTerminal, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use tempfile::NamedTempFile;

pub enum Destination {
    StandardOutput,
    /// A pipe or a device, which must not be replaced.
    Special(PathBuf),
    /// It appears whole or not at all, and only its owner can read it.
    File(PathBuf),
}

impl Destination {
    /// Fails before the collecting if nothing can be written there. In a folder, the file is called `usual_name`.
    pub fn check(path: Option<&Path>, usual_name: &str) -> anyhow::Result<Self> {
        let path = match path {
            Some(path) if path == Path::new("-") => {
                ensure!(!io::stdout().is_terminal(), "an archive is not for a terminal. Name a file with -o");
                return Ok(Self::StandardOutput);
            }
            Some(folder) if folder.is_dir() => folder.join(usual_name),
            Some(path) if path.exists() && (path.is_symlink() || !path.is_file()) => {
                return Ok(Self::Special(path.into()));
            }
            Some(path) => path.into(),
            None => usual_name.into(),
        };
        draft_beside(&path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self::File(path))
    }

    pub fn write(&self, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
        let written = match self {
            Self::StandardOutput => content(&mut BufWriter::new(io::stdout().lock())),
            Self::Special(path) => File::create(path).and_then(|mut file| content(&mut file)),
            Self::File(path) => draft_beside(path).and_then(|mut draft| {
                content(&mut draft)?;
                draft.persist(path).map(drop).map_err(io::Error::from)
            }),
        };
        written.with_context(|| format!("cannot write {self}"))
    }
}

fn draft_beside(path: &Path) -> io::Result<NamedTempFile> {
    NamedTempFile::new_in(path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new(".")))
}

impl std::fmt::Display for Destination {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::StandardOutput => f.write_str("standard output"),
            Self::Special(path) | Self::File(path) => write!(f, "{}", path.display()),
        }
    }
}

/// One line that is written over, and only on a terminal.
pub struct Progress {
    is_shown: bool,
}

impl Progress {
    const WIDTH: usize = 40;

    pub fn new() -> Self {
        Self { is_shown: io::stderr().is_terminal() }
    }

    pub fn show(&self, what: &str) {
        self.draw(&format!("Collecting: {what}"));
    }

    fn draw(&self, line: &str) {
        if self.is_shown {
            let _ = write!(io::stderr(), "\r{line:0$}\r", Self::WIDTH);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.draw("");
    }
}
