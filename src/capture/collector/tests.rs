//! The collector on a directory that stands in for a node's disk.

use std::{
    fs,
    io::Read,
    os::unix::fs::symlink,
    path::PathBuf,
    time::{Duration, Instant},
};

use super::{
    disk::{Disk, files_below},
    keeper::{Keeper, UNCLAIMED_FOR},
    pack::{Contents, Plan},
};
use crate::capture::Archive;

const LOG: &str = "var/log/pods/shop_web_uid/main/0.log";
const VOLUME: &str = "var/lib/kubelet/pods/uid/volumes/kubernetes.io~empty-dir/scratch";
const KUBELET: &str = "Name:\tkubelet\nState:\tS\nNSpid:\t7\n";

struct Host {
    root: tempfile::TempDir,
    keeper: Keeper,
}

impl Host {
    /// With one pod and a kubelet.
    fn new(min_free: u8) -> Self {
        let root = tempfile::tempdir().unwrap();
        let disk = Disk { root: root.path().into(), kubelet_dir: "/var/lib/kubelet".into(), min_free };
        let host = Self { root, keeper: Keeper::new(disk) };
        host.write(LOG, "last words");
        host.write(&format!("{VOLUME}/dumps/heap"), "heap");
        host.write("proc/7/status", KUBELET);
        host
    }

    fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    fn delete(&self, folders: &[&str]) {
        for folder in folders {
            fs::remove_dir_all(self.path(folder)).unwrap();
        }
    }

    fn delete_pod(&self) {
        self.delete(&["var/log/pods/shop_web_uid", "var/lib/kubelet/pods/uid"]);
    }

    /// The contents of the kept files, in order.
    fn kept(&self) -> Vec<String> {
        let homes = [self.keeper.disk.logs_home().join("pods"), self.keeper.disk.volumes_home()];
        let mut all: Vec<_> = homes
            .iter()
            .flat_map(|home| files_below(home))
            .map(|(path, _)| fs::read_to_string(path).unwrap())
            .collect();
        all.sort();
        all
    }
}

#[test]
fn the_files_outlive_their_pod_with_all_that_it_wrote_later_until_the_clean_up() {
    let host = Host::new(0);
    host.keeper.tick(Instant::now());
    assert!(!host.keeper.disk.logs_home().exists());

    assert_eq!(host.keeper.keep(Some(true)).pods, 1);
    host.write(LOG, "later words");
    host.write(&format!("{VOLUME}/new"), "new");
    Keeper::new(host.keeper.disk.clone()).tick(Instant::now());
    host.delete_pod();
    host.keeper.tick(Instant::now() + 2 * UNCLAIMED_FOR);

    assert_eq!(host.kept(), ["heap", "later words", "new"]);
    host.keeper.clean().unwrap();
    assert!(!host.keeper.disk.logs_home().exists() && !host.keeper.disk.volumes_home().exists());
}

#[test]
fn a_kubelet_that_stops_has_its_files_kept_for_a_while_and_no_pod_can_pass_for_it() {
    let (host, now) = (Host::new(0), Instant::now());
    host.write("proc/9/status", "Name:\tkubelet\nState:\tS\nNSpid:\t9\t1\n");
    host.keeper.tick(now);
    host.delete(&["proc/7"]);
    host.keeper.tick(now);
    host.write("proc/8/status", KUBELET);
    host.delete_pod();

    host.keeper.tick(now + UNCLAIMED_FOR / 2);
    assert_eq!(host.kept(), ["heap", "last words"]);
    host.keeper.tick(now + UNCLAIMED_FOR + Duration::from_secs(1));
    assert!(!host.keeper.disk.logs_home().exists());
}

#[test]
fn a_tenants_links_pipes_and_names_steer_nothing() {
    let host = Host::new(0);
    host.write("etc/shadow", "root's secret");
    symlink(host.path("etc/shadow"), host.path(VOLUME).join("file")).unwrap();
    symlink(host.path("etc"), host.path(VOLUME).join("folder")).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(host.path(VOLUME).join("pipe")).status().unwrap().success());
    host.write(&format!("{VOLUME}/-rf \n\x1b[2J"), "odd");
    host.write(&format!("{VOLUME}/{}deep", "d/".repeat(40)), "deep");

    host.keeper.keep(None);

    assert_eq!(host.kept(), ["heap", "last words", "odd"]);
    let missing = host.keeper.missing();
    assert_eq!((missing.matches("no link is followed").count(), missing.matches("too long").count()), (2, 1));
    let plan =
        Plan::new(&host.keeper.disk, Contents { bytes_of_each_log: Some(5), with_volumes: true }, Archive::default());
    let mut tar = Vec::new();
    plan.write(&mut tar, None).unwrap();
    assert_eq!(plan.length().unwrap(), tar.len() as u64);
    let mut tar = tar::Archive::new(&tar[..]);
    let files = tar.entries().unwrap().flatten().skip(1).map(|mut entry| {
        let mut text = format!("{}=", entry.path().unwrap().display());
        entry.read_to_string(&mut text).map(|_| text).unwrap()
    });
    let expected = [
        "volumes/shop_web_uid/scratch/_rf____2J=odd",
        "volumes/shop_web_uid/scratch/dumps/heap=heap",
        "pods/shop_web_uid/main/0.log=words",
    ];
    assert_eq!(files.collect::<Vec<_>>(), expected);
}

#[test]
fn on_a_full_disk_the_largest_files_that_only_we_hold_are_given_up_and_named() {
    let host = Host::new(100);
    host.write(&format!("{VOLUME}/core"), vec![b'x'; 65 << 20]);
    host.keeper.keep(None);
    assert_eq!(host.kept().len(), 3, "giving up a file that its pod still has would free nothing");

    host.delete_pod();
    host.keeper.tick(Instant::now());

    assert_eq!(host.kept(), ["heap", "last words"]);
    let missing = fs::read_to_string(host.keeper.disk.logs_home().join("missing.txt")).unwrap();
    assert!(missing.starts_with("volumes/shop_web_uid/scratch/core: ") && missing.contains("given up"), "{missing}");
}
