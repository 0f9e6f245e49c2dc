//! Case files: the controller's side here, and what people do with them in the modules.

mod faults;
mod night;
mod notes;

use sandbox::{Exchange, Fault, Kind, Machine, Object, Pool, Provider, Proxy, Workload, World};
use serde_json::{Value, json};

use crate::CONTROLLER;
use crate::support::{self, User};

const NAMESPACE: &str = "machine-preserver";

async fn config_maps(world: &World) -> Vec<Value> {
    let ours = format!("labelSelector=machine-preserver.io/namespace={}", world.namespace());
    world.target().in_namespace(NAMESPACE).list(Kind::CONFIG_MAP, &ours).await.unwrap()
}

/// The content of each case file of version 1.
async fn cases(world: &World) -> Vec<Value> {
    let content = |map: &Value| serde_json::from_str::<Value>(map["data"]["case.json"].as_str()?).ok();
    config_maps(world).await.iter().filter_map(content).filter(|case| case["version"] == 1).collect()
}

async fn until_case(world: &World, machine: &Machine, what: &str, test: impl Fn(&Value) -> bool) -> Value {
    let found = async || cases(world).await.into_iter().find(|case| case["machine"] == machine.name && test(case));
    world.eventually(what, found).await
}

async fn until_step(world: &World, machine: &Machine, reason: &str) -> Value {
    until_case(world, machine, reason, |case| steps(case).contains(&reason)).await
}

fn steps(case: &Value) -> Vec<&str> {
    case["timeline"].as_array().unwrap().iter().map(|entry| entry.text("/reason")).collect()
}

async fn release(world: &World, machine: &Machine) {
    world.release(machine).await;
    world.until_unmarked(machine).await;
}

fn is_about_cases(exchange: &Exchange) -> bool {
    exchange.path().contains("/configmaps")
}

