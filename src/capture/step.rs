//! The Job that runs one of the operator's pod templates for one failure.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};

use super::Names;
use crate::{
    api::{Api, Error, Resource},
    base::label_for,
    guard::steps::{LONGEST_SECONDS, STEP_LABEL, TOLD_PREFIX},
    hold::keys,
};

pub const LONGEST: Duration = Duration::from_secs(LONGEST_SECONDS);

/// A pod template that may run as a step.
pub struct Step {
    name: String,
    template: Value,
}

impl Step {
    /// The inner error says why it cannot run.
    pub async fn get(api: &Api, namespace: &str, name: &str) -> Result<Result<Self, String>, Error> {
        let Some(text) = api.get(&Resource::POD_TEMPLATES.within(namespace), name).await? else {
            return Ok(Err(format!("the namespace {namespace} has no PodTemplate {name}")));
        };
        Ok(Self::check(name, serde_json::from_str::<Value>(&text)?["template"].take()))
    }

    fn check(name: &str, template: Value) -> Result<Self, String> {
        let spec = &template["spec"];
        let tolerates_ours = spec["tolerations"].as_array().into_iter().flatten().any(|it| {
            let [key, effect] = ["key", "effect"].map(|field| it[field].as_str().unwrap_or_default());
            matches!(key, "" | keys::TAINT) && matches!(effect, "" | "NoSchedule")
        });
        if tolerates_ours || spec["nodeName"].is_string() {
            let cure = "Give it no nodeName, and no toleration of every taint or of ours";
            return Err(format!("the PodTemplate {name} could run on the failed node. {cure}"));
        }
        if spec["restartPolicy"] != "Never" && spec["restartPolicy"] != "OnFailure" {
            return Err(format!("the PodTemplate {name} needs restartPolicy: Never"));
        }
        Ok(Self { name: name.into(), template })
    }

    /// Its name is the same for every leader, so that it runs once. Its pod finds `told` among its annotations.
    pub fn job(&self, names: &Names, told: &BTreeMap<&str, String>) -> (String, Value) {
        let failure = ["case", "capture"].map(|key| told.get(key).map_or("", String::as_str)).join(" ");
        let name = format!("machine-preserver-step-{}", label_for(&format!("{} {failure}", self.name)));
        let mut metadata = names.installation.metadata(&name, "step");
        metadata.labels.get_or_insert_default().insert(STEP_LABEL.into(), self.name.clone());
        let mut template = self.template.clone();
        for (key, value) in told {
            template["metadata"]["annotations"][format!("{TOLD_PREFIX}{key}")] = value.as_str().into();
        }
        let spec = json!({
            "template": template,
            "activeDeadlineSeconds": LONGEST_SECONDS,
            "backoffLimit": 2,
            "ttlSecondsAfterFinished": 24 * 3600,
        });
        (name, json!({"apiVersion": Resource::JOBS.api_version(), "kind": "Job", "metadata": metadata, "spec": spec}))
    }
}

#[test]
fn a_template_that_could_land_on_the_failed_node_or_never_end_is_refused() {
    let check = |mut spec: Value| {
        spec.as_object_mut().unwrap().entry("restartPolicy").or_insert("Never".into());
        Step::check("disk", json!({"spec": spec})).err().unwrap_or_default()
    };
    let tolerating = |toleration: Value| check(json!({"tolerations": [toleration]}));
    assert_eq!(tolerating(json!({"key": "gpu", "operator": "Exists"})), "");
    assert_eq!(tolerating(json!({"operator": "Exists", "effect": "NoExecute"})), "");
    assert!(tolerating(json!({"operator": "Exists"})).contains("could run on the failed node"));
    assert!(tolerating(json!({"key": keys::TAINT, "effect": "NoSchedule"})).contains("could run on the failed node"));
    assert!(check(json!({"nodeName": "w1"})).contains("could run on the failed node"));
    assert!(check(json!({"restartPolicy": "Always"})).contains("restartPolicy: Never"));
}
