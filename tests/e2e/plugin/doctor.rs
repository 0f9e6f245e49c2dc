//! What the plugin says when the installation is not in order.

use sandbox::{Identity, Kind, Object, Options, Pool, Provider};
use serde_json::json;

use crate::support::{self, User, traces};
use crate::{CONTROLLER, support::Site};

const MARK: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";

#[tokio::test]
async fn doctor_finds_a_missing_controller_guard_or_permission_and_forgotten_marks() {
    let world = Options::new(Provider::Nodes).dedicated().start().await;
    let machines = world.create_pool(Pool::new("web", 2)).await;
    let [held, forgotten] = &machines[..] else { panic!() };
    let ann = User::admin(&world, "ann");
    let until_fault = async |parts: &[&str]| {
        let found = async || Some(ann.run("doctor").await).filter(|said| said.out.contains(parts[0]));
        let said = world.eventually(parts[0], found).await;
        said.check(1, &said.out, parts);
    };
    until_fault(&["no controller has a heartbeat", "FAIL the guard on nodes is not in force"]).await;
    ann.run(&format!("hold {} --timeout 1s", held.node)).await.fails_with(&["no controller has answered", "NOT held"]);
    ann.run("list").await.says(&["pending now"]);

    let mut controller = world.controller(CONTROLLER).args(&["--self-test-interval", "1s"]).start().await;
    world.eventually("the request counts", async || world.node(held).await.is_held()).await;
    world.annotate_node(forgotten, &[(MARK, "true")]).await;
    let content = async || Some(ann.run("doctor").await).filter(|said| said.code == Some(0));
    let said = world
        .eventually("doctor is content", content)
        .await
        .says(&[&format!("annotate node {} {MARK}-", forgotten.node)]);
    assert!(!said.out.contains(&held.node), "{said:?}");
    assert_eq!(world.node(held).await.annotation(support::DRAIN), None);

    let policy = json!({"metadata": {"name": "astray"}, "spec": {}});
    world.control().in_namespace("default").create(Kind::PRESERVATION_POLICY, policy).await.unwrap();
    world.set_policy("typo", json!({"pools": ["wbe"], "timeout": "30d"})).await;
    world.patch_node(forgotten, json!({"metadata": {"labels": {support::PRESERVE: "now"}}})).await;
    let knows_policy = async || Some(ann.run("doctor").await).filter(|said| said.out.contains("wbe"));
    world.eventually("doctor names the pool", knows_policy).await.says(&["default/astray has no effect", "as a label"]);
    let said = ann.run("policy").await;
    said.check(0, &said.err, &["default/astray has no effect", "wbe"]);

    ann.run(&format!("release {}", held.node)).await.says(&["released"]);
    assert_eq!(traces(&world, held).await, [""; 0]);

    let said = User::with(&world, "guest", &Identity::user("guest")).run("doctor").await;
    said.check(
        1,
        &said.out,
        &["FAIL guest may not get, list, watch, patch nodes", "whether a controller runs is unknown"],
    );

    let binding = format!("machine-preserver.{}.scale-down", world.namespace());
    world.target().delete(Kind::ADMISSION_BINDING, &binding).await.unwrap();
    until_fault(&["the guard (scale-down) is not in force"]).await;
    world.hold(held).await;
    assert!(controller.terminate().await.success());
    until_fault(&["stopped", &format!("FAIL node/{} is held by a controller", held.node), "machine-preserver cleanup"])
        .await;
    let site = Site { controller, world };
    site.cleanup(&[]).await.unwrap();
    let is_idle = async || Some(ann.run("doctor").await).filter(|said| said.out.contains("is idle after a cleanup"));
    assert_eq!(site.eventually("doctor sees the cleanup", is_idle).await.code, Some(1));
}
