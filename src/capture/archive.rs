//! The files of an archive, and what is missing from it.

use std::{
    collections::BTreeMap,
    fmt::Display,
    io::{self, Read, Write},
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    base::{last_lines, printable},
    case::{Content, Log},
};

pub const MISSING: &str = "missing.txt";
/// Most file systems allow 255 bytes in a name.
const MAX_NAME: usize = 240;

/// By path, under one folder. A path is given as its steps, and no step can be anything but one plain name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Archive {
    files: BTreeMap<String, String>,
    missing: Vec<(String, String)>,
}

/// `name`, with nothing that a file system, a shell or a terminal would act on.
pub fn plain(name: &str) -> String {
    let is_plain = |place: usize, c: char| c.is_ascii_alphanumeric() || (place > 0 && matches!(c, '.' | '-'));
    let plain: String = name.chars().enumerate().map(|(place, c)| if is_plain(place, c) { c } else { '_' }).collect();
    if plain.is_empty() { "_".into() } else { plain.chars().take(MAX_NAME).collect() }
}

/// A path that somebody else wrote, with each step made plain.
pub fn plain_path(path: &str) -> String {
    joined(&path.split('/').collect::<Vec<_>>())
}

/// The header of a regular file that belongs to nobody.
pub fn header(size: u64, at: Timestamp) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_size(size);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(at.as_second().try_into().unwrap_or_default());
    header
}

fn joined(path: &[&str]) -> String {
    path.iter().map(|step| plain(step)).collect::<Vec<_>>().join("/")
}

impl Archive {
    /// One that only says why something is missing.
    pub fn lacking(path: &[&str], why: impl Display) -> Self {
        let mut new = Self::default();
        new.lacks(path, why);
        new
    }

    /// A second file for the same path gets a number.
    pub fn add(&mut self, path: &[&str], text: String) {
        self.insert(&joined(path), text);
    }

    fn insert(&mut self, wanted: &str, text: String) {
        let (mut path, mut number) = (wanted.to_owned(), 1);
        while self.files.contains_key(&path) {
            number += 1;
            path = format!("{wanted}.{number}");
        }
        self.files.insert(path, text);
    }

    pub fn add_json(&mut self, path: &[&str], value: &impl Serialize) {
        match serde_json::to_string_pretty(value) {
            Ok(text) => self.add(path, text + "\n"),
            Err(error) => self.lacks(path, error),
        }
    }

    pub fn lacks(&mut self, path: &[&str], why: impl Display) {
        self.missing.push((joined(path), printable(&format!("{why:#}"))));
    }

    /// `ending` tells logs that were kept earlier from those that are read now.
    pub fn add_logs(&mut self, logs: Vec<Log>, ending: &str) {
        for Log { namespace, pod, container, previous, content } in logs {
            let name = format!("{container}.{}{ending}", if previous { "previous." } else { "" });
            let path = ["pods", namespace.as_str(), pod.as_str(), name.as_str()];
            match content {
                Content::Text(text) => self.add(&path, text),
                Content::Missing(why) => self.lacks(&path, why),
            }
        }
    }

    /// Takes in another's files, which may have come from a sick node.
    pub fn absorb(&mut self, other: Self) {
        for (path, text) in other.files {
            self.insert(&plain_path(&path), text);
        }
        self.missing.extend(other.missing.into_iter().map(|(path, why)| (plain_path(&path), printable(&why))));
    }

    /// Takes in the text of a `missing.txt`, whose paths are below `folder`.
    pub fn absorb_missing(&mut self, folder: &[&str], text: &str) {
        for (path, why) in text.lines().filter_map(|line| line.split_once(": ")) {
            self.lacks(&folder.iter().copied().chain(path.split('/')).collect::<Vec<_>>(), why);
        }
    }

    pub fn files(&self) -> impl Iterator<Item = (&str, &str)> {
        self.files.iter().map(|(path, text)| (path.as_str(), text.as_str()))
    }

    /// Whether a file's path begins with these steps, of which the last need not be whole.
    pub fn has_below(&self, path: &[&str]) -> bool {
        let start = joined(path);
        self.files.range(start.clone()..).next().is_some_and(|(path, _)| path.starts_with(&start))
    }

    /// Whether it has a log of this pod, or says why one is missing.
    pub fn tells_of_logs(&self, namespace: &str, pod: &str) -> bool {
        let folder = joined(&["pods", namespace, pod]) + "/";
        let mut paths = self.files.keys().chain(self.missing.iter().map(|(path, _)| path));
        paths.any(|path| path.strip_prefix(&folder).is_some_and(|name| name.contains(".log")))
    }

    /// Each path with why it is missing.
    pub fn missing(&self) -> &[(String, String)] {
        &self.missing
    }

    pub fn missing_text(&self) -> String {
        self.missing.iter().flat_map(|(path, why)| [path.as_str(), ": ", why.as_str(), "\n"]).collect()
    }

