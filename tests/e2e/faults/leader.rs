//! Two replicas, of which one may write. How long a takeover lasts is for the benchmark to say.

use sandbox::{Controller, Exchange, Fault, Kind, Object, Provider, Proxy, World};
use serde_json::Value;

use crate::CONTROLLER;
use crate::support::Recorded;

/// A replica with a proxy of its own, which shows what it sends.
struct Replica {
    controller: Controller,
    proxy: Proxy,
}

impl Replica {
    async fn start(world: &World) -> Self {
        let proxy = Proxy::start(world.control_plane());
        Self { controller: world.controller(CONTROLLER).through(&proxy).leader_election().start().await, proxy }
    }

    async fn leader(world: &World) -> Self {
        let replica = Self::start(world).await;
        replica.until_leading(world, true).await;
        replica
    }

    async fn until_leading(&self, world: &World, leading: bool) {
        let reached = async || {
            let metrics = self.controller.metrics().await;
            metrics.series("leader", &[]).len() == 1 && metrics.count("leader", &[]) == u64::from(leading)
        };
        world.eventually(if leading { "it leads" } else { "it no longer leads" }, reached).await;
    }

    /// A replica that does not lead answers no witness. Its next call for the Lease shows that it has run since.
    async fn until_it_tries_to_lead(&self, world: &World) {
        let tries =
            || self.proxy.log().iter().filter(|call| call.path().ends_with("/leases/machine-preserver")).count();
        let before = tries();
        world.eventually("it asks for the Lease again", async || tries() > before).await;
        self.controller.metrics().await;
    }

    /// Its writes of any kind, apart from those to the Lease.
    fn writes(&self) -> Vec<Exchange> {
        self.proxy.log().into_iter().filter(|exchange| exchange.is_write() && !exchange.concerns("leases")).collect()
    }
}

async fn lease(world: &World) -> Value {
    world.control().get(Kind::LEASE, "machine-preserver").await.unwrap().unwrap()
}

/// Stops the leader, and sees the standby go on from its caches.
async fn take_over(stop: impl AsyncFnOnce(&World, &mut Controller)) {
    let world = &World::start(Provider::Gardener).await;
    let [held, failing] = &world.zoned_pool("web").await;
    let (mut leader, standby) = (Replica::leader(world).await, Replica::start(world).await);
    world.hold(held).await;
    let before = world.machine(held).await.record();
    assert!(standby.writes().is_empty() && !standby.controller.is_leader().await);
    assert!(standby.controller.metrics().await.series("hold_expiry_timestamp_seconds", &[]).is_empty());
    let earlier = standby.proxy.log().len();

    stop(world, &mut leader.controller).await;
    world.request_and_fail(failing).await;

    assert_eq!(world.machine(held).await.record(), before);
    assert_eq!(standby.controller.metrics().await.series("hold_expiry_timestamp_seconds", &[]).len(), 2);
    let mut lists = standby.proxy.log().split_off(earlier);
    let is_whole_fleet =
        |list: &Exchange| list.concerns("nodes") || (list.concerns("machines") && !list.uri.contains("preserved"));
    lists.retain(|exchange| exchange.is_list() && is_whole_fleet(exchange));
    assert!(lists.is_empty(), "its caches were cold: {lists:#?}");
}

#[tokio::test]
async fn a_warm_standby_takes_over_from_a_killed_leader_and_misses_no_failure() {
    take_over(async |_, leader| leader.kill()).await;
}

#[tokio::test]
async fn a_terminated_leader_frees_its_lease_for_a_warm_standby() {
    take_over(async |world, leader| {
        let holder = lease(world).await["spec"]["holderIdentity"].take();
        assert!(leader.terminate().await.success());
        assert_ne!(lease(world).await["spec"]["holderIdentity"], holder);
    })
    .await;
}

async fn stops_writing_until_it_can_renew(fault: Fault) {
    let world = &World::start(Provider::Gardener).await;
    let [machine] = &world.zoned_pool("web").await;
    let replica = Replica::leader(world).await;
    replica.proxy.inject(fault, |exchange| exchange.concerns("leases"));
    replica.until_leading(world, false).await;

    world.request(machine, "now").await;
    replica.until_it_tries_to_lead(world).await;
    assert!(replica.writes().is_empty(), "{:#?}", replica.writes());

    replica.proxy.heal();
    world.until_held(machine).await;
    assert_eq!(lease(world).await.count("/spec/leaseTransitions"), 0);
}

#[tokio::test]
async fn a_leader_whose_renewals_fail_stops_writing_until_they_succeed() {
    stops_writing_until_it_can_renew(Fault::Status(500)).await;
}

#[tokio::test]
async fn a_leader_whose_renewals_hang_stops_writing_until_they_succeed() {
    stops_writing_until_it_can_renew(Fault::Hang).await;
}

#[tokio::test]
async fn a_paused_leader_that_wakes_beside_its_successor_writes_nothing() {
    let world = &World::start(Provider::Gardener).await;
    let [asked, failing] = &world.zoned_pool("web").await;
    let (mut old, new) = (Replica::leader(world).await, Replica::start(world).await);
    old.controller.pause();
    // All of this waits in its sockets: requests to act on, and the other's writes to tell of.
    world.request(asked, "now").await;
    world.request_and_fail(failing).await;
    world.until_held(asked).await;
    let (earlier, holder) = (old.proxy.log().len(), lease(world).await["spec"]["holderIdentity"].take());

    old.controller.resume();
    old.until_leading(world, false).await;
    let has_looked = async || old.proxy.log()[earlier..].iter().any(|call| call.concerns("leases") && call.succeeded());
    world.eventually("it has seen the Lease", has_looked).await;
    old.until_it_tries_to_lead(world).await;
    assert!(!old.controller.is_leader().await);
    assert!(old.controller.metrics().await.series("holds_started_total", &[]).iter().all(|it| it.value < 1.0));
    assert!(old.controller.terminate().await.success());

    assert!(old.writes().is_empty(), "{:#?}", old.writes());
    assert_eq!(lease(world).await["spec"]["holderIdentity"], holder);
    assert!(new.controller.is_leader().await);
}
