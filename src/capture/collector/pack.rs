//! The whole archive, as a tar that is written as it is sent. It is not compressed, so its length is known beforehand,
//! and it needs no room on a disk that may be full.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use rustix::fs::{CWD, OFlags};

use super::{
    disk::{Disk, Missing, files_below},
    link::{self, Walk, open_in},
};
use crate::capture::{
    Archive,
    archive::{MISSING, header, plain_path},
};

/// A bucket takes 5 GB in one request.
const MOST_BYTES: u64 = 4 << 30;
/// For the names of all files, which are in memory.
const MOST_BYTES_OF_NAMES: usize = 4 << 20;

struct Item {
    name: String,
    source: PathBuf,
    /// The bytes to take. A log may grow meanwhile.
    from: u64,
    length: u64,
}

#[derive(Clone, Copy)]
pub struct Contents {
    /// The most that is taken from the end of each container's log. With none, those logs are left out.
    pub bytes_of_each_log: Option<u64>,
    pub with_volumes: bool,
}

pub struct Plan {
    items: Vec<Item>,
    /// Small files that are only in memory.
    texts: Archive,
    at: Timestamp,
}

impl Plan {
    /// `texts` are to be sent too, and say what is missing so far.
    pub fn new(disk: &Disk, contents: Contents, mut texts: Archive) -> Self {
        let home = disk.logs_home();
        let mut folders = vec![("host", home.join("host"), u64::MAX)];
        match contents.bytes_of_each_log {
            Some(most) => folders.push(("pods", home.join("pods"), most)),
            None => texts.lacks(&["pods"], "containers' logs do not leave the node unasked (keepLogs)"),
        }
        if contents.with_volumes {
            folders.push(("volumes", disk.volumes_home(), u64::MAX));
        } else if files_below(&disk.volumes_home()).next().is_some() {
            let place = &disk.places()[1];
            texts.lacks(
                &["volumes"],
                format!("emptyDir files are in {place}, and leave the node only on request (--volumes)"),
            );
        }
        let (mut items, mut room) = (Vec::new(), MOST_BYTES_OF_NAMES);
        for (kind, folder, most) in folders {
            for (source, metadata) in files_below(&folder) {
                let name = name_of(kind, source.strip_prefix(&folder).unwrap_or(&source));
                let Some(left) = room.checked_sub(name.len() + source.as_os_str().len()) else {
                    texts.lacks(&[kind], "there are too many files, and the rest are only on the node");
                    break;
                };
                if metadata.len() > most {
                    texts.lacks(
                        &name.split('/').collect::<Vec<_>>(),
                        format!("all but its last {most} bytes, which are on the node"),
                    );
                }
                room = left;
                items.push(Item {
                    name,
                    source,
                    from: metadata.len().saturating_sub(most),
                    length: metadata.len().min(most),
                });
            }
        }
        // The smallest go first, so that a transfer which is cut short has the most files.
        items.sort_by(|one, other| (one.length, &one.name).cmp(&(other.length, &other.name)));
        let mut total = 0_u64;
        items.retain(|item| {
            total = total.saturating_add(item.length + 2048);
            if total > MOST_BYTES {
                texts.lacks(
                    &item.name.split('/').collect::<Vec<_>>(),
                    "it is only on the node, since an archive takes 4 GiB",
                );
            }
            total <= MOST_BYTES
        });
        Self { items, texts, at: Timestamp::now() }
    }

    /// How many bytes [`Self::write`] writes.
    pub fn length(&self) -> io::Result<u64> {
        struct Counter(u64);
        impl Write for Counter {
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                self.0 += bytes.len() as u64;
                Ok(bytes.len())
            }

            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }
        let mut tar = tar::Builder::new(Counter(0));
        self.append(&mut tar, |_| Ok(io::empty()), false)?;
        let contents: u64 = self.items.iter().map(|item| item.length.next_multiple_of(512)).sum();
        Ok(tar.into_inner()?.0 + contents)
    }

    /// With `in_memory`, it adds those volumes of running pods that are not on disk. Its length is then unknown.
    pub fn write(&self, to: impl Write, in_memory: Option<&Disk>) -> io::Result<()> {
        let mut tar = tar::Builder::new(to);
        let open = |item: &Item| {
            let mut file = File::from(open_in(CWD, &item.source, OFlags::empty())?);
            file.seek(SeekFrom::Start(item.from)).map(|_| file)
        };
        self.append(&mut tar, open, true)?;
        in_memory.into_iter().try_for_each(|disk| self.append_volumes_in_memory(&mut tar, disk))?;
        tar.into_inner()?.flush()
    }

    fn append<R: Read>(
        &self,
        tar: &mut tar::Builder<impl Write>,
        open: impl Fn(&Item) -> io::Result<R>,
        with_contents: bool,
    ) -> io::Result<()> {
        for (name, text) in [(MISSING, self.texts.missing_text().as_str())].into_iter().chain(self.texts.files()) {
            tar.append_data(&mut header(text.len() as u64, self.at), name, text.as_bytes())?;
        }
        for item in &self.items {
            let length = if with_contents { item.length } else { 0 };
            tar.append_data(&mut header(length, self.at), &item.name, exactly(open(item).ok(), length))?;
        }
        Ok(())
    }

    fn append_volumes_in_memory(&self, tar: &mut tar::Builder<impl Write>, disk: &Disk) -> io::Result<()> {
        let mut missing = Missing::default();
        for volume in link::volumes(disk).unwrap_or_default().iter().filter(|volume| !volume.is_on_disk) {
            let shown = Path::new("volumes").join(&volume.name);
            Walk::new(&shown, &mut missing).run(&volume.source, &mut |found| {
                let (file, name) = (found.open()?, name_of("volumes", &volume.name.join(found.path)));
                match file.metadata()?.len() {
                    length @ ..MOST_BYTES => {
                        tar.append_data(&mut header(length, self.at), name, exactly(Some(file), length))
                    }
                    _ => Err(io::Error::other("it is too large")),
                }
            });
        }
        let text = missing.text();
        tar.append_data(&mut header(text.len() as u64, self.at), MISSING, text.as_bytes())
    }
}

fn name_of(kind: &str, path: &Path) -> String {
    plain_path(&format!("{kind}/{}", path.to_string_lossy()))
}

/// The length is promised, so what cannot be read is sent as zeros: its owner has cut the file, or the disk is sick.
fn exactly(file: Option<impl Read>, length: u64) -> impl Read {
    struct UntilError<R>(Option<R>);
    impl<R: Read> Read for UntilError<R> {
        fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
            Ok(self.0.as_mut().and_then(|file| file.read(bytes).ok()).unwrap_or(0))
        }
    }
    UntilError(file).chain(io::repeat(0)).take(length)
}
