//! A GPU node fails at night, and the next shift takes it from the cause to an archive. They reach only the cluster
//! with the Nodes, under the chart's roles. The sandbox has no kubelet to serve logs, so a proxy answers in its place.

use std::process::Command;

use jiff::Timestamp;
use sandbox::{
    Collected, Exchange, Fault, Identity, Kind, Machine, Object, Options, Pool, Provider, Proxy, Workload, World,
};
use serde_json::{Value, json};

use crate::support::User;
use crate::{
    CONTROLLER,
    chart::tools::{render, run},
};

const CAUSE: &str = r#"GpuXid=True (Xid79): "GPU 3 has fallen off the bus""#;
const LAST_WORDS: &str = "CUDA error: unspecified launch failure\n";
const SECRET: &str = "hunter2";
const ON_CALL_COLLECTS: &str = "plugin.collectors[0].kind=Group,plugin.collectors[0].name=on-call";

fn is_for_kubelet(exchange: &Exchange) -> bool {
    exchange.path().ends_with("/log") || exchange.concerns("proxy")
}

async fn collect(user: &User, node: &str) -> Collected {
    let files = user.collect(node, &[]).await;
    files.assert_nowhere(SECRET);
    files
}

async fn start_workloads(world: &World, machine: &Machine) {
    let env = json!([{"name": "TOKEN", "value": SECRET}]);
    let containers = json!([{"name": "main", "image": "trainer:3", "env": env, "args": [SECRET]}]);
    let metadata = json!({"name": "trainer", "annotations": {"copy": SECRET}});
    let pod = json!({"metadata": metadata, "spec": {"nodeName": machine.node, "containers": containers}});
    let trainer = world.target().create(Kind::POD, pod).await.unwrap();
    let driver = world.create_pod(machine, "driver", Workload::DaemonSet).await;
    world.target().patch(Kind::POD, "driver", json!({"metadata": {"annotations": {"copy": SECRET}}})).await.unwrap();
    let about = json!({"kind": "Pod", "namespace": world.namespace(), "name": "driver", "uid": driver.uid()});
    let of_trainer = json!({"kind": "Pod", "namespace": world.namespace(), "name": "trainer", "uid": trainer.uid()});
    for (about, message) in [(about, "Probe failed".into()), (of_trainer, format!("Probe failed: bad token {SECRET}"))]
    {
        let event = json!({"metadata": {"name": about["name"]}, "involvedObject": about, "reason": "Unhealthy", "message": message});
        world.target().create(Kind::EVENT, event).await.unwrap();
    }
}

/// Binds what the chart binds in a shoot with these values.
async fn apply_chart_roles(world: &World, values: &[&str]) {
    let is_wanted = |object: &&Value| {
        object.label("app.kubernetes.io/component") == Some("plugin") && !object.name().ends_with(".operator")
    };
    for object in render(world.namespace(), values).iter().filter(is_wanted) {
        world.target().apply_yaml(&object.to_string()).await.unwrap();
    }
}

