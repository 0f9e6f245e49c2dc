//! The conditions of an `Extension`. gardenlet merges the first three into the Shoot's.

use serde_json::Value;

use super::gardener::Finding;
use crate::base::printable;

pub const CONTROL_PLANE: &str = "ControlPlaneHealthy";
const SYSTEM_COMPONENTS: &str = "SystemComponentsHealthy";
const OBSERVABILITY: &str = "ObservabilityComponentsHealthy";
pub const CONFIG: &str = "PreservationConfigValid";

fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut all = object["status"]["conditions"].as_array().into_iter().flatten();
    all.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

pub fn asleep() -> [Finding; 2] {
    [CONTROL_PLANE, SYSTEM_COMPONENTS].map(|kind| Finding::good(kind, "Hibernated", "The shoot is hibernated."))
}

pub fn unguarded() -> Finding {
    let message = "The seed's guard is not in force for this shoot, so held machines are not protected. \
                   It comes with the extension's chart.";
    Finding::bad(CONTROL_PLANE, "GuardNotInForce", message)
}

pub fn unwritten(error: &anyhow::Error) -> Finding {
    Finding::bad(CONTROL_PLANE, "ObjectsNotWritten", format!("The controller's objects cannot be kept: {error:#}"))
}

pub fn controller(deployment: &Value) -> Finding {
    if deployment["status"]["availableReplicas"].as_u64().is_some_and(|available| available > 0) {
        Finding::good(CONTROL_PLANE, "ControllerAvailable", "The controller runs, and the seed's guard is in force.")
    } else {
        let message = format!("The Deployment {} has no available pod.", super::objects::NAME);
        Finding::bad(CONTROL_PLANE, "ControllerUnavailable", message)
    }
}

pub fn shoot_side(managed_resource: &Value) -> Finding {
    let mut conditions =
        ["ResourcesApplied", "ResourcesHealthy"].map(|kind| condition(managed_resource, kind)).into_iter();
    match conditions.find(|condition| condition["status"] != "True") {
        None => Finding::good(SYSTEM_COMPONENTS, "Applied", "The shoot has its guard and roles."),
        Some(condition) => {
            let why = condition["message"].as_str().unwrap_or("the resource manager has not applied them yet");
            Finding::bad(
                SYSTEM_COMPONENTS,
                "NotApplied",
                format!("The shoot lacks its guard or roles: {}", printable(why)),
            )
        }
    }
}

/// `problem` is with the objects that holds can do without.
pub fn extras(problem: Option<String>) -> Finding {
    match problem {
        None => Finding::good(OBSERVABILITY, "Written", "The monitoring objects that this seed knows are written."),
        Some(problem) => Finding::bad(OBSERVABILITY, "NotWritten", problem),
    }
}

/// `problem` keeps the whole `providerConfig` from counting, and `unknown_names` only themselves.
pub fn config(problem: Option<String>, unknown_names: &[String]) -> Finding {
    let (reason, problem) = match problem {
        Some(problem) => ("Invalid", problem),
        None if unknown_names.is_empty() => {
            return Finding::good(CONFIG, "InForce", "The policies of providerConfig are in force.");
        }
        None => ("UnknownName", format!("all else is in force, but {}", unknown_names.join("; "))),
    };
    let finding = Finding::bad(CONFIG, reason, format!("The extension machine-preserver: {problem}."));
    Finding { code: Some("ERR_CONFIGURATION_PROBLEM"), ..finding }
}
