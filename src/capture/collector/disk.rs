//! Where files are kept on a node, and how that is kept from filling its disk.
//!
//! A hard link cannot leave its file system, so logs and volumes each have a folder beside their source:
//!
//! | On the host | Holds |
//! |---|---|
//! | `/var/log/machine-preserver/pods/` | The containers' logs, laid out as in `/var/log/pods` |
//! | `/var/log/machine-preserver/host/TIME/` | The host at each failure |
//! | `/var/log/machine-preserver/missing.txt` | What could not be kept, and why |
//! | `/var/lib/kubelet/machine-preserver/NAMESPACE_POD_UID/VOLUME/` | The `emptyDir` files |
//!
//! Only root can enter them, and they hold only folders and regular files.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap},
    fmt::Display,
    fs::{self, DirBuilder},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use crate::{
    base::{printable, truncated},
    capture::archive::MISSING,
};

const FOLDER: &str = "machine-preserver";
/// So much stays even on a full disk. Giving it up would mend nothing, and a full disk is a failure worth explaining.
const ALWAYS_KEPT: u64 = 64 << 20;
/// How many files one look at a full disk can give up.
const MOST_AT_ONCE: usize = 1000;
const MOST_MISSING: usize = 500;

#[derive(Clone)]
pub struct Disk {
    pub root: PathBuf,
    pub kubelet_dir: String,
    /// In percent. It is above the kubelet's usual thresholds for evictions.
    pub min_free: u8,
}

impl Disk {
    /// Where we see a path of the host.
    pub fn at(&self, path: &str) -> PathBuf {
        self.root.join(path.trim_start_matches('/'))
    }

    /// The folders for logs and for volumes, as the host calls them.
    pub fn places(&self) -> [String; 2] {
        [format!("/var/log/{FOLDER}"), format!("{}/{FOLDER}", self.kubelet_dir)]
    }

    pub fn logs_home(&self) -> PathBuf {
        self.at(&self.places()[0])
    }

    pub fn volumes_home(&self) -> PathBuf {
        self.at(&self.places()[1])
    }

    pub fn capture_home(&self, capture: &str) -> PathBuf {
        self.logs_home().join("host").join(crate::capture::archive::plain(capture))
    }

    /// How many bytes are free above the floor, on the file system of this path. It is negative below the floor.
    pub fn room(&self, path: &Path) -> io::Result<i128> {
        let space = rustix::fs::statvfs(path)?;
        let floor = i128::from(space.f_blocks) * i128::from(self.min_free) / 100;
        Ok((i128::from(space.f_bavail) - floor) * i128::from(space.f_frsize))
    }

    /// Below the floor, deletes the largest files that take space only because we keep them.
    pub fn relieve(&self, missing: &mut Missing) {
        for (home, kind) in [(self.volumes_home(), "volumes"), (self.logs_home(), "")] {
            let Some(mut lacking) = self.room(&home).ok().and_then(|room| u64::try_from(-room).ok()) else { continue };
            let (mut largest, mut held) = (BinaryHeap::new(), 0);
            for (file, metadata) in files_below(&home).filter(|(_, metadata)| metadata.nlink() == 1) {
                held += metadata.blocks() * 512;
                largest.push(Reverse((metadata.blocks() * 512, file)));
                if largest.len() > MOST_AT_ONCE {
                    largest.pop();
                }
            }
            for Reverse((bytes, file)) in largest.into_sorted_vec() {
                if lacking == 0 || held <= ALWAYS_KEPT {
                    break;
                }
                if fs::remove_file(&file).is_ok() {
                    (lacking, held) = (lacking.saturating_sub(bytes), held - bytes);
                    let why =
                        format!("its {bytes} bytes were given up, since under {}% of the disk was free", self.min_free);
                    missing.add(&Path::new(kind).join(file.strip_prefix(&home).unwrap_or(&file)), why);
                }
            }
        }
    }

    pub fn remove_all(&self) -> io::Result<()> {
        for home in [self.volumes_home(), self.logs_home()] {
            fs::remove_dir_all(&home).or_else(|error| if home.exists() { Err(error) } else { Ok(()) })?;
        }
        Ok(())
    }
}

pub fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// The regular files below a folder of ours.
pub fn files_below(folder: &Path) -> impl Iterator<Item = (PathBuf, fs::Metadata)> + use<> {
    let files = WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    files.filter_map(|entry| Some((entry.metadata().ok()?, entry.into_path()))).map(|(metadata, path)| (path, metadata))
}

/// The lines of `missing.txt`. They are in memory too, since the disk may take no writes.
#[derive(Default)]
pub struct Missing {
    lines: BTreeSet<String>,
    is_saved: bool,
}

impl Missing {
    pub fn load(disk: &Disk) -> Self {
        let text = fs::read_to_string(disk.logs_home().join(MISSING)).unwrap_or_default();
        Self { lines: text.lines().map(Into::into).collect(), is_saved: true }
    }

    pub fn add(&mut self, path: &Path, why: impl Display) {
        let path = printable(truncated(&path.to_string_lossy(), 300)).replace(": ", ":_");
        let line =
            if self.lines.len() < MOST_MISSING { format!("{path}: {why}") } else { "more: too many to name".into() };
        self.is_saved &= !self.lines.insert(line);
    }

    pub fn count(&self) -> usize {
        self.lines.len()
    }

    pub fn text(&self) -> String {
        self.lines.iter().flat_map(|line| [line, "\n"]).collect()
    }

    pub fn save(&mut self, disk: &Disk) {
        self.is_saved = self.is_saved || fs::write(disk.logs_home().join(MISSING), self.text()).is_ok();
    }
}