#[tokio::test]
async fn a_gpu_node_fails_at_night_and_the_next_shift_has_its_cause_notes_and_logs_even_when_it_is_gone() {
    let world = Options::new(Provider::Gardener).separate_target().captures().start().await;
    let mut pool = Pool::new("gpu", 1);
    pool.capacity.insert("nvidia.com/gpu".into(), "8".into());
    let machine = world.create_pool(pool).await.remove(0);
    let (node, namespace) = (&machine.node, world.namespace());
    let rule = json!({"type": "GpuXid", "status": "True", "for": "1s"});
    world.install(CONTROLLER).await;
    world.policy("gpu", json!({"autoPreserveMax": 1, "failureConditions": [rule]})).await;
    start_workloads(&world, &machine).await;
    let proxy = Proxy::start(world.target_plane());
    proxy.inject(Fault::Foreign(200, LAST_WORDS), |call| call.path().ends_with("/trainer/log"));
    let driver_answers = proxy.inject(Fault::Foreign(200, "Xid 79\n"), |call| call.path().ends_with("/driver/log"));
    proxy.inject(Fault::Hang, |call| call.path().ends_with("/log"));
    let _controller = world.controller(CONTROLLER).target_through(&proxy).start().await;
    apply_chart_roles(&world, &[ON_CALL_COLLECTS]).await;
    let person = |name| User::with(&world, name, &Identity::user(name).in_group("on-call")).through(&proxy);
    let (ann, ben) = (person("ann"), person("ben"));

    // Night.
    let xid = json!({
        "type": "GpuXid", "status": "True", "reason": "Xid79", "message": "GPU 3 has fallen off the bus",
        "lastTransitionTime": Timestamp::now().strftime("%FT%TZ").to_string(),
    });
    world.target().set_node_condition(node, xid).await.unwrap();
    assert!(world.until_event(&machine, "HoldStarted").await.text("/message").contains(CAUSE));
    world.until_event(&machine, "Drained").await;
    world.until_replaced(&machine).await;
    let calls = proxy.log();
    let first = |test: &dyn Fn(&Exchange) -> bool| calls.iter().position(test).unwrap();
    assert!(first(&|call| call.path().ends_with("/trainer/log")) < first(&|call| call.concerns("eviction")));

    // Morning.
    ann.run("list").await.says(&[node, "GpuXid=True (Xid79)"]);
    let notes = [format!("note {node} 'Reseated GPU 3'"), format!("note no/{node} Vendor case 4711")];
    let (anns, bens) = tokio::join!(ann.run(&notes[0]), ben.run(&notes[1]));
    anns.says(&["added to the case file"]);
    bens.says(&["added to the case file"]);
    ann.run(&format!("hold {node} --owner ml-team")).await.says(&["owner ml-team"]);
    ben.run(&format!("extend {node} --by 1d")).await.says(&["(4d left)"]);
    world.annotate_node(&machine, &[("machine-preserver.io/owner", "boss")]).await;
    let story = async || Some(ben.run(&format!("describe {node}")).await).filter(|said| said.out.contains("typed"));
    world.eventually("the timeline has every step", story).await.says(&[
        &format!("Cause: {CAUSE}"),
        "HoldStarted - Held until",
        "Note vouched: ann Reseated GPU 3",
        "Note vouched: ben Vendor case 4711",
        "HoldTakenOver vouched: ann",
        "HoldExtended vouched: ben",
        "HoldTakenOver typed: boss",
    ]);
    let described = ann.run(&format!("describe {node} -o json")).await.json();
    assert_eq!((described.text("/cause/reason"), described.items("/caseFile/notes").len()), ("Xid79", 2));

    // No call for the node's own logs reaches a kubelet: the role does not allow it.
    let files = collect(&ann, node).await;
    let [trainer, driver] = ["trainer", "driver"].map(|name| format!("pods/{namespace}/{name}"));
    files.assert_has("story.txt", &[CAUSE, "Reseated GPU 3"]);
    files.assert_has("node.json", &["Xid79"]);
    files.assert_has("events/node.json", &["HoldStarted"]);
    files.assert_has(&format!("events/pods-{namespace}.json"), &["Unhealthy"]);
    files.assert_has(&format!("{driver}/pod.json"), &["sandbox.test/pause"]);
    files.assert_has(&format!("{driver}/main.log"), &["Xid 79"]);
    files.assert_has(&format!("{trainer}/main.kept.log"), &[LAST_WORDS]);
    files.assert_has("missing.txt", &["machine.json: ", "node-logs: ", "nodes/proxy"]);

    proxy.lift(driver_answers);
    let files = collect(&ann, node).await;
    files.assert_has("missing.txt", &[&format!("{driver}/main.log: the kubelet did not answer")]);
    files.assert_has(&format!("{trainer}/main.kept.log"), &[LAST_WORDS]);

    // Evening.
    ben.run(&format!("release {node} --yes")).await.says(&["released"]);
    world.until_gone(&machine).await;
    let closed = async || Some(ann.run(&format!("history {node}")).await).filter(|said| said.out.contains("HoldEnded"));
    world.eventually("the case file is closed", closed).await.says(&["HoldEnded vouched: ben"]);
    ann.run(&format!("note {node} 'The vendor wants the logs'")).await.says(&["note 3 added", "whose hold has ended"]);
    let files = collect(&ann, node).await;
    files.assert_has("case.json", &["Xid79", "Vendor case 4711", "The vendor wants the logs"]);
    files.assert_has("node.kept.json", &["Xid79", "providerID"]);
    files.assert_has(&format!("events/pods-{namespace}.kept.json"), &["bad token (redacted)"]);
    files.assert_has(&format!("{trainer}/pod.kept.json"), &["trainer:3"]);
    files.assert_has(&format!("{trainer}/main.kept.log"), &[LAST_WORDS]);
    files.assert_has("missing.txt", &["node.json: it is gone", "host: Nothing is kept on the node"]);

    let report = ann.run("history --since yesterday --pool gpu --owner boss -o json").await.json();
    let hours = |kind: &str| report[kind]["byOwner"]["boss"].as_f64().unwrap();
    assert!(hours("machineHours") > 0.0 && (hours("gpuHours") / hours("machineHours") - 8.0).abs() < 1e-9, "{report}");
    let before = ann.run("history --month 2020-01").await;
    before.check(0, &before.err, &["case file(s) matches", "No case file goes back before"]);
    ann.run("collect nobody").await.fails_with(&["there is no node nobody", "no case file"]);
}

