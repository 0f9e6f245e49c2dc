//! How the controller starts, and what it says when it cannot.

use std::path::Path;

use sandbox::{Fault, Identity, Kind, Options, Provider, Proxy, World};
use serde_json::{Value, json};

use crate::CONTROLLER;
use crate::support::{PRESERVE, REASON, Site, in_seconds};

/// What `run` prints before it fails.
async fn failure(world: &World, kubeconfig: &Path, arguments: &[&str]) -> String {
    let mut command = tokio::process::Command::new(CONTROLLER);
    command.args(["run", "--namespace", world.namespace(), "--listen=127.0.0.1:0"]).args(arguments);
    let output = command.env("KUBECONFIG", kubeconfig).env("NO_COLOR", "1").kill_on_drop(true).output();
    let output = tokio::time::timeout(sandbox::TIMEOUT, output).await.expect("an exit").unwrap();
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(!output.status.success());
    assert_eq!(said.lines().filter(|line| line.starts_with("error")).count(), 1, "{said}");
    assert!(!said.contains("panicked") && !said.contains("ERROR"), "{said}");
    said
}

fn assert_says(said: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| said.contains(part)), "expected {parts:?} in: {said}");
}

#[tokio::test]
async fn a_missing_crd_is_named_with_its_cure() {
    let world = Options::new(Provider::Nodes).dedicated().start().await;
    for (provider, cause, cure) in [
        ("gardener", "no CRD machines.machine.sapcloud.io", "choose another --provider"),
        ("cluster-api", "no machines.cluster.x-k8s.io", "Point --kubeconfig"),
        ("nodes", "no CRD preservationpolicies.machine-preserver.io", "machine-preserver manifests --provider nodes"),
    ] {
        assert_says(&failure(&world, &world.kubeconfig(), &["--provider", provider]).await, &[cause, cure]);
    }
}

#[tokio::test]
async fn a_missing_permission_is_named_with_its_cure() {
    let world = World::start(Provider::Gardener).await;
    world.install(CONTROLLER).await;
    let kubeconfig = world.control_plane().kubeconfig_as(&Identity::user("intern"), world.namespace());

    let said = failure(&world, &kubeconfig, &["--provider=gardener"]).await;

    assert_says(&said, &["not allowed to", "machines.machine.sapcloud.io", "--rbac"]);
}

#[tokio::test]
async fn an_unreachable_control_cluster_is_named_with_its_flag() {
    let world = World::start(Provider::Gardener).await;
    // Bound and not listening: the port is ours, and refuses every connection.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let dead = world.scratch_path("dead");
    let config = json!({
        "clusters": [{"name": "dead", "cluster": {"server": format!("http://{address}")}}],
        "users": [{"name": "dead", "user": {}}],
        "contexts": [{"name": "dead", "context": {"cluster": "dead", "user": "dead"}}],
        "current-context": "dead",
    });
    std::fs::write(&dead, config.to_string()).unwrap();

    let said = failure(&world, &dead, &["--provider=gardener"]).await;
    assert_says(&said, &["cannot reach the control cluster", &address, "--kubeconfig"]);
}

#[tokio::test]
async fn an_exec_plugin_that_is_not_there_is_named_with_its_cure() {
    let world = World::start(Provider::Gardener).await;
    let mut config: Value = serde_json::from_str(&std::fs::read_to_string(world.kubeconfig()).unwrap()).unwrap();
    let command = world.scratch_path("cloud-login");
    config["users"][0]["user"] = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": command}});
    let file = world.scratch_path("with-plugin");
    std::fs::write(&file, config.to_string()).unwrap();

    let said = failure(&world, &file, &["--provider=gardener"]).await;

    assert_says(&said, &["exec plugin", "cloud-login", "a token, a tokenFile or a client certificate"]);
}

#[tokio::test]
async fn a_token_that_is_replaced_inside_the_kubeconfig_is_taken_up_and_half_a_file_is_not() {
    let (site, proxy) = Site::behind_proxy(Provider::Gardener).await;
    let [first, second] = site.pool("web").await;
    let file = site.controller.kubeconfig();
    let mut config: Value = serde_json::from_str(&std::fs::read_to_string(&file).unwrap()).unwrap();
    let write_to =
        async |machine| site.annotate_node(machine, &[(PRESERVE, "now"), (REASON, &in_seconds(0).to_string())]).await;

    for _ in 0..2 {
        let token = site.control_plane().token(site.namespace(), "machine-preserver").await.unwrap();
        config["users"][0]["user"] = json!({"token": token});
        std::fs::write(&file, config.to_string()).unwrap();
        let is_used = async || {
            write_to(&first).await;
            proxy.log().iter().any(|call| call.token == token)
        };
        site.eventually("the new token is used", is_used).await;
    }

    std::fs::write(&file, &config.to_string()[..40]).unwrap();
    let is_told = async || {
        write_to(&first).await;
        site.controller.logs().contains("The last credentials stay in use")
    };
    site.eventually("the log names the broken file", is_told).await;
    site.hold(&second).await;
}

