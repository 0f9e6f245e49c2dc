//! The files of an archive, and what is missing from it.

use std::{
    collections::BTreeMap,
    fmt::Display,
    io::{self, Write},
};

use flate2::{Compression, write::GzEncoder};
use jiff::Timestamp;
use serde::Serialize;

use crate::base::printable;

/// Most file systems allow 255 bytes in a name.
const MAX_NAME: usize = 240;

/// By path, under one folder. A path is given as its steps, and no step can be anything but one plain name.
#[derive(Default)]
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

fn joined(path: &[&str]) -> String {
    path.iter().map(|step| plain(step)).collect::<Vec<_>>().join("/")
}

impl Archive {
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

    pub fn absorb(&mut self, other: Self) {
        for (path, text) in other.files {
            self.insert(&path, text);
        }
        self.missing.extend(other.missing);
    }

    pub fn file_count(&self) -> usize {
        self.files.len()
    }

    /// Each path with why it is missing.
    pub fn missing(&self) -> &[(String, String)] {
        &self.missing
    }

    /// As a gzipped tar, with `missing.txt`.
    pub fn write(&self, folder: &str, at: Timestamp, to: impl Write) -> io::Result<()> {
        let lines = self.missing.iter().flat_map(|(path, why)| [path.as_str(), ": ", why.as_str(), "\n"]);
        let (name, missing) = ("missing.txt".to_owned(), lines.collect::<String>());
        let mut tar = tar::Builder::new(GzEncoder::new(to, Compression::default()));
        for (path, text) in [(&name, &missing)].into_iter().chain(&self.files) {
            let mut header = tar::Header::new_gnu();
            header.set_size(text.len() as u64);
            header.set_mode(0o644);
            header.set_uid(0);
            header.set_gid(0);
            header.set_mtime(at.as_second().try_into().unwrap_or_default());
            tar.append_data(&mut header, format!("{}/{path}", plain(folder)), text.as_bytes())?;
        }
        tar.into_inner()?.finish()?.flush()
    }
}

#[test]
fn no_name_steers_a_path_or_takes_the_place_of_another() {
    let (mut archive, long) = (Archive::default(), "n".repeat(300));
    for name in ["..", "/etc/passwd", "a\\..\\b", "-rf\n\x1b", "", "a:b", "a?b", &long] {
        archive.add(&["pods", name], name.into());
    }
    let mut packed = Vec::new();
    archive.write("../up", Timestamp::UNIX_EPOCH, &mut packed).unwrap();
    let mut tar = tar::Archive::new(flate2::read::GzDecoder::new(&packed[..]));
    let paths = tar.entries().unwrap().map(|entry| entry.unwrap().path().unwrap().display().to_string());
    let names = ["_", "_.", "_etc_passwd", "_rf__", "a_.._b", "a_b", "a_b.2", &long[..MAX_NAME]];
    assert_eq!(paths.skip(1).collect::<Vec<_>>(), names.map(|name| format!("_._up/pods/{name}")));
}
