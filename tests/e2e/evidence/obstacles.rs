//! Where capture cannot work, the hold and `doctor` say why, and the pool and its workloads go on.

use sandbox::{Fault, Kind, Object, Options, Provider};
use serde_json::json;

use super::{KERNEL, LAST_WORDS, Scene};

#[tokio::test]
async fn without_a_pod_the_logs_come_through_the_api_and_a_collector_that_comes_late_still_gets_to_work() {
    let scene = Scene::start(Provider::Gardener, &["--self-test-interval=1s"], &[]).await;
    let Scene { site, machine, ann, proxy, .. } = &scene;
    proxy.inject(Fault::Foreign(200, LAST_WORDS), |call| call.path().ends_with("/shop/log"));
    let name = format!("machine-preserver-collector-{}", site.namespace());
    let about = json!({"kind": "DaemonSet", "namespace": sandbox::CASE_NAMESPACE, "name": name});
    let why = "violates PodSecurity \"baseline:latest\": hostPath volumes";
    let event = json!({"metadata": {"name": name}, "involvedObject": about, "reason": "FailedCreate", "message": why});
    site.cases().create(Kind::EVENT, event).await.unwrap();

    scene.fail_and_drain().await;

    site.until_replaced(machine).await;
    site.until_told(machine, "EvidenceMissing", why).await;
    site.until_outcome(machine, "cluster", true).await;
    ann.run(&format!("describe {}", machine.node)).await.says(&["Evidence: Nothing is kept on the node", why]);
    let said = ann.run("doctor").await.out;
    assert!(said.contains(&format!("warn  node/{}: Nothing is kept on the node", machine.node)), "{said}");
    assert!(
        said.contains(&format!("warn  holds work, but evidence may be lost: the collector's pod is refused: {why}")),
        "{said}"
    );
    let files = ann.collect(&machine.node, &[]).await;
    files.assert_has("pods/*/shop/main.kept.log", &[LAST_WORDS]);
    files.assert_has("missing.txt", &["host: ", "node-disk: the node has no collector"]);

    let _collector = scene.run_collector().await;

    assert!(site.until_outcome(machine, "node", true).await.contains("The collector came only at"));
    site.until_told(machine, "EvidenceKept", "the host's and the containers' logs").await;
    scene.release().await;
    ann.collect(&machine.node, &[]).await.assert_has("host/*/kern.log", &[KERNEL]);
}

#[tokio::test]
async fn a_missing_image_is_named_and_not_waited_for() {
    let scene = Scene::start(Provider::Gardener, &[], &[]).await;
    let waiting = json!({"waiting": {"reason": "ImagePullBackOff", "message": "no such image\u{1b}[2J"}});
    scene.site.create_collector_pod(&scene.machine.node, waiting).await;

    scene.fail_and_drain().await;

    let why = scene.site.until_outcome(&scene.machine, "node", false).await;
    assert!(why.contains("ImagePullBackOff: no such image") && !why.contains('\u{1b}'), "{why}");
}

#[tokio::test]
async fn on_windows_every_log_of_the_node_is_collected_or_listed() {
    let scene = Scene::start(Provider::Gardener, &[], &[]).await;
    let Scene { site, machine, ann, proxy, .. } = &scene;
    site.patch_node(machine, json!({"metadata": {"labels": {"kubernetes.io/os": "windows"}}})).await;
    for (path, answer) in [
        ("/proxy/logs/", r#"<pre><a href="kubelet/">kubelet/</a><a href="agent.log">agent.log</a></pre>"#),
        ("/proxy/logs/kubelet/", r#"<pre><a href="kubelet.log">kubelet.log</a></pre>"#),
        ("/proxy/logs/kubelet/kubelet.log", "PLEG is not healthy\n"),
    ] {
        proxy.inject(Fault::Foreign(200, answer), move |call| call.path().ends_with(path));
    }

    scene.fail_and_drain().await;

    assert_eq!(site.until_outcome(machine, "node", false).await, "the collector does not run on Windows");
    let files = ann.collect(&machine.node, &[]).await;
    files.assert_has("node-logs/kubelet/kubelet.log", &["PLEG"]);
    files.assert_has("missing.txt", &["node-logs/agent.log: "]);
}

#[tokio::test]
async fn a_dead_kubelet_is_not_waited_for_and_the_plugin_says_how_to_reach_the_vm() {
    let scene = Scene::start(Provider::Gardener, &[], &[]).await;
    let Scene { site, machine, ann, proxy, .. } = &scene;
    site.create_collector_pod(&machine.node, json!({"running": {}})).await;
    proxy.inject(Fault::Hang, |call| call.concerns("proxy") && call.concerns("pods") && !call.is_read());
    site.arm(machine).await;

    site.unreachable(machine).await;

    site.eventually("the pod is evicted", async || site.pod("shop").await.is_deleting()).await;
    let advice = ["by SSH at InternalIP=192.0.2.1", "serial console of", "/var/log/pods", "Copy them first"];
    ann.run(&format!("describe {}", machine.node)).await.says(&advice);
    ann.collect(&machine.node, &[]).await.assert_has("next-steps.txt", &advice);
}

#[tokio::test]
async fn a_missing_right_stops_no_hold_and_the_evidence_follows_once_it_is_back() {
    let world = Options::new(Provider::Gardener).captures().start().await;
    world.install(crate::CONTROLLER).await;
    let role = format!("machine-preserver.{}.evidence", world.namespace());
    let binding = world.cases().get(Kind::ROLE_BINDING, &role).await.unwrap().unwrap();
    world.cases().delete(Kind::ROLE_BINDING, &role).await.unwrap();
    let scene = Scene::on(world, &[], &[]).await;
    let Scene { site, machine, ann, .. } = &scene;

    scene.fail_and_drain().await;

    site.until_replaced(machine).await;
    assert!(site.until_outcome(machine, "cluster", false).await.contains("forbidden"));
    assert!(ann.run("doctor").await.out.contains("evidence may be lost: the controller may not create evidences"));
    let again = json!({"metadata": {"name": role}, "roleRef": binding["roleRef"], "subjects": binding["subjects"]});
    site.cases().create(Kind::ROLE_BINDING, again).await.unwrap();
    site.until_outcome(machine, "cluster", true).await;
    ann.collect(&machine.node, &[]).await.assert_has("pods/*/shop/spec.kept.json", &["sandbox.test/pause"]);
}
