//! What `kubectl preserve collect` has written.

use std::{collections::BTreeMap, fs::File, io::Read, path::Path};

/// The files of an archive, by their paths below its one folder.
#[derive(Debug)]
pub struct Collected(pub BTreeMap<String, String>);

impl Collected {
    pub fn read(file: &Path) -> Self {
        let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(File::open(file).expect("an archive")));
        let read = |mut entry: tar::Entry<_>| {
            let mut bytes = Vec::new();
            entry.read_to_end(&mut bytes).expect("a whole file");
            let path = entry.path().expect("a path").display().to_string();
            (path.split_once('/').expect("one folder").1.to_owned(), String::from_utf8_lossy(&bytes).into_owned())
        };
        Self(archive.entries().expect("a tar").map(|entry| read(entry.expect("a whole file"))).collect())
    }

    /// The text of the first file with this path, in which one `*` may stand for anything.
    #[track_caller]
    pub fn file(&self, path: &str) -> &str {
        let fits =
            |name: &str| path.split_once('*').map_or(name == path, |(a, z)| name.starts_with(a) && name.ends_with(z));
        let Some((_, text)) = self.0.iter().find(|(name, _)| fits(name)) else {
            panic!("no {path} in {:#?}\n{}", self.0.keys(), self.0.get("missing.txt").map_or("", String::as_str))
        };
        text
    }

    #[track_caller]
    pub fn assert_has(&self, path: &str, parts: &[&str]) {
        let text = self.file(path);
        assert!(parts.iter().all(|part| text.contains(part)), "{path} lacks one of {parts:?}:\n{text:.4000}");
    }

    #[track_caller]
    pub fn assert_nowhere(&self, text: &str) {
        let found: Vec<_> = self.0.iter().filter(|(_, content)| content.contains(text)).map(|(path, _)| path).collect();
        assert!(found.is_empty(), "{text:?} is in {found:?}");
    }
}