#[tokio::test]
async fn a_bad_flag_is_named_with_what_it_takes() {
    let world = World::start(Provider::Gardener).await;
    world.install(CONTROLLER).await;
    let missing = world.scratch_path("missing");
    let missing = missing.to_str().unwrap();
    let cases: [(&[_], &[_]); 5] = [
        (&["--provider=gardner"], &["gardner", "gardener"]),
        (&["--provider=gardener", "--pool-label=pool"], &["--pool-label goes only with --provider nodes"]),
        (&["--provider=gardener", "--self-test-interval=soon"], &["--self-test-interval", "soon"]),
        (&["--provider=gardener", "--node-selector=a in b"], &["--node-selector"]),
        (&["--provider=gardener", "--kubeconfig", missing], &[missing]),
    ];
    for (arguments, parts) in cases {
        assert_says(&failure(&world, &world.kubeconfig(), arguments).await, parts);
    }
}

#[tokio::test]
async fn it_is_healthy_at_once_but_neither_ready_nor_acting_until_it_has_read_everything() {
    let world = World::start(Provider::Gardener).await;
    let [machine] = world.pool("web").await;
    world.request(&machine, "now").await;
    let proxy = Proxy::start(world.control_plane());
    proxy.inject(Fault::Delay, |call| call.path().ends_with("/preservationpolicies"));

    let mut controller = world.controller(CONTROLLER).through(&proxy).spawn().await;

    world.eventually("it asks for the policies", async || proxy.log().iter().any(|call| call.fault.is_some())).await;
    assert_eq!(controller.get("/healthz").await.unwrap().0, 200);
    let follows = |resource| proxy.log().iter().any(|call| call.is_watch() && call.concerns(resource));
    let has_read_the_rest =
        async || ["nodes", "machines", "machinesets", "machinedeployments", "clusters"].into_iter().all(follows);
    world.eventually("it has listed everything else", has_read_the_rest).await;
    assert_eq!(controller.get("/readyz").await.unwrap().0, 503);
    assert!(proxy.writes().is_empty(), "{:#?}", proxy.writes());
    proxy.heal();
    controller.until_ready().await;
    world.until_held(&machine).await;
}

#[tokio::test]
async fn a_hold_runs_its_course_across_separate_control_and_target_clusters() {
    let site = Site::start(Options::new(Provider::Gardener).separate_target()).await;
    let [failed, healthy] = site.pool("web").await;
    let before = site.surfaces(&healthy).await;
    site.create_pod(&failed, "work", sandbox::Workload::Bare).await;
    site.annotate_machine(&healthy, &[(PRESERVE, "now")]).await;
    site.until_held(&healthy).await;

    site.hold_failed(&failed).await;
    site.until_event(&failed, "Drained").await;
    site.until_replaced(&failed).await;
    site.expire(&failed).await;
    site.unannotate_machine(&healthy, &[PRESERVE]).await;

    site.until_gone(&failed).await;
    site.assert_restored(&healthy, &before).await;
    assert!(site.control().get(Kind::NODE, &healthy.node).await.unwrap().is_none());
    assert!(site.target().list(Kind::PRESERVATION_POLICY, "").await.is_err());
}

#[tokio::test]
async fn a_target_cluster_that_refuses_the_controller_does_not_stop_it() {
    let world = Options::new(Provider::Gardener).separate_target().start().await;
    world.install(CONTROLLER).await;
    let [machine] = world.pool("web").await;
    let (log, mut command) = (world.scratch_path("controller.log"), std::process::Command::new(CONTROLLER));
    let target = world.target_plane().kubeconfig_as(&Identity::user("stranger"), "default");
    command
        .args(["run", "--listen=127.0.0.1:0"])
        .args(world.product_arguments())
        .arg("--target-kubeconfig")
        .arg(target);
    let _process =
        sandbox::Process::spawn(command.env("KUBECONFIG", world.control_plane().kubeconfig("default")), &log).unwrap();

    world.annotate_machine(&machine, &[(PRESERVE, "now")]).await;
    world.until_machine(&machine, "is held", sandbox::Object::is_held).await;
    let is_told = async || std::fs::read_to_string(&log).unwrap().contains("not allowed to");
    world.eventually("the log names the missing rights", is_told).await;
}
