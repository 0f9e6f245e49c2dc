//! Creating, changing and looking at pools.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::wait::until_cached;
use super::{Machine, World, done};
use crate::sim::store::Shared;
use crate::sim::{cluster_api, karpenter, mcm};
use crate::wait::{TIMEOUT, poll};
use crate::{Kind, Launch, Object, Pool, Provider};

/// How long Gardener leaves MCM running after the last replica of a hibernating cluster has gone.
const HIBERNATION_GRACE: Duration = Duration::from_secs(5);

/// A pool's objects at one moment, each by its name.
struct Snapshot {
    pool: Pool,
    machines: BTreeMap<String, Shared>,
    nodes: BTreeMap<String, Shared>,
    deployments: Vec<Shared>,
    sets: Vec<Shared>,
}

impl World {
    /// Creates a pool and returns its machines, ordered by zone. It waits until they run, or with another
    /// [`Launch`] until their objects exist.
    pub async fn create_pool(&self, pool: Pool) -> Vec<Machine> {
        let (name, size, launch) = (pool.name.clone(), pool.size, pool.launch);
        self.write_pool(pool).await;
        if launch == Launch::Normal || self.provider() == Provider::Nodes {
            return self.until_settled(&name).await;
        }
        let created = async || Some(self.machines(&name).await).filter(|machines| machines.len() >= size);
        self.eventually("the pool's machines exist", created).await
    }

    /// Creates a pool of `N` machines in one zone.
    pub async fn pool<const N: usize>(&self, name: &str) -> [Machine; N] {
        self.create_pool(Pool::new(name, N)).await.try_into().expect("as many machines as were asked for")
    }

    /// Creates a pool with one machine in each of `N` zones, so that MCM can fail all of them at once.
    pub async fn zoned_pool<const N: usize>(&self, name: &str) -> [Machine; N] {
        let machines = self.create_pool(Pool { zones: N, ..Pool::new(name, N) }).await;
        machines.try_into().expect("as many machines as were asked for")
    }

    /// Creates a pool of one for each name, so that what happens to one machine does not concern the others.
    pub async fn singles<const N: usize>(&self, names: [&str; N]) -> [Machine; N] {
        let pools = futures::future::join_all(names.map(|name| self.pool::<1>(name))).await;
        std::array::from_fn(|index| pools[index][0].clone())
    }

    /// Karpenter: like [`Self::create_pool`], for a NodePool with `spec.replicas`, which [`Self::scale`] leaves alone.
    pub async fn create_static_pool(&self, pool: Pool) -> Vec<Machine> {
        let mut node_pool = karpenter::node_pool(&pool);
        node_pool["spec"]["replicas"] = pool.size.into();
        done("create a static pool", self.control.create(Kind::NODE_POOL, node_pool).await);
        self.create_pool(pool).await
    }

    /// Changes a pool, and does not wait for its manager.
    pub async fn update_pool(&self, name: &str, change: impl FnOnce(&mut Pool)) {
        let mut pool = self.described(name);
        change(&mut pool);
        self.write_pool(pool).await;
    }

    pub async fn scale(&self, name: &str, size: usize) {
        self.update_pool(name, |pool| pool.size = size).await;
    }

    /// Starts to replace every machine. [`Self::until_settled`] waits for the end.
    pub async fn rollout(&self, name: &str) {
        self.update_pool(name, |pool| pool.generation += 1).await;
    }

    /// Deletes the pool's objects, and does not wait. On plain nodes the cloud destroys its VMs, held or not.
    pub async fn delete_pool(&self, name: &str) {
        let pool = self.described(name);
        for (kind, object) in self.pool_objects(&pool) {
            done("delete a pool", self.control.delete(kind, object.name()).await);
        }
        if !self.provider().has_sets() {
            self.scene.pools().remove(name);
            self.scene.wake.now();
        }
    }

    /// The kind of a pool's objects: MachineDeployment or NodePool. Plain nodes have none.
    pub fn pool_kind(&self) -> Option<Kind> {
        match self.provider() {
            Provider::Gardener => Some(Kind::GARDENER_DEPLOYMENT),
            Provider::ClusterApi => Some(self.served(Kind::CAPI_DEPLOYMENT)),
            Provider::Karpenter => Some(Kind::NODE_POOL),
            Provider::Nodes => None,
        }
    }

    /// The pool's MachineDeployments, on Gardener one for each zone, or its NodePool.
    pub async fn deployments(&self, name: &str) -> Vec<Value> {
        let mut found = Vec::new();
        for (kind, object) in self.pool_objects(&self.described(name)) {
            found.extend(done("read a pool", self.control.get(kind, object.name()).await));
        }
        found
    }

    /// The pool's MachineSets. Karpenter and plain nodes have none.
    pub async fn sets(&self, name: &str) -> Vec<Value> {
        let Some(kind) = self.set_kind() else { return Vec::new() };
        let (owners, mut sets) = (self.pool_object_names(name), done("list sets", self.control.list(kind, "").await));
        sets.retain(|set| is_owned_by(set, &owners));
        sets
    }

