//! Whether the kubelet runs, as the host's `/proc` shows.

use std::{
    fs,
    path::{Path, PathBuf},
};

/// Some distributions build the kubelet into a program of their own.
const NAMES: [&str; 4] = ["kubelet", "k3s-agent", "k3s-server", "kubelite"];

#[derive(Default)]
pub struct Kubelet {
    /// Its folder in `/proc`, as last seen.
    process: Option<PathBuf>,
}

impl Kubelet {
    pub fn runs(&mut self, proc: &Path) -> bool {
        let search = || fs::read_dir(proc).ok()?.flatten().map(|entry| entry.path()).find(|it| is_kubelet(it));
        self.process = self.process.take().filter(|it| is_kubelet(it)).or_else(search);
        self.process.is_some()
    }
}

/// A pod can give its process any name, but that process has a second ID, in the pod's own namespace.
fn is_kubelet(process: &Path) -> bool {
    let status = fs::read_to_string(process.join("status")).unwrap_or_default();
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default().trim();
    NAMES.contains(&field("Name:"))
        && field("NSpid:").split_whitespace().count() == 1
        && !field("State:").starts_with('Z')
}
