//! Warns whoever deletes a held Node or Machine. A person's DELETE is never refused.

use k8s_openapi::{api::admissionregistration::v1::MatchResources, apimachinery::pkg::apis::meta::v1::LabelSelector};
use serde_json::{Value, json};

use super::{
    admission::{labelled, refusing, rule, with_binding},
    cel::{ANNOTATIONS, TIME_PATTERN, annotation},
};
use crate::{
    api::Resource,
    hold::keys::{EXPIRES_AT, OWNER, PRESERVED},
};

/// The policy and its binding. The API server's audit log also notes who was warned.
pub fn objects(name: &str, resource: &Resource, namespaces: Option<LabelSelector>) -> [Value; 2] {
    let constraints = MatchResources {
        resource_rules: Some(vec![rule(resource.group, &[resource.plural], &["DELETE"])]),
        object_selector: Some(labelled(PRESERVED, "true")),
        namespace_selector: namespaces,
        ..MatchResources::default()
    };
    // A warning is printed as it is, so it quotes only values that a terminal cannot act on.
    let quoted = |words: &str, key: &str, pattern: &str| {
        let value = annotation(ANNOTATIONS, key);
        format!("({value}.matches(r'{pattern}') ? ' {words} ' + {value} : '')")
    };
    let (start, end) = (
        "this is held for debugging",
        ". This is only a warning: the deletion goes ahead, ends the hold, and can destroy the VM with all that is on it",
    );
    let (owner, until) = (quoted("by", OWNER, r"^[\pL\pN@:._ -]{1,63}$"), quoted("until", EXPIRES_AT, TIME_PATTERN));
    let mut spec = refusing(constraints, "true".into(), [("false".into(), format!("{start}{end}"))]);
    spec.failure_policy = Some("Ignore".into());
    for validation in spec.validations.iter_mut().flatten() {
        validation.message_expression = Some(format!("'machine-preserver: {start}' + {owner} + {until} + '{end}'"));
    }
    let [policy, mut binding] = with_binding(name, "deletion-warning", spec);
    binding["spec"]["validationActions"] = json!(["Warn", "Audit"]);
    [policy, binding]
}
