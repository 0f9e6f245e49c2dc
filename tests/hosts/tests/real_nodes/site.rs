//! A cluster with the chart installed, and the steps that the tests share.

use std::ops::{Deref, DerefMut};
use std::process::Command;

use anyhow::{Context, Result};
use hosts::{Cluster, NAMESPACE, RELEASE, output, until};
use sandbox::{CASE_NAMESPACE, Collected, Object};
use serde_json::{Value, json};

pub const TAINT: &str = "node.machine.sapcloud.io/preserved";
pub const PRESERVE: &str = "machine-preserver.io/preserve";
/// A condition such as node-problem-detector reports. With it a node fails while its kubelet works.
const PROBLEM: &str = "KernelDeadlock";

pub struct Site {
    cluster: Cluster,
}

impl Site {
    /// Three workers, and a release with these values that leads.
    pub async fn start(values: &[&str]) -> Self {
        let site = Self::bare().await;
        site.tools.install_chart(values).unwrap();
        site.write_policy();
        site.leader().await;
        site
    }

    /// Three workers, and nothing of ours.
    pub async fn bare() -> Self {
        Self { cluster: Cluster::start(3).await.unwrap() }
    }

    pub fn kubectl(&self, arguments: &str) -> String {
        self.tools.kubectl(arguments).unwrap()
    }

    /// Writes the pool's policy. It holds no node unasked.
    pub fn write_policy(&self) {
        let policy = json!({
            "apiVersion": "machine-preserver.io/v1alpha1",
            "kind": "PreservationPolicy",
            "metadata": {"name": "workers", "namespace": NAMESPACE},
            "spec": {
                "autoPreserveMax": 0,
                "recoveryGrace": "10s",
                "failureConditions": [{"type": PROBLEM, "status": "True", "for": "1s"}],
            },
        });
        self.tools.apply(&policy.to_string()).unwrap();
    }

    /// Changes these fields of the pool's policy.
    pub fn change_policy(&self, fields: &Value) {
        let patch = json!({"spec": fields});
        self.kubectl(&format!("patch preservationpolicy workers --namespace={NAMESPACE} --type=merge --patch={patch}"));
    }

    pub async fn node(&self, name: &str) -> Value {
        self.read(&format!("/api/v1/nodes/{name}")).await.unwrap()
    }

    pub async fn until_node(&self, name: &str, goal: &str, test: impl Fn(&Value) -> bool) -> Value {
        self.until(&format!("/api/v1/nodes/{name}"), goal, test).await.unwrap()
    }

    /// Asks for `now`, and returns the held Node.
    pub async fn hold(&self, node: &str) -> Value {
        self.kubectl(&format!("annotate node {node} {PRESERVE}=now"));
        self.until_node(node, "is held", |node| node.is_held() && node.condition_status("Preserved") == "True").await
    }

    /// Asks for `when-failed`.
    pub async fn arm(&self, node: &str) {
        self.kubectl(&format!("annotate node {node} {PRESERVE}=when-failed"));
        self.until_node(node, "is armed", |node| node.annotation("machine-preserver.io/state") == Some("armed")).await;
    }

    /// Arms a node, and fails it while its kubelet works.
    pub async fn hold_with_problem(&self, node: &str) {
        self.arm(node).await;
        self.set_problem(node, "True");
        self.until_held_as_failed(node).await;
    }

    pub fn set_problem(&self, node: &str, status: &str) {
        let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        let patch = json!({"status": {"conditions": [{"type": PROBLEM, "status": status, "lastTransitionTime": now}]}});
        self.kubectl(&format!("patch node {node} --subresource=status --patch={patch}"));
    }

    pub async fn until_held_as_failed(&self, node: &str) -> Value {
        self.until_node(node, "is held and tainted", |node| node.is_held() && node.has_taint(TAINT)).await
    }

    /// Waits for an Event on a node with this reason, whose message has this text.
    pub async fn until_told(&self, node: &str, reason: &str, text: &str) {
        let events =
            format!("/api/v1/namespaces/default/events?fieldSelector=involvedObject.name={node},reason={reason}");
        let has_text = |list: &Value| list.items("/items").iter().any(|event| event.text("/message").contains(text));
        self.until(&events, &format!("has one that says {text:?}"), has_text).await.unwrap();
    }

    async fn list_pods(&self, namespace: &str, selector: &str) -> Result<Vec<Value>> {
        let list = self.read(&format!("/api/v1/namespaces/{namespace}/pods?labelSelector={selector}")).await?;
        Ok(list.items("/items").to_vec())
    }

    /// The pods of the namespace `default` with the label `app=APP`.
    pub async fn pods(&self, app: &str) -> Vec<Value> {
        self.list_pods("default", &format!("app={app}")).await.unwrap()
    }