    /// Adds its files and `missing.txt` to a tar, below one folder.
    pub fn append_to(&self, tar: &mut tar::Builder<impl Write>, folder: &str, at: Timestamp) -> io::Result<()> {
        for (path, text) in [(MISSING, self.missing_text().as_str())].into_iter().chain(self.files()) {
            tar.append_data(&mut header(text.len() as u64, at), format!("{}/{path}", plain(folder)), text.as_bytes())?;
        }
        Ok(())
    }

    /// As a gzipped tar of at most so many bytes. Logs lose their beginnings first, and then the largest files go.
    pub fn pack(mut self, most: usize, at: Timestamp) -> io::Result<Vec<u8>> {
        const SHORTEST_LOG: usize = 2048;
        let is_log = |path: &str| std::path::Path::new(path).extension().is_some_and(|ending| ending == "log");
        loop {
            let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
            self.append_to(&mut tar, "evidence", at)?;
            let packed = tar.into_inner()?.finish()?;
            let longest = self.files().filter(|(path, _)| is_log(path)).map(|(_, text)| text.len()).max().unwrap_or(0);
            if packed.len() <= most {
                return Ok(packed);
            } else if longest > SHORTEST_LOG {
                let logs = self.files.iter_mut().filter(|(path, _)| is_log(path));
                logs.for_each(|(_, text)| *text = last_lines(text, longest / 2).into());
            } else if !self.files.is_empty() {
                self.drop_largest_quarter();
            } else if self.missing.len() > 1 {
                let more = self.missing.drain(self.missing.len() / 2..).count();
                self.missing.pop();
                self.lacks(&["more"], format!("over {more} further files, for whose names there was no room"));
            } else {
                return Err(io::Error::other(format!("nothing fits into {most} bytes")));
            }
        }
    }

    fn drop_largest_quarter(&mut self) {
        let mut sizes: Vec<_> = self.files().map(|(path, text)| (text.len(), path.to_owned())).collect();
        sizes.sort();
        for (_, path) in sizes.split_off(sizes.len() * 3 / 4) {
            self.files.remove(&path);
            self.missing.push((path, "there was no room for it in the cluster".into()));
        }
    }

    /// Reads what [`Self::pack`] wrote.
    pub fn unpack(packed: &[u8]) -> io::Result<Self> {
        const MAX_UNPACKED: u64 = 32 << 20;
        let mut new = Self::default();
        for entry in tar::Archive::new(GzDecoder::new(packed).take(MAX_UNPACKED)).entries()? {
            let (mut entry, mut bytes) = (entry?, Vec::new());
            entry.read_to_end(&mut bytes)?;
            let (path, text) =
                (String::from_utf8_lossy(&entry.path_bytes()).into_owned(), String::from_utf8_lossy(&bytes));
            match path.split_once('/').map_or("", |(_, rest)| rest) {
                MISSING => new.absorb_missing(&[], &text),
                path => new.insert(&plain_path(path), text.into()),
            }
        }
        Ok(new)
    }
}

#[test]
fn no_name_steers_a_path_or_takes_the_place_of_another() {
    let (mut archive, long) = (Archive::default(), "n".repeat(300));
    for name in ["..", "/etc/passwd", "a\\..\\b", "-rf\n\x1b", "", "a:b", "a?b", &long] {
        archive.add(&["pods", name], name.into());
    }
    let mut written = tar::Builder::new(Vec::new());
    archive.append_to(&mut written, "../up", Timestamp::UNIX_EPOCH).unwrap();
    let written = written.into_inner().unwrap();
    let mut tar = tar::Archive::new(&written[..]);
    let paths = tar.entries().unwrap().map(|entry| entry.unwrap().path().unwrap().display().to_string());
    let names = ["_", "_.", "_etc_passwd", "_rf__", "a_.._b", "a_b", "a_b.2", &long[..MAX_NAME]];
    assert_eq!(paths.skip(1).collect::<Vec<_>>(), names.map(|name| format!("_._up/pods/{name}")));
}

#[test]
fn a_packed_archive_keeps_the_ends_of_its_logs_and_names_what_did_not_fit() {
    let noise =
        |name: &str| (0..2000).map(|line| crate::base::label_for(&format!("{name}{line}")) + "\n").collect::<String>();
    let mut archive = Archive::default();
    for name in ["a", "b", "c"] {
        archive.add(&[name, "main.log"], noise(name) + "last words\n");
    }
    archive.add(&["events.json"], noise("events"));
    let within = |most| {
        let packed = archive.clone().pack(most, Timestamp::UNIX_EPOCH).unwrap();
        assert!(packed.len() <= most);
        Archive::unpack(&packed).unwrap()
    };
    assert_eq!(within(1 << 20).files, archive.files);
    let (cut, tight) = (within(50_000), within(8000));
    assert_eq!((cut.files.len(), cut.missing.len()), (4, 0));
    assert!(tight.files().all(|(_, text)| text.ends_with("\nlast words\n")) && tight.files.len() == 3);
    assert_eq!(tight.missing_text(), "events.json: there was no room for it in the cluster\n");
}
