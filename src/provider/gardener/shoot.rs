//! Reads the Shoot in a `Cluster`. Gardener changes it before it touches any machine.

use croner::{Cron, parser::CronParser};
use jiff::{civil::date, tz::TimeZone};
use serde_json::Value;

use crate::{
    hold::Lifecycle,
    model::{ClusterState, Fleet, Machine, PoolSize},
};

pub fn shoot_lifecycle(cluster: &Value) -> Lifecycle {
    let shoot = &cluster["spec"]["shoot"];
    let (spec, status) = (&shoot["spec"], &shoot["status"]);
    let operation = &status["lastOperation"];
    // Gardener also copies the spec of a Shoot that it is told to ignore, and then does not act on it.
    let generations = status["observedGeneration"].as_i64().zip(shoot["metadata"]["generation"].as_i64());
    let is_acted_on = generations.is_none_or(|(observed, latest)| observed >= latest);
    let changes_seed = spec["seedName"].as_str().zip(status["seedName"].as_str()).is_some_and(|(to, from)| to != from);
    if operation["type"] == "Migrate" || (is_acted_on && changes_seed) {
        Lifecycle::Moving
    } else if shoot["metadata"]["deletionTimestamp"].is_string() && (is_acted_on || operation["type"] == "Delete") {
        Lifecycle::Deleting
    } else if spec["hibernation"]["enabled"] == true && (is_acted_on || status["hibernated"] == true) {
        Lifecycle::Hibernating
    } else if is_being_restored(shoot) {
        Lifecycle::Moving
    } else {
        Lifecycle::Running
    }
}

pub fn is_being_restored(shoot: &Value) -> bool {
    let operation = &shoot["status"]["lastOperation"];
    operation["type"] == "Restore" && operation["state"] != "Succeeded"
}

/// As [`state`], for somebody who knows that a restore has brought back every machine.
pub fn state_once_restored(cluster: &Value) -> ClusterState {
    let mut state = state(cluster);
    if state.lifecycle == Lifecycle::Moving && is_being_restored(&cluster["spec"]["shoot"]) {
        state.lifecycle = Lifecycle::Running;
    }
    state
}

pub fn state(cluster: &Value) -> ClusterState {
    let shoot = &cluster["spec"]["shoot"];
    let sized = |worker: &Value| {
        let count = |key| usize::try_from(worker[key].as_u64()?).ok();
        let size = PoolSize { minimum: count("minimum").unwrap_or(0), maximum: count("maximum")? };
        Some((worker["name"].as_str()?.to_owned(), size))
    };
    let state = shoot["status"]["lastOperation"]["state"].as_str();
    let schedules = shoot["spec"]["hibernation"]["schedules"].as_array();
    ClusterState {
        lifecycle: shoot_lifecycle(cluster),
        // After an error Gardener tries again, and the copy may still say either.
        is_being_applied: matches!(state, Some("Processing" | "Error")),
        pools: shoot["spec"]["provider"]["workers"].as_array().into_iter().flatten().filter_map(sized).collect(),
        hibernations: schedules.into_iter().flatten().filter_map(hibernation).collect(),
    }
}

/// When a schedule puts the Shoot to sleep. Gardener reads it as a standard cron expression, by default in UTC.
fn hibernation(schedule: &Value) -> Option<(Cron, TimeZone)> {
    let (start, zone) = (schedule["start"].as_str()?, schedule["location"].as_str().filter(|name| !name.is_empty()));
    let cron = CronParser::builder().sloppy_ranges(true).build().parse(start).ok();
    // To search for a day that never comes takes long, so that is done only here.
    let cron = cron.filter(|cron| cron.find_next_occurrence(&date(2026, 1, 1).at(0, 0, 0, 0), false).is_ok());
    let read = cron.zip(zone.map_or(Some(TimeZone::UTC), |name| TimeZone::get(name).ok()));
    if read.is_none() {
        tracing::warn!(start, zone, "cannot tell when the Shoot hibernates, so no deadline shows that");
    }
    read
}

/// What the Shoot says of the size of a machine's pool.
pub fn pool_size(fleet: &Fleet, machine: &Machine) -> Option<PoolSize> {
    fleet.cluster.pools.get(&*fleet.deployment_of(machine)?.pool).copied()
}

/// Whether a machine's set is losing machines, or will when Gardener applies the Shoot.
pub fn set_may_shrink(fleet: &Fleet, machine: &Machine) -> bool {
    let Some(origin) = fleet.origin_of(machine) else { return false };
    if fleet.is_outdated(&origin) || fleet.surplus(&origin.set).is_some() {
        return true;
    }
    let Some((size, own)) = pool_size(fleet, machine).zip(fleet.deployment_of(machine)) else { return false };
    let replicas = |name: &str| -> usize {
        fleet.sets().filter(|set| set.deployment() == Some(name)).map(|set| set.replicas).sum()
    };
    let zones = fleet.deployments.values().filter(|zone| zone.pool == own.pool);
    let zones: Vec<usize> = zones.map(|zone| replicas(&zone.meta.name)).collect();
    // Gardener spreads the maximum evenly over the zones.
    zones.iter().sum::<usize>() > size.maximum || replicas(&own.meta.name) > size.maximum.div_ceil(zones.len().max(1))
}
