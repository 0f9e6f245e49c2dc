//! A tar from a collector or from the store. It can have gigabytes, so it waits in a temporary file, and a sick node
//! wrote it, so only its regular files are taken, under names that are made plain.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
};

use futures::{Stream, StreamExt};
use jiff::Timestamp;
use ring::digest::{Context, SHA256};
use tokio::time::{Instant, timeout_at};
use tokio_util::bytes::Bytes;

use super::source::TIME_IS_UP;
use crate::capture::{
    Archive,
    archive::{MISSING, header, plain, plain_path},
};

/// More than a collector sends.
const MOST_BYTES: u64 = 16 << 30;
const MOST_FILES: usize = 200_000;
const LONGEST_MISSING: u64 = 1 << 20;

pub struct Spool {
    file: File,
    folder: String,
    length: u64,
    /// Of the files that have arrived whole, each below `folder`.
    pub paths: Vec<String>,
}

impl Spool {
    /// Takes in a tar, and notes in `archive` what it lacks. What has come before an error is kept.
    pub async fn fill<E: std::fmt::Display>(
        folder: &str,
        tar: impl Stream<Item = Result<Bytes, E>>,
        sha256: Option<&str>,
        deadline: Instant,
        archive: &mut Archive,
    ) -> io::Result<Self> {
        let mut spool = Self { file: tempfile::tempfile()?, folder: plain_path(folder), length: 0, paths: Vec::new() };
        let (mut tar, mut sum) = (std::pin::pin!(tar), Context::new(&SHA256));
        let cut = loop {
            match timeout_at(deadline, tar.next()).await {
                Ok(Some(Ok(_))) if spool.length > MOST_BYTES => break Some("it is too large".to_owned()),
                Ok(Some(Ok(bytes))) => {
                    spool.file.write_all(&bytes)?;
                    sum.update(&bytes);
                    spool.length += bytes.len() as u64;
                }
                Ok(Some(Err(error))) => break Some(error.to_string()),
                Ok(None) => break None,
                Err(_) => break Some(TIME_IS_UP.into()),
            }
        };
        if cut.is_none() && sha256.is_some_and(|expected| expected != hex::encode(sum.finish())) {
            return Err(io::Error::other("its checksum is not the one in the case file, so it is left out"));
        }
        let (mut paths, mut missing) = (Vec::new(), String::new());
        let read = spool.each_file(|path, _, content| {
            if path == MISSING {
                return content.take(LONGEST_MISSING).read_to_string(&mut missing).map(drop);
            }
            paths.push(format!("{}/{path}", spool.folder));
            Ok(())
        });
        let steps: Vec<&str> = folder.split('/').collect();
        archive.absorb_missing(&steps, &missing);
        if let Some(why) = cut.or(read.err().map(|error| error.to_string())) {
            archive.lacks(&steps, format!("all after its first {} files: {why}", paths.len()));
        }
        Ok(Self { paths, ..spool })
    }

    /// Visits each file that is there in full, with its size.
    fn each_file(&self, mut visit: impl FnMut(&str, u64, &mut dyn Read) -> io::Result<()>) -> io::Result<()> {
        (&self.file).rewind()?;
        let mut tar = tar::Archive::new(&self.file);
        for (count, entry) in tar.entries_with_seek()?.enumerate() {
            let mut entry = entry?;
            if entry.raw_file_position().saturating_add(entry.size()) > self.length || count >= MOST_FILES {
                return Err(io::Error::other("the rest did not arrive"));
            }
            if entry.header().entry_type().is_file() {
                visit(&plain_path(&String::from_utf8_lossy(&entry.path_bytes())), entry.size(), &mut entry)?;
            }
        }
        Ok(())
    }

    pub fn append_to(&self, tar: &mut tar::Builder<impl Write>, top: &str, at: Timestamp) -> io::Result<()> {
        let mut left = self.paths.len();
        let appended = self.each_file(|path, size, content| {
            if path != MISSING {
                tar.append_data(&mut header(size, at), format!("{}/{}/{path}", plain(top), self.folder), content)?;
                left -= 1;
            }
            Ok(())
        });
        // An error after the last whole file is in `missing.txt` already.
        if left == 0 { Ok(()) } else { appended }
    }
}

#[tokio::test]
async fn only_whole_regular_files_are_taken_and_the_rest_is_listed() {
    let (mut sent, at) = (tar::Builder::new(Vec::new()), Timestamp::UNIX_EPOCH);
    let mut link = header(0, at);
    link.set_entry_type(tar::EntryType::Symlink);
    sent.append_link(&mut link, "link", "/etc/shadow").unwrap();
    for (path, text) in [(MISSING, "dump: too large\n"), ("a/\x1b.log", "words"), ("cut.log", &"x".repeat(5000))] {
        sent.append_data(&mut header(text.len() as u64, at), path, text.as_bytes()).unwrap();
    }
    let sent = Bytes::from(sent.into_inner().unwrap());
    let fill = async |bytes: Bytes, sum, archive: &mut Archive| {
        let deadline = Instant::now() + std::time::Duration::from_hours(1);
        Spool::fill("disk", futures::stream::iter([io::Result::Ok(bytes)]), sum, deadline, archive).await
    };

    let mut archive = Archive::default();
    let spool = fill(sent.slice(..5000), None, &mut archive).await.unwrap();
    assert_eq!(spool.paths, ["disk/a/_.log"]);
    assert_eq!(
        archive.missing_text(),
        "disk/dump: too large\ndisk: all after its first 1 files: the rest did not arrive\n"
    );
    spool.append_to(&mut tar::Builder::new(Vec::new()), "top", at).unwrap();
    assert!(fill(sent, Some("00"), &mut archive).await.is_err_and(|error| error.to_string().contains("checksum")));
}
