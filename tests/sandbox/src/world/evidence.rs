//! The product's real collector, on a directory that stands in for a node's disk.
//!
//! No DaemonSet controller runs, so the collector's pod is made here, and a [`Proxy`] brings its calls to the process.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};

use super::{Machine, World, done};
use crate::{Api, Fault, Kind, Object, Process, Proxy, free_port};

pub const CASE_NAMESPACE: &str = "machine-preserver";

/// A host's root directory, which has no programs.
pub struct Disk(PathBuf);

impl Disk {
    pub fn path(&self, on_host: &str) -> PathBuf {
        self.0.join(on_host.trim_start_matches('/'))
    }

    pub fn write(&self, on_host: &str, content: impl AsRef<[u8]>) {
        let path = self.path(on_host);
        fs::create_dir_all(path.parent().expect("a folder")).and_then(|()| fs::write(path, content)).expect("a file");
    }

    /// Gives a pod the log of its container `main`, and the file `heap.dump` in an `emptyDir`.
    pub fn add_pod(&self, pod: &Value, log: &str, dump: &str) {
        let (namespace, name, uid) = (pod.text("/metadata/namespace"), pod.name(), pod.uid());
        self.write(&format!("/var/log/pods/{namespace}_{name}_{uid}/main/0.log"), log);
        self.write(&format!("/var/lib/kubelet/pods/{uid}/volumes/kubernetes.io~empty-dir/scratch/heap.dump"), dump);
    }

    /// Does what a kubelet does once its pods are evicted.
    pub fn delete_pods(&self) {
        for folder in ["/var/log/pods", "/var/lib/kubelet/pods"].map(|folder| self.path(folder)) {
            fs::remove_dir_all(&folder).and_then(|()| fs::create_dir(&folder)).expect("the pods' folders");
        }
    }

    pub fn has_kept_files(&self) -> bool {
        ["/var/log", "/var/lib/kubelet"].iter().any(|folder| self.path(folder).join("machine-preserver").exists())
    }
}

impl World {
    pub fn disk(&self, node: &str) -> Disk {
        let disk = Disk(self.scratch_path(node));
        for folder in ["/var/log/pods", "/var/lib/kubelet/pods"] {
            fs::create_dir_all(disk.path(folder)).expect("a writable directory");
        }
        disk
    }

    /// The namespace of the case files, the collectors and the evidence, as `admin`.
    pub fn cases(&self) -> Api {
        self.target().in_namespace(CASE_NAMESPACE)
    }

    /// This world's `Evidence` objects.
    pub async fn essences(&self) -> Vec<Value> {
        let ours = format!("labelSelector=machine-preserver.io/namespace={}", self.namespace());
        done("list the evidence", self.cases().list(Kind::EVIDENCE, &ours).await)
    }

    /// Runs a collector on the node's [`Disk`], for those who call through `proxy`. A controller must have led before.
    pub async fn run_collector(&self, binary: impl AsRef<Path>, node: &str, proxy: &Proxy) -> Process {
        let (set, keys, port) = (self.daemon_set(), self.scratch_path("keys"), free_port());
        let template = &set["spec"]["template"];
        let name = template.annotation("machine-preserver.io/keys").expect("the name of the keys");
        let public = self
            .eventually("the keys are there", async || self.cases().get(Kind::CONFIG_MAP, name).await.ok().flatten())
            .await;
        fs::create_dir_all(&keys).expect("a writable directory");
        for (scope, key) in public["data"].as_object().expect("keys") {
            fs::write(keys.join(scope), key.as_str().expect("text")).expect("a file");
        }
        let mut command = Command::new(binary.as_ref());
        command.args(["collector", "--min-free=0", &format!("--node={node}"), &format!("--listen=127.0.0.1:{port}")]);
        command.arg("--root").arg(self.disk(node).0).arg("--keys").arg(keys);
        let log = self.scratch_path(&format!("{node}.log"));
        self.show_on_failure(&log);
        let process = Process::spawn(&mut command, &log).expect("the product's binary");
        let pod = format!("machine-preserver-collector-{node}:8097");
        proxy.inject(Fault::Forward(port), move |call| call.concerns(&pod));
        self.create_collector_pod(node, json!({"running": {}})).await;
        process
    }

    /// Gives a node a collector's pod whose container has this state. No process stands behind it.
    pub async fn create_collector_pod(&self, node: &str, state: Value) {
        let (set, name) = (self.daemon_set(), format!("machine-preserver-collector-{node}"));
        let mut metadata = set["spec"]["template"]["metadata"].clone();
        metadata["name"] = name.as_str().into();
        metadata["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": set.name(), "uid": set.uid(), "controller": true}]);
        let spec = json!({"nodeName": node, "containers": [{"name": "collector", "image": "sandbox.test/collector"}]});
        done("create a collector", self.cases().apply(Kind::POD, json!({"metadata": metadata, "spec": spec})).await);
        let container =
            json!({"name": "collector", "image": "i", "imageID": "", "ready": true, "restartCount": 0, "state": state});
        // The API server refuses to call a pod at this address.
        let status = json!({"status": {"phase": "Running", "podIP": "127.0.0.1", "containerStatuses": [container]}});
        done("start a collector", self.cases().patch_status(Kind::POD, &name, status).await);
    }

    fn daemon_set(&self) -> &Value {
        let mut installed = self.installed.get().into_iter().flatten();
        installed
            .find(|object| object["kind"] == Kind::DAEMON_SET.name)
            .expect("a world that captures, with its manifests")
    }

    /// Waits until a hold's record says this of a part of its evidence, and returns its words.
    pub async fn until_outcome(&self, machine: &Machine, part: &str, has_succeeded: bool) -> String {
        let outcome = async || {
            let record: Value =
                serde_json::from_str(self.machine(machine).await.annotation(crate::keys::RECORD)?).ok()?;
            let is_it =
                |it: &&Value| (it["part"] == part || it["part"]["step"] == part) && it["hasSucceeded"] == has_succeeded;
            Some(record.items("/evidence/outcomes").iter().find(is_it)?.text("/text").to_owned())
        };
        self.eventually(&format!("the evidence of {machine} says {has_succeeded} for {part}"), outcome).await
    }
}
