//! The fields of a policy. Their doc comments are what `kubectl explain` prints.

#![expect(clippy::duplicated_attributes, reason = "several printer columns have the same type")]

use std::{borrow::Cow, collections::BTreeMap};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::ValidationRule;
use kube::{CustomResource, CustomResourceExt};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema, transform::RecursiveTransform};
use serde::{Deserialize, Serialize};

use super::node_marks::NodeMarks;
use crate::{
    api::{Resource, to_json},
    base::{LENGTH_PATTERN, Length, MONTHS_ADVICE, MONTHS_PATTERN, Resources},
    hold::{self, DrainMode},
};

/// Settings for some pools, or for all. A key that is left out comes from a weaker source, or is the default.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "machine-preserver.io",
    version = "v1alpha1",
    kind = "PreservationPolicy",
    doc = "Says how the machines of some pools are held.",
    namespaced,
    status = "Status",
    shortname = "ppol",
    // `clusterctl move` finds a kind by the first label, and by the second takes objects that no Cluster owns.
    label("clusterctl.cluster.x-k8s.io", ""),
    label("clusterctl.cluster.x-k8s.io/move", ""),
    printcolumn(name = "Pools", type_ = "string", json_path = ".spec.pools"),
    printcolumn(name = "Timeout", type_ = "string", json_path = ".spec.timeout"),
    printcolumn(name = "Auto", type_ = "integer", json_path = ".spec.autoPreserveMax"),
    printcolumn(name = "Holds", type_ = "integer", json_path = ".status.holds"),
    printcolumn(name = "Paused", type_ = "string", json_path = r#".status.conditions[?(@.type=="Paused")].status"#),
    printcolumn(name = "Frozen", type_ = "string", json_path = r#".status.conditions[?(@.type=="Frozen")].status"#),
    printcolumn(name = "Overridden", type_ = "string", json_path = r#".status.conditions[?(@.type=="Overridden")].status"#),
    printcolumn(name = "Matched", type_ = "string", json_path = r#".status.conditions[?(@.type=="Matched")].status"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = forbid_changes_while_frozen, transform = RecursiveTransform(not_nullable))]
pub struct Spec {
    /// The pools that this policy is for. Left out: every pool.
    #[schemars(length(min = 1, max = 256), inner(length(min = 1, max = 253)))]
    pub pools: Option<Vec<String>>,
    /// The length of a hold that names none. Default 72h.
    pub timeout: Option<Span<false>>,
    /// The longest a hold may last, from its start. The strictest written value wins. Default 14d.
    pub max_timeout: Option<Span<false>>,
    /// How many failed machines are held unasked, across all zones. Default 1 if timeout or failureConditions is set, else 0.
    #[schemars(with = "Option<i32>", range(min = 0, max = i32::MAX))]
    pub auto_preserve_max: Option<u32>,
    /// How many nodes are held unasked because a person cordoned them. Default 0.
    #[schemars(with = "Option<i32>", range(min = 0, max = i32::MAX))]
    pub cordoned_max: Option<u32>,
    /// How many held machines may be detached and replaced. Further ones count as replicas, and can be displaced.
    /// Unwritten, it is autoPreserveMax + 3 for requests from the pool's template, and limits no other hold.
    #[schemars(with = "Option<i32>", range(min = 0, max = i32::MAX))]
    pub max_replacements: Option<u32>,
    /// A limit on all of a pool's holds together: machines, cpu, memory or an extended resource. The strictest written value wins.
    #[schemars(extend(
        "maxProperties" = 16,
        "x-kubernetes-validations" = [{
            "rule": "self.all(k, k in ['machines', 'cpu', 'memory'] || k.contains('/'))",
            "message": "a budget counts machines, cpu, memory, and extended resources such as nvidia.com/gpu",
        }],
    ))]
    pub budget: Option<BTreeMap<String, Quantity>>,
    /// How a failed held node is drained. auto evicts, and deletes a stuck pod if no volume could then have two writers. evict deletes none, and force all. Default auto.
    #[schemars(with = "Option<String>", extend("enum" = ["auto", "evict", "force", "never"]))]
    pub drain: Option<DrainMode>,
    /// How long a failed machine must be healthy to have recovered. Default 10m.
    pub recovery_grace: Option<Span<true>>,
    /// How long before a hold's deadline a Warning Event is raised. 0s raises none. Default 2h.
    pub expiry_warning: Option<Span<true>>,
    /// How long a node must be not ready to have failed, where no pool manager declares failure. Default 5m.
    pub failed_after: Option<Span<true>>,
    /// Other node conditions that count as a failure, such as those of node-problem-detector.
    #[schemars(length(max = 32))]
    pub failure_conditions: Option<Vec<FailureCondition>>,
    /// Labels and annotations that a Node has for as long as it is held, such as another repairer's opt-out.
    pub node_marks: Option<NodeMarks>,
    /// The owner of the holds that a failure or a cordon starts, for alert routes and for history. A request's own owner wins.
    #[schemars(length(min = 1, max = 253))]
    pub owner: Option<String>,
    /// Start no automatic holds. Running holds and requests go on.
    pub paused: Option<bool>,
    /// Do not repair, drain or end running holds, except for a teardown. No other field can change while this is true.
    pub frozen: Option<bool>,
}

fn validation(rule: String, message: String) -> ValidationRule {
    ValidationRule { rule, message: Some(message), ..ValidationRule::default() }
}

/// The API server then drops a key that has nothing after it. In a nullable field it would fail the `enum`.
fn not_nullable(schema: &mut Schema) {
    if let Some(kind) = schema.pointer("/type/0").cloned() {
        schema.insert("type".into(), kind);
    }
}

fn forbid_changes_while_frozen(spec: &mut Schema) {
    let rule = |key: &String| {
        let is_same =
            format!("has(self.{key}) ? has(oldSelf.{key}) && self.{key} == oldSelf.{key} : !has(oldSelf.{key})");
        validation(
            format!("!has(self.frozen) || !self.frozen || ({is_same})"),
            format!("{key} cannot change while the policy is frozen, or in the write that freezes it"),
        )
    };
    let keys =
        spec.get("properties").and_then(serde_json::Value::as_object).into_iter().flat_map(serde_json::Map::keys);
    let rules: Vec<_> = keys.filter(|key| *key != "frozen").map(rule).collect();
    spec.insert("x-kubernetes-validations".into(), to_json(&rules));
}

/// A node condition that counts as a failure.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = spares_healthy_nodes()))]
pub struct FailureCondition {
    /// The condition's type.
    #[serde(rename = "type")]
    #[schemars(length(min = 1, max = 316))]
    pub kind: String,
    /// The status that means failure, in quotes. Default "True".
    #[schemars(extend("enum" = ["True", "False", "Unknown"]))]
    pub status: Option<String>,
    /// How long the condition must have had that status. Default 0s.
    #[serde(rename = "for")]
    pub lasting: Option<Span<true>>,
}

fn spares_healthy_nodes() -> [ValidationRule; 2] {
    let rule = |is_such: String, healthy: &str, failed: &str| {
        validation(
            format!("!({is_such}) || (has(self.status) ? self.status : 'True') != '{healthy}'"),
            format!(
                "this condition is {healthy} on every healthy node, so all would count as failed: write status: \"{failed}\""
            ),
        )
    };
    let (when_true, when_false) =
        (hold::FailureCondition::TRUE_WHEN_HEALTHY, hold::FailureCondition::FALSE_WHEN_HEALTHY);
    let endings = hold::FailureCondition::ENDINGS_OF_FAULTS.join("|");
    [
        rule(format!("self.type in {when_true:?}"), "True", "False"),
        rule(format!("self.type in {when_false:?} || self.type.matches('({endings})$')"), "False", "True"),
    ]
}

/// A length, which may or may not be zero.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Length")]
pub struct Span<const MAY_BE_ZERO: bool>(pub Length);

impl<const MAY_BE_ZERO: bool> TryFrom<Length> for Span<MAY_BE_ZERO> {
    type Error = &'static str;

    fn try_from(length: Length) -> Result<Self, Self::Error> {
        (MAY_BE_ZERO || length > Length::ZERO).then_some(Self(length)).ok_or("expected a length above zero")
    }
}

impl<const MAY_BE_ZERO: bool> JsonSchema for Span<MAY_BE_ZERO> {
    fn schema_name() -> Cow<'static, str> {
        format!("Span{MAY_BE_ZERO}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let (positive, above) = if MAY_BE_ZERO { ("", "") } else { (" && self.matches('[1-9]')", " above zero") };
        json_schema!({
            "type": "string",
            "maxLength": 64,
            "x-kubernetes-validations": [{
                "rule": format!("self.matches(r'{LENGTH_PATTERN}'){positive}"),
                "message": format!("must be a length{above} with its unit, such as 90m, 1.5h, 72h0m0s or 3d"),
            }, {
                "rule": format!("!self.matches(r'{MONTHS_PATTERN}')"),
                "message": MONTHS_ADVICE,
            }],
        })
    }
}

/// An amount, in thousandths.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub struct Quantity(pub u64);

impl TryFrom<serde_json::Value> for Quantity {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> Result<Self, Self::Error> {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        Resources::parse_quantity(&text).map(Self).ok_or("expected a quantity such as 64, 500m or 256Gi")
    }
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "minimum": 0,
            "maxLength": 32,
            "pattern": "^[0-9]+([.][0-9]+)?(m|[kMGTPE]|[KMGTPE]i)?$",
        })
    }
}

