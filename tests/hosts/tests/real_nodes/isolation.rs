//! The test hosts themselves: they change nothing on the machine, and leave nothing behind.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use hosts::{cluster_program, output, static_controller, until};
use sandbox::Process;

/// What a kubelet, containerd or a host's set-up would change if it could.
fn machine_state() -> String {
    let script = "cd /proc/sys
        grep . vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_max* \
            kernel/hostname net/ipv4/ip_forward
        ls /sys/class/net
        cut -d ' ' -f 2 /proc/mounts";
    output(Command::new("sh").args(["-ec", script])).unwrap()
}

/// The processes that are in a cluster's cgroups, or whose arguments or working directory name its directory.
fn processes_of(cluster: &Path) -> Vec<PathBuf> {
    let name = cluster.file_name().unwrap().to_str().unwrap();
    let belongs = |process: &PathBuf| {
        let mentions = |file| fs::read_to_string(process.join(file)).is_ok_and(|text| text.contains(name));
        let works_there = fs::read_link(process.join("cwd")).is_ok_and(|path| path.to_string_lossy().contains(name));
        mentions("cgroup") || mentions("cmdline") || works_there
    };
    fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path()).filter(belongs).collect()
}

/// Those of them that run this program.
fn running(cluster: &Path, program: &str) -> Vec<PathBuf> {
    let runs_it = |process: &PathBuf| fs::read_link(process.join("exe")).is_ok_and(|path| path.ends_with(program));
    processes_of(cluster).into_iter().filter(runs_it).collect()
}

fn assert_share_no_namespace(processes: &[&Path]) {
    for kind in ["cgroup", "ipc", "mnt", "net", "pid", "uts"] {
        let namespaces: BTreeSet<_> =
            processes.iter().map(|process| fs::read_link(process.join("ns").join(kind)).unwrap()).collect();
        assert_eq!(namespaces.len(), processes.len(), "{processes:?} have only {namespaces:?}");
    }
}

fn cgroups_of(cluster: &Path) -> Vec<PathBuf> {
    fs::read_to_string(cluster.join("cgroups")).unwrap().lines().map(PathBuf::from).collect()
}

/// Runs `cargo cluster`.
fn start_cluster(log: &Path) -> Process {
    let mut command = Command::new(cluster_program().unwrap());
    command.arg("--workers=1").env("HOSTS_BINARY", static_controller().unwrap());
    Process::spawn(&mut command, log).unwrap()
}

/// The ID of the janitor that a process has started, and the directory in its care.
fn janitor_of(owner: &Process) -> Option<(String, PathBuf)> {
    fs::read_dir("/proc").unwrap().flatten().find_map(|process| {
        let read = |file| fs::read_to_string(process.path().join(file)).ok();
        let is_child = read("status")?.contains(&format!("PPid:\t{}\n", owner.id()));
        let directory = read("cmdline")?.split_once("janitor.sh\0")?.1.trim_end_matches('\0').into();
        is_child.then(|| (process.file_name().display().to_string(), directory))
    })
}

/// Its processes end all the same. Returns its directory and cgroups, which the next cluster must remove.
async fn kill_a_starting_cluster_and_its_janitor() -> Vec<PathBuf> {
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut owner = start_cluster(log.path());
    // A janitor that comes and goes at the start is that of an earlier cluster, which has no process.
    let has_a_host = |(_, directory): &(String, PathBuf)| !running(directory, "etcd").is_empty();
    let found = until("etcd runs", async || Ok(janitor_of(&owner).filter(has_a_host))).await;
    let (janitor, directory) = found.with_context(|| fs::read_to_string(&log).unwrap()).unwrap();
    let cgroups = cgroups_of(&directory);

    output(Command::new("sh").args(["-c", &format!("kill -KILL {janitor}")])).unwrap();
    owner.kill();

    until("its processes are gone", async || Ok(processes_of(&directory).is_empty())).await.unwrap();
    [cgroups, vec![directory]].concat()
}

#[tokio::test]
#[ignore = "needs root: run `cargo real-nodes`"]
async fn a_cluster_changes_nothing_on_the_machine_and_leaves_nothing_after_sigkill() {
    let (before, log) = (machine_state(), tempfile::NamedTempFile::new().unwrap());
    let abandoned = kill_a_starting_cluster_and_its_janitor().await;
    let mut owner = start_cluster(log.path());
    let printed = || fs::read_to_string(&log).unwrap();
    let has_settled = async || Ok(printed().contains("kubectl debug") || owner.exit_status().is_some());
    until("the cluster is up", has_settled).await.with_context(printed).unwrap();

    let printed = printed();
    let kubeconfig = printed.lines().find_map(|line| line.trim().strip_prefix("export KUBECONFIG=")).expect(&printed);
    let directory = Path::new(kubeconfig).parent().unwrap();
    let cgroups = cgroups_of(directory);
    assert_eq!(running(directory, "machine-preserver").len(), 2);
    let (on_control_plane, on_worker) = (&running(directory, "etcd")[0], &running(directory, "containerd")[0]);
    assert_share_no_namespace(&[Path::new("/proc/self"), on_control_plane, on_worker]);
    assert!(!cgroups.is_empty() && cgroups.iter().all(|cgroup| cgroup.join("worker-1").is_dir()));
    assert_eq!(machine_state(), before);

    owner.kill();

    let is_gone = async || Ok(!directory.exists() && processes_of(directory).is_empty());
    until("the cluster's directory and processes are gone", is_gone).await.unwrap();
    let left: Vec<_> = cgroups.iter().chain(&abandoned).filter(|path| path.exists()).collect();
    assert!(left.is_empty(), "left behind: {left:?}");
    assert_eq!(machine_state(), before);
}

#[test]
#[ignore = "needs root: run `cargo real-nodes`"]
fn without_the_rights_a_cluster_says_what_it_lacks() {
    let program = cluster_program().unwrap();
    let as_another_user = ["unshare", "--user"].as_slice();
    let as_in_a_container = ["setpriv", "--bounding-set=-sys_admin", "--inh-caps=-sys_admin"].as_slice();
    for (wrapper, lack) in [(as_another_user, "need root"), (as_in_a_container, "need the right to make namespaces")] {
        let error = output(Command::new(wrapper[0]).args(&wrapper[1..]).arg(&program)).unwrap_err();
        assert!(error.to_string().contains(lack), "{error}");
    }
}
