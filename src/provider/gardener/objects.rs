//! Reads MCM's objects.

use serde::Deserialize;
use serde_json::Value;

use super::settings;
use crate::{
    api::{FIELD_MANAGER, Meta, Pairs, Resource},
    base::{Length, parse_time},
    hold::{Cause, Record, State, Status, Vm},
    model::{Deployment, Machine, Set, Writers},
};

pub const GROUP: &str = "machine.sapcloud.io";
pub const MACHINES: Resource = Resource::new(GROUP, "v1alpha1", "Machine", "machines");
pub const POOL: &str = "worker.gardener.cloud/pool";
/// The field in which MCM shows the deadline of its own hold. This provider calls it the stamp.
pub const STAMP: &str = "preserveExpiryTime";
/// How long MCM lets a machine be `Unknown`, unless the machine says.
const USUAL_HEALTH_TIMEOUT: Length = Length::minutes(10);
/// How long it lets one be `Pending`.
const USUAL_CREATION_TIMEOUT: Length = Length::minutes(20);
/// The removal rank of the phases that MCM's ranking does not name, such as those of an in-place update.
pub const UNRANKED: u8 = 0;
pub const PENDING_RANK: u8 = 4;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MachineSpec {
    #[serde(rename = "providerID")]
    provider_id: Option<String>,
    node_template: Template,
    health_timeout: Option<String>,
    creation_timeout: Option<String>,
    disable_health_timeout: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template {
    metadata: TemplateMeta,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TemplateMeta {
    labels: Pairs,
    annotations: Pairs,
}

pub fn machine(text: &str) -> serde_json::Result<Machine> {
    #[derive(Deserialize)]
    struct Raw {
        metadata: Meta,
        #[serde(default)]
        spec: MachineSpec,
        #[serde(default)]
        status: RawStatus,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct RawStatus {
        current_status: Current,
        last_operation: Value,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Current {
        phase: String,
        last_update_time: Option<String>,
        preserve_expiry_time: Option<String>,
    }
    let Raw { metadata, spec, status: RawStatus { current_status: current, last_operation } } =
        serde_json::from_str(text)?;
    let (status, removal_rank) = match current.phase.as_str() {
        "Failed" => (Status::Failed { id: current.last_update_time.clone().unwrap_or_default() }, 1),
        "CrashLoopBackOff" => (Status::Unhealthy, 2),
        "Unknown" => (Status::Unhealthy, 3),
        "Pending" => (Status::Starting, PENDING_RANK),
        "Available" => (Status::Starting, 5),
        "Running" => (Status::Running, 6),
        "InPlaceUpdating" | "InPlaceUpdateSuccessful" => (Status::Running, UNRANKED),
        "InPlaceUpdateFailed" => (Status::Unhealthy, UNRANKED),
        _ => (Status::Starting, UNRANKED),
    };
    let health_timeout = spec.health_timeout.and_then(|text| text.parse().ok()).unwrap_or(USUAL_HEALTH_TIMEOUT);
    let times_out = current.phase == "Unknown" && spec.disable_health_timeout != Some(true);
    let unknown_since = parse_time(current.last_update_time.as_deref()).filter(|_| times_out);
    let template = spec.node_template.metadata;
    let text_of = |key: &str| last_operation[key].as_str().filter(|text| !text.is_empty());
    let is_unwell = matches!(status, Status::Unhealthy | Status::Failed { .. }) && last_operation.is_object();
    let complaint = || {
        Cause::of_manager(text_of("errorCode").unwrap_or(&current.phase), text_of("description").unwrap_or_default())
    };
    let is_written_by_us = metadata.controller(Set::KIND).is_some() && text.contains(FIELD_MANAGER);
    let creation_timeout = spec.creation_timeout.and_then(|text| text.parse().ok()).unwrap_or(USUAL_CREATION_TIMEOUT);
    let changed_at = parse_time(current.last_update_time.as_deref());
    // A machine that is called running only after its time to join was up has been `Failed` in between.
    let is_late = changed_at >= metadata.created.map(|created| creation_timeout.after(created));
    let shows_failure = |record: &Record| match &record.state {
        State::Held(hold) => hold.condition.is_failed(),
        state => matches!(state, State::LetGo { .. }) || matches!(state, State::Ending(ending) if ending.failed),
    };
    let has_failed = || match current.phase.as_str() {
        "Running" => is_late || metadata.record().record().is_some_and(shows_failure),
        phase => phase == "Failed",
    };
    Ok(Machine {
        failed_to_join_by: changed_at.filter(|_| text_of("type") == Some("Create") && has_failed()),
        node: metadata.labels.get("node").filter(|name| !name.is_empty()).map(Into::into),
        status,
        vm: if spec.provider_id.is_some_and(|id| !id.is_empty()) { Vm::Exists } else { Vm::Never },
        pool: template.labels.get(POOL).map(Into::into),
        node_template: template.annotations.requests(),
        gives_up_at: unknown_since.map(|since| health_timeout.after(since)),
        removal_rank,
        peer_deadline: parse_time(current.preserve_expiry_time.as_deref()).map(|time| (time, was_edited(text))),
        returned_at: is_written_by_us.then(|| Writers::of(text).since_we_set_owners()).flatten(),
        is_changing_sets: metadata.labels.get("node.machine.sapcloud.io/update-result") == Some("successful"),
        complaint: is_unwell.then(|| complaint().into()),
        ..Machine::new(metadata)
    })
}

pub fn deployment(text: &str) -> serde_json::Result<Deployment> {
    let whole: Value = serde_json::from_str(text)?;
    let (metadata, spec) = (Meta::deserialize(&whole["metadata"])?, &whole["spec"]);
    let machine = &spec["template"]["spec"];
    let node = Option::<TemplateMeta>::deserialize(&machine["nodeTemplate"]["metadata"])?.unwrap_or_default();
    let annotation = |key| node.annotations.get(key).or_else(|| metadata.annotations.get(key)).map(str::to_owned);
    let field = |value: &Value| value.as_str().map(str::to_owned).or((!value.is_null()).then(|| value.to_string()));
    let written = [
        (settings::POOL_TIMEOUT, annotation(settings::POOL_TIMEOUT)),
        (settings::POOL_COUNT, annotation(settings::POOL_COUNT)),
        (settings::MCM_TIMEOUT, field(&machine[settings::MCM_TIMEOUT])),
        (settings::MCM_COUNT, field(&spec[settings::MCM_COUNT])),
        (settings::CLASS, field(&machine[settings::CLASS]["name"])),
        (settings::ORCHESTRATION, field(&spec["strategy"]["inPlaceUpdate"][settings::ORCHESTRATION])),
        (settings::NO_HEALTH_TIMEOUT, field(&machine[settings::NO_HEALTH_TIMEOUT])),
    ];
    let written =
        written.into_iter().filter_map(|(key, text)| Some((key, text.filter(|text| !text.trim().is_empty())?)));
    let pool = metadata.labels.get(POOL).or_else(|| node.labels.get(POOL)).map(str::to_owned);
    Ok(Deployment::new(metadata, pool.as_deref(), written.collect()))
}

/// Whether somebody other than MCM or us wrote the stamp last. MCM's field manager has no fixed name, but unlike a
/// person's edit it owns more of the status than this one field.
fn was_edited(machine: &str) -> bool {
    let Ok(machine) = serde_json::from_str::<Value>(machine) else { return false };
    machine["metadata"]["managedFields"].as_array().into_iter().flatten().any(|entry| {
        let manager = entry["manager"].as_str().unwrap_or_default();
        let status = &entry["fieldsV1"]["f:status"];
        let current = &status["f:currentStatus"];
        let owns_more = ["f:phase", "f:lastUpdateTime"].iter().any(|field| current.get(field).is_some())
            || ["f:conditions", "f:lastOperation"].iter().any(|field| status.get(field).is_some());
        current.get(format!("f:{STAMP}")).is_some()
            && !owns_more
            && manager != env!("CARGO_PKG_NAME")
            && !manager.contains("machine-controller")
    })
}