/// What is in force for the pools that this policy is for.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this describes.
    pub observed_generation: i64,
    /// How many holds are running in these pools.
    #[schemars(with = "i32")]
    pub holds: u32,
    /// Each pool that has machines.
    pub pools: Vec<PoolStatus>,
    /// For each of this policy's failureConditions, how many nodes of these pools match it now.
    #[serde(default)]
    pub failure_conditions: Vec<RuleStatus>,
    /// Valid, Paused, Frozen, Overridden, Matched and Effective.
    pub conditions: Vec<Condition>,
}

/// One of the failureConditions.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RuleStatus {
    /// The condition's type.
    #[serde(rename = "type")]
    pub kind: String,
    /// The status that means failure.
    pub status: String,
    /// How many nodes have that status, for however long.
    #[schemars(with = "i32")]
    pub nodes: u32,
}

/// One pool.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolStatus {
    /// Its name.
    pub name: String,
    /// How many holds are running.
    #[schemars(with = "i32")]
    pub holds: u32,
    /// How many count against autoPreserveMax.
    #[schemars(with = "i32")]
    pub automatic: u32,
    /// How many count against cordonedMax.
    #[schemars(with = "i32")]
    pub cordoned: u32,
    /// How many machines count against maxReplacements.
    #[schemars(with = "i32")]
    pub detached: u32,
    /// The settings in force.
    pub settings: Vec<SettingStatus>,
}

/// A setting in force.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SettingStatus {
    /// Its key.
    pub key: String,
    /// Its value.
    pub value: String,
    /// Where it comes from: policy/NAME, pool annotation, pool manager or default.
    pub source: String,
}

/// A condition of the policy.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// Its type.
    #[serde(rename = "type")]
    pub kind: String,
    /// True or False.
    pub status: String,
    /// Why, in one word.
    pub reason: String,
    /// Why, for people.
    pub message: String,
    /// When the status last changed.
    pub last_transition_time: String,
}

pub const RESOURCE: Resource =
    Resource::new("machine-preserver.io", "v1alpha1", "PreservationPolicy", "preservationpolicies");

pub fn crd() -> serde_json::Value {
    to_json(&PreservationPolicy::crd())
}
