//! Reads Cluster API's objects. What we use has the same shape in v1beta1 and v1beta2.

use serde::Deserialize;
use serde_json::Value;

use super::removal::HEALTHY_RANK;
use crate::{
    api::{Meta, RawCondition},
    base::{Length, parse_time},
    hold::{Cause, Lifecycle, Status, Vm},
    model::{ClusterState, Deployment, Machine},
};

pub const DEPLOYMENT_NAME: &str = "cluster.x-k8s.io/deployment-name";
pub const DELETE_MACHINE: &str = "cluster.x-k8s.io/delete-machine";
pub const UPDATE_IN_PROGRESS: &str = "in-place-updates.internal.cluster.x-k8s.io/update-in-progress";
pub const HEALTH_CHECK: &str = "HealthCheckSucceeded";
pub const NODE_HEALTHY: &str = "NodeHealthy";
pub const MOVE_PENDING: &str = "in-place-updates.internal.cluster.x-k8s.io/pending-acknowledge-move";
/// Makes a machine fail its health check, whatever its state.
const REMEDIATE: &str = "cluster.x-k8s.io/remediate-machine";
/// A failed machine is deleted within a second, unless another one uses up the deployment's `maxInFlight`.
const REMEDIATION_DELAY: Length = Length::seconds(30);

pub fn machine(text: &str) -> serde_json::Result<Machine> {
    #[derive(Deserialize)]
    struct Raw {
        metadata: Meta,
        #[serde(default)]
        spec: Spec,
        #[serde(default)]
        status: RawStatus,
    }
    #[derive(Default, Deserialize)]
    struct Spec {
        #[serde(rename = "providerID")]
        provider_id: Option<String>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct RawStatus {
        node_ref: Option<NodeRef>,
        conditions: Vec<RawCondition>,
        /// At v1beta1, some conditions are only here.
        v1beta2: Option<Box<RawStatus>>,
    }
    #[derive(Deserialize)]
    struct NodeRef {
        name: String,
    }
    let Raw { metadata, spec, status: raw } = serde_json::from_str(text)?;
    let newer = raw.v1beta2.iter().flat_map(|it| &it.conditions);
    let condition = |kind: &str| raw.conditions.iter().chain(newer.clone()).find(|condition| &*condition.kind == kind);
    let failure = condition(HEALTH_CHECK).filter(|check| check.truth() == Some(false));
    let status = match failure {
        Some(check) => Status::Failed { id: check.last_transition_time.clone().unwrap_or_default() },
        None if raw.node_ref.is_none() => Status::Starting,
        // No health check covers this machine, so nobody will declare its failure.
        None if condition(HEALTH_CHECK).is_none() => Status::Unwatched,
        None if condition(NODE_HEALTHY).is_some_and(|node| node.truth() != Some(true)) => Status::Unhealthy,
        None => Status::Running,
    };
    // A set does not hold an unreachable node against its machine, only one that is known to be bad.
    let is_unhealthy = failure.is_some()
        || raw.node_ref.is_none()
        || condition(NODE_HEALTHY).is_some_and(|node| node.truth() == Some(false));
    let goes_early =
        [metadata.annotations.has(DELETE_MACHINE), metadata.annotations.has(UPDATE_IN_PROGRESS), is_unhealthy];
    let removal_rank = (0..).zip(goes_early).find(|(_, applies)| *applies).map_or(HEALTHY_RANK, |(rank, _)| rank);
    let failed_since = failure.and_then(|check| parse_time(check.last_transition_time.as_deref()));
    let is_false = |kind: &&str| condition(kind).is_some_and(|it| it.truth() == Some(false));
    let blamed = failure.and_then(|check| check.message.as_deref()).into_iter().flat_map(blamed_conditions);
    let still_has = |it: Blamed| !it.is_on_node && condition(it.kind).is_some_and(|now| now.status == it.status);
    let has_standing_fault = metadata.annotations.has(REMEDIATE) || { blamed }.any(still_has);
    Ok(Machine {
        node: raw.node_ref.as_ref().map(|node| node.name.as_str().into()),
        status,
        vm: if spec.provider_id.is_some_and(|id| !id.is_empty()) { Vm::Exists } else { Vm::Never },
        pool: metadata.labels.get(DEPLOYMENT_NAME).map(Into::into),
        gives_up_at: failed_since.map(|since| REMEDIATION_DELAY.after(since)),
        is_given_up: failure.is_some() && ["OwnerRemediated", "ExternallyRemediated"].iter().any(is_false),
        has_standing_fault,
        removal_rank,
        is_changing_sets: metadata.annotations.has(MOVE_PENDING),
        complaint: failure.map(|it| {
            Cause::of_manager(it.reason.as_deref().unwrap_or_default(), it.message.as_deref().unwrap_or_default())
                .into()
        }),
        ..Machine::new(metadata)
    })
}

/// A condition for which a health check has failed.
pub struct Blamed<'a> {
    pub kind: &'a str,
    pub status: &'a str,
    pub is_on_node: bool,
}

/// Reads them from the check's message, which is the only place that names them.
pub fn blamed_conditions(message: &str) -> impl Iterator<Item = Blamed<'_>> {
    message.split("Condition ").filter_map(|part| match part.split(' ').collect::<Vec<_>>()[..] {
        [kind, "on", object, "is", "reporting", "status", status, ..] => {
            Some(Blamed { kind, status, is_on_node: object.eq_ignore_ascii_case("node") })
        }
        _ => None,
    })
}

pub fn deployment(text: &str) -> serde_json::Result<Deployment> {
    Meta::of(text).map(|meta| Deployment::new(meta, None, Vec::new()))
}

/// `clusterctl move` pauses a Cluster before it copies and deletes its objects.
pub fn cluster(cluster: &Value) -> ClusterState {
    let lifecycle = match () {
        () if cluster["spec"]["paused"] == true => Lifecycle::Moving,
        () if cluster["metadata"]["deletionTimestamp"].is_string() => Lifecycle::Deleting,
        () => Lifecycle::Running,
    };
    ClusterState { lifecycle, ..ClusterState::default() }
}
