//! Keeps a drain from evicting the controller's last replica. Its successor may find no node, and then nobody would end
//! holds, or remove the taints that keep that successor out.

use crate::{
    api::{Api, Error, Resource},
    model::Pod,
};

const NAME: &str = "app.kubernetes.io/name";
const COMPONENT: &str = "app.kubernetes.io/component";
const INSTANCE: &str = "app.kubernetes.io/instance";

/// Whether a pod runs the controller for this namespace. Those that kustomize installs have no component.
pub(super) fn is_replica(pod: &Pod, namespace: &str) -> bool {
    pod.namespace == namespace
        && pod.meta.labels.get(NAME) == Some(env!("CARGO_PKG_NAME"))
        && pod.meta.labels.get(COMPONENT).is_none_or(|component| component == "controller")
}

/// Whether, on a live read, this replica works and no other replica of its installation does.
pub(super) async fn is_last(api: &Api, namespace: &str, uid: &str) -> Result<bool, Error> {
    let ours = Resource::PODS.within(namespace).with_labels(&format!("{NAME}={}", env!("CARGO_PKG_NAME")));
    let mut working = Vec::new();
    api.list(&ours, |text| working.extend(Pod::read(text).filter(|pod| is_replica(pod, namespace) && works(pod))))
        .await?;
    let Some(this) = working.iter().find(|pod| pod.meta.uid == uid) else { return Ok(false) };
    Ok(working.iter().filter(|pod| pod.meta.labels.get(INSTANCE) == this.meta.labels.get(INSTANCE)).count() == 1)
}

/// A pod counts as not ready once its kubelet is dead, yet this very process may be running in it.
fn works(pod: &Pod) -> bool {
    let is_this_process = std::env::var("HOSTNAME").is_ok_and(|host| host == *pod.meta.name);
    !pod.meta.is_deleting() && (pod.is_ready() || is_this_process)
}
