//! Works out a policy's status.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;
use serde_json::Value;

use super::{
    Policy,
    types::{Condition, PoolStatus, RuleStatus, SettingStatus, Status},
};
use crate::{
    base::{Resources, printable, truncated, whole_seconds},
    hold::{FailureCondition, Setting, Settings, Source, Trigger, Usage},
};

pub struct PoolView<'a> {
    pub name: Arc<str>,
    pub settings: Arc<Settings>,
    pub usage: &'a Usage,
    /// For how long machines have been held in it under this leader.
    pub held_seconds: f64,
}

/// How many nodes of a pool have a condition with some status, for the conditions that any rule names.
pub type MatchingNodes = HashMap<(Arc<str>, Arc<str>, Option<bool>), u32>;

/// A policy's status. `empty` names the pools that exist and have no machines, and `ignored` a field that the provider
/// has no use for, with the reason.
pub fn status(
    policy: &Policy,
    pools: &[PoolView],
    empty: &[Arc<str>],
    matching: &MatchingNodes,
    ignored: Option<(&str, &str)>,
    now: Timestamp,
) -> Value {
    let pools: Vec<&PoolView> = pools.iter().filter(|pool| policy.covers(&pool.name)).collect();
    let named = |test: fn(&Settings) -> bool| -> Vec<String> {
        pools.iter().filter(|pool| test(&pool.settings)).map(|pool| format!("pool {}", pool.name)).collect()
    };
    let overridden: Vec<String> = pools.iter().flat_map(|pool| overridden(policy, pool)).collect();
    let mut problems: Vec<String> = pools.iter().flat_map(|pool| pool.settings.problems.clone()).collect();
    problems.extend(policy.layer.problems.iter().map(|problem| format!("{}: {problem}", policy.layer.source)));
    let missing = policy.pools.iter().flatten().filter(|name| !pools.iter().any(|pool| *pool.name == ***name));
    problems.extend(missing.clone().map(|name| format!("the pool {} has no machines", printable(name))));
    let is_matched = !pools.is_empty() || empty.iter().any(|pool| policy.covers(pool));
    let unknown = missing.filter(|name| !empty.iter().any(|pool| **pool == ***name));
    let unknown = unknown.map(|name| format!("there is no pool {}", printable(name)));
    let unmatched: Vec<String> =
        (!is_matched).then(|| "it matches no pool".into()).into_iter().chain(unknown).collect();
    problems.sort();
    problems.dedup();

    let condition = |kind: &str, is_true: bool, reasons: [&str; 2], details: &[String]| {
        let status = if is_true { "True" } else { "False" };
        let unchanged = policy.conditions.iter().find(|[of, was, _]| of == kind && was == status);
        let since = unchanged.and_then(|[.., since]| since.as_str().map(str::to_owned));
        Condition {
            kind: kind.into(),
            status: status.into(),
            reason: reasons[usize::from(is_true)].into(),
            message: truncated(&details.join("; "), 2048).into(),
            last_transition_time: since.unwrap_or_else(|| whole_seconds(now).to_string()),
        }
    };
    let mut ineffective =
        without_effect(policy, |name| pools.iter().map(|it| &it.name).chain(empty).any(|it| **it == *name), ignored);
    let alone = Settings::merge([&policy.layer]);
    let of_own_timeout = pools.iter().map(|pool| &*pool.settings).chain(pools.is_empty().then_some(&alone));
    let of_own_timeout =
        of_own_timeout.filter(|settings| settings.timeout.source.as_ref() == Some(&policy.layer.source));
    ineffective.extend(of_own_timeout.filter_map(Settings::cut_timeout));
    ineffective.dedup();
    let (paused, frozen) = (named(|settings| settings.paused.value), named(|settings| settings.frozen.value));
    let is_valid = policy.layer.problems.is_empty() && pools.iter().all(|pool| pool.settings.problems.is_empty());
    let rule_status = |rule: &FailureCondition| RuleStatus {
        kind: rule.kind.clone(),
        status: rule.status.map_or("Unknown", |status| if status { "True" } else { "False" }).into(),
        nodes: pools
            .iter()
            .filter_map(|pool| matching.get(&(pool.name.clone(), rule.kind.as_str().into(), rule.status)))
            .sum(),
    };
    let status = Status {
        observed_generation: policy.generation,
        holds: pools.iter().map(|pool| pool.usage.holds()).sum(),
        pools: pools.iter().map(|pool| pool_status(pool)).collect(),
        failure_conditions: policy.layer.values.failure_conditions.iter().flatten().map(rule_status).collect(),
        conditions: vec![
            condition("Valid", is_valid, ["UnreadableSetting", "Readable"], &problems),
            condition("Paused", !paused.is_empty(), ["NotPaused", "Paused"], &paused),
            condition("Frozen", !frozen.is_empty(), ["NotFrozen", "Frozen"], &frozen),
            condition("Overridden", !overridden.is_empty(), ["InForce", "StrongerSource"], &overridden),
            condition("Matched", is_matched, ["NoMatchingPool", "PoolFound"], &unmatched),
            condition("Effective", ineffective.is_empty(), ["CutOrIgnored", "AsWritten"], &ineffective),
        ],
    };
    serde_json::to_value(status).unwrap_or_default()
}

/// What a policy says in vain: the pools that do not exist, and a field that is `ignored`.
pub fn without_effect(policy: &Policy, exists: impl Fn(&str) -> bool, ignored: Option<(&str, &str)>) -> Vec<String> {
    let unknown = policy.pools.iter().flatten().filter(|name| !exists(name));
    let unknown = unknown.map(|name| format!("there is no pool \"{}\"", printable(name)));
    let ignored = ignored.filter(|(key, _)| policy.keys.iter().any(|set| set == key));
    unknown.chain(ignored.map(|(key, why)| format!("{key} has no effect, because {why}"))).collect()
}

