//! Running Gardener machines with Nodes of real size. No pool manager looks after them.
//!
//! A pool has 100 machines unless a row says otherwise, and each Node lists 50 images.

use std::ops::Range;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::object::{now, stamp};
use crate::sim::kubelet::condition;
use crate::sim::mcm;
use crate::{Api, ApiResult, Kind, Object, Pool, Provider, World};

/// How many calls any party has under way at once. It is the controller's default number of workers.
pub(super) const PARALLEL: usize = 16;
const POOL_SIZE: u32 = 100;
const IMAGES: u32 = 50;

/// Does `work` for each item, [`PARALLEL`] at a time.
pub(super) async fn for_each<T, F: Future<Output = ApiResult>>(
    items: impl IntoIterator<Item = T>,
    work: impl FnMut(T) -> F,
) -> Result<()> {
    Ok(stream::iter(items).map(work).buffer_unordered(PARALLEL).try_for_each(async |_| Ok(())).await?)
}

/// The name of a Machine and of its Node.
fn name(number: u32) -> String {
    format!("shoot-worker-z1-6b7c9-{number:05}")
}

pub(super) struct FleetPool {
    pub name: String,
    pub machines: Vec<String>,
    /// Its MachineSet.
    set: Value,
}

pub(super) struct Fleet {
    api: Api,
    namespace: String,
    size: u32,
    /// The machines before this one have been used for a measure.
    used: u32,
}

impl Fleet {
    pub fn new(world: &World) -> Self {
        Self { api: world.control().clone(), namespace: world.namespace().into(), size: 0, used: 0 }
    }

    pub async fn grow_to(&mut self, size: u32) -> Result<()> {
        while self.size < size {
            self.add_pools(1, POOL_SIZE.min(size - self.size)).await?;
        }
        Ok(())
    }

    /// Grows by so many machines, and returns their names.
    pub async fn add(&mut self, count: u32) -> Result<Vec<String>> {
        let numbers = self.size..self.size + count;
        self.grow_to(numbers.end).await?;
        Ok(numbers.map(name).collect())
    }

    /// Grows by `count` pools of `size` machines each.
    pub async fn add_pools(&mut self, count: u32, size: u32) -> Result<Vec<FleetPool>> {
        let firsts = (0..count).map(|place| self.size + place * size);
        let created = stream::iter(firsts).map(|first| self.create_pool(first..first + size));
        let pools = created.buffered(PARALLEL).try_collect().await?;
        self.size += count * size;
        Ok(pools)
    }

    /// Deletes a pool's objects from the top down, as its manager would.
    pub async fn delete(&self, pool: &FleetPool) -> Result<()> {
        self.api.delete(Kind::GARDENER_DEPLOYMENT, pool.set.text("/metadata/ownerReferences/0/name")).await?;
        self.api.delete(Kind::GARDENER_SET, pool.set.name()).await?;
        for kind in [Kind::GARDENER_MACHINE, Kind::NODE] {
            for_each(&pool.machines, |name| self.api.delete(kind, name)).await?;
        }
        Ok(())
    }

    /// The names of so many machines that nothing has touched yet.
    pub fn take(&mut self, count: u32) -> Result<Vec<String>> {
        let numbers = self.used..self.used + count;
        ensure!(numbers.end <= self.size, "{} machines are too few for these rows: spread --sizes further", self.size);
        self.used = numbers.end;
        Ok(numbers.map(name).collect())
    }

    /// Sends status updates as kubelets do, spread over the fleet.
    pub async fn heartbeats(&self, total: u32) -> Result<()> {
        let start = Timestamp::now();
        let beat = async |count: u32| {
            // An update that changes nothing would reach no watch.
            let time = stamp(start + SignedDuration::from_secs((count + 1).into()));
            let node = name(count * (self.size / total).max(1) % self.size);
            self.api.set_node_condition(&node, json!({"type": "Ready", "lastHeartbeatTime": time})).await
        };
        for_each(0..total, beat).await
    }

