//! The essence: what is kept of a machine in the cluster, so that it outlives the VM with no other server.
//!
//! Each `Evidence` object has one gzipped tar, of one capture's pods, of its node, or of one step. It is written once,
//! and never changed. This is a stored format.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;

use super::{Archive, ESSENCES, Names};
use crate::{
    api::{Api, Error, Meta, Paging, only_with},
    base::{Length, label_for, truncated},
    case::CaseFile,
};

pub const RETENTION: Length = Length::hours(7 * 24);
/// For all of one installation's objects, as they are stored.
const CAP: usize = 64 << 20;
/// The most that one tar takes, before base64.
const LARGEST: usize = 192 << 10;
/// What an object takes besides its tar, at most.
const OVERHEAD: usize = 2048;
/// A new object gets at most this part of the room that is left, so a mass failure leaves some to every node.
const SHARES: usize = 32;

const CASE_LABEL: &str = "machine-preserver.io/case";
const CASE: &str = "machine-preserver.io/case-file";
const BYTES: &str = "machine-preserver.io/bytes";

/// One object's tar, with where it belongs.
#[derive(Clone)]
pub struct Essence {
    pub case_file: String,
    pub since: Timestamp,
    /// `pods`, `node` or `step-NAME`.
    pub part: String,
    pub packed: Vec<u8>,
}

/// What tells one capture of a machine from the next, in names and paths.
pub fn capture_name(since: Timestamp) -> String {
    since.strftime("%Y%m%d-%H%M%S").to_string()
}

fn object_name(case_file: &str, since: Timestamp, part: &str) -> String {
    let stem = truncated(case_file, 120).trim_end_matches(['-', '.']);
    format!("{stem}.{}.{}.{part}", &label_for(case_file)[..8], capture_name(since))
}

async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> std::io::Result<T> + Send + 'static) -> Result<T, Error> {
    let done = tokio::task::spawn_blocking(work).await.map_err(std::io::Error::other).flatten();
    done.map_err(|error| Error::Invalid(error.to_string()))
}

impl Essence {
    pub async fn pack(case_file: &str, since: Timestamp, part: &str, archive: Archive) -> Result<Self, Error> {
        let mut packed = off_thread(move || archive.pack(LARGEST, since)).await?;
        packed.shrink_to_fit();
        Ok(Self { case_file: case_file.into(), since, part: part.into(), packed })
    }
}

fn packed_in(object: &str) -> serde_json::Result<Vec<u8>> {
    #[derive(Deserialize)]
    struct Object {
        archive: ByteString,
    }
    serde_json::from_str::<Object>(object).map(|object| object.archive.0)
}

/// The archive in an object, or why it cannot be read.
pub fn read(object: &str) -> Result<Archive, String> {
    let packed = packed_in(object).map_err(std::io::Error::other);
    packed.and_then(|packed| Archive::unpack(&packed)).map_err(|error| format!("damaged: {error}"))
}

/// What is kept for a case file, by the name of each object.
pub async fn of(api: &Api, namespace: &str, case_file: &str) -> Result<Vec<(String, Result<Archive, String>)>, Error> {
    let objects = ESSENCES.within(namespace).with_labels(&format!("{CASE_LABEL}={}", label_for(case_file)));
    let mut all = Vec::new();
    api.list(&objects, |text| all.extend(Meta::of(text).map(|meta| (meta.name.to_string(), read(text))))).await?;
    Ok(all)
}

#[derive(Clone)]
struct Entry {
    meta: Meta,
    case_file: String,
    bytes: usize,
}

impl Entry {
    fn read(object: &str) -> Option<Self> {
        let mut meta = Meta::of(object).ok()?;
        let bytes = meta.annotations.get(BYTES).and_then(|bytes| bytes.parse().ok()).unwrap_or(stored_size(LARGEST));
        let case_file = meta.annotations.get(CASE).unwrap_or_default().into();
        (meta.labels, meta.annotations) = Default::default();
        Some(Self { meta, case_file, bytes })
    }
}

fn stored_size(packed: usize) -> usize {
    packed.div_ceil(3) * 4 + OVERHEAD
}

/// The most that the next tar may take, while these objects are stored.
fn allowance(entries: &[Entry]) -> usize {
    let room = CAP.saturating_sub(entries.iter().map(|entry| entry.bytes).sum());
    let share = (room / SHARES).max(room.min(16 << 10));
    (share.saturating_sub(OVERHEAD) / 4 * 3).min(LARGEST)
}

/// Keeps one installation's objects within their cap and their retention. Only the leader uses it.
pub struct Shelf {
    api: Api,
    names: Names,
    /// Oldest first. `None` until they have been listed.
    entries: Mutex<Option<Vec<Entry>>>,
}

impl Shelf {
    pub fn new(api: Api, names: Names) -> Self {
        Self { api, names, entries: Mutex::default() }
    }

    pub async fn get(&self, case_file: &str, since: Timestamp, part: &str) -> Result<Option<Vec<u8>>, Error> {
        let text = self.api.get(&ESSENCES.within(&self.names.namespace), &object_name(case_file, since, part)).await?;
        Ok(text.as_deref().map(packed_in).transpose()?)
    }