/// The keys of this policy that another source decides for this pool.
fn overridden(policy: &Policy, pool: &PoolView) -> Vec<String> {
    let is_set = |key: &str| match key.strip_prefix("budget.") {
        Some(resource) => policy.layer.values.budget.0.get(resource).is_some(),
        // The marks of all policies count.
        None => key != "nodeMarks" && policy.keys.iter().any(|set| set == key),
    };
    let lost = in_force(&pool.settings)
        .into_iter()
        .filter(|(key, _, source)| is_set(key) && *source != Some(&policy.layer.source));
    lost.filter_map(|(key, _, source)| Some(format!("{key} of the pool {} comes from {}", pool.name, source?)))
        .collect()
}

fn pool_status(pool: &PoolView) -> PoolStatus {
    let setting = |(key, value, source): (String, String, Option<&Source>)| SettingStatus {
        key,
        value,
        source: source.map_or_else(|| "default".into(), Source::to_string),
    };
    PoolStatus {
        name: pool.name.to_string(),
        holds: pool.usage.holds(),
        automatic: pool.usage.count(Trigger::Automatic),
        cordoned: pool.usage.count(Trigger::Cordon),
        detached: pool.usage.detached(),
        settings: in_force(&pool.settings).into_iter().map(setting).collect(),
    }
}

/// Each setting's key, value and source.
pub(super) fn in_force(settings: &Settings) -> Vec<(String, String, Option<&Source>)> {
    fn row<'a, T>(
        key: &str,
        setting: &'a Setting<T>,
        show: impl Fn(&T) -> String,
    ) -> (String, String, Option<&'a Source>) {
        (key.into(), show(&setting.value), setting.source.as_ref())
    }
    let mut rows = vec![
        row("timeout", &settings.timeout, ToString::to_string),
        row("maxTimeout", &settings.max_timeout, ToString::to_string),
        row("autoPreserveMax", &settings.auto_preserve_max, ToString::to_string),
        row("cordonedMax", &settings.cordoned_max, ToString::to_string),
        row("maxReplacements", &settings.max_replacements, ToString::to_string),
        row("drain", &settings.drain, |mode| mode.name().into()),
        row("recoveryGrace", &settings.recovery_grace, ToString::to_string),
        row("expiryWarning", &settings.expiry_warning, ToString::to_string),
        row("failedAfter", &settings.failed_after, ToString::to_string),
        row("failureConditions", &settings.failure_conditions, |all| {
            all.iter().map(|condition| condition.kind.as_str()).collect::<Vec<_>>().join(", ")
        }),
        row("nodeMarks", &settings.node_marks, |all| {
            all.iter().map(|(mark, value)| format!("{mark}={value}")).collect::<Vec<_>>().join(", ")
        }),
        row("owner", &settings.owner, |owner| owner.clone().unwrap_or_default()),
        row("paused", &settings.paused, ToString::to_string),
        row("frozen", &settings.frozen, ToString::to_string),
    ];
    let budget = settings.budget.iter();
    rows.extend(
        budget.map(|(name, limit)| row(&format!("budget.{name}"), limit, |amount| Resources::format_quantity(*amount))),
    );
    rows
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::digest;

    fn kept_with(status: &Value) -> Policy {
        let metadata = json!({"name": "all", "uid": "u", "resourceVersion": "1", "generation": 1});
        Policy::parse(&json!({"metadata": metadata, "spec": {}, "status": status}).to_string()).unwrap()
    }

    fn status_for(policy: &Policy, pools: usize, second: i64) -> Value {
        let usage = &Usage::default();
        let pool = |number| PoolView {
            name: format!("pool-{number}").into(),
            settings: Arc::default(),
            usage,
            held_seconds: 0.0,
        };
        status(
            policy,
            &(0..pools).map(pool).collect::<Vec<_>>(),
            &[],
            &super::MatchingNodes::new(),
            None,
            Timestamp::from_second(second).unwrap(),
        )
    }

    #[test]
    fn a_policy_says_which_of_its_pools_do_not_exist_and_whether_any_does() {
        let matched = |named: &[&str]| {
            let policy =
                Policy { pools: Some(named.iter().map(|&name| name.into()).collect()), ..kept_with(&Value::Null) };
            let web =
                PoolView { name: "web".into(), settings: Arc::default(), usage: &Usage::default(), held_seconds: 0.0 };
            let status =
                status(&policy, &[web], &["asleep".into()], &super::MatchingNodes::new(), None, Timestamp::UNIX_EPOCH);
            let condition = status["conditions"].as_array().unwrap().iter().find(|it| it["type"] == "Matched").unwrap();
            ["status", "message"].map(|key| condition[key].as_str().unwrap().to_owned())
        };
        assert_eq!(matched(&["wbe"]), ["False", "it matches no pool; there is no pool wbe"]);
        assert_eq!(matched(&["web", "gpu"]), ["True", "there is no pool gpu"]);
        assert_eq!(matched(&["asleep"]), ["True", ""]);
    }

    #[test]
    fn a_kept_policy_is_small_and_still_tells_whether_its_status_is_up_to_date() {
        let new = kept_with(&Value::Null);
        let first = status_for(&new, 100, 0);
        assert!(new.status_digest != digest(&first));

        let kept = kept_with(&first);

        assert!(format!("{:?}", kept.conditions).len() < 700, "{:?}", kept.conditions);
        assert!(kept.status_digest == digest(&status_for(&kept, 100, 60)));
        assert!(kept.status_digest != digest(&status_for(&kept, 99, 60)));
    }
}
