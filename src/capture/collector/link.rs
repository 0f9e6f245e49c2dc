//! Links the pods' logs and `emptyDir` files aside. That copies nothing, and what a pod writes later is kept too.
//!
//! A pod owns its volumes, and can swap any name for a link or a pipe at any moment. So each folder is opened from its
//! parent's descriptor without following links, and a new link counts only once it has proved to be a regular file.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::{self, File},
    io::{self, Read},
    os::{
        fd::OwnedFd,
        unix::{ffi::OsStrExt, fs::MetadataExt},
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, Stat, fstat, linkat, openat, statat},
    io::Errno,
};

use super::disk::{Disk, Missing, make_folder};

/// For each volume, and for each pod's logs. So one pod cannot take the time that the others need.
const MOST_ENTRIES: usize = 10_000;
const LONGEST_PATH: usize = 512;
const DEEPEST: usize = 32;
const EMPTY_DIRS: &str = "volumes/kubernetes.io~empty-dir";
pub const NOT_ON_DISK: &str = "it is in memory or on a file system of its own, so it is not kept";

/// Opens a file or a folder without following a link, and without waiting for a pipe or a lease.
pub fn open_in(parent: impl std::os::fd::AsFd, name: impl rustix::path::Arg, kind: OFlags) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(openat(parent, name, flags | kind, Mode::empty())?)
}

/// A regular file that a walk has found.
pub struct Found<'a> {
    pub parent: &'a OwnedFd,
    pub name: &'a OsStr,
    pub stat: Stat,
    /// Below the folder where the walk began.
    pub path: &'a Path,
}

impl Found<'_> {
    pub fn open(&self) -> io::Result<File> {
        let file = File::from(open_in(self.parent, self.name, OFlags::empty())?);
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is no longer a regular file")) }
    }
}

/// Visits the regular files below a folder that a pod may own, on that folder's file system.
pub struct Walk<'a> {
    /// What `missing.txt` calls the folder.
    shown: &'a Path,
    missing: &'a mut Missing,
    entries_left: usize,
}

impl<'a> Walk<'a> {
    pub fn new(shown: &'a Path, missing: &'a mut Missing) -> Self {
        Self { shown, missing, entries_left: MOST_ENTRIES }
    }

    pub fn run(mut self, top: &Path, visit: &mut dyn FnMut(Found) -> io::Result<()>) {
        let walked = open_in(CWD, top, OFlags::DIRECTORY).and_then(|top| self.folder(&top, Path::new(""), visit));
        self.note(Path::new(""), walked);
        if self.entries_left == 0 {
            self.missing.add(self.shown, format!("whatever came after its first {MOST_ENTRIES} entries"));
        }
    }

    fn note(&mut self, path: &Path, outcome: io::Result<()>) {
        // What has gone since it was listed was deleted by its owner.
        if let Some(error) = outcome.err().filter(|error| error.kind() != io::ErrorKind::NotFound) {
            self.missing.add(&self.shown.join(path), error);
        }
    }

    fn folder(
        &mut self,
        folder: &OwnedFd,
        path: &Path,
        visit: &mut dyn FnMut(Found) -> io::Result<()>,
    ) -> io::Result<()> {
        for entry in Dir::read_from(folder)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if self.entries_left == 0 {
                break;
            } else if name != "." && name != ".." {
                self.entries_left -= 1;
                let path = path.join(name);
                let outcome = self.entry(folder, name, &path, visit);
                self.note(&path, outcome);
            }
        }
        Ok(())
    }

    fn entry(
        &mut self,
        parent: &OwnedFd,
        name: &OsStr,
        path: &Path,
        visit: &mut dyn FnMut(Found) -> io::Result<()>,
    ) -> io::Result<()> {
        if path.as_os_str().len() > LONGEST_PATH || path.components().count() > DEEPEST {
            return Err(io::Error::other("its path is too long"));
        }
        let stat = statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?;
        match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => visit(Found { parent, name, stat, path }),
            FileType::Directory => {
                let folder = open_in(parent, name, OFlags::DIRECTORY)?;
                if fstat(&folder)?.st_dev != fstat(parent)?.st_dev {
                    return Err(io::Error::other(NOT_ON_DISK));
                }
                self.folder(&folder, path, visit)
            }
            FileType::Symlink => Err(io::Error::other("it is a link, and no link is followed")),
            // A socket or a pipe has no content to lose.
            _ => Ok(()),
        }
    }
}

fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let names = fs::read_dir(folder)?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    Ok(names.collect())
}

/// One `emptyDir` volume of a pod that is on the node.
pub struct Volume {
    pub source: PathBuf,
    /// `NAMESPACE_POD_UID/VOLUME`.
    pub name: PathBuf,
    pub is_on_disk: bool,
}

pub fn volumes(disk: &Disk) -> io::Result<Vec<Volume>> {
    // The folder of a pod's logs is named NAMESPACE_POD_UID, and that of its volumes by the UID alone.
    let logged = names_in(&disk.at("/var/log/pods")).unwrap_or_default();
    let by_uid: BTreeMap<_, _> = logged.iter().filter_map(|name| Some((name.rsplit('_').next()?, name))).collect();
    let (pods, mut all) = (disk.at(&disk.kubelet_dir).join("pods"), Vec::new());
    for uid in names_in(&pods)? {
        let (parent, pod) = (pods.join(&uid).join(EMPTY_DIRS), by_uid.get(uid.as_str()).copied().unwrap_or(&uid));
        let device = |path: &Path| fs::symlink_metadata(path).map(|metadata| metadata.dev()).ok();
        all.extend(names_in(&parent).unwrap_or_default().into_iter().map(|name| {
            let source = parent.join(&name);
            Volume { is_on_disk: device(&source) == device(&parent), source, name: Path::new(pod).join(name) }
        }));
    }
    Ok(all)
}

/// One look at all pods, their logs first. Returns how many pods have logs among the kept ones.
pub fn keep_all(disk: &Disk, missing: &mut Missing) -> io::Result<usize> {
    let (home, source) = (disk.logs_home(), disk.at("/var/log/pods"));
    let logs = make_folder(&home.join("pods")).and_then(|()| names_in(&source));
    for pod in logs.iter().flatten() {
        let name = Path::new("pods").join(pod);
        Walk::new(&name, missing).run(&source.join(pod), &mut |found| keep(disk, &found, &home, &name));
    }
    let home = disk.volumes_home();
    let volumes = make_folder(&home).and_then(|()| volumes(disk));
    for Volume { source, name, is_on_disk } in volumes.iter().flatten() {
        let shown = Path::new("volumes").join(name);
        if *is_on_disk {
            Walk::new(&shown, missing).run(source, &mut |found| keep(disk, &found, &home, name));
        } else {
            missing.add(&shown, NOT_ON_DISK);
        }
    }
    if let Err(error) = &volumes {
        missing.add(Path::new("volumes"), format!("{}: {error}", disk.kubelet_dir));
    }
    logs.map_err(|error| io::Error::other(format!("/var/log: {error}")))?;
    Ok(names_in(&disk.logs_home().join("pods"))?.len())
}

/// Puts a file at its path below `home/folder`, in place of an earlier file of that name.
fn keep(disk: &Disk, found: &Found, home: &Path, folder: &Path) -> io::Result<()> {
    let (place, stat) = (home.join(folder).join(found.path), &found.stat);
    let before = fs::symlink_metadata(&place).ok();
    if before.as_ref().is_some_and(|before| (before.dev(), before.ino()) == (stat.st_dev, stat.st_ino)) {
        return Ok(());
    }
    let link = |draft: &Path| Ok(linkat(found.parent, found.name, CWD, draft, AtFlags::empty())?);
    let draft = match tempfile::Builder::new().make_in(home, link) {
        Err(error) if error.raw_os_error() == Some(Errno::XDEV.raw_os_error()) => {
            let size = u64::try_from(stat.st_size).unwrap_or_default();
            if before.is_some_and(|before| before.len() == size && before.mtime() > stat.st_mtime) {
                return Ok(());
            }
            if disk.room(home)? < i128::from(size) {
                return Err(io::Error::other("it cannot be linked, and the disk has no room for a copy"));
            }
            let mut copy = tempfile::NamedTempFile::new_in(home)?;
            io::copy(&mut found.open()?.take(size), &mut copy)?;
            copy.into_temp_path()
        }
        linked => linked?.into_temp_path(),
    };
    if !fs::symlink_metadata(&draft)?.is_file() {
        return Err(io::Error::other("it is no longer a regular file"));
    }
    make_folder(place.parent().unwrap_or(home))?;
    Ok(draft.persist(place)?)
}
