//! Merges a pool's settings, key by key, from the places where they can be written.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    base::{Length, Resources},
    hold::{DrainMode, FailureCondition, NodeCondition, NodeMarks},
};

/// How many of the values that are written for one count a hold remembers.
pub const COUNTS_KEPT: usize = 8;

/// The kinds of place where a setting can be written, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Rank {
    /// A policy that names the pool.
    PoolPolicy,
    /// The pool's own annotations.
    PoolAnnotation,
    /// The pool manager's own fields.
    PoolField,
    /// A policy for every pool.
    GeneralPolicy,
}

/// One place where settings are written. The stronger one sorts first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Source {
    pub rank: Rank,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created: Option<Timestamp>,
    pub name: String,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rank {
            Rank::PoolPolicy | Rank::GeneralPolicy => write!(f, "policy/{}", self.name),
            Rank::PoolAnnotation => f.write_str("pool annotation"),
            Rank::PoolField => f.write_str("pool manager"),
        }
    }
}

/// What one source says. See [`Settings`] for the meaning of each key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Values {
    pub timeout: Option<Length>,
    pub max_timeout: Option<Length>,
    pub auto_preserve_max: Option<u32>,
    pub cordoned_max: Option<u32>,
    pub max_replacements: Option<u32>,
    pub budget: Resources,
    pub drain: Option<DrainMode>,
    pub recovery_grace: Option<Length>,
    pub expiry_warning: Option<Length>,
    pub failed_after: Option<Length>,
    pub failure_conditions: Option<Vec<FailureCondition>>,
    pub node_marks: Option<NodeMarks>,
    pub owner: Option<String>,
    pub paused: Option<bool>,
    pub frozen: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layer {
    pub source: Source,
    /// Its place in a list of policies. Of two layers of one rank the earlier wins, and one that is in no list beats both.
    pub position: Option<u32>,
    pub values: Values,
    /// The values that could not be read, each with why.
    pub problems: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting<T> {
    pub value: T,
    /// Where it is written; `None` for a default.
    pub source: Option<Source>,
}

impl<T: Copy> Setting<T> {
    /// The value, if somebody wrote it down.
    pub fn written(&self) -> Option<T> {
        self.source.as_ref().map(|_| self.value)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The length of a hold that names none.
    pub timeout: Setting<Length>,
    /// The longest a hold may last, from its start.
    pub max_timeout: Setting<Length>,
    /// How many failed machines are held unasked.
    pub auto_preserve_max: Setting<u32>,
    /// How many nodes are held unasked because a person cordoned them.
    pub cordoned_max: Setting<u32>,
    /// Every value that is written for those two counts, the one in force first.
    pub written_auto_preserve_max: Vec<Setting<u32>>,
    pub written_cordoned_max: Vec<Setting<u32>>,
    /// How many held machines may be out of their set. Unless it is written, it limits only requests from a template.
    pub max_replacements: Setting<u32>,
    /// The limit on all of the pool's holds together, in thousandths of each resource.
    pub budget: BTreeMap<String, Setting<u64>>,
    pub drain: Setting<DrainMode>,
    /// How long a failed machine must be healthy to have recovered.
    pub recovery_grace: Setting<Length>,
    /// How long before a deadline a warning is given.
    pub expiry_warning: Setting<Length>,
    /// How long a node must be not ready to have failed, where no pool manager says so.
    pub failed_after: Setting<Length>,
    /// Other node conditions that count as a failure.
    pub failure_conditions: Setting<Vec<FailureCondition>>,
    /// What a held Node carries for other programs: the marks of all sources. The one named is the strongest.
    pub node_marks: Setting<NodeMarks>,
    /// Whose a hold is that a failure or a cordon has started, unless a request names somebody.
    pub owner: Setting<Option<String>>,
    /// No new automatic holds.
    pub paused: Setting<bool>,
    /// Running holds are not repaired, drained or ended.
    pub frozen: Setting<bool>,
    /// Whether a policy covers the pool, or it has slots in another way.
    pub has_policy: bool,
    /// Values that could not be read. While there are any, no count ends a hold.
    pub problems: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self::merge([])
    }
}

impl Settings {
    /// When this condition counts as a failure by `failureConditions`, if it stays as it is.
    pub fn fails_at(&self, condition: &NodeCondition) -> Option<Timestamp> {
        let rules = self.failure_conditions.value.iter().filter(|rule| !rule.matches_healthy_nodes());
        rules.filter(|rule| rule.matches(condition)).filter_map(|rule| Some(rule.lasting.after(condition.since?))).min()
    }

    /// Says that a written `timeout` is longer than any hold may be, if it is.
    pub fn cut_timeout(&self) -> Option<String> {
        let (Setting { value: timeout, source }, limit) = (&self.timeout, self.max_timeout.value);
        let limiter = self.max_timeout.source.as_ref().map_or("the default".into(), Source::to_string);
        let source = source.as_ref().filter(|_| *timeout > limit)?;
        Some(format!("the timeout of {timeout} ({source}) is cut to the maxTimeout of {limit} ({limiter})"))
    }

    /// Merges the layers that apply to one pool, given in any order.
    pub fn merge<'a>(layers: impl IntoIterator<Item = &'a Layer>) -> Self {
        let mut layers: Vec<&Layer> = layers.into_iter().collect();
        layers.sort_by_key(|layer| (layer.source.rank, layer.position, &layer.source));
        let layers = layers.as_slice();

        // The pool manager's own timeout is about requests. Anywhere else, a timeout is a wish for automatic holds.
        let wants_automatic = layers.iter().any(|Layer { source, values, .. }| {
            (values.timeout.is_some() && source.rank != Rank::PoolField)
                || values.failure_conditions.as_ref().is_some_and(|conditions| !conditions.is_empty())
        });
        let auto_preserve_max = first(layers, |v| v.auto_preserve_max, wants_automatic.into());
        let mut node_marks = first(layers, |v| v.node_marks.clone(), NodeMarks::default());
        layers.iter().filter_map(|layer| layer.values.node_marks.as_ref()).for_each(|it| node_marks.value.include(it));
        let budget = layers.iter().flat_map(|layer| layer.values.budget.0.keys());
        let is_policy = |layer: &&Layer| matches!(layer.source.rank, Rank::PoolPolicy | Rank::GeneralPolicy);
        Self {
            has_policy: auto_preserve_max.value > 0 || layers.iter().any(is_policy),
            timeout: first(layers, |v| v.timeout, Length::hours(72)),
            max_timeout: strictest(layers, |v| v.max_timeout, Length::hours(14 * 24)),
            cordoned_max: first(layers, |v| v.cordoned_max, 0),
            written_auto_preserve_max: written(layers, |v| v.auto_preserve_max).take(COUNTS_KEPT).collect(),
            written_cordoned_max: written(layers, |v| v.cordoned_max).take(COUNTS_KEPT).collect(),
            max_replacements: first(layers, |v| v.max_replacements, auto_preserve_max.value.saturating_add(3)),
            auto_preserve_max,
            budget: budget
                .map(|name| (name.clone(), strictest(layers, |v| v.budget.0.get(name).copied(), 0)))
                .collect(),
            drain: first(layers, |v| v.drain, DrainMode::Auto),
            recovery_grace: first(layers, |v| v.recovery_grace, Length::minutes(10)),
            expiry_warning: first(layers, |v| v.expiry_warning, Length::hours(2)),
            failed_after: first(layers, |v| v.failed_after, Length::minutes(5)),
            failure_conditions: first(layers, |v| v.failure_conditions.clone(), Vec::new()),
            node_marks,
            owner: first(layers, |v| v.owner.clone().map(Some), None),
            paused: first(layers, |v| v.paused, false),
            frozen: first(layers, |v| v.frozen, false),
            problems: layers.iter().flat_map(|l| l.problems.iter().map(|p| format!("{}: {p}", l.source))).collect(),
        }
    }
}

fn written<T>(layers: &[&Layer], key: impl Fn(&Values) -> Option<T>) -> impl Iterator<Item = Setting<T>> {
    layers.iter().filter_map(move |l| key(&l.values).map(|value| Setting { value, source: Some(l.source.clone()) }))
}

fn first<T>(layers: &[&Layer], key: impl Fn(&Values) -> Option<T>, default: T) -> Setting<T> {
    written(layers, key).next().unwrap_or(Setting { value: default, source: None })
}

fn strictest<T: Ord + Copy>(layers: &[&Layer], key: impl Fn(&Values) -> Option<T>, default: T) -> Setting<T> {
    written(layers, key).min_by_key(|setting| setting.value).unwrap_or(Setting { value: default, source: None })
}