    /// Waits for a pod with the label `app=APP` that serves and passes a test.
    pub async fn until_serving(&self, app: &str, goal: &str, test: impl Fn(&Value) -> bool) -> Value {
        let found = async || Ok(self.pods(app).await.into_iter().find(|pod| is_serving(pod) && test(pod)));
        until(&format!("a pod of {app} serves {goal}"), found).await.unwrap()
    }

    /// The controller's pods.
    pub async fn replicas(&self) -> Vec<Value> {
        self.list_pods(NAMESPACE, "app.kubernetes.io/component=controller").await.unwrap()
    }

    /// Waits until the controller has just two pods, which serve and pass a test.
    pub async fn until_two_replicas(&self, goal: &str, test: impl Fn(&Value) -> bool) {
        let are_there = async || {
            let replicas = self.replicas().await;
            Ok(replicas.len() == 2 && replicas.iter().all(|pod| is_serving(pod) && test(pod)))
        };
        until(&format!("two replicas {goal}"), are_there).await.unwrap();
    }

    /// Waits until a pod that serves has the Lease, and returns it.
    pub async fn leader(&self) -> Value {
        let leader = async || {
            let lease =
                self.read(&format!("/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/{RELEASE}")).await?;
            let (name, _) = lease.text("/spec/holderIdentity").split_once('_').context("nobody has the Lease")?;
            Ok(self.replicas().await.into_iter().find(|pod| pod.name() == name && is_serving(pod)))
        };
        until("a replica leads", leader).await.unwrap()
    }

    /// The workers on which no replica runs.
    pub async fn spare_workers(&self) -> Vec<String> {
        let replicas = self.replicas().await;
        let names = self.workers().iter().map(|worker| worker.name().to_owned());
        names.filter(|name| replicas.iter().all(|pod| node_of(pod) != name)).collect()
    }

    /// Applies manifests while only one node takes pods, and waits until each of these apps serves there.
    pub async fn deploy_on(&self, node: &str, manifests: &str, apps: &[&str]) {
        let others = format!("--selector=kubernetes.io/hostname!={node}");
        self.kubectl(&format!("cordon {others}"));
        self.tools.apply(manifests).unwrap();
        for app in apps {
            self.until_serving(app, &format!("on {node}"), |pod| node_of(pod) == node).await;
        }
        self.kubectl(&format!("uncordon {others}"));
    }

    /// Asserts that nobody has evicted a pod, and that its container has not restarted.
    pub async fn assert_untouched(&self, pod: &Value) {
        let path = format!("/api/v1/namespaces/{}/pods/{}", pod.text("/metadata/namespace"), pod.name());
        let now = self.read(&path).await.unwrap();
        assert!(now.uid() == pod.uid() && !now.is_deleting(), "{} was evicted", pod.name());
        assert_eq!(now["status"]["containerStatuses"][0]["restartCount"], 0, "{} has restarted", pod.name());
    }

    /// Waits until a node's collector runs, and returns its pod.
    pub async fn until_collector(&self, node: &str) -> Value {
        let found =
            async || Ok(self.collectors().await.into_iter().find(|pod| node_of(pod) == node && is_serving(pod)));
        until(&format!("{node} has a collector"), found).await.unwrap()
    }

    pub async fn collectors(&self) -> Vec<Value> {
        self.list_pods(CASE_NAMESPACE, "app.kubernetes.io/component=collector").await.unwrap()
    }

    /// Runs `kubectl preserve` as a user who has only the chart's roles.
    pub fn plugin(&self, user: &str, arguments: &str) -> String {
        let mut plugin = Command::new(hosts::plugin().unwrap());
        output(plugin.env("KUBECONFIG", self.kubeconfig()).args(["--as", user]).args(arguments.split(' '))).unwrap()
    }

    pub fn collect(&self, user: &str, arguments: &str) -> Collected {
        let file = self.directory().join("ticket.tar.gz");
        self.plugin(user, &format!("collect {arguments} -o {}", file.display()));
        Collected::read(&file)
    }

    /// Runs a shell script in a pod of the namespace `default`.
    pub fn exec(&self, pod: &str, script: &str) -> String {
        output(self.tools.kubectl_command(&format!("exec {pod} -- sh -ec")).arg(script)).unwrap()
    }
}

/// All of a Node that a hold may change.
pub fn marks(node: &Value) -> Value {
    json!([node["metadata"]["labels"], node["metadata"]["annotations"], node["spec"], node.condition("Preserved")])
}

pub fn node_of(pod: &Value) -> &str {
    pod.text("/spec/nodeName")
}

pub fn is_serving(pod: &Value) -> bool {
    pod.is_ready() && !pod.is_deleting()
}

impl Deref for Site {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl DerefMut for Site {
    fn deref_mut(&mut self) -> &mut Cluster {
        &mut self.cluster
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.report());
        }
    }
}
