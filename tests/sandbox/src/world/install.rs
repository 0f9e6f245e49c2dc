//! Installs the product's manifests in a world.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use serde_json::{Value, json};

use super::World;
use crate::keys::PRESERVE;
use crate::sim::{GUARD_GROUP_LABEL, GUARD_GROUPS};
use crate::{Kind, Object, Provider};

/// Stands for the namespace in manifests that are printed once for all worlds.
const ANY_NAMESPACE: &str = "any-world";

impl World {
    /// Applies the output of `manifests --rbac` to each cluster, once.
    pub async fn install(&self, binary: impl AsRef<Path>) {
        let apply = async || {
            let clusters = if self.has_separate_target() {
                vec![(self.control(), Some("control")), (self.target(), Some("target"))]
            } else {
                vec![(self.control(), None)]
            };
            let mut applied = Vec::new();
            for (api, cluster) in clusters {
                let text = manifests(binary.as_ref(), self.provider(), cluster).await;
                let mut objects: Vec<Value> =
                    serde_json::from_str(&text.replace(ANY_NAMESPACE, self.namespace())).expect("our own JSON");
                objects.retain(|object| self.captures() || !is_for_evidence(object));
                if self.is_shared() && cluster != Some("target") {
                    self.fit_to_shared_plane(&mut objects).await;
                }
                let objects = api.apply_all(&objects).await;
                applied.extend(objects.unwrap_or_else(|error| panic!("the manifests were refused: {error}")));
            }
            if !self.scene.options.bare {
                self.until_guard_is_loaded().await;
            }
            applied
        };
        self.installed.get_or_init(apply).await;
    }

    pub(crate) fn captures(&self) -> bool {
        self.scene.options.captures
    }

    /// The flags that tell each of the product's commands where it is: `--provider`, `--namespace`, `--cluster-name`.
    pub fn product_arguments(&self) -> Vec<String> {
        product_arguments(self.provider(), self.namespace())
    }

    /// The API server loads new policies once a second. A controller that starts sooner repeats its whole self-test
    /// until then, which costs more than this. Whether the guard works is for that self-test to say.
    async fn until_guard_is_loaded(&self) {
        let metadata = json!({
            "name": "dry-run",
            "labels": {GUARD_GROUP_LABEL: self.scene.guard_group()},
            "annotations": {PRESERVE: "unreadable"},
        });
        let (path, node) = ("/api/v1/nodes?dryRun=All", json!({"metadata": metadata}));
        for _ in 0..10 {
            tokio::time::sleep(Duration::from_millis(400)).await;
            if self.target().send(http::Method::POST, path, "application/json", &node).await.is_err() {
                return;
            }
        }
    }

    /// Leaves out what the control plane has already (the CRD), the policies beside the guard, and the plugin's
    /// unbound roles. Keeps the guard off most other worlds' Nodes: every policy that matches a write costs the API
    /// server a conversion of the object.
    async fn fit_to_shared_plane(&self, objects: &mut Vec<Value>) {
        let has_crd = self.control().list(Kind::PRESERVATION_POLICY, "").await.is_ok();
        objects.retain(|object| {
            let is_optional = matches!(
                object.label("app.kubernetes.io/component"),
                Some("clock" | "keep" | "removal" | "deletion-warning" | "plugin")
            );
            !(is_optional || (has_crd && object.name().starts_with(Kind::PRESERVATION_POLICY.plural)))
        });

        let own = self.scene.guard_group();
        let others: Vec<_> = (0..GUARD_GROUPS).map(|group| group.to_string()).filter(|group| *group != own).collect();
        // `NotIn` also matches the controller's probes, which have no such label.
        let selector = json!({"matchExpressions": [{"key": GUARD_GROUP_LABEL, "operator": "NotIn", "values": others}]});
        for binding in objects.iter_mut().filter(|object| object["kind"] == Kind::ADMISSION_BINDING.name) {
            let own_selector = &mut binding["spec"]["matchResources"]["objectSelector"];
            if own_selector.is_null() {
                own_selector.clone_from(&selector);
            }
        }
    }
}

fn is_for_evidence(object: &Value) -> bool {
    matches!(object.label("app.kubernetes.io/component"), Some("collector" | "evidence" | "keep-logs"))
        || matches!(object.name().rsplit('.').next(), Some("collectors" | "evidence"))
}

fn product_arguments(provider: Provider, namespace: &str) -> Vec<String> {
    let mut arguments = vec!["--provider", provider.name(), "--namespace", namespace];
    if provider == Provider::ClusterApi {
        arguments.extend(["--cluster-name", namespace]);
    }
    arguments.into_iter().map(str::to_owned).collect()
}

/// The objects for [`ANY_NAMESPACE`], as a JSON array.
async fn manifests(binary: &Path, provider: Provider, cluster: Option<&'static str>) -> String {
    type Key = (PathBuf, &'static str, Option<&'static str>);
    static PRINTED: Mutex<BTreeMap<Key, String>> = Mutex::new(BTreeMap::new());
    let key = (binary.to_owned(), provider.name(), cluster);
    if let Some(text) = PRINTED.lock().unwrap().get(&key) {
        return text.clone();
    }
    let mut command = tokio::process::Command::new(binary);
    command
        .args(["manifests", "--rbac", "--image=sandbox.test/machine-preserver"])
        .args(product_arguments(provider, ANY_NAMESPACE));
    command.args(cluster.map(|cluster| format!("--cluster={cluster}")));
    let output = command.output().await.expect("the product's binary");
    assert!(output.status.success(), "`manifests` failed: {}", String::from_utf8_lossy(&output.stderr));
    let objects: Vec<Value> = serde_saphyr::from_str_multiple(&String::from_utf8_lossy(&output.stdout)).expect("YAML");
    let text = Value::from(objects).to_string();
    PRINTED.lock().unwrap().insert(key, text.clone());
    text
}
