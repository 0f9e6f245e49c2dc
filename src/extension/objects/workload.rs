//! The pods of one shoot: its controller, and the Job that ends its holds. Both start from the chart's base.

use std::{collections::BTreeMap, sync::LazyLock};

use serde_json::{Value, json};

use super::{
    object::{AUTOSCALERS, DEPLOYMENTS, JOBS, NAME, built_in, custom, metadata},
    shoot,
};
use crate::{
    api::Meta,
    extension::{config::Config, gardener::Cluster},
    installation::SYSTEM_NAMESPACE,
};

static DEPLOYMENT: LazyLock<Value> =
    LazyLock::new(|| built_in(include_str!("../../../charts/machine-preserver/base/deployment.yaml")));
pub static ON_GARDENER: LazyLock<Value> =
    LazyLock::new(|| built_in(include_str!("../../../charts/machine-preserver/base/gardener.yaml")));

pub struct Workload<'a> {
    pub namespace: &'a Meta,
    pub image: &'a str,
    pub pull_secrets: &'a [String],
    pub cluster: &'a Cluster,
    pub config: &'a Config,
}

/// The labels that select the pods of a component.
pub fn selector(component: &str) -> BTreeMap<String, String> {
    metadata("", &[("app.kubernetes.io/component", component)]).labels.unwrap_or_default()
}

impl Workload<'_> {
    pub fn deployment(&self) -> Value {
        let mut command = vec!["run", "--listen=:8080"];
        let (evidence, flags) = (&self.config.evidence, self.config.evidence.flags());
        command.extend(
            flags
                .iter()
                .chain(&self.config.case_flags)
                .map(String::as_str)
                .chain((!self.config.keep_logs).then_some("--keep-logs=false")),
        );
        let mut spec = self.spec("controller", &command);
        if let Some(secret) = self.cluster.secrets.get(&evidence.credentials_resource_name) {
            spec["template"]["spec"]["containers"][0]["env"] = evidence.environment(secret).into();
        }
        spec["replicas"] = i32::from(!self.cluster.is_asleep).into();
        spec["selector"]["matchLabels"] = json!(selector("controller"));
        // By this label Gardener gives a highly available shoot two replicas, and spreads them.
        let labels = [("high-availability-config.resources.gardener.cloud/type", "controller")];
        custom(&DEPLOYMENTS, &metadata("", &labels), &spec)
    }

    pub fn cleanup(&self) -> Value {
        let mut template = self.spec("cleanup", &["cleanup", "--yes", "--restored"])["template"].take();
        // Restarting in place leaves a log to read.
        template["spec"]["restartPolicy"] = "OnFailure".into();
        if let Some(container) = template["spec"]["containers"][0].as_object_mut() {
            container.retain(|key, _| key != "ports" && !key.ends_with("Probe"));
        }
        custom(&JOBS, &metadata("-cleanup", &[]), &json!({"template": template}))
    }

    /// The spec of the base Deployment, with a pod that runs this command for the shoot.
    fn spec(&self, component: &str, command: &[&str]) -> Value {
        let mut spec = DEPLOYMENT["spec"].clone();
        spec["template"]["metadata"]["labels"] = ON_GARDENER["podLabels"].clone();
        for (key, value) in selector(component) {
            spec["template"]["metadata"]["labels"][key] = value.into();
        }

        let pod = &mut spec["template"]["spec"];
        pod["serviceAccountName"] = NAME.into();
        pod["imagePullSecrets"] = self.pull_secrets.iter().map(|name| json!({"name": name})).collect();
        pod["priorityClassName"] = ON_GARDENER["priorityClassName"].clone();
        let file = |secret: &str, key| json!({"secret": {"name": secret, "items": [{"key": key, "path": key}]}});
        let token = format!("{NAME}{}", shoot::ACCESS);
        let files = [file(&self.cluster.generic_kubeconfig, "kubeconfig"), file(&token, "token")];
        pod["volumes"] = json!([{"name": "shoot", "projected": {"sources": files}}]);

        let mount_path = ON_GARDENER["mountPath"].as_str().unwrap_or_default();
        let place = [
            "--provider=gardener",
            &format!("--namespace={}", self.namespace.name),
            &format!("--target-kubeconfig={mount_path}/kubeconfig"),
            &format!("--case-namespace={SYSTEM_NAMESPACE}"),
        ];
        let container = &mut pod["containers"][0];
        container["name"] = component.into();
        container["image"] = self.image.into();
        container["imagePullPolicy"] = "IfNotPresent".into();
        container["args"] = [command, &place].concat().into();
        // The peak of a small shoot whose machines all fail, by the benchmark. The autoscaler raises it for a large one.
        container["resources"] = json!({"requests": {"cpu": "5m", "memory": "32Mi"}});
        container["volumeMounts"] = json!([{"name": "shoot", "mountPath": mount_path, "readOnly": true}]);
        spec
    }
}

pub fn autoscaler() -> Value {
    let mut spec = ON_GARDENER["autoscaler"].clone();
    spec["targetRef"]["name"] = NAME.into();
    custom(&AUTOSCALERS, &metadata("", &[]), &spec)
}
