//! Evidence, with the real collector on a directory that stands in for a node's disk. What only a kubelet can show is
//! in the tests on real nodes.

mod emulators;
mod homes;
mod obstacles;
mod steps;
mod store;

use sandbox::{Disk, Machine, Options, Process, Provider, Proxy, Workload};

use crate::CONTROLLER;
use crate::support::{Site, User};

const LAST_WORDS: &str = "java.lang.OutOfMemoryError\n";
const KERNEL: &str = "EXT4-fs error: remounting read-only\n";
const DUMP: &str = "the whole heap";

/// A machine with the pod `shop`, whose disk has a root cause in three places.
struct Scene {
    site: Site,
    proxy: Proxy,
    machine: Machine,
    disk: Disk,
    ann: User,
}

impl Scene {
    async fn start(provider: Provider, flags: &[&str], variables: &[(&str, &str)]) -> Self {
        Self::on(Options::new(provider).captures().start().await, flags, variables).await
    }

    async fn on(world: sandbox::World, flags: &[&str], variables: &[(&str, &str)]) -> Self {
        let proxy = Proxy::start(world.target_plane());
        let controller = world.controller(CONTROLLER).args(flags).envs(variables).target_through(&proxy).start().await;
        let [machine] = world.pool("web").await;
        let (disk, ann) = (world.disk(&machine.node), User::admin(&world, "ann").through(&proxy));
        disk.add_pod(&world.create_pod(&machine, "shop", Workload::Bare).await, LAST_WORDS, DUMP);
        disk.write("/var/log/kern.log", KERNEL);
        Self { site: Site { controller, world }, proxy, machine, disk, ann }
    }

    async fn run_collector(&self) -> Process {
        self.site.run_collector(CONTROLLER, &self.machine.node, &self.proxy).await
    }

    /// Fails the machine, and deletes its pod's files as soon as the drain has evicted it.
    async fn fail_and_drain(&self) {
        self.site.hold_failed(&self.machine).await;
        self.site.eventually("the pod is evicted", async || self.site.pod("shop").await.is_null()).await;
        self.disk.delete_pods();
    }

    async fn release(&self) {
        self.site.release(&self.machine).await;
        self.site.until_gone(&self.machine).await;
    }
}
