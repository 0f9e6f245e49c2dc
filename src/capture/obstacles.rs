//! Finds out what keeps evidence from being captured, in words that name the cure.

use serde_json::Value;

use super::{CollectorPod, ESSENCES, Names};
use crate::{
    api::{Api, Error, Resource},
    base::{printable, truncated},
    case::events_about,
};

/// The latest refusal of a pod that this `DaemonSet` or Job tried to create, as by Pod Security or a quota.
pub async fn refused_pod(api: &Api, owners: &Resource, name: &str) -> Option<String> {
    let events = events_about(api, owners, name).await.ok()?;
    let last =
        events.into_iter().rfind(|event| matches!(event.reason.as_str(), "FailedCreate" | "SuccessfulCreate"))?;
    (last.reason == "FailedCreate").then(|| printable(truncated(&last.message, 400)))
}

/// What is wrong with the `DaemonSet`, if anything.
async fn of_daemon_set(api: &Api, names: &Names) -> Result<Option<String>, Error> {
    let (sets, mut found) = (names.daemon_sets(), None);
    api.list(&sets, |text| found = serde_json::from_str::<Value>(text).ok()).await?;
    let Some(set) = found else {
        let cure = "Install the chart, or apply what `machine-preserver manifests --image IMAGE` prints";
        return Ok(Some(format!("the namespace {} has no DaemonSet for the collector. {cure}", names.namespace)));
    };
    let [desired, current] =
        ["desiredNumberScheduled", "currentNumberScheduled"].map(|key| set["status"][key].as_u64());
    let name = set["metadata"]["name"].as_str().unwrap_or_default();
    // The DaemonSet's controller writes no status in a round in which it cannot create a pod.
    let may_lack_pods = desired != current || current.unwrap_or_default() == 0;
    let refusal = if may_lack_pods { refused_pod(api, &sets, name).await } else { None };
    Ok(refusal.map(|why| format!("the collector's pod is refused: {why}")))
}

pub async fn why_no_pod(api: &Api, names: &Names, node: &str) -> String {
    let object = api.get(&Resource::NODES, node).await.ok().flatten();
    let object: Value = object.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
    if object["metadata"]["labels"]["kubernetes.io/os"] == "windows" {
        return "the collector does not run on Windows".into();
    }
    match of_daemon_set(api, names).await {
        Ok(problem) => problem.unwrap_or_else(|| "the collector's DaemonSet has made no pod for this node".into()),
        Err(error) => format!("there is no collector, and its DaemonSet cannot be read: {error}"),
    }
}

/// What would keep the next failure from being captured, as far as that shows beforehand.
pub async fn of_installation(api: &Api, names: &Names) -> Result<Option<String>, Error> {
    if !api.serves(&ESSENCES).await? {
        let cure = "Apply what `machine-preserver manifests --rbac` prints";
        return Ok(Some(format!("the cluster with the nodes has no CRD {}. {cure}", ESSENCES.full_name())));
    }
    let mut problem = of_daemon_set(api, names).await?;
    let hopeless = |text: &str| CollectorPod::read(text).filter(|pod| pod.is_hopeless)?.obstacle;
    api.list(&names.collector_pods(), |text| problem = problem.take().or_else(|| hopeless(text))).await?;
    Ok(problem)
}