#[tokio::test]
async fn one_file_follows_a_hold_through_a_restart_and_a_failure() {
    let world = World::start(Provider::Gardener).await;
    let machine = world.create_pool(Pool::new("web", 1)).await.remove(0);
    let proxy = Proxy::start(world.target_plane());
    let mut controller = world.controller(CONTROLLER).target_through(&proxy).start().await;
    let container = json!({
        "name": "main", "image": "db:1", "args": ["--password=hunter2"], "env": [{"name": "KEY", "value": "hunter2"}],
    });
    let pod = json!({
        "metadata": {"name": "db", "annotations": {"token": "hunter2"}},
        "spec": {"nodeName": machine.node, "containers": [container]},
    });
    world.target().create(Kind::POD, pod).await.unwrap();

    world.hold(&machine).await;
    let started = until_step(&world, &machine, "HoldStarted").await;
    assert_eq!(started.text("/snapshots/0/pods/0/containers/0/image"), "db:1");
    assert!(started["snapshots"][0]["node"]["info"]["bootID"].is_string());
    assert!(controller.terminate().await.success());
    assert_eq!(proxy.log().iter().filter(|call| call.is_write() && is_about_cases(call)).count(), 1);

    controller.restart().await;
    world.create_pod(&machine, "late", Workload::Bare).await;
    world.fail(&machine).await;
    let drained = until_step(&world, &machine, "Drained").await;
    let pods: Vec<_> = drained["snapshots"][1]["pods"]
        .as_array()
        .unwrap()
        .iter()
        .map(|pod| (pod.text("/name"), pod["phase"] == "Terminating"))
        .collect();
    assert_eq!(pods, [("db", false), ("late", false)]);
    let writes = proxy.log();
    let first = |test: &dyn Fn(&Exchange) -> bool| writes.iter().position(test).unwrap();
    let stored = first(&|write| is_about_cases(write) && write.body.to_string().contains(r#"\"late\""#));
    assert!(
        stored < first(&|write| write.concerns("eviction") || (write.method == "DELETE" && write.concerns("pods")))
    );

    world.unannotate_node(&machine, &[support::PRESERVE]).await;
    let ended = until_step(&world, &machine, "HoldEnded").await;
    assert_eq!(steps(&ended), ["HoldStarted", "MachineFailed", "Detached", "Drained", "HoldEnded"]);
    assert_eq!(ended["end"]["reason"], "Released");
    let [file] = &config_maps(&world).await[..] else { panic!("expected one file") };
    assert!(!file.to_string().contains("hunter2"));
}

#[tokio::test]
async fn a_file_that_cannot_be_written_delays_no_hold_and_is_written_later() {
    let world = World::start(Provider::Gardener).await;
    let machine = world.create_pool(Pool::new("web", 1)).await.remove(0);
    world.create_pod(&machine, "db", Workload::Bare).await;
    let proxy = Proxy::start(world.target_plane());
    proxy.inject(Fault::Delay, |exchange| is_about_cases(exchange) && exchange.is_write());
    let _controller = world.controller(CONTROLLER).target_through(&proxy).start().await;

    world.annotate_node(&machine, &[(support::PRESERVE, "when-failed")]).await;
    world.fail(&machine).await;
    world.until_event(&machine, "Drained").await;
    assert!(cases(&world).await.is_empty());

    proxy.heal();
    proxy.inject_times(1, Fault::LoseReply, |exchange| is_about_cases(exchange) && exchange.is_write());
    let case = until_step(&world, &machine, "Drained").await;
    assert_eq!(steps(&case), ["HoldStarted", "MachineFailed", "Detached", "Drained"]);
    assert_eq!(case.text("/snapshots/0/pods/0/name"), "db");
}

#[tokio::test]
async fn the_oldest_ended_file_makes_room_and_that_of_a_running_hold_does_not() {
    let world = World::start(Provider::Gardener).await;
    let machines = world.create_pool(Pool::new("web", 2)).await;
    let mut controller = world.controller(CONTROLLER).args(&["--case-limit", "1"]).start().await;
    world.hold(&machines[0]).await;
    until_step(&world, &machines[0], "HoldStarted").await;
    world.hold(&machines[1]).await;
    world.eventually("the log says why", async || controller.logs().contains("no room for a case file")).await;
    release(&world, &machines[0]).await;
    until_step(&world, &machines[0], "HoldEnded").await;

    controller.restart().await;
    until_step(&world, &machines[1], "HoldStarted").await;
    assert_eq!(cases(&world).await.len(), 1);
    let said = User::admin(&world, "ann").run("history --since 1h").await;
    said.check(0, &said.err, &["Case files are missing", "they were deleted", "there was no room"]);
}

#[tokio::test]
async fn a_file_goes_after_its_retention_but_one_of_a_later_version_is_never_touched() {
    let world = World::start(Provider::Gardener).await;
    let machines = world.create_pool(Pool::new("web", 2)).await;
    let _controller = world.controller(CONTROLLER).args(&["--case-retention", "1s"]).start().await;
    world.hold(&machines[0]).await;
    until_step(&world, &machines[0], "HoldStarted").await;
    let (maps, later) = (world.target().in_namespace(NAMESPACE), json!({"data": {"case.json": r#"{"version":2}"#}}));
    let later = maps.patch(Kind::CONFIG_MAP, config_maps(&world).await[0].name(), later).await.unwrap();
    release(&world, &machines[0]).await;

    world.hold(&machines[1]).await;
    until_step(&world, &machines[1], "HoldStarted").await;
    release(&world, &machines[1]).await;
    world.eventually("the file is gone", async || cases(&world).await.is_empty()).await;
    let left = config_maps(&world).await;
    assert_eq!(left.iter().map(Object::resource_version).collect::<Vec<_>>(), [later.resource_version()]);
}

#[tokio::test]
async fn a_new_leader_closes_the_file_of_a_hold_that_ended_unseen() {
    let world = World::start(Provider::Gardener).await;
    let machine = world.create_pool(Pool::new("web", 1)).await.remove(0);
    let mut controller = world.start_controller(CONTROLLER).await;
    world.hold(&machine).await;
    until_step(&world, &machine, "HoldStarted").await;
    controller.kill();
    world.delete_machine(&machine).await;
    world.until_gone(&machine).await;

    controller.restart().await;
    let case = until_case(&world, &machine, "the file is closed", |case| case["end"].is_object()).await;
    assert_eq!(case["end"]["reason"], "Unknown");
}

#[tokio::test]
async fn a_limit_of_zero_turns_case_files_off() {
    let world = World::start(Provider::Gardener).await;
    let machine = world.create_pool(Pool::new("web", 1)).await.remove(0);
    let mut controller = world.controller(CONTROLLER).args(&["--case-limit", "0"]).start().await;
    world.hold(&machine).await;
    assert!(controller.terminate().await.success());
    assert!(world.controller_requests().iter().all(|request| request.resource != "configmaps"));
}
