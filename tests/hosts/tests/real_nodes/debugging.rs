//! A person's shell on a held node, and the logs that they collect from it.

use hosts::{NAMESPACE, SHELL_IMAGE};
use sandbox::Object;

use crate::manifests::{QUORUM, TALKERS, WEB};
use crate::site::{Site, TAINT, is_serving, node_of};

/// Starts `kubectl debug`, and returns the name of its pod once that runs.
async fn debug(site: &Site, node: &str) -> String {
    let answer = site.kubectl(&format!("debug node/{node} --image={SHELL_IMAGE} --profile=general"));
    let pod = answer.split_whitespace().find(|word| word.starts_with("node-debugger-")).expect(&answer);
    site.until(&format!("/api/v1/namespaces/default/pods/{pod}"), "runs", is_serving).await.unwrap();
    pod.to_owned()
}

async fn the_archive_has_the_logs_of_an_evicted_pod_a_running_one_and_the_node(
    site: &mut Site,
    node: &str,
    evicted: &str,
) {
    assert!(site.pods("trainer").await.iter().all(|pod| pod.name() != evicted));
    let driver = site.until_serving("driver", "there", |pod| node_of(pod) == node).await;
    site.worker(node).unwrap().run("{ seq 1000000; echo NVRM: Xid 79; } >/var/log/kern.log").unwrap();

    let files = site.collect("ann", node);

    let kept = files.file(&format!("pods/default/{evicted}/main.kept.log"));
    assert!(kept.ends_with(" last words\n") && (30_000..=32_768).contains(&kept.len()), "{kept}");
    files.assert_has(&format!("pods/default/{evicted}/main.previous.kept.log"), &["CUDA error"]);
    files.assert_has(&format!("pods/default/{}/main.log", driver.name()), &["GPU 3 is off the bus"]);
    let kernel = files.file("node-logs/kern.log");
    assert!(kernel.ends_with("\n1000000\nNVRM: Xid 79\n") && kernel.len() <= 4 << 20);
    files.assert_has("missing.txt", &["journal-kubelet.log: the kubelet does not offer its journal"]);
    files.assert_has("story.txt", &["KernelDeadlock=True"]);
    files.assert_nowhere("hunter2");
}

#[tokio::test]
#[ignore = "needs root: run `cargo real-nodes`"]
async fn a_shell_from_kubectl_debug_and_the_logs_outlast_the_drain_and_a_restart_of_the_controller() {
    let roles =
        ["collectors", "nodeLogReaders"].map(|list| format!("plugin.{list}[0].kind=User,plugin.{list}[0].name=ann"));
    let mut site = Site::start(&[&roles[0], &roles[1]]).await;
    // So the logs must come from the kubelet.
    site.kubectl("label namespace machine-preserver --overwrite pod-security.kubernetes.io/enforce=baseline");
    let node = &site.spare_workers().await[0];
    site.deploy_on(node, &[WEB, QUORUM, TALKERS].join("---\n"), &["web", "quorum", "trainer", "driver"]).await;
    let trainer = site.pods("trainer").await.remove(0);
    let before_failure = debug(&site, node).await;

    site.hold_with_problem(node).await;
    site.until_told(node, "EvidenceMissing", "violates PodSecurity").await;
    site.until_told(node, "DrainBlocked", "default/quorum").await;
    site.until_serving("web", "elsewhere", |pod| node_of(pod) != node).await;
    let during_drain = debug(&site, node).await;
    site.kubectl(&format!("delete pods --namespace={NAMESPACE} --all"));
    site.leader().await;
    site.kubectl("delete poddisruptionbudget quorum");
    site.until_told(node, "Drained", "").await;

    assert!(site.node(node).await.has_taint(TAINT));
    for pod in [before_failure, during_drain] {
        assert_eq!(site.exec(&pod, "cat /host/etc/hosts"), format!("127.0.0.1 localhost {node}\n"));
        assert!(site.exec(&pod, "ps").contains("kubelet --config"), "the shell sees the host's processes");
    }
    the_archive_has_the_logs_of_an_evicted_pod_a_running_one_and_the_node(&mut site, node, trainer.name()).await;
}
