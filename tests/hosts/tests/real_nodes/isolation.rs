//! The test hosts themselves: they change nothing on the machine, and leave nothing behind.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use hosts::{cluster_program, output, static_controller, until};
use sandbox::Process;

use crate::site::take_turn;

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

#[tokio::test]
#[ignore = "needs root: run `cargo real-nodes`"]
async fn a_cluster_changes_nothing_on_the_machine_and_leaves_nothing_after_sigkill() {
    let _turn = take_turn().await;
    let (before, log) = (machine_state(), tempfile::NamedTempFile::new().unwrap());
    let mut command = Command::new(cluster_program().unwrap());
    command.arg("--workers=1").env("HOSTS_BINARY", static_controller().unwrap());
    let mut owner = Process::spawn(&mut command, log.path()).unwrap();
    let printed = || fs::read_to_string(&log).unwrap();
    let has_settled = async || Ok(printed().contains("kubectl debug") || owner.exit_status().is_some());
    until("the cluster is up", has_settled).await.with_context(printed).unwrap();

    let printed = printed();
    let kubeconfig = printed.lines().find_map(|line| line.trim().strip_prefix("export KUBECONFIG=")).expect(&printed);
    let directory = Path::new(kubeconfig).parent().unwrap();
    let cgroups: Vec<_> = fs::read_to_string(directory.join("cgroups")).unwrap().lines().map(PathBuf::from).collect();
    let is_controller =
        |process: &PathBuf| fs::read_link(process.join("exe")).is_ok_and(|exe| exe.ends_with("machine-preserver"));
    assert_eq!(processes_of(directory).into_iter().filter(is_controller).count(), 2);
    assert!(!cgroups.is_empty() && cgroups.iter().all(|cgroup| cgroup.join("worker-1").is_dir()));
    assert_eq!(machine_state(), before);

    owner.kill();

    let is_gone = async || Ok(!directory.exists() && processes_of(directory).is_empty());
    until("the cluster's directory and processes are gone", is_gone).await.unwrap();
    assert!(cgroups.iter().all(|cgroup| !cgroup.exists()));
    assert_eq!(machine_state(), before);
}
