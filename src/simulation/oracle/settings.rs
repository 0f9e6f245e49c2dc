//! What the policies have said over time, merged as the page on pool settings says.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::simulation::{
    events::POLICIES,
    object::{GPU, Kind, Seconds, length_of},
    server::Change,
};

const HOUR: Seconds = 3600;
/// No policy in the simulation sets it.
pub const EXPIRY_WARNING: Seconds = 2 * HOUR;

#[derive(Clone, Copy)]
pub struct Count {
    pub value: usize,
    /// A default was never written.
    pub written: Option<Written>,
}

/// Where in the log a person chose a value.
#[derive(Clone, Copy)]
pub struct Written {
    pub at: usize,
    /// Where its policy was last deleted, before it came back with the same value.
    pub was_away_at: Option<usize>,
}

pub struct Settings {
    /// From which position of the log they were in force.
    pub position: usize,
    pub timeout: Seconds,
    pub max_timeout: Seconds,
    pub recovery_grace: Seconds,
    pub automatic: Count,
    pub cordoned: Count,
    /// No request in the simulation comes from a template, so only a written limit counts.
    pub replacements: Option<usize>,
    /// In thousandths, as in a record.
    pub gpu_budget: u64,
    pub counts_deadlock: bool,
    pub is_paused: bool,
    pub is_frozen: bool,
}

impl Settings {
    /// The count that a hold with this trigger is subject to.
    pub fn count(&self, trigger: &Value) -> Option<Count> {
        match trigger.as_str() {
            Some("automatic") => Some(self.automatic),
            Some("cordon") => Some(self.cordoned),
            _ => None,
        }
    }
}

/// For each policy, the stronger first: its keys, each with its value and where in the log that was written.
type Policies = [BTreeMap<String, (Value, Written)>; 2];

pub struct Timeline {
    policies: Policies,
    /// What each said when it was last deleted.
    deleted: Policies,
    all: Vec<Settings>,
}

impl Default for Timeline {
    fn default() -> Self {
        let policies = Policies::default();
        Self { all: vec![merge(&policies, 0)], policies, deleted: Policies::default() }
    }
}

impl Timeline {
    pub fn note(&mut self, change: &Change, position: usize) {
        assert_eq!(change.object().kind, Kind::Policy);
        let which = POLICIES.iter().position(|name| **name == *change.object().name).unwrap();
        let mut before = std::mem::take(&mut self.policies[which]);
        if change.after.is_none() {
            for (_, written) in before.values_mut() {
                written.was_away_at = Some(position);
            }
            self.deleted[which] = before;
        } else {
            let mut known = if change.before.is_none() { std::mem::take(&mut self.deleted[which]) } else { before };
            for (key, value) in change.object().json["spec"].as_object().unwrap() {
                let unchanged = known.remove(key).filter(|(old, _)| old == value);
                let new = || (value.clone(), Written { at: position, was_away_at: None });
                self.policies[which].insert(key.clone(), unchanged.unwrap_or_else(new));
            }
        }
        self.all.push(merge(&self.policies, position + 1));
    }

    /// Those in force at this position, and all later ones.
    pub fn since(&self, position: usize) -> &[Settings] {
        &self.all[self.all.iter().rposition(|settings| settings.position <= position).unwrap()..]
    }

    pub fn current(&self) -> &Settings {
        self.all.last().unwrap()
    }
}

fn merge(policies: &Policies, position: usize) -> Settings {
    let written = |key: &'static str| policies.iter().filter_map(move |policy| policy.get(key));
    let lengths = |key| written(key).map(|(value, _)| length_of(value.as_str().unwrap()));
    let count = |key, default| match written(key).next() {
        Some((value, at)) => Count { value: value.as_u64().unwrap().try_into().unwrap(), written: Some(*at) },
        None => Count { value: default, written: None },
    };
    let is_set = |key| written(key).next().is_some_and(|(value, _)| *value == true);
    let gpus = written("budget").map(|(budget, _)| budget[GPU].as_str().unwrap().parse::<u64>().unwrap());
    let automatic = count("autoPreserveMax", written("failureConditions").count().min(1));
    Settings {
        position,

        timeout: lengths("timeout").next().unwrap_or(72 * HOUR),
        max_timeout: lengths("maxTimeout").min().unwrap_or(14 * 24 * HOUR),
        recovery_grace: lengths("recoveryGrace").next().unwrap_or(600),
        automatic,
        cordoned: count("cordonedMax", 0),
        replacements: written("maxReplacements").next().map(|_| count("maxReplacements", 0).value),
        gpu_budget: gpus.min().map_or(u64::MAX, |gpus| gpus * 1000),
        counts_deadlock: written("failureConditions").next().is_some(),
        is_paused: is_set("paused"),
        is_frozen: is_set("frozen"),
    }
}
