//! Reads a policy key by key, so that one bad value that got past the schema costs only itself.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::types::Spec;
use crate::{
    api::{Meta, digest},
    base::{MONTHS_ADVICE, Resources, looks_like_months, printable, truncated},
    hold::{FailureCondition, Layer, Rank, Source, Values},
};

/// The annotation with a policy's place in a Shoot's list.
pub const POSITION: &str = "machine-preserver.io/position";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    pub meta: Meta,
    pub generation: i64,
    /// The pools that it names. `None` stands for every pool.
    pub pools: Option<Vec<String>>,
    pub layer: Layer,
    pub keys: Vec<String>,
    /// A status takes 10 KiB for each pool that it describes, so only this much of it is kept.
    pub status_digest: u64,
    /// The type, the status and the `lastTransitionTime` of each of its conditions.
    pub conditions: Vec<[Value; 3]>,
}

impl Policy {
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        let object: Value = serde_json::from_str(text)?;
        let mut meta = Meta::deserialize(&object["metadata"])?;
        let position = meta.annotations.get(POSITION).and_then(|text| text.parse().ok());
        meta.annotations.keep(|_| false);
        let (mut readable, mut problems) = (Map::new(), Vec::new());
        for (key, value) in object["spec"].as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            match Spec::deserialize(json!({key: value})) {
                Ok(_) => drop(readable.insert(key.clone(), value.clone())),
                Err(error) => problems.push(printable(truncated(&format!("cannot read {key}: {error}"), 256))),
            }
        }
        let months = readable.iter().filter(|(_, value)| value.as_str().is_some_and(looks_like_months));
        problems.extend(months.map(|(key, _)| format!("{key} is read as minutes. {MONTHS_ADVICE}")));
        let keys = readable.keys().cloned().collect();
        let mut spec = Spec::deserialize(Value::Object(readable))?;
        // A list of pools that cannot be read must not turn into "every pool".
        let pools = spec.pools.take().or_else(|| (!object["spec"]["pools"].is_null()).then(Vec::new));
        let rank = if pools.is_some() { Rank::PoolPolicy } else { Rank::GeneralPolicy };
        let source = Source { rank, created: meta.created, name: meta.name.to_string() };
        let values = values(spec);
        let ignored = values.failure_conditions.iter().flatten().filter(|rule| rule.matches_healthy_nodes());
        problems.extend(
            ignored.map(|rule| format!("the rule for {} is ignored: every healthy node matches it", rule.kind)),
        );
        let conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        Ok(Self {
            generation: object["metadata"]["generation"].as_i64().unwrap_or_default(),
            status_digest: digest(&object["status"]),
            conditions: conditions
                .map(|it| ["type", "status", "lastTransitionTime"].map(|key| it[key].clone()))
                .collect(),
            layer: Layer { source, position, values, problems },
            meta,
            pools,
            keys,
        })
    }

    pub fn covers(&self, pool: &str) -> bool {
        self.pools.as_ref().is_none_or(|pools| pools.iter().any(|named| named == pool))
    }
}

fn values(spec: Spec) -> Values {
    let failure_condition = |condition: super::types::FailureCondition| FailureCondition {
        kind: condition.kind,
        status: match condition.status.as_deref() {
            None | Some("True") => Some(true),
            Some("False") => Some(false),
            Some(_) => None,
        },
        lasting: condition.lasting.map(|span| span.0).unwrap_or_default(),
    };
    Values {
        timeout: spec.timeout.map(|span| span.0),
        max_timeout: spec.max_timeout.map(|span| span.0),
        auto_preserve_max: spec.auto_preserve_max,
        cordoned_max: spec.cordoned_max,
        max_replacements: spec.max_replacements,
        budget: Resources(spec.budget.into_iter().flatten().map(|(name, amount)| (name, amount.0)).collect()),
        drain: spec.drain,
        recovery_grace: spec.recovery_grace.map(|span| span.0),
        expiry_warning: spec.expiry_warning.map(|span| span.0),
        failed_after: spec.failed_after.map(|span| span.0),
        failure_conditions: spec.failure_conditions.map(|all| all.into_iter().map(failure_condition).collect()),
        node_marks: spec.node_marks.map(Into::into),
        owner: spec.owner.map(|owner| owner.trim().to_owned()).filter(|owner| !owner.is_empty()),
        paused: spec.paused,
        frozen: spec.frozen,
    }
}