    /// Stores it, unless that has been done. The objects of holds that are not `running` make room, oldest first.
    pub async fn put(&self, essence: &Essence, running: impl Fn(&str) -> bool) -> Result<(), Error> {
        let mut known = self.entries.lock().await;
        // Taken out, so that after an error or a stop in between, the next call lists them afresh.
        let mut entries = match known.take() {
            Some(entries) => entries,
            None => self.list().await?,
        };
        let name = object_name(&essence.case_file, essence.since, &essence.part);
        if entries.iter().all(|entry| *entry.meta.name != name) {
            while allowance(&entries) < essence.packed.len() {
                let Some(oldest) = entries.iter().position(|entry| !running(&entry.case_file)) else { break };
                self.delete(&entries.remove(oldest).meta).await?;
            }
            entries.extend(Entry::read(&self.create(&name, essence, allowance(&entries)).await?));
        }
        *known = Some(entries);
        Ok(())
    }

    async fn create(&self, name: &str, essence: &Essence, most: usize) -> Result<String, Error> {
        let (mut packed, since) = (essence.packed.clone(), essence.since);
        if packed.len() > most {
            let full = |_| Error::Invalid(format!("the evidence of running holds takes all of its {} MiB", CAP >> 20));
            packed = off_thread(move || Archive::unpack(&packed)?.pack(most, since)).await.map_err(full)?;
        }
        let mut metadata = self.names.installation.metadata(name, "evidence");
        metadata.labels.get_or_insert_default().insert(CASE_LABEL.into(), label_for(&essence.case_file));
        let bytes = stored_size(packed.len()).to_string();
        metadata.annotations = Some([(CASE.into(), essence.case_file.clone()), (BYTES.into(), bytes)].into());
        let (api_version, archive) = (ESSENCES.api_version(), ByteString(packed));
        let object =
            json!({"apiVersion": api_version, "kind": ESSENCES.kind, "metadata": metadata, "archive": archive});
        self.api.create(&ESSENCES.within(&self.names.namespace), &object).await
    }

    /// Deletes what is past its retention. Without a case file, that counts from when an object was written.
    pub async fn prune(&self, running: &HashSet<String>, now: Timestamp) -> Result<(), Error> {
        let (entries, mut ends) = (self.list().await?, HashMap::new());
        for Entry { meta, case_file, .. } in entries.iter().filter(|entry| !running.contains(&entry.case_file)) {
            if !ends.contains_key(case_file) {
                let file = CaseFile::get(&self.api, &self.names.namespace, case_file).await?;
                let case = file.and_then(|file| file.case.ok());
                ends.insert(case_file, case.map(|case| case.end.map_or(case.deadline, |end| end.at)));
            }
            if ends.get(case_file).copied().flatten().or(meta.created).is_some_and(|end| RETENTION.after(end) <= now) {
                self.delete(meta).await?;
            }
        }
        self.forget().await;
        Ok(())
    }

    /// Others may have written or deleted objects, so the next call lists them afresh.
    pub async fn forget(&self) {
        *self.entries.lock().await = None;
    }

    async fn list(&self) -> Result<Vec<Entry>, Error> {
        let objects = ESSENCES.within(&self.names.namespace).with_labels(&self.names.installation.selector());
        let mut entries = Vec::new();
        self.api.list_as(&objects, Paging::OnlyMetadata, |text| entries.extend(Entry::read(text))).await?;
        entries.sort_by_key(|entry| entry.meta.created);
        Ok(entries)
    }

    async fn delete(&self, meta: &Meta) -> Result<(), Error> {
        match self.api.delete(&ESSENCES.within(&self.names.namespace), &meta.name, &only_with(&meta.uid)).await {
            Err(error) if !error.is_not_found() && !error.is_conflict() => Err(error),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_hundred_nodes_get_their_fill_and_later_ones_a_share_within_the_cap() {
        let (mut entries, mut sizes) = (Vec::new(), Vec::new());
        while allowance(&entries) > 0 {
            sizes.push(allowance(&entries));
            let bytes = stored_size(allowance(&entries));
            entries.push(Entry { meta: Meta::default(), case_file: String::new(), bytes });
        }
        assert!(sizes[..200].iter().all(|size| *size == LARGEST) && sizes.len() > 320, "{sizes:?}");
        assert!(entries.iter().map(|entry| entry.bytes).sum::<usize>() <= CAP);
    }

    /// Never change this file: it stands for the objects in real clusters.
    #[test]
    fn an_object_in_the_first_format_opens_whole() {
        let archive = read(include_str!("golden/evidence.json")).unwrap();
        assert_eq!(archive.files().collect::<Vec<_>>(), [("host/20300101-000000/kernel.log", "Xid 79\n")]);
        assert_eq!(archive.missing_text(), "pods/shop/web/main.kept.log: the kubelet did not answer\n");
        assert!(read(r#"{"archive": "AAAA"}"#).unwrap_err().starts_with("damaged"));
    }

    #[test]
    fn a_name_fits_whatever_the_machine_and_the_step_are_called() {
        let name = object_name(&"m".repeat(225), Timestamp::UNIX_EPOCH, &format!("step-{}", "s".repeat(63)));
        assert!(name.len() <= 253, "{name}");
    }
}
