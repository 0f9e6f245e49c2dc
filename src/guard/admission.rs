//! The admission API's objects, as far as all of our policies have them in common.

use k8s_openapi::{
    api::admissionregistration::v1::{
        MatchCondition, MatchResources, NamedRuleWithOperations, ParamKind, ParamRef, ValidatingAdmissionPolicy,
        ValidatingAdmissionPolicyBinding, ValidatingAdmissionPolicyBindingSpec, ValidatingAdmissionPolicySpec,
        Validation,
    },
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use serde_json::Value;

use crate::{
    api::{Resource, strings, to_json},
    installation::metadata,
};

pub fn rule(group: &str, resources: &[&str], operations: &[&str]) -> NamedRuleWithOperations {
    NamedRuleWithOperations {
        api_groups: Some(strings(&[group])),
        api_versions: Some(strings(&["*"])),
        resources: Some(strings(resources)),
        operations: Some(strings(operations)),
        ..NamedRuleWithOperations::default()
    }
}

/// Matches the creation of the Event with this name.
pub fn event_rule(name: &str) -> NamedRuleWithOperations {
    NamedRuleWithOperations { resource_names: Some(strings(&[name])), ..rule("", &["events"], &["CREATE"]) }
}

pub fn labelled(key: &str, value: &str) -> LabelSelector {
    LabelSelector { match_labels: Some([(key.into(), value.into())].into()), match_expressions: None }
}

/// The kind of parameter that gives a policy a clock.
pub fn clock() -> ParamKind {
    ParamKind { api_version: Some(Resource::LEASES.api_version()), kind: Some(Resource::LEASES.kind.into()) }
}

/// A policy and its binding. One that takes the [`clock`] is bound to the API servers' Leases.
pub fn with_binding(name: &str, component: &str, spec: ValidatingAdmissionPolicySpec) -> [Value; 2] {
    let param_ref = spec.param_kind.is_some().then(|| ParamRef {
        name: None,
        namespace: Some("kube-system".into()),
        selector: Some(labelled("apiserver.kubernetes.io/identity", "kube-apiserver")),
        // A refusal that can never lapse would be worse than none.
        parameter_not_found_action: Some("Allow".into()),
    });
    [policy(name, component, spec), binding(name, component, name, param_ref, None)]
}

pub fn policy(name: &str, component: &str, spec: ValidatingAdmissionPolicySpec) -> Value {
    to_json(&ValidatingAdmissionPolicy { metadata: metadata(name, None, component), spec: Some(spec), status: None })
}

pub fn binding(
    name: &str,
    component: &str,
    policy: &str,
    param_ref: Option<ParamRef>,
    match_resources: Option<MatchResources>,
) -> Value {
    let (policy_name, validation_actions) = (Some(policy.into()), Some(strings(&["Deny"])));
    let spec = ValidatingAdmissionPolicyBindingSpec { policy_name, validation_actions, param_ref, match_resources };
    to_json(&ValidatingAdmissionPolicyBinding { metadata: metadata(name, None, component), spec: Some(spec) })
}

/// A policy that refuses nothing. Once no binding names a built-in kind as its parameter, an API server's view of that
/// kind freezes until it restarts. This one is meant to outlast an uninstall, for the sake of the next install.
pub fn keeper(name: &str, component: &str, kind: ParamKind) -> [Value; 2] {
    let nothing = vec![event_rule("machine-preserver-clock")];
    let spec = ValidatingAdmissionPolicySpec {
        failure_policy: Some("Ignore".into()),
        match_constraints: Some(MatchResources { resource_rules: Some(nothing), ..MatchResources::default() }),
        param_kind: Some(kind),
        validations: Some(vec![Validation { expression: "true".into(), ..Validation::default() }]),
        ..ValidatingAdmissionPolicySpec::default()
    };
    with_binding(name, component, spec)
}

/// A policy that looks at the requests for which `applies`, and refuses one that fails a check, with its message.
pub fn refusing(
    constraints: MatchResources,
    applies: String,
    checks: impl IntoIterator<Item = (String, String)>,
) -> ValidatingAdmissionPolicySpec {
    let validations = checks.into_iter().map(|(expression, message)| Validation {
        expression,
        message: Some(format!("machine-preserver: {message}")),
        reason: Some("Forbidden".into()),
        ..Validation::default()
    });
    ValidatingAdmissionPolicySpec {
        failure_policy: Some("Fail".into()),
        match_constraints: Some(constraints),
        match_conditions: Some(vec![MatchCondition { name: "applies".into(), expression: applies }]),
        validations: Some(validations.collect()),
        ..ValidatingAdmissionPolicySpec::default()
    }
}

pub fn in_namespace(namespace: &str, rules: Vec<NamedRuleWithOperations>) -> MatchResources {
    let namespace_selector = Some(labelled("kubernetes.io/metadata.name", namespace));
    MatchResources { resource_rules: Some(rules), namespace_selector, ..MatchResources::default() }
}
