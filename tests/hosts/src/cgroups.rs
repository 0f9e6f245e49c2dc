//! Where a cluster's cgroups go.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

const TOP: &str = "/sys/fs/cgroup";
/// The kubelet does not start without these.
const CONTROLLERS: [&str; 4] = ["cpu", "cpuset", "memory", "pids"];

/// One existing cgroup in each hierarchy, as close to this process's own as can be, so that its limits apply.
pub fn parents() -> Result<Vec<PathBuf>> {
    let memberships = fs::read_to_string("/proc/self/cgroup")?;
    // Each line is ID:CONTROLLERS:PATH, and that of v2 names no controllers.
    let mut own = memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"));
    let top = Path::new(TOP);
    if top.join("cgroup.controllers").exists() {
        let (_, path) = own.find(|(controllers, _)| controllers.is_empty()).context("this process has no cgroup")?;
        return Ok(vec![nearest_that_delegates(&top.join(path))?]);
    }
    let in_v1 = own.filter(|(controllers, _)| !controllers.is_empty());
    in_v1.map(|(controllers, path)| mounted(&top.join(controllers.trim_start_matches("name=")), path)).collect()
}

/// In v2 a cgroup with processes cannot give controllers to its children, and no cgroup but ours may be changed.
fn nearest_that_delegates(own: &Path) -> Result<PathBuf> {
    let delegates = |cgroup: &&Path| {
        let given = fs::read_to_string(cgroup.join("cgroup.subtree_control")).unwrap_or_default();
        CONTROLLERS.iter().all(|needed| given.split_whitespace().any(|controller| controller == *needed))
    };
    own.ancestors().find(delegates).map(Path::to_owned).with_context(|| {
        format!("test hosts need a cgroup above {} with {CONTROLLERS:?} in its cgroup.subtree_control", own.display())
    })
}

fn mounted(hierarchy: &Path, path: &str) -> Result<PathBuf> {
    let cgroup = hierarchy.join(path);
    cgroup.canonicalize().with_context(|| format!("test hosts need this process's cgroup at {}", cgroup.display()))
}