    async fn create_pool(&self, numbers: Range<u32>) -> Result<FleetPool> {
        let pool = Pool::new(&format!("pool-{}", numbers.start), numbers.len());
        let set = self.create_set(&pool).await?;
        for_each(numbers.clone(), |number| self.create_machine(name(number), &pool, &set)).await?;
        Ok(FleetPool { name: pool.name, machines: numbers.map(name).collect(), set })
    }

    async fn create_set(&self, pool: &Pool) -> ApiResult {
        let deployment = self.api.create(Kind::GARDENER_DEPLOYMENT, mcm::deployment(pool, &self.namespace, 1)).await?;
        let spec = &deployment["spec"];
        let set = json!({
            "metadata": {"name": format!("{}-6b7c9", deployment.name()), "ownerReferences": [owner(&deployment)]},
            "spec": {"replicas": spec["replicas"], "selector": spec["selector"], "template": spec["template"]},
        });
        self.api.create(Kind::GARDENER_SET, set).await
    }

    async fn create_machine(&self, name: String, pool: &Pool, set: &Value) -> ApiResult {
        let node = node(&name, &pool.name);
        let mut machine = set["spec"]["template"].clone();
        machine["metadata"]["name"] = name.as_str().into();
        machine["metadata"]["labels"]["node"] = name.as_str().into();
        machine["metadata"]["annotations"] = json!({"machinepriority.machine.sapcloud.io": "3"});
        machine["metadata"]["ownerReferences"] = json!([owner(set)]);
        machine["spec"]["providerID"] = node["spec"]["providerID"].clone();
        let mut status = phase("Running");
        status["status"]["conditions"] = node["status"]["conditions"].clone();
        self.api.create(Kind::NODE, node).await?;
        self.api.create(Kind::GARDENER_MACHINE, machine).await?;
        self.api.patch_status(Kind::GARDENER_MACHINE, &name, status).await
    }
}

/// The patch that puts a Machine in a phase.
pub(super) fn phase(phase: &str) -> Value {
    json!({"status": {"currentStatus": {"phase": phase, "lastUpdateTime": now()}}})
}

fn owner(object: &Value) -> Value {
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "name": object.name(), "uid": object.uid(), "controller": true})
}

fn node(name: &str, pool: &str) -> Value {
    let image = |number: u32| {
        let repository = format!("registry.sandbox.test/platform/releases/component-{number}");
        json!({"names": [format!("{repository}@sha256:{number:064x}"), format!("{repository}:v1.{number}.0")], "sizeBytes": 100_000_000 + number})
    };
    let calm = ["MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"].map(|kind| (kind, "False"));
    let conditions = calm
        .into_iter()
        .chain([("Ready", "True")])
        .map(|(kind, status)| condition(kind, status, "Kubelet", Timestamp::now()));
    let capacity =
        json!({"cpu": "8", "memory": "32Gi", "pods": "110", "ephemeral-storage": "100Gi", "hugepages-2Mi": "0"});
    json!({
        "metadata": {
            "name": name,
            "labels": {
                Provider::Gardener.pool_label(): pool,
                "node.gardener.cloud/machine-name": name,
                "kubernetes.io/hostname": name,
                "kubernetes.io/os": "linux",
                "kubernetes.io/arch": "amd64",
                "node.kubernetes.io/instance-type": "general-8",
                "topology.kubernetes.io/region": "region-1",
                "topology.kubernetes.io/zone": "region-1a",
            },
            "annotations": {"node.alpha.kubernetes.io/ttl": "0", "volumes.kubernetes.io/controller-managed-attach-detach": "true"},
        },
        "spec": {"providerID": format!("sandbox:///region-1a/{name}")},
        "status": {
            "capacity": capacity,
            "allocatable": capacity,
            "addresses": [{"type": "InternalIP", "address": "192.0.2.1"}, {"type": "Hostname", "address": name}],
            "conditions": conditions.collect::<Vec<_>>(),
            "images": (0..IMAGES).map(image).collect::<Vec<_>>(),
            "nodeInfo": {"bootID": format!("boot-of-{name}"), "kubeletVersion": "v1.34.3", "kernelVersion": "6.12.0", "osImage": "Sandbox Linux"},
        },
    })
}