/// In `kube-system`, as on Gardener, where our roles may write only our own objects.
#[tokio::test]
async fn a_dead_kubelet_stops_no_drain_and_does_not_delay_the_replacement() {
    let world = Options::new(Provider::Gardener).dedicated().captures().start().await;
    let place = "--case-namespace=kube-system";
    world.install(CONTROLLER).await;
    let manifests = run(Command::new(CONTROLLER).args(["manifests", "--rbac", place]).args(world.product_arguments()));
    world.target().apply_yaml(&manifests).await.unwrap();
    apply_chart_roles(&world, &["caseFiles.namespace=kube-system", ON_CALL_COLLECTS]).await;
    let machine = world.create_pool(Pool::new("web", 1)).await.remove(0);
    world.create_pod(&machine, "db", Workload::Bare).await;
    let proxy = Proxy::start(world.target_plane());
    proxy.inject(Fault::Hang, is_for_kubelet);
    let _controller = world.controller(CONTROLLER).args(&[place]).target_through(&proxy).start().await;

    world.annotate_node(&machine, &[("machine-preserver.io/preserve", "when-failed")]).await;
    world.fail(&machine).await;
    world.eventually("the log is asked for", async || proxy.log().iter().any(is_for_kubelet)).await;
    assert_eq!(world.machine(&machine).await.annotation("machine-preserver.io/detached"), Some("true"));
    world.until_event(&machine, "Drained").await;

    let identity = Identity::user("ann").in_group("on-call");
    let ann = User::with(&world, "ann", &identity).through(&proxy);
    ann.run(&format!("note {} 'No answer from the kubelet'", machine.node)).await.says(&["note 1 added"]);
    let system = world.target().in_namespace("kube-system");
    system.create(Kind::CONFIG_MAP, json!({"metadata": {"name": "coredns"}})).await.unwrap();
    let (as_ann, note) = (system.acting_as(&identity), json!({"data": {"note.1": "ann\nhello"}}));
    let error = as_ann.patch(Kind::CONFIG_MAP, "coredns", note).await.unwrap_err();
    assert!(error.to_string().contains("denied request: machine-preserver"), "{error}");
    // With the Node gone there is no kubelet to wait for.
    ann.run(&format!("release {} --yes", machine.node)).await.says(&["released"]);
    world.until_gone(&machine).await;
    let files = collect(&ann, &machine.node).await;
    files.assert_has("missing.txt", &["db/main.kept.log: the kubelet did not answer"]);
    files.assert_has("story.txt", &["vouched: ann", "No answer from the kubelet"]);
}

#[test]
fn the_chart_lets_nobody_read_logs_or_evidence_who_is_not_named_for_it() {
    let holders = |right: &str, values: &[&str]| {
        let objects = render("pools", &[&["plugin.users[0].kind=User,plugin.users[0].name=ann"], values].concat());
        assert!(!json!(objects).to_string().contains("aggregate-to"));
        let has_right = |name: &str| {
            let mut rules = objects.iter().filter(|it| it.name() == name).flat_map(|it| it.items("/rules"));
            rules.any(|rule| rule.to_string().contains(right))
        };
        let bindings = objects.iter().filter(|it| it["roleRef"].is_object() && has_right(it.text("/roleRef/name")));
        let names = bindings.flat_map(|it| it.items("/subjects")).map(|subject| subject.text("/name"));
        Vec::from_iter(names.collect::<std::collections::BTreeSet<_>>()).join(" ")
    };
    let named = [
        "plugin.collectors[0].kind=User,plugin.collectors[0].name=ben,plugin.volumeReaders[0].kind=User,plugin.volumeReaders[0].name=eve",
    ];
    for right in ["pods/log", "evidences", "pods/proxy", "keys.logs"] {
        assert_eq!([holders(right, &[]), holders(right, &named)], ["machine-preserver", "ben eve machine-preserver"]);
    }
    assert_eq!(holders("keys.volumes", &named), "eve machine-preserver");
    assert_eq!([holders("nodes/proxy", &named), holders("pods/log", &["caseFiles.keepLogs=false"])], ["", ""]);
    assert_eq!(holders("\"events\"],\"verbs\":[\"list", &["caseFiles.namespace=kube-system"]), "machine-preserver");
}
