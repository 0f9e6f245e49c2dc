//! Installs the Kubernetes project's envtest archive: etcd, kube-apiserver and kubectl.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::run;

#[derive(Deserialize)]
struct Index {
    /// Archives by version and file name.
    releases: BTreeMap<String, BTreeMap<String, Archive>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Archive {
    /// SHA-512, in hexadecimal.
    hash: String,
    self_link: String,
}

pub(super) fn install(index_url: &str, version: &str, destination: &Path) -> Result<()> {
    let staging = tempfile::tempdir_in(destination.parent().context("the cache has no parent")?)?;
    let (index, download) = (staging.path().join("index.yaml"), staging.path().join("archive.tar.gz"));
    fetch(index_url, &index)?;
    let index: Index = serde_saphyr::from_str(&fs::read_to_string(index)?).context("unreadable envtest index")?;
    let archive =
        index.newest_patch_of(version).with_context(|| format!("envtest has no {version} for {}", platform()))?;

    super::progress(&format!("downloading {}", archive.self_link));
    fetch(&archive.self_link, &download)?;
    let digest = ring::digest::digest(&ring::digest::SHA512, &fs::read(&download)?);
    let checksum = digest.as_ref().iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    });
    ensure!(checksum == archive.hash, "the checksum of {} is {checksum}, not {}", archive.self_link, archive.hash);

    run(Command::new("tar").arg("-xzf").arg(&download).arg("-C").arg(staging.path()))?;
    fs::rename(staging.path().join("controller-tools/envtest"), destination).context("unexpected archive layout")
}

impl Index {
    /// Not every patch release has an archive.
    fn newest_patch_of(&self, version: &str) -> Option<&Archive> {
        let minor = format!("v{}.", version.split('.').take(2).collect::<Vec<_>>().join("."));
        let candidates = self.releases.iter().filter_map(|(release, archives)| {
            let patch: u32 = release.strip_prefix(&minor)?.parse().ok()?;
            Some((patch, archives.get(&format!("envtest-{release}-{}.tar.gz", platform()))?))
        });
        candidates.max_by_key(|(patch, _)| *patch).map(|(_, archive)| archive)
    }
}

fn platform() -> String {
    let system = std::env::consts::OS.replace("macos", "darwin");
    let architecture = std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
    format!("{system}-{architecture}")
}

fn fetch(url: &str, file: &Path) -> Result<()> {
    run(Command::new("curl").args(["--fail", "--location", "--progress-bar", "--output"]).arg(file).arg(url))
        .with_context(|| format!("cannot download {url}"))
}