    fn set_kind(&self) -> Option<Kind> {
        match self.provider() {
            Provider::Gardener => Some(Kind::GARDENER_SET),
            Provider::ClusterApi => Some(self.served(Kind::CAPI_SET)),
            Provider::Karpenter | Provider::Nodes => None,
        }
    }

    fn pool_object_names(&self, name: &str) -> Vec<String> {
        self.pool_objects(&self.described(name)).iter().map(|(_, object)| object.name().into()).collect()
    }

    /// Every machine of the pool that still has an object, held and terminating ones included.
    pub async fn machines(&self, name: &str) -> Vec<Machine> {
        let snapshot = self.snapshot(name).await;
        snapshot.machines.keys().map(|name| self.handle(&snapshot.pool, name)).collect()
    }

    /// The machines that count toward the pool's size: those in a MachineSet, or without sets the up-to-date nodes
    /// that can take work.
    pub async fn members(&self, name: &str) -> Vec<Machine> {
        self.members_in(&self.snapshot(name).await)
    }

    /// Whether the pool has just as many members as it should, all running and up to date, and its manager has
    /// nothing left to remove.
    pub async fn is_settled(&self, name: &str) -> bool {
        self.settled_members(&self.full_snapshot(name).await).is_some()
    }

    /// Waits for [`Self::is_settled`], and returns the members.
    pub async fn until_settled(&self, name: &str) -> Vec<Machine> {
        let limit = TIMEOUT + Duration::from_secs(self.described(name).size as u64);
        self.until_members(name, limit, &format!("pool {name} has settled"), |_| true).await
    }

    /// Waits until the machine's pool has settled without it, and returns the members.
    pub async fn until_replaced(&self, machine: &Machine) -> Vec<Machine> {
        let goal = format!("{machine} has been replaced");
        self.until_members(&machine.pool, TIMEOUT, &goal, |members| !members.contains(machine)).await
    }

    /// Asks the API server only once the simulators' caches show the pool settled with such members.
    async fn until_members(
        &self,
        name: &str,
        limit: Duration,
        goal: &str,
        test: impl Fn(&[Machine]) -> bool,
    ) -> Vec<Machine> {
        let owners = self.pool_object_names(name);
        let settled = |snapshot| self.settled_members(&snapshot).filter(|members| test(members));
        let confirmed = async || {
            if !self.scene.options.bare {
                settled(self.cached_snapshot(name, &owners))?;
            }
            settled(self.full_snapshot(name).await)
        };
        until_cached(&self.scene.wake, limit, goal, confirmed).await
    }

    /// Hibernates as Gardener does: sets the `Cluster`, labels every Machine `force-deletion`, scales the pools to
    /// zero, waits only for their replicas, and stops MCM soon after. Whatever is left then has leaked.
    pub async fn hibernate(&self) {
        self.set_hibernation(true).await;
        for machine in self.machine_objects().await {
            let label = json!({"metadata": {"labels": {"force-deletion": "True"}}});
            // The controller may have deleted it already.
            let _ = self.control.patch(Kind::GARDENER_MACHINE, machine.name(), label).await;
        }
        for name in self.pool_names() {
            self.scale(&name, 0).await;
        }
        for name in self.pool_names() {
            self.until_settled(&name).await;
        }
        poll(HIBERNATION_GRACE, async || self.machine_objects().await.is_empty()).await;
        self.pause_manager().await;
    }

    /// Writes only `spec.hibernation.enabled` of the Shoot in Gardener's `Cluster`.
    pub async fn set_hibernation(&self, enabled: bool) {
        done(
            "write the Cluster",
            self.control.apply(Kind::GARDENER_CLUSTER, mcm::cluster(self.namespace(), enabled)).await,
        );
    }

    /// Starts to delete the whole cluster, and does not wait. On Gardener the Shoot in the `Cluster` gets its
    /// deletionTimestamp first.
    pub async fn delete_cluster(&self) {
        if self.provider() == Provider::ClusterApi {
            done("delete the Cluster", self.control.delete(self.served(Kind::CAPI_CLUSTER), self.namespace()).await);
            return;
        }
        if self.provider() == Provider::Gardener {
            let patch = json!({"spec": {"shoot": {"metadata": {"deletionTimestamp": crate::object::now()}}}});
            done("write the Cluster", self.control.patch(Kind::GARDENER_CLUSTER, self.namespace(), patch).await);
        }
        for name in self.pool_names() {
            self.delete_pool(&name).await;
        }
    }

    fn described(&self, name: &str) -> Pool {
        let pool = self.scene.pools().get(name).cloned();
        pool.unwrap_or_else(|| panic!("there is no pool {name}"))
    }

    fn pool_names(&self) -> Vec<String> {
        self.scene.pools().keys().cloned().collect()
    }

