//! The last heartbeat, from which `doctor` knows at once that a controller has stopped.

use sandbox::{Exchange, Fault, Kind, Provider, World};
use serde_json::Value;

use crate::support::Site;

fn is_heartbeat(exchange: &Exchange, says_running: bool) -> bool {
    exchange.is_write()
        && exchange.path().ends_with(".heartbeat")
        && exchange.body["spec"]["holderIdentity"].is_string() == says_running
}

async fn stored(world: &World) -> Value {
    let name = format!("machine-preserver.{}.heartbeat", world.namespace());
    world.target().in_namespace("machine-preserver").get(Kind::LEASE, &name).await.unwrap().unwrap()
}

#[tokio::test]
async fn the_last_heartbeat_gets_past_a_renewal_that_hangs_and_one_that_crosses_it() {
    let world = World::start(Provider::Nodes).await;
    let (Site { controller, world }, proxy) = &mut Site::behind_proxy_on(world, &["--self-test-interval=1s"]).await;
    proxy.inject(Fault::Hang, |exchange| is_heartbeat(exchange, true));
    world.eventually("a renewal hangs", async || !proxy.faulted().is_empty()).await;
    assert!(stored(world).await["spec"]["holderIdentity"].is_string());
    proxy.inject_times(1, Fault::Status(409), |exchange| is_heartbeat(exchange, false));

    assert!(controller.terminate().await.success());

    let lease = stored(world).await;
    assert!(lease["spec"]["holderIdentity"].is_null(), "{lease:#}");
    let renewal = &proxy.faulted()[0].body["metadata"]["resourceVersion"];
    assert!(renewal.is_string() && *renewal != lease["metadata"]["resourceVersion"], "the renewal could still land");
}
