//! Keeps the controller's right to create Jobs to the pod templates that an operator has named as steps.
//!
//! One policy demands that a Job names a template which the controller may read. The other has a binding for each
//! step, and compares the Job's pod with that template.

use k8s_openapi::api::admissionregistration::v1::{MatchResources, ParamKind, ParamRef};
use serde_json::Value;

use super::admission::{binding, in_namespace, keeper, labelled, policy, refusing, rule, with_binding};
use crate::{api::Resource, installation::Installation};

/// On a step's Job: the name of its template.
pub const STEP_LABEL: &str = "machine-preserver.io/step";
/// What the keys of the annotations start with by which a step's pod is told about the failure.
pub const TOLD_PREFIX: &str = "step.machine-preserver.io/";
pub const LONGEST_SECONDS: u64 = 600;

/// The labels that the API server gives a Job's pod.
const JOB_LABELS: &str =
    "['controller-uid', 'job-name', 'batch.kubernetes.io/controller-uid', 'batch.kubernetes.io/job-name']";

/// `controller` is the user of our service account.
pub fn objects(installation: &Installation, namespace: &str, controller: &str, steps: &[String]) -> Vec<Value> {
    let jobs = || in_namespace(namespace, vec![rule(Resource::JOBS.group, &[Resource::JOBS.plural], &["CREATE"])]);
    let applies = format!("request.userInfo.username == '{controller}'");
    let named = format!("string(dyn(object).metadata.?labels[?'{STEP_LABEL}'].orValue(''))");
    let is_step = format!(
        "{named} != '' && authorizer.group('').resource('podtemplates').namespace(request.namespace).name({named})\
         .check('get').allowed()"
    );
    let is_bounded = format!(
        "dyn(object).spec.?activeDeadlineSeconds.orValue(0) == {LONGEST_SECONDS} && dyn(object).spec.parallelism == 1 \
         && dyn(object).spec.?completions.orValue(0) == 1 && !dyn(object).spec.?manualSelector.orValue(false)"
    );
    let checks = [
        (is_step, "the controller may create Jobs only for its steps".into()),
        (is_bounded, "a step is one pod, for a limited time".into()),
    ];
    let mut objects =
        with_binding(&installation.cluster_wide_name("steps"), "step", refusing(jobs(), applies.clone(), checks))
            .to_vec();

    let is_as_written = |field: &str, may_be_added: &str| {
        let [job, written] =
            ["dyn(object).spec", "dyn(params)"].map(|it| format!("{it}.template.?metadata.?{field}.orValue({{}})"));
        format!(
            "{job}.all(k, {may_be_added} || k in {written}) && {written}.all(k, {may_be_added} || (k in {job} && {job}[k] == {written}[k]))"
        )
    };
    let checks = [
        "dyn(object).spec.template.spec == dyn(params).template.spec".into(),
        is_as_written("labels", &format!("k in {JOB_LABELS}")),
        is_as_written("annotations", &format!("k.startsWith('{TOLD_PREFIX}')")),
    ];
    let mut spec = refusing(
        jobs(),
        applies,
        checks.map(|check| (check, "a step's pod must be just as its PodTemplate says".into())),
    );
    let kind = ParamKind { api_version: Some("v1".into()), kind: Some(Resource::POD_TEMPLATES.kind.into()) };
    spec.param_kind = Some(kind.clone());
    let templates = installation.cluster_wide_name("step-templates");
    objects.push(policy(&templates, "step", spec));
    objects.extend(steps.iter().map(|step| {
        let (name, namespace, parameter_not_found_action) =
            (Some(step.clone()), Some(namespace.into()), Some("Deny".into()));
        let template = ParamRef { name, namespace, selector: None, parameter_not_found_action };
        let its_jobs =
            MatchResources { object_selector: Some(labelled(STEP_LABEL, step)), ..MatchResources::default() };
        binding(&format!("{templates}.step-{step}"), "step", &templates, Some(template), Some(its_jobs))
    }));
    objects.extend(keeper(&installation.cluster_wide_name("step-keeper"), "step-keeper", kind));
    objects
}
