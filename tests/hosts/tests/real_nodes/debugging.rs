//! A person's shell on a held node.

use hosts::{NAMESPACE, SHELL_IMAGE};
use sandbox::Object;

use crate::manifests::{QUORUM, WEB};
use crate::site::{Site, TAINT, is_serving, node_of};

/// Starts `kubectl debug`, and returns the name of its pod once that runs.
async fn debug(site: &Site, node: &str) -> String {
    let answer = site.kubectl(&format!("debug node/{node} --image={SHELL_IMAGE} --profile=general"));
    let pod = answer.split_whitespace().find(|word| word.starts_with("node-debugger-")).expect(&answer);
    site.until(&format!("/api/v1/namespaces/default/pods/{pod}"), "runs", is_serving).await.unwrap();
    pod.to_owned()
}

#[tokio::test]
#[ignore = "needs root: run `cargo real-nodes`"]
async fn a_shell_from_kubectl_debug_outlasts_the_drain_and_a_restart_of_the_controller() {
    let site = Site::start(&[]).await;
    let node = &site.spare_workers().await[0];
    site.deploy_on(node, &[WEB, QUORUM].join("---\n"), &["web", "quorum"]).await;
    let before_failure = debug(&site, node).await;

    site.hold_with_problem(node).await;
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
}
