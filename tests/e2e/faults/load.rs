//! Many nodes and pools, and connections that die without a word.

use futures::future::join_all;
use sandbox::{Identity, Object, Pool, Provider, World, bench::Relay};

use crate::CONTROLLER;
use crate::support::PLUGIN;

#[tokio::test]
async fn a_request_is_heard_after_every_open_connection_has_died_silently() {
    let world = &World::start(Provider::Gardener).await;
    let [asked, earlier @ ..] = &world.zoned_pool::<9>("web").await;
    let relay = Relay::start(world.control_plane()).await.unwrap();
    let _controller = world.controller(CONTROLLER).through_relay(&relay).start().await;
    // These leave idle connections behind, each of which could cost a call its time limit.
    join_all(earlier.iter().map(|machine| world.hold(machine))).await;

    relay.silence_open_connections();
    world.request(asked, "now").await;

    world.until_node(asked, "is held", Object::is_held).await;
}

#[tokio::test]
async fn the_plugin_waits_for_many_nodes_with_one_watch() {
    let world = &World::start(Provider::Gardener).await;
    let machines = world.create_pool(Pool::new("web", 20)).await;
    let _controller = world.start_controller(CONTROLLER).await;
    let user = Identity::user(&format!("holder-in-{}", world.namespace())).with_all_rights();
    let mut plugin = tokio::process::Command::new(PLUGIN);
    plugin.env("KUBECONFIG", world.target_plane().kubeconfig_as(&user, world.namespace()));

    let output = plugin.args(["hold", "--timeout", "45s", "-l", &world.node_selector()]).output().await.unwrap();

    assert!(output.status.success(), "{output:?}");
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(machines.iter().all(|machine| printed.contains(&format!("node/{} held", machine.node))), "{printed}");
    let requests = world.target_plane().requests_by(&user.user);
    let count = |verb| requests.iter().filter(|request| request.resource == "nodes" && request.verb == verb).count();
    // A watch is renewed if the answers take long.
    assert!(count("list") == 1 && (1..=3).contains(&count("watch")), "{requests:#?}");
    assert_eq!(count("get"), requests.iter().filter(|request| request.code == 409).count(), "{requests:#?}");
}

#[tokio::test]
async fn a_pool_that_never_held_a_machine_leaves_no_series() {
    let world = &World::start(Provider::Gardener).await;
    let [_] = &world.zoned_pool("web").await;
    let controller = world.start_controller(CONTROLLER).await;
    let is_shown = async || controller.metrics().await.text.contains("pool=\"web\"");
    world.eventually("the pool has series", is_shown).await;

    world.delete_pool("web").await;

    world.eventually("the pool has no series", async || !is_shown().await).await;
}