    fn pool_objects(&self, pool: &Pool) -> Vec<(Kind, Value)> {
        let (namespace, zones) = (self.namespace(), 1..=pool.zones);
        let objects = match self.provider() {
            Provider::Gardener => zones.map(|zone| mcm::deployment(pool, namespace, zone)).collect(),
            Provider::ClusterApi => vec![cluster_api::deployment(pool, namespace, self.scene.options.crds)],
            Provider::Karpenter => vec![karpenter::node_pool(pool)],
            Provider::Nodes => Vec::new(),
        };
        self.pool_kind().into_iter().cycle().zip(objects).collect()
    }

    async fn write_pool(&self, pool: Pool) {
        let objects = self.pool_objects(&pool);
        self.scene.pools().insert(pool.name.clone(), pool);
        for (kind, object) in objects {
            done("write a pool", self.control.apply(kind, object).await);
        }
        self.scene.wake.now();
    }

    fn handle(&self, pool: &Pool, name: &str) -> Machine {
        let zone = pool.zone_of(self.namespace(), name).unwrap_or(1);
        Machine { name: name.into(), node: self.scene.node_name(name), pool: pool.name.clone(), zone }
    }

    /// Without deployments and sets.
    async fn snapshot(&self, name: &str) -> Snapshot {
        let nodes = shared(self.nodes().await);
        let machines =
            if self.provider() == Provider::Nodes { nodes.clone() } else { shared(self.machine_objects().await) };
        self.snapshot_of(name, machines, nodes)
    }

    async fn full_snapshot(&self, name: &str) -> Snapshot {
        let mut snapshot = self.snapshot(name).await;
        if self.provider().has_sets() {
            snapshot.deployments = shared(self.deployments(name).await);
            snapshot.sets = shared(self.sets(name).await);
        }
        snapshot
    }

    fn cached_snapshot(&self, name: &str, owners: &[String]) -> Snapshot {
        let all = |kind: Option<Kind>| kind.and_then(|kind| self.scene.store(kind)).map_or(Vec::new(), |it| it.all());
        let (mut deployments, mut sets) = (all(self.pool_kind()), all(self.set_kind()));
        deployments.retain(|deployment| owners.iter().any(|name| name == deployment.name()));
        sets.retain(|set| is_owned_by(set, owners));
        Snapshot { deployments, sets, ..self.snapshot_of(name, self.machine_store().all(), self.scene.nodes.all()) }
    }

    fn snapshot_of(&self, name: &str, mut machines: Vec<Shared>, nodes: Vec<Shared>) -> Snapshot {
        let by_name = |objects: Vec<Shared>| objects.into_iter().map(|it| (it.name().to_owned(), it)).collect();
        let pool = self.described(name);
        machines.retain(|machine| pool.zone_of(self.namespace(), machine.name()).is_some());
        Snapshot { pool, machines: by_name(machines), nodes: by_name(nodes), deployments: Vec::new(), sets: Vec::new() }
    }

    fn members_in(&self, Snapshot { pool, machines, nodes, .. }: &Snapshot) -> Vec<Machine> {
        let mut names = if self.provider().has_sets() {
            let in_set = machines.values().filter(|machine| machine.controller().is_some() && !machine.is_deleting());
            in_set.map(|machine| machine.name().to_owned()).collect()
        } else {
            self.scene.balance(pool, |node| nodes.get(node).cloned()).members
        };
        names.sort();
        names.iter().map(|name| self.handle(pool, name)).collect()
    }

    fn settled_members(&self, snapshot: &Snapshot) -> Option<Vec<Machine>> {
        let (Snapshot { pool, machines, nodes, deployments, sets }, members) = (snapshot, self.members_in(snapshot));
        for member in &members {
            self.is_running(machines.get(&member.name)?, nodes.get(&member.node)?).then_some(())?;
        }
        let settled = if self.provider().has_sets() {
            let identity = if self.provider() == Provider::Gardener {
                mcm::TEMPLATE_IDENTITY
            } else {
                cluster_api::TEMPLATE_IDENTITY
            };
            let is_current = |template: &Value| template.text(identity) == pool.template_name();
            // A machine that MCM has updated in place keeps the class that it was made from.
            let is_updated = if pool.updates_in_place && self.provider() == Provider::Gardener {
                sets.iter().all(|set| is_current(&set["spec"]["template"]))
            } else {
                members.iter().all(|member| is_current(&machines[&member.name]))
            };
            // The autoscaler may have changed the replicas since the pool was written.
            members.len() == deployments.iter().map(|deployment| deployment.count("/spec/replicas")).sum::<usize>()
                && is_updated
                && (self.provider() == Provider::ClusterApi || sets.len() == deployments.len())
        } else {
            let spare = self.scene.balance(pool, |node| nodes.get(node).cloned()).spare;
            members.len() == pool.size
                && spare.iter().all(|name| self.scene.is_protected(&nodes[&self.scene.node_name(name)]))
        };
        (settled && !machines.values().any(|machine| machine.is_deleting())).then_some(members)
    }
}

fn shared(objects: Vec<Value>) -> Vec<Shared> {
    objects.into_iter().map(Arc::new).collect()
}

fn is_owned_by(set: &Value, deployments: &[String]) -> bool {
    deployments.iter().any(|name| name == set.text("/metadata/ownerReferences/0/name"))
}
